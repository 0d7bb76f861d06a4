"""Gangs: all the waiting members of a PodGroup have their turns together, and stay only if enough fit.

A trial is recorded on the trail and undone if it falls short. It goes in small steps, between which the loop
can return for room.
"""

from vsched_kernels import queue
from vsched_kernels.cluster import pods as changes
from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.plugins import noderesourcesfit, volumebinding
from vsched_kernels.scheduler import reuse_failures as twins
from vsched_kernels.state import EVERY_NODE, State
from vsched_kernels.state import callbacks as hooks
from vsched_kernels.state import undo_log as trail

# No pod has a turn at this step.
BUSY = -2
_TRYING, _UNDOING, _RELEASING, _HOLDING = range(4)
# Gangs with members of several priorities could displace each other for ever.
_MOST_STARTS = 8


@kernel
def begin_batch(s: State) -> None:
    """Chain each gang's members in the order of the queue."""
    gangs = s.gangs
    gangs.open, gangs.shaken_count, gangs.batch = NONE, 0, gangs.batch + 1
    for position in range(len(s.queue.turns) - 1 if len(s.tables.gangs) else NONE, NONE, -1):
        turn = s.queue.turns[position]
        gang = s.tables.pods[turn.pod].gang
        if gang == NONE or not queue.is_waiting(s, position):
            continue
        state = gangs.states[gang]
        if state.batch != gangs.batch:
            state.batch, state.first, state.tried_round, state.failed_at = gangs.batch, NONE, 0, NONE
            state.short, state.shaken, state.starts = False, False, 0
        turn.next_member, state.first = state.first, position


@outline
def open_trial(s: State, position: int) -> None:
    """It is the turn of a member."""
    gangs, gang = s.gangs, s.tables.pods[s.queue.turns[position].pod].gang
    state = gangs.states[gang]
    queue.wake(s, position)
    if state.tried_round >= s.queue.round or (
        state.failed_at == s.queue.progress and not s.plain and not s.external.callback
    ):
        return
    state.tried_round, state.example, state.fit, state.lacking = (
        s.queue.round,
        NONE,
        state.members,
        _lacking(s, gang),
    )
    gangs.open, gangs.phase, gangs.cursor, gangs.nominees = gang, _TRYING, state.first, 0
    gangs.trailed, gangs.mark, s.trail.enabled = s.trail.enabled, s.trail.count, True
    gangs.progress, gangs.progressed, gangs.evictions = (
        s.queue.progress,
        s.queue.progressed,
        s.queue.eviction_count,
    )
    gangs.released_at, gangs.released_round = s.queue.released_at, s.queue.released_round
    gangs.sampling_start, gangs.rested = s.sampling_start, False
    state.starting = state.members < s.tables.gangs[gang].min_members
    if (
        state.lacking != NONE
        or s.tables.gangs[gang].min_members == NONE
        or (state.starting and state.starts == _MOST_STARTS)
    ):
        gangs.phase = _UNDOING


@kernel
def _lacking(s: State, gang: int) -> int:
    """A resource of which the whole cluster has less free than minResources, or NONE."""
    priority = s.placements[s.queue.turns[s.gangs.states[gang].first].pod].priority
    for row in rows(0 if s.gangs.states[gang].members else s.tables.gangs[gang].min_resources):
        wanted, free, node = s.tables.amounts[row], 0, planes.first(s, EVERY_NODE)
        while node != NONE and free < wanted.amount:
            used, allocatable = noderesourcesfit.usage(s, node, wanted.resource)
            # How much preemption would free is left to the trial.
            free += allocatable if s.nodes.lowest_priority[node] < priority else max(allocatable - used, 0)
            node = planes.after(s, EVERY_NODE, node)
        if free < wanted.amount:
            return wanted.resource
    return NONE


@outline
def step(s: State) -> int:
    """The position of the next member to try, or BUSY."""
    gangs = s.gangs
    if gangs.shaken_count:
        _withdraw(s)
    elif gangs.phase == _UNDOING:
        _undo(s)
    elif gangs.cursor == NONE:
        _judge(s)
    else:
        position = gangs.cursor
        turn = s.queue.turns[position]
        gangs.cursor = turn.next_member
        if gangs.phase == _TRYING:
            turn.trying = queue.is_waiting(s, position) and turn.rest_round < s.queue.round
            gangs.rested |= turn.rest_round == s.queue.round
            return position if turn.trying else BUSY
        node = s.placements[turn.pod].node
        if gangs.phase == _RELEASING:
            changes.nominate(s, turn.pod, NONE)
        elif turn.trying and node != NONE:
            changes.remove(s, turn.pod)
            changes.nominate(s, turn.pod, node)
    return BUSY


@outline
def note_turn(s: State, position: int) -> None:
    """A member has had its turn."""
    turn, state = s.queue.turns[position], s.gangs.states[s.gangs.open]
    if s.placements[turn.pod].node != NONE:
        return
    if s.preemption.nominate and s.placements[turn.pod].nominated != NONE:
        s.gangs.nominees += 1
    elif state.example == NONE:
        state.example, state.reasons = turn.pod, turn.reasons
    queue.wake(s, position)


@kernel
def _judge(s: State) -> None:
    gangs, state = s.gangs, s.gangs.states[s.gangs.open]
    wanted = s.tables.gangs[gangs.open].min_members
    if gangs.phase == _TRYING:
        state.fit = state.members + gangs.nominees
        state.short = False
        if state.fit < wanted:
            gangs.phase = _UNDOING
            return
        if state.members < wanted:
            # Some wait for their victims to leave, so the others only hold their room, by a nomination.
            _unbind_claims(s)
            gangs.phase, gangs.cursor = _HOLDING, state.first
            return
    if gangs.phase == _HOLDING:
        state.tried_round = queue.FOREVER
    state.starts += state.starting and not state.short
    if s.queue.progress == gangs.progress and not gangs.rested:
        state.failed_at = s.queue.progress
    if not gangs.trailed:
        s.trail.enabled, s.trail.count = False, gangs.mark
    gangs.open = NONE


@kernel
def _unbind_claims(s: State) -> None:
    for at in range(s.trail.count - 1, s.gangs.mark - 1, -1):
        change = s.trail.changes[at]
        if change.kind == trail.CLAIM_BOUND or change.kind == trail.CLAIM_PINNED:
            volumebinding.undo(s, change.kind, change.subject, change.detail)
            change.kind = trail.VOID


@kernel
def _undo(s: State) -> None:
    gangs, state = s.gangs, s.gangs.states[s.gangs.open]
    if s.trail.count > gangs.mark:
        kind, pod = s.trail.changes[s.trail.count - 1].kind, s.trail.changes[s.trail.count - 1].subject
        changes.undo_last(s)
        if kind == trail.REMOVED and s.placements[pod].position != NONE:
            queue.leave(s, s.placements[pod].position)
            if s.external.reserves:
                hooks.call(s, hooks.RESTORE, pod)
        return
    position = state.first
    while position != NONE:
        if s.placements[s.queue.turns[position].pod].node == NONE:
            queue.requeue(s, position)
        position = s.queue.turns[position].next_member
    if s.queue.progress != gangs.progress:
        twins.forget(s)
    s.queue.progress, s.queue.progressed, s.queue.eviction_count = (
        gangs.progress,
        gangs.progressed,
        gangs.evictions,
    )
    s.queue.released_at, s.queue.released_round = gangs.released_at, gangs.released_round
    s.sampling_start = gangs.sampling_start
    gangs.phase, gangs.cursor, state.short = _RELEASING, state.first, True


@kernel
def _withdraw(s: State) -> None:
    """Take back one of this batch's placements in a gang that has fallen below its minimum."""
    gangs = s.gangs
    gang = gangs.shaken[gangs.shaken_count - 1]
    state = gangs.states[gang]
    while state.next_withdrawn != NONE:
        position = state.next_withdrawn
        state.next_withdrawn = s.queue.turns[position].next_member
        if s.placements[s.queue.turns[position].pod].node != NONE:
            changes.remove(s, s.queue.turns[position].pod)
            queue.rejoin(s, position)
            return
    gangs.shaken_count -= 1
    state.shaken = False


@inline
def is_busy(s: State) -> bool:
    return s.gangs.open != NONE or s.gangs.shaken_count > 0
