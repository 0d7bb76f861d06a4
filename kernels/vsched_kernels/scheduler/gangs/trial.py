"""Tries the pending members of a gang together, and keeps them only if enough of them fit.

A trial begins when the queue reaches any member, and is logged for undo. It goes through the gang's
arrangements until one succeeds. In each, the members form groups, and each group is tried in one domain after
another. All this goes in small steps, between which the loop can return to Python for larger buffers:

    _CHOOSING   the group gets its next domain; without one, the trial goes back a group or on an arrangement
    _TRYING     each of the group's members gets an attempt
    _UNDOING    too few fit: every change of that try is taken back, evictions included
    _CLEARING   no arrangement is left, and the members lose their nominations
    _HOLDING    enough fit only by counting members that wait for their victims to leave, so those that
                were placed are nominated instead, which holds their room
"""

from vsched_kernels import queue, resources
from vsched_kernels.cluster import pods, undo
from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets
from vsched_kernels.plugins import compiled
from vsched_kernels.scheduler import reuse_failures
from vsched_kernels.scheduler.gangs import arrangements, domain_choice
from vsched_kernels.state import ALL_NODES, State, callbacks, undo_log
from vsched_kernels.state.gangs import Group

# Stands in place of a position: this step was no pod's attempt.
NO_ATTEMPT = -2

_CHOOSING, _TRYING, _UNDOING, _CLEARING, _HOLDING = range(5)
# How often an arrangement may go back to give an earlier group another domain.
MOST_BACKTRACKS = 64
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
    for position in range(s.queue.count - 1, -1, -1):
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
    state.first_failed = state.short_pod_set = state.topology = NONE
    state.fitting = state.members
    state.lacking_resource = _lacking_resource(s, gang)
    state.starting = pods.is_below_minimum(s, gang)
    gangs.on_trial = gang
    gangs.nominees = 0
    gangs.undo_was_enabled = s.undo_log.enabled
    s.undo_log.enabled = True
    arrangements.begin(s, gang)
    _begin_arrangement(s)
    started_too_often = state.starting and state.starts == _MOST_STARTS
    if state.lacking_resource != NONE or min_members == NONE or started_too_often:
        _fall_short(s)


@inline
def _begin_arrangement(s: State) -> None:
    s.gangs.backtracks = 0
    _begin_group(s, 0)


@kernel
def _begin_group(s: State, number: int) -> None:
    """Start on a group, and note all that a try of it which falls short must put back."""
    s.gangs.group = number
    s.gangs.phase = _CHOOSING
    group = s.gangs.groups[number]
    group.undo_count = s.undo_log.count
    group.nominees = s.gangs.nominees
    group.progress = s.queue.progress
    group.round_progressed = s.queue.round_progressed
    group.eviction_count = s.queue.eviction_count
    group.freed_attempt = s.queue.freed_attempt
    group.freed_round = s.queue.freed_round
    group.sampling_start = s.sampling.start
    domain_choice.begin(s, group)


@inline
def _restore(s: State, group: Group) -> None:
    """Put back what `_begin_group` noted of the trial, of the queue and of sampling."""
    s.gangs.nominees = group.nominees
    s.queue.progress = group.progress
    s.queue.round_progressed = group.round_progressed
    s.queue.eviction_count = group.eviction_count
    s.queue.freed_attempt = group.freed_attempt
    s.queue.freed_round = group.freed_round
    s.sampling.start = group.sampling_start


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
        # How many devices stand behind a resource, or how a plugin shares it out, is left to the trial.
        is_left = s.devices.backed[wanted.resource] != 0 or compiled.is_managed(s, wanted.resource)
        free = wanted.amount if is_left else 0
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
    elif gangs.phase == _CHOOSING:
        _choose(s)
    elif gangs.phase == _UNDOING:
        _undo_one(s)
    elif gangs.phase == _TRYING:
        return _next_attempt(s)
    elif gangs.cursor == NONE:
        _end_trial(s)
    else:
        queued = s.queue.pods[gangs.cursor]
        gangs.cursor = queued.next_member
        node = s.placements[queued.pod].node
        if gangs.phase == _CLEARING:
            pods.nominate(s, queued.pod, NONE)
        elif queued.in_trial and node != NONE:
            pods.remove(s, queued.pod)
            pods.nominate(s, queued.pod, node)
    return NO_ATTEMPT


@kernel
def _choose(s: State) -> None:
    """Begin the group's next try, or else go back to the group before it, or on to the next arrangement."""
    gangs = s.gangs
    group = gangs.groups[gangs.group]
    if domain_choice.advance(s, group):
        gangs.phase = _TRYING
        gangs.cursor = group.start
        gangs.any_failed = False
    elif gangs.group:
        gangs.backtracks += 1
        gangs.group -= 1
        gangs.groups[gangs.group].is_exhausted |= gangs.backtracks > MOST_BACKTRACKS
        gangs.measured = NONE
        gangs.phase = _UNDOING
    elif arrangements.advance(s):
        _begin_arrangement(s)
    else:
        _fall_short(s)


@inline
def _next_attempt(s: State) -> int:
    """Return the position of the group's next member, or end its try and return NO_ATTEMPT."""
    gangs = s.gangs
    group = gangs.groups[gangs.group]
    if gangs.cursor == group.end:
        _end_try(s, group)
        return NO_ATTEMPT
    state = gangs.states[gangs.on_trial]
    is_best = state.first_failed == NONE or state.members + gangs.nominees > state.fitting
    gangs.wants_reasons = is_best and group.may_preempt and not gangs.any_failed
    position = gangs.members[gangs.cursor].position
    gangs.cursor += 1
    return position if s.queue.pods[position].backoff_round < s.queue.round else NO_ATTEMPT


@outline
def note_attempt(s: State, position: int) -> None:
    """Record that a member has had its attempt: count it if it was nominated, and keep the first failure."""
    gangs = s.gangs
    queued = s.queue.pods[position]
    placement = s.placements[queued.pod]
    if placement.node != NONE:
        return
    state = gangs.states[gangs.on_trial]
    if s.preemption.nominate and placement.nominated != NONE:
        gangs.nominees += 1
    else:
        gangs.any_failed = True
        if gangs.wants_reasons:
            state.first_failed = queued.pod
            state.reasons = queued.reasons
            state.topology = gangs.groups[gangs.group].topology
    queue.activate(s, position)


@kernel
def _end_try(s: State, group: Group) -> None:
    """Go on to the next group or end the trial, if the gang can still reach its minimums; or else undo."""
    gangs = s.gangs
    state = gangs.states[gangs.on_trial]
    fitting = state.members + gangs.nominees
    is_last = gangs.group + 1 == gangs.group_count
    short_pod_set = _short_pod_set(s) if is_last else NONE
    if group.may_preempt and fitting >= state.fitting:
        state.fitting = fitting
        state.short_pod_set = short_pod_set
    is_short = fitting + gangs.member_count - group.end < s.tables.gangs[gangs.on_trial].min_members
    # Where a member could preempt, the try without that stands only if all fit.
    if is_short or short_pod_set != NONE or (gangs.any_failed and not group.may_preempt):
        gangs.phase = _UNDOING
    elif not is_last:
        _begin_group(s, gangs.group + 1)
    else:
        state.fitting = fitting
        state.fell_short = False
        if not pods.is_below_minimum(s, gangs.on_trial):
            _end_trial(s)
            return
        undo.unreserve_since(s, gangs.groups[0].undo_count)
        gangs.phase = _HOLDING
        gangs.cursor = state.first_member


@inline
def _short_pod_set(s: State) -> int:
    """Return a pod set that is below its own minimum even with its nominated members, or NONE."""
    gangs = s.gangs
    for row in rows(s.tables.gangs[gangs.on_trial].pod_sets):
        missing = s.tables.pod_sets[row].min_members - gangs.pod_sets[row].members
        if missing > 0 and gangs.nominees:
            for member in gangs.members[: gangs.member_count]:
                pod = arrangements.pod_of(s, member)
                missing -= s.tables.pods[pod].pod_set == row and s.placements[pod].nominated != NONE
        if missing > 0:
            return row
    return NONE


@inline
def _fall_short(s: State) -> None:
    """Give up on the gang, of whose trial nothing is left to undo."""
    state = s.gangs.states[s.gangs.on_trial]
    state.fell_short = True
    s.gangs.phase = _CLEARING
    s.gangs.cursor = state.first_member
    for member in s.gangs.members[: s.gangs.member_count]:
        queue.activate(s, member.position)


@kernel
def _end_trial(s: State) -> None:
    gangs = s.gangs
    state = gangs.states[gangs.on_trial]
    if gangs.phase == _HOLDING:
        # Its victims cannot leave during this batch.
        state.tried_round = queue.LAST_ROUND
    if state.starting and not state.fell_short:
        state.starts += 1
    if s.queue.progress == gangs.groups[0].progress and not gangs.member_backed_off:
        state.failed_at_progress = s.queue.progress
    if not gangs.undo_was_enabled:
        s.undo_log.enabled = False
        s.undo_log.count = gangs.groups[0].undo_count
    gangs.on_trial = NONE


@kernel
def _undo_one(s: State) -> None:
    """Take back the latest change of the group's try. Once none is left, requeue its members."""
    gangs = s.gangs
    group = gangs.groups[gangs.group]
    if s.undo_log.count > group.undo_count:
        change = s.undo_log.changes[s.undo_log.count - 1]
        pod = change.subject
        was_displaced = change.kind == undo_log.REMOVED and s.placements[pod].position != NONE
        undo.undo_last(s)
        if was_displaced:
            # A pod of this batch is back on its node, so it is no longer pending.
            queued = s.queue.pods[s.placements[pod].position]
            queued.backoff_round = min(queued.backoff_round, s.queue.round - 1)
            queue.leave(s, s.placements[pod].position)
            if s.external.wants_unreserve:
                callbacks.call(s, callbacks.RESERVE_AGAIN, pod)
        return
    for member in gangs.members[group.start : gangs.member_count]:
        queue.requeue(s, member.position)
    if s.queue.progress != group.progress:
        # A failure during the try may have been due to a member that is now gone.
        reuse_failures.forget_all(s)
    _restore(s, group)
    gangs.phase = _CHOOSING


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
