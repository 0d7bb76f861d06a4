"""Counts why each node turns a pod down. A histogram is a span of `Queue.reasons`."""

from vsched_kernels.bounds import request_cache as rows
from vsched_kernels.columns.tables import NONE, Span
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.framework import filtering
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.preemption import candidates as preemption
from vsched_kernels.scheduler import cleared_nominations as lapses
from vsched_kernels.scheduler import reuse_failures as twins
from vsched_kernels.state import FEASIBLE, RESOLVABLE, State
from vsched_kernels.state import callbacks as hooks
from vsched_kernels.state.filter_status import FILTER, FRAMEWORK, NOT_NAMED, PREFILTER


@inline
def has_room(s: State) -> bool:
    """Each node can add a reason for filtering and one for preemption."""
    return s.queue.reason_count + 2 * s.nodes.count + 4 <= len(s.queue.reasons)


@outline
def diagnose(s: State) -> None:
    """Find each node's first failure, and so the RESOLVABLE nodes."""
    cycle, nominated = s.cycle, s.placements[s.cycle.pod].nominated
    s.queue.phase = FILTER
    planes.clear(s, RESOLVABLE)
    planes.copy(s, FEASIBLE, cycle.nodes)
    if nominated != NONE:
        planes.add(s, FEASIBLE, nominated)
    filtering.count_reason(s, FRAMEWORK | NOT_NAMED, s.nodes.count - planes.count(s, FEASIBLE))
    filtering.apply_nominees(s, FEASIBLE, True)
    for i in range(cycle.filter_count):
        filtering.apply(s, cycle.filters[i], FEASIBLE, True)
    if hooks.has(s, hooks.NARROW):
        hooks.call(s, hooks.DIAGNOSE, 0)


@outline
def record(s: State) -> Span:
    """The histogram of the cycle's pod, which has been through `prefilter`."""
    queue = s.queue
    queue.recording, queue.first_reason = True, queue.reason_count
    if s.cycle.rejection != NONE:
        queue.phase = PREFILTER
        filtering.count_reason(s, s.cycle.rejection, 1)
    elif not s.external.failed:
        rows.prepare(s)
        diagnose(s)
        if s.profiles.profiles[s.cycle.profile].preempts and preemption.eligible(s):
            preemption.find_node(s)
    queue.recording = False
    return queue.first_reason << 32 | queue.reason_count


@kernel
def record_all(s: State) -> bool:
    """Record why each pod from the cursor on found no node in the last round. False if it lacks room."""
    while has_room(s):
        position = planes.next_bit(s.queue.waiting, s.queue.cursor)
        if position == NONE:
            return True
        s.queue.cursor = position + 1
        _record_last(s, position)
        lapses.pass_turn(s, position)
    return False


@inline
def _record_last(s: State, position: int) -> None:
    turn = s.queue.turns[position]
    gang = s.tables.pods[turn.pod].gang
    if turn.recorded or (gang != NONE and s.gangs.states[gang].short):
        return
    filtering.begin_cycle(s, turn.pod)
    slot = twins.slot_of(s)
    if slot != NONE and s.queue.twins.hit:
        turn.reasons = s.queue.twin_fates[slot].reasons
        return
    filtering.prefilter(s)
    turn.reasons = record(s)
    if slot != NONE:
        s.queue.twin_fates[slot].reasons = turn.reasons
