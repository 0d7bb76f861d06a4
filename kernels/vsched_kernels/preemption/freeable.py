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

Pods that are nominated to a node count as being there, unless their priority is lower.
"""

from vsched_kernels import resources
from vsched_kernels.bounds import request_cache
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import Grid, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, highest_bit, lowest_bit
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.preemption import costs, measurement
from vsched_kernels.state import FREEABLE_IS_CURRENT, NodeSet, State
from vsched_kernels.state.preemption import MOST_FREEABLE_RESOURCES, MOST_LEVELS, Candidate, CostBounds

_HEADROOM = 16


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
    _catch_up(s, nodes)


@kernel
def prepare_any_filter(s: State, nodes: NodeSet) -> None:
    """Make sure that some nodes, which `prepare` was given, have bounds that hold under any filter too."""
    if not s.freeable.has_any_filter:
        s.freeable.has_any_filter = True
        bitsets.clear(s, FREEABLE_IS_CURRENT)
    _catch_up(s, nodes)


@outline
def _catch_up(s: State, nodes: NodeSet) -> None:
    for block in range(bitsets.block_count(s)):
        outdated = s.node_sets[nodes, block] & ~s.node_sets[FREEABLE_IS_CURRENT, block]
        s.node_sets[FREEABLE_IS_CURRENT, block] |= outdated
        while outdated:
            measurement.measure(s, block << 6 | lowest_bit(outdated))
            outdated &= outdated - 1


@outline
def _list_requests(s: State) -> bool:
    """Fill `Freeable.requests`, and give each new resource a column. Return whether all of them have one."""
    own = s.freeable
    own.request_count = 0
    own.has_all_requests = True
    for i in range(request_cache.filtered_request_count(s)):
        resource, amount = request_cache.filtered_request(s, i)
        if not amount:
            continue
        column = 0
        while column < own.resource_count and own.resources[column] != resource:
            column += 1
        if column == MOST_FREEABLE_RESOURCES:
            own.has_all_requests = False
            break
        if column == own.resource_count:
            own.resources[column] = resource
            own.resource_count += 1
            own.largest_requests[column] = 0
            own.least_free[column][:] = LARGEST
        if amount > own.largest_requests[column]:
            # Later pods may request more. But one absurd request must not blunt the bounds of all others.
            own.largest_requests[column] = min(_largest_request(s, resource), _HEADROOM * amount)
            own.shifts[column] = max(highest_bit(own.largest_requests[column]) - 14, 0)
            bitsets.clear(s, FREEABLE_IS_CURRENT)
        own.requests[own.request_count].column = column
        own.requests[own.request_count].amount = amount
        own.request_count += 1
    return own.has_all_requests != 0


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


@inline
def cheapest_of(s: State, bounds: CostBounds, level: int, block: int) -> int:
    """Return the node of a block with the lowest least cost at a level. One of them must have that level."""
    if bounds.cheapest[level, block] == NONE:
        _find_cheapest(s, bounds, level, block)
    return bounds.cheapest[level, block]


@outline
def _find_cheapest(s: State, bounds: CostBounds, level: int, block: int) -> None:
    least_costs = bounds.least_costs[level]
    cheapest = NONE
    for node in range(block << 6, (block + 1) << 6):
        if bounds.level_counts[node] > level and (
            cheapest == NONE or costs.is_lower(s, node, least_costs[node], cheapest, least_costs[cheapest])
        ):
            cheapest = node
    bounds.cheapest[level, block] = cheapest


@outline
def dry_run(s: State, node: int, required: int, result: Candidate) -> bool:
    """Add to a cost the victims that resources ask for, given a bit for each listed pod that goes anyway.

    That is the rest of what `victims.dry_run` finds, but from the listed amounts. The node must have no
    nominees, and room without its whole list. Return False, and add nothing, if the listed pods are too few.
    """
    own = s.freeable
    amounts, columns = own.amounts[node], own.resource_count
    requests = own.requests[: own.request_count]
    lacks_room = False
    for request in requests:
        request.spare = amounts[request.column] - request.amount
        left = required
        while left:
            request.spare += amounts[(lowest_bit(left) + 1) * columns + request.column]
            left &= left - 1
        lacks_room |= request.spare < 0
    count = 0
    while lacks_room and count < MOST_LEVELS:
        count += 1
        if not required >> count - 1 & 1:
            lacks_room = False
            for request in requests:
                request.spare += amounts[count * columns + request.column]
                lacks_room |= request.spare < 0
    if lacks_room:
        return False
    for at in range(count - 1, -1, -1):
        if required >> at & 1:
            continue
        can_stay = True
        for request in requests:
            can_stay &= amounts[(at + 1) * columns + request.column] <= request.spare
        if can_stay:
            for request in requests:
                request.spare -= amounts[(at + 1) * columns + request.column]
        else:
            add_listed(s, node, at, result)
    return True


@inline
def add_listed(s: State, node: int, at: int, cost: Candidate) -> None:
    """Add one of a node's listed pods to a cost."""
    victim = s.freeable.pods[node, at]
    costs.add(victim.priority, victim.started, cost)
    cost.violations += victim.violating
