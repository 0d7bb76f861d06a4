"""A cluster, packed and ready to schedule."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from vsched.cluster.admitting import admit_cluster
from vsched.cluster.copying import structural_copy
from vsched.cluster.missing_kinds import note_gaps
from vsched.cluster.overfill import check_sums, overfilling
from vsched.cluster.packer import Packer
from vsched.cluster.whole_store import pack_store
from vsched.columns.catalog import Catalog
from vsched.features import DEFAULT_FEATURES, Features
from vsched.objects.findings import Findings, listing, warn
from vsched.objects.foreign import UNREQUESTED_GPU
from vsched.objects.owners import StatefulSet
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Store
from vsched_kernels.columns.tables import NONE

Ids = NDArray[np.int32]


@dataclass(frozen=True, eq=False, repr=False)
class Cluster:
    """The nodes and pods of a cluster, as `vsched.load` returns them. Scheduling never changes it."""

    packer: Packer  # has the store and the catalog, and can pack more nodes and pods
    nodes: Ids  # rows of the catalog's nodes, in the order of their names
    placed: Ids  # rows of the catalog's pods: those that are on one of the nodes, in the order of the input
    pending: Ids  # likewise, those that name no node
    load_seconds: float = 0.0  # how long `vsched.load` took
    # By StatefulSet that is OrderedReady: the pods that were made for it, in the order of their ordinals.
    made_in_order: dict[Key, Ids] = field(default_factory=dict)
    namespace: str = "default"  # what `vsched.load` gave the objects that named none
    # For a replay, in which quotas are decided over time. `uncounted` is None unless the cluster was loaded
    # for one, and then has the pending pods that have yet to be counted against ResourceQuotas.
    uncounted: Ids | None = None
    as_read: Store | None = None  # the objects before any was decided, if a replay must load them again

    @property
    def catalog(self) -> Catalog:
        """The tables that the cluster is packed into."""
        return self.packer.catalog

    @property
    def kubernetes_version(self) -> str:
        """The release whose decisions are made, such as "1.34"."""
        return self.catalog.features.version

    def copy(self) -> "Cluster":
        """Return a cluster whose store and catalog can be changed without changing this one."""
        with self.catalog.lock:
            return replace(self, packer=structural_copy(self.packer))

    def __repr__(self) -> str:
        return (
            f"<Cluster: {len(self.nodes)} nodes, {len(self.placed)} placed pods, {len(self.pending)} pending>"
        )


def pack_cluster(
    store: Store,
    findings: Findings | None = None,
    features: Features = DEFAULT_FEATURES,
    defer_quotas: bool = False,
) -> Cluster:
    """Pack a store into a cluster, warn of what is odd about it, and free the store's pods.

    Raises InputErrors for all invalid objects, and for the errors that `findings` has already.
    """
    findings = findings or Findings()
    packer, nodes, pods, workload_pods = pack_store(store, findings, features)
    findings.report()
    uncounted = admit_cluster(packer, pods, workload_pods, defer_quotas)
    pods = packer.jobs.assign(pods)
    catalog = packer.catalog
    node_names = catalog.pods.array["node"][pods]
    is_placed = np.isin(node_names, catalog.nodes.array["name"][nodes])
    is_pending = node_names == NONE
    cluster = Cluster(
        packer,
        nodes,
        pods[is_placed],
        pods[is_pending],
        made_in_order=_made_in_order(store, workload_pods),
        uncounted=uncounted if defer_quotas else None,
    )

    on_unknown_nodes = pods[~is_placed & ~is_pending]
    _warn_of(
        cluster,
        on_unknown_nodes,
        "is on a node that is not in the input, and is passed over, but still counts as a replica",
    )
    _warn_of_rejected(cluster)
    _warn_of_gpu_fractions(cluster)
    for name in sorted(packer.uncounted):
        warn(f"some pods request {name!r}, which is not a resource name and does not count")
    if running := packer.pod_claims.running_without_devices:
        warn(
            f"{listing(['/'.join(key) for key in running], 3)} run with claims that are not in the input or "
            "are not allocated, so any devices that they use count as free"
        )
    check_sums(catalog, cluster.placed)
    too_large = overfilling(catalog, nodes, cluster.placed, workload_pods)
    _warn_of(cluster, too_large, "bypasses the scheduler and overfills the node")
    note_gaps(store, catalog)

    catalog.pod_order_keys()  # made now, so that the first engine need not
    store.release(Pod)
    return cluster


def _made_in_order(store: Store, workload_pods: Ids) -> dict[Key, Ids]:
    """Return `Cluster.made_in_order`. `workload_pods` has the rows of `store.made`, in its order."""
    found = {}
    start = 0
    for (kind, key), pods in store.made.items():
        if kind is StatefulSet and store[StatefulSet][key].spec.pod_management_policy == "OrderedReady":
            found[key] = workload_pods[start : start + len(pods)]
        start += len(pods)
    return found


def _warn_of_rejected(cluster: Cluster) -> None:
    """Warn of the placed pods that admission would refuse."""
    catalog = cluster.catalog
    rejections = catalog.shapes.array["rejected"][catalog.pods.array["shape"][cluster.placed]]
    rejected = np.flatnonzero(rejections != NONE)
    if len(rejected):
        reason = catalog.texts.values[rejections[rejected[0]]]
        problem = f"stays on its node, though admission would refuse it: {reason}"
        _warn_of(cluster, cluster.placed[rejected], problem)


def _warn_of_gpu_fractions(cluster: Cluster) -> None:
    """Warn of the placed pods that use a GPU by an annotation alone."""
    catalog = cluster.catalog
    texts = [number for number, text in enumerate(catalog.texts.values) if text in UNREQUESTED_GPU]
    if texts:
        reasons = catalog.shapes.array["unsupported"][catalog.pods.array["shape"][cluster.placed]]
        problem = "uses a part of a GPU without requesting it, so that GPU counts as free"
        _warn_of(cluster, cluster.placed[np.isin(reasons, texts)], problem)


def _warn_of(cluster: Cluster, pods: Ids, problem: str) -> None:
    """Give one warning for some pods that name a node, if there are any. It names the first of them."""
    if not len(pods):
        return
    catalog = cluster.catalog
    pod = pods[0]
    first = cluster.packer.store.locate(Pod, (catalog.pod_namespaces[pod], catalog.pod_names[pod]))
    node = catalog.tags.texts[catalog.pods.array["node"][pod]]
    more = f"; so for {len(pods) - 1:,} more" if len(pods) > 1 else ""
    warn(f"{first} (nodeName {node}) {problem}{more}")
