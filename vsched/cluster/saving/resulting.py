"""The cluster that results from some changes: as a dump, and as that dump once it is loaded."""

import dataclasses
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from vsched.cluster.cluster import Cluster
from vsched.cluster.reconciling import reconcile_and_pack
from vsched.cluster.saving import statuses, workloads
from vsched.cluster.saving.changes import Changes
from vsched.cluster.saving.devices import ClaimEdits
from vsched.cluster.saving.dump import Dump, manifest_of, with_difference
from vsched.cluster.saving.nodes import remove_nodes
from vsched.cluster.saving.pods import PodEdits
from vsched.cluster.saving.volumes import update_volumes
from vsched.errors import VschedError
from vsched.features import exact_version
from vsched.io.reader import Reader
from vsched.io.sources import Source
from vsched.objects.findings import Findings
from vsched.objects.owners import ReplicaSet
from vsched.objects.store import Store
from vsched_kernels.gc_pause import collector_paused


class ResultingCluster:
    """The cluster that an answer leaves. Nothing is worked out until it is asked for."""

    def __init__(self, start: Cluster | None = None, changes: Callable[[], Changes] = Changes) -> None:
        self._start = start
        self._changes = changes

    def dump(self) -> bytes:
        """Return the cluster as a List in JSON, which is what --save writes."""
        return dump_after(self._started_from, self._changes())

    def snapshot(self) -> bytes:
        """Return the cluster as a Parquet snapshot."""
        from vsched.io.snapshot.writing import encode_snapshot  # this imports Polars

        return encode_snapshot(_read(self.dump(), Findings()))

    @cached_property
    def cluster(self) -> Cluster:
        """The cluster, as `vsched.load` would read it from the dump."""
        started, findings = time.perf_counter(), Findings()
        with collector_paused():
            loaded = reconcile_and_pack(_read(self.dump(), findings), findings)
        seconds = time.perf_counter() - started
        return dataclasses.replace(loaded, namespace=self._started_from.namespace, load_seconds=seconds)

    @property
    def _started_from(self) -> Cluster:
        if self._start is None:
            raise VschedError("this answer has no resulting cluster; one that was pickled leaves it behind")
        return self._start

    def __reduce__(self) -> tuple[Any, ...]:
        return ResultingCluster, ()


@collector_paused()
def dump_after(cluster: Cluster, changes: Changes) -> bytes:
    """Return a cluster's objects after some changes, as a List in JSON. The cluster is left as it is."""
    store, features = cluster.packer.store, cluster.catalog.features
    with cluster.catalog.lock:
        dump = Dump(store)
        workloads.keep_loaded_fields(store, dump)
        _put_objects(store, changes, dump)
        pods = PodEdits(cluster, changes, dump)
        pods.apply()
        remove_nodes(store, changes.removed_nodes, dump)
        update_volumes(store, changes, pods, dump)
        ClaimEdits(cluster, changes, pods, dump).apply()
        workloads.count_job_failures(store, changes, pods, dump)
        statuses.update_budgets(store, changes, pods, dump)
        statuses.update_quotas(cluster, dump)
    provenance = replace(
        store.provenance,
        live=False,  # so that its controllers make the pods that they lack, such as for victims
        decided_as=(exact_version(features), features.version_source),
        admission_plugins=tuple(sorted(store.admission_plugins)),
    )
    return dump.encode(provenance)


def _put_objects(store: Store, changes: Changes, dump: Dump) -> None:
    """Add, change and delete the objects of `Changes.objects`."""
    for (kind, key), new in changes.objects.items():
        if new is None:
            dump.delete(kind, key)
        elif isinstance(new, dict):
            dump.put(kind, key, dict(new))
        elif old := store[kind].get(key):
            dump.put(kind, key, with_difference(dump.read(kind, key), manifest_of(old), manifest_of(new)))
        else:
            dump.put(kind, key, manifest_of(new))
            if isinstance(new, ReplicaSet):
                workloads.complete_replica_set(store, key, new, dump)


def _read(dump: bytes, findings: Findings) -> Store:
    store = Store()
    Reader(store, "default", findings).read(Source("the resulting cluster", dump))
    return store
