"""What pods request and nodes can allocate, by the name of the resource."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints, expand
from vsched.columns.catalog import Catalog

_DENSE = {"cpu": "cpu", "memory": "memory", "ephemeral-storage": "ephemeral_storage"}  # each one's field


def requests(
    catalog: Catalog, pods: Ints, shares: Mapping[str, NDArray[np.float64]]
) -> dict[str, NDArray[np.float64]]:
    """Return each pod's amount of each resource that any of them requests, in millicores, bytes or units.

    `shares` has amounts by row of the catalog, which take the place of the requests of their resources.
    """
    table = catalog.requests.array
    by_row: dict[str, NDArray[Any]] = {
        name: table[field].astype(np.float64) for name, field in _DENSE.items()
    }
    owners, rows = expand(table["scalars"])
    scalars = catalog.scalar_requests.array[rows]
    for tag in np.unique(scalars["resource"]).tolist():
        own = scalars["resource"] == tag
        by_row[catalog.tags.texts[tag]] = np.bincount(owners[own], scalars["amount"][own], len(table))
    of_pod = catalog.pods.array["requests"][pods]
    is_used = np.bincount(of_pod, minlength=len(table)) > 0
    found = {name: amounts[of_pod] for name, amounts in by_row.items() if amounts[is_used].any()}
    return found | {name: amounts[pods] for name, amounts in shares.items() if amounts[pods].any()}


def allocatable(cluster: Cluster) -> dict[str, float]:
    """Return the sum over all nodes of each resource."""
    catalog = cluster.catalog
    nodes = catalog.nodes.array[cluster.nodes]
    found = {name: float(nodes[field].sum(dtype=np.float64)) for name, field in _DENSE.items()}
    scalars = catalog.amounts.array[expand(nodes["scalars"])[1]]
    sums = np.bincount(scalars["resource"], scalars["amount"])
    return found | {catalog.tags.texts[tag]: float(sums[tag]) for tag in np.flatnonzero(sums).tolist()}
