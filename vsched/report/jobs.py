"""Puts what became of the jobs into sentences and tables, for the terminal and the HTML page."""

import polars as pl

from vsched.engine.jobs import STATUSES
from vsched.engine.result import Result
from vsched.objects.quantity import format_amount
from vsched.report.sections import Section
from vsched.report.text import counted

# A job as KIND NAMESPACE/NAME.
JOB = pl.format("{} {}/{}", "kind", "namespace", "name").alias("job")

_WORDS = {status: status.lower() for status in STATUSES} | {"OverQuota": "over quota"}
_WORST_FIRST = pl.col("status").cast(pl.Enum(STATUSES))


def job_totals(result: Result) -> str:
    """Count the jobs by status, and say what those request that have no quota yet. Empty without jobs."""
    jobs = result.jobs
    if jobs.is_empty():
        return ""
    counts = jobs.group_by("status").len().sort(_WORST_FIRST, descending=True)
    parts = (f"{count:,} {_WORDS[status]}" for status, count in counts.rows())
    text = f"{counted(len(jobs), 'job')}: {', '.join(parts)}."
    for status in ("Queued", "OverQuota"):
        own = result.queues.filter(status=status)
        if pods := int(own["pods"].sum()):
            amounts = own["requests"].explode().drop_nulls().struct.unnest()
            totals = amounts.group_by("resource").agg(pl.col("amount").cast(pl.Int128).sum()).sort("resource")
            requests = f", requesting {worded_requests(totals.to_dicts())}" if len(totals) else ""
            text += f" {_WORDS[status].capitalize()}: {counted(pods, 'pod')}{requests}."
    return text


def job_sections(result: Result) -> list[Section]:
    """Return the totals by queue, if any job has one, and the table of jobs, with the worst first."""
    queues = result.queues if result.jobs["queue"].count() else result.queues.clear()
    by_queue = queues.select(
        pl.concat_str("namespace", "queue", separator="/", ignore_nulls=True)
        .replace("", None)
        .alias("queue"),
        "status",
        "jobs",
        "pods",
        "placed",
        requests=pl.Series([worded_requests(each) or None for each in queues["requests"].to_list()]),
    )
    jobs = result.jobs.sort(_WORST_FIRST, maintain_order=True).select(
        JOB, "queue", "pods", "minimum", "placed", "status", "message"
    )
    unused = [name for name in ("queue", "message") if not jobs[name].count()]
    return [Section("Jobs by queue:", by_queue), Section("Jobs:", jobs.drop(unused))]


def broken_gang_section(pods: pl.DataFrame) -> Section:
    """Return a line for each gang that the victims of some pods leave below its minimum."""
    preemptors = pods.filter(pl.col("broken_gangs").list.len() > 0).explode("broken_gangs")
    by_gang = preemptors.group_by("broken_gangs", maintain_order=True).agg(
        pl.concat_str("namespace", "name", separator="/").alias("preempted by")
    )
    return Section("Gangs that preemption breaks:", by_gang.rename({"broken_gangs": "gang"}))


def worded_requests(amounts: list[dict[str, str | int]]) -> str:
    """Word a list of resources with their amounts, as in "cpu 1.5, nvidia.com/gpu 8"."""
    pairs = ((str(each["resource"]), int(each["amount"])) for each in amounts)
    return ", ".join(f"{resource} {format_amount(resource, amount)}" for resource, amount in pairs)
