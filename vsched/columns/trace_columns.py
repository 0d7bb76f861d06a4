"""Keeps what tables say of their pods' jobs and times, which the kernels do not read."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl


class TraceColumns:
    """The cells of `podtable.PACKED`, for the pods of the tables that have any such column."""

    def __init__(self) -> None:
        self.tables: list[tuple[NDArray[np.int64], pl.DataFrame]] = []  # rows of `Tables.pods`, and cells

    def of(self, pods: NDArray[np.int64]) -> "pl.DataFrame":
        """Return a row for each of these pods, which is all null for a pod of no such table."""
        import polars as pl

        from vsched.objects.podtable import PACKED

        known = np.concatenate([np.zeros(0, np.int64), *(rows for rows, _ in self.tables)])
        cells = pl.concat([*(frame for _, frame in self.tables), pl.DataFrame(schema=PACKED).clear(1)])
        position = np.full(max(known.max(initial=0), pods.max(initial=0)) + 1, len(known))
        position[known] = np.arange(len(known))
        return cells[position[pods]]
