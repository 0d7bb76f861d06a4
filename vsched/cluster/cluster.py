"""A cluster, packed and ready to schedule."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vsched.cluster.packer import Packer
from vsched.columns.catalog import Catalog
from vsched.errors import InputError, InputWarning
from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.store import Store
from vsched_kernels.tables import LARGEST, NONE

Ids = NDArray[np.int32]


@dataclass(frozen=True, eq=False, repr=False)
class Cluster:
    """The nodes and pods of a cluster, as `vsched.load` returns them. Scheduling never changes it."""

    packer: Packer
    nodes: Ids  # rows of the catalog's tables
    placed: Ids
    pending: Ids
    load_seconds: float = 0.0

    @property
    def catalog(self) -> Catalog:
        return self.packer.catalog

    def __repr__(self) -> str:
        return (
            f"<Cluster: {len(self.nodes)} nodes, {len(self.placed)} placed pods, {len(self.pending)} pending>"
        )


def pack_cluster(store: Store) -> Cluster:
    packer = Packer(store)
    catalog = packer.catalog
    nodes, pods = np.array(packer.nodes(store[Node]), np.int32), np.array(packer.pods(store[Pod]), np.int32)
    hosts = catalog.pods.array["node"][pods]
    known = np.isin(hosts, catalog.nodes.array["name"][nodes])
    cluster = Cluster(packer, nodes, pods[known], pods[hosts == NONE])
    _warn(
        cluster, pods[~known & (hosts != NONE)], "is on a node that is not in the input, and is passed over"
    )
    refused = catalog.shapes.array["rejected"][catalog.pods.array["shape"][cluster.placed]]
    if len(odd := np.flatnonzero(refused != NONE)):
        reason = catalog.texts.values[refused[odd[0]]]
        _warn(cluster, cluster.placed[odd], f"stays on its node, though admission would refuse it: {reason}")
    for name in sorted(packer.uncounted):
        text = f"some pods request {name!r}, which is not a resource name and does not count"
        warnings.warn(text, InputWarning, stacklevel=2)
    _check_sums(cluster)
    catalog.pod_order_keys()
    store.release(Pod)
    return cluster


def _warn(cluster: Cluster, pods: Ids, text: str) -> None:
    if len(pods):
        catalog, pod = cluster.catalog, pods[0]
        first = cluster.packer.store.locate(Pod, (catalog.pod_namespaces[pod], catalog.pod_names[pod]))
        node = catalog.tags.texts[catalog.pods.array["node"][pod]]
        more = f"; so for {len(pods) - 1:,} more" if len(pods) > 1 else ""
        warnings.warn(f"{first} (nodeName {node}) {text}{more}", InputWarning, stacklevel=2)


def _check_sums(cluster: Cluster) -> None:
    """Placed pods need not fit their node, so only this keeps their sum from wrapping."""
    catalog = cluster.catalog
    requests, pods = catalog.requests.array, catalog.pods.array[cluster.placed]
    dense = [
        requests[name] for name in ("cpu", "memory", "ephemeral_storage", "nonzero_cpu", "nonzero_memory")
    ]
    sums = np.concatenate([[0.0], np.cumsum(catalog.scalar_requests.array["amount"], dtype=float)])
    largest = np.maximum.reduce(
        [*dense, sums[requests["scalars"] & 0xFFFFFFFF] - sums[requests["scalars"] >> 32]]
    )
    totals = np.bincount(pods["node"], largest[pods["requests"]])
    if totals.max(initial=0) > LARGEST / 2:
        raise InputError(
            f"Node {catalog.tags.texts[totals.argmax()]}: its pods request more than 2Ei of a resource"
        )
