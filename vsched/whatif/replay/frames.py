"""Turns what became of each pod into a row for each pod, and a row for each job."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.engine.jobs import NOT_ADMITTED
from vsched.engine.replay.times import Timeline
from vsched.engine.replay.unstarted import ON_EMPTY
from vsched.objects.findings import and_more
from vsched.objects.store import SkippedJob
from vsched.objects.times import NEVER, PER_SECOND, micros_of
from vsched.whatif.outcome import is_gpu
from vsched.whatif.replay.manifests import Source
from vsched.whatif.replay.reading import TimedPods
from vsched_kernels.columns.tables import NONE

_SHORTEST_RUN = 10  # seconds. Bounded slowdown takes a shorter run for this long.
_TIMES = "arrival", "start", "end"
# What a job that has run says of its end, by the source of its run time.
_ENDINGS = {
    Source.DEADLINE: "it is taken to run until its deadline, which is an upper bound",
    **dict.fromkeys((Source.SERVICE, Source.DAEMON), "its controller keeps it running, so it never ends"),
    Source.NONE: "it has no run time, so it never ends",
}
JOB_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("namespace", "name"), pl.String()),
        **dict.fromkeys(_TIMES, pl.Float64()),
        "status": pl.String(),
        "preemptions": pl.Int64(),
        **dict.fromkeys(("wait", "bounded_slowdown"), pl.Float64()),
        **dict.fromkeys(("kind", "queue"), pl.String()),
        "pods": pl.Int64(),
        **dict.fromkeys(("cpu", "gpu"), pl.Float64()),
        **dict.fromkeys(("node", "duration_source", "message"), pl.String()),
    }
)


def pod_rows(cluster: Cluster, timed: TimedPods, timeline: Timeline) -> pl.DataFrame:
    """Return a row beside each of `membership.pods`, with all that the public frames are made from.

    Its times are in microseconds, and `leader` is the position of the first pod of its job.
    """
    catalog, membership = cluster.catalog, timed.membership
    pods = membership.pods
    frame = pl.DataFrame(
        {
            "pod": pods,
            "namespace": pl.Series(catalog.pod_namespaces, dtype=pl.String).gather(pods),
            "name": pl.Series(catalog.pod_names, dtype=pl.String).gather(pods),
            "arrival": timed.arrival,
            "start": _nullable(timeline.start[pods], NEVER),
            "end": _nullable(timeline.end[pods], NEVER),
            "node": pl.Series(catalog.tags.texts, dtype=pl.String).gather(
                _nullable(timeline.node[pods], NONE)
            ),
            "preemptions": timeline.preemptions[pods].astype(np.int64),
            "queue": timed.queue,
            "source": timed.source,
            "was_placed": membership.is_placed,
            "batch_job": _nullable(membership.batch_job, NONE),
            "leader": membership.leaders(),
        }
    )
    unstarted = timeline.unstarted.select(pl.col("pod").cast(pl.Int64), pl.col("status", "message").cast(str))
    return frame.join(unstarted, "pod", "left", maintain_order="left")


def job_rows(
    cluster: Cluster, pods: pl.DataFrame, requests: Mapping[str, NDArray[np.float64]]
) -> pl.DataFrame:
    """Return a row for each job, with the columns of JOB_SCHEMA, its `leader`, and whether it `was_placed`.

    A pod of a service that runs from first to last is no job, nor is a daemon that never waits.
    """
    zeros = np.zeros(len(pods))
    gpus = sum((amounts for name, amounts in requests.items() if is_gpu(name)), zeros)
    pods = pods.with_columns(cpu=requests.get("cpu", zeros) / 1000, gpu=gpus)
    is_lone = pl.col("batch_job").is_null()
    is_daemon, is_service = (pl.col("source") == each.value for each in (Source.DAEMON, Source.SERVICE))
    never_waits = pl.col("was_placed") | pl.col("start").eq_missing(pl.col("arrival"))
    stays = (is_service & pl.col("was_placed") | is_daemon & never_waits) & (pl.col("preemptions") == 0)
    lone = pods.filter(is_lone & ~stays).with_columns(kind=pl.lit("Pod"), pods=pl.lit(1, pl.Int64))
    batch = _fold(_batch_jobs(cluster), pods.filter(~is_lone))
    skipped = pl.DataFrame(cluster.packer.store.skipped_jobs, list(SkippedJob._fields), orient="row")
    parts = [_with_outcome(lone), _with_outcome(_without_pods(batch))]
    parts += [skipped.with_columns(kind=pl.lit("Pod"), status=pl.lit("Skipped"))] if len(skipped) else []
    jobs = pl.concat(parts, how="diagonal_relaxed", rechunk=True)
    jobs = jobs[np.argsort(jobs["leader"].fill_null(len(pods)).to_numpy(), kind="stable")]

    wait, run = (
        (pl.col(later) - pl.col(earlier)) / PER_SECOND for earlier, later in (_TIMES[:2], _TIMES[1:])
    )
    sources = {each.value: each.name.lower() for each in Source}
    jobs = _name_endless(jobs).with_columns(
        in_seconds(*_TIMES),
        pl.col("preemptions").fill_null(0),
        pl.col("was_placed").fill_null(False),
        wait=wait,
        bounded_slowdown=((wait + run) / run.clip(_SHORTEST_RUN)).clip(1),
        duration_source=pl.col("source").replace_strict(sources, default=None, return_dtype=pl.String),
    )
    return jobs.select(*JOB_SCHEMA, "leader", "was_placed").cast(JOB_SCHEMA)


def public_pods(pods: pl.DataFrame, jobs: pl.DataFrame) -> pl.DataFrame:
    """Return `Replay.pods`, from `pod_rows` and `job_rows`."""
    named = pods.join(jobs.select("leader", job="name"), "leader", maintain_order="left")
    return named.select("namespace", "name", "job", in_seconds(*_TIMES), "node", "preemptions")


def in_seconds(*columns: str) -> pl.Expr:
    """Return columns of microseconds as seconds. Polars would divide by way of an inexact reciprocal."""
    return pl.col(*columns).map_batches(
        lambda micros: pl.Series(micros.cast(pl.Float64).to_numpy() / PER_SECOND, nan_to_null=True),
        pl.Float64,
    )


def _nullable(values: Ints, missing: int) -> pl.Series:
    return pl.Series(values, dtype=pl.Int64).replace(missing, None)


def _batch_jobs(cluster: Cluster) -> pl.DataFrame:
    """Return a row for each of `Store.jobs`, with what is to be said of it if it has no pods."""
    rows = [
        (
            job.kind,
            job.namespace,
            job.name,
            job.queue,
            bool(job.minimum),
            job.size,
            job.created and micros_of(job.created),
            NOT_ADMITTED.get(job.admission.name, "Queued"),
            job.message or "it has no pods to place, and none are made for it",
        )
        for job in cluster.packer.store.jobs
    ]
    schema = (
        dict.fromkeys(("kind", "namespace", "name", "own_queue"), pl.String)
        | {"is_gang": pl.Boolean}
        | dict.fromkeys(("size", "created"), pl.Int64)
        | dict.fromkeys(("own_status", "own_message"), pl.String)
    )
    return pl.DataFrame(rows, schema, orient="row").with_columns(batch_job=pl.int_range(pl.len()))


def _fold(jobs: pl.DataFrame, pods: pl.DataFrame) -> pl.DataFrame:
    """Add their pods' times to batch jobs. One runs from the first start among its pods to the last end."""
    folded = pods.group_by("batch_job").agg(
        pl.col("arrival", "start").min(),
        pl.col("end", "preemptions", "source").max(),
        pl.col("leader", "queue", "node").first(),
        pl.col("cpu", "gpu").sum(),
        pl.col("was_placed").any(),
        pl.col("status", "message").drop_nulls().first(),
        pods=pl.len().cast(pl.Int64),
        started=pl.col("start").count(),
        ended=pl.col("end").count(),
        nodes=pl.col("node").n_unique(),
    )
    partly = pl.format("{} of its {} pods run, and the rest do not: {}", "started", "pods", "message")
    # A gang runs once it has its minimum.
    needed = pl.when("is_gang", pl.col("started") > 0).then("started").otherwise("pods")
    return jobs.join(folded, "batch_job", "left", maintain_order="left").with_columns(
        end=pl.when(pl.col("ended") == needed).then("end"),
        status=pl.when(pl.col("started") < needed).then("status"),
        node=pl.when(pl.col("nodes") == 1).then("node"),
        message=pl.when(pl.col("started") > 0).then(partly).otherwise("message"),
    )


def _without_pods(batch: pl.DataFrame) -> pl.DataFrame:
    """Fill in the rows of the batch jobs that have no pods from the jobs themselves."""
    is_empty = pl.col("pods").is_null()
    return batch.with_columns(
        queue=pl.coalesce("own_queue", "queue"),
        pods=pl.coalesce("pods", "size"),
        arrival=pl.coalesce("arrival", "created"),
        status=pl.when(is_empty).then("own_status").otherwise("status"),
        message=pl.when(is_empty).then("own_message").otherwise("message"),
    )


def _with_outcome(jobs: pl.DataFrame) -> pl.DataFrame:
    """Give a status and perhaps a message to the jobs whose pods have all run."""
    ran = pl.when(pl.col("end").is_null()).then(pl.lit("Running")).otherwise(pl.lit("Finished"))
    endings = {source.value: text for source, text in _ENDINGS.items()}
    ending = pl.col("source").replace_strict(endings, default=None, return_dtype=pl.String)
    return jobs.with_columns(status=pl.coalesce("status", ran), message=pl.coalesce("message", ending))


def _name_endless(jobs: pl.DataFrame) -> pl.DataFrame:
    """Tell each job that is left waiting of the jobs that hold their room only for lack of a run time."""
    endless = jobs.filter(pl.col("start").is_not_null(), source=Source.NONE.value)
    if endless.is_empty():
        return jobs
    names = f"{endless['namespace'][0]}/{endless['name'][0]}{and_more(len(endless))}"
    ending = "has no run time, and never ends" if len(endless) == 1 else "have no run time, and never end"
    told = pl.col("message").str.strip_suffix(".") + f"; it may be waiting for {names}, which {ending}"
    waits = pl.col("status").is_in(["Unschedulable", "OverQuota"]) & pl.col("leader").is_not_null()
    waits &= ~pl.col("message").str.contains(ON_EMPTY, literal=True)
    return jobs.with_columns(message=pl.when(waits).then(told).otherwise("message"))
