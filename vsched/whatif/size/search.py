"""`vsched.size`: searches for the fewest new nodes that place a backlog."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress, Status
from vsched.errors import InputError
from vsched.objects.findings import warn
from vsched.whatif.bisection import bisect_count
from vsched.whatif.executors import core_count, sweep
from vsched.whatif.manifests import ManifestSources, read_manifests
from vsched.whatif.outcome import Outcome, outcome_of
from vsched.whatif.selection import listed
from vsched.whatif.size.node_types import NodeType, node_types, unused_objects
from vsched.whatif.size.reasons import MOST_EXPLAINED
from vsched.whatif.size.scale_up import ScaleUp, ScaleUpResult, Shortfall
from vsched.whatif.tasks import SharedCluster, Task

# After bisection, smaller counts are tried one by one: as many as so many decisions pay for, within bounds.
_SCAN_DECISIONS = 500_000
_SHORTEST_SCAN, _LONGEST_SCAN = 2, 128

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


class _TypeResult(NamedTuple):
    """What the task of one type of node sends back."""

    row: dict[str, Any]  # of `Sizing.types`, without the price and the cost
    added: pl.DataFrame
    unplaced: pl.DataFrame
    outcome: Outcome
    warnings: list[str]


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
    """Find, for each type of node alone, the fewest that place as much of the backlog as any number would.

    `types` holds Node manifests, and `like` names nodes of the cluster. `prices` go by those names. The
    answer preempts no pod that more nodes would spare, and has at most `limit` nodes. `startup_taints` are
    the keys of taints that a node loses once it is ready, beyond the well-known ones.
    """
    check_arguments(cluster, config)
    if limit < 1:
        raise InputError("limit must be at least 1")
    given = read_manifests(types, "node type", "default", strict)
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
    warnings = []
    if unused := unused_objects(given):
        counts = ", ".join(f"{count:,} {kind}" for kind, count in unused.items())
        warnings.append(f"not used, since they are no part of a node type: {counts}")
    warnings += [f"node type {name}: {text}" for name, result in results.items() for text in result.warnings]
    for text in warnings:
        warn(text)
    return Sizing(
        types=ranked,
        added=pl.concat(result.added for result in results.values()),
        unplaced=pl.concat(result.unplaced for result in results.values()),
        outcomes={name: result.outcome for name, result in results.items()},
        warnings=tuple(warnings),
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
    search = _NodeCountSearch(scale_up, len(node_type.zones), cores)
    found = search.run(len(cluster.pending), len(cluster.placed), limit)
    result = scale_up.simulate(found.counts)
    outcome = outcome_of(result.simulator.result(result.backlog))
    unplaced, unexplained = _unplaced_pods(scale_up, result, outcome)
    warnings = scale_up.warnings(result) if result.nodes or any(result.shortfall) else []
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
    return _TypeResult(row, pl.DataFrame(added, _ADDED_SCHEMA, orient="row"), unplaced, outcome, warnings)


def _unplaced_pods(scale_up: ScaleUp, result: ScaleUpResult, outcome: Outcome) -> tuple[pl.DataFrame, int]:
    """Return the pods without a node, each with the reason on a new node if there is one.

    Also return how many of them were not tried on a new node.
    """
    pods, unexplained = outcome.placements, 0
    if result.shortfall[0]:
        reasons, unexplained = scale_up.try_spare_nodes(result)
        # A gang's message starts with how far it falls short.
        of_gang = pl.col("message").str.extract(r"^(PodGroup .*?)(?:\. For |$)") + ". "
        pods = pods.with_columns(message=pl.coalesce(of_gang.fill_null("") + pl.lit(reasons), "message"))
    return pods.filter(pl.col("node").is_null()), unexplained


class _NodeCounts(NamedTuple):
    """The answer of a search."""

    counts: tuple[int, ...]  # new nodes, by zone
    exhaustive: bool  # every smaller total was tried
    limit_reached: bool  # pods remain, and more nodes than the limit might help them


class _NodeCountSearch:
    """Searches for the fewest new nodes that do as well as any number.

    Scheduling is greedy, so more nodes can place fewer pods, and bisection alone could miss the answer.
    """

    def __init__(self, scale_up: ScaleUp, zone_count: int, cores: int = 1) -> None:
        self._scale_up = scale_up
        self._zone_count = zone_count
        self._cores = cores
        self._shortfalls: dict[tuple[int, ...], Shortfall] = {}  # by the counts that were simulated
        self._goal = (0, 0)  # the least shortfall that doubling found

    def run(self, pending: int, placed: int, limit: int) -> _NodeCounts:
        """Double, bisect, scan downwards and trim zones, for a cluster with so many pods."""
        # With a node for each pod in every zone, no more can help.
        most = min(limit, pending * self._zone_count)
        best = self._double(most)

        total = 0
        if best:
            # The total that was tried before `best` fell short. That is half of it, unless `most` cut it off.
            too_few = best // 2 if best < most else -1
            total = bisect_count(lambda count: self._is_enough(self._spread(count)), too_few, best)

        # A simulation costs a decision for each pending pod, and about a quarter of one for each running pod.
        affordable = _SCAN_DECISIONS // (pending + placed // 4 + 1)
        total, exhaustive = self._scan_below(total, min(_LONGEST_SCAN, max(_SHORTEST_SCAN, affordable)))

        counts = self._spread(total)
        if self._zone_count > 1:
            for zone in reversed(range(self._zone_count)):
                counts = self._trim(counts, zone)
        limit_reached = any(self._goal) and best == limit and total > limit - self._zone_count
        return _NodeCounts(counts, exhaustive, limit_reached)

    def _double(self, most: int) -> int:
        """Try 0, 1, 2, 4 and so on up to `most`, until nothing falls short.

        Return the first best total, and make its shortfall the goal.
        """
        totals = [0]
        while totals[-1] < most:
            totals.append(min(most, max(1, 2 * totals[-1])))
        if self._is_enough(self._spread(0)):
            return 0
        for at, total in enumerate(totals):
            if self._is_enough(self._spread(total), totals[at + 1 :]):
                return total
        # Some pods remain. The totals that were skipped count only if they can do as well as the best.
        self._goal = min(self._shortfalls.values())
        for at in reversed(range(len(totals))):
            if self._is_enough(self._spread(totals[at]), reversed(totals[:at])):
                best, self._goal = totals[at], self._shortfalls[self._spread(totals[at])]
        return best

    def _scan_below(self, total: int, length: int) -> tuple[int, bool]:
        """Try each smaller total until `length` in a row fall short.

        Return the smallest total that is enough, and whether the scan went all the way down to 0.
        """
        candidate = total - 1
        while candidate >= max(0, total - length):
            later = range(candidate - 1, max(0, total - length) - 1, -1)
            if self._is_enough(self._spread(candidate), later):
                total = candidate
            candidate -= 1
        return total, candidate < 0

    def _trim(self, counts: tuple[int, ...], zone: int) -> tuple[int, ...]:
        """Take away the nodes that one zone does not need, as when the pods are tied to other zones."""

        def with_count(count: int) -> tuple[int, ...]:
            return (*counts[:zone], count, *counts[zone + 1 :])

        fewer = counts[zone] - 1
        if fewer < 0 or not self._is_enough(with_count(fewer)):
            return counts
        return with_count(bisect_count(lambda count: self._is_enough(with_count(count)), -1, fewer))

    def _spread(self, total: int) -> tuple[int, ...]:
        """Deal out a total to the zones in turn."""
        return tuple(len(range(zone, total, self._zone_count)) for zone in range(self._zone_count))

    def _is_enough(self, counts: tuple[int, ...], later: Iterable[int] = ()) -> bool:
        """Tell whether some counts meet the goal. Spare cores meanwhile try the totals that come `later`."""
        if self._is_open(counts):
            ahead = filter(self._is_open, map(self._spread, later))
            tried = [counts, *itertools.islice(ahead, self._cores - 1)]
            self._shortfalls.update(zip(tried, self._scale_up.shortfalls(tried), strict=True))
        return counts in self._shortfalls and self._shortfalls[counts] <= self._goal

    def _is_open(self, counts: tuple[int, ...]) -> bool:
        """Tell whether it takes a simulation to know if some counts meet the goal."""
        return counts not in self._shortfalls and self._scale_up.least_shortfall(sum(counts)) <= self._goal
