"""A table with its cells as the user wrote them."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from vsched.errors import InputError

MOST_ROWS = 5_000_000


def check_length(name: str, rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{name}: has more than {MOST_ROWS:,} rows")


@dataclass(frozen=True)
class Sheet:
    name: str
    cells: pl.DataFrame
    numbers: pl.Series  # of the rows, for messages
    decimal_comma: bool = False  # whether 1.500 might be 1500

    @classmethod
    def of_frame(cls, name: str, frame: pl.DataFrame) -> Self:
        check_length(name, len(frame))
        return cls(name, frame, pl.int_range(1, len(frame) + 1, eager=True))
