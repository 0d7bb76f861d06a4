"""Read nodes and pods from CSV, SWF and Parquet files, and from frames."""

import contextlib
import io
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from vsched.errors import InputError
from vsched.io.reader import Reader
from vsched.io.snapshot.format import MANIFEST, METADATA_KEY, read_metadata
from vsched.io.snapshot.reading import read_snapshot
from vsched.io.sources import Source
from vsched.io.tables import columns
from vsched.io.tables.mapping import ColumnMapping
from vsched.io.tables.rows import read_rows
from vsched.io.tables.sheet import Sheet, check_length
from vsched.io.tables.swf import read_swf
from vsched.io.tables.text import csv_header, read_csv
from vsched.objects.podtable import TOTALS


def read_table(source: Source, kind: str | None, reader: Reader) -> None:
    """Read a CSV, SWF or Parquet source, such as a snapshot. `kind` is Node or Pod, if the caller knows."""
    if source.format == "csv":
        read_rows(read_csv(source, reader.mappings), kind, reader)
        return
    if source.format == "swf":
        read_swf(source, reader)
        return
    with _readable(source.name):
        text = pl.read_parquet_metadata(io.BytesIO(source.data)).get(METADATA_KEY)
        metadata = None if text is None else read_metadata(source.name, text)
        scan = pl.scan_parquet(source.data)
        check_length(source.name, scan.select(pl.len()).collect().item())
        if metadata is not None:
            scan = scan.select(pl.exclude(MANIFEST))
        frame = scan.collect()
    if metadata is None:
        read_rows(Sheet.of_frame(source.name, frame), kind, reader)
    else:
        read_snapshot(source, frame, metadata, reader)


def holds_nodes_or_pods(source: Source, mappings: Sequence[ColumnMapping] = ()) -> bool:
    """Return whether a table in a folder is meant as input, by its name or its columns."""
    if source.format == "swf":
        return not source.data.startswith((b"FWS", b"CWS", b"ZWS"))  # Flash has the same suffix
    if re.fullmatch(r"(?i)(nodes?|pods?)\..*", os.path.basename(source.name)):
        return True
    if source.format == "csv":
        headers = csv_header(source, mappings)
    else:
        with _readable(source.name):
            if METADATA_KEY in pl.read_parquet_metadata(io.BytesIO(source.data)):
                return True
            headers = list(pl.read_parquet_schema(io.BytesIO(source.data)))
    if any(each.applies_to(headers) for each in mappings):
        return True
    fields = [columns.field_of(header) for header in headers if header]
    has_amounts = any(field and (columns.resource_of(field) or field in TOTALS) for field in fields)
    return bool(columns.NAME_HEADERS.intersection(fields)) and (has_amounts or all(fields))


def read_frame(name: str, table: Any, kind: str | None, reader: Reader) -> None:
    """Read a Polars, Arrow or pandas table. `kind` is Node or Pod, if the caller knows."""
    with _readable(name):
        if type(table).__module__.partition(".")[0] == "pandas":
            table = pl.from_pandas(table, include_index=table.index.name is not None)
        frame = table if isinstance(table, pl.DataFrame) else pl.DataFrame(table)
    read_rows(Sheet.of_frame(name, frame), kind, reader)


@contextlib.contextmanager
def _readable(name: str) -> Iterator[None]:
    """Turn the errors of Polars into an InputError of one line."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, TypeError, ValueError) as error:
        first_line = str(error).partition("\n")[0]
        raise InputError(f"{name}: cannot read the table: {first_line}") from None
