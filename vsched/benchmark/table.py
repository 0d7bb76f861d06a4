"""A benchmark run as plain-text tables, which keep their figures whole at any terminal width."""

from collections.abc import Iterator, Sequence

from vsched.benchmark.results import Machine, Measurement, Peer, Report
from vsched.report.columns import columns

_Compared = Sequence[tuple[Measurement, Peer]]  # the cases on which kube-scheduler was measured too


def render_benchmark(report: Report) -> str:
    """Return the tables that have any rows, and then a description of the machine."""
    compared = [(result, result.kube_scheduler) for result in report.results if result.kube_scheduler]
    sections = [
        _own(report),
        _relative(report),
        _decisions(compared),
        _end_to_end(compared),
        machine_lines(report.machine),
    ]
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def machine_lines(machine: Machine) -> Iterator[str]:
    """Yield a line about the hardware, and one about the versions."""
    memory = f", {machine.memory_bytes / 2**30:.0f} GiB" if machine.memory_bytes else ""
    yield f"{machine.processor}, {machine.cores} cores{memory}, {machine.system}"
    yield ", ".join(f"{name} {version}" for name, version in machine.versions.items())


def table_lines(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out a table whose first column holds names, and whose others hold figures."""
    return columns([header, *rows], right=range(1, len(header)))


def _own(report: Report) -> Iterator[str]:
    """Yield the table of vsched's own figures."""
    release = f", as Kubernetes {report.kubernetes_version}" if report.kubernetes_version else ""
    yield f"vsched, in memory (seed {report.seed}, median of {report.repeats}{release})"
    header = ["Workload", "Nodes", "Pending", "Placed", "Evicted", "JSON MB", "Load s", "Decide s", "Pods/s"]
    rows = []
    for result in report.results:
        own = result.vsched
        counts = map(_whole, (result.nodes, own.pending, own.scheduled, own.preempted))
        costs = f"{own.file_bytes / 1e6:,.1f}", f"{own.load.seconds:.3f}", f"{own.decide.seconds:.4f}"
        rows.append([result.workload, *counts, *costs, _whole(own.decision_rate)])
    yield from table_lines(header, rows)


def _relative(report: Report) -> Iterator[str]:
    """Yield the table of times against `mixed`, peak memory and growth, and its footnotes."""
    measured = [(result, result.relative) for result in report.results if result.relative]
    if not measured:
        return
    yield "Against mixed at the same size, run in turns"
    header = ["Workload", "Nodes", "Pods", "Decide s", "mixed s", "Multiple", "With load", "Peak GiB"]
    has_growth = any(relative.growth for _, relative in measured)
    if has_growth:
        header.append("Growth")
    rows = []
    for result, relative in measured:
        row = [
            result.workload,
            _whole(result.nodes),
            _whole(result.pods),
            f"{result.vsched.decide.seconds:.4f}",
            f"{relative.baseline_seconds:.4f}",
            _times(relative.multiple),
            _times(relative.multiple_with_load),
            f"{relative.peak_bytes / 2**30:.2f}" if relative.peak_bytes else "-",
        ]
        if has_growth:
            row.append(_times(relative.growth))
        rows.append(row)
    yield from table_lines(header, rows)
    yield "The peak is that of a whole `vsched schedule`, from JSON to Parquet."
    if has_growth:
        yield "Growth is that of the time per pod, at ten times the nodes and pods."


def _decisions(compared: _Compared) -> Iterator[str]:
    """Yield the table that compares the rates of deciding, and its footnotes."""
    if not compared:
        return
    yield "Pods decided per second, without binding"
    header = ["Workload", "Nodes", "vsched", "kube-scheduler", "on pods", "Ratio"]
    all_nodes = any(peer.all_nodes_decision_rate for _, peer in compared)
    if all_nodes:
        header.append("kube-scheduler, all nodes")
    rows = []
    for result, peer in compared:
        row = [
            result.workload,
            _whole(result.nodes),
            _whole(result.vsched.decision_rate),
            _whole(peer.decision_rate) + ("*" if peer.timed_by == "algorithm" else ""),
            _whole(peer.pods),
            _times(result.ratio),
        ]
        if all_nodes:
            row.append(_whole(peer.all_nodes_decision_rate))
        rows.append(row)
    yield from table_lines(header, rows)
    ratios = sorted((result.ratio, result.workload) for result, _ in compared if result.ratio)
    if len(ratios) > 1:
        slowest, best = (f"{_times(ratio)} on {workload}" for ratio, workload in (ratios[0], ratios[-1]))
        yield f"The best ratio is {best}, and the slowest is {slowest}."
    yield "vsched scores every node. By default kube-scheduler scores a sample, of at least 100."
    if any(peer.timed_by == "algorithm" for _, peer in compared):
        yield "* Too quick to watch: from its own timer of filters and scores, which favours it."
    if any(peer.decision_rate is None for _, peer in compared):
        yield "- No decision rate: no pod was pending, or one fit nowhere, which makes it wait for the API."


def _end_to_end(compared: _Compared) -> Iterator[str]:
    """Yield the table of kube-scheduler's rates that include API writes."""
    rows = [
        [result.workload, *map(_whole, (result.nodes, peer.pods, peer.attempt_rate, peer.binding_rate))]
        for result, peer in compared
        if peer.attempt_rate or peer.binding_rate
    ]
    if rows:
        yield "kube-scheduler end to end, API writes included: not comparable with the rates above"
        yield from table_lines(["Workload", "Nodes", "Pods", "Attempts/s", "Bound/s"], rows)


def _whole(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def _times(ratio: float | None) -> str:
    return f"{ratio:,.1f}x" if ratio else "-"
