"""Pods that name their node need not fit it."""

import functools
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from vsched.cluster.nodes import DENSE_FIELDS
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.errors import InputError
from vsched_kernels.columns.tables import LARGEST

Ids = NDArray[np.int32]


def overfilling(catalog: Catalog, nodes: Ids, placed: Ids, pods: Ids) -> Ids:
    """Those of these pods that request a resource of which their node has too little for all its pods."""
    pods = pods[np.isin(pods, placed)]
    if not len(pods):
        return pods
    rows = catalog.pods.array
    left: Counter[tuple[int, str]] = Counter()
    for node in catalog.nodes.array[nodes]:
        held = [
            *enumerate(node[DENSE_FIELDS].tolist()),
            *catalog.amounts.array[span_rows(node["scalars"])].tolist(),
        ]
        left.update({(int(node["name"]), catalog.tags.texts[tag]): amount for tag, amount in held})

    @functools.cache
    def requested(row: int) -> list[tuple[str, int]]:
        return [each for each in (*catalog.requests_of(row).items(), ("pods", 1)) if each[1]]

    for (node, row), count in Counter(rows[placed][["node", "requests"]].tolist()).items():
        left.subtract({(node, resource): count * amount for resource, amount in requested(row)})
    own = rows[pods][["node", "requests"]].tolist()
    return pods[[any(left[node, resource] < 0 for resource, _ in requested(row)) for node, row in own]]


def check_sums(catalog: Catalog, placed: Ids) -> None:
    """Only this keeps the sum of a node's pods from wrapping."""
    requests, pods = catalog.requests.array, catalog.pods.array
    dense = [
        requests[name] for name in ("cpu", "memory", "ephemeral_storage", "nonzero_cpu", "nonzero_memory")
    ]
    sums = np.concatenate([[0.0], np.cumsum(catalog.scalar_requests.array["amount"], dtype=float)])
    largest = np.maximum.reduce(
        [*dense, sums[requests["scalars"] & 0xFFFFFFFF] - sums[requests["scalars"] >> 32]]
    )
    totals = np.bincount(pods["node"][placed], largest[pods["requests"][placed]])
    if totals.max(initial=0) > LARGEST / 2:
        raise InputError(
            f"Node {catalog.tags.texts[totals.argmax()]}: its pods request more than 2Ei of a resource"
        )
