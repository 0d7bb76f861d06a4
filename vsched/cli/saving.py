"""The flag --save, which writes the cluster that an answer leaves."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from vsched.cli.output import encoded, open_second
from vsched.errors import InputError

if TYPE_CHECKING:
    from vsched.cluster.saving.resulting import ResultingCluster


class Answer(Protocol):
    """An answer that leaves a cluster."""

    @property
    def resulting(self) -> "ResultingCluster": ...


@contextlib.contextmanager
def open_saved(
    path: Path | None, out: Path | None, report: Path | None
) -> Iterator[Callable[[Answer], None]]:
    """Open the file of --save before any work is done, and yield what writes an answer's cluster to it."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix if path else ""
    if suffix in (".csv", ".tsv", ".html") or str(path) == "-":
        raise InputError(f"--save {path}: name a file for JSON, YAML or Parquet")
    if path and report and path.resolve() == report.resolve():
        raise InputError("--save and --report name the same file")
    with open_second(path, "--save", out) as stream:

        def write(answer: Answer) -> None:
            if stream:
                stream.write(_encode(answer.resulting, suffix))

        yield write


def _encode(resulting: "ResultingCluster", suffix: str) -> bytes:
    import msgspec

    if suffix == ".parquet":
        return resulting.snapshot()
    dump = resulting.dump()
    return encoded(msgspec.json.decode(dump), "yaml") if suffix in (".yaml", ".yml") else dump
