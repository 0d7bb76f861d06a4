"""The scheduling cycle of one pod: filter, score, and preempt when nothing fits."""

from vsched_kernels import plugins, queue
from vsched_kernels.bounds import request_cache as rows
from vsched_kernels.cluster import pods as changes
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.framework import filtering, sampling, scoring
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.preemption import candidates as preemption
from vsched_kernels.scheduler import cleared_nominations as lapses
from vsched_kernels.scheduler import diagnosis as reasons
from vsched_kernels.scheduler import reuse_failures as twins
from vsched_kernels.state import EVERY_NODE, FEASIBLE, State
from vsched_kernels.state import callbacks as hooks

_TRY_AGAIN = -2


@kernel
def run(s: State, pod: int) -> tuple[int, bool]:
    """A node for the pod or NONE, and whether it was chosen by its score."""
    filtering.begin_cycle(s, pod)
    if s.queue.failure_count and not _records_failure(s) and twins.known_to_fail(s):
        return NONE, False
    node = s.placements[pod].nominated
    if not _prepare(s):
        node = _post_filter(s)
    elif node == NONE or not _fits(s, node):
        node = _TRY_AGAIN
    while node == _TRY_AGAIN:
        find_feasible(s)
        if planes.first(s, FEASIBLE) != NONE and not s.external.failed:
            node = scoring.select(s)
            if node != NONE:
                return node, True
        else:
            node = _post_filter(s)
    if node == NONE:
        fail(s)
    return node, False


@inline
def _prepare(s: State) -> bool:
    if not filtering.prefilter(s):
        return False
    rows.prepare(s)
    return True


@outline
def _restart(s: State) -> bool:
    """Begin the pod's cycle anew, since something has changed for it. False if it ends at PreFilter."""
    filtering.begin_cycle(s, s.cycle.pod)
    return _prepare(s)


@outline
def fail(s: State) -> None:
    turn = s.queue.turns[s.placements[s.cycle.pod].position]
    if _records_failure(s):
        turn.reasons, turn.recorded = reasons.record(s), hooks.has(s, hooks.CHANGING)
    if hooks.has(s, hooks.CHANGING):
        queue.stay_awake(s)
    # Only other input could change a rejection, so there is nothing to wait for.
    elif s.cycle.rejection == NONE:
        twins.fall_asleep(s)


@kernel
def _records_failure(s: State) -> bool:
    """Whether the final state could not tell why the pod failed."""
    return hooks.has(s, hooks.CHANGING) or (
        s.gangs.open != NONE and s.gangs.states[s.gangs.open].example == NONE
    )


@outline
def _fits(s: State, node: int) -> bool:
    if filtering.node_verdict(s, node):
        return False
    if not hooks.has(s, hooks.NARROW):
        return True
    planes.clear(s, FEASIBLE)
    planes.add(s, FEASIBLE, node)
    hooks.call(s, hooks.NARROW, 0)
    return planes.has(s, FEASIBLE, node)


@kernel
def find_feasible(s: State) -> None:
    cycle = s.cycle
    by_row = not s.plain and cycle.nodes == EVERY_NODE
    planes.copy(s, FEASIBLE, rows.load(s) if by_row else cycle.nodes)
    for i in range(cycle.filter_count):
        if not by_row or cycle.filters[i] != plugins.FIT:
            filtering.apply(s, cycle.filters[i], FEASIBLE, False)
    if s.nodes.nominees:
        filtering.apply_nominees(s, FEASIBLE, False)
    if s.samples and s.nodes.count:
        sampling.sample(s)
    if hooks.has(s, hooks.NARROW):
        hooks.call(s, hooks.NARROW, 0)


@outline
def _post_filter(s: State) -> int:
    """The node that room has been made on, NONE, or _TRY_AGAIN."""
    node = _ask_post_filters(s, hooks.BEFORE)
    if node == NONE:
        node = _preempt(s)
        if node != NONE or not queue.is_waiting(s, s.placements[s.cycle.pod].position):
            return node
        node = _ask_post_filters(s, hooks.AFTER)
    return node if node != NONE and _restart(s) and _fits(s, node) else NONE


@inline
def _ask_post_filters(s: State, which: int) -> int:
    due = hooks.has(s, hooks.POST_FILTER) and not s.external.failed
    return hooks.call(s, hooks.POST_FILTER, which) if due else NONE


@kernel
def _preempt(s: State) -> int:
    pod = s.cycle.pod
    if not s.profiles.profiles[s.cycle.profile].preempts or s.cycle.rejection != NONE or s.external.failed:
        return NONE
    if s.placements[pod].nominated == NONE and s.cycle.priority <= s.nodes.lowest_ever:
        return NONE
    reasons.diagnose(s)
    if not preemption.eligible(s):
        return NONE
    node, evictions = preemption.find_node(s), s.queue.eviction_count
    if node != NONE and hooks.has(s, hooks.PREEMPT):
        node = hooks.call(s, hooks.PREEMPT, 0)
    elif node != NONE:
        preemption.find_victims(s, node)
    if s.external.failed:
        node = NONE
    if node != NONE and preemption.evict(s, node):
        return _take_room(s, node, s.queue.eviction_count > evictions)
    if node == NONE:
        lapses.lapse(s, pod)
    else:
        changes.nominate(s, pod, node)
        queue.leave(s, s.placements[pod].position)
    return NONE


@inline
def _take_room(s: State, node: int, evicted: bool) -> int:
    """Upstream's dry run can promise too much, as by discounting a terminating pod that was never counted."""
    if not _restart(s):
        return NONE
    if _fits(s, node):
        return node
    if evicted:
        return _TRY_AGAIN
    # Nobody is gone for good, so more cycles might never end. The dry run stands, unless a plugin may object.
    return NONE if hooks.has(s, hooks.ASKS) else node
