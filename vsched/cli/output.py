"""Chooses the format of a command's result, and opens the files that it goes to."""

import contextlib
import functools
import gzip
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast, get_args

from vsched.errors import InputError
from vsched.io.atomic import open_output

_SUFFIXES = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".csv": "csv", ".parquet": "parquet"}
# The commands' parameters that name files to read, and by flag those that name files to write.
_INPUTS = "files", "file", "config", "configs", "clusters", "templates", "types", "kubeconfig", "releases"
_OUTPUTS = {"--out": "out", "--report": "report", "--save": "save", "--config-out": "config_out"}


def sparing_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that it refuses to write over a file that it reads."""

    @functools.wraps(command)
    def checked(**given: Any) -> None:
        inputs = []
        for name in _INPUTS:
            if value := given.get(name):
                inputs += value if isinstance(value, list) else [value]
        for flag, name in _OUTPUTS.items():
            path = given.get(name)
            if path and any(_same_file(path, each) for each in inputs):
                raise InputError(
                    f"{flag} {path}: that is also an input, and would be lost; name another file"
                )
        command(**given)

    return checked


def _same_file(path: Path, other: str | Path) -> bool:
    try:
        return path.is_file() and path.samefile(other)
    except (OSError, ValueError):
        return False


def choose_format(output: str | None, out: Path | None, formats: Any) -> str:
    """Return the format of -o, or else the one that the suffix of --out implies, or else the first.

    `formats` is the Literal of the formats that the command writes.
    """
    offered: tuple[str, ...] = get_args(formats)
    suffix = Path(out.name.lower().removesuffix(".gz")).suffix if out else ""
    if suffix == ".html" and not output:
        raise InputError(f"--out {out}: it writes no HTML; commands that make a page take --report")
    chosen = output or _SUFFIXES.get(suffix) or offered[0]
    if chosen not in offered:
        raise InputError(f"--out {out}: this command writes {'|'.join(offered)}, not {chosen}")
    if chosen == "parquet" and out is None and sys.stdout.isatty():
        raise InputError("Parquet is binary: name a file with --out")
    return chosen


@contextlib.contextmanager
def open_result(path: Path | None) -> Iterator[BinaryIO]:
    """Open a file to write atomically, or standard output for None. A name ending in .gz is gzipped.

    Call this before the work starts, so that a bad path costs none.
    """
    with open_output(path) as stream:
        if path and path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                yield cast(BinaryIO, packed)
        else:
            yield stream


def open_second(
    path: Path | None, flag: str, out: Path | None
) -> contextlib.AbstractContextManager[BinaryIO | None]:
    """Open the file that a flag such as --report writes beside the result, or yield None if not given."""
    if path and out and path.resolve() == out.resolve():
        raise InputError(f"{flag} and --out name the same file")
    return open_result(path) if path else contextlib.nullcontext()


def encoded(document: object, output: str) -> bytes:
    """Encode a document as YAML if `output` is yaml, and otherwise as indented JSON."""
    import msgspec

    from vsched.io.yaml import dump_yaml

    if output == "yaml":
        return dump_yaml(msgspec.to_builtins(document))
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"
