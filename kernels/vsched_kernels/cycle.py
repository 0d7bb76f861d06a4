"""The scheduling cycle of one pod: filter, score, and preempt when nothing fits."""

from vsched_kernels import (
    changes,
    filtering,
    hooks,
    planes,
    plugins,
    preemption,
    queue,
    reasons,
    rows,
    sampling,
    scoring,
    twins,
)
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.state import EVERY_NODE, FEASIBLE, State
from vsched_kernels.tables import NONE

_TRY_AGAIN = -2


@kernel
def run(s: State, pod: int) -> tuple[int, bool]:
    """A node for the pod or NONE, and whether it was chosen by its score."""
    filtering.begin_cycle(s, pod)
    if s.queue.failure_count and not _records_failure(s) and twins.known_to_fail(s):
        return NONE, False
    rejection, node = filtering.prefilter(s), NONE
    if rejection == NONE:
        rows.prepare(s)
        node = s.placements[pod].nominated
        if node == NONE or not _fits(s, node):
            node = _TRY_AGAIN
    elif not s.external.failed and hooks.has(s, hooks.POST_FILTER):
        node = _ask_post_filters(s)
    while node == _TRY_AGAIN:
        find_feasible(s)
        if planes.first(s, FEASIBLE) != NONE:
            node = scoring.select(s)
            if node != NONE:
                return node, True
        else:
            node = NONE if s.external.failed else _post_filter(s)
    if node == NONE:
        fail(s, rejection)
    return node, False


@outline
def fail(s: State, rejection: int) -> None:
    turn = s.queue.turns[s.placements[s.cycle.pod].position]
    if _records_failure(s):
        turn.reasons, turn.recorded = reasons.record(s, rejection), hooks.has(s, hooks.CHANGING)
    if hooks.has(s, hooks.CHANGING):
        queue.stay_awake(s)
    # Only other input could change a rejection, so there is nothing to wait for.
    elif rejection == NONE:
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
    pod = s.cycle.pod
    node = _preempt(s)
    waiting = queue.is_waiting(s, s.placements[pod].position)
    if node != NONE or not waiting or s.external.failed or not hooks.has(s, hooks.POST_FILTER):
        return node
    return _ask_post_filters(s)


@outline
def _ask_post_filters(s: State) -> int:
    node, pod = hooks.call(s, hooks.POST_FILTER, 0), s.cycle.pod
    if node == NONE:
        return NONE
    filtering.begin_cycle(s, pod)
    if filtering.prefilter(s) != NONE:
        return NONE
    rows.prepare(s)
    return node if _fits(s, node) else NONE


@kernel
def _preempt(s: State) -> int:
    pod = s.cycle.pod
    if not s.profiles.profiles[s.cycle.profile].preempts:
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
    if node != NONE and preemption.evict(s, node):
        # Upstream's dry run can promise too much, as when it discounts a terminating pod that spreading never
        # counted. The pod then has another cycle, unless nobody is gone for good and it might never end.
        filtering.begin_cycle(s, pod)
        if filtering.prefilter(s) != NONE:
            s.external.failed = True
            return NONE
        if _fits(s, node):
            return node
        return _TRY_AGAIN if s.queue.eviction_count > evictions else NONE if hooks.has(s, hooks.ANY) else node
    changes.nominate(s, pod, node)
    if node != NONE:
        queue.leave(s, s.placements[pod].position)
    return NONE
