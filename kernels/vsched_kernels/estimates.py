"""A quick upper bound on the two resource scores, in float32, eight or more nodes to an instruction.

It covers LeastAllocated, MostAllocated and BalancedAllocation over CPU and memory. It is almost always the
exact score, but no decision rests on that: the leading node is always scored exactly.
"""

import numpy as np

from vsched_kernels import planes
from vsched_kernels.compiler import F32, I16, Column, inline, kernel, outline
from vsched_kernels.profiles import LEAST_ALLOCATED, REQUESTED_TO_CAPACITY_RATIO
from vsched_kernels.state import WITHOUT_CPU_OR_MEMORY, State
from vsched_kernels.tables import CPU, MEMORY

# Rows of `Rows.percent`, each for CPU and then memory: of one unit, in use as scored, and really in use.
UNIT, NONZERO, REQUESTED = 0, 2, 4
PERCENT_ROWS = 6
# Items of `Rows.terms`.
FIT_AMOUNT, BALANCED_AMOUNT, SHARE, SIGN, OFFSET, FIT_WEIGHT, BALANCED_WEIGHT = 0, 2, 4, 6, 7, 8, 9
TERMS = 10

# Several times the rounding error of a percentage in float32, which is below 4e-5.
_SLACK = np.float32(2e-4)
_HALF, _HUNDRED = np.float32(0.5), np.float32(100)


@kernel
def track(s: State, node: int) -> None:
    """Bring a node's percentages up to date."""
    resources, percent = s.resources, s.rows.percent
    for resource in range(MEMORY + 1):
        allocatable = resources.allocatable[resource, node]
        unit = 100.0 / allocatable if allocatable else 0.0
        percent[UNIT + resource, node] = unit
        percent[NONZERO + resource, node] = unit * resources.nonzero[resource, node]
        percent[REQUESTED + resource, node] = unit * (allocatable - resources.free[resource, node])


@kernel
def prepare(s: State) -> bool:
    """Whether the cycle's scores can be estimated."""
    rows, resources, terms = s.rows, s.resources, s.rows.terms
    strategy = s.profiles.profiles[s.cycle.profile].fit_strategy
    terms[:] = 0
    if rows.fit_weight:
        weights = 0
        for scored in resources.fit[: resources.fit_count]:
            if (
                scored.resource > MEMORY
                or terms[SHARE + scored.resource]
                or strategy == REQUESTED_TO_CAPACITY_RATIO
            ):
                return False
            terms[FIT_AMOUNT + scored.resource], terms[SHARE + scored.resource] = scored.amount, scored.weight
            weights += scored.weight
        terms[SHARE + CPU] /= max(weights, 1)
        terms[SHARE + MEMORY] /= max(weights, 1)
        terms[SIGN], terms[OFFSET] = (
            (-1.0, 100.0 + _SLACK) if strategy == LEAST_ALLOCATED else (1.0, 0.0 + _SLACK)
        )
    if rows.balanced_weight:
        first, second = resources.balanced[0], resources.balanced[1]
        if resources.balanced_count != 2 or first.resource + second.resource != CPU + MEMORY:
            return False
        terms[BALANCED_AMOUNT + first.resource] = first.amount
        terms[BALANCED_AMOUNT + second.resource] = second.amount
    terms[FIT_WEIGHT], terms[BALANCED_WEIGHT] = (
        rows.fit_weight // rows.unit,
        rows.balanced_weight // rows.unit,
    )
    return True


@inline
def covers(s: State, node: int) -> bool:
    return s.rows.estimable != 0 and not planes.has(s, WITHOUT_CPU_OR_MEMORY, node)


@inline
def _capped(percent: F32) -> F32:
    return percent if percent < _HUNDRED else _HUNDRED


@inline
def of_node(s: State, node: int) -> I16:
    percent, terms = s.rows.percent, s.rows.terms
    cpu_unit, memory_unit = percent[UNIT + CPU, node], percent[UNIT + MEMORY, node]
    cpu = _capped(percent[NONZERO + CPU, node] + terms[FIT_AMOUNT + CPU] * cpu_unit)
    memory = _capped(percent[NONZERO + MEMORY, node] + terms[FIT_AMOUNT + MEMORY] * memory_unit)
    cpu = np.floor(terms[OFFSET] + terms[SIGN] * cpu)
    memory = np.floor(terms[OFFSET] + terms[SIGN] * memory)
    fit = np.floor(cpu * terms[SHARE + CPU] + memory * terms[SHARE + MEMORY] + _SLACK)
    cpu = _capped(percent[REQUESTED + CPU, node] + terms[BALANCED_AMOUNT + CPU] * cpu_unit)
    memory = _capped(percent[REQUESTED + MEMORY, node] + terms[BALANCED_AMOUNT + MEMORY] * memory_unit)
    balanced = np.floor(_HUNDRED + _SLACK - _HALF * abs(cpu - memory))
    return np.int32(fit * terms[FIT_WEIGHT] + balanced * terms[BALANCED_WEIGHT])  # type: ignore[return-value]


@outline
def of_all_nodes(s: State, bounds: Column[I16]) -> None:
    for node in range(len(bounds)):
        bounds[node] = of_node(s, node)
