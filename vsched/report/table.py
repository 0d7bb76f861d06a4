"""Writes the result of `vsched schedule` for the terminal, on one screen however many pods there are."""

from typing import BinaryIO

import polars as pl

from vsched.columns.tags import DENSE_RESOURCES
from vsched.engine.result import Result, Summary
from vsched.objects.quantity import format_amount
from vsched.report.frames import POD, REASONS, resource_totals
from vsched.report.layout import columns, document, paragraph, some
from vsched.report.text import counted

_MOST_PODS = 25  # with more, none is listed
_MOST_REASONS = 8
_MOST_RESOURCES = 8
_HINT = "List every pod with --all or -o json. Ask about one with: vsched explain NAMESPACE/POD FILE..."


def write_result(result: Result, stream: BinaryIO, all_pods: bool = False) -> None:
    """Write the totals, the utilisation and why pods are unplaced. List the pods if few, or if asked."""
    pods = result.placements
    listed = all_pods or len(pods) <= _MOST_PODS
    blocks = [
        _pods(pods) if listed else [],
        _totals(result.summary),
        _utilisation(result.utilisation),
        *_unplaced(pods, None if all_pods else _MOST_REASONS),
        [] if listed else [_HINT],
    ]
    stream.write(document(blocks))


def _pods(pods: pl.DataFrame) -> list[str]:
    """Return the table of all pods, with a column of victims if there are any."""
    rows = pods.select(POD, "status", pl.col("node").fill_null("-"), pl.col("victims").list.join(", ")).rows()
    if not rows:
        return []
    width = 4 if any(row[3] for row in rows) else 3
    return columns([row[:width] for row in (("POD", "STATUS", "NODE", "VICTIMS"), *rows)])


def _totals(summary: Summary) -> list[str]:
    """Return the lines that count the pods by status and give the times."""
    others = {
        "unschedulable": summary.unschedulable,
        "gated": summary.gated,
        "for another scheduler": summary.other_scheduler,
        "unsupported": summary.unsupported,
        "rejected": summary.rejected,
    }
    parts = [f"{summary.scheduled:,} scheduled"]
    parts += [f"{count:,} {name}" for name, count in others.items() if count]
    evicted = f" {counted(summary.preempted, 'running pod')} preempted." if summary.preempted else ""
    size = f"{counted(summary.pending, 'pending pod')} on {counted(summary.nodes, 'node')}"
    return [
        f"{size}: {', '.join(parts)}.{evicted}",
        f"Loaded in {summary.seconds.load:.3f} s, decided in {summary.seconds.schedule:.3f} s.",
    ]


def _utilisation(usage: pl.DataFrame) -> list[str]:
    """Return the table of resources: CPU, memory and storage first, then the others that are in use."""
    totals = resource_totals(usage).sort(
        ~pl.col("resource").is_in(DENSE_RESOURCES), pl.col("after") == 0, maintain_order=True
    )
    rows = [
        (name, format_amount(name, int(total)), f"{before / total:.1%}", f"{after / total:.1%}")
        for name, total, before, after in totals.head(_MOST_RESOURCES).rows()
    ]
    if not rows:
        return []
    lines = columns([("RESOURCE", "ALLOCATABLE", "BEFORE", "AFTER"), *rows], right=(1, 2, 3))
    if len(totals) > len(rows):
        lines.append(f"and {len(totals) - len(rows):,} more")
    return lines


def _unplaced(pods: pl.DataFrame, most: int | None) -> list[list[str]]:
    """Return a block for each of the `most` largest groups of unplaced pods.

    Pods whose messages differ only in the counts of nodes are grouped under the first one's.
    """
    groups = (
        pods.filter(pl.col("message").is_not_null())
        .group_by("status", REASONS.list.sort().list.join(",").alias("reasons"), maintain_order=True)
        .agg(pl.len(), POD.head(3), pl.col("message").first())
        .sort("len", descending=True, maintain_order=True)
    )
    blocks = [
        paragraph(f"{count:,} {status}: {some(names, count)}") + paragraph(message, "    ")
        for status, _, count, names, message in groups[:most].rows()
    ]
    rest = groups[len(blocks) :]
    if len(rest):
        more_pods = counted(int(rest["len"].sum()), "more pod")
        blocks.append([f"{more_pods}, for {counted(len(rest), 'other reason')}."])
    return blocks
