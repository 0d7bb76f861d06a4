"""Puts the answer of `replay` into sentences and tables, for the terminal and the HTML page."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from vsched.report.fragmentation import fragmentation_sentences
from vsched.report.sections import MOST_IN_TERMINAL, MOST_ON_PAGE, Section
from vsched.report.text import counted, version_sentence
from vsched.report.times import from_now, has_dates, instant, span
from vsched.whatif.replay.results import Replay, ReplaySummary

_JOB = pl.concat_str("namespace", "name", separator="/").alias("job")
_HAS_RUN = pl.col("status").is_in(["Finished", "Running"])
_WAITS = "mean", "p50", "p90", "p99", "max"


def of_replay(found: Replay, all_rows: bool = False) -> list[Section]:
    """Give the totals, the jobs, and the waits. Unless `all_rows`, only the rows to be shown have text."""
    summary = found.summary
    jobs = _forecast(found, all_rows) if summary.is_dump else _history(found, all_rows)
    queues = found.waits_by_queue
    waits = [
        Section("Waits by queue:", _waits(queues) if queues["queue"].count() else queues.clear()),
        Section("Waits by size:", _waits(named_sizes(found.waits_by_size)), whole=True),
    ]
    return [
        Section(headline(summary)),
        Section(_means(summary)),
        *(
            [jobs, _unstarted(found.jobs), *waits]
            if summary.is_dump
            else [_unstarted(found.jobs), *waits, jobs]
        ),
        *_left_free(found),
        Section(version_sentence(summary.kubernetes_version, summary.kubernetes_version_source)),
    ]


def headline(summary: ReplaySummary) -> str:
    """Say how many jobs finish, and by when."""
    text = (
        f"{summary.finished:,} of {counted(summary.jobs, 'job')} finish on {counted(summary.nodes, 'node')}"
    )
    text += f" within {span(summary.makespan)}" if summary.finished else ""
    text += f", in {summary.order} order."
    if summary.running:
        text += f" {summary.running:,} never {'ends' if summary.running == 1 else 'end'}."
    if summary.unstarted:
        text += f" {summary.unstarted:,} never {'starts' if summary.unstarted == 1 else 'start'}."
    return text


def _means(summary: ReplaySummary) -> str:
    """Say how long jobs wait on average, and how much of the cluster they use."""
    sentences = []
    if summary.mean_wait is not None:
        sentences.append(f"The jobs that start wait {span(summary.mean_wait)} on average.")
    if summary.mean_bounded_slowdown is not None:
        sentences.append(f"Their mean bounded slowdown is {summary.mean_bounded_slowdown:,.2f}.")
    if summary.preemptions:
        sentences.append(f"Preemption takes {counted(summary.preemptions, 'run')}.")
    if shares := summary.mean_use:
        sentences.append(f"Mean use: {', '.join(f'{name} {share:.1%}' for name, share in shares.items())}.")
    return " ".join(sentences)


def _left_free(found: Replay) -> list[Section]:
    """Say how fragmented each kind of GPU is in the end, if some of it is still in use then."""
    totals = found.fragmentation.totals
    in_use = replace(found.fragmentation, totals=totals.filter(pl.col("free") < pl.col("allocatable")))
    return [Section(f"When the clock stops: {text}") for text in fragmentation_sentences(in_use)]


def _history(found: Replay, all_rows: bool) -> Section:
    """List the jobs of a trace that run, with the longest waits first if not all are shown."""
    jobs = found.jobs.filter(_HAS_RUN)
    title = "Jobs:"
    if len(jobs) > MOST_IN_TERMINAL and not all_rows:
        title, jobs = "The longest waits:", jobs.sort("wait", descending=True, maintain_order=True)
    dated = has_dates(found.summary.begin)
    times = [
        _text(jobs[name], lambda time: instant(time, dated), all_rows) for name in ("arrival", "start", "end")
    ]
    return Section(title, _job_table(jobs, [*times, _text(jobs["wait"], span, all_rows)]))


def _forecast(found: Replay, all_rows: bool) -> Section:
    """List the jobs of a dump that run: those that must wait, then those that start now, then the rest."""
    now = found.summary.begin
    is_running = pl.col("start") < now
    jobs = found.jobs.filter(_HAS_RUN).sort(
        is_running,
        pl.col("start") == now,
        pl.when(pl.col("start") > now).then("start").otherwise("end"),
        nulls_last=True,
        maintain_order=True,
    )
    times = [
        _text(jobs["start"].alias("starts"), lambda time: from_now(time, now), all_rows),
        _text(jobs["start"].alias("at"), lambda time: instant(time, has_dates(now)), all_rows),
        _text(jobs["end"].alias("ends"), lambda time: from_now(time, now), all_rows),
    ]
    return Section(f"As of {instant(now, has_dates(now))}:", _job_table(jobs, times))


def _job_table(jobs: pl.DataFrame, times: list[pl.Series]) -> pl.DataFrame:
    """Return the jobs with their times, and with those other columns that tell any of them apart."""
    source = pl.col("duration_source").replace({"deadline": "deadline, at most", "none": "none: never ends"})
    optional = [
        (jobs["queue"].count(), pl.col("queue")),
        (jobs["preemptions"].sum(), pl.col("preemptions")),
        ((jobs["duration_source"] != "column").any(), source.alias("run time")),
    ]
    return jobs.select(_JOB, "pods", *times, *(column for is_shown, column in optional if is_shown))


def _text(values: pl.Series, write: Callable[[float | None], str], all_rows: bool) -> pl.Series:
    """Return a column as text. Only the rows that a page can show are written, unless `all_rows`."""
    texts = pl.Series(values.name, map(write, values if all_rows else values.head(MOST_ON_PAGE)), pl.String)
    return texts.extend_constant(None, len(values) - len(texts))


def _unstarted(jobs: pl.DataFrame) -> Section:
    """Group the jobs that are left without a run by their message."""
    groups = jobs.filter(~_HAS_RUN).group_by("status", "message", maintain_order=True)
    table = groups.agg(pl.len().alias("jobs"), _JOB.alias("which")).sort(
        "jobs", descending=True, maintain_order=True
    )
    return Section("Jobs that never start:", table.select("jobs", "which", "status", "message"))


def named_sizes(waits: pl.DataFrame) -> pl.DataFrame:
    """Replace the columns `resource` and `size` with one that gives each range, as in "5 to 8"."""
    heading = f"{waits['resource'][0]}s" if len(waits) else "size"
    ranges = [
        f"{size:,.0f}" if size <= 2 else f"{size / 2 + 1:,.0f} to {size:,.0f}" for size in waits["size"]
    ]
    return waits.select(pl.Series(heading, ranges, pl.String), pl.exclude("resource", "size"))


def _waits(waits: pl.DataFrame) -> pl.DataFrame:
    return waits.with_columns(_text(waits[name], span, True) for name in _WAITS)
