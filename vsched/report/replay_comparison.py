"""Puts the answer of `compare --replay` into sentences and tables, a document and a page."""

from typing import Any

import polars as pl

from vsched.report import time_charts
from vsched.report.formats import camel
from vsched.report.layout import some
from vsched.report.replay import named_sizes
from vsched.report.sections import Section, format_cell
from vsched.report.times import span
from vsched.report.webpage import Page
from vsched.whatif.compare.replays import ReplayComparison
from vsched.whatif.outcome import is_gpu

_COUNTS = {"nodes": "nodes", "jobs": "jobs", "finished": "finished"}
_RARE_COUNTS = {"running": "never end", "unstarted": "never start", "preemptions": "preemptions"}
_TIMES = "makespan", "mean_wait", "p50_wait", "p90_wait", "p99_wait", "max_wait"


def sections(found: ReplayComparison) -> list[Section]:
    """Name the best variants, and show the measures of all side by side."""
    variants = found.variants
    # A variant that leaves jobs out must not win by the waits of the others.
    best = variants.filter(pl.struct("unstarted", "mean_wait").rank("min") == 1)["variant"].to_list()
    headline = f"The shortest mean wait: {some(best)}."
    if len(best) == len(variants):
        headline = "All have the same mean wait."
    elif variants["unstarted"].n_unique() > 1:
        headline = f"The most jobs started, and then the shortest mean wait: {some(best)}."
    by_size = _by_size(found)
    return [
        Section(headline),
        Section("Side by side:", _table(found, "measure", _measures(found)), whole=True),
        Section("Mean wait by size:", _table(found, "size", _spans(by_size)), whole=True),
        Section("Mean wait by queue:", _table(found, "queue", _spans(_by_queue(found)))),
    ]


def document(found: ReplayComparison) -> dict[str, Any]:
    """Return what `-o json` writes: the variants, and the waits of each."""
    frames = {"variants": found.variants}
    for name in ("waits_by_queue", "waits_by_size"):
        frames[name] = pl.concat(
            getattr(each, name).select(pl.lit(variant).alias("variant"), pl.all())
            for variant, each in found.replays.items()
        )
    return {camel(name): frame.rename(camel).to_dicts() for name, frame in frames.items()}


def page(found: ReplayComparison) -> Page:
    """Return the HTML page, with a line or a bar for each variant in each chart."""
    replays = found.replays
    begin = min(each.summary.begin for each in replays.values())
    figures = {}
    shares = {variant: time_charts.shares(each.utilisation) for variant, each in replays.items()}
    resources = list(next(iter(replays.values())).utilisation["resource"].unique(maintain_order=True))
    for resource in list(filter(is_gpu, resources))[:1] or resources[:1]:
        series = {variant: own[resource] for variant, own in shares.items() if resource in own}
        figures[f"Requests of {resource} as a share of allocatable"] = time_charts.lines(series, begin, True)
    waiting = {variant: each.queue_length["time", "waiting"] for variant, each in replays.items()}
    figures["Jobs that wait"] = time_charts.lines(waiting, begin)
    by_size = _by_size(found)
    bars = {variant: [means[at] for means in by_size.values()] for at, variant in enumerate(replays)}
    figures["Mean wait by size"] = time_charts.waits(list(by_size), bars, "size")
    return Page("compare --replay", sections(found), [], figures)


def _measures(found: ReplayComparison) -> dict[str, list[str]]:
    """Return each measure's label, with its text for each variant."""
    variants = found.variants
    counts = _COUNTS | {name: label for name, label in _RARE_COUNTS.items() if variants[name].sum()}
    measures = {label: list(map(format_cell, variants[name])) for name, label in counts.items()}
    measures |= {name.replace("_", " "): list(map(span, variants[name])) for name in _TIMES}
    measures["mean bounded slowdown"] = list(map(format_cell, variants["mean_bounded_slowdown"].round(2)))
    uses = [each.summary.mean_use for each in found.replays.values()]
    for resource in dict.fromkeys(name for use in uses for name in use):
        measures[f"{resource} use"] = [f"{use[resource]:.1%}" if resource in use else "-" for use in uses]
    return measures


def _by_size(found: ReplayComparison) -> dict[str, list[float | None]]:
    """Return each range of sizes, with its mean wait under each variant."""
    means = []
    for each in found.replays.values():
        named = named_sizes(each.waits_by_size)
        means.append(dict(zip(named.to_series() + f" {named.columns[0]}", named["mean"], strict=True)))
    return _aligned(means)


def _by_queue(found: ReplayComparison) -> dict[str, list[float | None]]:
    """Return each queue, with its mean wait under each variant."""
    frames = (each.waits_by_queue.drop_nulls("queue") for each in found.replays.values())
    return _aligned([dict(each["queue", "mean"].rows()) for each in frames])


def _aligned(means: list[dict[str, float | None]]) -> dict[str, list[float | None]]:
    return {key: [each.get(key) for each in means] for own in means for key in own}


def _spans(seconds: dict[str, list[float | None]]) -> dict[str, list[str]]:
    return {key: list(map(span, values)) for key, values in seconds.items()}


def _table(found: ReplayComparison, heading: str, rows: dict[str, list[str]]) -> pl.DataFrame:
    # Users name the variants. The space keeps such a heading from colliding with the first.
    headings = [heading, *(f"{name} " for name in found.replays)]
    return pl.DataFrame([[key, *texts] for key, texts in rows.items()], headings, orient="row")
