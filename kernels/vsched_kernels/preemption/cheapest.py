"""Finds the candidate that costs least by branch and bound, with the bounds of `freeable.py`.

The search goes level by level, and looks at a node on the first level where the pod fits. It drops a block of
nodes at the level where not even the block's cheapest node could win.
"""

from vsched_kernels.compiler import inline, outline
from vsched_kernels.compiler.intrinsics import lowest_bit
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.preemption import costs, freeable, required_victims, victims
from vsched_kernels.state import NodeSet, State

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
    """Try each node of a set that could win, and empty the set."""
    own = s.freeable
    bounds = own.by_resources if how == BY_RESOURCES else own.by_any_filter
    left = s.node_sets[nodes]
    level = 0
    while not bitsets.is_empty(s, nodes):
        for block in range(bitsets.block_count(s)):
            if not left[block] or not freeable.block_could_win(s, bounds, level, block):
                left[block] = 0
                continue
            fitting = freeable.with_room(s, bounds, level, block, left[block])
            left[block] ^= fitting
            while fitting:
                node = block << 6 | lowest_bit(fitting)
                fitting &= fitting - 1
                could_win = (
                    costs.beats_best(s, node, bounds.least_costs[level, node]) and not s.external.failed
                )
                if could_win and dry_run(s, node, how):
                    costs.offer(s, node, s.preemption.latest[0])
        level += 1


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
