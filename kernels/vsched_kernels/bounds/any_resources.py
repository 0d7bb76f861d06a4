"""An upper bound on the two resource scores over any resources, for where `estimates` does not apply.

A gauge holds, for one resource, how full each node is in percent. Its 32-bit floats go eight or more nodes to
an instruction. Every rounding is allowed for, and the leading node is always scored exactly.
"""

import math

import numpy as np

from vsched_kernels.bounds import ratio_table as ratios
from vsched_kernels.columns import lru
from vsched_kernels.columns.profiles import LEAST_ALLOCATED, REQUESTED_TO_CAPACITY_RATIO
from vsched_kernels.columns.tables import MEMORY, NONE
from vsched_kernels.compiler import F32, I16, Column, inline, kernel, outline
from vsched_kernels.plugins.noderesourcesfit import scored_usage, usage
from vsched_kernels.state import State
from vsched_kernels.state import changed_nodes as journal

# Rows of `Gauges.sums`: the two that make a weighted mean, and the three that make a deviation.
_POINTS, _WEIGHTS, _COUNT, _SUM, _SQUARES = range(5)
SUMS = 5

_ZERO, _ONE, _FULL = np.float32(0), np.float32(1), np.float32(100)
# A few roundings of a number up to 100 move it by less than this.
_SLACK = np.float32(2**-12)
# And each resource adds less than this to the error of a variance.
_VARIANCE_SLACK = 2**-8


@kernel
def estimate(s: State, bounds: Column[I16]) -> None:
    resources, sums = s.resources, s.gauges.sums
    for row in range(SUMS):
        sums[row][: s.nodes.end] = 0
    strategy = s.profiles.profiles[s.cycle.profile].fit_strategy
    if strategy == REQUESTED_TO_CAPACITY_RATIO:
        ratios.fill_steps(s, s.gauges.step_scores)
    for scored in resources.fit[: resources.fit_count if s.rows.fit_weight else 0]:
        gauge = _load(s, scored.resource, scored.resource <= MEMORY)
        if strategy == REQUESTED_TO_CAPACITY_RATIO:
            _add_shaped(s, gauge, scored.amount, scored.weight)
        else:
            _add_linear(s, gauge, scored.amount, scored.weight, strategy == LEAST_ALLOCATED)
    for scored in resources.balanced[: resources.balanced_count if s.rows.balanced_weight else 0]:
        _add_fraction(s, _load(s, scored.resource, False), scored.amount)
    _combine(s, bounds, 0.5 if strategy == REQUESTED_TO_CAPACITY_RATIO else 0)


@outline
def _load(s: State, resource: int, as_scored: bool) -> int:
    """The slot of a gauge, brought up to date."""
    gauges, nodes = s.gauges, s.nodes
    gauge = lru.lookup(gauges.cache, (resource, as_scored, 0, 0), s.cycle.serial)
    if gauges.cache.hit and journal.reaches(s, gauges.clocks[gauge], nodes.end):
        for clock in range(gauges.clocks[gauge], nodes.clock):
            node = journal.changed(s, clock)
            if node != NONE:
                _measure(s, gauge, resource, as_scored, node)
    else:
        for node in range(nodes.end):
            _measure(s, gauge, resource, as_scored, node)
    gauges.clocks[gauge] = nodes.clock
    return gauge


@kernel
def _measure(s: State, gauge: int, resource: int, as_scored: bool, node: int) -> None:
    used = allocatable = 0
    if s.nodes.row[node] != NONE:
        used, allocatable = scored_usage(s, node, resource) if as_scored else usage(s, node, resource)
    per_item = 100 / allocatable if allocatable else 0.0
    s.gauges.used[gauge, node], s.gauges.per_item[gauge, node] = used * per_item, per_item


@inline
def _lesser(first: F32, second: F32) -> F32:
    return first if first < second else second


@inline
def _greater(first: F32, second: F32) -> F32:
    return first if first > second else second


@inline
def _floor(value: F32) -> F32:
    return np.float32(np.int32(value))


@inline
def _percent(s: State, gauge: int, node: int, amount: F32) -> F32:
    """How full the node would be with the pod. It is 0 where the node has none of the resource."""
    return s.gauges.used[gauge, node] + amount * s.gauges.per_item[gauge, node]


@inline
def _if_present(s: State, gauge: int, node: int, value: F32) -> F32:
    return value if s.gauges.per_item[gauge, node] > _ZERO else _ZERO


@outline
def _add_linear(s: State, gauge: int, amount: F32, weight: F32, least: bool) -> None:
    sums = s.gauges.sums
    sign, offset = (-_ONE, _FULL + _SLACK) if least else (_ONE, _SLACK)
    for node in range(s.nodes.end):
        score = _floor(offset + sign * _lesser(_percent(s, gauge, node, amount), _FULL))
        own = _if_present(s, gauge, node, weight)
        sums[_POINTS, node] += score * own
        sums[_WEIGHTS, node] += own


@outline
def _add_shaped(s: State, gauge: int, amount: F32, weight: F32) -> None:
    sums, steps, scores = s.gauges.sums, s.rows.steps, s.gauges.step_scores
    # Apart, so that only the look-up is not vectorized.
    for node in range(s.nodes.end):
        percent = _percent(s, gauge, node, amount)
        steps[node] = np.int32(_lesser(percent - _SLACK, _FULL)) + np.int32(_lesser(percent + _SLACK, _FULL))
    for node in range(s.nodes.end):
        steps[node] = scores[steps[node]]
    for node in range(s.nodes.end):
        own = _if_present(s, gauge, node, weight if steps[node] else _ZERO)
        sums[_POINTS, node] += np.float32(steps[node]) * own
        sums[_WEIGHTS, node] += own


@outline
def _add_fraction(s: State, gauge: int, amount: F32) -> None:
    sums = s.gauges.sums
    for node in range(s.nodes.end):
        percent = _lesser(_percent(s, gauge, node, amount), _FULL)
        sums[_COUNT, node] += _if_present(s, gauge, node, _ONE)
        sums[_SUM, node] += percent
        sums[_SQUARES, node] += percent * percent


@outline
def _combine(s: State, bounds: Column[I16], rounding: F32) -> None:
    rows, sums = s.rows, s.gauges.sums
    fit_weight, balanced_weight = (
        np.float32(rows.fit_weight // rows.unit),
        np.float32(rows.balanced_weight // rows.unit),
    )
    slack = np.float32(_VARIANCE_SLACK * (s.resources.balanced_count + 1))
    for node in range(s.nodes.end):
        fit = _floor(sums[_POINTS, node] / _greater(sums[_WEIGHTS, node], _ONE) + rounding + _SLACK)
        share = _ONE / _greater(sums[_COUNT, node], _ONE)
        mean = sums[_SUM, node] * share
        variance = _greater(sums[_SQUARES, node] * share - mean * mean - slack, _ZERO)
        balanced = _floor(_FULL + _SLACK - math.sqrt(variance))
        bounds[node] = np.int32(fit * fit_weight + balanced * balanced_weight)
