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
from vsched_kernels.plugins import noderesourcesbalancedallocation, noderesourcesfit
from vsched_kernels.plugins.noderesourcesfit import LEAST_ALLOCATED, REQUESTED_TO_CAPACITY_RATIO
from vsched_kernels.state import State, changed_nodes

# The rows of `AnyResourceBounds.sums`. Two make NodeResourcesFit's weighted mean, and three make
# NodeResourcesBalancedAllocation's standard deviation.
_WEIGHTED_SCORES, _WEIGHTS, _COUNT, _PERCENTS, _SQUARES = range(5)
SUM_ROWS = 5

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
def bound_all(s: State, bounds: Column[I16]) -> None:
    """Fill `bounds` for every node: add up each scored resource in turn, and then combine the sums."""
    fit = noderesourcesfit.state(s)
    balanced = noderesourcesbalancedallocation.state(s)
    for row in range(SUM_ROWS):
        s.any_resource_bounds.sums[row][: s.nodes.end] = 0
    by_curve = fit.strategy == REQUESTED_TO_CAPACITY_RATIO
    if by_curve:
        ratio_table.fill_step_scores(s, s.any_resource_bounds.step_scores)
    if s.resource_scores.fit_weight:
        for scored in fit.scored[: fit.scored_count]:
            slot = _load(s, scored.resource, scored.resource <= MEMORY)
            if by_curve:
                _add_curve_score(s, slot, scored.amount, scored.weight)
            else:
                _add_linear_score(s, slot, scored.amount, scored.weight, fit.strategy == LEAST_ALLOCATED)
    if s.resource_scores.balanced_weight:
        for item in balanced.scored[: balanced.scored_count]:
            _add_balanced_percent(s, _load(s, item.resource, False), item.amount)
    by_change = s.features.balanced_scores_change and s.resource_scores.balanced_weight
    _combine(s, bounds, 0.5 if by_curve else 0, _load(s, _BALANCE, False) if by_change else NONE)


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


@outline
def _add_linear_score(s: State, slot: int, amount: F32, weight: F32, least_allocated: bool) -> None:
    """Add one resource's score under LeastAllocated or MostAllocated to every node's weighted mean."""
    sums = s.any_resource_bounds.sums
    sign, offset = (-_ONE, _FULL + _SLACK) if least_allocated else (_ONE, _SLACK)
    for node in range(s.nodes.end):
        score = _truncated(offset + sign * _lesser(_percent_with_pod(s, slot, node, amount), _FULL))
        node_weight = _if_node_has(s, slot, node, weight)
        sums[_WEIGHTED_SCORES, node] += score * node_weight
        sums[_WEIGHTS, node] += node_weight


@outline
def _add_curve_score(s: State, slot: int, amount: F32, weight: F32) -> None:
    """Add one resource's score under RequestedToCapacityRatio to every node's weighted mean."""
    sums = s.any_resource_bounds.sums
    step_scores = s.any_resource_bounds.step_scores
    by_node = s.any_resource_bounds.steps
    # Three loops, so that only the look-up is not vectorized. `by_node` holds steps, and then their scores.
    for node in range(s.nodes.end):
        percent = _percent_with_pod(s, slot, node, amount)
        lowest, highest = _lesser(percent - _SLACK, _FULL), _lesser(percent + _SLACK, _FULL)
        by_node[node] = np.int32(lowest) + np.int32(highest)
    for node in range(s.nodes.end):
        by_node[node] = step_scores[by_node[node]]
    for node in range(s.nodes.end):
        node_weight = _if_node_has(s, slot, node, weight if by_node[node] else _ZERO)
        sums[_WEIGHTED_SCORES, node] += np.float32(by_node[node]) * node_weight
        sums[_WEIGHTS, node] += node_weight


@outline
def _add_balanced_percent(s: State, slot: int, amount: F32) -> None:
    """Add how full every node would be of one resource to the sums of its standard deviation."""
    sums = s.any_resource_bounds.sums
    for node in range(s.nodes.end):
        percent = _lesser(_percent_with_pod(s, slot, node, amount), _FULL)
        sums[_COUNT, node] += _if_node_has(s, slot, node, _ONE)
        sums[_PERCENTS, node] += percent
        sums[_SQUARES, node] += percent * percent


@outline
def _combine(s: State, bounds: Column[I16], rounding: F32, balance_slot: int) -> None:
    """Turn every node's sums into its bound. `rounding` is added to Fit's mean before it is truncated.

    `balance_slot` has the nodes' balances without the pod, or is NONE if the score does not go by those.
    """
    sums = s.any_resource_bounds.sums
    scores = s.resource_scores
    fit_weight = np.float32(scores.fit_units)
    balanced_weight = np.float32(scores.balanced_units)
    variance_slack = np.float32(_VARIANCE_SLACK * (noderesourcesbalancedallocation.state(s).scored_count + 1))
    without_pod = s.any_resource_bounds.percent_used[max(balance_slot, 0)]
    for node in range(s.nodes.end):
        mean_score = sums[_WEIGHTED_SCORES, node] / _greater(sums[_WEIGHTS, node], _ONE)
        fit = _truncated(mean_score + rounding + _SLACK)
        reciprocal = _ONE / _greater(sums[_COUNT, node], _ONE)
        mean = sums[_PERCENTS, node] * reciprocal
        variance = _greater(sums[_SQUARES, node] * reciprocal - mean * mean - variance_slack, _ZERO)
        balanced = _truncated(_FULL + _SLACK - math.sqrt(variance))
        if balance_slot != NONE:
            # Whole numbers this small, and their halves, are exact as floats.
            balanced = _truncated(_NO_CHANGE + (balanced - without_pod[node]) * _HALF)
        bounds[node] = np.int32(fit * fit_weight + balanced * balanced_weight)
