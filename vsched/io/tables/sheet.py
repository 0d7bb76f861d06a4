"""A table with its cells as the user wrote them."""

from dataclasses import dataclass, field
from typing import Self

import polars as pl

from vsched.errors import InputError

MOST_ROWS = 5_000_000


def check_length(name: str, rows: int) -> None:
    """Raise InputError if a table has too many rows."""
    if rows > MOST_ROWS:
        raise InputError(f"{name}: has more than {MOST_ROWS:,} rows")


@dataclass(frozen=True)
class Sheet:
    """A table before its headers and cells are parsed."""

    name: str  # the file's name, for messages
    cells: pl.DataFrame  # under the user's own headers
    numbers: pl.Series  # each row's number in the file, for messages
    decimal_comma: bool = False  # whether 2,5 is a decimal, and so 1.500 might be 1500
    # The cells that mappings have made, by field and under a name for messages, and the headers they read.
    mapped: dict[str, pl.Series] = field(default_factory=dict)
    mapped_headers: frozenset[str] = frozenset()

    @classmethod
    def of_frame(cls, name: str, frame: pl.DataFrame) -> Self:
        """Wrap a frame, with its rows numbered from 1."""
        check_length(name, len(frame))
        return cls(name, frame, pl.int_range(1, len(frame) + 1, eager=True))


def tidy(cells: pl.Series) -> pl.Series:
    """Return plain values as text without padding, with null for an empty cell."""
    if cells.dtype.is_nested() or cells.dtype.is_temporal():
        return cells
    if cells.dtype.is_float():  # pandas makes floats of whole numbers with gaps
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String).str.strip_chars().replace("", None)
