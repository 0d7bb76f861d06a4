"""Finds the best node where the scores have too many terms to split the nodes by all of them.

Five images, three zones and two binary digits of a count by host make up to 384 classes, and each further
term can double that. So this bounds every node's whole total instead, with a vector pass for each term. The
node with the highest bound is scored exactly, and mostly that settles it. If not, its class is searched and
set aside, and the next highest bound has its turn.

A plugin's terms are added up in 16 bits, scaled by a power of two, and the error of that is allowed for. The
sums lead in the same way to its lowest and highest raw score, by which it is normalized.
"""

import math

import numpy as np

from vsched_kernels import plugins
from vsched_kernels.bounds import resource_scores
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import I16, U16, Column, Id, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import (
    add_where,
    equal_to,
    high_product,
    highest_bit,
    lowest_bit,
    max_where,
)
from vsched_kernels.framework import best_node
from vsched_kernels.nodesets import bitsets, classes
from vsched_kernels.plugins.protocol import IGNORED_SCORE
from vsched_kernels.state import FEASIBLE, NodeSet, State
from vsched_kernels.state.cycle import ClassInput

# With fewer terms than this, it is quicker to score every class.
_FEWEST_TERMS = 6
# The scaled weights add up to less than 2 ** 14. Rounding each adds at most a half, which 16 bits must hold.
_SUM_BITS = 14
_MOST_TERMS = 2**14
# The weights of all plugins together, such that a 32-bit float holds any total exactly.
_MOST_WEIGHT = 2**24 // 100

# A score on its way is a signed 16-bit number with this many binary places, so it must stay below 256.
_SCORE_PLACES = 7
_HIGHEST_LINE = 250


@inline
def applies(s: State) -> bool:
    """Return whether to use bounds for the inputs that the scorers have declared."""
    own = s.classes
    if not _FEWEST_TERMS <= own.input_count <= _MOST_TERMS:
        return False
    weight = s.resource_scores.fit_weight + s.resource_scores.balanced_weight
    for scorer in range(s.cycle.scorer_count):
        weight += s.cycle.weights[scorer]
    return (
        own.only_terms != 0
        and not own.any_singletons
        and not classes.is_pointless(s)
        and weight <= _MOST_WEIGHT
    )


@outline
def find_best_node(s: State) -> int:
    """Return the feasible node with the highest total. It leaves no classes for the next pod to reuse."""
    s.classes.count = s.classes.set_count = 0
    terms = s.classes.inputs[: s.classes.input_count]
    _bound_totals(s, terms)
    best_node.forget(s)
    left, members = classes.members(s, 0), classes.members(s, 1)
    bitsets.copy(s, left, FEASIBLE)
    while not bitsets.is_empty(s, left):
        bound, node = _highest_total(s, left)
        if not best_node.could_win_from(s, node, bound):
            break
        class_total = _class_total(s, node)
        best_node.offer_exactly(s, node, class_total)
        if not best_node.could_win_from(s, node + 1, bound):
            break
        _take_class(s, node, terms, left, members)
        best_node.search(s, members, class_total, NONE, True)
    return s.best.node


@inline
def _bound_totals(s: State, terms: Column[ClassInput]) -> None:
    """Fill each node's bound on its total, and each scorer's range."""
    own = s.total_bounds
    own.points[: _padded_nodes(s)] = 0
    has_totals = False
    weight_so_far = 0
    end = 0
    for scorer in range(s.cycle.scorer_count):
        start = end
        while end < len(terms) and terms[end].scorer == scorer:
            end += 1
        # A score without terms is the same on every node, and cannot change the winner.
        own.ranges[scorer].counts = end > start
        if end == start:
            continue
        # Scores add up in 16 bits, which is twice as fast, for as long as their weights allow.
        weight = s.cycle.weights[scorer]
        if weight_so_far + weight <= resource_scores.LARGEST_BOUND // 100:
            weight_so_far += weight
            _add_score(s, scorer, terms[start:end], weight)
        else:
            _add_to_totals(s, 1, has_totals)
            has_totals = True
            own.points[: _padded_nodes(s)] = 0
            _add_score(s, scorer, terms[start:end], 1)
            _add_to_totals(s, weight, has_totals)
            own.points[: _padded_nodes(s)] = 0
    _add_to_totals(s, 1, has_totals)


@inline
def _padded_nodes(s: State) -> int:
    return bitsets.block_count(s) << 6


@outline
def _add_to_totals(s: State, weight: Id, has_totals: bool) -> None:
    """Add each node's points, times a weight, to its total, or at first to its resource scores' bound."""
    own = s.total_bounds
    points, totals = own.points, own.totals
    if has_totals:
        for node in range(_padded_nodes(s)):
            totals[node] += np.int32(points[node]) * weight
    else:
        bounds = s.request_cache.bounds[s.request_cache.current]
        unit = np.float32(resource_scores.most_points_per_unit(s))
        for node in range(_padded_nodes(s)):
            totals[node] = np.int32(np.float32(bounds[node]) * unit) + np.int32(points[node])


@kernel
def _add_score(s: State, scorer: int, terms: Column[ClassInput], weight: int) -> None:
    """Find one scorer's range, and add a bound on its score, times a weight, to each node's points."""
    size = 0.0
    for term in terms:
        size += abs(term.weight)
    # A power of two, so that whole weights stay exact unless they are very large.
    step = float(2 << highest_bit(int(size) | 1)) / (1 << _SUM_BITS)
    constant = s.classes.constants[scorer]
    error = (size + abs(constant)) * 1e-12  # that of the plugin's own sum
    s.total_bounds.sums[: _padded_nodes(s)] = 0
    for term in terms:
        steps = math.floor(term.weight / step + 0.5)
        error += abs(term.weight - steps * step)
        if steps:
            _add_term(s, term, steps)
    found = s.total_bounds.ranges[scorer]
    found.highest = _extreme(s, scorer, terms, 1, step, constant + error)
    found.lowest = -_extreme(s, scorer, terms, -1, step, error - constant)
    if found.lowest <= found.highest:  # otherwise every node is ignored
        _add_normalized(s, scorer, step, constant, error, weight)


@outline
def _add_term(s: State, term: ClassInput, steps: int) -> None:
    """Add to the sums of the feasible nodes that have a term. Most terms have nodes in few of the blocks."""
    sums = s.total_bounds.sums
    nodes, within, feasible = s.node_sets[term.nodes], s.node_sets[term.within], s.node_sets[FEASIBLE]
    for start in range(0, len(nodes), 64):
        blocks = 0
        for block in range(min(64, len(nodes) - start)):
            blocks |= int(nodes[start + block] & feasible[start + block] != 0) << block
        while blocks:
            block = start | lowest_bit(blocks)
            blocks &= blocks - 1
            add_where(sums, block, nodes[block] & within[block], steps)


@inline
def _add_normalized(s: State, scorer: int, step: float, constant: float, error: float, weight: int) -> None:
    """Add a bound on one score to each node's points, given the sums and how far off they can be."""
    found = s.total_bounds.ranges[scorer]
    slope, intercept = plugins.bound_normalized_score(s.cycle.scorers[scorer], s, found.lowest, found.highest)
    # A node's distance is how many steps its raw score is, at most, from the worst towards the best.
    sign, worst = (1, found.lowest) if slope >= 0 else (-1, found.highest)
    offset = math.ceil((sign * (constant - worst) + error + 0.5) / step)
    longest = math.ceil((found.highest - found.lowest + 2 * error + 1) / step) + 1
    at_worst, per_step = slope * worst + intercept, abs(slope) * step
    if longest >> 16 or abs(at_worst) + per_step * longest > _HIGHEST_LINE:
        at_worst, per_step, longest = 100.0, 0.0, 1
    shift = 15 - highest_bit(longest)
    _add_line(
        s,
        sign,
        offset,
        -int(max(1 / step, 1.0)),
        1 << shift,
        math.ceil(per_step * (1 << _SCORE_PLACES + 16 - shift)),
        math.ceil(at_worst * (1 << _SCORE_PLACES)) + 1,
        weight,
    )


@outline
def _add_line(
    s: State, sign: U16, offset: U16, whole: U16, scale: U16, slope: U16, intercept: U16, weight: I16
) -> None:
    """Do the work of `_add_normalized` in 16 bits. A node that is not feasible may get any number.

    The mask `whole` rounds a distance down to a whole raw score, and `scale` spreads it over all the bits.
    """
    sums, points = s.total_bounds.sums, s.total_bounds.points
    for node in range(_padded_nodes(s)):
        distance = sums[node] * sign + offset & whole
        points[node] += _whole_score(high_product(distance * scale, slope) + intercept) * weight


@inline
def _whole_score(score: I16) -> I16:
    """Return a score with binary places as a whole number from 0 to 100."""
    return min(max(score >> _SCORE_PLACES, 0), 100)


@outline
def _extreme(s: State, scorer: int, terms: Column[ClassInput], sign: int, step: float, offset: float) -> int:
    """Return the highest raw score times a sign on the feasible nodes, or -LARGEST if all are ignored.

    A node's sum times `step` and the sign, plus `offset`, must be at least its true sum times the sign.
    """
    sums = s.total_bounds.sums
    left = classes.members(s, 0)
    bitsets.copy(s, left, FEASIBLE)
    extreme = -LARGEST
    # Inverting a number's bits gives its negative less 1.
    inverted = -1 if sign < 0 else 0
    while not bitsets.is_empty(s, left):
        found = max_where(sums, s.node_sets[left], bitsets.block_count(s), inverted) ^ inverted
        bound = math.floor(sign * found * step + offset + 0.5)
        if bound <= extreme:
            break
        node = _first_with_sum(s, left, found)
        raw = plugins.score_node(s.cycle.scorers[scorer], s, node)
        if raw != IGNORED_SCORE:
            extreme = max(extreme, sign * raw)
        if bound <= extreme:
            break
        _take_class(s, node, terms, left, classes.members(s, 1))
    return extreme


@inline
def _first_with_sum(s: State, nodes: NodeSet, wanted: int) -> int:
    """Return the first node of a set with this sum. There must be one."""
    block, found = -1, 0
    while not found:
        block += 1
        found = equal_to(s.total_bounds.sums, block, wanted) & s.node_sets[nodes, block]
    return block << 6 | lowest_bit(found)


@inline
def _highest_total(s: State, nodes: NodeSet) -> tuple[int, int]:
    """Return the highest bound on the total of a set's nodes, and the first node that has it."""
    highest = max_where(s.total_bounds.totals, s.node_sets[nodes], bitsets.block_count(s), 0)
    return highest, _first_with_total(s, nodes, highest)


@inline
def _first_with_total(s: State, nodes: NodeSet, total: int) -> int:
    """Return the first node of a set with this bound on its total. There must be one."""
    block, found = -1, 0
    while not found:
        block += 1
        found = equal_to(s.total_bounds.totals, block, total) & s.node_sets[nodes, block]
    return block << 6 | lowest_bit(found)


@outline
def _take_class(s: State, node: int, terms: Column[ClassInput], source: NodeSet, members: NodeSet) -> None:
    """Move the nodes that have the same terms as this one out of a set, and fill `members` with them."""
    bitsets.copy(s, members, source)
    for term in terms:
        if bitsets.has(s, term.nodes, node):
            bitsets.intersect(s, members, term.nodes)
        else:
            bitsets.subtract(s, members, term.nodes)
    bitsets.subtract(s, source, members)


@inline
def _class_total(s: State, node: int) -> int:
    """Return the sum of a node's weighted scores, for the scorers that have terms."""
    total = 0
    for scorer in range(s.cycle.scorer_count):
        found = s.total_bounds.ranges[scorer]
        plugin = s.cycle.scorers[scorer]
        raw = plugins.score_node(plugin, s, node) if found.counts else IGNORED_SCORE
        if raw != IGNORED_SCORE:
            total += s.cycle.weights[scorer] * plugins.normalize_score(
                plugin, s, raw, found.lowest, found.highest
            )
    return total
