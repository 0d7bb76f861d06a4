"""One backlog on several clusters, under several configurations, with several seeds."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress
from vsched.errors import InputError
from vsched.whatif.compare.measures import is_gpu, resource_use, zone_use
from vsched.whatif.executors import Task, sweep
from vsched.whatif.outcome import Outcome, outcome_of
from vsched.whatif.pickled import Parcel
from vsched.whatif.simulator import Stage, joined
from vsched_kernels.columns.tables import NONE

_POD = ["namespace", "name"]
_VARIANTS = (
    dict.fromkeys(("variant", "cluster", "config"), pl.String)
    | dict.fromkeys(("seed", "pending", "placed", "unplaced", "preempted", "nodes", "nodes_used"), pl.Int64)
    | dict.fromkeys(("cpu_share", "memory_share", "gpu_share"), pl.Float64)
    | dict.fromkeys(("stranded_cpu", "stranded_memory", "stranded_gpu", "zone_skew"), pl.Float64)
)


@dataclass(frozen=True, eq=False)
class Comparison:
    variants: pl.DataFrame  # a row for each, in the order given
    zones: pl.DataFrame  # for each variant and zone: nodes, pods placed, and the share of CPU requested
    differences: pl.DataFrame  # for each pod that does not fare alike everywhere, a row for each variant
    outcomes: dict[str, Outcome]  # by variant


def compare(
    clusters: Cluster | Mapping[str, Cluster],
    configs: Config | Mapping[str, Config | None] | None = None,
    *,
    seeds: Iterable[int | None] = (None,),
    threads: int | None = None,
    dask: str | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Schedule each cluster under each configuration with each seed. None is the default configuration.

    A pod differs if its status does, or its node within one cluster.
    """
    if isinstance(clusters, list | tuple) or isinstance(configs, list | tuple):
        raise TypeError("give several clusters or configurations as a dict, by name")
    places = dict(clusters) if isinstance(clusters, Mapping) else {"cluster": clusters}
    settings = (
        dict(configs) if isinstance(configs, Mapping) else {"config" if configs else "default": configs}
    )
    for cluster in places.values():
        check_arguments(cluster, *settings.values())
    axes: tuple[list[Any], ...] = list(places), list(settings), list(dict.fromkeys(seeds))
    grid = list(itertools.product(*axes))
    if len(grid) < 2:
        raise InputError("there is nothing to compare: give two or more clusters, configurations or seeds")
    names = [
        ", ".join(
            word for word, axis in zip((place, setting, _seed(seed)), axes, strict=True) if len(axis) > 1
        )
        for place, setting, seed in grid
    ]
    parcels = {name: Parcel.of(cluster, *settings.values()) for name, cluster in places.items()}
    tasks = [Task(parcels[place], partial(_run, settings[setting], seed)) for place, setting, seed in grid]
    rows, zones, outcomes = zip(*sweep(tasks, threads, dask, progress), strict=True)
    # The seed is shown as the engine takes it, which fits a column.
    variants = [
        row | {"variant": name, "cluster": place, "config": setting, "seed": seed and seed % 2**63}
        for row, name, (place, setting, seed) in zip(rows, names, grid, strict=True)
    ]
    fates = pl.concat(
        outcome.placements.select(*_POD, "status", "node", variant=pl.lit(name), cluster=pl.lit(place))
        for outcome, name, (place, *_) in zip(outcomes, names, grid, strict=True)
    )
    return Comparison(
        pl.DataFrame(variants, _VARIANTS),
        pl.concat(
            each.select(pl.lit(name).alias("variant"), pl.all())
            for name, each in zip(names, zones, strict=True)
        ),
        _differences(fates),
        dict(zip(names, outcomes, strict=True)),
    )


def _seed(seed: int | None) -> str:
    return "no seed" if seed is None else f"seed {seed}"


def _run(
    config: Config | None, seed: int | None, parcel: Parcel
) -> tuple[dict[str, Any], pl.DataFrame, Outcome]:
    cluster = parcel.keep(None, lambda own: own)
    stage = Stage(cluster, config, seed)
    outcome = outcome_of(stage.result(stage.decide(cluster.pending)))
    stage.close()
    summary, zones, use = outcome.summary, zone_use(cluster, outcome), resource_use(cluster, outcome)
    row = {
        "pending": summary.pending,
        "placed": summary.scheduled,
        "unplaced": summary.pending - summary.scheduled,
        "preempted": summary.preempted,
        "nodes": summary.nodes,
        "nodes_used": _nodes_used(stage),
        "zone_skew": zones.select(pl.col("cpu_share").max() - pl.col("cpu_share").min()).item(),
    }
    gpus = list(filter(is_gpu, use["resource"]))
    for name, resources in (("cpu", ["cpu"]), ("memory", ["memory"]), ("gpu", gpus)):
        own = use.filter(pl.col("resource").is_in(resources)).drop("resource")
        allocatable, requested, stranded = own.sum().row(0)
        if allocatable:
            row |= {f"{name}_share": requested / allocatable, f"stranded_{name}": stranded}
    return row, zones, outcome


def _nodes_used(stage: Stage) -> int:
    """Those that have more than the pods that every node has."""
    catalog = stage.catalog
    own = np.array([each.kind not in ("DaemonSet", "Node") for each in catalog.eviction_infos.values], bool)
    pods = joined(stage.cluster.placed, stage.cluster.pending)
    hosts = stage.engine.node_of(pods[own[joined(catalog.pod_eviction_infos)[pods]]])
    return len(np.unique(hosts[hosts != NONE]))


def _differences(fates: pl.DataFrame) -> pl.DataFrame:
    moved = (pl.col("node").n_unique().over(*_POD, "cluster") > 1).alias("moved")
    differs = (pl.col("moved").any() | (pl.col("status").n_unique() > 1)).over(_POD)
    found = fates.with_columns(moved).filter(differs).sort(_POD, maintain_order=True)
    return found.select(*_POD, "variant", "status", "node")
