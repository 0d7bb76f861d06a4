"""Sections, each a sentence and perhaps a table, which both the terminal and the HTML page show."""

from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import polars as pl

from vsched.report.layout import columns, document, more_rows, paragraph, some

_MOST_ROWS = 15  # of a table in the terminal, without --all


class Section(NamedTuple):
    """A sentence, and perhaps a table whose columns are named as they are shown."""

    text: str
    table: pl.DataFrame | None = None
    whole: bool = False  # the table is never cut short


def write_sections(sections: Sequence[Section], stream: BinaryIO, all_rows: bool = False) -> None:
    """Write sections for the terminal. Long tables are cut short unless `all_rows` is set."""
    blocks = []
    for text, table, whole in non_empty(sections):
        lines = paragraph(text)
        if table is not None:
            header = [name.upper() for name in table.columns]
            rows = format_rows(table, None if all_rows or whole else _MOST_ROWS)
            lines += columns([header, *rows], numeric_columns(table))
            lines += more_rows(len(table) - len(rows))
        blocks.append(lines)
    stream.write(document(blocks))


def non_empty(sections: Sequence[Section]) -> list[Section]:
    """Drop the sections that have no text, or a table without rows."""
    return [each for each in sections if each.text and (each.table is None or len(each.table))]


def numeric_columns(table: pl.DataFrame) -> list[int]:
    """Return the positions of the columns that hold numbers."""
    return [position for position, dtype in enumerate(table.dtypes) if dtype.is_numeric()]


def format_rows(table: pl.DataFrame, most: int | None) -> list[list[str]]:
    """Return the first `most` rows of a table as text, or all of them for None."""
    return [[format_cell(value) for value in row] for row in table[:most].rows()]


def format_cell(value: object) -> str:
    """Return a value as a table shows it. A list is cut short, and a dash stands for nothing."""
    if isinstance(value, list):
        return some(value, most=2) or "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.4f}".rstrip("0").rstrip(".")
    return "-" if value is None else str(value)
