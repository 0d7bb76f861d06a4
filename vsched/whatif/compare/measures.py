"""How well an outcome uses its nodes."""

import functools
from collections import defaultdict

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.whatif.outcome import Outcome
from vsched.whatif.zones import zones_of

_FREE = (pl.col("allocatable") - pl.col("after")).clip(0).alias("free")
_SHARE = pl.col("after").cast(pl.Float64).sum() / pl.col("allocatable").cast(pl.Float64).sum()


def is_gpu(resource: str) -> bool:
    """As in nvidia.com/gpu, gpu.intel.com/i915 and nvidia.com/mig-1g.5gb, but not a GPU's memory."""
    return ("gpu" in resource or "/mig-" in resource) and "mem" not in resource


def resource_use(cluster: Cluster, outcome: Outcome) -> pl.DataFrame:
    """For CPU, memory and each kind of GPU: what there is, what is requested, and what is stranded.

    Stranded is what is free on nodes with no room for the typical pod that asks for the resource.
    """
    usage, rows = outcome.utilisation, []
    names = ["cpu", "memory", *sorted(filter(is_gpu, usage["resource"].unique()))]
    free = usage.filter(pl.col("resource").is_in([*names, "pods"])).select("node", "resource", _FREE)
    for name, typical in _typical(cluster, names).items():
        roomy = free.filter(pl.col("free") >= pl.col("resource").replace_strict(typical, default=None))
        fitting = roomy.group_by("node").len().filter(pl.col("len") == len(typical))
        own = usage.filter(resource=name).with_columns(_FREE)
        stranded = own.join(fitting, on="node", how="anti")["free"]
        rows.append((name, *(sum(each.to_list()) for each in (own["allocatable"], own["after"], stranded))))
    amounts = dict.fromkeys(("allocatable", "requested", "stranded"), pl.Float64)
    return pl.DataFrame(rows, {"resource": pl.String, **amounts}, orient="row")


def zone_use(cluster: Cluster, outcome: Outcome) -> pl.DataFrame:
    """For each zone: its nodes, the pods placed in it, and the share of its CPU that is requested."""
    pods = outcome.placements.group_by("node").len("placed")
    nodes = outcome.utilisation.filter(resource="cpu").join(zones_of(cluster), on="node")
    return (
        nodes.join(pods, on="node", how="left")
        .drop_nulls("zone")
        .group_by("zone")
        .agg(pl.len().alias("nodes"), pl.col("placed").sum(), cpu_share=_SHARE.fill_nan(None))
        .sort("zone")
    )


def _typical(cluster: Cluster, names: list[str]) -> dict[str, dict[str, int]]:
    """For each resource, the median requests of the backlog's pods that ask for it, or else the running."""
    found: dict[str, dict[str, int]] = {}
    for pods in (cluster.pending, cluster.placed):
        if len(found) == len(names):
            break
        rows, which = np.unique(cluster.catalog.pods.array["requests"][pods], return_inverse=True)
        amounts: dict[str, Ints] = defaultdict(functools.partial(np.zeros, len(rows), np.int64))
        for at, row in enumerate(rows.tolist()):
            for name, amount in cluster.catalog.requests_of(row).items():
                if name in names:
                    amounts[name][at] = amount
        for name in names:
            if name not in found and len(asking := which[amounts[name][which] > 0]):
                found[name] = {
                    each: int(np.sort(amounts[each][asking])[len(asking) // 2])
                    for each in ("cpu", "memory", name)
                }
    return {name: found.get(name, {}) | {"pods": 1} for name in names}
