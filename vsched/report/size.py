"""Puts the answer of `size` into sentences and tables, for the terminal and the HTML page."""

import polars as pl

from vsched.engine.workloads import by_workload
from vsched.report.frames import by_message
from vsched.report.layout import some
from vsched.report.sections import Section
from vsched.report.text import counted
from vsched.whatif.size.search import Sizing


def of_sizing(found: Sizing) -> list[Section]:
    """Name the best type of node, compare all types, and list the pods that they do not help."""
    best = found.types.row(0, named=True)
    placed = f"{best['placed']:,} of {counted(best['placed'] + best['unplaced'], 'pending pod')} placed"
    nodes = f"{counted(best['nodes'], 'new node')} of type {best['type']}" if best["nodes"] else "no new node"
    sections = [
        Section(f"With {nodes}: {placed}.{_jobs_left_out(found)}"),
        Section("Each type alone, verified by scheduling the backlog:", _types_table(found), whole=True),
    ]
    caveats = {
        "The limit on nodes was reached, so more might help": pl.col("limit_reached"),
        "One node fewer falls short, but not every smaller number was tried": ~pl.col("exhaustive"),
        "Some DaemonSet pods would not run on the new nodes": pl.col("unplaced_daemon_pods") > 0,
    }
    for text, applies in caveats.items():
        if names := found.types.filter(applies)["type"].to_list():
            sections.append(Section(f"{text}: {some(names)}."))
    return [
        *sections,
        Section(
            f"Workloads that type {best['type']} leaves short:", items=_short_workloads(found, best["type"])
        ),
        Section("Pods that more nodes of a type do not help:", by_message(found.unplaced, "type")),
    ]


def with_warnings(found: Sizing) -> list[Section]:
    """Return the sections for the terminal. A page lists all warnings of the run by itself."""
    headline, types, *rest = of_sizing(found)
    return [headline, types, Section("Guessed or missing:", whole=True, items=found.warnings), *rest]


def _jobs_left_out(found: Sizing) -> str:
    """Return the sentence, after a space, that counts the jobs whose pods are not in the backlog."""
    reasons = {
        "Queued": "waiting for admission, which --queued takes in",
        "OverQuota": "over quota, which more nodes do not change",
        "Unschedulable": "refused by a queue",
        "Unsupported": "that vsched does not model",
    }
    parts = [f"{counted(count, 'job')} {reasons[status]}" for status, count in found.jobs_left_out.items()]
    return f" That leaves out {'; '.join(parts)}." if parts else ""


def _short_workloads(found: Sizing, type_name: str) -> list[str]:
    """Return a line for each workload that has pods without a node, with the most first."""
    short = by_workload(found.outcomes[type_name].placements, None).filter(pl.col("unplaced") > 0)
    return [
        f"{workload}: {unplaced:,} of {counted(pending, 'pending pod')} unplaced"
        for workload, unplaced, pending in short.select("workload", "unplaced", "pending").rows()
    ]


def _types_table(found: Sizing) -> pl.DataFrame:
    """Return a row for each type, with its new nodes by zone, and with prices if any were given."""
    zones = (
        found.added.drop_nulls("zone")
        .group_by("type", "zone", maintain_order=True)
        .len()
        .group_by("type")
        .agg(zones=pl.format("{} in {}", "len", "zone").str.join(", "))
    )
    prices = ["price", "cost"] if found.types["price"].count() else []
    daemon_pods = pl.col("daemon_pods").alias("daemon pods")
    table = found.types.join(zones, on="type", how="left", maintain_order="left")
    return table.select("type", "nodes", *prices, "placed", "unplaced", "preempted", daemon_pods, "zones")
