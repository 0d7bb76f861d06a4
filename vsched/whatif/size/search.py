"""The fewest new nodes that place a backlog."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress, Status
from vsched.errors import InputError
from vsched.whatif.bisection import least
from vsched.whatif.executors import Task, sweep
from vsched.whatif.manifests import ManifestSources, read_manifests
from vsched.whatif.outcome import Outcome, outcome_of
from vsched.whatif.pickled import Parcel, portable
from vsched.whatif.selection import listed
from vsched.whatif.size.node_types import NodeType, node_types
from vsched.whatif.size.scale_up import Growth

# Counts below the one found are all tried, as far down as so many decisions pay for.
_SPARE_DECISIONS, _FEWEST_SPARES, _MOST_SPARES = 500_000, 2, 128
_TYPES = {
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
    types: pl.DataFrame  # a row for each, the best first
    added: pl.DataFrame  # each type's new nodes, with their zones
    unplaced: pl.DataFrame  # for each type, the pods that it does not help, and why
    outcomes: dict[str, Outcome]  # by type, the schedule that verifies its answer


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
) -> Sizing:
    """For each type of node alone, find the fewest that place as much of the backlog as any number would.

    `types` holds Node manifests, and `like` names nodes of the cluster. `prices` go by those names. The
    answer preempts no pod that more nodes would spare, and has at most `limit` nodes.
    """
    check_arguments(cluster, config)
    if limit < 1:
        raise InputError("limit must be at least 1")
    given, prices = read_manifests(types, "node type", "default", strict), prices or {}
    kinds = portable(node_types(cluster.packer.store, given, listed(like), listed(zones)))
    names = [kind.name for kind in kinds]
    for name, price in prices.items():
        if name not in names:
            raise InputError(f"there is a price for {name!r}, but the types are {', '.join(names)}")
        if not 0 <= price < math.inf:
            raise InputError(f"the price of {name} must be a number, and not negative")
    parcel = Parcel.of(cluster, config)
    tasks = [Task(parcel, functools.partial(_size, kind, config, seed, limit)) for kind in kinds]
    rows, added, outcomes = zip(*sweep(tasks, threads, dask, progress), strict=True)
    priced = pl.DataFrame([row | {"price": prices.get(row["type"])} for row in rows], _TYPES)
    ranked = priced.with_columns(cost=pl.col("price") * pl.col("nodes")).sort(
        "unplaced", "preempted", "cost", "nodes", nulls_last=True, maintain_order=True
    )
    unplaced = [
        outcome.placements.filter(pl.col("node").is_null()).select(
            pl.lit(name).alias("type"), "namespace", "name", "status", "message"
        )
        for name, outcome in zip(names, outcomes, strict=True)
    ]
    return Sizing(ranked, pl.concat(added), pl.concat(unplaced), dict(zip(names, outcomes, strict=True)))


def _size(
    kind: NodeType, config: Config | None, seed: int | None, limit: int, parcel: Parcel
) -> tuple[dict[str, Any], pl.DataFrame, Outcome]:
    cluster = parcel.open()
    growth = Growth(cluster, kind, config, seed)
    search = _Search(growth, len(kind.zones), len(cluster.pending), len(cluster.placed), limit)
    trial = growth.trial(search.counts)
    outcome = outcome_of(trial.stage.result(trial.backlog))
    daemons = int((trial.daemons.status == Status.Scheduled).sum())
    row = {
        "type": kind.name,
        "nodes": len(trial.nodes),
        "placed": outcome.summary.scheduled,
        "unplaced": outcome.summary.pending - outcome.summary.scheduled,
        "preempted": outcome.summary.preempted,
        "daemon_pods": daemons + sum(len(each.residents) for each in trial.nodes),
        "unplaced_daemon_pods": len(trial.daemons.pods) - daemons,
        "exhaustive": search.exhaustive,
        "limit_reached": search.limit_reached,
    }
    added = [(kind.name, each.name, each.zone) for each in trial.nodes]
    return row, pl.DataFrame(added, dict.fromkeys(("type", "node", "zone"), pl.String), orient="row"), outcome


class _Search:
    """More nodes can place fewer pods, since scheduling is greedy. So bisection is only the start."""

    def __init__(self, growth: Growth, zones: int, pending: int, placed: int, limit: int) -> None:
        self._zones, self._shortfall = zones, functools.cache(lambda counts: growth.trial(counts).shortfall)
        # With a node for each pod in every zone, no more can help.
        plenty, tried = min(limit, pending * zones), [0]
        while any(self._shortfall(self._even(tried[-1]))) and tried[-1] < plenty:
            tried.append(min(plenty, max(1, 2 * tried[-1])))
        best = min(tried, key=lambda count: self._shortfall(self._even(count)))
        self._goal = self._shortfall(self._even(best))
        count = least(self._enough, best // 2 if best < plenty else -1, best) if best else 0
        spares = min(_MOST_SPARES, max(_FEWEST_SPARES, _SPARE_DECISIONS // (pending + placed // 4 + 1)))
        below = count - 1
        while below >= max(0, count - spares):
            count, below = below if self._enough(below) else count, below - 1
        self.exhaustive = below < 0
        self.counts = self._even(count)
        for zone in reversed(range(zones)) if zones > 1 else ():
            self._trim(zone)
        self.limit_reached = any(self._goal) and best == limit and count > limit - zones

    def _even(self, count: int) -> tuple[int, ...]:
        return tuple(len(range(zone, count, self._zones)) for zone in range(self._zones))

    def _enough(self, count: int) -> bool:
        return self._shortfall(self._even(count)) <= self._goal

    def _trim(self, zone: int) -> None:
        """Pods that are tied to some zones need no nodes in the others."""

        def having(count: int) -> tuple[int, ...]:
            return (*self.counts[:zone], count, *self.counts[zone + 1 :])

        def enough(count: int) -> bool:
            return self._shortfall(having(count)) <= self._goal

        if (own := self.counts[zone]) and enough(own - 1):
            self.counts = having(least(enough, -1, own - 1))
