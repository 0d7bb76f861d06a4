"""What each command puts on its HTML page."""

from collections.abc import Mapping

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.engine.result import Result
from vsched.report import answers, charts
from vsched.report.sections import Section
from vsched.report.text import counted
from vsched.report.webpage import View, render
from vsched.whatif.capacity.count import Capacity
from vsched.whatif.compare.variants import Comparison
from vsched.whatif.drain.results import Drain, Losses
from vsched.whatif.size.search import Sizing
from vsched.whatif.zones import zones_of

_AFFECTED = {"drain": "a drained node", "lose": "a lost node", "taint": "a tainted node"}


def of_schedule(result: Result, cluster: Cluster) -> bytes:
    summary = result.summary
    headline = (
        f"{summary.scheduled:,} of {counted(summary.pending, 'pending pod')} scheduled on "
        f"{counted(summary.nodes, 'node')}, {counted(summary.preempted, 'running pod')} preempted."
    )
    return render("schedule", [Section(headline)], [View("", result, zones_of(cluster))])


def of_capacity(found: Capacity, cluster: Cluster) -> bytes:
    return render("capacity", answers.of_capacity(found), [View("", found, zones_of(cluster))])


def of_drain(found: Drain, cluster: Cluster) -> bytes:
    # The view has these two tables.
    sections = [each for each in answers.of_drain(found) if each.text not in ("Stranded:", "Preempted:")]
    return render("drain", sections, [_drained("", found, cluster)])


def of_losses(found: Losses, worst: Drain, cluster: Cluster) -> bytes:
    view = _drained(f"The first of the ranking: {found.ranking['domain'][0]}", worst, cluster)
    own = found.ranking.filter(pl.col("stranded") > 0)
    figures = {"Stranded pods": charts.counts(own["domain"].to_list(), own["stranded"].to_list())}
    return render("drain --each", answers.of_losses(found), [view], figures if len(own) else {})


def of_sizing(found: Sizing, cluster: Cluster) -> bytes:
    views, zones = [], zones_of(cluster)
    for name, count in found.types["type", "nodes"].rows():
        added = found.added.filter(type=name).drop("type")
        title, every = f"With {counted(count, 'node')} of type {name}", pl.concat([zones, added])
        views.append(View(title, found.outcomes[name], every, added["node"].to_list(), "a new node"))
    return render("size", answers.of_sizing(found), views)


def of_comparison(found: Comparison, clusters: Mapping[str, Cluster]) -> bytes:
    zones = {name: zones_of(cluster) for name, cluster in clusters.items()}
    views = [
        View(variant, found.outcomes[variant], zones[place])
        for variant, place in found.variants["variant", "cluster"].rows()
    ]
    return render("compare", answers.of_comparison(found), views)


def _drained(title: str, found: Drain, cluster: Cluster) -> View:
    return View(title, found, zones_of(cluster), found.nodes, _AFFECTED[found.event])
