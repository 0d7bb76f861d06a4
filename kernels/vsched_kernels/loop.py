"""The sequential loop: pop, filter, score, reserve, and preempt when nothing fits."""

from vsched_kernels import (
    changes,
    filtering,
    lists,
    lru,
    planes,
    plugins,
    preemption,
    queue,
    rows,
    sampling,
    scoring,
    streaks,
    tables,
)
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.state import EVERY_NODE, FEASIBLE, RESOLVABLE, State
from vsched_kernels.tables import NONE
from vsched_kernels.verdicts import FILTER, FRAMEWORK, NOT_NAMED, PREFILTER

DONE, PAUSED, NEEDS_ROOM = range(3)
_TRY_AGAIN = -2


@inline
def step_size(s: State) -> int:
    """A bound on what one attempt adds to any list: it can move every pod of a node twice."""
    return 4 * s.widest * (s.nodes.most_pods + s.nodes.nominees + 2)


@inline
def has_room(s: State) -> bool:
    step = step_size(s)
    return (
        lists.has_room(s.counters.entries, step)
        and lists.has_room(s.queue.waiters, step)
        and s.nodes.most_pods < len(s.preemption.lower)
        and s.queue.eviction_count + s.nodes.most_pods <= len(s.queue.evictions)
        and (not s.trail.enabled or s.trail.count + step <= len(s.trail.changes))
    )


@kernel
def run(s: State, last_attempt: int) -> int:
    """Decide pods until the queue is done or `last_attempt` has been made."""
    while s.queue.attempts < last_attempt:
        if not has_room(s):
            return NEEDS_ROOM
        position = queue.next_position(s)
        if position == NONE:
            return DONE
        s.queue.attempts += 1
        s.queue.turns[position].attempt = s.queue.attempts
        _attempt(s, s.queue.turns[position].pod)
    return PAUSED


@kernel
def _attempt(s: State, pod: int) -> None:
    node, scored = streaks.next_node(s, pod), True
    if node == NONE:
        node, scored = _cycle(s, pod)
    if node == NONE:
        return
    for i in range(s.cycle.filter_count):
        plugins.reserve(s.cycle.filters[i], s, node)
    if s.placements[pod].nominated != NONE:
        changes.nominate(s, pod, NONE)
        scored = False
    changes.place(s, pod, node)
    queue.leave(s, s.placements[pod].position)
    if scored:
        streaks.note(s)


@kernel
def _cycle(s: State, pod: int) -> tuple[int, bool]:
    """A node for the pod or NONE, and whether it was chosen by its score."""
    filtering.begin_cycle(s, pod)
    if s.queue.failure_count and _known_to_fail(s):
        return NONE, False
    if filtering.prefilter(s) != NONE:
        # Only other input could change this, so there is nothing to wait for.
        return NONE, False
    rows.prepare(s)
    node = s.placements[pod].nominated
    if node == NONE or filtering.node_verdict(s, node):
        node = _TRY_AGAIN
    while node == _TRY_AGAIN:
        find_feasible(s)
        if planes.first(s, FEASIBLE) != NONE:
            return scoring.select(s), True
        node = _preempt(s)
    if node == NONE:
        _fall_asleep(s)
    return node, False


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


@outline
def _diagnose(s: State) -> None:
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


@outline
def _preempt(s: State) -> int:
    """The node that evictions have made room on, NONE, or _TRY_AGAIN."""
    pod = s.cycle.pod
    if not s.profiles.profiles[s.cycle.profile].preempts:
        return NONE
    if s.placements[pod].nominated == NONE and s.cycle.priority <= s.nodes.lowest_ever:
        return NONE
    _diagnose(s)
    if not preemption.eligible(s):
        return NONE
    node, evictions = preemption.find_node(s), s.queue.eviction_count
    if node != NONE and preemption.evict(s, node):
        # Upstream's dry run can promise too much, as when it discounts a terminating pod that spreading never
        # counted. The pod then has another cycle, unless nobody is gone for good and it might never end.
        filtering.begin_cycle(s, pod)
        filtering.prefilter(s)
        return _TRY_AGAIN if s.queue.eviction_count > evictions and filtering.node_verdict(s, node) else node
    changes.nominate(s, pod, node)
    if node != NONE:
        queue.leave(s, s.placements[pod].position)
    return NONE


@outline
def _watch(s: State) -> None:
    s.queue.watching = False
    for row in tables.rows(s.profiles.profiles[s.cycle.profile].filters):
        plugins.watch(s.profiles.items[row].value, s)
    # Even a failure moves sampling's start if the pod names its nodes.
    if s.placements[s.cycle.pod].nominated != NONE or (
        s.samples and s.tables.shapes[s.cycle.shape].node_names
    ):
        queue.stay_awake(s)


@inline
def _twin_slot(s: State) -> int:
    """Where to remember the fate of the pods that are alike in all that filters read, or NONE."""
    pod = s.tables.pods[s.cycle.pod]
    if s.plain or pod.volumes != NONE or s.placements[s.cycle.pod].nominated != NONE:
        return NONE
    if s.samples and s.tables.shapes[pod.shape].node_names:
        return NONE
    key = (
        pod.shape << 32 | pod.requests,
        s.tables.containers[pod.containers].ports,
        pod.labels,
        pod.default_spread,
    )
    return lru.lookup(s.queue.twins, key, s.cycle.serial)


@outline
def _fall_asleep(s: State) -> None:
    _watch(s)
    slot = _twin_slot(s)
    if slot != NONE:
        twin = s.queue.twin_fates[slot]
        twin.attempt, twin.clock, twin.watching = s.queue.attempts, s.nodes.clock, s.queue.watching != 0
        s.queue.failure_count += 1


@outline
def _known_to_fail(s: State) -> bool:
    """Whether a twin of the pod has failed since the last change that could help."""
    slot = _twin_slot(s)
    if slot == NONE:
        return False
    twin = s.queue.twin_fates[slot]
    if not s.queue.twins.hit:
        twin.attempt = NONE
    if twin.attempt <= s.queue.released_at or (twin.watching and twin.clock != s.nodes.clock):
        return False
    _watch(s)
    return True


@kernel
def count_reasons(s: State) -> int:
    """Record, in the final state, why each pod still without a node has none."""
    s.queue.recording = True
    while True:
        position = planes.next_bit(s.queue.waiting, s.queue.cursor)
        if position == NONE:
            s.queue.recording = False
            return DONE
        # Each node can add a reason for filtering and one for preemption.
        if s.queue.reason_count + 2 * s.nodes.count + 4 > len(s.queue.reasons):
            return NEEDS_ROOM
        s.queue.cursor = position + 1
        turn = s.queue.turns[position]
        filtering.begin_cycle(s, turn.pod)
        slot = _twin_slot(s)
        if slot != NONE and s.queue.twins.hit:
            turn.reasons = s.queue.twin_fates[slot].reasons
            continue
        s.queue.first_reason = s.queue.reason_count
        _count_reasons(s)
        turn.reasons = s.queue.first_reason << 32 | s.queue.reason_count
        if slot != NONE:
            s.queue.twin_fates[slot].reasons = turn.reasons


@kernel
def _count_reasons(s: State) -> None:
    rejection = filtering.prefilter(s)
    if rejection != NONE:
        s.queue.phase = PREFILTER
        filtering.count_reason(s, rejection, 1)
        return
    rows.prepare(s)
    _diagnose(s)
    if s.profiles.profiles[s.cycle.profile].preempts and preemption.eligible(s):
        preemption.find_node(s)
