"""A copy of the records of an engine's compiled plugins, and the frames that users read them in."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.engine.external.records import Loaded, Words, as_records, blaming
from vsched.errors import InputError
from vsched_kernels.columns.tables import NONE


@dataclass(frozen=True)
class Records:
    """What a compiled plugin knew in the end. Each frame has a column for each field of its records."""

    pods: pl.DataFrame  # those that are on nodes, with `namespace`, `name` and `node`
    nodes: pl.DataFrame  # in the order of their names, which are in `node`


class SavedRecords:
    """The nodes' records at one moment."""

    def __init__(self, catalog: Catalog, loaded: list[Loaded], slots: Ints, words: Words) -> None:
        self._catalog = catalog
        self._loaded = loaded
        self._slots = slots  # in the order of names
        self._words = words[slots]

    def free_shares(self) -> dict[str, NDArray[np.float64]]:
        """Return, by resource, the free share of each device of each node, as the plugins give it."""
        found = {}
        for each in self._loaded:
            with blaming(each.plugin, "free_shares"):
                given = each.plugin.free_shares(as_records(self._words, each.node_start, each.node_dtype))
                for resource, shares in given.items():
                    found[resource] = np.asarray(shares, float)
                    if found[resource].ndim != 2 or len(found[resource]) != len(self._slots):
                        raise ValueError(f"it must give a row for each node, of {resource}")
        return found

    def idle_devices(self) -> dict[int, Ints]:
        """Return, by the tag of each resource with `free_shares`, how many devices each node has idle."""
        tags = self._catalog.tags.resources
        return {
            tags[name]: (shares >= 1).sum(axis=1)
            for name, shares in self.free_shares().items()
            if name in tags
        }

    def frames(self, name: str, node_names: Ints, pod_slots: Ints, pods: Words) -> Records:
        """Return the records of the first plugin with a name, given the slot and the words of each pod."""
        catalog = self._catalog
        loaded = next((each for each in self._loaded if each.plugin.name == name), None)
        if loaded is None:
            raise InputError(f"no compiled plugin called {name} was enabled")
        nodes = pl.Series("node", list(map(catalog.tags.texts.__getitem__, node_names.tolist())), pl.String)
        placed = np.flatnonzero(pod_slots != NONE)
        of_pods = [
            pl.Series("namespace", catalog.pod_namespaces, pl.String).gather(placed),
            pl.Series("name", catalog.pod_names, pl.String).gather(placed),
            nodes.gather(pod_slots[placed]),
            *_columns(as_records(pods[placed], loaded.pod_start, loaded.pod_dtype)),
        ]
        of_nodes = _columns(as_records(self._words, loaded.node_start, loaded.node_dtype))
        return Records(pl.DataFrame(of_pods), pl.DataFrame([nodes.gather(self._slots), *of_nodes]))


def _columns(records: NDArray[Any]) -> list[pl.Series]:
    return [pl.Series(name, np.array(records[name])) for name in records.dtype.names or () if name != "_"]
