"""Chooses what each command puts on its HTML page."""

from collections.abc import Mapping

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.engine.result import Result
from vsched.report import capacity, charts, compare, drain, replay, shrink, size, time_charts
from vsched.report.jobs import job_section, job_totals, queue_section
from vsched.report.sections import Section
from vsched.report.text import counted, version_sentence
from vsched.report.webpage import Page, View
from vsched.report.workloads import workload_section
from vsched.whatif.capacity.count import Capacity
from vsched.whatif.compare.variants import Comparison
from vsched.whatif.drain.ranking import Losses
from vsched.whatif.drain.results import Drain
from vsched.whatif.replay.results import Replay
from vsched.whatif.shrink.results import Shrink
from vsched.whatif.size.search import Sizing
from vsched.whatif.zones import zones_of

_MARKED_NODE = {"drain": "a drained node", "lose": "a lost node", "taint": "a tainted node"}


def of_schedule(result: Result, cluster: Cluster) -> Page:
    """Return the page of `vsched schedule`."""
    summary = result.summary
    headline = (
        f"{summary.scheduled:,} of {counted(summary.pending, 'pending pod')} scheduled on "
        f"{counted(summary.nodes, 'node')}, {counted(summary.preempted, 'running pod')} preempted."
    )
    return Page(
        "schedule",
        [
            Section(f"{headline} {job_totals(result)}".rstrip()),
            queue_section(result),
            job_section(result),
            workload_section(result),
            Section(version_sentence(summary.kubernetes_version, summary.kubernetes_version_source)),
        ],
        [View("", result, zones_of(cluster))],
    )


def of_capacity(found: Capacity, cluster: Cluster) -> Page:
    """Return the page of `vsched capacity`, which shows the cluster with all the copies that fit."""
    return Page("capacity", capacity.of_capacity(found), [View("", found, zones_of(cluster))])


def of_drain(found: Drain, cluster: Cluster) -> Page:
    """Return the page of `vsched drain`, with the drained nodes marked."""
    # The view brings its own tables of these.
    sections = [each for each in drain.of_drain(found) if each.text not in ("Stranded:", "Preempted:")]
    return Page("drain", sections, [_drain_view("", found, cluster)])


def of_losses(found: Losses, worst: Drain, cluster: Cluster) -> Page:
    """Return the page of `vsched drain --each`: the ranking, and the drain of its `worst` domain."""
    view = _drain_view(f"The first of the ranking: {found.ranking['domain'][0]}", worst, cluster)
    stranding = found.ranking.filter(pl.col("stranded") > 0)
    figures = {}
    if len(stranding):
        figures["Stranded pods"] = charts.counts(
            stranding["domain"].to_list(), stranding["stranded"].to_list()
        )
    return Page("drain --each", drain.of_losses(found), [view], figures)


def of_waves(found: Losses) -> Page:
    """Return the page of `vsched drain --each --waves`: each wave, and how many pods it displaces."""
    figure = charts.counts(found.ranking["domain"].to_list(), found.ranking["displaced"].to_list())
    return Page("drain --each --waves", drain.of_losses(found), [], {"Displaced pods": figure})


def of_shrink(found: Shrink, cluster: Cluster) -> Page:
    """Return the page of `vsched shrink`, with the nodes that can go marked."""
    view = _drain_view("", found.drain, cluster)._replace(marking="a node that can go")
    return Page("shrink", [each for each in shrink.of_shrink(found) if each.text != "Preempted:"], [view])


def of_sizing(found: Sizing, cluster: Cluster) -> Page:
    """Return the page of `vsched size`, with a view for each type in which its new nodes are marked."""
    zones = zones_of(cluster)
    views = []
    for name, count in found.types["type", "nodes"].rows():
        added = found.added.filter(type=name).drop("type")
        title = f"With {counted(count, 'node')} of type {name}"
        all_zones = pl.concat([zones, added])
        views.append(View(title, found.outcomes[name], all_zones, added["node"].to_list(), "a new node"))
    return Page("size", size.of_sizing(found), views)


def of_comparison(found: Comparison, clusters: Mapping[str, Cluster]) -> Page:
    """Return the page of `vsched compare`, with a view for each variant."""
    zones = {name: zones_of(cluster) for name, cluster in clusters.items()}
    views = [
        View(variant, found.outcomes[variant], zones[cluster_name])
        for variant, cluster_name in found.variants["variant", "cluster"].rows()
    ]
    return Page("compare", compare.of_comparison(found), views)


def of_replay(found: Replay) -> Page:
    """Return the page of `vsched replay`, with use and queue length over time, and waits by size."""
    begin, lengths = found.summary.begin, found.queue_length
    sizes = replay.named_sizes(found.waits_by_size)
    percentiles = {name: sizes[name].to_list() for name in ("p50", "p90", "p99")}
    figures = {
        "Requests as a share of allocatable": time_charts.lines(
            time_charts.shares(found.utilisation), begin, is_share=True
        ),
        "Jobs": time_charts.lines({name: lengths["time", name] for name in ("waiting", "running")}, begin),
    }
    figures = figures if len(lengths) > 1 else {}  # no time passes
    figures["Waits by size"] = time_charts.waits(sizes.to_series().to_list(), percentiles, sizes.columns[0])
    return Page("replay", replay.of_replay(found), [], figures)


def _drain_view(title: str, found: Drain, cluster: Cluster) -> View:
    return View(title, found, zones_of(cluster), found.nodes, _MARKED_NODE[found.event], found.vacated)
