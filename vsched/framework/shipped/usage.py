"""Read the CPU and memory that nodes have been measured to use, for LoadAware."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from vsched.framework import quantity
from vsched.io.sources import as_source, read_file

RESOURCES = ("cpu", "memory")

Sample = tuple[Any, Any, Any]  # a node's name, and a quantity of each resource

# The first line of `kubectl top nodes`: a name or a heading, and more words with no comma among them.
_TOP_START = re.compile(rb"\s*\w[\w.-]*(?:[ \t]+[^\s,]+)+[ \t]*(?:[\r\n]|\Z)")


def read_usage(path: Path) -> dict[str, list[tuple[int, int]]]:
    """Return each node's samples, in millicores and bytes. Raise InputError or ValueError for a bad file."""
    samples = defaultdict(list)
    try:
        for node, cpu, memory in _samples(str(path)):
            samples[str(node)].append((quantity("cpu", cpu), quantity("memory", memory)))
    except (KeyError, TypeError, AttributeError, IndexError, csv.Error):
        samples.clear()
    except (ValueError, msgspec.DecodeError) as error:
        raise ValueError(f"{path}: {error}") from None
    if not samples:
        raise ValueError(
            f"{path}: expected the output of kubectl top nodes, a NodeMetrics list, "
            "or a table with the columns node, cpu and memory"
        )
    return dict(samples)


def _samples(name: str) -> Iterator[Sample]:
    """Read a file's samples with the reader for its format."""
    content = read_file(name)
    if _TOP_START.match(content):
        return _top(content.decode())
    source = as_source(name, content)
    if source.format == "parquet":
        import pyarrow.parquet

        return _table(pyarrow.parquet.read_table(io.BytesIO(source.data)).to_pylist())
    if source.format == "csv":
        return _table(csv.DictReader(io.StringIO(source.data.decode().strip())))
    return _metrics(msgspec.json.Decoder().decode_lines(source.data))


def _metrics(documents: list[dict[str, Any]]) -> Iterator[Sample]:
    """Yield the sample of each NodeMetrics object, whether it stands alone or in a list."""
    for document in documents:
        for item in document.get("items", [document]):
            yield item["metadata"]["name"], item["usage"]["cpu"], item["usage"]["memory"]


def _table(rows: Iterable[dict[str, Any]]) -> Iterator[Sample]:
    return ((row["node"], row["cpu"], row["memory"]) for row in rows)


def _top(text: str) -> Iterator[Sample]:
    """Read the columns NAME, CPU(cores), CPU(%), MEMORY(bytes) and MEMORY(%), with or without the heading."""
    for words in map(str.split, text.splitlines()):
        if words and words[0] != "NAME" and words[1] != "<unknown>":
            yield words[0], words[1], words[3]
