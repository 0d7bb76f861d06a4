"""Lends the loop more threads."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from vsched.engine import memory
from vsched_kernels import entries, team
from vsched_kernels.state import State

# With a smaller part, handing it over costs about what it saves.
NODES_PER_THREAD = 10_000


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
            for part in parts:
                pool.submit(entries.assist, s, part)
            yield
        finally:
            s.team.assistants, s.team.flags[:] = 0, team.DISMISSED
