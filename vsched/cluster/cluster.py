"""A cluster, packed and ready to schedule."""

import functools
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vsched.cluster.gaps import note_gaps
from vsched.cluster.nodes import DENSE_FIELDS
from vsched.cluster.packer import Packer
from vsched.cluster.packing import Packing
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.errors import InputError, InputWarning
from vsched.objects.findings import Findings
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


def pack_cluster(store: Store, findings: Findings | None = None) -> Cluster:
    """Raises InputErrors for all invalid objects, and for the errors that `findings` has already."""
    findings = findings or Findings()
    packing = Packing(store, findings)
    nodes, (pods, made) = packing.nodes(), packing.pods()
    findings.report()
    packer, catalog = packing.packer, packing.packer.catalog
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
    _warn(cluster, _overfilling(cluster, made), "bypasses the scheduler and overfills the node")
    note_gaps(store, catalog)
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


def _overfilling(cluster: Cluster, pods: Ids) -> Ids:
    """Those of these pods that request a resource of which their node has too little for all its pods."""
    catalog, pods = cluster.catalog, pods[np.isin(pods, cluster.placed)]
    if not len(pods):
        return pods
    rows = catalog.pods.array
    left: Counter[tuple[int, int]] = Counter()
    for node in catalog.nodes.array[cluster.nodes]:
        held = [
            *enumerate(node[DENSE_FIELDS].tolist()),
            *catalog.amounts.array[span_rows(node["scalars"])].tolist(),
        ]
        left.update({(int(node["name"]), resource): amount for resource, amount in held})

    @functools.cache
    def requested(row: int) -> list[tuple[int, int]]:
        own = catalog.requests.array[row]
        scalars = catalog.scalar_requests.array[span_rows(own["scalars"])][["resource", "amount"]]
        return [
            each for each in (*enumerate([*own[DENSE_FIELDS[:3]].tolist(), 1]), *scalars.tolist()) if each[1]
        ]

    for (node, row), count in Counter(rows[cluster.placed][["node", "requests"]].tolist()).items():
        left.subtract({(node, resource): count * amount for resource, amount in requested(row)})
    own = rows[pods][["node", "requests"]].tolist()
    return pods[[any(left[node, resource] < 0 for resource, _ in requested(row)) for node, row in own]]


def _check_sums(cluster: Cluster) -> None:
    """Placed pods need not fit their node, so only this keeps their sum from wrapping."""
    catalog = cluster.catalog
    requests, pods = catalog.requests.array, catalog.pods.array
    dense = [
        requests[name] for name in ("cpu", "memory", "ephemeral_storage", "nonzero_cpu", "nonzero_memory")
    ]
    sums = np.concatenate([[0.0], np.cumsum(catalog.scalar_requests.array["amount"], dtype=float)])
    largest = np.maximum.reduce(
        [*dense, sums[requests["scalars"] & 0xFFFFFFFF] - sums[requests["scalars"] >> 32]]
    )
    totals = np.bincount(pods["node"][cluster.placed], largest[pods["requests"][cluster.placed]])
    if totals.max(initial=0) > LARGEST / 2:
        raise InputError(
            f"Node {catalog.tags.texts[totals.argmax()]}: its pods request more than 2Ei of a resource"
        )
