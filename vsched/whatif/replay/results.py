"""`vsched.replay`, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress
from vsched.engine.external.functions import compile_all
from vsched.engine.fragmentation import Fragmentation
from vsched.engine.replay import clock
from vsched.engine.replay.backlog import with_waiting_jobs
from vsched.engine.replay.times import Timeline
from vsched.features import VersionSource
from vsched.framework.compiled import seconds_without_compiling
from vsched.framework.plugin import Plugin
from vsched.objects.findings import warn
from vsched.objects.times import PER_SECOND
from vsched.whatif.replay import amounts, frames, over_time, waits
from vsched.whatif.replay.caveats import note_assumptions, unmodelled
from vsched.whatif.replay.reading import TimedPods, read_pods
from vsched.whatif.replay.settings import DEFAULT_DEPTH, Duration, Instant, Order, Settings
from vsched_kernels import entries
from vsched_kernels.gc_pause import collector_paused
from vsched_kernels.replay import entries as clock_entries

ENTRIES = (*entries.SCHEDULING, *entries.SIMULATING, *clock_entries.ALL)  # the kernels that a replay calls


@dataclass(frozen=True)
class ReplaySeconds:
    """How long each part of a replay took to compute."""

    load: float  # reading and packing the input
    replay: float  # from there to the last decision


@dataclass(frozen=True)
class ReplaySummary:
    """The totals of a replay. Times are seconds. The waits leave out the jobs that run when it begins."""

    jobs: int
    finished: int
    makespan: float  # from `begin` to the last end
    mean_wait: float | None  # of the jobs that start
    mean_bounded_slowdown: float | None  # of the jobs that finish
    seconds: ReplaySeconds
    p50_wait: float | None
    p90_wait: float | None
    p99_wait: float | None
    max_wait: float | None
    running: int  # the jobs that start and never end
    unstarted: int  # all other jobs, of which some pod or all are left without a run
    preemptions: int  # the sum of the jobs'
    nodes: int
    order: str
    begin: float  # the first instant
    is_dump: bool  # whether the input shows a cluster at one moment, so that the times are a forecast
    kubernetes_version: str
    kubernetes_version_source: VersionSource
    mean_use: dict[str, float]  # by resource: the share that is requested, on average over the makespan


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    """What `replay` found. Times are seconds on the input's own clock, and null for what never happens."""

    summary: ReplaySummary
    jobs: pl.DataFrame  # a row for each: those that run at first, then the others in the order of the input
    pods: pl.DataFrame  # a row for each of their pods, with its last run
    waits_by_queue: pl.DataFrame  # how many jobs there are and start, and the mean and percentiles of waits
    waits_by_size: pl.DataFrame  # the same for the jobs with up to `size` of a `resource`, and over half that
    # These two have the means over equal intervals, each of which begins at `time`.
    utilisation: pl.DataFrame  # by `resource`: what is allocatable, `requested`, and of that `lost` later
    queue_length: pl.DataFrame  # how many jobs are `waiting` and `running`
    fragmentation: Fragmentation  # the free GPUs when the clock stops
    caveats: tuple[str, ...]  # what is not modelled and bears on this replay, as in its warnings

    def __repr__(self) -> str:
        return f"<Replay: {self.summary.finished} of {self.summary.jobs} jobs finished>"


def replay(
    cluster: Cluster,
    config: Config | None = None,
    *,
    order: Order = "greedy",
    depth: int = DEFAULT_DEPTH,
    seed: int | None = None,
    default_duration: Duration | None = None,
    begin: Instant | None = None,
    progress: Progress | None = None,
    plugins: Sequence[Plugin] = (),
) -> Replay:
    """Let jobs arrive, wait, run and finish, and say when each does. The cluster is left as it is.

    Under the `order` greedy, whatever fits starts. Under fifo no job starts before one that is ahead of it.
    Under backfill one of the first `depth` that wait may, if that does not delay the first.

    `default_duration` is for the jobs without a run time, which otherwise never end. The clock begins at the
    first arrival, or for a dump at its latest timestamp, unless `begin` gives another time. `seed`,
    `progress` and `plugins` are as for `schedule`. Raises InputError for a time that is bad or missing.
    """
    check_arguments(cluster, config)
    settings = Settings.of(order, depth, seed, default_duration, begin)
    config = config or default_config()
    config = config.with_plugins(*plugins) if plugins else config
    load_kernels(config)
    started = seconds_without_compiling()
    with collector_paused():
        own = with_waiting_jobs(cluster)
        timed = read_pods(own, settings.default_duration, settings.begin)
    note_assumptions(own, timed)
    found = run(own, config, timed, settings, progress, started)
    for caveat in found.caveats:
        warn(caveat)
    return found


def load_kernels(config: Config) -> None:
    """Load or compile all machine code that a replay needs, so that `seconds.replay` leaves that out."""
    for entry in ENTRIES + (entries.EXTENDING if config.extended else ()):
        entry.load()
    compile_all(config)


def run(
    own: Cluster,
    config: Config,
    timed: TimedPods,
    settings: Settings,
    progress: Progress | None,
    started: float,
) -> Replay:
    """Replay a cluster from `with_waiting_jobs`, which this changes. The work began at the time `started`."""
    trace = timed.trace(own.catalog.pods.count)
    timeline = clock.run(
        own, config, trace, order=settings.order, depth=settings.depth, seed=settings.seed, progress=progress
    )
    seconds = ReplaySeconds(own.load_seconds, seconds_without_compiling() - started)

    requests = amounts.requests(own.catalog, timed.membership.pods, timeline.shares)
    allocatable = amounts.allocatable(own)
    mean_use = over_time.mean_use(timed, timeline, requests, allocatable)
    pods = frames.pod_rows(own, timed, timeline)
    jobs = frames.job_rows(own, pods, requests)
    arriving = jobs.filter(~pl.col("was_placed"), pl.col("status") != "Skipped")
    intervals = over_time.Intervals.of(timed, timeline)
    return Replay(
        _summary(own, timed, timeline, jobs, arriving, settings.order, seconds, mean_use),
        jobs.select(frames.JOB_SCHEMA.names()),
        frames.public_pods(pods, jobs),
        waits.by_queue(arriving),
        waits.by_size(arriving),
        over_time.utilisation(intervals, timed, timeline, requests, allocatable),
        over_time.queue_length(intervals, timed, timeline, jobs["leader"].drop_nulls().to_numpy()),
        timeline.fragmentation,
        (*timeline.caveats, *unmodelled(own, config, timed, timeline)),
    )


def _summary(
    cluster: Cluster,
    timed: TimedPods,
    timeline: Timeline,
    jobs: pl.DataFrame,
    arriving: pl.DataFrame,
    order: str,
    seconds: ReplaySeconds,
    mean_use: dict[str, float],
) -> ReplaySummary:
    finished, running = (len(jobs.filter(status=each)) for each in ("Finished", "Running"))
    wait = waits.overall(arriving)
    features = cluster.catalog.features
    return ReplaySummary(
        jobs=len(jobs),
        finished=finished,
        makespan=(over_time.last_end(timed, timeline) - timed.begin) / PER_SECOND,
        mean_wait=wait["mean"],
        mean_bounded_slowdown=arriving.select("bounded_slowdown").mean().item(),
        seconds=seconds,
        p50_wait=wait["p50"],
        p90_wait=wait["p90"],
        p99_wait=wait["p99"],
        max_wait=wait["max"],
        running=running,
        unstarted=len(jobs) - finished - running,
        preemptions=int(jobs["preemptions"].sum()),
        nodes=len(cluster.nodes),
        order=order,
        begin=timed.begin / PER_SECOND,
        is_dump=timed.is_dump,
        kubernetes_version=features.version,
        kubernetes_version_source=features.version_source,
        mean_use=mean_use,
    )
