"""`vsched.compare`: schedules several clusters, under several configurations, with several seeds."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress, Status
from vsched.errors import InputError
from vsched.objects.findings import warn
from vsched.whatif.compare.measures import count_nodes_used, device_use, resource_use, zone_use
from vsched.whatif.executors import sweep
from vsched.whatif.outcome import Outcome, is_gpu, outcome_of
from vsched.whatif.simulator import Simulator
from vsched.whatif.tasks import SharedCluster, Task

_POD = ["namespace", "name"]
_VARIANT_SCHEMA = (
    dict.fromkeys(("variant", "cluster", "config"), pl.String)
    | dict.fromkeys(("seed", "pending", "placed", "unplaced", "preempted", "nodes", "nodes_used"), pl.Int64)
    | dict.fromkeys(("cpu_share", "memory_share", "gpu_share"), pl.Float64)
    | dict.fromkeys(("stranded_cpu", "stranded_memory", "stranded_gpu", "zone_skew"), pl.Float64)
    | dict.fromkeys(("free_cpu", "free_memory", "free_gpu"), pl.Float64)
    | dict.fromkeys(("unplaced_cpu", "unplaced_memory", "unplaced_gpu"), pl.Float64)
)


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` found. A variant is one cluster under one configuration with one seed."""

    variants: pl.DataFrame  # a row for each, in the order given
    zones: pl.DataFrame  # for each variant and zone: nodes, pods placed, and the share of CPU requested
    differences: pl.DataFrame  # for each pod that does not fare alike everywhere, a row for each variant
    outcomes: dict[str, Outcome]  # by variant
    # For each variant and DeviceClass: its devices, and how many of them are in use before and after.
    devices: pl.DataFrame = field(default_factory=pl.DataFrame)


class Combination(NamedTuple):
    """What a variant consists of."""

    name: str
    cluster: str  # a key of the clusters to compare
    config: str  # a key of the configurations
    seed: int | None
    order: str  # of a replay


class _VariantResult(NamedTuple):
    """What a variant's task sends back."""

    measures: dict[str, Any]  # by column of `Comparison.variants`
    zones: pl.DataFrame
    outcome: Outcome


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
    clusters, configs = by_name(clusters, configs)
    variants = combine(list(clusters), list(configs), list(dict.fromkeys(seeds)))
    if len(variants) < 2:
        raise InputError("there is nothing to compare: give two or more clusters, configurations or seeds")
    for resource in sorted(
        {each for config in configs.values() if config for each in config.managed_resources}
    ):
        warn(f"where a plugin shares {resource} out, every card that is in use counts as requested in full")

    shared = {name: SharedCluster.of(cluster, *configs.values()) for name, cluster in clusters.items()}
    tasks = [Task(shared[each.cluster], partial(_run, configs[each.config], each.seed)) for each in variants]
    results = sweep(tasks, threads, dask, progress)

    rows, zones, devices, placements = [], [], [], []
    outcomes = {}
    for variant, result in zip(variants, results, strict=True):
        seed = variant.seed and variant.seed % 2**63  # as the engine takes it, which fits a column
        identity = {
            "variant": variant.name,
            "cluster": variant.cluster,
            "config": variant.config,
            "seed": seed,
        }
        rows.append(identity | result.measures)
        name = pl.lit(variant.name).alias("variant")
        zones.append(result.zones.select(name, pl.all()))
        devices.append(device_use(result.outcome).select(name, pl.all()))
        pods = result.outcome.placements
        placements.append(
            pods.select(*_POD, "status", "node", "devices", name, cluster=pl.lit(variant.cluster))
        )
        outcomes[variant.name] = result.outcome
    differences = _differences(pl.concat(placements))
    return Comparison(
        pl.DataFrame(rows, _VARIANT_SCHEMA), pl.concat(zones), differences, outcomes, pl.concat(devices)
    )


def by_name(
    clusters: Cluster | Mapping[str, Cluster], configs: Config | Mapping[str, Config | None] | None
) -> tuple[Mapping[str, Cluster], Mapping[str, Config | None]]:
    """Check the clusters and configurations to compare, and name those that are given alone."""
    if isinstance(clusters, list | tuple) or isinstance(configs, list | tuple):
        raise TypeError("give several clusters or configurations as a dict, by name")
    if not isinstance(clusters, Mapping):
        clusters = {"cluster": clusters}
    if not isinstance(configs, Mapping):
        configs = {"config" if configs else "default": configs}
    for cluster in clusters.values():
        check_arguments(cluster, *configs.values())
    return clusters, configs


def combine(
    clusters: list[str], configs: list[str], seeds: list[int | None], orders: Sequence[str] = ("greedy",)
) -> list[Combination]:
    """Return every combination, each named by the parts in which the variants differ."""
    varies = [len(clusters) > 1, len(configs) > 1, len(orders) > 1, len(seeds) > 1]
    variants = []
    for cluster, config, order, seed in itertools.product(clusters, configs, orders, seeds):
        words = cluster, config, order, "no seed" if seed is None else f"seed {seed}"
        name = ", ".join(itertools.compress(words, varies))
        variants.append(Combination(name, cluster, config, seed, order))
    return variants


def _run(config: Config | None, seed: int | None, shared: SharedCluster) -> _VariantResult:
    """Schedule one variant and measure it."""
    # Scheduling changes none of a cluster's pods or nodes, so one copy serves all variants in this thread.
    cluster = shared.cached(None, lambda copy: copy)
    simulator = Simulator(cluster, config, seed)
    decisions = simulator.schedule_pending(cluster.pending)
    outcome = outcome_of(simulator.result(decisions))
    simulator.close()
    summary = outcome.summary
    zones = zone_use(cluster, outcome)
    measures = {
        "pending": summary.pending,
        "placed": summary.scheduled,
        "unplaced": summary.pending - summary.scheduled,
        "preempted": summary.preempted,
        "nodes": summary.nodes,
        "nodes_used": count_nodes_used(simulator),
        "zone_skew": zones.select(pl.col("cpu_share").max() - pl.col("cpu_share").min()).item(),
    }
    use = resource_use(cluster, outcome, decisions.pods[decisions.status == Status.Unschedulable])
    gpus = list(filter(is_gpu, use["resource"]))
    for name, resources in (("cpu", ["cpu"]), ("memory", ["memory"]), ("gpu", gpus)):
        amounts = use.filter(pl.col("resource").is_in(resources)).drop("resource")
        allocatable, requested, free, stranded, unplaced = amounts.sum().row(0)
        if allocatable:
            measures[f"{name}_share"] = requested / allocatable
            measures[f"stranded_{name}"] = stranded
            measures[f"free_{name}"] = free
            measures[f"unplaced_{name}"] = unplaced
    return _VariantResult(measures, zones, outcome)


def _differences(placements: pl.DataFrame) -> pl.DataFrame:
    """Keep all variants' rows for the pods whose status differs, or whose node does within one cluster."""
    moved = (pl.col("node").n_unique().over(*_POD, "cluster") > 1).alias("moved")
    differs = (pl.col("moved").any() | (pl.col("status").n_unique() > 1)).over(_POD)
    differing = placements.with_columns(moved).filter(differs).sort(_POD, maintain_order=True)
    return differing.select(*_POD, "variant", "status", "node", "devices")
