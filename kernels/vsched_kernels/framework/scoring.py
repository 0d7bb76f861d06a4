"""Picks the feasible node with the highest total score.

All scores but the two resource scores are equal within an equivalence class, so each class is scored once.
Its best node is then the one with the highest resource scores, which a search by bounds finds.

Say one class has 300 points and another 200, and the best node so far totals 470. A node of the first class
is looked at only if its bound is at least 170. The second would need 270, which is more than two scores of
weight 1 can give, so none of its nodes is.
"""

from vsched_kernels import plugins
from vsched_kernels.bounds import request_cache, resource_scores
from vsched_kernels.columns.tables import LARGEST, NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, block_max, lowest_bit
from vsched_kernels.nodesets import bitsets, classes
from vsched_kernels.plugins import external
from vsched_kernels.plugins.protocol import IGNORED_SCORE
from vsched_kernels.state import ALL_NODES, FEASIBLE, State

_MULTIPLIER = 0x2545F4914F6CDD1D


@inline
def has_external_scores(s: State) -> bool:
    """Return whether an extender, or a plugin that is not built in, scores for the cycle's profile."""
    return s.profiles.profiles[s.cycle.profile].scores_externally


@kernel
def select_node(s: State) -> int:
    """Return the best of the FEASIBLE nodes, of which there must be one. Return NONE if a plugin fails."""
    if has_external_scores(s):
        if not external.has_choice(s):
            return bitsets.first(s, FEASIBLE)
        external.score_all(s, resource_scores.spare_points(s))
        if s.external.failed:
            return NONE
    pre_score(s)
    if has_external_scores(s) and s.classes.set_count:
        request_cache.add_external_scores(s)
    totals = s.classes.totals
    totals[: s.classes.count] = 0
    # With one class these scores are the same on every node, and cannot change the winner.
    if s.classes.count > 1:
        for i in range(s.cycle.scorer_count):
            score_classes(s, s.cycle.scorers[i])
            for node_class in range(s.classes.count):
                totals[node_class] += s.cycle.weights[i] * s.classes.scores[node_class]
    return find_best_node(s)


@kernel
def pre_score(s: State) -> None:
    """List the score plugins that do not skip the pod, and split the feasible nodes by their inputs."""
    cycle = s.cycle
    cycle.scorer_count = 0
    classes.reset(s)
    for row in rows(s.profiles.profiles[cycle.profile].scorers):
        enabled = s.profiles.enabled[row]
        if plugins.prepare_score(enabled.plugin, s):
            cycle.scorers[cycle.scorer_count] = enabled.plugin
            cycle.weights[cycle.scorer_count] = enabled.weight
            cycle.scorer_count += 1
    # Scores that are too large for 16-bit bounds leave no way to search a class.
    too_large = has_external_scores(s) and not s.external.slots[s.external.slot].scores_are_small
    if too_large or not s.resource_scores.unit:
        classes.add_singletons(s, ALL_NODES)
    classes.partition(s, FEASIBLE)


@outline
def score_classes(s: State, plugin: int) -> None:
    """Put one plugin's normalized score for each class in `Classes.scores`.

    Every raw score that a feasible node has is that of some class, so the range to normalize by is the same.
    """
    scores = s.classes.scores
    lowest, highest = LARGEST, -LARGEST
    for node_class in range(s.classes.count):
        raw = plugins.score_node(plugin, s, s.classes.representative[node_class])
        scores[node_class] = raw
        if raw != IGNORED_SCORE:
            lowest, highest = min(lowest, raw), max(highest, raw)
    for node_class in range(s.classes.count):
        raw = scores[node_class]
        scores[node_class] = (
            0 if raw == IGNORED_SCORE else plugins.normalize_score(plugin, raw, lowest, highest)
        )


@outline
def find_best_node(s: State) -> int:
    """Return the node with the highest total, given each class's total and the current request's bounds.

    The first search trusts the bounds. If its winner's exact score equals its bound, then no other node can
    beat it, since none scores above its own bound. Otherwise a second search scores each contender exactly.
    """
    best = s.best
    best.node = NONE
    best.total = -1
    # The first search pays only where the blocks' bounds are tight, and ties are rare or go by name.
    if s.classes.set_count and not s.seeded and request_cache.is_searched_often(s):
        _search_all(s, False)
        if best.node_class == NONE:
            return best.node
        exact_total = _exact_score(s, best.node) + s.classes.totals[best.node_class]
        if exact_total == best.total:
            return best.node
        best.total = exact_total
    _search_all(s, True)
    return best.node


@inline
def _exact_score(s: State, node: int) -> int:
    """Return the part of a node's total that bounds stand for: its resource and external scores."""
    return resource_scores.exact(s, node) + (external.score_node(s, node) if has_external_scores(s) else 0)


@outline
def _search_all(s: State, exactly: bool) -> None:
    """Offer every singleton with its exact total, and search every other class."""
    totals = s.classes.totals
    for node_class in range(s.classes.set_count, s.classes.count):
        node = s.classes.representative[node_class]
        _offer(s, node, totals[node_class] + _exact_score(s, node), NONE)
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
        _search_class(s, node_class, exactly)


@inline
def _offer(s: State, node: int, total: int, node_class: int) -> None:
    """Make a node the best so far if its total is higher, or equal and it wins the tie."""
    best = s.best
    if total < best.total:
        return
    tie_order = _random_order(s, node) if s.seeded else s.nodes.rank[node]
    if total > best.total or tie_order < best.tie_order:
        best.node = node
        best.total = total
        best.tie_order = tie_order
        best.node_class = node_class


@inline
def _random_order(s: State, node: int) -> int:
    """Return a node's place in a random order that depends only on the seed, the pod and the nodes' names."""
    hashed = (s.seed * _MULTIPLIER + s.cycle.pod) * _MULTIPLIER + s.nodes.rank[node]
    for _ in range(3):
        hashed = (hashed ^ (hashed >> 29 & 0x7FFFFFFFF)) * _MULTIPLIER
    return hashed


@inline
def _bound_to_beat_best(s: State, class_total: int, first_node: int) -> int:
    """Return the least bound with which a node of a class, from `first_node` on, could become the best."""
    ties_lose = s.nodes.in_name_order and not s.seeded and first_node > s.best.node
    points = s.best.total - class_total + (1 if ties_lose else 0)
    if points <= 0:
        return 0
    unit = s.resource_scores.unit
    # The division is slow, and the unit is mostly 1.
    bound = points if unit == 1 else (points + unit - 1) // unit
    return min(bound, resource_scores.LARGEST_BOUND + 1)


@kernel
def _search_class(s: State, node_class: int, exactly: bool) -> None:
    """Offer each node of a class whose bound could make it the best: with that bound, or `exactly` scored.

    One vector comparison tests the bounds of 64 blocks, and another those of a block's 64 nodes. The bound to
    reach rises with each new best, and both tests are then made again.
    """
    members = s.node_sets[classes.members(s, node_class)]
    class_total = s.classes.totals[node_class]
    bounds = s.request_cache.bounds[s.request_cache.current]
    block_bounds = s.request_cache.block_bounds[s.request_cache.current]
    tighten = request_cache.is_searched_often(s)
    needed = _bound_to_beat_best(s, class_total, 0)
    for group in range((bitsets.block_count(s) + 63) >> 6):
        blocks = at_least(block_bounds, group, needed)
        while blocks:
            block = group << 6 | lowest_bit(blocks)
            blocks &= blocks - 1
            high_enough = at_least(bounds, block, needed)
            if tighten and not high_enough:
                block_bounds[block] = block_max(bounds, block)
            contenders = high_enough & members[block]
            if not contenders:
                continue
            while contenders:
                node = block << 6 | lowest_bit(contenders)
                if exactly:
                    bounds[node] = _exact_score(s, node) // s.resource_scores.unit
                _offer(s, node, class_total + bounds[node] * s.resource_scores.unit, node_class)
                needed = _bound_to_beat_best(s, class_total, node + 1)
                contenders &= (contenders - 1) & at_least(bounds, block, needed)
            blocks &= at_least(block_bounds, group, needed)
