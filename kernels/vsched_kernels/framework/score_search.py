"""Finds the best node where the scores have too many terms to split the nodes by all of them.

Five images, three zones and two binary digits of a count by host make up to 384 classes, and few of those
could hold the winner. So this is branch and bound over the terms. It splits by the term with the largest
effect first, and follows the better half. A branch is dropped if it would lose even with every term that is
left in its favour, and with the highest resource scores of any feasible node.

A score is normalized by its lowest and highest raw value on the feasible nodes. The same kind of search finds
those first. Bounds are only used to drop branches: a class that is reached is scored by the plugins.
"""

import math

from vsched_kernels import plugins
from vsched_kernels.bounds import resource_scores
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import Column, inline, kernel, outline
from vsched_kernels.framework import best_node
from vsched_kernels.nodesets import bitsets, classes
from vsched_kernels.plugins.protocol import IGNORED_SCORE
from vsched_kernels.state import FEASIBLE, State
from vsched_kernels.state.cycle import MOST_CLASS_SETS, ClassInput

# With fewer terms than this, it is quicker to score every class.
_FEWEST_TERMS = 6
# More than the relative error of a sum of floats, in whichever order they are added.
_ROUNDING_ERROR = 1e-12


@inline
def applies(s: State) -> bool:
    """Return whether to search the inputs that the scorers have declared. Each can put a branch on hold."""
    own = s.classes
    are_sums = own.only_terms != 0 and not own.any_singletons and not classes.is_pointless(s)
    return are_sums and _FEWEST_TERMS <= own.input_count < MOST_CLASS_SETS - 1


@outline
def find_best_node(s: State) -> int:
    """Return the feasible node with the highest total. It leaves no classes for the next pod to reuse."""
    inputs = s.classes.inputs[: s.classes.input_count]
    end = 0
    for scorer in range(s.cycle.scorer_count):
        start = end
        while end < len(inputs) and inputs[end].scorer == scorer:
            end += 1
        _find_range(s, scorer, inputs[start:end])
    _sort_by_effect(s, inputs)
    # The terms of a score that is the same on all nodes come last, and need no splitting.
    while end and inputs[end - 1].effect < 0:
        end -= 1
    s.classes.count = s.classes.set_count = 0
    _search_totals(s, inputs[:end])
    return s.best.node


@kernel
def _find_range(s: State, scorer: int, terms: Column[ClassInput]) -> None:
    """Find a scorer's range, its terms' effects on the total, and a bound on its best raw score."""
    own = s.score_search
    found = own.ranges[scorer]
    for term in terms:
        term.effect = abs(term.weight)
    _sort_by_effect(s, terms)
    found.highest = _extreme(s, scorer, terms, 1)
    found.lowest = -_extreme(s, scorer, terms, -1) if len(terms) else found.highest
    rise = 0
    if found.lowest < found.highest:
        rise = _points(s, scorer, found.highest) - _points(s, scorer, found.lowest)
    found.direction = -1 if rise < 0 else 1
    slope = abs(rise) / (found.highest - found.lowest) if rise else -1.0
    for term in terms:
        # A term of weight 0 can still tell which nodes are ignored, and it keeps the effect 0.
        term.effect *= slope
    own.best_raw[0, scorer] = _best_sum(s, scorer, terms, found.direction)


@inline
def _best_sum(s: State, scorer: int, terms: Column[ClassInput], direction: int) -> float:
    """Return a bound on a scorer's sum times a direction: that of a node with every term in its favour."""
    constant = s.classes.constants[scorer]
    best, size = direction * constant, abs(constant)
    for term in terms:
        best += max(direction * term.weight, 0.0)
        size += abs(term.weight)
    return best + size * _ROUNDING_ERROR


@inline
def _rounded(bound: float) -> int:
    """Return a bound on a raw score, given one on the sum that it is rounded from."""
    return math.floor(bound + 0.5)


@outline
def _extreme(s: State, scorer: int, terms: Column[ClassInput], direction: int) -> int:
    """Return the highest raw score times a direction on the feasible nodes, or -LARGEST if none has one."""
    own = s.score_search
    extreme = -LARGEST
    bitsets.copy(s, classes.members(s, 0), FEASIBLE)
    bound = _best_sum(s, scorer, terms, direction)
    depth = at = 0
    while True:
        while at < len(terms) and _rounded(bound) > extreme:
            any_better, any_worse = _split(s, depth, terms[at], direction)
            at += 1
            if not any_better:
                bound -= abs(terms[at - 1].weight)
            elif any_worse:
                own.branches[depth].next_input = at
                own.best_raw[depth, scorer] = bound - abs(terms[at - 1].weight)
                depth += 1
        if _rounded(bound) > extreme:
            raw = plugins.score_node(s.cycle.scorers[scorer], s, bitsets.first(s, classes.members(s, depth)))
            if raw != IGNORED_SCORE:
                extreme = max(extreme, direction * raw)
        depth -= 1
        while depth >= 0 and _rounded(own.best_raw[depth, scorer]) <= extreme:
            depth -= 1
        if depth < 0:
            return extreme
        at, bound = own.branches[depth].next_input, own.best_raw[depth, scorer]
        _keep_worse(s, depth, terms[at - 1], direction)


@kernel
def _search_totals(s: State, terms: Column[ClassInput]) -> None:
    """Search every class that could hold the best node."""
    own = s.score_search
    best_node.forget(s)
    bitsets.copy(s, classes.members(s, 0), FEASIBLE)
    points = resource_scores.most_points(s, best_node.highest_bound(s, FEASIBLE))
    for scorer in range(s.cycle.scorer_count):
        points += _most_points(s, scorer, own.best_raw[0, scorer])
    depth = at = 0
    while True:
        while at < len(terms) and points >= s.best.total:
            term = terms[at]
            any_better, any_worse = _split(s, depth, term, own.ranges[term.scorer].direction)
            at += 1
            if not any_better:
                points -= _forgo(s, depth, term)
            elif any_worse:
                for scorer in range(s.cycle.scorer_count):
                    own.best_raw[depth + 1, scorer] = own.best_raw[depth, scorer]
                own.branches[depth].next_input = at
                own.branches[depth].points = points - _forgo(s, depth, term)
                depth += 1
        if points >= s.best.total:
            members = classes.members(s, depth)
            best_node.search(s, members, _class_total(s, bitsets.first(s, members)), NONE, True)
        depth -= 1
        while depth >= 0 and own.branches[depth].points < s.best.total:
            depth -= 1
        if depth < 0:
            return
        at, points = own.branches[depth].next_input, own.branches[depth].points
        _keep_worse(s, depth, terms[at - 1], own.ranges[terms[at - 1].scorer].direction)


@outline
def _forgo(s: State, depth: int, term: ClassInput) -> int:
    """Note that a term goes against a branch's nodes, and return how many points that costs its bound."""
    best_raw = s.score_search.best_raw[depth]
    before = _most_points(s, term.scorer, best_raw[term.scorer])
    best_raw[term.scorer] -= abs(term.weight)
    return before - _most_points(s, term.scorer, best_raw[term.scorer])


@inline
def _most_points(s: State, scorer: int, best_raw: float) -> int:
    """Return a bound on a scorer's weighted score, given one on its sum times its direction."""
    found = s.score_search.ranges[scorer]
    if found.highest == -LARGEST:
        return 0
    return _points(s, scorer, min(max(found.direction * _rounded(best_raw), found.lowest), found.highest))


@outline
def _points(s: State, scorer: int, raw: int) -> int:
    """Return a scorer's weighted score for a raw score."""
    found = s.score_search.ranges[scorer]
    plugin = s.cycle.scorers[scorer]
    return s.cycle.weights[scorer] * plugins.normalize_score(plugin, s, raw, found.lowest, found.highest)


@inline
def _class_total(s: State, node: int) -> int:
    """Return the sum of a node's weighted scores, without the two resource scores."""
    total = 0
    for scorer in range(s.cycle.scorer_count):
        raw = plugins.score_node(s.cycle.scorers[scorer], s, node)
        total += 0 if raw == IGNORED_SCORE else _points(s, scorer, raw)
    return total


@inline
def _outside_is_better(term: ClassInput, direction: int) -> int:
    """Return a word of ones if the nodes without a term are the better ones, or else 0."""
    return -1 if direction * term.weight < 0 else 0


@outline
def _split(s: State, depth: int, term: ClassInput, direction: int) -> tuple[bool, bool]:
    """Write the nodes of a branch that a term favours to the next. Return whether any are, and any not."""
    whole, better = s.node_sets[classes.members(s, depth)], s.node_sets[classes.members(s, depth + 1)]
    nodes, within = s.node_sets[term.nodes], s.node_sets[term.within]
    inverted = _outside_is_better(term, direction)
    any_better = any_worse = 0
    for word in range(len(whole)):
        favoured = whole[word] & (nodes[word] & within[word] ^ inverted)
        any_worse |= whole[word] ^ favoured
        any_better |= favoured
        better[word] = favoured
    return any_better != 0, any_worse != 0


@outline
def _keep_worse(s: State, depth: int, term: ClassInput, direction: int) -> None:
    """Take the nodes that a term favours out of a branch, now that they have been searched."""
    whole = s.node_sets[classes.members(s, depth)]
    nodes, within = s.node_sets[term.nodes], s.node_sets[term.within]
    inverted = _outside_is_better(term, direction)
    for word in range(len(whole)):
        whole[word] &= ~(nodes[word] & within[word] ^ inverted)


@outline
def _sort_by_effect(s: State, terms: Column[ClassInput]) -> None:
    """Sort a few terms by insertion, with the largest effect first."""
    held = s.score_search.held
    for i in range(1, len(terms)):
        held[0] = terms[i]
        at = i
        while at and terms[at - 1].effect < held[0].effect:
            terms[at] = terms[at - 1]
            at -= 1
        terms[at] = held[0]
