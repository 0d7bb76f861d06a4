"""The answers to what-if questions, for people."""

import polars as pl

from vsched.objects.quantity import format_amount
from vsched.report.frames import POD, by_message, victims
from vsched.report.layout import some
from vsched.report.sections import Section, cell
from vsched.report.text import counted
from vsched.whatif.capacity.count import Capacity
from vsched.whatif.compare.variants import Comparison
from vsched.whatif.drain.results import Drain, Losses
from vsched.whatif.size.search import Sizing

_EVENTS = {"drain": "Draining", "lose": "Losing", "taint": "Tainting"}


def of_capacity(found: Capacity) -> list[Section]:
    count, hosts = found.copies, found.hosts["node"].n_unique()
    what = found.templates["template"][0] if len(found.templates) == 1 else "the mix"
    fit = f"{count:,} more {'copy' if count == 1 else 'copies'} of {what} {'fits' if count == 1 else 'fit'}"
    where = f": {counted(len(found.placements), 'pod')} on {counted(hosts, 'node')}" if count else ""
    requests = [
        ", ".join(f"{each['resource']} {format_amount(each['resource'], each['amount'])}" for each in own)
        for own in found.templates["requests"]
    ]
    return [
        Section(f"{fit}{where}." + (" The count stopped at the limit." if found.limit_reached else "")),
        Section("One copy:", found.templates.with_columns(requests=pl.Series(requests).replace("", None))),
        *(
            Section(f"The next copy stops at {template}, {status}: {message}")
            for template, status, message in found.next.unique("template", keep="first", maintain_order=True)
            .select("template", "status", "message")
            .rows()
        ),
        Section("Where they go:", found.hosts.sort("pods", descending=True, maintain_order=True)),
    ]


def of_drain(found: Drain) -> list[Section]:
    summary, pods = found.summary, found.placements
    blocking = int(found.budgets["blocks"].sum())
    after = pl.col("toleration_seconds").alias("after seconds")
    timed = [] if found.event == "drain" else [after]
    returned = pods.filter(pl.col("node").is_in(found.nodes))
    return [
        Section(
            f"{_EVENTS[found.event]} {some(found.nodes)} displaces {counted(summary.pending, 'pod')}: "
            f"{summary.scheduled:,} moved, {summary.pending - summary.scheduled:,} stranded. "
            f"{len(found.lost):,} lost, {summary.preempted:,} preempted, {len(found.staying):,} staying."
            + (f" {counted(blocking, 'disruption budget')} would block it." if blocking else "")
        ),
        Section("Stranded:", by_message(pods)),
        Section("Lost, since nothing makes them again:", found.lost.select(POD, "from", *timed, "reason")),
        Section("Disruption budgets:", found.budgets),
        Section("Pinned by volumes that no other node reaches:", found.pinned.select(POD, "claim", "volume")),
        Section("Put back, since they tolerate the change:", returned.select(POD, "node")),
        Section("Moved:", pods.drop_nulls("node").select(POD, "from", pl.col("node").alias("to"), *timed)),
        Section("Preempted:", victims(pods)),
        Section("Staying:", found.staying.group_by("reason", maintain_order=True).agg(POD.alias("pods"))),
    ]


def of_losses(found: Losses) -> list[Section]:
    ranking, blocked = found.ranking, pl.col("blocking_budgets").list.len() > 0
    harmful = ranking.filter((pl.sum_horizontal("stranded", "lost", "preempted", "returned") > 0) | blocked)
    subject = "node" if found.each == "node" else f"value of {found.each}"
    lists = ("stranded_pods", "pinned_pods", "blocking_budgets")
    table = harmful.select(
        pl.col("domain").alias("node" if found.each == "node" else "domain"),
        *([] if found.each == "node" else ["nodes"]),
        *("displaced", "stranded", "lost", "preempted"),
        *(["returned"] if harmful["returned"].sum() else []),
        *(pl.col(name).alias(name.replace("_", " ")) for name in lists if harmful[name].list.len().sum()),
    )
    return [
        Section(
            f"{_EVENTS[found.event]} each {subject} in turn: {(ranking['stranded'] > 0).sum():,} of "
            f"{len(ranking):,} strand pods, {(ranking['lost'] > 0).sum():,} lose pods, and budgets block "
            f"{len(ranking.filter(blocked)):,}. {counted(int(ranking['displaced'].sum()), 'displaced pod')} "
            f"decided in {found.seconds:.2f} s."
        ),
        Section("The worst come first:", table),
    ]


def of_sizing(found: Sizing) -> list[Section]:
    types, best = found.types, found.types.row(0, named=True)
    zones = (
        found.added.drop_nulls("zone")
        .group_by("type", "zone", maintain_order=True)
        .len()
        .group_by("type")
        .agg(zones=pl.format("{} in {}", "len", "zone").str.join(", "))
    )
    table = types.join(zones, on="type", how="left", maintain_order="left").select(
        *("type", "nodes"),
        *(("price", "cost") if types["price"].count() else ()),
        *("placed", "unplaced", "preempted", pl.col("daemon_pods").alias("daemon pods"), "zones"),
    )
    notes = {
        "The limit on nodes was reached, so more might help: ": pl.col("limit_reached"),
        "One node fewer falls short, but not every smaller number was tried: ": ~pl.col("exhaustive"),
        "Some DaemonSet pods do not fit the new nodes: ": pl.col("unplaced_daemon_pods") > 0,
    }
    placed = f"{best['placed']:,} of {counted(best['placed'] + best['unplaced'], 'pending pod')} placed"
    nodes = f"{counted(best['nodes'], 'new node')} of type {best['type']}" if best["nodes"] else "no new node"
    return [
        Section(f"With {nodes}: {placed}."),
        Section("Each type alone, verified by scheduling the backlog:", table, whole=True),
        *(
            Section(f"{text}{some(names)}.")
            for text, which in notes.items()
            if (names := types.filter(which)["type"].to_list())
        ),
        Section("Pods that more nodes of a type do not help:", by_message(found.unplaced, "type")),
    ]


def of_comparison(found: Comparison) -> list[Section]:
    variants = found.variants
    measures = {
        name.replace("_", " "): list(map(cell, variants[name]))
        for name in ("pending", "placed", "unplaced", "preempted", "nodes", "nodes_used")
    }
    for name in ("cpu", "memory", "gpu"):
        if (shares := variants[f"{name}_share"]).count():
            measures[f"{name} requested"] = list(map(_share, shares))
            measures[f"{name} stranded"] = [
                "-" if amount is None else format_amount(name, int(amount))
                for amount in variants[f"stranded_{name}"]
            ]
    measures["zone skew"] = list(map(_share, variants["zone_skew"]))
    # Headings are built from names that users choose, which must not collide with the first.
    names = {name: f"{name} " for name in variants["variant"]}
    table = pl.DataFrame(
        [[name, *values] for name, values in measures.items()], ["measure", *names.values()], orient="row"
    )
    fates = found.differences.select(
        POD, pl.col("variant").replace(names), fate=pl.coalesce("node", "status"), placed=pl.col("node")
    ).sort(pl.col("placed").is_not_null().all().over("pod"), maintain_order=True)
    pods = fates.pivot("variant", index="pod", values="fate")
    best = variants.filter(pl.struct("unplaced", "preempted").rank("min") == 1)["variant"].to_list()
    lead = "All leave as many pods unplaced" if len(best) == len(variants) else f"Best: {some(best)}"
    return [
        Section(f"{lead}. {counted(len(pods), 'pod')} {'differs' if len(pods) == 1 else 'differ'}."),
        Section("Side by side:", table, whole=True),
        Section("Pods that differ:", pods.select("pod", *(each for each in names.values() if each in pods))),
    ]


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"
