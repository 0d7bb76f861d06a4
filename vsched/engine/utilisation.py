"""How much of each resource the nodes have, and how much their pods request."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vsched.columns.arrays import Ints, expand
from vsched.engine.device_usage import SavedDevices
from vsched_kernels.columns.tables import DENSE_RESOURCES
from vsched_kernels.state import State

if TYPE_CHECKING:
    from vsched.engine.external.saved import SavedRecords


class Usage(NamedTuple):
    """A table as four columns, with a row for each resource of each node. Nodes are in the order of names."""

    slot: Ints  # the node's
    resource: Ints  # a tag
    allocatable: Ints
    requested: Ints  # by the pods on the node


class SavedUsage:
    """A copy of an engine's amounts at one moment. Copying is quick, and a table is made only on demand."""

    def __init__(self, s: State, records: "SavedRecords | None" = None) -> None:
        self.slots = s.nodes.by_name[: s.nodes.count].copy()  # in the order of names
        self.rows = s.nodes.row[self.slots]  # each one's row of `Tables.nodes`
        self.records = records  # of the compiled plugins, if there are any
        self._scalars = s.tables.nodes["scalars"][self.rows]  # each one's span of amounts
        self._amounts = s.tables.amounts  # not copied, since its rows never change
        self._allocatable = s.resources.allocatable.copy()  # by dense resource and slot
        self._free = s.resources.free.copy()  # likewise
        self._scalar_requested = s.resources.scalar_requested.copy()  # by row of amounts
        self.devices = SavedDevices.of(s, self.slots)

    def usage(self) -> Usage:
        """Lay out the amounts as a table, with each node's dense resources before its scalars."""
        slots = self.slots
        dense_nodes = np.tile(np.arange(len(slots)), DENSE_RESOURCES)
        dense_resources = np.repeat(np.arange(DENSE_RESOURCES), len(slots))
        dense_allocatable = self._allocatable[:, slots].ravel()
        dense_requested = dense_allocatable - self._free[:, slots].ravel()
        scalar_nodes, rows = expand(self._scalars)
        scalar_requested = self._scalar_requested[rows]
        # The requests of pods that share devices say little, so the devices in use take their place.
        for resource, idle in self.records.idle_devices().items() if self.records else ():
            is_shared = self._amounts["resource"][rows] == resource
            scalar_requested[is_shared] = (self._amounts["amount"][rows] - idle[scalar_nodes])[is_shared]

        nodes = np.concatenate([dense_nodes, scalar_nodes])
        order = np.argsort(nodes, kind="stable")
        return Usage(
            slot=slots[nodes[order]],
            resource=np.concatenate([dense_resources, self._amounts["resource"][rows]])[order],
            allocatable=np.concatenate([dense_allocatable, self._amounts["amount"][rows]])[order],
            requested=np.concatenate([dense_requested, scalar_requested])[order],
        )
