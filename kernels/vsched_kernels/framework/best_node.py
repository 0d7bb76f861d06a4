"""Finds the best node of an equivalence class, which is the one with the highest resource scores, by bounds.

Say one class has 300 points and another 200, and the best node so far totals 470. A node of the first class
is looked at only if its bound is at least 170. The second would need 270, which is more than two scores of
weight 1 can give, so none of its nodes is.
"""

from vsched_kernels.bounds import request_cache, resource_scores
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import Column, inline, outline
from vsched_kernels.compiler.intrinsics import at_least, block_max, lowest_bit, max_where, popcount
from vsched_kernels.nodesets import bitsets, classes
from vsched_kernels.plugins import external
from vsched_kernels.state import NodeSet, State

_MULTIPLIER = 0x2545F4914F6CDD1D
# With more tied nodes in a block than this, a vector pass over all 64 is quicker.
_MOST_SCALAR_TIES = 16


@inline
def has_external_scores(s: State) -> bool:
    """Return whether an extender, or a plugin that is not built in, scores for the cycle's profile."""
    return s.profiles.profiles[s.cycle.profile].scores_externally


@inline
def forget(s: State) -> None:
    """Make no node the best so far."""
    s.best.node = NONE
    s.best.total = -1


@outline
def among_classes(s: State) -> int:
    """Return the node with the highest total, given each class's total and the current request's bounds.

    The first search trusts the bounds. If its winner's exact score equals its bound, then no other node can
    beat it, since none scores above its own bound. Otherwise a second search scores each contender exactly.
    """
    best = s.best
    forget(s)
    if s.classes.set_count and s.resource_scores.unit:
        _search_all(s, False)
        if best.node_class == NONE:
            return best.node
        exact_total = _exact_score(s, best.node)[0] + s.classes.totals[best.node_class]
        if exact_total == best.total:
            return best.node
        best.total = exact_total
    _search_all(s, True)
    return best.node


@inline
def _exact_score(s: State, node: int) -> tuple[int, int]:
    """Return a node's resource and external scores: as a part of its total, and as its tightest bound."""
    points, bound = resource_scores.exact_with_bound(s, node)
    from_outside = external.score_node(s, node) if has_external_scores(s) else 0
    return points + from_outside, bound + from_outside


@outline
def _search_all(s: State, exactly: bool) -> None:
    """Offer every singleton with its exact total, and search every other class."""
    totals = s.classes.totals
    for node_class in range(s.classes.set_count, s.classes.count):
        offer_exactly(s, s.classes.representative[node_class], totals[node_class])
    leader = 0
    for node_class in range(s.classes.set_count):
        if totals[node_class] > totals[leader]:
            leader = node_class
    # The class with the highest total trades places with the first, so that the others are dismissed quickly.
    for i in range(s.classes.set_count):
        node_class = i
        if i == 0:
            node_class = leader
        elif i == leader:
            node_class = 0
        search(s, classes.members(s, node_class), totals[node_class], node_class, exactly)


@inline
def _offer(s: State, node: int, total: int, node_class: int) -> None:
    """Make a node the best so far if its total is higher, or equal and it wins the tie."""
    best = s.best
    if total < best.total:
        return
    tie_order = _tie_order(s, node)
    if total > best.total or tie_order < best.tie_order:
        best.node = node
        best.total = total
        best.tie_order = tie_order
        best.node_class = node_class


@inline
def _tie_order(s: State, node: int) -> int:
    """Return a number for a node, of which the lowest wins a tie."""
    return _random_order(s, node) if s.seeded else s.nodes.rank[node]


@inline
def _random_order(s: State, node: int) -> int:
    """Return a node's place in a random order that depends only on the seed, the pod and the nodes' names."""
    hashed = (s.seed * _MULTIPLIER + s.cycle.pod) * _MULTIPLIER + s.nodes.rank[node]
    for _ in range(3):
        hashed = (hashed ^ (hashed >> 29 & 0x7FFFFFFFF)) * _MULTIPLIER
    return hashed


@outline
def _losing_ties(s: State, block: int, nodes: int) -> int:
    """Return those of some nodes of a block that would lose a tie with the best by their random order."""
    losing = 0
    if popcount(nodes) > _MOST_SCALAR_TIES:
        for bit in range(64):
            losing |= (_random_order(s, block << 6 | bit) >= s.best.tie_order) << bit
        return losing & nodes
    while nodes:
        bit = lowest_bit(nodes)
        nodes &= nodes - 1
        losing |= (_random_order(s, block << 6 | bit) >= s.best.tie_order) << bit
    return losing


@inline
def _ties_lose_from(s: State, first_node: int) -> bool:
    """Return whether every node from this one on would lose a tie with the best so far."""
    return s.nodes.in_name_order != 0 and not s.seeded and first_node > s.best.node


@inline
def could_win_from(s: State, first_node: int, total: int) -> bool:
    """Return whether a node from this one on, with this total, could beat the best so far."""
    return total > s.best.total or (total == s.best.total and not _ties_lose_from(s, first_node))


@outline
def offer_exactly(s: State, node: int, class_total: int) -> None:
    """Offer a node with its exact total, given the part of it that bounds do not stand for."""
    _offer(s, node, class_total + _exact_score(s, node)[0], NONE)


@outline
def search(s: State, nodes: NodeSet, class_total: int, node_class: int, exactly: bool) -> None:
    """Offer each node of a class whose bound could make it the best: with that bound, or `exactly` scored.

    One vector comparison tests the bounds of 64 blocks, and another those of a block's 64 nodes. The bound to
    reach rises with each new best, and both tests are then made again.
    """
    members = s.node_sets[nodes]
    bounds = s.request_cache.bounds[s.request_cache.current]
    block_bounds = s.request_cache.block_bounds[s.request_cache.current]
    needed = resource_scores.least_bound(s, s.best.total - class_total)
    # A node with this bound can at most tie with the best so far.
    tying = (
        needed
        if s.resource_scores.unit and needed * s.resource_scores.unit + class_total == s.best.total
        else NONE
    )
    # A search by bounds alone ends at the highest. Where the blocks' bounds are loose, it starts there too.
    highest = LARGEST
    if not exactly and not request_cache.is_searched_often(s) and needed <= block_bounds[0]:
        highest = max_where(bounds, members, bitsets.block_count(s), 0)
        if highest < needed:
            return
        needed = highest
    for group in range((bitsets.block_count(s) + 63) >> 6):
        blocks = _from_first_reaching(s, members, group, at_least(block_bounds, group, needed), needed)
        while blocks:
            block = group << 6 | lowest_bit(blocks)
            blocks &= blocks - 1
            if needed == tying and _ties_lose_from(s, block << 6):
                needed += 1
                blocks &= at_least(block_bounds, group, needed)
            contenders = at_least(bounds, block, needed) & members[block]
            if s.seeded and contenders and needed == tying:
                contenders ^= _losing_ties(s, block, contenders & ~at_least(bounds, block, tying + 1))
            while contenders:
                node = block << 6 | lowest_bit(contenders)
                contenders &= contenders - 1
                if bounds[node] == tying and _tie_order(s, node) >= s.best.tie_order:
                    continue
                points = bounds[node] * s.resource_scores.unit
                if exactly:
                    points, bounds[node] = _exact_score(s, node)
                _offer(s, node, class_total + points, node_class)
                # The nodes of a class are in the same order by their totals as by their tightest bounds.
                is_level = class_total + points == s.best.total
                tying = bounds[node] if is_level else tying
                needed = max(needed, bounds[node] + (not is_level or _ties_lose_from(s, node + 1)))
                contenders &= at_least(bounds, block, needed)
                blocks &= at_least(block_bounds, group, needed)
            if needed > highest:
                return
            blocks = _from_first_reaching(s, members, group, blocks, needed)


@inline
def _from_first_reaching(s: State, members: Column[int], group: int, blocks: int, needed: int) -> int:
    """Return some blocks of a group from the first on in which a member's bound is high enough.

    In a slot that is searched often, each block that is passed over gets its tightest bound.
    """
    bounds = s.request_cache.bounds[s.request_cache.current]
    block_bounds = s.request_cache.block_bounds[s.request_cache.current]
    tighten = request_cache.is_searched_often(s)
    while blocks:
        block = group << 6 | lowest_bit(blocks)
        if at_least(bounds, block, needed) & members[block]:
            break
        if tighten:
            block_bounds[block] = block_max(bounds, block)
        blocks &= blocks - 1
    return blocks
