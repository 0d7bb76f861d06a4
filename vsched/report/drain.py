"""Puts the answers of `drain` into sentences and tables, for the terminal and the HTML page."""

import polars as pl

from vsched.report.frames import DEVICE_NAMES, POD, by_message, victims
from vsched.report.layout import some
from vsched.report.sections import Section
from vsched.report.text import counted
from vsched.report.workloads import pods_noun
from vsched.whatif.drain.ranking import Losses
from vsched.whatif.drain.results import Drain

_EVENT_VERBS = {"drain": "Draining", "lose": "Losing", "taint": "Tainting"}
_HARMS = "stranded", "lost", "waiting"
_MOST_NAMED_NODES = 3  # in the headline
_WAITING = "Waiting until their Node is deleted, which --delete-nodes tries:"
_PUT_BACK = "Put back, since they tolerate the change or their template names the node:"
_EMPTY_DIR = "kubectl drain needs --delete-emptydir-data for these pods, and their emptyDir data is lost:"
_IS_BLOCKED = pl.col("blocking_budgets").list.len() > 0  # over the rows of `Losses.ranking`
_BREAKS_GANGS = pl.col("broken_gangs").list.len() > 0  # likewise


def of_drain(found: Drain) -> list[Section]:
    """Sum up a drain, name the workloads that it harms, and list its pods by what happens to them."""
    pods = found.placements
    # A drain evicts at once, whatever a pod tolerates.
    delay = [] if found.event == "drain" else [pl.col("toleration_seconds").alias("after seconds")]
    placed = pods.drop_nulls("node").join(
        found.refused, on=("namespace", "name"), how="anti", maintain_order="left"
    )
    devices = [DEVICE_NAMES] if placed["devices"].list.len().sum() else []
    is_back = pl.col("node").is_in(found.nodes)
    waiting_title = "Moved only once their Node was deleted:" if found.nodes_deleted else _WAITING
    return [
        Section(_headline(found)),
        Section("Workloads that are harmed:", items=_workload_lines(found)),
        Section("Gangs that are left below their minimum:", items=found.broken_gangs),
        Section("Stranded:", by_message(pods)),
        Section("Lost, since nothing makes them again:", found.lost.select(POD, "from", *delay, "reason")),
        Section(waiting_title, _by_reason(found.waiting)),
        Section("Disruption budgets:", found.budgets),
        Section(
            "Never evicted:", found.refused.group_by("budget", maintain_order=True).agg(POD.alias("pods"))
        ),
        Section("Pinned by volumes that no other node reaches:", found.pinned.select(POD, "claim", "volume")),
        Section(_PUT_BACK, placed.filter(is_back).select(POD, "node")),
        Section(_EMPTY_DIR, found.empty_dir.select(POD, "from")),
        Section(
            "Moved:",
            placed.filter(~is_back).select(POD, "from", pl.col("node").alias("to"), *delay, *devices),
        ),
        Section("Preempted:", victims(pods)),
        Section("Staying:", _by_reason(found.staying)),
        Section("Assumed:", items=found.assumptions, whole=True),
    ]


def _headline(found: Drain) -> str:
    """Say which nodes are hit, and count the pods by what happens to them."""
    summary = found.summary
    nodes = some(found.nodes)
    if found.selector:
        nodes = f"{counted(len(found.nodes), 'node')} with {found.selector}"
    elif len(found.nodes) > _MOST_NAMED_NODES:
        nodes = counted(len(found.nodes), "node")
    headline = (
        f"{_EVENT_VERBS[found.event]} {nodes} displaces {counted(summary.pending, 'pod')}: "
        f"{summary.scheduled:,} moved, {summary.pending - summary.scheduled:,} stranded. "
        f"{len(found.lost):,} lost, {summary.preempted:,} preempted, {len(found.staying):,} staying."
    )
    if len(found.waiting):
        verb = "moved" if found.nodes_deleted else "would move"
        headline += f" {counted(len(found.waiting), 'pod')} {verb} only once the Node is deleted."
    if blocking := int(found.budgets["blocks"].sum()):
        headline += f" {counted(blocking, 'disruption budget')} would block it."
    if found.broken_gangs:
        headline += f" It breaks {counted(len(found.broken_gangs), 'gang')}."
    return headline


def _workload_lines(found: Drain) -> list[str]:
    """Word the harm to each workload, as in "Deployment shop/api: 3 of 5 replicas stranded, 1 lost"."""
    lines = []
    for row in found.workloads.filter(pl.sum_horizontal(_HARMS) > 0).iter_rows(named=True):
        first, *others = (harm for harm in _HARMS if row[harm])
        wanted = counted(row["replicas"], pods_noun(row["workload"]))
        parts = [f"{row[first]:,} of {wanted} {first}", *(f"{row[harm]:,} {harm}" for harm in others)]
        lines.append(f"{row['workload']}: {', '.join(parts)}")
    return lines


def _by_reason(pods: pl.DataFrame) -> pl.DataFrame:
    return pods.group_by("reason", maintain_order=True).agg(POD.alias("pods"))


def of_losses(found: Losses, with_harmless: bool = False) -> list[Section]:
    """Sum up a sweep of drains, and rank the domains whose drain does any harm, or all of them."""
    ranking = found.ranking
    subject = "node" if found.each == "node" else f"value of {found.each}"
    how = "in waves" if found.waves else "in turn"
    last = f"budgets block {len(ranking.filter(_IS_BLOCKED)):,}"
    if found.event == "lose":
        last = f"{(ranking['waiting'] > 0).sum():,} have pods that move only once the Node is deleted"
    headline = (
        f"{_EVENT_VERBS[found.event]} each {subject} {how}: {(ranking['stranded'] > 0).sum():,} of "
        f"{len(ranking):,} strand pods, {(ranking['lost'] > 0).sum():,} lose pods, and {last}. "
        f"{counted(int(ranking['displaced'].sum()), 'displaced pod')} decided in {found.seconds:.2f} s."
    )
    title = "In order, each from what the last one left:" if found.waves else "The worst come first:"
    with_empty_dir = ranking.filter(pl.col("empty_dir_pods").list.len() > 0)
    return [
        Section(headline),
        Section(title, _ranking_table(found, with_harmless or (found.waves and found.each != "node"))),
        Section(_EMPTY_DIR, with_empty_dir.select(_domain(found), pl.col("empty_dir_pods").alias("pods"))),
        Section("Assumed:", items=found.assumptions, whole=True),
    ]


def _domain(found: Losses) -> pl.Expr:
    return pl.col("domain").alias("node") if found.each == "node" else pl.col("domain", "nodes")


def _ranking_table(found: Losses, with_harmless: bool) -> pl.DataFrame:
    """Return the ranking without the columns that would say nothing, and perhaps without harmless domains."""
    harms_pods = pl.sum_horizontal(*_HARMS, "preempted", "returned") > 0
    rows = found.ranking if with_harmless else found.ranking.filter(harms_pods | _IS_BLOCKED | _BREAKS_GANGS)
    columns = [_domain(found), pl.col("displaced", "stranded", "lost", "preempted")]
    columns += [pl.col(name) for name in ("waiting", "returned") if rows[name].sum()]
    for name in ("stranded_pods", "pinned_pods", "blocking_budgets", "broken_gangs"):
        if rows[name].list.len().sum():
            columns.append(pl.col(name).alias(name.replace("_", " ")))
    return rows.select(columns)
