"""Writes the answer of `vsched explain`, as tables or as a document for JSON and YAML."""

from typing import BinaryIO

import polars as pl

from vsched.explanation import Explanation
from vsched.report.columns import columns
from vsched.report.formats import FORMAT_VERSION
from vsched.report.layout import document, more_rows, paragraph, some
from vsched.report.text import counted

_MOST_NODES = 10  # in each table, without --all
_SHORT_NAMES = {"NodeResourcesFit": "Fit", "NodeResourcesBalancedAllocation": "Balanced"}


def as_document(found: Explanation) -> dict[str, object]:
    """Return an explanation as a document, in which each node has its plugins' scores under `scores`."""
    plugins = found.nodes.columns[found.nodes.columns.index("total") + 1 :]
    nodes = found.nodes.to_dicts()
    for node in nodes:
        scores = {name: node.pop(name) for name in plugins}
        node["scores"] = None if node["total"] is None else scores
    return {"formatVersion": FORMAT_VERSION, **vars(found), "nodes": nodes}


def write_table(found: Explanation, stream: BinaryIO, all_nodes: bool = False) -> None:
    """Write an explanation for the terminal. Unless `all_nodes` is set, each table has only a few nodes."""
    most = None if all_nodes else _MOST_NODES
    infeasible = found.nodes.filter(~pl.col("feasible"))
    blocks = [_outcome(found), _scores(found, most), _failures(infeasible, most), _changes(found)]
    stream.write(document(blocks))


def _outcome(found: Explanation) -> list[str]:
    """Return the lines that say what became of the pod."""
    lines = paragraph(f"{found.pod}: {found.status}" + (f" on {found.node}" if found.node else ""))
    if found.victims:
        lines += paragraph(f"It preempts {', '.join(found.victims)}.", "    ")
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


def _failures(failed: pl.DataFrame, most: int | None) -> list[str]:
    """Return the table of the `most` nodes that fail the fewest filters, with a line for each failure."""
    if failed.is_empty():
        return []
    nearest = failed.sort(pl.col("failures").list.len(), maintain_order=True)[:most]
    rows = []
    for node, failures in nearest.select("node", "failures").rows():
        for index, failure in enumerate(failures):
            rows.append((node if index == 0 else "", failure["plugin"], failure["detail"]))
    title = f"It does not fit {counted(len(failed), 'node')}. Those with the fewest failures come first."
    return [title, *columns([("NODE", "FILTER", "WHY"), *rows]), *more_rows(len(failed) - len(nearest))]


def _changes(found: Explanation) -> list[str]:
    """Return the table of changes that would place the pod, if it is unschedulable or gated."""
    if found.status not in ("Unschedulable", "Gated") or found.nodes.is_empty():
        return []
    if not found.changes:
        return ["No single change of those that vsched tries would place it."]
    rows = [(change.description, change.node, some(change.victims, most=2)) for change in found.changes]
    width = 3 if any(victims for *_, victims in rows) else 2
    return [
        "Any one of these would place it.",
        *columns([row[:width] for row in (("CHANGE", "NODE", "VICTIMS"), *rows)]),
    ]
