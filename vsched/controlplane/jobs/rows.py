"""Makes pods and jobs of the rows of tables that have members or a queue. No Python runs for a lone pod."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl
from msgspec.structs import replace

from vsched.controlplane.admission import Admission
from vsched.controlplane.jobs.members import MAIN
from vsched.controlplane.jobs.spanning import fewest_members, with_request
from vsched.controlplane.jobs.templates import Templates
from vsched.controlplane.queues import has_queues
from vsched.errors import InputError
from vsched.objects.findings import warn
from vsched.objects.job_signs import shows_job
from vsched.objects.jobs import BatchJob, PodSet
from vsched.objects.kueue import QUEUE_LABEL
from vsched.objects.owners import Template
from vsched.objects.pod import Pod
from vsched.objects.podtable import KEY, MOST_PODS, TOTALS, PodTable
from vsched.objects.store import ObjectError, Store
from vsched.objects.times import EPOCH

_LAST_SECOND = 253_402_300_799  # of the year 9999, after which Python has no date


def expand_rows(store: Store, defer_quotas: bool) -> None:
    """Give each member of a row a row of its own, and label the pods that go to one of Kueue's queues.

    Each labelled pod costs a job. So with `defer_quotas` only those are labelled that may be part of a larger
    one, and a replay reads the others' queues from their cells.
    """
    for table in store.tables:
        for total, resource in TOTALS.items():
            if total in table.rows:
                _divide(store, table, total, resource)
        if "queue" in table.rows and has_queues(store):
            _vary_templates(table, "queue", _with_queue_if_linked if defer_quotas else _with_queue)
        elif "queue" in table.rows:
            warn(
                f"{table.source}: the input has no LocalQueue or ClusterQueue, so no quota applies, "
                "and the column queue only groups the results"
            )
        if "members" in table.rows:
            _repeat(store, table)


def add_gangs(store: Store) -> None:
    """Add to `store.jobs` the gangs of rows that show no other sign of a job. The linker has the others."""
    try:
        templates = Templates(Admission(store))
        gangs = [job for table in store.tables if "job" in table.rows for job in _gangs(table, templates)]
    except ObjectError:  # which packing reports
        return
    latest = datetime.max.replace(tzinfo=UTC)
    store.jobs = sorted(store.jobs + gangs, key=lambda job: (-job.priority, job.created or latest))


def _divide(store: Store, table: PodTable, total: str, resource: str) -> None:
    """Share each row's total of a resource among the fewest like members that the nodes can hold."""
    counts = fewest_members(store, resource, table.rows[total].drop_nulls().unique().to_list())
    members = pl.col(total).replace_strict(counts, default=None, return_dtype=pl.Int64)
    if "members" in table.rows:
        members = members.fill_null(pl.col("members"))
    table.rows = table.rows.with_columns(members=members).with_columns(pl.col(total) // pl.col("members"))
    _vary_templates(table, total, lambda pod, amount: with_request(pod, resource, amount))
    table.rows = table.rows.drop(total)


def _with_queue(pod: Pod, queue: str) -> Pod:
    labels = (pod.metadata.labels or {}) | {QUEUE_LABEL: queue}
    return replace(pod, metadata=replace(pod.metadata, labels=labels))


def _with_queue_if_linked(pod: Pod, queue: str) -> Pod:
    return _with_queue(pod, queue) if shows_job(pod) or pod.metadata.owner_references else pod


def _vary_templates(table: PodTable, column: str, change: Callable[[Pod, Any], Pod]) -> None:
    """Give the rows that have a cell in a column the template that `change` makes of theirs and that cell."""
    pairs = table.rows.select("template", column).drop_nulls().unique(maintain_order=True)
    numbered = pairs.with_columns(varied=pl.int_range(pl.len()) + len(table.templates))
    table.templates += [change(table.templates[number], cell) for number, cell in pairs.rows()]
    rows = table.rows.join(numbered, ["template", column], "left", maintain_order="left")
    table.rows = rows.with_columns(template=pl.coalesce("varied", "template")).drop("varied")


def _repeat(store: Store, table: PodTable) -> None:
    """Replace each row that has several members with a row for each: NAME-0, NAME-1 and so on."""
    rows = table.rows.with_columns(pl.col("members").fill_null(1))
    others = [each.rows for each in store.tables if each is not table]
    if (count := int(rows["members"].sum()) + sum(map(len, others))) > MOST_PODS:
        raise InputError(
            f"{table.source}: with its members, tables have {count:,} pods; at most {MOST_PODS:,}"
        )
    is_gang = pl.col("members") > 1
    rows = rows.with_columns(
        job=pl.when(is_gang).then("name"),
        uid=pl.when(~is_gang).then("uid"),
        member=pl.int_ranges("members"),
    ).explode("member")
    objects = pl.DataFrame(list(store[Pod]), dict.fromkeys(KEY, pl.String), orient="row")
    taken = pl.concat([objects, *(each.select(KEY) for each in others)])
    # The dash is repeated until no member has the name of another pod.
    dashes = "-"
    while True:
        named = rows.with_columns(
            name=pl.coalesce(pl.col("job") + dashes + pl.col("member").cast(str), "name")
        )
        if not pl.concat([taken, named.select(KEY)]).is_duplicated().any():
            table.rows = named.drop("member")
            return
        dashes += "-"


def _gangs(table: PodTable, templates: Templates) -> list[BatchJob]:
    """Return the jobs that `add_gangs` adds for one table."""
    plain = [number for number, pod in enumerate(table.templates) if not shows_job(pod)]
    rows = table.rows.filter(pl.col("job").is_not_null(), pl.col("template").is_in(plain))
    names = rows["name"].to_list()
    firsts = rows.filter(pl.col("position").is_first_distinct()).select(
        "template",
        "namespace",
        "job",
        "members",
        pl.col("created").clip(upper_bound=_LAST_SECOND),
        pl.col("queue") if "queue" in rows else pl.lit(None),
        end=pl.col("members").cum_sum(),
    )
    shared = [Template(pod.metadata, pod.spec) for pod in table.templates]
    priorities = [templates.priority(pod.spec) for pod in table.templates]
    return [
        BatchJob(
            "PodGroup",
            namespace,
            name,
            [PodSet(MAIN, count, shared[number], pods=names[end - count : end])],
            minimum=count,
            queue=queue,
            priority=priorities[number],
            created=None if created is None else EPOCH + timedelta(seconds=created),
            has_local_queue=False,
        )
        for number, namespace, name, count, created, queue, end in firsts.rows()
    ]
