"""The weighted sum of the two resource scores, exactly, and the unit in which its bounds are kept."""

import math

from vsched_kernels.bounds import cpu_memory
from vsched_kernels.compiler import Grid, inline, kernel, outline
from vsched_kernels.plugins import noderesourcesbalancedallocation, noderesourcesfit
from vsched_kernels.plugins.registry import number
from vsched_kernels.state import State

# The numbers of the two plugins. A profile's other scores go through equivalence classes.
FIT = number(noderesourcesfit.__name__)
BALANCED = number(noderesourcesbalancedallocation.__name__)

# A bound is a signed 16-bit number.
LARGEST_BOUND = 32000
# By how much two nodes' scores can differ. A balance is at least 50, less what rounding takes off.
_FIT_RANGE, _BALANCED_RANGE = 100, 52


@kernel
def prepare(s: State) -> None:
    """Get the two scores ready for the cycle's pod, unless the last pod had the same requests and profile."""
    own = s.resource_scores
    key = s.cycle.requests << 16 | s.cycle.profile
    if own.prepared_for == key:
        return
    own.prepared_for = key
    profile = s.profiles.profiles[s.cycle.profile]
    noderesourcesfit.prepare_score(s)
    own.fit_weight = profile.fit_weight
    own.balanced_weight = profile.balanced_weight if noderesourcesbalancedallocation.prepare_score(s) else 0
    # Weights of 6,000 and 4,000 still fit 16 bits, as 3 and 2 units of 2,000. External scores may be any
    # number of points, so with them the unit is 1.
    own.unit = 1 if profile.scores_externally else max(math.gcd(own.fit_weight, own.balanced_weight), 1)
    own.fit_units = own.fit_weight // own.unit
    own.balanced_units = own.balanced_weight // own.unit
    if own.fit_units + own.balanced_units + profile.compiled_weight > LARGEST_BOUND // 100:
        own.unit = 0
        own.fit_units, own.balanced_units = _equivalent_weights(own.fit_weight, own.balanced_weight)
    own.has_bounds = own.unit != 0 or not profile.scores_externally
    own.cpu_memory_only = own.has_bounds and cpu_memory.prepare(s)


@outline
def _equivalent_weights(fit_weight: int, balanced_weight: int) -> tuple[int, int]:
    """Return weights that add up to at most 304, and that order any two nodes as these do.

    Which of two nodes wins depends on how the ratio of the weights compares with that of the differences in
    their scores. So this descends the Stern-Brocot tree towards the former, until no ratio of differences
    lies between. For 500 and 1 it gives 53 and 1: either way, one point of Fit outweighs any balance.
    """
    below, above = (0, 1), (1, 0)
    while True:
        fit, balanced = below[0] + above[0], below[1] + above[1]
        excess = fit * balanced_weight - balanced * fit_weight
        if not excess or fit > _BALANCED_RANGE or balanced > _FIT_RANGE:
            return fit, balanced
        if excess < 0:
            below = fit, balanced
        else:
            above = fit, balanced


@inline
def exact(s: State, node: int) -> int:
    """Return the weighted sum of a node's two resource scores."""
    return exact_with_bound(s, node)[0]


@outline
def exact_with_bound(s: State, node: int) -> tuple[int, int]:
    """Return the weighted sum of a node's two resource scores, and their sum by the weights of bounds."""
    own = s.resource_scores
    fit = noderesourcesfit.score_node(s, node)
    balanced = noderesourcesbalancedallocation.score_node(s, node) if own.balanced_weight else 0
    points = own.fit_weight * fit + own.balanced_weight * balanced
    return points, own.fit_units * fit + own.balanced_units * balanced


@inline
def least_bound(s: State, points: int) -> int:
    """Return a number that the bound of any node with so many points reaches."""
    own = s.resource_scores
    if points <= 0:
        return 0
    # The division is slow, and the unit is mostly 1.
    if own.unit == 1:
        bound = points
    elif own.unit:
        bound = (points + own.unit - 1) // own.unit
    else:
        bound = min(
            points * own.fit_units // own.fit_weight, points * own.balanced_units // own.balanced_weight
        )
    return min(bound, LARGEST_BOUND + 1)


@inline
def most_points_per_unit(s: State) -> float:
    """Return a number such that no node's points exceed its bound times that, even in 32-bit floats."""
    own = s.resource_scores
    if own.unit:
        return own.unit
    return max(own.fit_weight / own.fit_units, own.balanced_weight / own.balanced_units) * (1 + 2**-20)


@kernel
def write_each(s: State, node: int, scores: Grid[int]) -> None:
    """Write a node's two weighted scores into `scores[plugin, node]`, for each plugin that does not skip."""
    own = s.resource_scores
    if own.fit_weight:
        scores[FIT, node] = own.fit_weight * noderesourcesfit.score_node(s, node)
    if own.balanced_weight:
        scores[BALANCED, node] = own.balanced_weight * noderesourcesbalancedallocation.score_node(s, node)


@inline
def spare_points(s: State) -> int:
    """Return how many points of scores from Python can be added to any bound without overflowing it."""
    profile = s.profiles.profiles[s.cycle.profile]
    return LARGEST_BOUND - 100 * (profile.fit_weight + profile.balanced_weight + profile.compiled_weight)
