"""Works out what became of each job, from its admission and from the decisions for its pods."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np
import polars as pl

from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.engine.batch import Decisions, Status
from vsched.engine.broken_gangs import broken_gangs
from vsched.objects.jobs import Admission, BatchJob
from vsched_kernels.columns.tables import NONE

# A job's statuses, the worst first.
STATUSES = "Unsupported", "Unschedulable", "OverQuota", "Queued", "Scheduled"

# By the name of its admission: the status of a job that is not admitted.
NOT_ADMITTED = {
    Admission.QUEUED.name: "Queued",
    Admission.OVER_QUOTA.name: "OverQuota",
    Admission.REFUSED.name: "Unschedulable",
    Admission.UNSUPPORTED.name: "Unsupported",
}
# Of a job's pods without a node, the first with the first of these statuses speaks for the job.
_UNPLACED = Status.Unsupported, Status.Rejected, Status.Unschedulable, Status.OtherScheduler, Status.Gated
_FIELD_TYPES = {
    **dict.fromkeys(("kind", "namespace", "name", "queue", "message"), pl.String),
    **dict.fromkeys(("minimum", "succeeded"), pl.Int64),
}


class Members(NamedTuple):
    """The pods that belong to jobs."""

    pods: Ints  # rows of `Tables.pods`
    jobs: Ints  # beside those: the job's place in the list of jobs


def find_members(catalog: Catalog, jobs: list[BatchJob], pending: Ints) -> Members:
    """Return the pods of some jobs that are on nodes in the input, or are among the `pending`."""
    place = {job: at for at, job in enumerate(jobs)}
    by_packed_job = np.array([place.get(job, NONE) for job in catalog.jobs], np.int64)
    # The extra item is the one that NONE, for a pod of no job, indexes.
    by_pod_set = np.append(by_packed_job[catalog.pod_sets.array["job"]], NONE)
    rows = catalog.pods.array
    pods = np.concatenate([np.flatnonzero(rows["node"] != NONE), pending])
    owners = by_pod_set[rows["pod_set"][pods]]
    return Members(pods[owners != NONE], owners[owners != NONE])


def job_rows(
    catalog: Catalog, jobs: list[BatchJob], members: Members, decisions: Decisions, messages: pl.Series
) -> pl.DataFrame:
    """Return `Result.jobs`. `messages` has an item for each pod of the batch."""
    frame = _fields(jobs).hstack(_counts(catalog, len(jobs), members, decisions, messages))
    status, message = _outcome()
    is_admitted = pl.col("admission") == Admission.ADMITTED.name
    # The job's own message is why it is not admitted, or else what could change that.
    both = pl.concat_str(message.str.strip_suffix("."), "message", separator="; ")
    return frame.select(
        "kind",
        "namespace",
        "name",
        "queue",
        "pods",
        "minimum",
        "placed",
        status=pl.when(is_admitted).then(status).otherwise(pl.col("admission").replace(NOT_ADMITTED)),
        message=pl.when(is_admitted).then(pl.coalesce(both, message, "message")).otherwise("message"),
    )


def _fields(jobs: list[BatchJob]) -> pl.DataFrame:
    """Return a row for each job, with what is known of it before the batch."""
    columns = {name: list(map(attrgetter(name), jobs)) for name in _FIELD_TYPES}
    return pl.DataFrame(columns, _FIELD_TYPES).with_columns(
        admission=pl.Series([job.admission.name for job in jobs], dtype=pl.String),
        pods=pl.Series([job.size for job in jobs], dtype=pl.Int64),
        has_quota=pl.Series([job.has_quota for job in jobs], dtype=pl.Boolean),
    )


def _counts(
    catalog: Catalog, job_count: int, members: Members, decisions: Decisions, messages: pl.Series
) -> pl.DataFrame:
    """Return a row for each job, with what the batch did to its pods."""
    job_of = np.full(catalog.pods.count, NONE)
    job_of[members.pods] = members.jobs

    def count(pods: Ints) -> Ints:
        owners = job_of[pods]
        return np.bincount(owners[owners != NONE], minlength=job_count)

    victims = decisions.evictions["victim"]
    unplaced = count(decisions.pods[decisions.status != Status.Scheduled])
    owners = job_of[decisions.pods]
    speaker = np.full(job_count, NONE)  # a position in the queue
    for status in reversed(_UNPLACED):
        positions = np.flatnonzero((decisions.status == status) & (owners != NONE))
        found, firsts = np.unique(owners[positions], return_index=True)
        speaker[found] = positions[firsts]
    position = pl.Series(speaker).replace(NONE, None)
    # The extra item is the one that NONE, for a pod without a gang, indexes.
    fell_short = np.append(decisions.gangs["fell_short"], False)[catalog.pods.array["gang"][decisions.pods]]
    return pl.DataFrame(
        {
            "placed": count(members.pods) - unplaced - count(victims),
            "pending": count(decisions.pods),
            "unplaced": unplaced,
            "preempted": count(victims),
            "is_broken": count(victims[broken_gangs(catalog, decisions) != NONE]) > 0,
            "fell_short": count(decisions.pods[fell_short & (decisions.status == Status.Unschedulable)]) > 0,
            "pod_status": pl.Series(decisions.status, dtype=pl.Int64).gather(position),
            "pod_message": messages.gather(position),
        }
    )


def _outcome() -> tuple[pl.Expr, pl.Expr]:
    """Return the status and the message of an admitted job, from the columns of `_fields` and `_counts`."""
    placed, pods, why = pl.col("placed"), pl.col("pods"), pl.col("pod_message")
    needed = pl.col("minimum") - pl.col("succeeded")
    has_minimum = (pl.col("minimum") > 0) & (placed >= needed) & (placed > 0) & ~pl.col("fell_short")
    share = pl.format("{} of its {} pods are placed", placed, pods)
    # A job that is no gang keeps the nodes that it gets, however few.
    start = pl.when(placed > 0).then(share + pl.lit("; the rest")).otherwise(pl.lit("its pods"))
    no_node = (
        pl.when(placed > 0)
        .then(share + pl.lit(", and the rest wait for nodes"))
        .when("has_quota")
        .then(pl.lit("it is within quota but fits nowhere, so it waits for nodes"))
        .otherwise(pl.lit("it waits for nodes"))
    )
    lost = pl.format("preemption takes {} of its {} pods", "preempted", pods)

    def pod_is(status: Status) -> pl.Expr:
        return pl.col("pod_status") == status.value

    # The first that applies holds.
    cases = [
        (pod_is(Status.Unsupported), "Unsupported", why),
        (pl.col("is_broken"), "Unschedulable", pl.format("{}, which breaks the gang", lost)),
        (
            has_minimum & (pl.col("unplaced") > 0),
            "Scheduled",
            pl.format("{}, which meets its minimum. For the rest: {}", share, why),
        ),
        (pod_is(Status.Rejected), "Unschedulable", pl.format("{} are refused: {}", start, why)),
        (pod_is(Status.Unschedulable), "Unschedulable", pl.format("{}: {}", no_node, why)),
        (
            pod_is(Status.OtherScheduler),
            "Queued",
            pl.format("{} wait for another scheduler: {}", start, why),
        ),
        (pod_is(Status.Gated), "Queued", pl.format("{} are gated: {}", start, why)),
        ((pl.col("preempted") > 0) & (placed == 0), "Unschedulable", lost),
        (pl.col("preempted") > 0, "Scheduled", lost),
        (placed == 0, "Queued", pl.lit("it has no pods to place, and none are made for it")),
        (
            (placed < pods) | (placed < needed),
            "Scheduled",
            pl.format(
                "it has {} of {} pods on nodes, and no others to place",
                placed,
                pl.max_horizontal(pods, needed),
            ),
        ),
        (pl.col("pending") == 0, "Scheduled", pl.lit("its pods are on nodes already")),
    ]
    status, message = pl.lit("Scheduled"), pl.lit(None, pl.String)
    for applies, name, text in reversed(cases):
        status = pl.when(applies).then(pl.lit(name)).otherwise(status)
        message = pl.when(applies).then(text).otherwise(message)
    return status, message
