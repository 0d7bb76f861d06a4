"""What the what-if commands share: how they start, and how they write an answer."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from vsched.cli.inputs import reading
from vsched.cli.options import Formats
from vsched.cli.output import choose_format, encoded, open_result, open_second
from vsched.cli.terminal import load_kernels, recorded_warnings

if TYPE_CHECKING:
    from vsched.cluster.cluster import Cluster
    from vsched.report.sections import Section
    from vsched.report.webpage import Page

T = TypeVar("T")


@dataclass(frozen=True)
class AnswerWriter:
    """Writes a command's answer to the files that its flags name."""

    stream: BinaryIO  # standard output, or the file of --out
    output: str  # the format: table, json or yaml
    all_rows: bool
    report: BinaryIO | None  # the file of --report
    warnings: Sequence[str]  # those of the run so far

    def write(
        self,
        found: T,
        clusters: "Sequence[Cluster]",
        sections: "Callable[[T], Sequence[Section]]",
        document: Callable[[T], dict[str, Any]],
        page: "Callable[[], Page]",
    ) -> None:
        """Write the answer, and its page if asked. Only the functions that the flags need are called."""
        from vsched.report.formats import with_version, with_warnings
        from vsched.report.sections import Section, write_sections
        from vsched.report.text import version_sentence

        features = [cluster.catalog.features for cluster in clusters]
        sentences = dict.fromkeys(version_sentence(each.version, each.version_source) for each in features)
        release = Section(" ".join(sentences))
        if self.report:
            own = page()
            self.report.write(own._replace(sections=[*own.sections, release]).render(self.warnings))
        if self.output == "table":
            write_sections([*sections(found), release], self.stream, self.all_rows)
        else:
            self.stream.write(
                encoded(with_warnings(with_version(document(found), features), self.warnings), self.output)
            )


@contextlib.contextmanager
def open_answer(
    output: str | None, out: Path | None, all_rows: bool, report: Path | None
) -> Iterator[AnswerWriter]:
    """Open the outputs of a what-if command, before any work is done, and yield their writer."""
    chosen = choose_format(output, out, Formats)
    with (
        open_result(out) as stream,
        open_second(report, "--report", out) as page,
        reading(),
        recorded_warnings() as warnings,
    ):
        yield AnswerWriter(stream, chosen, all_rows, page, warnings)


def load_whatif_kernels() -> None:
    """Load the kernels that questions use, and tell the user if they must be compiled first."""
    from vsched_kernels import entries

    load_kernels((*entries.SCHEDULING, *entries.SIMULATING))


def load_replay_kernels() -> None:
    """Do the same for the kernels of a replay."""
    from vsched.whatif.replay.results import ENTRIES

    load_kernels(ENTRIES)
