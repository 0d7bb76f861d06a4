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

# These stand in place of a slot of `required_victims`: only amounts matter, or nothing is known of the node.
_BY_AMOUNTS, _UNKNOWN = -1, -2


@outline
def among(s: State, nodes: NodeSet) -> None:
    """Offer the best of some nodes where only resources matter, and where evictions can make room.

    This may empty the set.
    """
    if len(s.tables.budgets):
        # Any node that needs no budget violated beats all that do.
        mark = scratch.mark(s)
        _search(s, freeable.nodes_with_room(s, nodes, s.freeable.free_within_budgets), _BY_AMOUNTS)
        scratch.release(s, mark)
        if s.preemption.best_node != NONE and not s.preemption.best[0].violations:
            return
    _search(s, nodes, _BY_AMOUNTS)


@kernel
def among_sensitive(s: State, nodes: NodeSet, irregular: NodeSet) -> None:
    """Offer the best of some nodes that need a dry run with every filter. This changes both sets.

    On those that are not also `irregular`, only resources and `required_victims` ask for victims.
    """
    if bitsets.is_empty(s, nodes):
        return
    freeable.prepare_any_filter(s, nodes)
    # The bounds count the pod itself on its nominated node.
    nominated = s.placements[s.cycle.pod].nominated
    if nominated != NONE and bitsets.has(s, nodes, nominated):
        bitsets.discard(s, nodes, nominated)
        _try_node(s, nominated, _UNKNOWN)
    with_room = freeable.nodes_with_room(s, nodes, s.freeable.free_without_all)
    bitsets.intersect(s, irregular, with_room)
    bitsets.subtract(s, with_room, irregular)
    if not bitsets.is_empty(s, with_room):
        _search(s, with_room, required_victims.find_slot(s))
    _search(s, irregular, _UNKNOWN)


@outline
def _search(s: State, nodes: NodeSet, slot: int) -> None:
    """Try each node of a set that could win, and empty the set. Evictions must make room on all of them."""
    own = s.freeable
    bounds = own.by_resources if slot == _BY_AMOUNTS else own.by_any_filter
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
                if costs.beats_best(s, node, bounds.least_costs[level, node]) and not s.external.failed:
                    _try_node(s, node, slot)
        level += 1


@inline
def _try_node(s: State, node: int, slot: int) -> None:
    """Offer a node at its true cost."""
    cost = s.preemption.latest[0]
    if slot == _BY_AMOUNTS:
        costs.clear(cost)
        if not freeable.dry_run(s, node, 0, cost):
            victims.dry_run(s, node, True, cost)
    elif slot == _UNKNOWN or required_victims.could_win(s, slot, node):
        victims.dry_run(s, node, False, cost)
    else:
        return
    costs.offer(s, node, cost)
