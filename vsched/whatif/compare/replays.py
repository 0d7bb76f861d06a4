"""`vsched.compare_replays`: replays several clusters, under several configurations, orders and seeds."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.engine.batch import Progress
from vsched.engine.replay.backlog import with_waiting_jobs
from vsched.errors import InputError
from vsched.framework.compiled import seconds_without_compiling
from vsched.objects.findings import warn
from vsched.whatif.compare.variants import by_name, combine
from vsched.whatif.executors import sweep
from vsched.whatif.replay.caveats import note_assumptions
from vsched.whatif.replay.reading import TimedPods, read_pods
from vsched.whatif.replay.results import Replay, load_kernels, run
from vsched.whatif.replay.settings import DEFAULT_DEPTH, Duration, Instant, Order, Settings
from vsched.whatif.tasks import SharedCluster, Task, stop_if_cancelled

_COUNTS = "nodes", "jobs", "finished", "running", "unstarted", "preemptions"
_TIMES = "makespan", "mean_wait", "mean_bounded_slowdown", "p50_wait", "p90_wait", "p99_wait", "max_wait"
_VARIANT_SCHEMA = (
    dict.fromkeys(("variant", "cluster", "config", "order"), pl.String)
    | dict.fromkeys(("seed", *_COUNTS), pl.Int64)
    | dict.fromkeys(_TIMES, pl.Float64)
)


@dataclass(frozen=True, eq=False, repr=False)
class ReplayComparison:
    """What `compare_replays` found. A variant is one cluster, configuration, order and seed."""

    variants: pl.DataFrame  # a row for each, in the order given, with its summary and percentiles of waits
    replays: dict[str, Replay]  # by variant

    def __repr__(self) -> str:
        return f"<ReplayComparison: {len(self.replays)} variants>"


def compare_replays(
    clusters: Cluster | Mapping[str, Cluster],
    configs: Config | Mapping[str, Config | None] | None = None,
    *,
    orders: Iterable[Order] = ("greedy",),
    seeds: Iterable[int | None] = (None,),
    depth: int = DEFAULT_DEPTH,
    default_duration: Duration | None = None,
    begin: Instant | None = None,
    threads: int | None = None,
    dask: str | None = None,
    progress: Progress | None = None,
) -> ReplayComparison:
    """Replay each cluster under each configuration and order, with each seed.

    The other arguments are as for `replay` and `compare`.
    """
    clusters, configs = by_name(clusters, configs)
    distinct = list(dict.fromkeys([orders] if isinstance(orders, str) else orders))
    settings = {order: Settings.of(order, depth, None, default_duration, begin) for order in distinct}
    variants = combine(list(clusters), list(configs), list(dict.fromkeys(seeds)), distinct)
    if len(variants) < 2:
        raise InputError(
            "there is nothing to compare: give two or more clusters, configurations, orders or seeds"
        )

    # The times are read here, since a pickled cluster lacks some of what they come from.
    shared, times = {}, {}
    common = settings[distinct[0]]
    for name, cluster in clusters.items():
        own = with_waiting_jobs(cluster)
        timed = read_pods(own, common.default_duration, common.begin)
        note_assumptions(own, timed)
        shared[name], times[name] = SharedCluster.of(own, *configs.values()), timed
    tasks = []
    for each in variants:
        chosen = dataclasses.replace(settings[each.order], seed=each.seed)
        tasks.append(
            Task(shared[each.cluster], partial(_run, configs[each.config], chosen, times[each.cluster]))
        )
    replays = sweep(tasks, threads, dask, progress)

    rows = []
    for each, found in zip(variants, replays, strict=True):
        seed = each.seed and each.seed % 2**63  # as the engine takes it, which fits a column
        measures = [getattr(found.summary, name) for name in (*_COUNTS, *_TIMES)]
        for caveat in found.caveats:
            warn(f"{each.name}: {caveat}")
        rows.append((each.name, each.cluster, each.config, each.order, seed, *measures))
    by_variant = {each.name: found for each, found in zip(variants, replays, strict=True)}
    return ReplayComparison(pl.DataFrame(rows, _VARIANT_SCHEMA, orient="row"), by_variant)


def _run(config: Config | None, settings: Settings, timed: TimedPods, shared: SharedCluster) -> Replay:
    """Replay one variant."""
    config = config or default_config()
    load_kernels(config)
    started = seconds_without_compiling()
    return run(shared.copy(), config, timed, settings, lambda done, total: stop_if_cancelled(), started)
