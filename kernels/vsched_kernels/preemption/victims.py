"""The dry run on one node, which finds the pods that would have to go: upstream's SelectVictimsOnNode."""

from vsched_kernels import plugins
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.framework import filtering
from vsched_kernels.plugins.registry import RESOURCE_FILTER
from vsched_kernels.podcounts import topology_labels
from vsched_kernels.preemption import costs
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import PLUGIN_SHIFT, FilterStatus
from vsched_kernels.state.preemption import SEVERAL_BUDGETS, Candidate


@inline
def _is_more_important(s: State, pod: int, other: int) -> bool:
    """Return whether a pod is spared before another: by higher priority, earlier start, then smaller name."""
    if s.placements[pod].priority != s.placements[other].priority:
        return s.placements[pod].priority > s.placements[other].priority
    if s.tables.pods[pod].started != s.tables.pods[other].started:
        return s.tables.pods[pod].started < s.tables.pods[other].started
    return _has_smaller_name(s, pod, other)


@outline
def _has_smaller_name(s: State, pod: int, other: int) -> bool:
    """Return whether a pod's namespace and name sort before another's, bytewise."""
    names = s.preemption.names
    starts = s.preemption.name_starts
    length, other_length = starts[pod + 1] - starts[pod], starts[other + 1] - starts[other]
    for i in range(min(length, other_length)):
        if names[starts[pod] + i] != names[starts[other] + i]:
            return names[starts[pod] + i] < names[starts[other] + i]
    return length < other_length


@outline
def _sort_pods(s: State, node: int) -> None:
    """Sort the list of a node's pods, least important first."""
    ordered = s.preemption.lower_pods
    count = 0
    pod = s.nodes.first_pod[node]
    # An insertion sort, since the list is short and mostly in order already.
    while pod != NONE:
        at = count
        while at and _is_more_important(s, ordered[at - 1], pod):
            ordered[at] = ordered[at - 1]
            at -= 1
        ordered[at] = pod
        count += 1
        pod = s.placements[pod].next
    following = NONE
    for at in range(count - 1, -1, -1):
        s.placements[ordered[at]].next = following
        following = ordered[at]
    s.nodes.first_pod[node] = following
    s.nodes.unsorted[node] = False


@inline
def _move(s: State, pod: int, node: int, sign: int, resources_only: bool) -> None:
    """Take a pod off a node (-1) or put it back (+1), for the filters that the dry run asks."""
    if resources_only:
        plugins.dry_run_pod(RESOURCE_FILTER, s, pod, node, sign)
    else:
        filtering.dry_run_pod(s, pod, node, sign)


@inline
def _filter(s: State, node: int, resources_only: bool) -> FilterStatus:
    """Return the status of the first of the dry run's filters that refuses the node, or 0."""
    if not resources_only:
        return filtering.run_all_plugins(s, node)
    if not s.profiles.profiles[s.cycle.profile].filters_resources:
        return 0
    status = plugins.filter_node(RESOURCE_FILTER, s, node)
    return status | RESOURCE_FILTER << PLUGIN_SHIFT if status else 0


@kernel
def list_lower_pods(s: State, node: int) -> int:
    """Put in `Preemption.lower_pods` a node's pods of lower priority than the cycle's. Return how many."""
    if s.nodes.unsorted[node]:
        _sort_pods(s, node)
    count = 0
    pod = s.nodes.first_pod[node]
    while pod != NONE and s.placements[pod].priority < s.cycle.priority:
        s.preemption.lower_pods[count] = pod
        s.preemption.violating[count] = False
        count += 1
        pod = s.placements[pod].next
    return count


@outline
def dry_run(s: State, node: int, resources_only: bool, result: Candidate) -> None:
    """Find the victims on a node that has pods of lower priority, and fill `result` with their cost.

    All those pods are taken off. If the cycle's pod then fits, each is put back, most important first, and
    stays if the pod still fits. The rest are the victims, and are left in `Preemption.victims`. With
    `resources_only`, only the resource filter is asked.
    """
    preemption = s.preemption
    lower_pods = preemption.lower_pods
    count = list_lower_pods(s, node)
    for pod in lower_pods[:count]:
        _move(s, pod, node, -1, resources_only)
    result.status = _filter(s, node, resources_only)
    costs.clear(result)
    if not result.status:
        any_violating = flag_violating(s, count) > 0
        # The pods whose eviction would violate a budget (1) get the first chance to stay, then the rest (0).
        for violating in range(int(any_violating), -1, -1):
            for at in range(count - 1, -1, -1):
                if preemption.violating[at] != violating:
                    continue
                _move(s, lower_pods[at], node, 1, resources_only)
                if _filter(s, node, resources_only):
                    _move(s, lower_pods[at], node, -1, resources_only)
                    add_victim(s, lower_pods[at], result)
                    result.violations += violating
    preemption.victim_count = result.victim_count
    _end(s, count, resources_only)


@outline
def can_make_room(s: State, node: int) -> bool:
    """Return whether the cycle's pod passes every filter on a node without its pods of lower priority."""
    count = list_lower_pods(s, node)
    for pod in s.preemption.lower_pods[:count]:
        _move(s, pod, node, -1, False)
    status = _filter(s, node, False)
    _end(s, count, False)
    return not status


@inline
def _end(s: State, count: int, resources_only: bool) -> None:
    """End a dry run that has moved the first `count` lower pods."""
    if resources_only:
        plugins.end_dry_run(RESOURCE_FILTER, s)
        return
    for pod in s.preemption.lower_pods[:count]:
        s.placements[pod].moved_by_dry_run = False
    for i in range(s.cycle.filter_count):
        plugins.end_dry_run(s.cycle.filters[i], s)


@kernel
def find_victims(s: State, node: int) -> int:
    """Leave a node's victims in `Preemption.victims`, and return how many of them violate a budget."""
    dry_run(s, node, False, s.preemption.latest[0])
    return s.preemption.latest[0].violations


@inline
def add_victim(s: State, pod: int, candidate: Candidate) -> None:
    """Append a pod to `Preemption.victims`, and add it to a candidate's cost."""
    s.preemption.victims[candidate.victim_count] = pod
    costs.add_pod(s, pod, candidate)


@kernel
def flag_violating(s: State, count: int) -> int:
    """Flag those of the first `count` lower pods whose eviction violates a budget. Return how many do.

    As upstream, each pod spends one disruption of each of its budgets, the most important pod first.
    """
    if not len(s.tables.budgets):
        return 0
    preemption = s.preemption
    # The first pass resets just the budgets that these pods have, and the second spends from them.
    for pod in preemption.lower_pods[:count]:
        _visit_budgets(s, pod, False)
    violating = 0
    for at in range(count - 1, -1, -1):
        preemption.violating[at] = _visit_budgets(s, preemption.lower_pods[at], True)
        violating += preemption.violating[at]
    return violating


@inline
def _visit_budgets(s: State, pod: int, spending: bool) -> bool:
    """Call `_visit` for each of a pod's budgets, and return whether any is overspent."""
    labels = s.tables.pods[pod].labels
    known = s.preemption.label_set_budgets[labels]
    if known.known_budgets != len(s.tables.budgets):
        known.known_budgets = len(s.tables.budgets)
        known.budget = _only_budget(s, labels)
    if known.budget == SEVERAL_BUDGETS or topology_labels.are_selected_on(s):
        return _visit_each(s, pod, spending)
    return known.budget != NONE and _visit(s, known.budget, spending)


@outline
def _only_budget(s: State, labels: int) -> int:
    """Return `LabelSetBudget.budget` for a label set."""
    selectors, budgets = s.pod_selectors.by_label_set, s.preemption.budgets_by_selector
    found = NONE
    for match in lists.positions(selectors, labels):
        for item in lists.positions(budgets, selectors.values[match]):
            found = budgets.values[item] if found == NONE else SEVERAL_BUDGETS
    return found


@outline
def _visit_each(s: State, pod: int, spending: bool) -> bool:
    """Do what `_visit_budgets` does, through the selectors that match the pod."""
    selectors, budgets = s.pod_selectors.by_label_set, s.preemption.budgets_by_selector
    is_overspent = False
    for match in lists.positions(selectors, s.tables.pods[pod].labels):
        if topology_labels.allow(s, selectors.values[match], pod):
            for item in lists.positions(budgets, selectors.values[match]):
                is_overspent |= _visit(s, budgets.values[item], spending)
    return is_overspent


@inline
def _visit(s: State, budget: int, spending: bool) -> bool:
    """Spend one of a budget's disruptions in this dry run, or reset them. Return whether it is overspent."""
    left = s.preemption.allowed_in_dry_run
    left[budget] = left[budget] - 1 if spending else s.preemption.allowed[budget]
    return left[budget] < 0
