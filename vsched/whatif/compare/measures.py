"""Measures how well a schedule uses its nodes."""

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.whatif.outcome import Outcome
from vsched.whatif.simulator import Simulator, concat_ids
from vsched.whatif.zones import zones_of
from vsched_kernels.columns.tables import NONE

# Expressions over the rows of `Outcome.utilisation`.
_FREE = (pl.col("allocatable") - pl.col("after")).clip(0).alias("free")
_SHARE = pl.col("after").cast(pl.Float64).sum() / pl.col("allocatable").cast(pl.Float64).sum()


def is_gpu(resource: str) -> bool:
    """Tell whether a resource counts GPUs, like nvidia.com/gpu, gpu.intel.com/i915 or nvidia.com/mig-1g.5gb.

    A GPU's memory does not.
    """
    return ("gpu" in resource or "/mig-" in resource) and "mem" not in resource


def count_nodes_used(simulator: Simulator) -> int:
    """Count the nodes that have any pod other than DaemonSet and mirror pods."""
    catalog = simulator.catalog
    kinds = [info.kind for info in catalog.eviction_infos.values]
    info_counts = np.array([kind not in ("DaemonSet", "Node") for kind in kinds], bool)
    pod_counts = info_counts[concat_ids(catalog.pod_eviction_infos)]
    pods = concat_ids(simulator.cluster.placed, simulator.cluster.pending)
    hosts = simulator.engine.node_of(pods[pod_counts[pods]])
    return len(np.unique(hosts[hosts != NONE]))


def resource_use(cluster: Cluster, outcome: Outcome) -> pl.DataFrame:
    """Sum what is allocatable, requested and stranded, in a row for CPU, memory and each kind of GPU.

    An amount is stranded if it is free on a node with no room for the typical pod that asks for the resource.
    """
    usage = outcome.utilisation
    resources = ["cpu", "memory", *sorted(filter(is_gpu, usage["resource"].unique()))]
    free = usage.filter(pl.col("resource").is_in([*resources, "pods"])).select("node", "resource", _FREE)
    rows = []
    for resource, requests in _typical_requests(cluster, resources).items():
        enough = free.filter(pl.col("free") >= pl.col("resource").replace_strict(requests, default=None))
        nodes_with_room = enough.group_by("node").len().filter(pl.col("len") == len(requests))
        nodes = usage.filter(resource=resource).with_columns(_FREE)
        stranded = nodes.join(nodes_with_room, on="node", how="anti")["free"]
        # Python's integers, since the sums can exceed 64 bits.
        sums = [sum(column.to_list()) for column in (nodes["allocatable"], nodes["after"], stranded)]
        rows.append((resource, *sums))
    amounts = dict.fromkeys(("allocatable", "requested", "stranded"), pl.Float64)
    return pl.DataFrame(rows, {"resource": pl.String, **amounts}, orient="row")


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


def _median_requests(catalog: Catalog, pods: Ids, resources: list[str]) -> dict[str, dict[str, int]]:
    """Return, for each resource that some of the pods ask for, their median CPU, memory and amount of it."""
    # Many pods share a row of requests, so each row is decoded once.
    rows, row_of_pod = np.unique(catalog.pods.array["requests"][pods], return_inverse=True)
    amounts: dict[str, Ints] = {resource: np.zeros(len(rows), np.int64) for resource in resources}
    for position, row in enumerate(rows.tolist()):
        for resource, amount in catalog.requests_of(row).items():
            if resource in amounts:
                amounts[resource][position] = amount
    medians = {}
    for resource in resources:
        asking = row_of_pod[amounts[resource][row_of_pod] > 0]
        if len(asking):
            medians[resource] = {
                each: int(np.sort(amounts[each][asking])[len(asking) // 2])
                for each in ("cpu", "memory", resource)
            }
    return medians
