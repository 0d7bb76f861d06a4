"""What the what-if commands share: how they start, and how they write an answer."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from vsched.cli.inputs import reading
from vsched.cli.options import Formats
from vsched.cli.output import choose_format, encoded, open_result, open_second
from vsched.cli.terminal import load_kernels

if TYPE_CHECKING:
    from vsched.report.sections import Section

T = TypeVar("T")


@dataclass(frozen=True)
class Answer:
    stream: BinaryIO
    output: str
    all_rows: bool
    report: BinaryIO | None

    def write(
        self,
        found: T,
        sections: "Callable[[T], Sequence[Section]]",
        document: Callable[[T], dict[str, Any]],
        page: Callable[[], bytes],
    ) -> None:
        from vsched.report.sections import write_sections

        if self.report:
            self.report.write(page())
        if self.output == "table":
            write_sections(sections(found), self.stream, self.all_rows)
        else:
            self.stream.write(encoded(document(found), self.output))


@contextlib.contextmanager
def answering(output: str | None, out: Path | None, all_rows: bool, report: Path | None) -> Iterator[Answer]:
    chosen = choose_format(output, out, Formats)
    with open_result(out) as stream, open_second(report, "--report", out) as page, reading():
        yield Answer(stream, chosen, all_rows, page)


def load_whatif_kernels() -> None:
    from vsched_kernels import entries

    load_kernels((*entries.SCHEDULING, entries.undo, entries.backfill, entries.retaint_nodes))
