"""Preemption's dry run on one node: which pods would have to go."""

from vsched_kernels import plugins
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.framework import filtering
from vsched_kernels.plugins import noderesourcesfit
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import PLUGIN_SHIFT
from vsched_kernels.state.plugins import Outcome

# Added to each priority in the sum, so that fewer victims cost less even with negative priorities.
PRIORITY_OFFSET = 2**31


@inline
def _spared_before(s: State, pod: int, other: int) -> bool:
    """Higher priority first, then the earlier start, then the smaller (namespace, name)."""
    if s.placements[pod].priority != s.placements[other].priority:
        return s.placements[pod].priority > s.placements[other].priority
    if s.tables.pods[pod].started != s.tables.pods[other].started:
        return s.tables.pods[pod].started < s.tables.pods[other].started
    return _named_before(s, pod, other)


@outline
def _named_before(s: State, pod: int, other: int) -> bool:
    names, starts = s.preemption.names, s.preemption.name_starts
    ours, theirs = starts[pod + 1] - starts[pod], starts[other + 1] - starts[other]
    for i in range(min(ours, theirs)):
        if names[starts[pod] + i] != names[starts[other] + i]:
            return names[starts[pod] + i] < names[starts[other] + i]
    return ours < theirs


@outline
def sort_pods(s: State, node: int) -> None:
    """Put a node's pods in the order in which they would be given up."""
    order, count, pod = s.preemption.lower, 0, s.nodes.first_pod[node]
    while pod != NONE:
        at = count
        while at and _spared_before(s, order[at - 1], pod):
            order[at] = order[at - 1]
            at -= 1
        order[at] = pod
        count, pod = count + 1, s.placements[pod].next
    for at in range(count - 1, -1, -1):
        s.placements[order[at]].next, pod = pod, order[at]
    s.nodes.first_pod[node], s.nodes.unsorted[node] = pod, False


@inline
def _suppose(s: State, pod: int, node: int, sign: int, fit_only: bool) -> None:
    if fit_only:
        noderesourcesfit.suppose(s, pod, node, sign)
    else:
        filtering.suppose(s, pod, node, sign)


@inline
def _verdict(s: State, node: int, fit_only: bool) -> int:
    if not fit_only:
        return filtering.node_verdict(s, node)
    verdict = noderesourcesfit.filter_node(s, node) if s.rows.filters else 0
    return verdict | plugins.FIT << PLUGIN_SHIFT if verdict else 0


@outline
def dry_run(s: State, node: int, fit_only: bool, outcome: Outcome) -> None:
    """Take off every pod of lower priority, then put back each one that leaves the cycle's pod room.

    The node must have such pods. Those that cannot be put back end in `s.preemption.victims`.
    """
    preemption, lower, count = s.preemption, s.preemption.lower, 0
    if s.nodes.unsorted[node]:
        sort_pods(s, node)
    pod = s.nodes.first_pod[node]
    while pod != NONE and s.placements[pod].priority < s.cycle.priority:
        _suppose(s, pod, node, -1, fit_only)
        lower[count], preemption.violating[count] = pod, False
        count, pod = count + 1, s.placements[pod].next
    outcome.verdict = _verdict(s, node, fit_only)
    outcome.count = outcome.violations = outcome.priority_sum = 0
    if not outcome.verdict:
        any_violating = len(s.tables.budgets) > 0 and _find_violating(s, count)
        for violating in range(int(any_violating), -1, -1):
            for at in range(count - 1, -1, -1):
                if preemption.violating[at] != violating:
                    continue
                _suppose(s, lower[at], node, 1, fit_only)
                if _verdict(s, node, fit_only):
                    _suppose(s, lower[at], node, -1, fit_only)
                    add_victim(s, lower[at], outcome)
                    outcome.violations += violating
    preemption.victim_count = outcome.count
    if fit_only:
        noderesourcesfit.forget(s)
        return
    for at in range(count):
        s.placements[lower[at]].supposed = False
    for i in range(s.cycle.filter_count):
        plugins.forget(s.cycle.filters[i], s)


@inline
def add_victim(s: State, pod: int, outcome: Outcome) -> None:
    priority, started = s.placements[pod].priority, s.tables.pods[pod].started
    if not outcome.count or priority > outcome.top_priority:
        outcome.top_priority, outcome.started = priority, started
    elif priority == outcome.top_priority:
        outcome.started = min(outcome.started, started)
    s.preemption.victims[outcome.count] = pod
    outcome.count += 1
    outcome.priority_sum += priority + PRIORITY_OFFSET


@kernel
def _find_violating(s: State, count: int) -> bool:
    """Let each pod taken off, most important first, spend from its budgets, and flag those that overdraw."""
    preemption, matches, budgets, found = s.preemption, s.counters.matches, s.counters.budgets, False
    for spending in range(2):
        for at in range(count - 1, -1, -1):
            for match in lists.items(matches, s.tables.pods[preemption.lower[at]].labels):
                for item in lists.items(budgets, matches.values[match]):
                    budget = budgets.values[item]
                    left = preemption.remaining[budget] - 1 if spending else preemption.allowed[budget]
                    preemption.remaining[budget] = left
                    if spending and left < 0:
                        preemption.violating[at] = found = True
    return found
