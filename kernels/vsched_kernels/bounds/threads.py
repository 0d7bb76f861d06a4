"""Shares the usual long pass of a cycle, that of `estimates` over all nodes, among threads.

The pass takes microseconds, less than waking a thread, so assistants spin. Each has its own part of the
nodes, which stays in its core's cache. The loop does any part that its assistant has not begun.
"""

from vsched_kernels.bounds import cpu_memory as estimates
from vsched_kernels.compiler import kernel
from vsched_kernels.compiler.intrinsics import exchange, peek
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.state import State

IDLE, READY, TAKEN, DISMISSED = range(4)
# Words between the flags of two parts, so that they share no cache line.
SPACING = 16


@kernel
def estimate(s: State) -> None:
    flags, parts = s.team.flags, s.team.assistants + 1
    for part in range(1, parts):
        exchange(flags, part * SPACING, IDLE, READY)
    _do(s, 0)
    for part in range(1, parts):
        if exchange(flags, part * SPACING, READY, IDLE):
            _do(s, part)
        while peek(flags, part * SPACING) != IDLE:
            pass


@kernel
def assist(s: State, part: int) -> None:
    flags, flag = s.team.flags, IDLE
    while flag != DISMISSED:
        flag = peek(flags, part * SPACING)
        if flag == READY and exchange(flags, part * SPACING, READY, TAKEN):
            _do(s, part)
            exchange(flags, part * SPACING, TAKEN, IDLE)


@kernel
def _do(s: State, part: int) -> None:
    blocks, parts = planes.blocks(s), s.team.assistants + 1
    estimates.of_nodes(
        s, s.rows.bounds[s.rows.current], blocks * part // parts << 6, blocks * (part + 1) // parts << 6
    )
