"""Imports the writers of results, and with them Polars, on a second core while the kernels decide."""

import contextlib
import importlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from vsched.cli.terminal import let_interrupts_end_waits

Progress = Callable[[int, int], None]

# A smaller cluster is decided sooner than Polars is imported, and would only compete with that for the GIL.
_LEAST_PODS = 100_000


def import_writers() -> None:
    """Import what writes the result of `vsched schedule`."""
    for name in ("vsched.engine.frames", "vsched.report.formats", "vsched.report.table"):
        importlib.import_module(name)
    let_interrupts_end_waits()


@contextlib.contextmanager
def importing_writers(pods: int, progress: Progress | None) -> Iterator[Progress | None]:
    """Have the writers imported by the end of the block. Yield the `progress` to schedule with in it.

    The first report of progress starts the import, since from then on the kernels run without the GIL.
    """
    imports: list[Future[None]] = []
    with ThreadPoolExecutor(1) as thread:

        def report(done: int, total: int) -> None:
            if not imports:
                imports.append(thread.submit(import_writers))
            if progress:
                progress(done, total)

        yield report if pods >= _LEAST_PODS and _cores() > 1 else progress
    if imports:
        imports[0].result()  # which raises what the import did
    else:
        import_writers()


def _cores() -> int:
    """Count the cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
