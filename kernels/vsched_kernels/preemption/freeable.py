"""Keeps, for each node, how much the eviction of its pods could free, and the least that this could cost.

It serves all preemptors of one priority, whatever they request up to `Freeable.largest_requests`.

A dry run spares pods in a fixed order. A node's list has them the other way round: first those that violate
no budget, and within that the least important first. There are two kinds of bounds, and where pods are of one
size, both give just what a node costs.

- If only resources matter, the last victim is the first pod of the list with which there is room. So a level
  has what is free without the pods up to one. Earlier pods can stay only if together they request less than
  that one does, which bounds the cost.
- Other filters can make any pod a victim. But no k pods cost less than the first k, and none free more of a
  resource than the k largest. So there a level is for a number of victims.

Pods that are nominated to a node count as being there, unless their priority is lower. A filter's limit,
such as that on a node's volumes, can count as one more resource: see `limit_as_resource` among the hooks.
"""

from vsched_kernels import plugins, resources
from vsched_kernels.bounds import request_cache
from vsched_kernels.columns.tables import LARGEST
from vsched_kernels.compiler import Grid, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, highest_bit, lowest_bit, popcount
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.plugins.registry import FIRST_EXTERNAL, RESOURCE_FILTER
from vsched_kernels.preemption import costs, measurement
from vsched_kernels.state import FREEABLE_IS_CURRENT, NodeSet, State
from vsched_kernels.state.preemption import MOST_FREEABLE_RESOURCES, MOST_LEVELS, Candidate, CostBounds

_HEADROOM = 16


@inline
def add_limit(s: State, plugin: int, marked: NodeSet) -> None:
    """Let this search treat a filter's limit as a resource, if it has one and no earlier filter had.

    That takes out of a set the nodes where the filter then needs no asking.
    """
    own = s.freeable
    if not own.limit_amount and plugin < FIRST_EXTERNAL:
        own.limit_filter = plugin
        own.limit, own.limit_amount = plugins.limit_as_resource(plugin, s, marked)


@outline
def prepare(s: State, nodes: NodeSet) -> None:
    """List what the cycle's pod requests, and bring some nodes up to date for its priority."""
    own = s.freeable
    if not _list_requests(s):
        # Make room by forgetting the resources that only earlier pods requested.
        own.resource_count = 0
        _list_requests(s)
    if own.priority != s.cycle.priority:
        own.priority = s.cycle.priority
        for node in range(s.nodes.end):
            if not own.valid_for[node].above < own.priority <= own.valid_for[node].up_to:
                bitsets.discard(s, FREEABLE_IS_CURRENT, node)
    for block in range(bitsets.block_count(s)):
        outdated = s.node_sets[nodes, block] & ~s.node_sets[FREEABLE_IS_CURRENT, block]
        s.node_sets[FREEABLE_IS_CURRENT, block] |= outdated
        own.has_any_filter[block] &= ~outdated
        while outdated:
            measurement.measure(s, block << 6 | lowest_bit(outdated))
            outdated &= outdated - 1


@outline
def prepare_any_filter(s: State, nodes: NodeSet) -> None:
    """Make sure that some nodes, which `prepare` was given, have bounds that hold under any filter too."""
    for block in range(bitsets.block_count(s)):
        outdated = s.node_sets[nodes, block] & ~s.freeable.has_any_filter[block]
        s.freeable.has_any_filter[block] |= outdated
        while outdated:
            measurement.bound_by_any_filter(s, block << 6 | lowest_bit(outdated))
            outdated &= outdated - 1


@outline
def _list_requests(s: State) -> bool:
    """Fill `Freeable.requests`, and give each new resource a column. Return whether all of them have one."""
    own = s.freeable
    own.request_count = 0
    own.has_all_requests = True
    for i in range(request_cache.filtered_request_count(s)):
        resource, amount = request_cache.filtered_request(s, i)
        _list_request(s, RESOURCE_FILTER, resource, amount)
    _list_request(s, own.limit_filter, own.limit, own.limit_amount)
    return own.has_all_requests != 0


@kernel
def _list_request(s: State, plugin: int, resource: int, amount: int) -> None:
    """Add one request to `Freeable.requests`, unless it is for nothing or there is no column left."""
    own = s.freeable
    if not amount:
        return
    column = 0
    while column < own.resource_count and (own.filters[column], own.resources[column]) != (plugin, resource):
        column += 1
    if column == MOST_FREEABLE_RESOURCES:
        own.has_all_requests = False
        return
    if column == own.resource_count:
        own.filters[column] = plugin
        own.resources[column] = resource
        own.resource_count += 1
        own.largest_requests[column] = 0
        own.least_free[column][:] = LARGEST
    if amount > own.largest_requests[column]:
        # Later pods may request more. But one absurd request must not blunt the bounds of all others.
        largest = _largest_request(s, resource) if plugin == RESOURCE_FILTER else amount
        own.largest_requests[column] = min(largest, _HEADROOM * amount)
        own.shifts[column] = max(highest_bit(own.largest_requests[column]) - 14, 0)
        bitsets.clear(s, FREEABLE_IS_CURRENT)
    own.requests[own.request_count].column = column
    own.requests[own.request_count].amount = amount
    own.request_count += 1


@kernel
def _largest_request(s: State, resource: int) -> int:
    """Return the most that any pod requests of a resource."""
    largest = 0
    for requests in s.tables.requests:
        largest = max(largest, resources.request(s, requests, resource))
    return largest


@inline
def with_room(s: State, bounds: CostBounds, level: int, block: int, nodes: int) -> int:
    """Return those of some nodes of a block where the pod may fit at a level."""
    own = s.freeable
    for request in own.requests[: own.request_count]:
        if nodes and own.least_free[request.column, block] < request.amount:
            free = bounds.free[level * own.resource_count + request.column]
            nodes &= at_least(free, block, request.amount >> own.shifts[request.column])
    return nodes


@outline
def nodes_with_room(s: State, nodes: NodeSet, free: Grid[int]) -> NodeSet:
    """Return a temporary set of those of some nodes where the pod fits, by amounts by column and node."""
    own = s.freeable
    found = scratch.copy_of(s, nodes)
    words = s.node_sets[found]
    for request in own.requests[: own.request_count]:
        amounts, least_free, wanted = free[request.column], own.least_free[request.column], request.amount
        for block in range(bitsets.block_count(s)):
            if words[block] and least_free[block] < wanted:
                words[block] &= at_least(amounts, block, wanted)
    return found


@outline
def dry_run(s: State, node: int, required: int, result: Candidate) -> bool:
    """Fill in a node's cost if only resources matter, given a bit for each listed pod that goes anyway.

    That is what `victims.dry_run` finds, but from the listed amounts. The node must have room
    without its whole list. Return False instead if the listed pods are too few.
    """
    amounts = s.freeable.amounts
    shortages = s.freeable.shortages[: _list_shortages(s, node, required)]
    lacks_room = len(shortages) > 0
    count = 0
    while lacks_room and count < MOST_LEVELS:
        count += 1
        if not required >> count - 1 & 1:
            lacks_room = False
            for shortage in shortages:
                shortage.spare += amounts[count, shortage.item]
                lacks_room |= shortage.spare < 0
    if lacks_room:
        return False
    evicted = required
    for at in range(count - 1, -1, -1):
        can_stay = not required >> at & 1
        for shortage in shortages:
            can_stay &= amounts[at + 1, shortage.item] <= shortage.spare
        # Without a branch, which could not be predicted.
        for shortage in shortages:
            shortage.spare -= amounts[at + 1, shortage.item] * can_stay
        evicted |= (not can_stay) << at
    price(s, node, evicted, result)
    return True


@inline
def _list_shortages(s: State, node: int, gone: int) -> int:
    """Fill `Freeable.shortages` for a node, given a bit for each listed pod that is gone. Return how many."""
    own = s.freeable
    count = 0
    for request in own.requests[: own.request_count]:
        item = node * own.resource_count + request.column
        spare = own.amounts[0, item] - request.amount
        # The pods' amounts are not kept for a resource of which there is plenty.
        left = gone if spare < 0 else 0
        while left:
            spare += own.amounts[lowest_bit(left) + 1, item]
            left &= left - 1
        own.shortages[count].item = item
        own.shortages[count].spare = spare
        count += spare < 0
    return count


@inline
def price(s: State, node: int, listed: int, cost: Candidate) -> None:
    """Make a cost that of evicting some of a node's listed pods, given a bit for each."""
    costs.clear(cost)
    cost.listed = listed
    while listed:
        victim = s.freeable.pods[lowest_bit(listed), node]
        listed &= listed - 1
        costs.add(victim.priority, victim.started, cost)
        cost.violations += victim.violating


@inline
def list_victims(s: State, node: int, listed: int) -> None:
    """Put some of a node's listed pods in `Preemption.victims`, in the order of `victims.dry_run`."""
    s.preemption.victim_count = popcount(listed)
    for at in range(popcount(listed) - 1, -1, -1):
        s.preemption.victims[at] = s.freeable.pods[lowest_bit(listed), node].pod
        listed &= listed - 1
