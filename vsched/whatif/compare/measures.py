"""Measures how well a schedule uses its nodes."""

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.objects.devices import IMPLICIT_PREFIX
from vsched.whatif.outcome import COUNTS_DEVICES, Outcome, is_gpu
from vsched.whatif.simulator import Simulator, concat_ids
from vsched.whatif.zones import zones_of
from vsched_kernels.columns.tables import NONE

# Expressions over the rows of `Outcome.utilisation`.
_FREE = (pl.col("allocatable") - pl.col("after")).clip(0).alias("free")
_SHARE = pl.col("after").cast(pl.Float64).sum() / pl.col("allocatable").cast(pl.Float64).sum()


def count_nodes_used(simulator: Simulator) -> int:
    """Count the nodes that have any pod other than DaemonSet and mirror pods."""
    catalog = simulator.catalog
    kinds = [info.kind for info in catalog.eviction_infos.values]
    info_counts = np.array([kind not in ("DaemonSet", "Node") for kind in kinds], bool)
    pod_counts = info_counts[concat_ids(catalog.pod_eviction_infos)]
    pods = concat_ids(simulator.cluster.placed, simulator.cluster.pending)
    hosts = simulator.engine.node_of(pods[pod_counts[pods]])
    return len(np.unique(hosts[hosts != NONE]))


def resource_use(cluster: Cluster, outcome: Outcome, unschedulable: Ids) -> pl.DataFrame:
    """Sum the nodes' amounts, and what unschedulable pods request, in a row for CPU, memory and each GPU.

    An amount is stranded if it is free on a node with no room for the typical pod that asks for the resource,
    or if it is a fragment that an unschedulable pod cannot use.
    """
    usage = outcome.utilisation.filter(~COUNTS_DEVICES)
    resources = ["cpu", "memory", *sorted(filter(is_gpu, usage["resource"].unique()))]
    free = usage.filter(pl.col("resource").is_in([*resources, "pods"])).select("node", "resource", _FREE)
    requests_left, row_of_pod = _distinct_requests(cluster.catalog, unschedulable, resources)
    fragments = _fragments(usage, requests_left)
    rows = []
    for resource, requests in _typical_requests(cluster, resources).items():
        enough = free.filter(pl.col("free") >= pl.col("resource").replace_strict(requests, default=None))
        nodes_with_room = enough.group_by("node").len().filter(pl.col("len") == len(requests))
        nodes = usage.filter(resource=resource).with_columns(_FREE)
        has_room = pl.col("node").is_in(nodes_with_room["node"].implode())
        stranded = nodes.filter(~has_room | pl.col("node").is_in(fragments[resource].implode()))["free"]
        # Python's integers, since the sums can exceed 64 bits.
        columns = nodes["allocatable"], nodes["after"], nodes["free"], stranded
        unplaced = float(requests_left[resource].astype(float) @ np.bincount(row_of_pod))
        rows.append((resource, *(sum(column.to_list()) for column in columns), unplaced))
    amounts = dict.fromkeys(("allocatable", "requested", "free", "stranded", "unplaced"), pl.Float64)
    return pl.DataFrame(rows, {"resource": pl.String, **amounts}, orient="row")


def _fragments(usage: pl.DataFrame, requests: dict[str, Ints]) -> dict[str, pl.Series]:
    """Return, by resource, the nodes on which what is free is of no use to a pod that lacks room everywhere.

    Only a node that could hold the pod if it were empty counts. Its CPU or memory is a fragment if there is
    too little of it for the pod, and the GPUs that the pod asks for are, whatever is short.
    """
    nodes = usage.select(pl.col("node").unique(maintain_order=True))
    by_resource = [
        nodes.join(usage.filter(resource=resource), on="node", how="left", maintain_order="left")
        .select("allocatable", _FREE)
        .fill_null(0)
        for resource in requests
    ]
    # These have a row for each resource, and a column for each node.
    allocatable, free = (np.stack([each[name] for each in by_resource]) for name in ("allocatable", "free"))
    is_fragment = np.zeros(free.shape, bool)
    gpus = np.array(list(map(is_gpu, requests)))[:, None]
    for request in np.unique(np.stack(list(requests.values()), axis=1), axis=0)[:, :, None]:
        short = free < request
        if short.any(axis=0).all():
            is_fragment |= (short | (gpus & (request > 0))) & (allocatable >= request).all(axis=0)
    return {resource: nodes["node"].filter(row) for resource, row in zip(requests, is_fragment, strict=True)}


def device_use(outcome: Outcome) -> pl.DataFrame:
    """Return a row for each DeviceClass: its devices, and how many of them are in use before and after."""
    device_class = pl.col("resource").str.strip_prefix(IMPLICIT_PREFIX).alias("device_class")
    return (
        outcome.utilisation.filter(COUNTS_DEVICES)
        .group_by(device_class, maintain_order=True)
        .agg(pl.col("allocatable").sum().alias("devices"), pl.col("before", "after").sum())
    )


def zone_use(cluster: Cluster, outcome: Outcome) -> pl.DataFrame:
    """Return a row for each zone: its nodes, the pods placed in it, and the share of its CPU requested."""
    pods = outcome.placements.group_by("node").len("placed")
    nodes = outcome.utilisation.filter(resource="cpu").join(zones_of(cluster), on="node")
    return (
        nodes.join(pods, on="node", how="left")
        .drop_nulls("zone")
        .group_by("zone")
        .agg(pl.len().alias("nodes"), pl.col("placed").sum(), cpu_share=_SHARE.fill_nan(None))
        .sort("zone")
    )


def _typical_requests(cluster: Cluster, resources: list[str]) -> dict[str, dict[str, int]]:
    """Return, for each resource, the requests of the typical pod that asks for it.

    Those are the medians of the pending pods that ask for it, or if none does, of the running ones.
    """
    typical = _median_requests(cluster.catalog, cluster.pending, resources)
    if len(typical) < len(resources):
        typical = _median_requests(cluster.catalog, cluster.placed, resources) | typical
    return {resource: typical.get(resource, {}) | {"pods": 1} for resource in resources}


def _distinct_requests(catalog: Catalog, pods: Ids, resources: list[str]) -> tuple[dict[str, Ints], Ints]:
    """Return the amount of each resource in each distinct request of some pods, and each pod's index."""
    rows, row_of_pod = np.unique(catalog.pods.array["requests"][pods], return_inverse=True)
    amounts: dict[str, Ints] = {resource: np.zeros(len(rows), np.int64) for resource in resources}
    for position, row in enumerate(rows.tolist()):
        for resource, amount in catalog.requests_of(row).items():
            if resource in amounts:
                amounts[resource][position] = amount
    return amounts, row_of_pod


def _median_requests(catalog: Catalog, pods: Ids, resources: list[str]) -> dict[str, dict[str, int]]:
    """Return, for each resource that some of the pods ask for, their median CPU, memory and amount of it."""
    amounts, row_of_pod = _distinct_requests(catalog, pods, resources)
    medians = {}
    for resource in resources:
        asking = row_of_pod[amounts[resource][row_of_pod] > 0]
        if len(asking):
            medians[resource] = {
                each: int(np.sort(amounts[each][asking])[len(asking) // 2])
                for each in ("cpu", "memory", resource)
            }
    return medians
