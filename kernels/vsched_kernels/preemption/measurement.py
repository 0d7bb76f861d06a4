"""Works out all that `freeable.py` keeps about one node. That module says why the bounds hold."""

from vsched_kernels import resources
from vsched_kernels.columns.tables import DENSE_RESOURCES, LARGEST, NONE
from vsched_kernels.compiler import Column, inline, kernel, outline
from vsched_kernels.preemption import costs, victims
from vsched_kernels.state import State
from vsched_kernels.state.preemption import MOST_LEVELS, Candidate, CostBounds

_PLENTY = 2**15 - 1


@outline
def measure(s: State, node: int) -> None:
    """Bring a node up to date. It must have a pod of lower priority."""
    own = s.freeable
    count = victims.list_lower_pods(s, node)
    victims.flag_violating(s, count)
    own.pod_counts[node] = count
    _note_priorities(s, node, count)
    _list_pods(s, node, count)
    own.spared[:count] = NONE
    own.spared[0] = 0
    for column in range(own.resource_count):
        _list_amounts(s, node, column, count)
    if own.has_any_filter:
        _bound_by_any_filter(s, node, count)
    _bound_by_resources(s, node, count)


@inline
def _note_priorities(s: State, node: int, count: int) -> None:
    """Note for which preemptors the rest holds, given how many pods have a lower priority."""
    valid = s.freeable.valid_for[node]
    last = s.placements[s.preemption.lower_pods[count - 1]]
    valid.above = last.priority
    valid.up_to = LARGEST if last.next == NONE else s.placements[last.next].priority
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        priority = s.placements[pod].priority
        if priority < s.cycle.priority:
            valid.above = max(valid.above, priority)
        else:
            valid.up_to = min(valid.up_to, priority)
        pod = s.placements[pod].next_nominee


@inline
def _list_pods(s: State, node: int, count: int) -> None:
    """Put the whole list of a node's pods in `Preemption.victims`, and keep its start."""
    own = s.freeable
    cost = s.preemption.latest[0]
    costs.clear(cost)
    for violating in range(2):
        for at in range(count):
            if s.preemption.violating[at] == violating:
                victims.add_victim(s, s.preemption.lower_pods[at], cost)
                cost.violations += violating
                own.costs[cost.victim_count - 1] = cost
    for at in range(min(count, MOST_LEVELS)):
        pod, listed = s.preemption.victims[at], own.pods[node, at]
        listed.pod = pod
        listed.priority = s.placements[pod].priority
        listed.violating = own.costs[at].violations > 0
        listed.started = s.tables.pods[pod].started


@inline
def _free_with_nominees(s: State, node: int, resource: int) -> int:
    """Return how much of a resource a node has free, if the nominees that count come to it."""
    if resources.is_left_to_devices(s, node, resource):
        return LARGEST // 2
    requested, allocatable = resources.usage(s, node, resource)
    # A node that lacks a scalar resource keeps no account of it, and no eviction can free any.
    free = allocatable - requested if allocatable or resource < DENSE_RESOURCES else -LARGEST
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        if s.placements[pod].priority >= s.cycle.priority:
            free -= resources.request(s, resources.requests_of(s, pod), resource)
        pod = s.placements[pod].next_nominee
    return free


@inline
def _amount(s: State, at: int, column: int) -> int:
    """Return what one pod of the whole list requests."""
    return resources.request(
        s, resources.requests_of(s, s.preemption.victims[at]), s.freeable.resources[column]
    )


@inline
def _list_amounts(s: State, node: int, column: int, count: int) -> None:
    """List what a node's pods request of one resource, what would be free without them, and who can stay."""
    own = s.freeable
    free = _free_with_nominees(s, node, own.resources[column])
    own.amounts[node, column] = within_budgets = free
    own.least_free[column, node >> 6] = min(own.least_free[column, node >> 6], free)
    for at in range(count):
        amount = _amount(s, at, column)
        if at < MOST_LEVELS:
            own.amounts[node, (at + 1) * own.resource_count + column] = amount
        # If the pods before it make room for any request, this one is never a victim for this resource.
        if free < own.largest_requests[column]:
            spared = total = 0
            while spared < at and total + own.ascending[spared] < amount:
                total += own.ascending[spared]
                spared += 1
            own.spared[at] = max(own.spared[at], spared)
            _insert(own.ascending, at, amount)
        free += amount
        within_budgets = within_budgets if own.costs[at].violations else free
    own.free_without_all[column, node] = free
    own.free_within_budgets[column, node] = within_budgets


@inline
def _bound_by_resources(s: State, node: int, count: int) -> None:
    """Give a node a level for each pod that can be the last victim. This changes `Freeable.costs`."""
    own = s.freeable
    while own.spared[count - 1] == NONE:
        count -= 1
    for at in range(count - 1, -1, -1):
        if own.spared[at]:
            _allow_for_spared(s, node, at, own.costs[at])
        if at + 1 < count and costs.is_lower(s, node, own.costs[at + 1], node, own.costs[at]):
            own.costs[at] = own.costs[at + 1]
    levels = _set_costs(s, own.by_resources, node, count)
    columns = own.resource_count
    for column in range(columns):
        free = own.amounts[node, column]
        for level in range(levels - 1):
            free += own.amounts[node, (level + 1) * columns + column]
            own.by_resources.free[level * columns + column, node] = _shortened(s, column, free)
        own.by_resources.free[(levels - 1) * columns + column, node] = _PLENTY


@inline
def _allow_for_spared(s: State, node: int, at: int, cost: Candidate) -> None:
    """Lower the cost of all pods up to one, to the least that is left if some of the earlier ones stay."""
    spared = s.freeable.spared[at]
    # This pod is a victim, and the others have at least the node's lowest priority.
    violations = max(cost.violations - spared, min(cost.violations, 1))
    priority_sum = cost.priority_sum - spared * costs.weight(cost.top_priority)
    costs.clear(cost)
    costs.add_pod(s, s.preemption.victims[at], cost)
    cost.violations = violations
    cost.victim_count += at - spared
    cost.priority_sum += (at - spared) * costs.weight(s.nodes.lowest_priority[node])
    cost.priority_sum = max(cost.priority_sum, priority_sum)


@outline
def _bound_by_any_filter(s: State, node: int, count: int) -> None:
    """Give a node a level for each number of victims."""
    own = s.freeable
    levels = _set_costs(s, own.by_any_filter, node, count)
    columns = own.resource_count
    for column in range(columns):
        for at in range(count):
            _insert(own.ascending, at, _amount(s, at, column))
        free = own.amounts[node, column]
        for level in range(levels - 1):
            free += own.ascending[count - 1 - level]
            own.by_any_filter.free[level * columns + column, node] = _shortened(s, column, free)
        own.by_any_filter.free[(levels - 1) * columns + column, node] = _PLENTY


@inline
def _shortened(s: State, column: int, free: int) -> int:
    """Return an amount as levels hold it. A pod may then seem to fit a level too early, which is safe."""
    return min(max(free >> s.freeable.shifts[column], -1), _PLENTY)


@kernel
def _set_costs(s: State, bounds: CostBounds, node: int, count: int) -> int:
    """Make the first `count` of `Freeable.costs` a node's least costs. Return how many levels that gives."""
    block = node >> 6
    for level in range(bounds.level_counts[node]):
        if bounds.cheapest[level, block] == node:
            bounds.cheapest[level, block] = NONE
    bounds.level_counts[node] = levels = min(count, MOST_LEVELS)
    for level in range(levels):
        cost = s.freeable.costs[level]
        bounds.least_costs[level, node] = cost
        cheapest = bounds.cheapest[level, block]
        if cheapest != NONE and costs.is_lower(s, node, cost, cheapest, bounds.least_costs[level, cheapest]):
            bounds.cheapest[level, block] = node
    return levels


@inline
def _insert(ascending: Column[int], count: int, amount: int) -> None:
    """Insert an amount into the first `count` items of a sorted column."""
    while count and ascending[count - 1] > amount:
        ascending[count] = ascending[count - 1]
        count -= 1
    ascending[count] = amount
