"""Keeps the columns of tables that vsched itself does not read, for plugins."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl


class ExtraColumns:
    """The extra cells of the pods and nodes that were rows of tables, and the model of each copy of a pod."""

    def __init__(self) -> None:
        # For each table that has such columns: its pods' rows of `Tables.pods`, and a struct for each.
        self.tables: list[tuple[NDArray[np.int64], pl.Series]] = []
        self.nodes: list[tuple[pl.Series, pl.Series | None]] = []  # as `Store.extra_node_columns`
        self._copies: list[tuple[int, NDArray[np.int64]]] = []  # the first of some copies, and their models

    def note_copies(self, first: int, models: NDArray[np.int64]) -> None:
        """Record that the pods from the row `first` on are copies of these."""
        self._copies.append((first, models))

    def originals(self, pods: NDArray[np.int32]) -> NDArray[np.int64]:
        """Return, for each pod, the pod of the input that it is or was copied from."""
        end = max([pods.max(initial=0) + 1, *(first + len(models) for first, models in self._copies[-1:])])
        found = np.arange(end)
        for first, models in self._copies:
            found[first : first + len(models)] = found[models]
        return found[pods]
