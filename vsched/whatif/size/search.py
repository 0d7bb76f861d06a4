"""`vsched.size`: searches for the fewest new nodes that place a backlog."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.resulting import ResultingCluster
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress, Status
from vsched.engine.jobs import NOT_ADMITTED
from vsched.errors import InputError
from vsched.objects.findings import warn
from vsched.whatif.executors import core_count, sweep
from vsched.whatif.manifests import ManifestSources, read_manifests
from vsched.whatif.outcome import Outcome, outcome_of
from vsched.whatif.selection import listed
from vsched.whatif.size.changes import changes_with_nodes
from vsched.whatif.size.node_counts import NodeCountSearch
from vsched.whatif.size.node_types import NodeType, node_types, unused_objects
from vsched.whatif.size.reasons import MOST_EXPLAINED
from vsched.whatif.size.scale_up import Counts, ScaleUp, ScaleUpResult
from vsched.whatif.tasks import SharedCluster, Task

_ADDED_SCHEMA = dict.fromkeys(("type", "node", "zone"), pl.String)
_TYPE_SCHEMA = {
    "type": pl.String,
    "nodes": pl.Int64,
    "price": pl.Float64,
    "cost": pl.Float64,
    "placed": pl.Int64,
    "unplaced": pl.Int64,
    "preempted": pl.Int64,
    "daemon_pods": pl.Int64,
    "unplaced_daemon_pods": pl.Int64,
    "exhaustive": pl.Boolean,
    "limit_reached": pl.Boolean,
}


@dataclass(frozen=True, eq=False)
class Sizing:
    """What `size` found for each type of node."""

    types: pl.DataFrame  # a row for each, the best first
    added: pl.DataFrame  # each type's new nodes, with their zones
    unplaced: pl.DataFrame  # for each type, the pods that it does not help, and why a new node does not
    outcomes: dict[str, Outcome]  # by type, the schedule that verifies its answer
    warnings: tuple[str, ...] = ()  # what was guessed or is missing about the new nodes
    # By status: the jobs that have no quota or are not modelled, whose pods the answer leaves out.
    jobs_left_out: dict[str, int] = field(default_factory=dict)
    resulting: ResultingCluster = field(default_factory=ResultingCluster)

    @property
    def cluster(self) -> Cluster:
        """The cluster with the new nodes of the best type and the backlog placed, for further questions."""
        return self.resulting.cluster


class _TypeResult(NamedTuple):
    """What the task of one type of node sends back."""

    row: dict[str, Any]  # of `Sizing.types`, without the price and the cost
    added: pl.DataFrame
    unplaced: pl.DataFrame
    outcome: Outcome
    warnings: list[str]
    counts: Counts


def size(
    cluster: Cluster,
    config: Config | None = None,
    *,
    types: ManifestSources = (),
    like: str | Iterable[str] = (),
    zones: str | Iterable[str] = (),
    prices: Mapping[str, float] | None = None,
    limit: int = 5000,
    strict: bool = False,
    seed: int | None = None,
    threads: int | None = None,
    dask: str | None = None,
    progress: Progress | None = None,
    startup_taints: str | Iterable[str] = (),
) -> Sizing:
    """Find, for each type of node alone, the fewest that place as much of the backlog as any number tried.

    `types` holds Node manifests, and `like` names nodes of the cluster. `prices` go by those names. The
    answer preempts no pod that more nodes would spare, and has at most `limit` nodes. `startup_taints` are
    the keys of taints that a node loses once it is ready, beyond the well-known ones.
    """
    check_arguments(cluster, config)
    if limit < 1:
        raise InputError("limit must be at least 1")
    given = read_manifests(types, "node type", "default", strict, cluster.catalog.features)
    candidates = node_types(cluster.packer.store, given, listed(like), listed(zones), listed(startup_taints))
    names = [node_type.name for node_type in candidates]
    prices = prices or {}
    _check_prices(prices, names)

    shared = SharedCluster.of(cluster, config)
    # The cores that the types leave idle try further counts. The user's plugins need not be safe on threads.
    cores = 1 if dask is not None or shared.extended else max(1, core_count(threads) // len(candidates))
    search = functools.partial(_size_type, config, seed, limit, cores)
    tasks = [Task(shared, functools.partial(search, each)) for each in candidates]
    results = dict(zip(names, sweep(tasks, threads, dask, progress), strict=True))

    rows = [result.row | {"price": prices.get(name)} for name, result in results.items()]
    ranked = (
        pl.DataFrame(rows, _TYPE_SCHEMA)
        .with_columns(cost=pl.col("price") * pl.col("nodes"))
        .sort("unplaced", "preempted", "cost", "nodes", nulls_last=True, maintain_order=True)
    )
    jobs = cluster.packer.store.jobs
    warnings = []
    if unused := unused_objects(given):
        counts = ", ".join(f"{count:,} {kind}" for kind, count in unused.items())
        warnings.append(f"not used, since they are no part of a node type: {counts}")
    warnings += [f"node type {name}: {text}" for name, result in results.items() for text in result.warnings]
    for text in warnings:
        warn(text)
    best = candidates[names.index(ranked["type"][0])]
    changes = functools.partial(changes_with_nodes, cluster, config, seed, best, results[best.name].counts)
    return Sizing(
        types=ranked,
        added=pl.concat(result.added for result in results.values()),
        unplaced=pl.concat(result.unplaced for result in results.values()),
        outcomes={name: result.outcome for name, result in results.items()},
        warnings=tuple(warnings),
        jobs_left_out=dict(Counter(filter(None, (NOT_ADMITTED.get(job.admission.name) for job in jobs)))),
        resulting=ResultingCluster(cluster, changes),
    )


def _check_prices(prices: Mapping[str, float], names: list[str]) -> None:
    """Raise InputError for a price that is for no type, or is no finite number from 0 up."""
    for name, price in prices.items():
        if name not in names:
            raise InputError(f"there is a price for {name!r}, but the types are {', '.join(names)}")
        if not 0 <= price < math.inf:
            raise InputError(f"the price of {name} must be a number, and not negative")


def _size_type(
    config: Config | None,
    seed: int | None,
    limit: int,
    cores: int,
    node_type: NodeType,
    shared: SharedCluster,
) -> _TypeResult:
    """Find the fewest nodes of one type, and schedule the backlog with them to verify the answer."""
    cluster = shared.copy()
    scale_up = ScaleUp(cluster, node_type, config, seed)
    search = NodeCountSearch(scale_up, len(node_type.zones), cores)
    found = search.run(len(cluster.pending), len(cluster.placed), limit)
    result = scale_up.simulate(found.counts)
    outcome = outcome_of(result.simulator.result(result.backlog))
    unplaced, unexplained = _unplaced_pods(scale_up, result, outcome)
    warnings = scale_up.warnings(result) if result.nodes or any(result.shortfall) else []
    if found.erratic:
        warnings.append("more nodes placed fewer pods, so a number that was not tried may place more")
    if unexplained:
        warnings.append(
            f"only {MOST_EXPLAINED} distinct pods are tried on a new node, so {unexplained:,} more have the "
            "scheduler's message for the whole cluster"
        )
    scheduled_daemons = int((result.daemons.status == Status.Scheduled).sum())
    row = {
        "type": node_type.name,
        "nodes": len(result.nodes),
        "placed": outcome.summary.scheduled,
        "unplaced": outcome.summary.pending - outcome.summary.scheduled,
        "preempted": outcome.summary.preempted,
        "daemon_pods": scheduled_daemons + sum(len(node.copied_pods) for node in result.nodes),
        "unplaced_daemon_pods": len(result.daemons.pods) - scheduled_daemons,
        "exhaustive": found.exhaustive,
        "limit_reached": found.limit_reached,
    }
    added = [(node_type.name, node.name, node.zone) for node in result.nodes]
    unplaced = unplaced.select(
        pl.lit(node_type.name).alias("type"), "namespace", "name", "status", "message", "workload"
    )
    return _TypeResult(
        row, pl.DataFrame(added, _ADDED_SCHEMA, orient="row"), unplaced, outcome, warnings, found.counts
    )


def _unplaced_pods(scale_up: ScaleUp, result: ScaleUpResult, outcome: Outcome) -> tuple[pl.DataFrame, int]:
    """Return the pods without a node, each with the reason on a new node if there is one.

    Also return how many of them were not tried on a new node.
    """
    pods, unexplained = outcome.placements, 0
    if result.shortfall[0]:
        reasons, unexplained = scale_up.try_spare_nodes(result)
        # A gang's message starts with how far it falls short.
        of_gang = pl.col("message").str.extract(r"^(\w+ \S+/\S+ (?:needs|not found).*?)(?:\. For |$)") + ". "
        pods = pods.with_columns(message=pl.coalesce(of_gang.fill_null("") + pl.lit(reasons), "message"))
    return pods.filter(pl.col("node").is_null()), unexplained
