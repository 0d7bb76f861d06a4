"""What commands tell the user on standard error."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from vsched.report.text import printable

if TYPE_CHECKING:
    from vsched_kernels.compiler import Entry


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


@contextlib.contextmanager
def open_result(path: Path | None) -> Iterator[BinaryIO]:
    """As `open_output`. A closed pipe ends the command as SIGPIPE would; Typer's status 1 is --check's."""
    from vsched.io.atomic import open_output

    try:
        with open_output(path) as stream:
            yield stream
    except BrokenPipeError:
        # Python would flush standard output at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def load_kernels(entries: "Iterable[Entry[Any, Any]]") -> None:
    entries = list(entries)
    if not all(entry.cached for entry in entries):
        say("compiling the kernels; this takes about half a minute, and later runs skip it")
    for entry in entries:
        entry.load()


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """Shows that input is being read, and then how many pods have had a turn. Only on a terminal."""
    if not sys.stderr.isatty() or (sys.stdin and sys.stdin.isatty() and "-" in sys.argv):
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda done, total: bar.update(task, description="Scheduling", completed=done, total=total)
