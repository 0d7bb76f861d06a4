"""Finds the candidate that costs least by branch and bound, with the bounds of `freeable.py`.

The search goes level by level, and looks at a node on the first level where the pod fits. It drops a node at
the level where its least cost could no longer win. Both are tested for 64 nodes at a time.
"""

from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import Column, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, equal_to, highest_bit, lowest_bit
from vsched_kernels.nodesets import bitsets
from vsched_kernels.preemption import costs, freeable, required_victims, victims
from vsched_kernels.state import NodeSet, State
from vsched_kernels.state.preemption import MOST_LEVELS, CostBounds

# How the nodes of a set get their dry runs.
BY_RESOURCES = 0  # from listed amounts, since evictions can change only whether there is room
BY_REQUIRED_VICTIMS = 1  # the same, after those of `required_victims`
BY_EVERY_FILTER = 2

# By node: the two words of a packed cost that it cannot be below.
LeastCosts = tuple[Column[int], Column[int]]


@outline
def among(s: State, nodes: NodeSet, how: int) -> None:
    """Offer the best of some nodes, on all of which evictions can make room. This empties the set."""
    if bitsets.is_empty(s, nodes):
        return
    bounds = s.freeable.by_resources
    if how != BY_RESOURCES:
        freeable.prepare_any_filter(s, nodes)
        bounds = s.freeable.by_any_filter
    left, blocks = s.node_sets[nodes], s.freeable.blocks
    count = _list_blocks(s, nodes)
    best = _packed_best(s)
    level = 0
    while count:
        kept = 0
        for block in blocks[:count]:
            contenders = _could_win(s, (bounds.high[level], bounds.low[level]), block, left[block], best)
            fitting = freeable.with_room(s, bounds, level, block, contenders)
            if fitting:
                best = _try_block(s, bounds, level, block, fitting, how)
            left[block] = contenders ^ fitting
            blocks[kept] = block
            kept += left[block] != 0
        count = kept
        level += 1


@inline
def _list_blocks(s: State, nodes: NodeSet) -> int:
    """Put the blocks that have nodes of a set in `Freeable.blocks`, scrambled, and return how many.

    In the order of slots each block could beat the last, as when the pods of later nodes started later.
    """
    blocks = bitsets.block_count(s)
    cycle = 2 << highest_bit(blocks)
    stride = cycle * 5 // 8 | 1  # odd, so it comes to every block
    count = 0
    for step in range(cycle):
        block = step * stride & cycle - 1
        if block < blocks:
            s.freeable.blocks[count] = block
            count += s.node_sets[nodes, block] != 0
    return count


@inline
def _packed_best(s: State) -> costs.Packed:
    """Return the cost of the best candidate so far, if any. Its counts stop above those of any bound."""
    return costs.packed(s.preemption.best[0], MOST_LEVELS + 1)


@inline
def _could_win(s: State, least: LeastCosts, block: int, nodes: int, best: costs.Packed) -> int:
    """Return those of some nodes of a block whose least cost beats the best candidate."""
    if s.preemption.best_node == NONE:
        return nodes
    high, low = least
    winning = nodes & ~at_least(high, block, best[0])
    tying = nodes & equal_to(high, block, best[0])
    if tying:
        winning |= tying & ~at_least(low, block, best[1])
        tying &= equal_to(low, block, best[1])
        if tying:
            winning |= tying & ~at_least(s.nodes.rank, block, s.nodes.rank[s.preemption.best_node])
    return winning


@kernel
def _try_block(s: State, bounds: CostBounds, level: int, block: int, nodes: int, how: int) -> costs.Packed:
    """Try some nodes of a block, the cheapest first, for as long as they could win. Return the best cost."""
    if how == BY_REQUIRED_VICTIMS:
        nodes = _could_win_with_required(s, block, required_victims.with_hope(s, block, nodes))
    least = bounds.high[level], bounds.low[level]
    first = _cheapest(least, block, nodes)
    while nodes and not s.external.failed:
        bit = lowest_bit(nodes & first or nodes)
        nodes ^= 1 << bit
        dry_run(s, block << 6 | bit, how)
        costs.offer(s, block << 6 | bit, s.preemption.latest[0])
        if nodes and s.preemption.best_node == block << 6 | bit:
            nodes = _could_win(s, least, block, nodes, _packed_best(s))
            if how == BY_REQUIRED_VICTIMS:
                nodes = _could_win_with_required(s, block, nodes)
    return _packed_best(s)


@outline
def _could_win_with_required(s: State, block: int, nodes: int) -> int:
    """Return those of some nodes of a block whose required victims alone beat the best candidate."""
    own = s.preemption.required
    return _could_win(s, (own.high[own.slot], own.low[own.slot]), block, nodes, _packed_best(s))


@inline
def _cheapest(least: LeastCosts, block: int, nodes: int) -> int:
    """Return the bit of the first of some nodes of a block with the lowest least cost, or 0."""
    cheapest = 0
    lowest_high = lowest_low = LARGEST
    while nodes:
        bit = lowest_bit(nodes)
        nodes &= nodes - 1
        high, low = least[0][block << 6 | bit], least[1][block << 6 | bit]
        if (high < lowest_high) | (high == lowest_high) & (low < lowest_low):
            cheapest, lowest_high, lowest_low = 1 << bit, high, low
    return cheapest


@inline
def dry_run(s: State, node: int, how: int) -> None:
    """Put a node's cost in `Preemption.latest`. For BY_REQUIRED_VICTIMS, it must have hope."""
    cost = s.preemption.latest[0]
    if how == BY_REQUIRED_VICTIMS:
        required_victims.dry_run(s, node, cost)
    elif how == BY_EVERY_FILTER or not freeable.dry_run(s, node, 0, cost):
        # The resource filter alone knows neither nominees nor another filter's limit.
        is_enough = s.nodes.first_nominee[node] == NONE and not s.freeable.limit_amount
        victims.dry_run(s, node, how == BY_RESOURCES and is_enough, cost)
