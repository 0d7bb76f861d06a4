"""Finds the pods of workloads in a packed cluster, and reads what the controllers need to know of them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.controlplane.eviction import Readiness, readiness_of
from vsched.controlplane.ownership import PodSet
from vsched.controlplane.rolling.state import Flags
from vsched.controlplane.workloads import Controllers
from vsched.objects.base import column
from vsched.objects.node import decimal
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Store
from vsched.whatif.simulator import concat_ids
from vsched_kernels.columns.tables import LARGEST, NONE

# vsched has no clock, so the release is taken to come this long after the cluster's newest pod.
_SECONDS_SINCE_NEWEST = 3600


class Census:
    """Groups pods by their controller and their labels. One pod stands for each group in `controllers`."""

    def __init__(self, catalog: Catalog, store: Store, pods: Ids) -> None:
        infos = np.array(catalog.pod_eviction_infos, np.int64)[pods]
        keys = infos << 32 | catalog.pods.array["labels"][pods]
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1)).tolist()
        pods = pods[order]
        self._groups: dict[Key, Ids] = {}  # by the pod that stands for each
        for start, end in zip(starts, [*starts[1:], len(pods)], strict=False):
            row = pods[start]
            key = catalog.pod_namespaces[row], catalog.pod_names[row]
            pod = catalog.pod_objects[row]
            if not pod.metadata.controller:  # it may be adopted, by its labels
                labels = catalog.labels_of(catalog.pods.array["labels"][row])
                pod = replace(pod, metadata=replace(pod.metadata, labels=labels))
            store[Pod][key] = pod
            self._groups[key] = pods[start:end]
        self.controllers = Controllers(store)
        self.controllers.index_pods()
        store[Pod].clear()

    def rows(self, pod_sets: Iterable[PodSet]) -> Ids:
        """Return all the pods that some of those in `controllers` stand for."""
        return concat_ids(*(self._groups[each.namespace, name] for each in pod_sets for name in each.names))


def are_ready(catalog: Catalog, pods: Ids) -> Flags:
    """Return whether each pod is ready or is taken to become so, given that it has a node."""
    objects = list(map(catalog.pod_objects.__getitem__, pods.tolist()))
    statuses = column(objects, "status")
    is_stored = map(bool, column(column(objects, "metadata"), "resource_version"))
    keys = list(zip(column(statuses, "phase"), column(statuses, "conditions"), is_stored, strict=True))
    ready = {
        key: readiness_of(pod) is not Readiness.NOT_READY
        for key, pod in dict(zip(keys, objects, strict=True)).items()
    }
    was_pending = catalog.pods.array["node"][pods] == NONE
    return np.asarray(_looked_up(ready, keys, bool) | was_pending)


def deletion_costs(catalog: Catalog, pods: Ids) -> Ints:
    """Return each pod's controller.kubernetes.io/pod-deletion-cost, which is 0 if it has none."""
    metas = column(map(catalog.pod_objects.__getitem__, pods.tolist()), "metadata")
    texts = column(column(metas, "annotations"), "deletion_cost")
    costs = {text: min(max(decimal(text) or 0, -(2**31)), 2**31 - 1) for text in set(texts)}
    return _looked_up(costs, texts, np.int64)


def ages(catalog: Catalog, pods: Ids) -> Ints:
    """Return each pod's age as the ReplicaSet controller rounds it, or 0 if it has no creationTimestamp."""
    created = catalog.pods.array["created"]
    newest = created[created != LARGEST].max(initial=0)
    own = created[pods]
    seconds = np.where(own == LARGEST, 1, newest + _SECONDS_SINCE_NEWEST - np.minimum(own, newest))
    return np.asarray(np.log2(seconds), np.int64)


def ties(catalog: Catalog, pods: Ids) -> Ints:
    """Rank pods by UID, as the ReplicaSet controller does those of one age. Without UIDs, newest first."""
    uids = list(map(catalog.pod_uids.__getitem__, pods.tolist()))
    if uids and all(uids):
        return np.unique(np.array(uids), return_inverse=True)[1]
    return np.asarray(-catalog.pods.array["created"][pods])


def _looked_up(values: dict[Any, Any], keys: list[Any], dtype: type) -> NDArray[Any]:
    return np.fromiter(map(values.__getitem__, keys), dtype, len(keys))
