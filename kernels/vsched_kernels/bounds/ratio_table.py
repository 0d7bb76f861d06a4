"""Bounds the score of RequestedToCapacityRatio by looking it up, since its curve can rise and fall at will.

The score goes by whole percent used, which the bounds know only to within a rounding error. So they look it
up by a step: step 2n means n percent for sure, and step 2n + 1 means either n or n + 1. Two tables hold the
highest score that steps can stand for: `fill` makes that of `cpu_memory.py`, and `fill_step_scores` that of
`any_resources.py`.
"""

from vsched_kernels.compiler import Byte, Column, inline, outline
from vsched_kernels.plugins.noderesourcesfit import curve_score, weighted_mean
from vsched_kernels.state import State

STEPS = 201
# A profile's table has an item for each pair of steps. One more says whether the table has been filled.
TABLE_SIZE = STEPS * STEPS + 1


@outline
def fill(s: State, cpu_weight: int, memory_weight: int) -> None:
    """Fill the profile's table, once, with the highest score for each pair of a CPU and a memory step."""
    table = s.cpu_memory_bounds.ratio_tables[s.cycle.profile]
    if table[TABLE_SIZE - 1]:
        return
    for cpu_percent in range(101):
        for memory_percent in range(101):
            score = _score(s, cpu_percent, cpu_weight, memory_percent, memory_weight)
            for cpu_step in _steps_that_cover(cpu_percent):
                for memory_step in _steps_that_cover(memory_percent):
                    position = cpu_step * STEPS + memory_step
                    table[position] = max(table[position], score)
    table[TABLE_SIZE - 1] = True


@outline
def fill_step_scores(s: State, scores: Column[Byte]) -> None:
    """Fill `scores`, for one resource, with the score at each step that raises a weighted mean the most.

    A resource that scores 0 is left out of the mean, which can raise it more than a low score does. So a
    step that may or may not score 0 gets 100.
    """
    for step in range(STEPS):
        lower, upper = curve_score(s, step // 2), curve_score(s, (step + 1) // 2)
        scores[step] = max(lower, upper) if (lower == 0) == (upper == 0) else 100


@inline
def _steps_that_cover(percent: int) -> range:
    """Return the steps that can stand for a whole percent."""
    return range(max(2 * percent - 1, 0), min(2 * percent + 2, STEPS))


@inline
def _score(s: State, cpu_percent: int, cpu_weight: int, memory_percent: int, memory_weight: int) -> int:
    """Return the exact score of a node with so much of its CPU and its memory in use."""
    cpu, memory = curve_score(s, cpu_percent), curve_score(s, memory_percent)
    weights = (cpu_weight if cpu else 0) + (memory_weight if memory else 0)
    return weighted_mean(s, cpu * cpu_weight + memory * memory_weight, weights)
