"""Schedules gangs: the pending members of a PodGroup are tried together, and stay only if enough of them fit.

A trial begins when the queue reaches any member, and is logged for undo. It goes in small steps, between
which the loop can return to Python for larger buffers. Its phases are:

    _TRYING     each pending member gets an attempt
    _UNDOING    too few fit: every change is taken back, evictions included
    _CLEARING   after that, the members lose their nominations
    _HOLDING    enough fit only by counting members that wait for their victims to leave, so those that
                were placed are nominated instead, which holds their room
"""

from vsched_kernels import queue, resources
from vsched_kernels.cluster import pods, undo
from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets
from vsched_kernels.scheduler import reuse_failures
from vsched_kernels.state import ALL_NODES, State, callbacks, undo_log

# Stands in place of a position: this step was no pod's attempt.
NO_ATTEMPT = -2

_TRYING, _UNDOING, _CLEARING, _HOLDING = range(4)
# Gangs with members of several priorities could displace each other for ever, so each starts only so often.
_MOST_STARTS = 8


@kernel
def begin_batch(s: State) -> None:
    """Link each gang's pending members in queue order, and reset what earlier batches left in its state."""
    gangs = s.gangs
    gangs.batch += 1
    gangs.on_trial = NONE
    gangs.broken_count = 0
    if not len(s.tables.gangs):
        return
    for position in range(len(s.queue.pods) - 1, -1, -1):
        queued = s.queue.pods[position]
        gang = s.tables.pods[queued.pod].gang
        if gang == NONE or not queue.is_pending(s, position):
            continue
        state = gangs.states[gang]
        if state.batch != gangs.batch:
            state.batch = gangs.batch
            state.first_member = state.failed_at_progress = NONE
            state.tried_round = state.starts = 0
            state.fell_short = state.broken = False
        queued.next_member = state.first_member
        state.first_member = position


@inline
def is_busy(s: State) -> bool:
    """Return whether a trial or a withdrawal is under way, so that the loop must call `step` and not pop."""
    return s.gangs.on_trial != NONE or s.gangs.broken_count > 0


@outline
def begin_trial(s: State, position: int) -> None:
    """Begin a trial for the gang of the pod that the queue has reached, unless it has had one this round.

    A gang whose last trial changed nothing gets no other until the batch progresses: it would end the same.
    """
    gangs = s.gangs
    gang = s.tables.pods[s.queue.pods[position].pod].gang
    state = gangs.states[gang]
    min_members = s.tables.gangs[gang].min_members
    # Members stay active. The two tests below take the place of events for them.
    queue.activate(s, position)
    if state.tried_round >= s.queue.round:
        return
    if state.failed_at_progress == s.queue.progress and not s.plain and not s.external.callback:
        return
    state.tried_round = s.queue.round
    state.first_failed = NONE
    state.fitting = state.members
    state.lacking_resource = _lacking_resource(s, gang)
    state.starting = state.members < min_members
    gangs.on_trial = gang
    gangs.cursor = state.first_member
    gangs.nominees = 0
    gangs.member_backed_off = False
    _save_checkpoint(s)
    started_too_often = state.starting and state.starts == _MOST_STARTS
    is_hopeless = state.lacking_resource != NONE or min_members == NONE or started_too_often
    gangs.phase = _UNDOING if is_hopeless else _TRYING


@inline
def _save_checkpoint(s: State) -> None:
    """Turn the undo log on, and note all else that a trial which falls short must put back."""
    before = s.gangs.before
    before.undo_enabled = s.undo_log.enabled
    before.undo_count = s.undo_log.count
    before.progress = s.queue.progress
    before.round_progressed = s.queue.round_progressed
    before.eviction_count = s.queue.eviction_count
    before.freed_attempt = s.queue.freed_attempt
    before.freed_round = s.queue.freed_round
    before.sampling_start = s.sampling.start
    s.undo_log.enabled = True


@inline
def _restore_checkpoint(s: State) -> None:
    """Put back what `_save_checkpoint` noted of the queue and of sampling."""
    before = s.gangs.before
    s.queue.progress = before.progress
    s.queue.round_progressed = before.round_progressed
    s.queue.eviction_count = before.eviction_count
    s.queue.freed_attempt = before.freed_attempt
    s.queue.freed_round = before.freed_round
    s.sampling.start = before.sampling_start


@kernel
def _lacking_resource(s: State, gang: int) -> int:
    """Return a resource of which the whole cluster has less free than a gang's minResources, or NONE.

    Only a gang with no member on a node is held to that.
    """
    state = s.gangs.states[gang]
    if state.members:
        return NONE
    priority = s.placements[s.queue.pods[state.first_member].pod].priority
    for row in rows(s.tables.gangs[gang].min_resources):
        wanted = s.tables.amounts[row]
        # How many devices stand behind a resource is left to the trial.
        free = wanted.amount if s.devices.backed[wanted.resource] else 0
        node = bitsets.first(s, ALL_NODES)
        while node != NONE and free < wanted.amount:
            requested, allocatable = resources.usage(s, node, wanted.resource)
            # A node with lower-priority pods counts in full. How much preemption frees is left to the trial.
            may_preempt = s.nodes.lowest_priority[node] < priority
            free += allocatable if may_preempt else max(allocatable - requested, 0)
            node = bitsets.after(s, ALL_NODES, node)
        if free < wanted.amount:
            return wanted.resource
    return NONE


@outline
def step(s: State) -> int:
    """Take one step of a withdrawal or a trial. Return the position of a member to try, or NO_ATTEMPT."""
    gangs = s.gangs
    if gangs.broken_count:
        _withdraw_one(s)
    elif gangs.phase == _UNDOING:
        _undo_one(s)
    elif gangs.cursor == NONE:
        _end_phase(s)
    else:
        position = gangs.cursor
        queued = s.queue.pods[position]
        gangs.cursor = queued.next_member
        if gangs.phase == _TRYING:
            queued.in_trial = queue.is_pending(s, position) and queued.backoff_round < s.queue.round
            gangs.member_backed_off |= queued.backoff_round == s.queue.round
            return position if queued.in_trial else NO_ATTEMPT
        node = s.placements[queued.pod].node
        if gangs.phase == _CLEARING:
            pods.nominate(s, queued.pod, NONE)
        elif queued.in_trial and node != NONE:
            pods.remove(s, queued.pod)
            pods.nominate(s, queued.pod, node)
    return NO_ATTEMPT


@outline
def note_attempt(s: State, position: int) -> None:
    """Record that a member has had its attempt: count it if it was nominated, and keep the first failure."""
    queued = s.queue.pods[position]
    placement = s.placements[queued.pod]
    if placement.node != NONE:
        return
    state = s.gangs.states[s.gangs.on_trial]
    if s.preemption.nominate and placement.nominated != NONE:
        s.gangs.nominees += 1
    elif state.first_failed == NONE:
        state.first_failed = queued.pod
        state.reasons = queued.reasons
    queue.activate(s, position)


@kernel
def _end_phase(s: State) -> None:
    """Go on to the trial's next phase, or end it, now that a phase has been through every member."""
    gangs = s.gangs
    state = gangs.states[gangs.on_trial]
    if gangs.phase == _TRYING:
        min_members = s.tables.gangs[gangs.on_trial].min_members
        state.fitting = state.members + gangs.nominees
        state.fell_short = False
        if state.fitting < min_members:
            gangs.phase = _UNDOING
            return
        if state.members < min_members:
            undo.unreserve_since(s, gangs.before.undo_count)
            gangs.phase = _HOLDING
            gangs.cursor = state.first_member
            return
    if gangs.phase == _HOLDING:
        # Its victims cannot leave during this batch.
        state.tried_round = queue.LAST_ROUND
    if state.starting and not state.fell_short:
        state.starts += 1
    if s.queue.progress == gangs.before.progress and not gangs.member_backed_off:
        state.failed_at_progress = s.queue.progress
    if not gangs.before.undo_enabled:
        s.undo_log.enabled = False
        s.undo_log.count = gangs.before.undo_count
    gangs.on_trial = NONE


@kernel
def _undo_one(s: State) -> None:
    """Take back the trial's latest change. Once none is left, requeue its members and go on to _CLEARING."""
    gangs = s.gangs
    if s.undo_log.count > gangs.before.undo_count:
        change = s.undo_log.changes[s.undo_log.count - 1]
        pod = change.subject
        was_displaced = change.kind == undo_log.REMOVED and s.placements[pod].position != NONE
        undo.undo_last(s)
        if was_displaced:
            # A pod of this batch is back on its node, so it is no longer pending.
            queue.leave(s, s.placements[pod].position)
            if s.external.wants_unreserve:
                callbacks.call(s, callbacks.RESERVE_AGAIN, pod)
        return
    state = gangs.states[gangs.on_trial]
    position = state.first_member
    while position != NONE:
        if s.placements[s.queue.pods[position].pod].node == NONE:
            queue.requeue(s, position)
        position = s.queue.pods[position].next_member
    if s.queue.progress != gangs.before.progress:
        # A failure during the trial may have been due to a member that is now gone.
        reuse_failures.forget_all(s)
    _restore_checkpoint(s)
    state.fell_short = True
    gangs.phase = _CLEARING
    gangs.cursor = state.first_member


@kernel
def _withdraw_one(s: State) -> None:
    """Take back one of this batch's placements in the latest broken gang, or finish with that gang."""
    gangs = s.gangs
    state = gangs.states[gangs.broken[gangs.broken_count - 1]]
    while state.next_to_withdraw != NONE:
        position = state.next_to_withdraw
        queued = s.queue.pods[position]
        state.next_to_withdraw = queued.next_member
        if s.placements[queued.pod].node != NONE:
            pods.remove(s, queued.pod)
            queue.requeue_for_next_round(s, position)
            return
    gangs.broken_count -= 1
    state.broken = False
