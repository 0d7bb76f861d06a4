"""Keeps, for each node, how much the eviction of its pods could free, and the least that this could cost.

None of it depends on how much a preemptor requests, so it serves all those of one priority.

A dry run spares pods in a fixed order. This lists them the other way round: first those that violate no
budget, and within that the least important first. No k pods cost less than the first k, and none free more
of a resource than the k largest. So if a pod still lacks room without the two largest, the node costs at
least as much as its first three pods do. Where pods are of one size, that is just what it costs.

Pods that are nominated to a node count as being there, unless their priority is lower.
"""

from vsched_kernels import resources
from vsched_kernels.bounds import request_cache
from vsched_kernels.columns.tables import DENSE_RESOURCES, LARGEST, NONE
from vsched_kernels.compiler import Grid, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, lowest_bit
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.preemption import costs, victims
from vsched_kernels.state import FREEABLE_IS_CURRENT, NodeSet, State
from vsched_kernels.state.preemption import MOST_FREEABLE_RESOURCES, MOST_LEVELS, Candidate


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
            summary = own.summaries[node]
            if not summary.highest_lower_priority < own.priority <= summary.lowest_other_priority:
                bitsets.discard(s, FREEABLE_IS_CURRENT, node)
    for block in range(bitsets.block_count(s)):
        outdated = s.node_sets[nodes, block] & ~s.node_sets[FREEABLE_IS_CURRENT, block]
        s.node_sets[FREEABLE_IS_CURRENT, block] |= outdated
        while outdated:
            _measure(s, block << 6 | lowest_bit(outdated))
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
            bitsets.clear(s, FREEABLE_IS_CURRENT)
        own.requests[own.request_count].column = column
        own.requests[own.request_count].amount = amount
        own.request_count += 1
    return own.has_all_requests != 0


@outline
def _measure(s: State, node: int) -> None:
    """Work out anew all that is kept about one node."""
    own = s.freeable
    summary = own.summaries[node]
    for level in range(min(summary.pods, MOST_LEVELS)):
        if own.cheapest[level, node >> 6] == node:
            own.cheapest[level, node >> 6] = NONE
    summary.pods = victims.list_lower_pods(s, node)
    victims.flag_violating(s, summary.pods)
    _note_priorities(s, node)
    _list_pods(s, node)
    for column in range(own.resource_count):
        _measure_resource(s, node, column)


@inline
def _note_priorities(s: State, node: int) -> None:
    """Note between which priorities a preemptor could evict the same pods, and counts the same nominees."""
    summary = s.freeable.summaries[node]
    summary.highest_lower_priority, summary.lowest_other_priority = -LARGEST, LARGEST
    pod = s.nodes.first_pod[node]
    if summary.pods:
        last = s.placements[s.preemption.lower_pods[summary.pods - 1]]
        summary.highest_lower_priority = last.priority
        pod = last.next
    if pod != NONE:
        summary.lowest_other_priority = s.placements[pod].priority
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        priority = s.placements[pod].priority
        if priority < s.cycle.priority:
            summary.highest_lower_priority = max(summary.highest_lower_priority, priority)
        else:
            summary.lowest_other_priority = min(summary.lowest_other_priority, priority)
        pod = s.placements[pod].next_nominee


@inline
def _list_pods(s: State, node: int) -> None:
    """List a node's first pods, with the cost at each level. The last level is also for more victims."""
    own = s.freeable
    cost = s.preemption.latest[0]
    costs.clear(cost)
    for violating in range(2):
        for at in range(own.summaries[node].pods):
            level = cost.victim_count
            if s.preemption.violating[at] != violating or level == MOST_LEVELS:
                continue
            own.pods[node, level] = s.preemption.lower_pods[at]
            costs.add_pod(s, own.pods[node, level], cost)
            cost.violations += violating
            own.least_costs[level, node] = cost
            cheapest = own.cheapest[level, node >> 6]
            if cheapest != NONE and costs.is_lower(s, node, cost, cheapest, own.least_costs[level, cheapest]):
                own.cheapest[level, node >> 6] = node


@inline
def _measure_resource(s: State, node: int, column: int) -> None:
    """Work out how much of one resource a node would have free without some of its pods."""
    own = s.freeable
    resource, columns = own.resources[column], own.resource_count
    requested, allocatable = resources.usage(s, node, resource)
    # A node that lacks a scalar resource keeps no account of it, and no eviction can free any.
    free = allocatable - requested if allocatable or resource < DENSE_RESOURCES else -LARGEST
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        free -= resources.request(s, pod, resource) if s.placements[pod].priority >= s.cycle.priority else 0
        pod = s.placements[pod].next_nominee
    count = own.summaries[node].pods
    levels = min(count, MOST_LEVELS)
    own.amounts[node, column] = free
    for level in range(levels):
        own.amounts[node, (level + 1) * columns + column] = resources.request(
            s, own.pods[node, level], resource
        )
    without_all = within_budgets = free
    for at in range(count):
        amount = resources.request(s, s.preemption.lower_pods[at], resource)
        without_all += amount
        within_budgets += 0 if s.preemption.violating[at] else amount
        # An insertion sort that keeps the largest. The item past them takes whichever drops out.
        place = min(at, MOST_LEVELS)
        while place and own.largest[place - 1] < amount:
            own.largest[place] = own.largest[place - 1]
            place -= 1
        own.largest[place] = amount
    own.free_without_all[column, node] = without_all
    own.free_within_budgets[column, node] = within_budgets
    for level in range(levels):
        free += own.largest[level]
        own.most_free[level * columns + column, node] = free if level < MOST_LEVELS - 1 else without_all


@inline
def with_room(s: State, free: Grid[int], first_row: int, block: int, nodes: int) -> int:
    """Return those of some nodes of a block where the pod fits, by amounts with a row for each column."""
    own = s.freeable
    for request in own.requests[: own.request_count]:
        if not nodes:
            break
        nodes &= at_least(free[first_row + request.column], block, request.amount)
    return nodes


@outline
def nodes_with_room(s: State, nodes: NodeSet, free: Grid[int]) -> NodeSet:
    """Return a temporary set of those of some nodes where the pod fits, by amounts by column and node."""
    found = scratch.copy_of(s, nodes)
    for block in range(bitsets.block_count(s)):
        s.node_sets[found, block] = with_room(s, free, 0, block, s.node_sets[found, block])
    return found


@inline
def block_could_win(s: State, level: int, block: int) -> bool:
    """Return whether any node of a block could be the best with this level's victims, or more.

    Some node of the block must have that many pods to evict.
    """
    own = s.freeable
    if own.cheapest[level, block] == NONE:
        _find_cheapest(s, level, block)
    return costs.beats_best(s, own.cheapest[level, block], own.least_costs[level, own.cheapest[level, block]])


@outline
def _find_cheapest(s: State, level: int, block: int) -> None:
    own = s.freeable
    least_costs = own.least_costs[level]
    cheapest = NONE
    for node in range(block << 6, (block + 1) << 6):
        if own.summaries[node].pods > level and (
            cheapest == NONE or costs.is_lower(s, node, least_costs[node], cheapest, least_costs[cheapest])
        ):
            cheapest = node
    own.cheapest[level, block] = cheapest


@kernel
def dry_run(s: State, node: int, result: Candidate) -> None:
    """Give the cost that `victims.dry_run` does with only the resource filter, from the listed amounts.

    The node must have no nominees, and room without its pods of lower priority. The pod that first makes
    room, counting from the start of the list, is a victim. All after it are spared, as they come up first.
    """
    own = s.freeable
    amounts, columns = own.amounts[node], own.resource_count
    requests = own.requests[: own.request_count]
    lacks_room = False
    for request in requests:
        request.spare = amounts[request.column] - request.amount
        lacks_room |= request.spare < 0
    levels = 0
    while lacks_room and levels < MOST_LEVELS:
        levels += 1
        lacks_room = False
        for request in requests:
            request.spare += amounts[levels * columns + request.column]
            lacks_room |= request.spare < 0
    if lacks_room:
        victims.dry_run(s, node, True, result)
        return
    costs.clear(result)
    for level in range(levels - 1, -1, -1):
        can_stay = True
        for request in requests:
            can_stay &= amounts[(level + 1) * columns + request.column] <= request.spare
        if can_stay:
            for request in requests:
                request.spare -= amounts[(level + 1) * columns + request.column]
        else:
            costs.add_pod(s, own.pods[node, level], result)
            result.violations += len(s.tables.budgets) > 0 and own.least_costs[level, node].violations > 0
