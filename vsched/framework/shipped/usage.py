"""Reads what nodes have been measured to use."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from vsched.framework import quantity

RESOURCES = ("cpu", "memory")

Sample = tuple[Any, Any, Any]  # a node's name, and a quantity of each resource


def read_usage(path: Path) -> dict[str, list[tuple[int, int]]]:
    """Each node's samples, in millicores and bytes. The format is told from the content."""
    data, samples = path.read_bytes(), defaultdict(list)
    try:
        for node, cpu, memory in _samples(data):
            samples[str(node)].append((quantity("cpu", cpu), quantity("memory", memory)))
    except (KeyError, TypeError, AttributeError, IndexError, yaml.YAMLError, csv.Error):
        samples.clear()
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if not samples:
        raise ValueError(
            f"{path}: expected the output of kubectl top nodes, a NodeMetrics list, "
            "or a table with the columns node, cpu and memory"
        )
    return dict(samples)


def _samples(data: bytes) -> Iterator[Sample]:
    if data.startswith(b"PAR1"):
        import pyarrow.parquet

        return _table(pyarrow.parquet.read_table(io.BytesIO(data)).to_pylist())
    text = data.decode("utf-8-sig").strip()
    first = text.partition("\n")[0]
    if text.startswith("{"):
        return _metrics(json.loads(text))
    if re.search(r"^kind:", text, re.MULTILINE):
        return _metrics(yaml.safe_load(text))
    return _table(list(csv.DictReader(io.StringIO(text)))) if "," in first else _top(text)


def _metrics(document: dict[str, Any]) -> Iterator[Sample]:
    for item in document.get("items", [document]):
        yield item["metadata"]["name"], item["usage"]["cpu"], item["usage"]["memory"]


def _table(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    return ((row["node"], row["cpu"], row["memory"]) for row in rows)


def _top(text: str) -> Iterator[Sample]:
    """NAME, CPU(cores), CPU(%), MEMORY(bytes), MEMORY(%), with or without the heading."""
    for words in map(str.split, text.splitlines()):
        if words and words[0] != "NAME" and words[1] != "<unknown>":
            yield words[0], words[1], words[3]
