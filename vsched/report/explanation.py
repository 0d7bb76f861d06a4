"""Writes the answer of `vsched explain`, as tables or as a document for JSON and YAML."""

from itertools import groupby
from operator import itemgetter
from typing import BinaryIO

import polars as pl

from vsched.explanation import Change, Explanation
from vsched.features import Features
from vsched.report.columns import columns
from vsched.report.formats import FORMAT_VERSION
from vsched.report.job_explanation import job_blocks, job_document
from vsched.report.layout import document, items, more_rows, paragraph, some
from vsched.report.text import counted, version_sentence
from vsched.report.workloads import pods_noun

# Without --all, the terminal shows only so many of each.
_MOST_NODES = 10  # that the pod fits
_MOST_GROUPS = 8  # of nodes that it does not fit
_MOST_IN_GROUP = 3
_MOST_VICTIMS = 3
_REQUEST_AND_POOL = itemgetter("claim", "request", "driver", "pool")
_SHORT_NAMES = {"NodeResourcesFit": "Fit", "NodeResourcesBalancedAllocation": "Balanced"}


def as_document(found: Explanation) -> dict[str, object]:
    """Return an explanation as a document, in which each node has its plugins' scores under `scores`."""
    plugins = found.nodes.columns[found.nodes.columns.index("total") + 1 :]
    nodes = found.nodes.to_dicts()
    for node in nodes:
        scores = {name: node.pop(name) for name in plugins}
        node["scores"] = None if node["total"] is None else scores
    parts = {"nodes": nodes, "groups": found.groups.to_dicts(), "job": found.job and job_document(found.job)}
    return {"formatVersion": FORMAT_VERSION, **vars(found), **parts}


def write_table(found: Explanation, stream: BinaryIO, all_nodes: bool, features: Features) -> None:
    """Write an explanation for the terminal. Unless `all_nodes` is set, each list has only a few items."""
    most_victims = None if all_nodes else _MOST_VICTIMS
    blocks = [
        *(job_blocks(found.job, most_victims) if found.job else ()),
        _outcome(found, most_victims) if found.pod else [],
        _scores(found, None if all_nodes else _MOST_NODES),
        *_groups(found.groups, all_nodes),
        *map(paragraph, found.hints),
        *_changes(found, most_victims),
        paragraph(version_sentence(features.version, features.version_source)),
    ]
    stream.write(document(blocks))


def _outcome(found: Explanation, most_victims: int | None) -> list[str]:
    """Return the lines that say what became of the pod's workload, and of the pod."""
    lines = []
    if found.workload and found.replicas and not (found.job and found.job.job == found.workload):
        wanted = counted(found.replicas, pods_noun(found.workload))
        lines += paragraph(f"{found.workload}: {found.unplaced:,} of {wanted} unplaced")
    lines += paragraph(f"{found.pod}: {found.status}" + (f" on {found.node}" if found.node else ""))
    if found.victims:
        lines += paragraph(f"It preempts {some(found.victims, most=most_victims)}.", "    ")
    for (claim, request, driver, pool), devices in groupby(found.devices, _REQUEST_AND_POOL):
        names = ", ".join(each["device"] for each in devices)
        lines += paragraph(f"Request {claim}/{request} gets {names} from pool {driver}/{pool}.", "    ")
    if found.nominated:
        lines += paragraph("It was nominated to that node and fits there, so scores played no part.", "    ")
    return lines + paragraph(found.message or "", "    ")


def _scores(found: Explanation, most: int | None) -> list[str]:
    """Return the table of the `most` best nodes that the pod fits, with each plugin's score."""
    feasible = found.nodes.filter("feasible")
    scored = (
        feasible.drop("feasible", "failures")
        .drop_nulls("total")
        .sort("total", descending=True, maintain_order=True)
    )
    if scored.is_empty():
        return []
    sampled = f", and {len(scored):,} of those were sampled" if len(scored) < len(feasible) else ""
    best = f"Tied for best: {some(found.best)}" if len(found.best) > 1 else f"Best: {found.best[0]}"
    header = ["NODE", "TOTAL", *(_SHORT_NAMES.get(name, name) for name in scored.columns[2:])]
    rows = [list(map(str, row)) for row in scored[:most].rows()]
    return [
        *paragraph(f"It fits {len(feasible):,} of {counted(len(found.nodes), 'node')}{sampled}. {best}."),
        *columns([header, *rows], right=range(1, len(header))),
        *more_rows(len(scored) - len(rows)),
    ]


def _groups(groups: pl.DataFrame, all_nodes: bool) -> list[list[str]]:
    """Return a block for each group of nodes with the same causes."""
    if groups.is_empty():
        return []
    sizes = groups["nodes"].list.len()
    most = None if all_nodes else _MOST_IN_GROUP
    blocks = [
        paragraph(f"It does not fit {counted(int(sizes.sum()), 'node')}. The nearest misses come first.")
    ]
    for causes, nodes, details in groups[: None if all_nodes else _MOST_GROUPS].rows():
        shown = [f"{node}: {text}" for node, text in zip(nodes[:most], details, strict=False)]
        title = paragraph(f"{counted(len(nodes), 'node')}: {'; '.join(causes)}")
        blocks.append(title + items([*shown, *more_rows(len(nodes) - len(shown))]))
    if not all_nodes and len(rest := sizes[_MOST_GROUPS:]):
        blocks.append([f"and {counted(int(rest.sum()), 'more node')} with other causes; --all lists them"])
    return blocks


def _changes(found: Explanation, most_victims: int | None) -> list[list[str]]:
    """Return the changes that would place the pod: a block for those to its spec, and one for the others."""
    if not found.changes:
        was_tried = found.status in ("Unschedulable", "Gated") and len(found.nodes)
        is_helped = found.job is not None and found.job.changes  # by the changes that are listed for its job
        return (
            [["No single change of those that vsched tries would place it."]]
            if was_tried and not is_helped
            else []
        )
    by_edit: dict[str | None, list[str]] = {}
    for change in found.changes:
        by_edit.setdefault(change.edit, []).append(_change(change, most_victims))
    blocks = [paragraph(f"{edit or 'In the cluster'}:") + items(texts) for edit, texts in by_edit.items()]
    return [["Any one of these changes would place this pod."], *blocks]


def _change(change: Change, most_victims: int | None) -> str:
    victims = f", and preempts {some(change.victims, most=most_victims)}" if change.victims else ""
    return f"{change.description}: it goes to {change.node}{victims}"
