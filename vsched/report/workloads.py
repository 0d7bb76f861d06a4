"""Words what became of each workload's pods, as in "Deployment shop/api: 3 of 5 replicas unschedulable"."""

import polars as pl

from vsched.engine.result import Result
from vsched.report.sections import Section
from vsched.report.text import counted

_STATUS_WORDS = {"OtherScheduler": "for another scheduler"}


def workload_section(result: Result) -> Section:
    """Return a line for each workload with pending pods. Those with the most unplaced come first."""
    counts = result.placements.drop_nulls("workload").group_by("workload", "status").len()
    is_scheduled = pl.col("status") == "Scheduled"
    in_order = counts.sort(is_scheduled, "len", "status", descending=[False, True, False])
    by_status = in_order.group_by("workload").agg("status", "len")
    table = result.workloads.join(by_status, on="workload", maintain_order="left")
    rows = table.select("workload", "replicas", "status", "len").rows()
    return Section("Workloads with pending pods:", items=[_line(*row) for row in rows])


def pods_noun(workload: str) -> str:
    """Return what one of a workload's pods is called."""
    return "pod" if workload.partition(" ")[0].endswith(("Job", "JobSet", "DaemonSet")) else "replica"


def _line(workload: str, replicas: int, statuses: list[str], counts: list[int]) -> str:
    """Word a workload's counts of pods by status."""
    wanted = counted(replicas, pods_noun(workload))
    if statuses == ["Scheduled"] and counts[0] < replicas:
        # "2 of 3 scheduled" would read as if one had failed.
        return f"{workload}: {counts[0]:,} of {wanted} pending, all scheduled"
    words = [_STATUS_WORDS.get(status, status.lower()) for status in statuses]
    first = f"{counts[0]:,} of {wanted} {words[0]}"
    others = (f"{count:,} {word}" for count, word in zip(counts[1:], words[1:], strict=True))
    return f"{workload}: {', '.join([first, *others])}"
