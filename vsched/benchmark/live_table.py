"""The end-to-end figures of a benchmark run, as a plain-text table."""

from vsched.benchmark.results import Report
from vsched.benchmark.table import table_lines

_HEADER = ["Workload", "Nodes", "Scheduler", "Bound", "Bound/s", "Ratio", "Events", "Dropped", "Idle ms"]


def render_live(report: Report) -> str:
    """Empty if nothing was measured end to end."""
    rows = []
    for result in report.results:
        if (live := result.live) is None:
            continue
        for name, run, ratio in (
            ("vsched", live.vsched, live.ratio),
            ("kube-scheduler", live.kube_scheduler, None),
        ):
            rate = f"{run.binding_rate:,.0f}" if run.binding_rate else "-"
            idle = f"{1000 * run.idle_seconds:.1f}" if run.idle_seconds else "-"
            figures = f"{run.bound:,}", rate, f"{ratio:.2f}x" if ratio else "-"
            events = f"{run.events_written:,}", f"{run.events_dropped:,}"
            rows.append([result.workload, f"{result.nodes:,}", name, *figures, *events, idle])
    if not rows:
        return ""
    lines = [
        "Both schedulers end to end, against a real API server",
        *table_lines(_HEADER, rows),
        "Events are the Scheduled ones, and may trail the bindings. Idle ms is the median for one new pod.",
    ]
    return "\n".join(lines) + "\n\n"
