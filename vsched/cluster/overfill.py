"""Checks on the pods that name their node, which no scheduler has made sure that they fit."""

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


def overfilling(catalog: Catalog, nodes: Ids, placed: Ids, suspects: Ids) -> Ids:
    """Return the placed `suspects` that request a resource of which their node has too little for all."""
    suspects = suspects[np.isin(suspects, placed)]
    if not len(suspects):
        return suspects
    free: Counter[tuple[int, str]] = Counter()  # by the tag of a node's name, and a resource
    for node in catalog.nodes.array[nodes]:
        dense = enumerate(node[DENSE_FIELDS].tolist())
        scalars = catalog.amounts.array[span_rows(node["scalars"])].tolist()
        for tag, amount in (*dense, *scalars):
            free[int(node["name"]), catalog.tags.texts[tag]] += amount

    @functools.cache
    def requested(row: int) -> dict[str, int]:
        """Return what a pod with this row of `requests` takes from its node, without the amounts of 0."""
        amounts = catalog.requests_of(row) | {"pods": 1}
        return {resource: amount for resource, amount in amounts.items() if amount}

    def nodes_and_requests(pods: Ids) -> list[tuple[int, int]]:
        return list(catalog.pods.array[pods][["node", "requests"]].tolist())

    for (node, row), count in Counter(nodes_and_requests(placed)).items():
        for resource, amount in requested(row).items():
            free[node, resource] -= count * amount
    overfills = [
        any(free[node, resource] < 0 for resource in requested(row))
        for node, row in nodes_and_requests(suspects)
    ]
    return suspects[overfills]


def check_sums(catalog: Catalog, placed: Ids) -> None:
    """Raise InputError if a node's pods request so much that an engine's int64 sums could overflow."""
    if not len(placed):
        return
    requests = catalog.requests.array
    pods = catalog.pods.array
    # Bound each row of `requests` by one float: the largest of its dense amounts and its scalars' sum.
    dense_fields = "cpu", "memory", "ephemeral_storage", "nonzero_cpu", "nonzero_memory"
    running_sum = np.concatenate([[0.0], np.cumsum(catalog.scalar_requests.array["amount"], dtype=float)])
    starts, ends = requests["scalars"] >> 32, requests["scalars"] & 0xFFFFFFFF
    scalar_sums = running_sum[ends] - running_sum[starts]
    largest = np.maximum.reduce([*(requests[field] for field in dense_fields), scalar_sums])
    totals = np.bincount(pods["node"][placed], largest[pods["requests"][placed]])  # by the tag of a node
    if totals.max(initial=0) > LARGEST / 2:
        node = catalog.tags.texts[totals.argmax()]
        raise InputError(f"Node {node}: its pods request more than 2Ei of a resource")
