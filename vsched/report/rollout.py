"""Puts the answer of `rollout` into sentences and tables, and onto an HTML page."""

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.report.sections import Section
from vsched.report.text import counted
from vsched.report.webpage import Page, View
from vsched.whatif.rollout.results import Rollout
from vsched.whatif.zones import zones_of

_STATUSES = "Stuck", "Complete", "Unchanged"
_WORKLOAD = pl.format("{} {}/{}", "kind", "namespace", "name").alias("workload")
_IS_UNREPLACED = ~pl.col("replacement").is_in(["Scheduled", "InRelease"])


def sections(found: Rollout) -> list[Section]:
    """Say whether the release rolls out, what is in the way of each stuck workload, and what would help."""
    workloads = found.workloads.with_columns(_WORKLOAD).sort(
        pl.col("status").cast(pl.Enum(_STATUSES)), maintain_order=True
    )
    counts = "desired", "updated", "available", pl.col("fewest_available").alias("fewest available")
    said = workloads.filter(pl.col("message").is_not_null())
    stuck, others = said.filter(status="Stuck"), said.filter(pl.col("status") != "Stuck")
    remedies = found.remedies.select(
        _WORKLOAD, "change", pl.col("fewest_available").alias("fewest available")
    )
    victims = found.victims.sort(_IS_UNREPLACED, descending=True, maintain_order=True).select(
        pl.format("{}/{}", "namespace", "name").alias("pod"),
        "preemptor",
        pl.col("replacement").replace("InRelease", "in the release"),
        "node",
        "message",
    )
    return [
        Section(_headline(found)),
        Section("Workloads:", workloads.select("workload", "status", *counts)),
        Section("Stuck:", items=_lines(stuck)),
        Section("Changes that let it finish, each tested by itself:", remedies),
        Section("If the controllers and the kubelets act in another order:", items=_by_timing(workloads)),
        Section("Preempted:", victims),
        Section("Notes:", items=_lines(others)),
        Section("Assumptions:", items=found.assumptions),
    ]


def _headline(found: Rollout) -> str:
    statuses = found.workloads["status"].to_list()
    parts = [f"{statuses.count(each):,} {each.lower()}" for each in _STATUSES if each in statuses]
    if not parts:
        return "The release has no workload."
    verdict = "The release is stuck" if "Stuck" in statuses else "The release rolls out"
    if (
        "Stuck" in statuses
        and found.workloads.filter(status="Stuck")["depends_on_timing"].fill_null(False).all()
    ):
        verdict = "The release can get stuck"
    if set(statuses) == {"Unchanged"}:
        verdict = "The release changes no pod"
    if unreplaced := len(found.victims.filter(_IS_UNREPLACED)):
        verdict += f", and preempts {counted(unreplaced, 'pod')} that cannot be replaced"
    varies = found.workloads["depends_on_timing"]
    timing = " Some of that depends on timing." if varies.any() else ""
    timing += " Not every timing was played." if varies.has_nulls() else ""
    return f"{verdict}. Of {counted(len(statuses), 'workload')}: {', '.join(parts)}.{timing}"


def _by_timing(workloads: pl.DataFrame) -> list[str]:
    varying = workloads.filter("counts_depend_on_timing")["workload", "depends_on_timing"]
    return [f"{name} can {'finish' if flips else 'end with other counts'}" for name, flips in varying.rows()]


def _lines(workloads: pl.DataFrame) -> list[str]:
    return [f"{name}: {message}" for name, message in workloads["workload", "message"].rows()]


def page(found: Rollout, cluster: Cluster) -> Page:
    """Return the page of `vsched rollout`, which shows the cluster before and after the release."""
    return Page("rollout", sections(found), [View("", found, zones_of(cluster))])
