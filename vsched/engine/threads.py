"""Lends the loop more threads."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from vsched.engine import memory
from vsched_kernels import entries
from vsched_kernels.bounds import threads as team
from vsched_kernels.state import State

# With a smaller part, handing it over costs about what it saves.
NODES_PER_THREAD = 100_000


@contextlib.contextmanager
def assisted(s: State, threads: int) -> Iterator[None]:
    """No array of the state may be replaced meanwhile. Each assistant keeps a core busy."""
    wanted = min(threads, s.nodes.end // NODES_PER_THREAD)
    parts = range(1, wanted if wanted < 2 else min(wanted, os.cpu_count() or 1))
    if not parts:
        yield
        return
    entries.assist.load()
    memory.renew(s.team, "flags", parts.stop * team.SPACING)
    s.team.assistants = len(parts)
    with ThreadPoolExecutor(len(parts)) as pool:
        try:
            assistants = [pool.submit(_assist, s, part) for part in parts]
            yield
        finally:
            s.team.assistants, s.team.flags[:] = 0, team.DISMISSED
    for assistant in assistants:
        assistant.result()


def _assist(s: State, part: int) -> None:
    try:
        entries.assist(s, part)
    finally:
        # After a failure, the loop would wait for this part for ever.
        s.team.flags[part * team.SPACING] = team.IDLE
