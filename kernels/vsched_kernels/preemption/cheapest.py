"""Finds the candidate that costs least by branch and bound, with the bounds of `freeable.py`.

The search goes level by level, and looks at a node on the first level where the pod fits. It drops a block of
nodes at the level where not even the block's cheapest node could win.
"""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import lowest_bit
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.preemption import costs, freeable, required_victims, victims
from vsched_kernels.state import NodeSet, State
from vsched_kernels.state.preemption import CostBounds

# How the nodes of a set get their dry runs.
BY_RESOURCES = 0  # from listed amounts, since evictions can change only the resource filter's answer
BY_REQUIRED_VICTIMS = 1  # the same, after those of `required_victims`
BY_EVERY_FILTER = 2


@outline
def among(s: State, nodes: NodeSet, how: int) -> None:
    """Offer the best of some nodes, on all of which evictions can make room. This may empty the set."""
    if bitsets.is_empty(s, nodes):
        return
    if how != BY_RESOURCES:
        freeable.prepare_any_filter(s, nodes)
    if len(s.tables.budgets):
        # Any node that needs no budget violated beats all that do.
        mark = scratch.mark(s)
        within_budgets = freeable.nodes_with_room(s, nodes, s.freeable.free_within_budgets)
        bitsets.subtract(s, nodes, within_budgets)
        _search(s, within_budgets, how)
        scratch.release(s, mark)
        if costs.best_is_within_budgets(s):
            return
    _search(s, nodes, how)


@outline
def _search(s: State, nodes: NodeSet, how: int) -> None:
    """Try each node of a set that could win. This changes the set."""
    bounds = s.freeable.by_resources if how == BY_RESOURCES else s.freeable.by_any_filter
    left = s.node_sets[nodes]
    blocks = bitsets.block_count(s)
    level = 0
    while not bitsets.is_empty(s, nodes):
        # The block with the cheapest node goes first. In the order of slots, each node could beat the last,
        # as when the pods of later nodes started later.
        leader = NONE
        least_costs = bounds.least_costs[level]
        for block in range(blocks):
            if left[block]:
                node = freeable.cheapest_of(s, bounds, level, block)
                if not costs.beats_best(s, node, least_costs[node]):
                    left[block] = 0
                elif leader == NONE or costs.is_lower(
                    s, node, least_costs[node], leader, least_costs[leader]
                ):
                    leader = node
        if leader == NONE:
            return
        left[leader >> 6] = _search_block(s, bounds, level, leader >> 6, left[leader >> 6], how)
        for block in range(blocks):
            if left[block] and block != leader >> 6:
                left[block] = _search_block(s, bounds, level, block, left[block], how)
        level += 1


@kernel
def _search_block(s: State, bounds: CostBounds, level: int, block: int, nodes: int, how: int) -> int:
    """Try those of some nodes of a block where the pod fits at a level. Return those for the next level."""
    least_costs = bounds.least_costs[level]
    cheapest = freeable.cheapest_of(s, bounds, level, block)
    if not costs.beats_best(s, cheapest, least_costs[cheapest]):
        return 0
    fitting = freeable.with_room(s, bounds, level, block, nodes)
    nodes ^= fitting
    while fitting and not s.external.failed:
        node = block << 6 | lowest_bit(fitting)
        fitting &= fitting - 1
        if costs.beats_best(s, node, least_costs[node]) and dry_run(s, node, how):
            costs.offer(s, node, s.preemption.latest[0])
    return nodes


@inline
def dry_run(s: State, node: int, how: int) -> bool:
    """Put a node's cost in `Preemption.latest`, or return False if it cannot be the best."""
    cost = s.preemption.latest[0]
    if how == BY_REQUIRED_VICTIMS:
        return required_victims.dry_run(s, node)
    costs.clear(cost)
    if how == BY_EVERY_FILTER or not freeable.dry_run(s, node, 0, cost):
        victims.dry_run(s, node, how == BY_RESOURCES, cost)
    return True
