"""Bounds the two resource scores over any resources, such as GPUs, where `cpu_memory.py` does not apply.

For each resource a cache holds how full every node is, in percent. The scores' own formulas then run on
32-bit floats, 8 or more nodes to an instruction.

Why the bound is never too low. A float can land just below a whole number that the exact integers reach, as
in 62.99999 for 63. So a slack that is larger than all rounding errors is added before each truncation, and
taken off the variance, where less means a higher score. The leading node is always scored exactly.

Where BalancedAllocation scores the change in balance, the cache also holds each node's exact balance without
the pod. That score never falls as the balance with the pod rises, so a bound on the one bounds the other.
"""

import math

import numpy as np

from vsched_kernels import resources
from vsched_kernels.bounds import ratio_table
from vsched_kernels.columns import lru
from vsched_kernels.columns.tables import MEMORY, NONE
from vsched_kernels.compiler import F32, I16, Column, inline, kernel, outline
from vsched_kernels.nodesets import bitsets
from vsched_kernels.plugins import noderesourcesbalancedallocation, noderesourcesfit
from vsched_kernels.plugins.noderesourcesfit import LEAST_ALLOCATED, REQUESTED_TO_CAPACITY_RATIO
from vsched_kernels.state import NodeSet, State, changed_nodes

# The rows of `AnyResourceBounds.sums`. Two make NodeResourcesFit's weighted mean, and three make
# NodeResourcesBalancedAllocation's standard deviation.
_WEIGHTED_SCORES, _WEIGHTS, _COUNT, _PERCENTS, _SQUARES = range(5)
SUM_ROWS = 5
# A tile is so many consecutive slots, whose sums fit the processor's fastest cache.
TILE = 512

# Stands in place of a resource: the slot's `percent_used` is each node's balance without the pod.
_BALANCE = NONE

# A Python float would turn the arithmetic into 64 bits, with half as many nodes to an instruction.
_ZERO, _ONE, _FULL = np.float32(0), np.float32(1), np.float32(100)
_HALF, _NO_CHANGE = np.float32(0.5), np.float32(noderesourcesbalancedallocation.NO_CHANGE)
# A few roundings of a number up to 100 move it by less than this.
_SLACK = np.float32(2**-12)
# Each resource adds less than this to the error of a variance.
_VARIANCE_SLACK = 2**-8


@kernel
def bound_all(s: State, nodes: NodeSet, bounds: Column[I16]) -> None:
    """Fill `bounds` for the nodes of a set, and for the others of their tiles."""
    if noderesourcesfit.state(s).strategy == REQUESTED_TO_CAPACITY_RATIO:
        ratio_table.fill_step_scores(s, s.any_resource_bounds.step_scores)
    node = bitsets.first(s, nodes)
    while node != NONE:
        start = node - node % TILE
        _bound_tile(s, start, bounds)
        node = bitsets.after(s, nodes, start + TILE - 1)


@inline
def _bound_tile(s: State, start: int, bounds: Column[I16]) -> None:
    """Fill `bounds` for one tile: add up each scored resource in turn, and then combine the sums."""
    fit = noderesourcesfit.state(s)
    balanced = noderesourcesbalancedallocation.state(s)
    for row in range(SUM_ROWS):
        s.any_resource_bounds.sums[row][:] = 0
    by_curve = fit.strategy == REQUESTED_TO_CAPACITY_RATIO
    if s.resource_scores.fit_weight:
        for scored in fit.scored[: fit.scored_count]:
            slot = _load(s, scored.resource, scored.resource <= MEMORY)
            if by_curve:
                _add_curve_score(s, slot, start, scored.amount, scored.weight)
            else:
                _add_linear_score(
                    s, slot, start, scored.amount, scored.weight, fit.strategy == LEAST_ALLOCATED
                )
    if s.resource_scores.balanced_weight:
        for item in balanced.scored[: balanced.scored_count]:
            _add_balanced_percent(s, _load(s, item.resource, False), start, item.amount)
    by_change = s.features.balanced_scores_change and s.resource_scores.balanced_weight
    _combine(s, start, bounds, 0.5 if by_curve else 0, _load(s, _BALANCE, False) if by_change else NONE)


@outline
def _load(s: State, resource: int, nonzero: bool) -> int:
    """Return the cache slot that says how full the nodes are of a resource, brought up to date.

    With `nonzero`, it goes by non-zero requests.
    """
    own = s.any_resource_bounds
    now = s.changed_nodes.generation
    profile = selection = 0
    if resource == _BALANCE:
        profile, selection = s.cycle.profile, noderesourcesbalancedallocation.state(s).selection
    slot = lru.lookup(own.lru, (resource, nonzero, profile, selection), s.cycle.number)
    if own.lru.hit and changed_nodes.can_catch_up(s, own.generations[slot], s.nodes.end):
        for generation in range(own.generations[slot], now):
            node = changed_nodes.at(s, generation)
            if node != NONE:
                _measure(s, slot, resource, nonzero, node)
    else:
        for node in range(s.nodes.end):
            _measure(s, slot, resource, nonzero, node)
    own.generations[slot] = now
    return slot


@kernel
def _measure(s: State, slot: int, resource: int, nonzero: bool, node: int) -> None:
    """Work out how full one node is, for one slot."""
    if resource == _BALANCE:
        balance = noderesourcesbalancedallocation.balance(s, node, 0) if s.nodes.row[node] != NONE else 100
        s.any_resource_bounds.percent_used[slot, node] = balance
        return
    requested = allocatable = 0
    if s.nodes.row[node] != NONE:
        if nonzero:
            requested, allocatable = resources.nonzero_usage(s, node, resource)
        else:
            requested, allocatable = resources.usage(s, node, resource)
    percent_per_unit = 100 / allocatable if allocatable else 0.0
    s.any_resource_bounds.percent_used[slot, node] = requested * percent_per_unit
    s.any_resource_bounds.percent_per_unit[slot, node] = percent_per_unit


# Numba's `min`, `max` and `floor` of floats take care of NaN, which keeps a loop from being vectorized.


@inline
def _lesser(first: F32, second: F32) -> F32:
    return first if first < second else second


@inline
def _greater(first: F32, second: F32) -> F32:
    return first if first > second else second


@inline
def _truncated(value: F32) -> F32:
    return np.float32(np.int32(value))


@inline
def _percent_with_pod(s: State, slot: int, node: int, amount: F32) -> F32:
    """Return how full a node would be with the pod's amount. It is 0 if the node lacks the resource."""
    own = s.any_resource_bounds
    return own.percent_used[slot, node] + amount * own.percent_per_unit[slot, node]


@inline
def _if_node_has(s: State, slot: int, node: int, value: F32) -> F32:
    """Return the value if a node has the slot's resource, and otherwise 0."""
    return value if s.any_resource_bounds.percent_per_unit[slot, node] > _ZERO else _ZERO


@inline
def _tile_size(s: State, start: int) -> int:
    """Return how many slots a tile has, up to the last block that holds a node."""
    return min(TILE, (bitsets.block_count(s) << 6) - start)


@outline
def _add_linear_score(
    s: State, slot: int, start: int, amount: F32, weight: F32, least_allocated: bool
) -> None:
    """Add one resource's score under LeastAllocated or MostAllocated to a tile's weighted means."""
    sums = s.any_resource_bounds.sums
    sign, offset = (-_ONE, _FULL + _SLACK) if least_allocated else (_ONE, _SLACK)
    for at in range(_tile_size(s, start)):
        score = _truncated(offset + sign * _lesser(_percent_with_pod(s, slot, start + at, amount), _FULL))
        node_weight = _if_node_has(s, slot, start + at, weight)
        sums[_WEIGHTED_SCORES, at] += score * node_weight
        sums[_WEIGHTS, at] += node_weight


@outline
def _add_curve_score(s: State, slot: int, start: int, amount: F32, weight: F32) -> None:
    """Add one resource's score under RequestedToCapacityRatio to a tile's weighted means."""
    sums = s.any_resource_bounds.sums
    step_scores = s.any_resource_bounds.step_scores
    by_node = s.any_resource_bounds.steps
    # Three loops, so that only the look-up is not vectorized. `by_node` holds steps, and then their scores.
    for at in range(_tile_size(s, start)):
        percent = _percent_with_pod(s, slot, start + at, amount)
        lowest, highest = _lesser(percent - _SLACK, _FULL), _lesser(percent + _SLACK, _FULL)
        by_node[at] = np.int32(lowest) + np.int32(highest)
    for at in range(_tile_size(s, start)):
        by_node[at] = step_scores[by_node[at]]
    for at in range(_tile_size(s, start)):
        node_weight = _if_node_has(s, slot, start + at, weight if by_node[at] else _ZERO)
        sums[_WEIGHTED_SCORES, at] += np.float32(by_node[at]) * node_weight
        sums[_WEIGHTS, at] += node_weight


@outline
def _add_balanced_percent(s: State, slot: int, start: int, amount: F32) -> None:
    """Add how full a tile's nodes would be of one resource to the sums of their standard deviations."""
    sums = s.any_resource_bounds.sums
    for at in range(_tile_size(s, start)):
        percent = _lesser(_percent_with_pod(s, slot, start + at, amount), _FULL)
        sums[_COUNT, at] += _if_node_has(s, slot, start + at, _ONE)
        sums[_PERCENTS, at] += percent
        sums[_SQUARES, at] += percent * percent


@outline
def _combine(s: State, start: int, bounds: Column[I16], rounding: F32, balance_slot: int) -> None:
    """Turn a tile's sums into its bounds. `rounding` is added to Fit's mean before it is truncated.

    `balance_slot` has the nodes' balances without the pod, or is NONE if the score does not go by those.
    """
    sums = s.any_resource_bounds.sums
    scores = s.resource_scores
    fit_weight = np.float32(scores.fit_units)
    balanced_weight = np.float32(scores.balanced_units)
    variance_slack = np.float32(_VARIANCE_SLACK * (noderesourcesbalancedallocation.state(s).scored_count + 1))
    without_pod = s.any_resource_bounds.percent_used[max(balance_slot, 0)]
    for at in range(_tile_size(s, start)):
        mean_score = sums[_WEIGHTED_SCORES, at] / _greater(sums[_WEIGHTS, at], _ONE)
        fit = _truncated(mean_score + rounding + _SLACK)
        reciprocal = _ONE / _greater(sums[_COUNT, at], _ONE)
        mean = sums[_PERCENTS, at] * reciprocal
        variance = _greater(sums[_SQUARES, at] * reciprocal - mean * mean - variance_slack, _ZERO)
        balanced = _truncated(_FULL + _SLACK - math.sqrt(variance))
        if balance_slot != NONE:
            # Whole numbers this small, and their halves, are exact as floats.
            balanced = _truncated(_NO_CHANGE + (balanced - without_pod[start + at]) * _HALF)
        bounds[start + at] = np.int32(fit * fit_weight + balanced * balanced_weight)
