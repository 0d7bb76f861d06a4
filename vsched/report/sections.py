"""Sections, each a sentence and perhaps a table, which both the terminal and the HTML page show."""

from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import polars as pl

from vsched.report.columns import columns
from vsched.report.layout import document, items, more_rows, paragraph, some

MOST_IN_TERMINAL = 15  # rows of a table, without --all
MOST_ON_PAGE = 200  # rows of a table
_MOST_NAMES = 2  # of a list in a cell in the terminal, without --all


class Section(NamedTuple):
    """A sentence, and perhaps a list or a table. The table's columns are named as they are shown."""

    text: str
    table: pl.DataFrame | None = None
    whole: bool = False  # the table is never cut short
    items: Sequence[str] | None = None  # short sentences, each on a line of its own


def write_sections(sections: Sequence[Section], stream: BinaryIO, all_rows: bool = False) -> None:
    """Write sections for the terminal. Long tables are cut short unless `all_rows` is set."""
    stream.write(document([section_lines(section, all_rows) for section in non_empty(sections)]))


def section_lines(section: Section, all_rows: bool) -> list[str]:
    """Return a section's lines for the terminal."""
    most = None if all_rows or section.whole else MOST_IN_TERMINAL
    lines = paragraph(section.text)
    if section.items:
        lines += items(section.items[:most]) + more_rows(len(section.items) - len(section.items[:most]))
    if (table := section.table) is not None:
        header = [name.upper() for name in table.columns]
        rows = format_rows(table, most, None if all_rows else _MOST_NAMES)
        lines += columns([header, *rows], numeric_columns(table))
        lines += more_rows(len(table) - len(rows))
    return lines


def non_empty(sections: Sequence[Section]) -> list[Section]:
    """Drop the sections that have no text, or an empty table or list."""
    return [
        each
        for each in sections
        if each.text and all(part is None or len(part) for part in (each.table, each.items))
    ]


def numeric_columns(table: pl.DataFrame) -> list[int]:
    """Return the positions of the columns that hold numbers."""
    return [position for position, dtype in enumerate(table.dtypes) if dtype.is_numeric()]


def format_rows(
    table: pl.DataFrame, most: int | None, most_names: int | None = _MOST_NAMES
) -> list[list[str]]:
    """Return the first `most` rows of a table as text, or all of them for None."""
    return [[format_cell(value, most_names) for value in row] for row in table[:most].rows()]


def format_cell(value: object, most_names: int | None = _MOST_NAMES) -> str:
    """Return a value as a table shows it. A list is cut short, and a dash stands for nothing."""
    if isinstance(value, list):
        return some(value, most=most_names) or "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.4f}".rstrip("0").rstrip(".")
    return "-" if value is None else str(value)
