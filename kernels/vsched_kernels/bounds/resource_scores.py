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
    if own.fit_weight + own.balanced_weight + profile.compiled_weight > LARGEST_BOUND * own.unit // 100:
        own.unit = 0
    own.cpu_memory_only = own.unit and cpu_memory.prepare(s)


@outline
def exact(s: State, node: int) -> int:
    """Return the weighted sum of a node's two resource scores."""
    own = s.resource_scores
    total = own.fit_weight * noderesourcesfit.score_node(s, node)
    if own.balanced_weight:
        total += own.balanced_weight * noderesourcesbalancedallocation.score_node(s, node)
    return total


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
