"""Puts the answer to each what-if question into sentences and tables, for the terminal and the HTML page."""

import polars as pl

from vsched.objects.quantity import format_amount
from vsched.report.frames import POD, by_message, victims
from vsched.report.layout import some
from vsched.report.sections import Section, format_cell
from vsched.report.text import counted
from vsched.whatif.capacity.count import Capacity
from vsched.whatif.compare.variants import Comparison
from vsched.whatif.drain.results import Drain, Losses
from vsched.whatif.size.search import Sizing

_EVENT_VERBS = {"drain": "Draining", "lose": "Losing", "taint": "Tainting"}
_IS_BLOCKED = pl.col("blocking_budgets").list.len() > 0  # over the rows of `Losses.ranking`


def of_capacity(found: Capacity) -> list[Section]:
    """Say how many copies fit, what one consists of, what stops the next, and where they go."""
    subject = found.templates["template"][0] if len(found.templates) == 1 else "the mix"
    noun, verb = ("copy", "fits") if found.copies == 1 else ("copies", "fit")
    headline = f"{found.copies:,} more {noun} of {subject} {verb}"
    if found.copies:
        nodes = counted(found.hosts["node"].n_unique(), "node")
        headline += f": {counted(len(found.placements), 'pod')} on {nodes}"
    headline += ". The count stopped at the limit." if found.limit_reached else "."

    requests = [
        ", ".join(f"{each['resource']} {format_amount(each['resource'], each['amount'])}" for each in amounts)
        for amounts in found.templates["requests"]
    ]
    sections = [
        Section(headline),
        Section("One copy:", found.templates.with_columns(requests=pl.Series(requests).replace("", None))),
    ]
    first_refusals = found.next.unique("template", keep="first", maintain_order=True)
    for template, status, message in first_refusals.select("template", "status", "message").rows():
        sections.append(Section(f"The next copy stops at {template}, {status}: {message}"))
    sections.append(Section("Where they go:", found.hosts.sort("pods", descending=True, maintain_order=True)))
    return sections


def of_drain(found: Drain) -> list[Section]:
    """Sum up a drain, and list its pods by what happens to them, the worst first."""
    summary, pods = found.summary, found.placements
    headline = (
        f"{_EVENT_VERBS[found.event]} {some(found.nodes)} displaces {counted(summary.pending, 'pod')}: "
        f"{summary.scheduled:,} moved, {summary.pending - summary.scheduled:,} stranded. "
        f"{len(found.lost):,} lost, {summary.preempted:,} preempted, {len(found.staying):,} staying."
    )
    if blocking := int(found.budgets["blocks"].sum()):
        headline += f" {counted(blocking, 'disruption budget')} would block it."
    # A drain evicts at once, whatever a pod tolerates.
    delay = [] if found.event == "drain" else [pl.col("toleration_seconds").alias("after seconds")]
    returned = pods.filter(pl.col("node").is_in(found.nodes))
    return [
        Section(headline),
        Section("Stranded:", by_message(pods)),
        Section("Lost, since nothing makes them again:", found.lost.select(POD, "from", *delay, "reason")),
        Section("Disruption budgets:", found.budgets),
        Section("Pinned by volumes that no other node reaches:", found.pinned.select(POD, "claim", "volume")),
        Section("Put back, since they tolerate the change:", returned.select(POD, "node")),
        Section("Moved:", pods.drop_nulls("node").select(POD, "from", pl.col("node").alias("to"), *delay)),
        Section("Preempted:", victims(pods)),
        Section("Staying:", found.staying.group_by("reason", maintain_order=True).agg(POD.alias("pods"))),
    ]


def of_losses(found: Losses) -> list[Section]:
    """Sum up a sweep of drains, and rank the domains whose drain does any harm."""
    ranking = found.ranking
    subject = "node" if found.each == "node" else f"value of {found.each}"
    headline = (
        f"{_EVENT_VERBS[found.event]} each {subject} in turn: {(ranking['stranded'] > 0).sum():,} of "
        f"{len(ranking):,} strand pods, {(ranking['lost'] > 0).sum():,} lose pods, and budgets block "
        f"{len(ranking.filter(_IS_BLOCKED)):,}. {counted(int(ranking['displaced'].sum()), 'displaced pod')} "
        f"decided in {found.seconds:.2f} s."
    )
    return [Section(headline), Section("The worst come first:", _harmful_domains(found))]


def _harmful_domains(found: Losses) -> pl.DataFrame:
    """Return the ranking without its harmless domains, and without the columns that would say nothing."""
    harms_pods = pl.sum_horizontal("stranded", "lost", "preempted", "returned") > 0
    harmful = found.ranking.filter(harms_pods | _IS_BLOCKED)
    columns = [pl.col("domain").alias("node") if found.each == "node" else pl.col("domain", "nodes")]
    columns.append(pl.col("displaced", "stranded", "lost", "preempted"))
    if harmful["returned"].sum():
        columns.append(pl.col("returned"))
    for name in ("stranded_pods", "pinned_pods", "blocking_budgets"):
        if harmful[name].list.len().sum():
            columns.append(pl.col(name).alias(name.replace("_", " ")))
    return harmful.select(columns)


def of_sizing(found: Sizing) -> list[Section]:
    """Name the best type of node, compare all types, and list the pods that they do not help."""
    best = found.types.row(0, named=True)
    placed = f"{best['placed']:,} of {counted(best['placed'] + best['unplaced'], 'pending pod')} placed"
    nodes = f"{counted(best['nodes'], 'new node')} of type {best['type']}" if best["nodes"] else "no new node"
    sections = [
        Section(f"With {nodes}: {placed}."),
        Section("Each type alone, verified by scheduling the backlog:", _types_table(found), whole=True),
    ]
    caveats = {
        "The limit on nodes was reached, so more might help": pl.col("limit_reached"),
        "One node fewer falls short, but not every smaller number was tried": ~pl.col("exhaustive"),
        "Some DaemonSet pods do not fit the new nodes": pl.col("unplaced_daemon_pods") > 0,
    }
    for text, applies in caveats.items():
        if names := found.types.filter(applies)["type"].to_list():
            sections.append(Section(f"{text}: {some(names)}."))
    sections.append(
        Section("Pods that more nodes of a type do not help:", by_message(found.unplaced, "type"))
    )
    return sections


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


def of_comparison(found: Comparison) -> list[Section]:
    """Name the best variants, show their measures side by side, and list the pods that differ."""
    variants = found.variants
    # Users name the variants. The space keeps such a heading from colliding with "measure" or "pod".
    headings = {name: f"{name} " for name in variants["variant"]}
    rows = [[measure, *values] for measure, values in _measures(variants).items()]
    measures = pl.DataFrame(rows, ["measure", *headings.values()], orient="row")
    pods = _differing_pods(found.differences, headings)
    best = variants.filter(pl.struct("unplaced", "preempted").rank("min") == 1)["variant"].to_list()
    winner = "All leave as many pods unplaced" if len(best) == len(variants) else f"Best: {some(best)}"
    return [
        Section(f"{winner}. {counted(len(pods), 'pod')} {'differs' if len(pods) == 1 else 'differ'}."),
        Section("Side by side:", measures, whole=True),
        Section("Pods that differ:", pods),
    ]


def _measures(variants: pl.DataFrame) -> dict[str, list[str]]:
    """Return each measure's label, with its text for each variant. A resource that none has is left out."""
    measures = {}
    for name in ("pending", "placed", "unplaced", "preempted", "nodes", "nodes_used"):
        measures[name.replace("_", " ")] = list(map(format_cell, variants[name]))
    for resource in ("cpu", "memory", "gpu"):
        shares = variants[f"{resource}_share"]
        if shares.count():
            measures[f"{resource} requested"] = list(map(_percentage, shares))
            measures[f"{resource} stranded"] = [
                "-" if amount is None else format_amount(resource, int(amount))
                for amount in variants[f"stranded_{resource}"]
            ]
    measures["zone skew"] = list(map(_percentage, variants["zone_skew"]))
    return measures


def _differing_pods(differences: pl.DataFrame, headings: dict[str, str]) -> pl.DataFrame:
    """Return a row for each pod, with its node or else its status under each variant's heading.

    Pods that some variant leaves unplaced come first.
    """
    placed_everywhere = pl.col("node").is_not_null().all().over("pod")
    cells = differences.select(POD, pl.col("variant").replace(headings), "node", "status")
    cells = cells.sort(placed_everywhere, maintain_order=True).with_columns(
        text=pl.coalesce("node", "status")
    )
    pods = cells.pivot("variant", index="pod", values="text")
    return pods.select("pod", *(heading for heading in headings.values() if heading in pods))


def _percentage(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
