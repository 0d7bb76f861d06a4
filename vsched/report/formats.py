"""Writes the result of `vsched schedule` in the formats that programs read."""

import io
import re
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import msgspec
import polars as pl

from vsched.engine.result import Result
from vsched.features import Features
from vsched.io.yaml import dump_yaml
from vsched.report.fragmentation import fragmentation_fields

FORMAT_VERSION = 1
_CHUNK = 50_000  # rows that are held as text at once


def camel(name: str) -> str:
    """Turn the name of a column or an attribute into a JSON key."""
    return "victimUIDs" if name == "victim_uids" else re.sub("_(.)", lambda match: match[1].upper(), name)


def summary_fields(summary: object) -> dict[str, Any]:
    """Return a summary, which is a dataclass, as a dict with JSON's keys."""
    return {camel(name): value for name, value in msgspec.to_builtins(summary).items()}


def with_warnings(document: dict[str, Any], warnings: Sequence[str]) -> dict[str, Any]:
    """Return a command's document with the warnings of its run, which come straight after the version."""
    return {"formatVersion": FORMAT_VERSION, "warnings": list(warnings)} | document


def with_version(document: dict[str, Any], features: Sequence[Features]) -> dict[str, Any]:
    """Return a document whose summary names the release of its cluster, or the releases of several."""
    versions = {
        "kubernetesVersion": ", ".join(dict.fromkeys(each.version for each in features)),
        "kubernetesVersionSource": ", ".join(dict.fromkeys(each.version_source for each in features)),
    }
    return document | {"summary": document.get("summary", {}) | versions}


def _header(result: Result, warnings: Sequence[str]) -> dict[str, Any]:
    """Return all of the document but its pods."""
    frames = {"workloads": result.workloads, "queues": result.queues, "jobs": result.jobs}
    rows: dict[str, Any] = {key: frame.to_dicts() for key, frame in frames.items()}
    rows["fragmentation"] = fragmentation_fields(result.fragmentation)
    return with_warnings({"summary": summary_fields(result.summary), **rows}, warnings)


def _pods(result: Result) -> pl.DataFrame:
    return result.placements.rename(camel)


def _as_json(header: dict[str, Any], key: str, rows: pl.DataFrame, stream: BinaryIO) -> None:
    """Write one JSON object: the header, and under `key` the rows, each on a line."""
    stream.write(msgspec.json.encode(header)[:-1] + b',"%b":[\n' % key.encode())
    # Polars writes the rows many times faster than they could be turned into Python objects.
    for number, chunk in enumerate(rows.iter_slices(_CHUNK)):
        lines = io.BytesIO()
        chunk.write_ndjson(lines)
        stream.write(b",\n" * bool(number) + lines.getvalue().rstrip().replace(b"\n", b",\n"))
    stream.write(b"\n]}\n")


def _as_yaml(header: dict[str, Any], key: str, rows: pl.DataFrame, stream: BinaryIO) -> None:
    """Write the same document as `_as_json`, in YAML."""
    stream.write(dump_yaml(header | {key: rows.to_dicts()}))


def _as_parquet(header: dict[str, Any], key: str, rows: pl.DataFrame, stream: BinaryIO) -> None:
    """Write the rows, with the header as JSON in the file's metadata."""
    data = io.BytesIO()
    rows.write_parquet(data, metadata={"vsched": msgspec.json.encode(header).decode()})
    stream.write(data.getbuffer())


# The formats that hold a document with one long list of rows.
DOCUMENT_WRITERS = {"json": _as_json, "yaml": _as_yaml, "parquet": _as_parquet}


def write_flat(rows: pl.DataFrame, stream: BinaryIO) -> None:
    """Write rows without lists as CSV."""
    # A spreadsheet would run such a cell as a formula. No valid Kubernetes name starts so.
    safe = rows.with_columns(pl.col(pl.String).str.replace(r"(?s)^([=+\-@\t\r].)", "'$1").replace("", None))
    stream.write(safe.write_csv().encode())


def write_json(result: Result, stream: BinaryIO, warnings: Sequence[str] = ()) -> None:
    """Write the result as one JSON object, with a line for each pod."""
    _as_json(_header(result, warnings), "pods", _pods(result), stream)


def write_yaml(result: Result, stream: BinaryIO, warnings: Sequence[str] = ()) -> None:
    """Write the same document as `write_json`, in YAML."""
    _as_yaml(_header(result, warnings), "pods", _pods(result), stream)


def write_csv(result: Result, stream: BinaryIO, warnings: Sequence[str] = ()) -> None:
    """Write a row for each pod. Lists are joined with spaces.

    A volume is written claim=volume, a device claim/request=driver/pool/device, and a gang
    kind/namespace/name.
    """
    field = pl.element().struct.field
    device = pl.format("{}/{}={}/{}/{}", *map(field, ("claim", "request", "driver", "pool", "device")))
    flat = _pods(result).with_columns(
        pl.col("victims", "victimUIDs").list.eval(pl.element().fill_null("-")).list.join(" "),
        pl.col("volumes").list.eval(field("claim") + "=" + field("volume").fill_null("")).list.join(" "),
        pl.col("devices").list.eval(device).list.join(" "),
        pl.col("brokenGangs").list.eval(pl.element().str.replace(" ", "/")).list.join(" "),
    )
    write_flat(flat, stream)


def write_parquet(result: Result, stream: BinaryIO, warnings: Sequence[str] = ()) -> None:
    """Write a row for each pod, with the rest of the JSON document in the file's metadata."""
    _as_parquet(_header(result, warnings), "pods", _pods(result), stream)


WRITERS: dict[str, Callable[[Result, BinaryIO, Sequence[str]], None]] = {
    "json": write_json,
    "yaml": write_yaml,
    "csv": write_csv,
    "parquet": write_parquet,
}
