"""Messages and progress, which commands show on standard error."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vsched.errors import InputWarning
from vsched.report.text import printable

if TYPE_CHECKING:
    from vsched_kernels.compiler import Entry

_QUIET_SECONDS = 5  # between lines of progress where there is no terminal


def is_kubectl_plugin() -> bool:
    """Tell whether this process was started as `kubectl vsched`."""
    return Path(sys.argv[0]).stem == "kubectl-vsched"


def say(line: str) -> None:
    """Print a line on standard error, with its control characters escaped."""
    print(printable(line), file=sys.stderr, flush=True)


@contextlib.contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Yield a list that gains the text of each distinct InputWarning. Each is still shown as before."""
    texts: list[str] = []
    show = warnings.showwarning

    def record(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if issubclass(category, InputWarning) and str(message) not in texts:
            texts.append(str(message))
        show(message, category, *place, **more)

    with warnings.catch_warnings():
        warnings.showwarning = record
        yield texts


def load_kernels(entries: "Iterable[Entry[Any, Any]]") -> None:
    """Load compiled kernels. Tell the user first if some must be compiled, which takes a while."""
    entries = list(entries)
    if not all(entry.cached for entry in entries):
        say("compiling the kernels that this command needs, once; this can take a minute")
    for entry in entries:
        entry.load()


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """Show that input is being read, and then how many pods have been tried.

    Yield the callback for `schedule(progress=)`, or None where there is no terminal to draw on.
    """
    user_types_input = sys.stdin and sys.stdin.isatty() and "-" in sys.argv
    if not sys.stderr.isatty() or user_types_input:
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda done, total: bar.update(task, description="Scheduling", completed=done, total=total)


@contextlib.contextmanager
def sweep_progress(
    noun: str, doing: str = "Trying", did: str = "tried"
) -> Iterator[Callable[[int, int], None]]:
    """Show how many of a sweep's `noun` have been tried, and yield the callback that updates the count.

    A terminal gets a bar. Anything else gets a line every few seconds, so a short sweep prints none.
    """
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

        columns = f"{doing} {noun}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    counts = [0, 0]  # done, and total
    ended = threading.Event()

    def tell() -> None:
        while not ended.wait(_QUIET_SECONDS):
            say(f"{did} {counts[0]:,} of {counts[1]:,} {noun}" if counts[1] else f"preparing the {noun}")

    def note(done: int, total: int) -> None:
        counts[:] = done, total

    # A thread prints the lines, since one step of the sweep can take long.
    teller = threading.Thread(target=tell)
    teller.start()
    try:
        yield note
    finally:
        ended.set()
        teller.join()
