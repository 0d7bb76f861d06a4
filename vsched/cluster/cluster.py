"""A cluster, packed and ready to schedule."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vsched.cluster.copying import structural_copy
from vsched.cluster.missing_kinds import note_gaps
from vsched.cluster.overfill import check_sums, overfilling
from vsched.cluster.packer import Packer
from vsched.cluster.whole_store import Packing
from vsched.columns.catalog import Catalog
from vsched.features import DEFAULT_FEATURES, Features
from vsched.objects.findings import Findings, warn
from vsched.objects.pod import Pod
from vsched.objects.store import Store
from vsched_kernels.columns.tables import NONE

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

    def copy(self) -> "Cluster":
        """Return a cluster whose store and catalog can be changed without changing this one."""
        with self.catalog.lock:
            return replace(self, packer=structural_copy(self.packer))

    def __repr__(self) -> str:
        return (
            f"<Cluster: {len(self.nodes)} nodes, {len(self.placed)} placed pods, {len(self.pending)} pending>"
        )


def pack_cluster(
    store: Store, findings: Findings | None = None, features: Features = DEFAULT_FEATURES
) -> Cluster:
    """Raises InputErrors for all invalid objects, and for the errors that `findings` has already."""
    findings = findings or Findings()
    packing = Packing(store, findings, features)
    nodes, (pods, made) = packing.nodes(), packing.pods()
    findings.report()
    packer, catalog = packing.packer, packing.packer.catalog
    hosts = catalog.pods.array["node"][pods]
    known = np.isin(hosts, catalog.nodes.array["name"][nodes])
    cluster = Cluster(packer, nodes, pods[known], pods[hosts == NONE])
    _warn_of(
        cluster, pods[~known & (hosts != NONE)], "is on a node that is not in the input, and is passed over"
    )
    refused = catalog.shapes.array["rejected"][catalog.pods.array["shape"][cluster.placed]]
    if len(odd := np.flatnonzero(refused != NONE)):
        reason = catalog.texts.values[refused[odd[0]]]
        _warn_of(
            cluster, cluster.placed[odd], f"stays on its node, though admission would refuse it: {reason}"
        )
    for name in sorted(packer.uncounted):
        warn(f"some pods request {name!r}, which is not a resource name and does not count")
    check_sums(catalog, cluster.placed)
    _warn_of(
        cluster,
        overfilling(catalog, nodes, cluster.placed, made),
        "bypasses the scheduler and overfills the node",
    )
    note_gaps(store, catalog)
    catalog.pod_order_keys()
    store.release(Pod)
    return cluster


def _warn_of(cluster: Cluster, pods: Ids, text: str) -> None:
    if len(pods):
        catalog, pod = cluster.catalog, pods[0]
        first = cluster.packer.store.locate(Pod, (catalog.pod_namespaces[pod], catalog.pod_names[pod]))
        node = catalog.tags.texts[catalog.pods.array["node"][pod]]
        more = f"; so for {len(pods) - 1:,} more" if len(pods) > 1 else ""
        warn(f"{first} (nodeName {node}) {text}{more}")
