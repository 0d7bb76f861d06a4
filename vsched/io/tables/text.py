"""Read CSV as spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from vsched.errors import InputError
from vsched.io.sources import Source
from vsched.io.tables.columns import MAPPING_HINT, NAME_HEADERS, field_of
from vsched.io.tables.mapping import ColumnMapping
from vsched.io.tables.sheet import Sheet, check_length

_TITLE_ROWS = 50  # the header is looked for in so many first lines
_MOST_COLUMNS = 10_000
_HEADER_BYTES = 1 << 20


def read_csv(source: Source, mappings: Sequence[ColumnMapping] = ()) -> Sheet:
    """Split CSV into columns of text. Title rows above the header are skipped."""
    name = source.name
    # No header starts with these, which a file that has been through several programs can pick up.
    text = source.data.decode().lstrip("\ufeffï»¿").removesuffix("\x1a")  # DOS ends a file with Ctrl-Z
    check_length(name, max(text.count("\n"), text.count("\r")) - _TITLE_ROWS)
    stream = io.StringIO(text, newline="")
    delimiter, skipped = _find_header(name, list(itertools.islice(stream, _TITLE_ROWS)), mappings)
    stream.seek(0)
    lines = csv.reader(
        itertools.islice(stream, skipped, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        header, *rows = lines
    except csv.Error as error:
        raise InputError(f"{name}: line {skipped + lines.line_num}: malformed CSV: {error}") from None
    header = [each.strip() for each in header]
    first = skipped + 2  # the number of the row under the header, counted from 1
    _check_widths(name, header, rows, first)

    columns: dict[str, tuple[str, ...]] = {}
    for index, (title, *cells) in enumerate(itertools.zip_longest(header, *rows, fillvalue="")):
        if title in columns:
            raise InputError(f"{name}: column {title} appears twice")
        if title:
            columns[title] = tuple(cells)
        elif index and "".join(cells).strip():  # the first is where pandas and R write row numbers
            row = next(row for row, cell in enumerate(cells) if cell.strip())
            raise InputError(
                f"{name}: row {first + row}: cell {index + 1} has no header; "
                f"quote a cell that holds {delimiter!r}"
            )
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    numbers = pl.int_range(first, first + len(rows), eager=True)
    return Sheet(name, frame, numbers, decimal_comma=delimiter != ",")


def csv_header(source: Source, mappings: Sequence[ColumnMapping] = ()) -> list[str]:
    """Return the headers of a CSV source, or none if no row has a column for names."""
    lines = source.data[:_HEADER_BYTES].decode(errors="ignore").lstrip("\ufeffï»¿").splitlines()[:_TITLE_ROWS]
    try:
        delimiter, skipped = _find_header(source.name, lines, mappings)
    except InputError:
        return []
    return [cell.strip(' "') for cell in lines[skipped].split(delimiter)]


def _check_widths(name: str, header: list[str], rows: list[list[str]], first: int) -> None:
    """Refuse too many columns, and a row that is not empty but ends before the last named column."""
    widths = np.fromiter(map(len, rows), np.int64, len(rows))
    if max(len(header), widths.max(initial=0)) > _MOST_COLUMNS:
        raise InputError(f"{name}: has more than {_MOST_COLUMNS:,} columns")
    named = max(index for index, each in enumerate(header) if each) + 1
    for row in np.flatnonzero((widths < named) & (widths > 0)).tolist():
        if any(map(str.strip, rows[row])):
            raise InputError(
                f"{name}: row {first + row}: has {widths[row]} cells, and the header has {named}"
            )


def _find_header(name: str, lines: list[str], mappings: Sequence[ColumnMapping]) -> tuple[str, int]:
    """Return the delimiter, and the index of the header's line.

    They are the pair that gives the most known columns, one of which must be for names.
    """
    best = None
    most_known = 0
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = [re.sub(r'^\s*"|"\s*$', "", cell) for cell in line[:100_000].split(delimiter)]
            known = set(filter(None, map(field_of, cells))).union(
                *(each.fields_in(cells) for each in mappings)
            )
            if known & NAME_HEADERS and len(known) > most_known:
                best = delimiter, number
                most_known = len(known)
    if best is None:
        raise InputError(f"{name}: found no header row with a column called name; {MAPPING_HINT}")
    return best
