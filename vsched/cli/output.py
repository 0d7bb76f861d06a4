"""Where a command's result goes, and in which format."""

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
# The parameters of commands that name files.
_INPUTS = "files", "file", "config", "configs", "clusters", "templates", "types", "kubeconfig"
_OUTPUTS = {"--out": "out", "--report": "report", "--config-out": "config_out"}


def sparing_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Makes a command refuse to write over a file that it reads."""

    @functools.wraps(command)
    def checked(**given: Any) -> None:
        values = [given.get(name) for name in _INPUTS]
        read = [each for value in values if value for each in (value if isinstance(value, list) else [value])]
        for flag, name in _OUTPUTS.items():
            if (path := given.get(name)) and any(_same_file(path, each) for each in read):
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
    """That of -o, or else the one that the suffix of --out says, or else the first of a Literal's formats."""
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
