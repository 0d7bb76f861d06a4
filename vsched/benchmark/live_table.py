"""The end-to-end figures of a benchmark run, as a plain-text table."""

from vsched.benchmark.results import EndToEnd, Report
from vsched.benchmark.table import table_lines

_HEADER = ["Workload", "Nodes", "Scheduler", "Bound", "Bound/s", "Ratio", "Events", "Dropped", "Idle ms"]


def render_live(report: Report) -> str:
    """Return the table and a blank line, or nothing if no case was measured end to end."""
    rows = []
    for result in report.results:
        if live := result.live:
            case = result.workload, f"{result.nodes:,}"
            rows.append([*case, "vsched", *_cells(live.vsched, live.ratio)])
            rows.append([*case, "kube-scheduler", *_cells(live.kube_scheduler, None)])
    if not rows:
        return ""
    lines = [
        "Both schedulers end to end, against a real API server",
        *table_lines(_HEADER, rows),
        "Events are the Scheduled ones, and may trail the bindings. Idle ms is the median for one new pod.",
    ]
    return "\n".join(lines) + "\n\n"


def _cells(run: EndToEnd, ratio: float | None) -> list[str]:
    """Format one scheduler's figures, from the column Bound on."""
    return [
        f"{run.bound:,}",
        f"{run.binding_rate:,.0f}" if run.binding_rate else "-",
        f"{ratio:.2f}x" if ratio else "-",
        f"{run.events_written:,}",
        f"{run.events_dropped:,}",
        f"{1000 * run.idle_seconds:.1f}" if run.idle_seconds else "-",
    ]
