"""Finds the candidate that costs least by branch and bound, with the bounds of `freeable.py`.

The search goes level by level, and looks at a node on the first level where the pod fits. It drops a block of
nodes at the level where not even the block's cheapest node could win.

On a node that is sensitive to preemption, other filters can ask for more victims than the bound allows for.
Such a node would be tried again for every pod. So its dry run is kept, by signature, until it changes.
"""

from vsched_kernels.columns import lru
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import lowest_bit
from vsched_kernels.framework import signature
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.preemption import costs, freeable, victims
from vsched_kernels.state import NodeSet, State

# These stand in place of a slot of the cache: a dry run goes by amounts, or is a whole one that is not kept.
_BY_AMOUNTS, _NOT_KEPT = -1, -2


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
def among_sensitive(s: State, nodes: NodeSet, may_keep: bool) -> None:
    """Offer the best of some nodes that need a dry run with every filter."""
    if bitsets.is_empty(s, nodes):
        return
    preemption = s.preemption
    freeable.prepare_any_filter(s, nodes)
    slot = _NOT_KEPT
    if may_keep:
        slot = lru.lookup(preemption.lru, signature.of(s.tables.pods[s.cycle.pod]), s.cycle.number)
        if not preemption.lru.hit:
            preemption.slot_taken_at[slot] = preemption.search
    # The bounds count the pod itself on its nominated node.
    nominated = s.placements[s.cycle.pod].nominated
    if nominated != NONE and bitsets.has(s, nodes, nominated):
        bitsets.discard(s, nodes, nominated)
        _try_node(s, nominated, _NOT_KEPT)
    _search(s, freeable.nodes_with_room(s, nodes, s.freeable.free_without_all), slot)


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
            fitting = freeable.with_room(s, bounds.free, level * own.resource_count, block, left[block])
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
    preemption = s.preemption
    cost = preemption.latest[0]
    if slot == _BY_AMOUNTS:
        freeable.dry_run(s, node, cost)
    # A nominee can change what a filter makes of the other nodes' pods, and so of this node.
    elif slot == _NOT_KEPT or s.nodes.first_nominee[node] != NONE:
        victims.dry_run(s, node, False, cost)
    else:
        cost = preemption.cached[slot, node]
        cached_in = preemption.cached_in[slot, node]
        if cached_in <= preemption.node_changed_at[node] or cached_in < preemption.slot_taken_at[slot]:
            victims.dry_run(s, node, False, cost)
            preemption.cached_in[slot, node] = preemption.search
    costs.offer(s, node, cost)
