"""Aligns a table to the terminal's width, in the manner of kubectl.

A name is never cut or broken, since people paste names into commands. A table that is too wide gives way in
three steps, each only if the one before is not enough:

1. Cells with several words wrap within their columns.
2. Wide columns move below their row, where each cell follows its heading.
3. The other columns are shared out among several tables, each of which repeats the first column.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vsched.report.text import printable, terminal_width, wrap

_GAP = 3  # between columns
_TIGHT_GAP = 2  # the same, in a table that is too wide
_NARROWEST_TEXT = 36  # text is hard to read in a narrower column
_WIDEST_FIGURE = 16  # a column whose cells are no wider than this counts as narrow


class _Column(NamedTuple):
    """A column's text, and the room that it needs."""

    cells: Sequence[str]  # the heading first
    right: bool  # whether it is right-aligned
    full: int  # its width if nothing wraps
    least: int  # its width if it wraps as far as it may
    body: int  # the width of its widest cell below the heading


def columns(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """Return the lines of a table whose first row is its header. The columns in `right` are right-aligned."""
    cells = [list(map(printable, row)) for row in rows]
    by_column = list(zip(*cells, strict=True))
    widths = [max(map(len, column)) for column in by_column]
    width = terminal_width()
    if _total(widths, _GAP) <= width:
        # One format string for all rows, since there may be a row for each of a million pods.
        template = _template(widths, [index in right for index in range(len(widths))], _GAP)
        return [template.format(*row).rstrip() for row in cells]

    first, *others = (_measure(column, index in right) for index, column in enumerate(by_column))
    beside, below = _move_wide_below(first, others, width)
    first_part, *more_parts = _share_out(first, beside, width)
    lines = list(_lines(first_part, below, width))
    for part in more_parts:
        lines += ["", *_lines(part, [], width)]
    return lines


def _total(widths: Sequence[int], gap: int = _TIGHT_GAP) -> int:
    return sum(widths) + gap * (len(widths) - 1)


def _fit(table: Sequence[_Column], width: int) -> bool:
    return _total([column.least for column in table]) <= width


def _template(widths: Sequence[int], right: Sequence[bool], gap: int) -> str:
    """Return the format string of one line."""
    fields = (f"{{:{'>' if each else '<'}{width}}}" for each, width in zip(right, widths, strict=True))
    return (" " * gap).join(fields)


def _measure(cells: Sequence[str], right: bool) -> _Column:
    body = max(map(len, cells[1:]), default=0)
    longest_word = max(map(len, " ".join(cells).split()), default=0)
    least = max(longest_word, min(body, _NARROWEST_TEXT), 1)
    return _Column(cells, right, max(body, len(cells[0]), 1), least, body)


def _move_wide_below(
    first: _Column, others: list[_Column], width: int
) -> tuple[list[_Column], list[_Column]]:
    """Return the columns that stay beside the first, and those that move below their rows."""
    moved = {index for index, column in enumerate(others) if not _fit([first, column], width)}
    for index in sorted(range(len(others)), key=lambda index: (others[index].body, index), reverse=True):
        staying = [column for at, column in enumerate(others) if at not in moved]
        # Once rows have lines below them, one more is easier to read than another table.
        may_move = others[index].body > _WIDEST_FIGURE or (moved and not others[index].right)
        if may_move and not _fit([first, *staying], width):
            moved.add(index)
    beside = [column for index, column in enumerate(others) if index not in moved]
    return beside, [others[index] for index in sorted(moved)]


def _share_out(first: _Column, others: list[_Column], width: int) -> list[list[_Column]]:
    """Return as few tables as hold all columns. Each starts with the first column."""
    parts = [[first]]
    for column in others:
        if not _fit([*parts[-1], column], width):
            parts.append([first])
        parts[-1].append(column)
    return parts


def _widths(table: Sequence[_Column], width: int) -> list[int]:
    """Give each column its least width, and the spare room to those first that lack the least."""
    widths = [column.least for column in table]
    for index in sorted(range(len(table)), key=lambda index: table[index].full - table[index].least):
        widths[index] = min(table[index].full, widths[index] + max(width - _total(widths), 0))
    return widths


def _lines(table: Sequence[_Column], below: Sequence[_Column], width: int) -> Iterator[str]:
    """Yield the lines of a table that fits. After each row come its cells of the columns `below`."""
    widths = _widths(table, width)
    template = _template(widths, [column.right for column in table], _TIGHT_GAP)
    # Lines below a row must stand out from a first column that is right-aligned, too.
    indent = " " * (_TIGHT_GAP + (widths[0] if table[0].right else 0))
    for number, row in enumerate(zip(*(column.cells for column in table), strict=True)):
        wrapped = [wrap(cell, room) for cell, room in zip(row, widths, strict=True)]
        for parts in itertools.zip_longest(*wrapped, fillvalue=""):
            yield template.format(*parts).rstrip()
        for column in below if number else ():
            if column.cells[number] not in ("", "-"):
                yield from wrap(
                    f"{column.cells[0].strip()}: {column.cells[number]}", width, indent, indent + "  "
                )
