"""Files, folders and standard input, each as JSON text."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from vsched.errors import InputError
from vsched.io.yaml import yaml_to_json

SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
MAX_DECOMPRESSED_BYTES = 8 << 30  # a dump of about 800,000 real pods

_BLOCK = 1 << 22
_GZIP_MAGIC = b"\x1f\x8b"
_JSON_START = re.compile(rb"[ \t\r\n]*[{\[]")


@dataclass(frozen=True)
class Source:
    """UTF-8 text of any number of JSON values, with whitespace between them.

    Text that starts like JSON is not parsed here. It may yet be malformed, or be YAML in flow style.
    """

    name: str
    data: bytes = field(repr=False)


def read_sources(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Read a file, the manifests under a folder in sorted order, or standard input for "-".

    Compression, encoding and format are told from the content. Names that start with a dot are passed over
    in a folder: `.git` holds no manifests, and a mounted ConfigMap has each file twice.
    """
    name = os.fspath(path)
    try:
        if name == "-":
            yield _source("standard input", sys.stdin.buffer.read())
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
        if stream.seekable():
            _skip_mark(stream)
        return stream.readall()


def _skip_mark(stream: BinaryIO | gzip.GzipFile) -> None:
    start = stream.tell()
    if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        stream.seek(start)


def _source(name: str, data: bytes) -> Source:
    if data.startswith(_GZIP_MAGIC):
        data = _decompress(name, data)
    data = _to_utf8(name, data)
    return Source(name, data if _JSON_START.match(data) else yaml_to_json(data, name))


def _decompress(name: str, data: bytes) -> bytes:
    text = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            _skip_mark(stream)
            while block := stream.read(_BLOCK):
                text.write(block)
                if text.tell() > MAX_DECOMPRESSED_BYTES:
                    limit = f"{MAX_DECOMPRESSED_BYTES / 2**30:g} GiB"
                    raise InputError(f"{name}: expands to more than {limit}; decompress it first")
    except EOFError:
        raise InputError(f"{name}: the gzip data is truncated") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is damaged: {error}") from None
    return text.getvalue()


def _to_utf8(name: str, data: bytes) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # what `>` writes in Windows PowerShell
        try:
            data = data.decode("utf-16").encode()
        except UnicodeDecodeError as error:
            raise InputError(f"{name}: not valid UTF-16: {error.reason}") from None
    data = data.removeprefix(codecs.BOM_UTF8)
    if data.find(b"\0", 0, _BLOCK) >= 0:
        raise InputError(f"{name}: a binary file, not JSON or YAML")
    if not data.isascii():
        _check_utf8(name, data)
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
