"""Puts the answers of `drain` into sentences and tables, for the terminal and the HTML page."""

import polars as pl

from vsched.report.frames import POD, by_message, victims
from vsched.report.layout import some
from vsched.report.sections import Section
from vsched.report.text import counted
from vsched.whatif.drain.results import Drain, Losses

_EVENT_VERBS = {"drain": "Draining", "lose": "Losing", "taint": "Tainting"}
_IS_BLOCKED = pl.col("blocking_budgets").list.len() > 0  # over the rows of `Losses.ranking`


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
