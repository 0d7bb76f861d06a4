"""RequestedToCapacityRatio's part of the estimates. Its shape can be anything, so the score is looked up.

A resource's step is twice its utilization in whole percent, or one more if that may be the next percent.
A profile's table has the highest score that each pair of steps, of CPU and memory, can stand for.
"""

from vsched_kernels.compiler import Byte, Column, inline, outline
from vsched_kernels.plugins.noderesourcesfit import mean, shaped
from vsched_kernels.state import State

STEPS = 201
# The last item says whether the table has been filled.
TABLE_SIZE = STEPS * STEPS + 1


@outline
def fill(s: State, cpu_weight: int, memory_weight: int) -> None:
    table = s.rows.ratios[s.cycle.profile]
    if table[TABLE_SIZE - 1]:
        return
    for cpu in range(101):
        for memory in range(101):
            score = _score(s, cpu, cpu_weight, memory, memory_weight)
            for first in _steps(cpu):
                for second in _steps(memory):
                    table[first * STEPS + second] = max(table[first * STEPS + second], score)
    table[TABLE_SIZE - 1] = True


@outline
def fill_steps(s: State, scores: Column[Byte]) -> None:
    """For one resource, the score at each step that raises a mean the most. A mean leaves out a 0."""
    for step in range(STEPS):
        low, high = shaped(s, step // 2, 1)[0], shaped(s, (step + 1) // 2, 1)[0]
        scores[step] = max(low, high) if (low == 0) == (high == 0) else 100


@inline
def _steps(utilization: int) -> range:
    return range(max(2 * utilization - 1, 0), min(2 * utilization + 2, STEPS))


@inline
def _score(s: State, cpu: int, cpu_weight: int, memory: int, memory_weight: int) -> int:
    first, second = shaped(s, cpu, cpu_weight), shaped(s, memory, memory_weight)
    return mean(s, first[0] * first[1] + second[0] * second[1], first[1] + second[1])
