"""Names the workload that each pod belongs to, and counts a result's pods by workload."""

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.controlplane.templates import TEMPLATE_HASH
from vsched.objects.owners import Deployment, ReplicaSet, ReplicationController, StatefulSet
from vsched.objects.store import Store, describe

# The controllers that usually stand for one revision of another workload.
_REVISIONS: dict[str, type[ReplicaSet | ReplicationController]] = {
    "ReplicaSet": ReplicaSet,
    "ReplicationController": ReplicationController,
}
_SCALED: tuple[type[Deployment | ReplicaSet | ReplicationController | StatefulSet], ...] = (
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
)


def pod_origins(catalog: Catalog, store: Store | None, pods: Ints) -> pl.DataFrame:
    """Return a row for each of these pods, with its `workload` and whether an API server has `admitted` it.

    A workload reads "Deployment shop/api", and is null for a pod without a controller. Without a `store`,
    a ReplicaSet's Deployment is known only by the ReplicaSet's name.
    """
    infos = catalog.eviction_infos.values
    info_of_pod = np.array(catalog.pod_eviction_infos, np.int32)[pods]
    admitted = np.array([not info.needs_admission for info in infos], bool)[info_of_pod]
    if not any(info.controller for info in infos):
        return pl.DataFrame({"admitted": admitted}).with_columns(workload=pl.lit(None, pl.String))

    namespaces = pl.Series(catalog.pod_namespaces, dtype=pl.String).gather(pods)
    keys = pl.DataFrame({"namespace": namespaces, "info": info_of_pod, "admitted": admitted})
    distinct = keys.select("namespace", "info").unique()
    names = [
        _workload(catalog, store, infos[info].kind, namespace, infos[info].controller)
        for namespace, info in distinct.rows()
    ]
    named = distinct.with_columns(workload=pl.Series(names, dtype=pl.String))
    return keys.join(named, on=("namespace", "info"), maintain_order="left").select("admitted", "workload")


def _workload(
    catalog: Catalog, store: Store | None, kind: str | None, namespace: str, name: str | None
) -> str | None:
    """Name the workload of a pod with this controller. A ReplicaSet gives way to its own controller."""
    if not kind or not name:
        return None
    revision = store[_REVISIONS[kind]].get((namespace, name)) if store and kind in _REVISIONS else None
    if revision and (owner := revision.metadata.controller) and owner.kind and owner.name:
        return describe(owner.kind, (namespace, owner.name))
    if kind == "ReplicaSet" and not revision:
        # A Deployment names its ReplicaSets DEPLOYMENT-HASH, and labels their pods with the hash.
        deployment, _, suffix = name.rpartition("-")
        if deployment and (TEMPLATE_HASH, suffix) in catalog.tags.known(Space.LABEL):
            return describe("Deployment", (namespace, deployment))
    return describe(kind, (namespace, name))


def by_workload(placements: pl.DataFrame, cluster: Cluster | None) -> pl.DataFrame:
    """Count the rows of `placements` by workload, with the most unplaced first. Bare pods are left out.

    The columns are `workload`, `replicas`, `pending`, `placed` and `unplaced`. `replicas` is how many pods
    the workload wants: its `spec.replicas`, or the number of its pods if that is larger or there is none.
    """
    counts = (
        placements.select("workload", "node")
        .drop_nulls("workload")
        .group_by("workload", maintain_order=True)
        .agg(pending=pl.len(), placed=pl.col("node").count(), unplaced=pl.col("node").null_count())
    )
    replicas = pl.col("pending")
    if cluster is not None and len(counts):
        counts = counts.join(_replicas(cluster), on="workload", how="left", maintain_order="left")
        replicas = pl.max_horizontal("replicas", "pending")
    numbers = replicas.alias("replicas"), pl.col("pending", "placed", "unplaced")
    table = counts.select("workload", *(each.cast(pl.Int64) for each in numbers))
    return table.sort("unplaced", descending=True, maintain_order=True)


def _replicas(cluster: Cluster) -> pl.DataFrame:
    """Return each workload of a cluster, with the number of pods that it wants."""
    catalog, store = cluster.catalog, cluster.packer.store
    with catalog.lock:
        pods = np.concatenate([cluster.placed, cluster.pending])
        active = pods[~catalog.pods.array["terminating"][pods]]
        counted = pod_origins(catalog, store, active).group_by("workload").len("replicas")
    wanted = {
        describe(kind.__name__, key): workload.spec.replicas
        for kind in _SCALED
        for key, workload in store[kind].items()
    }
    specified = pl.DataFrame([list(wanted), list(wanted.values())], counted.schema, orient="col")
    return pl.concat([counted, specified]).group_by("workload").max()
