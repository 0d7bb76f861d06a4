"""Files, folders and standard input, each as JSON text, CSV text or Parquet."""

import codecs
import gzip
import io
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal

from vsched.errors import InputError
from vsched.io.yaml import yaml_to_json

SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv", ".parquet")
MAX_FILE_BYTES = 8 << 30
MAX_DECOMPRESSED_BYTES = 8 << 30  # a dump of about 800,000 real pods
# Past this size, gzip data may expand only so many times. Dumps reach about 100, and a run of one byte 1,000.
MAX_EXPANSION, _ANY_EXPANSION_BYTES = 400, 256 << 20

_BLOCK = 1 << 22
_GZIP_MAGIC = b"\x1f\x8b"
_JSON_START = re.compile(rb"[ \t\r\n]*[{\[]")
# A first line of words with separators between them, which is no manifest.
_CSV_START = re.compile(rb'\s*(?:sep=.|"?\w[\w ./-]{0,200}"?[,;\t][^\n]*)\r?\n')


@dataclass(frozen=True)
class Source:
    """In the format "json", UTF-8 text of any number of JSON values, with whitespace between them.

    Text that starts like JSON is not parsed here. It may yet be malformed, or be YAML in flow style.
    """

    name: str
    data: bytes = field(repr=False)
    format: Literal["json", "csv", "parquet"] = "json"


def read_sources(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Read a file, the manifests under a folder in sorted order, or standard input for "-".

    Compression, encoding and format are told from the content. Names that start with a dot are passed over
    in a folder: `.git` holds no manifests, and a mounted ConfigMap has each file twice.
    """
    name = os.fspath(path)
    try:
        if name == "-":
            yield _source("standard input", _drain("standard input", sys.stdin.buffer))
        elif os.path.isdir(name):
            files = list(_manifests(Path(name), set()))
            if not files:
                raise InputError(f"{name}: the folder has no {', '.join(SUFFIXES)} files")
            for file in files:
                yield _source(str(file), _read(file))
        else:
            yield _source(name, _read(name))
    except OSError as error:
        raise InputError(f"{error.filename or name}: cannot read: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{name}: too large for the memory that is available") from None


def _manifests(folder: Path, visited: set[Path]) -> Iterator[Path]:
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            if entry.resolve() not in visited:
                yield from _manifests(entry, visited)
        elif entry.name.lower().removesuffix(".gz").endswith(SUFFIXES):
            yield entry


def _read(path: str | Path) -> bytes:
    # Unbuffered, and past any byte order mark, so that the text is allocated once.
    with open(path, "rb", buffering=0) as stream:
        status = os.fstat(stream.fileno())
        if not stat.S_ISREG(status.st_mode):
            return _drain(str(path), stream)
        _check_size(str(path), status.st_size)
        _skip_mark(stream)
        return stream.readall()


def _drain(name: str, stream: BinaryIO) -> bytes:
    text = io.BytesIO()
    while block := stream.read(_BLOCK):
        _check_size(name, text.tell() + text.write(block))
    return text.getvalue()


def _check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name}: larger than {MAX_FILE_BYTES / 2**30:g} GiB; split it into several files")


def _skip_mark(stream: BinaryIO | gzip.GzipFile) -> None:
    start = stream.tell()
    if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        stream.seek(start)


def _source(name: str, data: bytes) -> Source:
    if data.startswith(_GZIP_MAGIC):
        data = _decompress(name, data)
    if data.startswith(b"PAR1"):
        return Source(name, data, "parquet")
    if data.startswith(b"PK\3\4"):
        raise InputError(f"{name}: a zip archive or a workbook; unpack it, or save the sheet as CSV")
    suffix = os.path.splitext(name.lower().removesuffix(".gz"))[1]
    data = _to_utf8(name, data, table=suffix in (".csv", ".tsv"))
    if suffix in (".csv", ".tsv") or (suffix not in SUFFIXES and _CSV_START.match(data)):
        return Source(name, data, "csv")
    return Source(name, data if _JSON_START.match(data) else yaml_to_json(data, name))


def _decompress(name: str, data: bytes) -> bytes:
    text, packed = io.BytesIO(), io.BytesIO(data)
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            _skip_mark(stream)
            while block := stream.read(_BLOCK):
                text.write(block)
                if text.tell() > MAX_DECOMPRESSED_BYTES:
                    limit = f"{MAX_DECOMPRESSED_BYTES / 2**30:g} GiB"
                    raise InputError(f"{name}: expands to more than {limit}; split it into several files")
                if text.tell() > max(_ANY_EXPANSION_BYTES, MAX_EXPANSION * packed.tell()):
                    raise InputError(f"{name}: expands more than {MAX_EXPANSION} times; decompress it first")
    except EOFError:
        raise InputError(f"{name}: the gzip data is truncated") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is damaged: {error}") from None
    return text.getvalue()


def _to_utf8(name: str, data: bytes, table: bool) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # what `>` writes in Windows PowerShell
        try:
            data = data.decode("utf-16").encode()
        except UnicodeDecodeError as error:
            raise InputError(f"{name}: not valid UTF-16: {error.reason}") from None
    data = data.removeprefix(codecs.BOM_UTF8)
    if data.find(b"\0", 0, _BLOCK) >= 0:
        raise InputError(f"{name}: a binary file, not JSON, YAML, CSV or Parquet")
    if not data.isascii():
        try:
            _check_utf8(name, data)
        except InputError:
            if not table:
                raise
            # Excel saves in a code page. All that is read of a table is ASCII, which they share.
            return data.decode("cp1252", "replace").encode()
    return data


def _check_utf8(name: str, data: bytes) -> None:
    start = 0
    while start < len(data):
        end = start + _BLOCK
        try:
            start += codecs.utf_8_decode(data[start:end], "strict", end >= len(data))[1]
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, start + error.start) + 1
            raise InputError(f"{name}: line {line}: not valid UTF-8") from None
