"""Where a command's result goes, and in which format."""

import contextlib
import gzip
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast, get_args

from vsched.errors import InputError
from vsched.io.atomic import open_output

_SUFFIXES = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".csv": "csv", ".parquet": "parquet"}


def choose_format(output: str | None, out: Path | None, formats: Any) -> str:
    """That of -o, or else the one that the suffix of --out says, or else the first of a Literal's formats."""
    offered: tuple[str, ...] = get_args(formats)
    implied = _SUFFIXES.get(Path(out.name.lower().removesuffix(".gz")).suffix) if out else None
    chosen = output or implied or offered[0]
    if chosen not in offered:
        raise InputError(f"--out {out}: this command writes {'|'.join(offered)}, not {chosen}")
    if chosen == "parquet" and out is None and sys.stdout.isatty():
        raise InputError("Parquet is binary: name a file with --out")
    return chosen


@contextlib.contextmanager
def open_result(path: Path | None) -> Iterator[BinaryIO]:
    """As `open_output`, gzipped if the name says so. Open it first, so that a bad path costs no work."""
    with open_output(path) as stream:
        if path and path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                yield cast(BinaryIO, packed)
        else:
            yield stream


def open_second(
    path: Path | None, flag: str, out: Path | None
) -> contextlib.AbstractContextManager[BinaryIO | None]:
    """The file of a flag that writes one beside the result, if it is given."""
    if path and out and path.resolve() == out.resolve():
        raise InputError(f"{flag} and --out name the same file")
    return open_result(path) if path else contextlib.nullcontext()


def encoded(document: object, output: str) -> bytes:
    """As JSON or YAML."""
    import msgspec

    from vsched.io.yaml import dump_yaml

    if output == "yaml":
        return dump_yaml(msgspec.to_builtins(document))
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"
