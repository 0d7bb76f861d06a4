"""Draw SVG charts from the output of `vsched bench -o json`: each chart that the reports have data for.

kube-scheduler.svg needs a run beside kube-scheduler, nodes.svg one with several --nodes, and pods.svg one
with several --pods.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import matplotlib
import msgspec
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from vsched.benchmark.results import Measurement, Report

STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "grid.color": "0.9",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "vsched",  # so that the same figures give the same file
}
NUMBER = StrMethodFormatter("{x:,.10g}")


def against_kube_scheduler(report: Report) -> Figure | None:
    """Draw both schedulers' rates for each workload, if the report compares them."""
    compared: dict[str, Measurement] = {}  # each workload at its largest size
    for result in report.results:
        if result.ratio:
            compared[result.workload] = max(result, compared.get(result.workload, result), key=_size)
    if not compared:
        return None
    results = list(compared.values())
    figure, axes = _canvas(report, height=1.8 + 0.6 * len(results))
    rows = range(len(results))
    own = [result.vsched.decision_rate for result in results]
    peer = [result.kube_scheduler.decision_rate for result in results]
    # Dots, since the length of a bar means nothing on a logarithmic axis.
    axes.hlines(rows, peer, own, color="0.8", linewidth=2, zorder=1)
    axes.scatter(peer, rows, s=70, color="0.4", label="kube-scheduler, default sampling")
    axes.scatter(own, rows, s=70, color="tab:blue", label="vsched, every node")
    for row, result, ours, theirs in zip(rows, results, own, peer, strict=True):
        _label(axes, f"{theirs:,.0f}", theirs, row)
        _label(axes, f"{ours:,.0f} ({result.ratio:,.0f}x)", ours, row)
    axes.set_yticks(rows, [f"{result.workload}\n{result.nodes:,} nodes" for result in results])
    axes.set(xscale="log", xlim=(min(own + peer) / 3, max(own + peer) * 4), ylim=(len(results) - 0.5, -0.7))
    axes.set(title="Pods decided per second, without binding", xlabel="Pods per second (logarithmic)")
    axes.xaxis.set_major_formatter(NUMBER)
    axes.grid(axis="x")
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def against_nodes(report: Report) -> Figure | None:
    """Draw the cost of a pod against the number of nodes, if the report has several."""
    return _cost(report, "nodes", "pods", "Microseconds per pending pod", _microseconds_per_pod)


def against_pods(report: Report) -> Figure | None:
    """Draw the time of a batch against the number of pods, if the report has several."""
    return _cost(report, "pods", "nodes", "Milliseconds", lambda result: 1e3 * result.vsched.decide.seconds)


CHARTS = {"kube-scheduler": against_kube_scheduler, "nodes": against_nodes, "pods": against_pods}


def _cost(
    report: Report, varied: str, fixed: str, unit: str, cost: Callable[[Measurement], float]
) -> Figure | None:
    """Draw a cost against the size `varied`, with a line for each workload and value of the size `fixed`."""
    series: dict[tuple[str, int], dict[int, float]] = defaultdict(dict)
    for result in report.results:
        if result.vsched.decision_rate:
            series[result.workload, getattr(result, fixed)][getattr(result, varied)] = cost(result)
    series = {key: points for key, points in series.items() if len(points) > 1}
    if not series:
        return None
    figure, axes = _canvas(report, height=4.5)
    for (workload, count), points in series.items():
        axes.plot(*zip(*sorted(points.items()), strict=True), "o-", label=f"{workload}, {count:,} {fixed}")
    axes.set(xscale="log", yscale="log", title=f"Cost of deciding against the number of {varied}")
    axes.set(xlabel=f"{varied.capitalize()} (logarithmic)", ylabel=f"{unit} (logarithmic)")
    axes.set_xticks(sorted({size for points in series.values() for size in points}))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(NUMBER)
        axis.set_minor_locator(NullLocator())
    axes.grid()
    figure.legend(loc="outside right upper")
    return figure


def _size(result: Measurement) -> tuple[int, int]:
    return result.nodes, result.pods


def _microseconds_per_pod(result: Measurement) -> float:
    return 1e6 / result.vsched.decision_rate


def _canvas(report: Report, height: float) -> tuple[Figure, Axes]:
    """Return an empty chart whose caption names the machine."""
    figure = Figure(figsize=(9, height), layout="constrained")
    machine = report.machine
    caption = f"{machine.processor}, {machine.cores} cores"
    if version := machine.versions.get("kube-scheduler"):
        caption += f"; kube-scheduler {version}"
    figure.supxlabel(caption, fontsize="small", color="0.4")
    return figure, figure.subplots()


def _label(axes: Axes, text: str, x: float, y: float) -> None:
    axes.annotate(text, (x, y), (0, 8), textcoords="offset points", ha="center", fontsize="small")


def main(arguments: Sequence[str] | None = None) -> int:
    """Draw the charts, print their paths, and return the exit status."""
    parser = argparse.ArgumentParser(prog="python -m bench.charts", description=__doc__)
    parser.add_argument(
        "reports", nargs="+", type=Path, help="each chart is from the first that has its data"
    )
    parser.add_argument("--out", type=Path, default=Path("docs/charts"), help="a folder (%(default)s)")
    parser.add_argument("--format", choices=("svg", "png"), default="svg")
    options = parser.parse_args(arguments)
    reports = []
    for path in options.reports:
        try:
            reports.append(msgspec.json.decode(path.read_bytes(), type=Report))
        except (OSError, msgspec.DecodeError) as error:
            parser.error(f"{path}: not a report of vsched bench: {error}")

    with matplotlib.rc_context(STYLE):
        drawn = {name: next(filter(None, map(draw, reports)), None) for name, draw in CHARTS.items()}
        if not any(drawn.values()):
            parser.error("nothing to draw: run vsched bench beside kube-scheduler, or at several sizes")
        options.out.mkdir(parents=True, exist_ok=True)
        for name, figure in drawn.items():
            if figure:
                path = options.out / f"{name}.{options.format}"
                figure.savefig(path, metadata={"Date": None, "Creator": None})
                print(path)
    return 0


if __name__ == "__main__":
    sys.exit(main())
