"""How much of each resource the nodes have, and how much their pods request."""

from typing import NamedTuple

import numpy as np

from vsched.columns.arrays import Ints, expand
from vsched_kernels.columns.tables import DENSE_RESOURCES
from vsched_kernels.state import State


class Usage(NamedTuple):
    """An item for each resource of each node, with nodes in the order of names."""

    slot: Ints
    resource: Ints  # a tag
    allocatable: Ints
    requested: Ints


class Reading:
    """A quick copy of the requested amounts, to be laid out if anyone asks."""

    def __init__(self, s: State) -> None:
        self._slots = s.nodes.by_name[: s.nodes.count].copy()
        self._scalars, self._amounts = s.tables.nodes["scalars"][s.nodes.row[self._slots]], s.tables.amounts
        self._allocatable, self._free = s.resources.allocatable.copy(), s.resources.free.copy()
        self._scalar_used = s.resources.scalar_requested.copy()

    def usage(self) -> Usage:
        slots, (owners, rows) = self._slots, expand(self._scalars)
        nodes = np.concatenate([np.tile(np.arange(len(slots)), DENSE_RESOURCES), owners])
        allocatable, order = self._allocatable[:, slots].ravel(), np.argsort(nodes, kind="stable")
        parts = (
            (np.repeat(np.arange(DENSE_RESOURCES), len(slots)), self._amounts["resource"][rows]),
            (allocatable, self._amounts["amount"][rows]),
            (allocatable - self._free[:, slots].ravel(), self._scalar_used[rows]),
        )
        return Usage(slots[nodes[order]], *(np.concatenate(part)[order] for part in parts))
