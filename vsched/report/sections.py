"""Sentences with tables, which the terminal and the HTML page both show."""

from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import polars as pl

from vsched.report.layout import columns, document, paragraph, some

_MOST_ROWS = 15


class Section(NamedTuple):
    """A sentence, and perhaps a table whose columns are named as they are shown."""

    text: str
    table: pl.DataFrame | None = None
    whole: bool = False  # it is never cut short


def cells(table: pl.DataFrame, most: int | None) -> list[list[str]]:
    return [[cell(value) for value in row] for row in table[:most].rows()]


def numeric(table: pl.DataFrame) -> list[int]:
    return [at for at, kind in enumerate(table.dtypes) if kind.is_numeric()]


def write_sections(sections: Sequence[Section], stream: BinaryIO, all_rows: bool = False) -> None:
    blocks = []
    for text, table, whole in shown(sections):
        lines = paragraph(text)
        if table is not None:
            rows = cells(table, None if all_rows or whole else _MOST_ROWS)
            lines += columns([[name.upper() for name in table.columns], *rows], numeric(table))
            if len(rows) < len(table):
                lines.append(f"and {len(table) - len(rows):,} more; --all lists them")
        blocks.append(lines)
    stream.write(document(blocks))


def shown(sections: Sequence[Section]) -> list[Section]:
    return [each for each in sections if each.text and (each.table is None or len(each.table))]


def cell(value: object) -> str:
    if isinstance(value, list):
        return some(value, most=2) or "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.4f}".rstrip("0").rstrip(".")
    return "-" if value is None else str(value)
