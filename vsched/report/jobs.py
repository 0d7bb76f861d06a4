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
# The tables of pods have that part of a message. What could change a job's answer comes after it.
_WITHOUT_PREEMPTION = pl.col("message").str.replace(r"\. preemption: 0/\d+ nodes[^;]*", "")
_MOST_JOBS = 15  # that a brief table lists
_MOST_MESSAGES = 2  # of one status, with more jobs than that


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


def queue_section(result: Result) -> Section:
    """Return the totals by queue, which are empty if no job has a queue."""
    queues = result.queues if result.jobs["queue"].count() else result.queues.clear()
    name = pl.concat_str("namespace", "queue", separator="/", ignore_nulls=True).replace("", None)
    requests = pl.Series([worded_requests(each) or None for each in queues["requests"].to_list()])
    table = queues.select(name.alias("queue"), "status", "jobs", "pods", "placed", requests=requests)
    return Section("Jobs by queue:", table)


def job_section(result: Result, is_brief: bool = False) -> Section:
    """Return the table of jobs, with the worst first. A brief one sums up many jobs by their messages."""
    jobs = result.jobs.sort(_WORST_FIRST, maintain_order=True).select(
        JOB, "queue", "pods", "minimum", "placed", "status", _WITHOUT_PREEMPTION
    )
    if not is_brief or len(jobs) <= _MOST_JOBS:
        return Section("Jobs:", jobs.drop(name for name in ("queue", "message") if not jobs[name].count()))
    groups = (
        jobs.group_by("status", "message", maintain_order=True)
        .agg(pl.len().alias("jobs"), pl.col("job").first().alias("first"))
        .sort(_WORST_FIRST, "jobs", descending=[False, True], maintain_order=True)
        .filter(pl.int_range(pl.len()).over("status") < _MOST_MESSAGES)
    )
    title = "The jobs' commonest messages, by status; --all lists every job:"
    return Section(title, groups.select("jobs", "first", "status", "message"))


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
