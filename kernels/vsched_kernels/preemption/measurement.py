"""Works out all that `freeable.py` keeps about one node. That module says why the bounds hold."""

from vsched_kernels import plugins, resources
from vsched_kernels.columns.tables import DENSE_RESOURCES, LARGEST, NONE
from vsched_kernels.compiler import Column, inline, outline
from vsched_kernels.plugins.registry import RESOURCE_FILTER
from vsched_kernels.preemption import costs, victims
from vsched_kernels.state import State
from vsched_kernels.state.preemption import MOST_LEVELS, CostBounds

_PLENTY = 2**15 - 1


@outline
def measure(s: State, node: int) -> None:
    """Bring a node up to date, but for `Freeable.by_any_filter`. It must have a pod of lower priority."""
    own = s.freeable
    count, within_budgets = _list_pods(s, node)
    own.pod_counts[node] = count
    _note_priorities(s, node, count)
    for at in range(min(count, MOST_LEVELS)):
        own.pods[at, node] = own.whole_list[at]
    own.spared[:count] = 0
    last_victims = 1
    for column in range(own.resource_count):
        _keep_free(s, node, column)
        if not _is_settled(s, node, column):
            _list_requested(s, node, column, count)
            _keep_requested(s, node, column, count, within_budgets)
            last_victims = max(last_victims, _note_spared(s, node, column, count))
    _set_costs(s, own.by_resources, node, last_victims)
    for column in range(own.resource_count):
        if _is_settled(s, node, column):
            own.requested[:last_victims] = 0
        else:
            for at in range(min(last_victims, MOST_LEVELS)):
                own.requested[at] = own.amounts[at + 1, node * own.resource_count + column]
        _set_free(s, own.by_resources, node, column, last_victims)


@outline
def bound_by_any_filter(s: State, node: int) -> None:
    """Give a node that is otherwise up to date a level for each number of victims."""
    own = s.freeable
    count = own.pod_counts[node]
    if count > MOST_LEVELS:
        _list_pods(s, node)
    else:
        for at in range(count):
            own.whole_list[at] = own.pods[at, node]
    own.spared[:count] = 0
    _set_costs(s, own.by_any_filter, node, count)
    for column in range(own.resource_count):
        if _is_settled(s, node, column):
            own.requested[:count] = 0
        else:
            _list_requested(s, node, column, count)
            _sort_descending(own.requested[:count])
        _set_free(s, own.by_any_filter, node, column, count)


@outline
def _list_pods(s: State, node: int) -> tuple[int, int]:
    """Fill `Freeable.whole_list` for a node. Return its length, and how many of those violate no budget."""
    count = victims.list_lower_pods(s, node)
    within_budgets = count - victims.flag_violating(s, count)
    violations = 0
    for at in range(count):
        pod, violating = s.preemption.lower_pods[at], s.preemption.violating[at]
        listed = s.freeable.whole_list[within_budgets + violations if violating else at - violations]
        listed.pod = pod
        listed.requests = s.tables.pods[pod].requests
        listed.priority = s.placements[pod].priority
        listed.violating = violating != 0
        listed.started = s.tables.pods[pod].started
        violations += violating
    return count, within_budgets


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
def _keep_free(s: State, node: int, column: int) -> None:
    """Keep what a node has free of one resource, as if no eviction could free more."""
    own = s.freeable
    if own.filters[column] == RESOURCE_FILTER:
        free = _free_with_nominees(s, node, own.resources[column])
    else:
        free = plugins.left_of_limit(own.filters[column], s, own.resources[column], node)
    own.amounts[0, node * own.resource_count + column] = free
    own.free_without_all[column, node] = own.free_within_budgets[column, node] = free
    own.least_free[column, node >> 6] = min(own.least_free[column, node >> 6], free)


@inline
def _is_settled(s: State, node: int, column: int) -> bool:
    """Return whether evictions do not matter to one resource, as a node has plenty of it or none at all."""
    free = s.freeable.amounts[0, node * s.freeable.resource_count + column]
    return free >= s.freeable.largest_requests[column] or free <= -LARGEST


@inline
def _list_requested(s: State, node: int, column: int, count: int) -> None:
    """Fill `Freeable.requested` for one resource."""
    own = s.freeable
    plugin, resource = own.filters[column], own.resources[column]
    for at in range(count):
        listed = own.whole_list[at]
        if plugin == RESOURCE_FILTER:
            own.requested[at] = resources.request(s, s.tables.requests[listed.requests], resource)
        else:
            own.requested[at] = plugins.freed_of_limit(plugin, s, resource, listed.pod, node)


@inline
def _keep_requested(s: State, node: int, column: int, count: int, within_budgets: int) -> None:
    """Keep what a node's pods request of one resource, and what is free without them."""
    own = s.freeable
    item = node * own.resource_count + column
    free = free_within_budgets = own.amounts[0, item]
    for at in range(count):
        if at < MOST_LEVELS:
            own.amounts[at + 1, item] = own.requested[at]
        free += own.requested[at]
        free_within_budgets = free if at < within_budgets else free_within_budgets
    own.free_without_all[column, node] = free
    own.free_within_budgets[column, node] = free_within_budgets


@inline
def _note_spared(s: State, node: int, column: int, count: int) -> int:
    """Raise `Freeable.spared` for one resource. Return how many of the pods it can make the last victim."""
    own = s.freeable
    free = own.amounts[0, node * own.resource_count + column]
    # The three smallest earlier requests. Every other is at least the third.
    first = second = third = LARGEST >> 2
    at = 0
    # If the pods before it make room for any request, a pod is never a victim for this resource.
    while at < count and free < own.largest_requests[column]:
        amount = own.requested[at]
        spared = (first < amount) + (first + second < amount)
        if first + second + third < amount:
            spared += (amount - first - second - 1) // third if third else at
        own.spared[at] = max(own.spared[at], min(spared, at))
        third = min(third, max(second, amount))
        second = min(second, max(first, amount))
        first = min(first, amount)
        free += amount
        at += 1
    return at


@outline
def _set_costs(s: State, bounds: CostBounds, node: int, count: int) -> None:
    """Give a node's levels their least costs, if one of the first `count` pods is the last victim."""
    own = s.freeable
    lightest = costs.weight(s.nodes.lowest_priority[node])
    violations = priority_sum = started = 0
    top_priority = -LARGEST
    for at in range(count):
        pod, spared = own.whole_list[at], own.spared[at]
        violations += pod.violating
        priority_sum += costs.weight(pod.priority)
        if pod.priority >= top_priority:
            started = pod.started if pod.priority > top_priority else min(started, pod.started)
            top_priority = pod.priority
        # If earlier pods stay, only this one is sure to be a victim.
        own.highs[at], own.lows[at] = costs.pack(
            max(violations - spared, min(violations, 1)),
            pod.priority if spared else top_priority,
            max(
                priority_sum - spared * costs.weight(top_priority),
                costs.weight(pod.priority) + (at - spared) * lightest,
            ),
            at + 1 - spared,
            pod.started if spared else started,
            MOST_LEVELS,
        )
    high = low = LARGEST
    for at in range(count - 1, -1, -1):
        is_lower = (own.highs[at] < high) | (own.highs[at] == high) & (own.lows[at] < low)
        high = own.highs[at] if is_lower else high
        low = own.lows[at] if is_lower else low
        if at < MOST_LEVELS:
            bounds.high[at, node] = high
            bounds.low[at, node] = low


@inline
def _set_free(s: State, bounds: CostBounds, node: int, column: int, count: int) -> None:
    """Give a node's levels what is free of one resource without more and more of `Freeable.requested`.

    Low bits are left out. A pod may then seem to fit a level too early, which is safe.
    """
    own = s.freeable
    columns, last = own.resource_count, min(count, MOST_LEVELS) - 1
    free, shift = own.amounts[0, node * columns + column], own.shifts[column]
    for level in range(last):
        free += own.requested[level]
        bounds.free[level * columns + column, node] = min(max(free >> shift, -1), _PLENTY)
    bounds.free[last * columns + column, node] = _PLENTY


@inline
def _sort_descending(amounts: Column[int]) -> None:
    """Sort a few amounts by insertion."""
    for end in range(1, len(amounts)):
        at, amount = end, amounts[end]
        while at and amounts[at - 1] < amount:
            amounts[at] = amounts[at - 1]
            at -= 1
        amounts[at] = amount
