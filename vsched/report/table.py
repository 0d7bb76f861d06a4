"""A result for people: it stays one screen long, however many pods there are."""

from typing import BinaryIO

import polars as pl

from vsched.columns.tags import DENSE_RESOURCES
from vsched.engine.result import Result, Summary
from vsched.objects.quantity import format_amount
from vsched.report.frames import POD, REASONS, resource_totals
from vsched.report.layout import columns, document, paragraph, some
from vsched.report.text import counted

_MOST_PODS, _MOST_REASONS, _MOST_RESOURCES = 25, 8, 8
_HINT = "List every pod with --all or -o json. Ask about one with: vsched explain NAMESPACE/POD FILE..."


def write_result(result: Result, stream: BinaryIO, all_pods: bool = False) -> None:
    pods = result.placements
    listed = all_pods or len(pods) <= _MOST_PODS
    sections = [
        _pods(pods) if listed else [],
        _totals(result.summary),
        _utilisation(result.utilisation),
        *_unplaced(pods, None if all_pods else _MOST_REASONS),
        [] if listed else [_HINT],
    ]
    stream.write(document(sections))


def _pods(pods: pl.DataFrame) -> list[str]:
    rows = pods.select(POD, "status", pl.col("node").fill_null("-"), pl.col("victims").list.join(", ")).rows()
    width = 4 if any(row[3] for row in rows) else 3
    return columns([row[:width] for row in (("POD", "STATUS", "NODE", "VICTIMS"), *rows)]) if rows else []


def _totals(summary: Summary) -> list[str]:
    others = {
        "unschedulable": summary.unschedulable,
        "gated": summary.gated,
        "for another scheduler": summary.other_scheduler,
        "unsupported": summary.unsupported,
        "rejected": summary.rejected,
    }
    parts = [
        f"{summary.scheduled:,} scheduled",
        *(f"{count:,} {name}" for name, count in others.items() if count),
    ]
    evicted = f" {counted(summary.preempted, 'running pod')} preempted." if summary.preempted else ""
    size = f"{counted(summary.pending, 'pending pod')} on {counted(summary.nodes, 'node')}"
    return [
        f"{size}: {', '.join(parts)}.{evicted}",
        f"Loaded in {summary.seconds.load:.3f} s, decided in {summary.seconds.schedule:.3f} s.",
    ]


def _utilisation(usage: pl.DataFrame) -> list[str]:
    totals = resource_totals(usage).sort(
        ~pl.col("resource").is_in(DENSE_RESOURCES), pl.col("after") == 0, maintain_order=True
    )
    rows = [
        (name, format_amount(name, int(total)), f"{before / total:.1%}", f"{after / total:.1%}")
        for name, total, before, after in totals.head(_MOST_RESOURCES).rows()
    ]
    lines = columns([("RESOURCE", "ALLOCATABLE", "BEFORE", "AFTER"), *rows], right=(1, 2, 3)) if rows else []
    return lines + ([f"and {len(totals) - len(rows):,} more"] if len(totals) > len(rows) else [])


def _unplaced(pods: pl.DataFrame, most: int | None) -> list[list[str]]:
    """Pods whose messages differ only in the counts of nodes are grouped under the first one's."""
    groups = (
        pods.filter(pl.col("message").is_not_null())
        .group_by("status", REASONS.list.sort().list.join(",").alias("reasons"), maintain_order=True)
        .agg(pl.len(), POD.head(3), pl.col("message").first())
        .sort("len", descending=True, maintain_order=True)
    )
    sections = [
        paragraph(f"{count:,} {status}: {some(names, count)}") + paragraph(message, "    ")
        for status, _, count, names, message in groups[:most].rows()
    ]
    if len(rest := groups[len(sections) :]):
        sections.append(
            [f"{counted(int(rest['len'].sum()), 'more pod')}, for {counted(len(rest), 'other reason')}."]
        )
    return sections
