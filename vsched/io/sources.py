"""Read files, folders and standard input, and tell their formats apart."""

import contextlib
import gzip
import io
import itertools
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal

from vsched.errors import InputError
from vsched.io.encoding import to_utf8
from vsched.io.yaml import yaml_to_json

SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv", ".parquet", ".swf")
MAX_FILE_BYTES = 8 << 30
MAX_DECOMPRESSED_BYTES = 8 << 30  # a dump of about 800,000 real pods
# How many times gzip data may expand. Dumps reach about 100, and a run of one byte 1,000.
MAX_EXPANSION = 400
_ANY_EXPANSION_BYTES = 256 << 20  # up to this size, MAX_EXPANSION does not apply

_BLOCK = 1 << 16  # small, so that a block stays in the processor's cache while it is decoded
_STANDARD_INPUT = "standard input"
_TABLE_SUFFIXES = (".csv", ".tsv")
_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
_ZIP_MAGIC = b"PK\3\4"
_JSON_START = re.compile(rb"[ \t\r\n]*[{\[]")
# Comments, and then a line of numbers.
_SWF_START = re.compile(rb"(?:\s*+;[^\n]*+)*+\s*+(?:-?[0-9.]++[ \t]++){17}-?[0-9]")
# A first line that no manifest has.
_CSV_START = re.compile(
    rb"""\s*+ (?: sep=.                                # Excel's name for the separator
                | "?\w[\w ./-]{0,200}"? [;\t] [^\n]*   # words before a semicolon or a tab
                | [^\n:#{\[]{0,203} , [^\n]*           # a comma before any of YAML's punctuation
              ) \r?\n""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Source:
    """The content of one file, ready for the reader of its format.

    In the format "json", `data` is UTF-8 text of any number of JSON values, with whitespace between them.
    YAML has been converted to that. Text that starts like JSON is not parsed here: it may yet be malformed,
    or be YAML in flow style.
    """

    name: str  # for messages
    data: bytes = field(repr=False)
    format: Literal["json", "csv", "parquet", "swf"] = "json"


def read_sources(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Read a file, the manifests under a folder in sorted order, or standard input for "-".

    Compression, encoding and format are told from the content.
    """
    name = os.fspath(path)
    with _reading(name):
        if name == "-":
            yield as_source(_STANDARD_INPUT, _content(_STANDARD_INPUT, sys.stdin.buffer))
        elif os.path.isdir(name):
            for file in folder_files(name):
                yield as_source(file, read_file(file))
        else:
            yield as_source(name, read_file(name))


def folder_files(folder: str) -> list[str]:
    """Return the files under a folder that have a known suffix, in sorted order, or raise InputError.

    Names that start with a dot are left out: `.git` holds no manifests, and a mounted ConfigMap has each file
    twice.
    """
    with _reading(folder):
        files = list(map(str, _manifests(Path(folder), set())))
    if not files:
        raise InputError(f"{folder}: the folder has no {', '.join(SUFFIXES)} files")
    return files


def read_file(name: str) -> bytes:
    """Return a file's content, decompressed: Parquet as it is, and anything else as UTF-8 text."""
    with _reading(name), open(name, "rb") as stream:
        status = os.fstat(stream.fileno())
        if stat.S_ISREG(status.st_mode):
            _check_size(name, status.st_size)
        return _content(name, stream)


def as_source(name: str, content: bytes) -> Source:
    """Tell the format of what `read_file` returned, and convert it to JSON if it is YAML."""
    if content.startswith(_PARQUET_MAGIC):
        return Source(name, content, "parquet")
    suffix = _suffix(name)
    if suffix == ".swf" or (suffix not in SUFFIXES and _SWF_START.match(content)):
        return Source(name, content, "swf")
    if suffix in _TABLE_SUFFIXES or (suffix not in SUFFIXES and _CSV_START.match(content)):
        return Source(name, content, "csv")
    return Source(name, content if _JSON_START.match(content) else yaml_to_json(content, name))


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    """Turn the system's errors into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or name}: cannot read: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{name}: too large for the memory that is available") from None


def _manifests(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the files under a folder that have a known suffix. `visited` stops a loop of symbolic links."""
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            if entry.resolve() not in visited:
                yield from _manifests(entry, visited)
        elif _suffix(entry.name) in SUFFIXES:
            yield entry


def _suffix(name: str) -> str:
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]


def _content(name: str, stream: BinaryIO) -> bytes:
    """Read a stream to its end, and return what `read_file` would."""
    start, blocks = _peek(_blocks(name, stream))
    if start.startswith(_GZIP_MAGIC):
        start, blocks = _peek(_decompress(name, _join(blocks)))
    if start.startswith(_PARQUET_MAGIC):
        return _join(blocks)
    if start.startswith(_ZIP_MAGIC):
        raise InputError(f"{name}: a zip archive or a workbook; unpack it, or save the sheet as CSV")
    return to_utf8(name, blocks, table=_suffix(name) in (*_TABLE_SUFFIXES, ".swf"))


def _blocks(name: str, stream: BinaryIO) -> Iterator[bytes]:
    """Yield a stream's bytes in blocks, and stop with an error once there are too many."""
    size = 0
    while block := stream.read(_BLOCK):
        size += len(block)
        _check_size(name, size)
        yield block


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Return the first block, and an iterator that still yields it."""
    first = next(blocks, b"")
    return first, itertools.chain([first], blocks)


def _join(blocks: Iterable[bytes]) -> bytes:
    """Concatenate blocks without holding them all beside the result, as `bytes.join` would."""
    joined = io.BytesIO()
    joined.writelines(blocks)
    return joined.getvalue()


def _check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name}: larger than {MAX_FILE_BYTES / 2**30:g} GiB; split it into several files")


def _decompress(name: str, data: bytes) -> Iterator[bytes]:
    """Yield what gzip data expands to, in blocks, and stop with an error if that is implausibly much."""
    packed = io.BytesIO(data)
    size = 0
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            while block := stream.read(_BLOCK):
                size += len(block)
                if size > MAX_DECOMPRESSED_BYTES:
                    limit = f"{MAX_DECOMPRESSED_BYTES / 2**30:g} GiB"
                    raise InputError(f"{name}: expands to more than {limit}; split it into several files")
                if size > max(_ANY_EXPANSION_BYTES, MAX_EXPANSION * packed.tell()):
                    raise InputError(f"{name}: expands more than {MAX_EXPANSION} times; decompress it first")
                yield block
    except EOFError:
        raise InputError(f"{name}: the gzip data is truncated") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is damaged: {error}") from None
