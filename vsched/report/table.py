"""Writes the result of `vsched schedule` for the terminal, on one screen however many pods there are."""

from typing import BinaryIO

import polars as pl

from vsched.columns.tags import DENSE_RESOURCES
from vsched.engine.result import Result, Summary
from vsched.objects.quantity import format_amount
from vsched.report.columns import columns
from vsched.report.fragmentation import fragmentation_lines
from vsched.report.frames import DEVICE_NAMES, POD, by_message, by_reason, resource_totals
from vsched.report.jobs import broken_gang_section, job_section, job_totals, queue_section
from vsched.report.layout import document, items, more_rows, paragraph, some
from vsched.report.sections import non_empty, section_lines
from vsched.report.text import counted, version_sentence
from vsched.report.workloads import workload_section

_MOST_PODS = 25  # with more, none is listed
_MOST_VICTIMS = 5  # of one pod, or of all where no pod is listed
_MOST_REASONS = 8
_MOST_RESOURCES = 8
_HINT = "List every pod with --all or -o json. Ask about one with: vsched explain NAMESPACE/POD FILE..."


def write_result(result: Result, stream: BinaryIO, all_pods: bool = False) -> None:
    """Write the workloads and jobs, the pods if few or if asked, the totals, and why pods are unplaced."""
    pods = result.placements
    listed = all_pods or len(pods) <= _MOST_PODS
    sections = non_empty([workload_section(result), queue_section(result), job_section(result, not all_pods)])
    blocks = [
        *(section_lines(each, all_pods) for each in sections),
        _pods(pods, None if all_pods else _MOST_VICTIMS) if listed else [],
        _totals(result.summary, job_totals(result)),
        [] if listed else _victims(pods),
        *(section_lines(each, all_pods) for each in non_empty([broken_gang_section(pods)])),
        _utilisation(result.utilisation),
        fragmentation_lines(result.fragmentation),
        *_unplaced(pods, all_pods),
        [] if listed else paragraph(_HINT),
    ]
    stream.write(document(blocks))


def _pods(pods: pl.DataFrame, most_victims: int | None) -> list[str]:
    """Return the table of all pods, with columns of victims and of devices if there are any."""
    if pods.is_empty():
        return []
    table = pods.select(POD, "status", pl.col("node").fill_null("-"))
    counts = pods["victims"].list.len()
    if counts.sum():
        victims = [some(names, most=most_victims) for names in pods["victims"].to_list()]
        table = table.with_columns(victims=pl.Series(victims))
    if pods["devices"].list.len().sum():
        table = table.hstack(pods.select(DEVICE_NAMES.list.join(", ")))
    lines = columns([[name.upper() for name in table.columns], *table.rows()])
    is_cut = most_victims is not None and (counts > most_victims).any()
    return [*lines, "--all lists every victim"] if is_cut else lines


def _victims(pods: pl.DataFrame) -> list[str]:
    """Return the lines that name the first few victims, and count the rest."""
    names = pods["victims"].explode().drop_nulls()
    if names.is_empty():
        return []
    return paragraph(f"Preempted: {some(names.head(_MOST_VICTIMS).to_list(), len(names), _MOST_VICTIMS)}")


def _totals(summary: Summary, of_jobs: str) -> list[str]:
    """Return the lines that count the pods and the jobs by status, and give the times."""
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
        *paragraph(f"{size}: {', '.join(parts)}.{evicted}"),
        *paragraph(of_jobs),
        *paragraph(version_sentence(summary.kubernetes_version, summary.kubernetes_version_source)),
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


def _unplaced(pods: pl.DataFrame, all_groups: bool) -> list[list[str]]:
    """Return a block for each of the largest groups of pods with one message, and one for all the others."""
    groups = by_message(pods)
    shown = groups if all_groups else groups[:_MOST_REASONS]
    blocks = [
        paragraph(f"{count:,} {status}: {some(names, count)}") + paragraph(message, "    ")
        for count, names, status, message in shown.with_columns(pl.col("which").list.head(3)).rows()
    ]
    rest = groups[len(shown) :]
    if len(rest):
        reasons = by_reason(rest)
        texts = [f"{counted(count, 'pod')}: {reason}" for reason, count in reasons[:_MOST_REASONS].rows()]
        title = (
            f"{counted(int(rest['pods'].sum()), 'more pod')}, with {counted(len(rest), 'other message')}. "
            "Each counts under every reason that some node gives it:"
        )
        blocks.append(paragraph(title) + items(texts) + more_rows(len(reasons) - len(texts)))
    return blocks
