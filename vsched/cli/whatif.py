"""What the what-if commands share: their flags, and how they write an answer."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, TypeVar

import typer

from vsched.cli.inputs import reading
from vsched.cli.terminal import load_kernels, open_result, say
from vsched.errors import InputError

if TYPE_CHECKING:
    from vsched.report.sections import Section

T = TypeVar("T")

_QUIET_SECONDS = 5  # between lines of progress where there is no terminal


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


Output = Annotated[
    Format | None, typer.Option("--output", "-o", help="By default what the suffix of --out says, or table.")
]
AllRows = Annotated[bool, typer.Option("--all", help="List every row of the tables, however many.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts. It needs no network.")
]
Threads = Annotated[
    int | None, typer.Option(min=1, help="Threads to use; by default, all cores. The result is the same.")
]
Dask = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]


class Answer:
    def __init__(self, stream: BinaryIO, output: Format, all_rows: bool, page: BinaryIO | None) -> None:
        self._stream, self._output, self._all_rows, self._page = stream, output, all_rows, page

    def write(
        self,
        found: T,
        sections: "Callable[[T], Sequence[Section]]",
        document: Callable[[T], dict[str, Any]],
        page: Callable[[], bytes],
    ) -> None:
        import msgspec

        from vsched.io.yaml import dump_yaml
        from vsched.report.sections import write_sections

        if self._page:
            self._page.write(page())
        if self._output is Format.TABLE:
            write_sections(sections(found), self._stream, self._all_rows)
        elif self._output is Format.YAML:
            self._stream.write(dump_yaml(document(found)))
        else:
            self._stream.write(msgspec.json.format(msgspec.json.encode(document(found))) + b"\n")


@contextlib.contextmanager
def answering(
    output: Format | None, out: Path | None, all_rows: bool, report: Path | None
) -> Iterator[Answer]:
    """Opens the outputs first, so that a bad path shows before the work is done."""
    suffix = out.suffix.lower().lstrip(".").replace("yml", "yaml") if out else ""
    if output is None and suffix in ("csv", "parquet"):
        raise InputError(f"{out}: this command writes a table, JSON or YAML")
    output = output or (Format(suffix) if suffix in tuple(Format) else Format.TABLE)
    with open_result(out) as stream, open_report(report, out) as page, reading():
        yield Answer(stream, output, all_rows, page)


def open_report(report: Path | None, out: Path | None) -> contextlib.AbstractContextManager[BinaryIO | None]:
    if report and out and report.resolve() == out.resolve():
        raise InputError("--report and --out name the same file")
    return open_result(report) if report else contextlib.nullcontext()


def load_whatif_kernels() -> None:
    from vsched_kernels import entries

    load_kernels((*entries.SCHEDULING, entries.undo, entries.backfill, entries.retaint_nodes))


@contextlib.contextmanager
def sweep_progress(noun: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal. Elsewhere a line now and then, so that a short sweep prints none."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

        columns = f"Trying {noun}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    counts, ended = [0, 0], threading.Event()

    def tell() -> None:
        while not ended.wait(_QUIET_SECONDS):
            say(f"tried {counts[0]:,} of {counts[1]:,} {noun}")

    def note(done: int, total: int) -> None:
        counts[:] = done, total

    # On a clock of its own, since one step can be long.
    (teller := threading.Thread(target=tell)).start()
    try:
        yield note
    finally:
        ended.set()
        teller.join()
