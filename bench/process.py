"""Measure whole processes against their yardsticks, in one run, and set each figure beside its target.

Targets are meant for --scale 1. A miss does not change the exit status: this is a benchmark, not a test.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from vsched.benchmark.machine import describe_machine
from vsched.benchmark.table import machine_lines, table_lines

NODES, PODS = 5000, 150_000
GIB = 2**30

JSON_LOAD = "import json, sys; json.load(open(sys.argv[1], 'rb'))"
# These print the seconds that one call took, without the imports.
TIMED = "import sys, time, {0}; start = time.perf_counter(); kept = {1}; print(time.perf_counter() - start)"
TIMED_JSON = TIMED.format("json", "json.load(open(sys.argv[1], 'rb'))")
TIMED_YAML = TIMED.format("yaml", "yaml.load(open(sys.argv[1], 'rb'), yaml.CSafeLoader)")
TIMED_LOAD = "import sys, vsched; print(vsched.load(sys.argv[1]).load_seconds)"
TIMED_DECIDE = "import sys, vsched; print(vsched.schedule(vsched.load(sys.argv[1])).summary.seconds.schedule)"


class Cost(NamedTuple):
    """What one process took."""

    seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Figure:
    """One measurement, with its yardstick and its target."""

    name: str
    unit: Literal["s", "GiB"]
    measured: float
    yardstick: float | None  # what it is divided by; without one, the target is for the measured value itself
    at_most: float | None = None  # the target

    @property
    def value(self) -> float:
        """The number that the target is for."""
        return self.measured / self.yardstick if self.yardstick else self.measured

    @property
    def met(self) -> bool | None:
        """Whether the target is met, or None if there is none."""
        return None if self.at_most is None else self.value <= self.at_most

    def cells(self) -> list[str]:
        """Format the figure as a row of the table."""
        unit = "x" if self.yardstick else f" {self.unit}"
        return [
            self.name,
            f"{self.measured:.3f} {self.unit}",
            f"{self.yardstick:.3f} {self.unit}" if self.yardstick else "",
            f"{self.value:.2f}x" if self.yardstick else "",
            f"{self.at_most:g}{unit}" if self.at_most else "",
            {None: "", True: "met", False: "MISSED"}[self.met],
        ]


def run_python(*args: object, timed: bool = False) -> Cost:
    """Run Python and return its cost. If `timed`, the seconds are those that it prints.

    A child's peak memory starts from its parent's, so all heavy work is left to children.
    """
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, args)], stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(float(output) if timed else seconds, peak_bytes)


@dataclass(frozen=True)
class Bench:
    """The folder and the settings that one part of the run works with."""

    folder: Path
    scale: float
    repeats: int

    def generate(self, workload: str, size: float = 1, suffix: str = "json") -> Path:
        """Write a workload at `size` times the run's scale, and return its path."""
        nodes, pods = (math.ceil(count * self.scale) * size for count in (NODES, PODS))
        return self.generate_exactly(workload, math.ceil(nodes), math.ceil(pods), suffix)

    def generate_exactly(self, workload: str, nodes: int, pods: int, suffix: str = "json") -> Path:
        """Write a workload of this size unless it is there already, and return its path."""
        path = self.folder / f"{workload}-{nodes}-{pods}.{suffix}"
        if not path.exists():
            run_python("-m", "vsched", "generate", workload, "--nodes", nodes, "--pods", pods, "--out", path)
        return path

    def schedule(self, path: Path) -> list[object]:
        """Return the arguments of Python that schedule a file into a Parquet plan."""
        return ["-m", "vsched", "schedule", path, "-o", "parquet", "--out", self.folder / "plan.parquet"]

    def compare(self, *commands: list[object], timed: bool = False) -> list[Cost]:
        """Return the median time and the highest peak of each command.

        The commands take turns, so that noise falls on all alike.
        """
        rounds = [[run_python(*command, timed=timed) for command in commands] for _ in range(self.repeats)]
        return [
            Cost(statistics.median(cost.seconds for cost in costs), max(cost.peak_bytes for cost in costs))
            for costs in zip(*rounds, strict=True)
        ]


def whole(bench: Bench) -> Iterator[Figure]:
    """Measure a whole `vsched schedule` against json.load alone, on the standard workloads."""
    for workload in ("mixed", "basic", "unique", "spread", "antiaffinity", "busy"):
        path = bench.generate(workload)
        own, plain = bench.compare(bench.schedule(path), ["-c", JSON_LOAD, path])
        ratio = {"mixed": 0.5, "busy": 0.5, "unique": 0.75}.get(workload, 1.5)
        memory = 1 if workload == "mixed" else None
        yield Figure(f"{workload}: JSON to Parquet / json.load", "s", own.seconds, plain.seconds, ratio)
        yield Figure(f"{workload}: peak memory", "GiB", own.peak_bytes / GIB, None, memory)


def fat(bench: Bench) -> Iterator[Figure]:
    """Measure loading a realistic dump, whose objects are mostly fields that scheduling ignores."""
    path = bench.generate("realistic")
    own, plain = bench.compare(["-c", TIMED_LOAD, path], ["-c", TIMED_JSON, path], timed=True)
    yield Figure("realistic: load / json.load", "s", own.seconds, plain.seconds, 1 / 4)
    yield Figure("realistic: peak memory / file", "GiB", own.peak_bytes / GIB, path.stat().st_size / GIB, 2)


def snapshot(bench: Bench) -> Iterator[Figure]:
    """Measure loading a Parquet snapshot against loading its dump."""
    dump, path = bench.generate("realistic"), bench.folder / "snapshot.parquet"
    run_python("-m", "vsched", "convert", dump, "--out", path)
    # Only a snapshot needs Polars to load, and any result needs it after that.
    for name, code in (("", "import polars; " + TIMED_LOAD), (", importing Polars", TIMED_LOAD)):
        own, plain = bench.compare(["-c", code, path], ["-c", code, dump], timed=True)
        yield Figure(f"realistic: load a snapshot{name} / the dump", "s", own.seconds, plain.seconds, 1 / 5)
    yield Figure(
        "realistic: size of a snapshot / the dump",
        "GiB",
        path.stat().st_size / GIB,
        dump.stat().st_size / GIB,
    )


def yaml(bench: Bench) -> Iterator[Figure]:
    """Measure loading YAML against PyYAML's C loader."""
    # Smaller, since PyYAML needs minutes and many GiB for a whole cluster.
    for workload, size in (("mixed", 0.1), ("realistic", 0.01)):
        path = bench.generate(workload, size, "yaml")
        own, plain = bench.compare(["-c", TIMED_LOAD, path], ["-c", TIMED_YAML, path], timed=True)
        yield Figure(f"{workload}: YAML load / PyYAML's C loader", "s", own.seconds, plain.seconds, 1 / 10)


def startup(bench: Bench) -> Iterator[Figure]:
    """Measure a run on a tiny cluster against importing Numba and Polars."""
    path = bench.generate_exactly("mixed", 10, 100)
    own, plain = bench.compare(["-m", "vsched", "schedule", path], ["-c", "import numba, polars"])
    yield Figure("ten nodes: warm run / import numba, polars", "s", own.seconds, plain.seconds, 3)


def tenfold(bench: Bench) -> Iterator[Figure]:
    """Measure a cluster with ten times the nodes and pods against the usual one."""
    paths = bench.generate("mixed", 10), bench.generate("mixed")
    # Ten times the time per pod is a hundred times the time.
    large, usual = bench.compare(*(["-c", TIMED_DECIDE, path] for path in paths), timed=True)
    yield Figure("mixed, tenfold: a tenth of deciding / usual", "s", large.seconds / 10, usual.seconds, 10)
    large, usual = bench.compare(*map(bench.schedule, paths))
    yield Figure("mixed, tenfold: a tenth of the process / usual", "s", large.seconds / 10, usual.seconds, 10)
    yield Figure("mixed, tenfold: peak memory", "GiB", large.peak_bytes / GIB, None, 6)


PARTS = {part.__name__: part for part in (whole, fat, snapshot, yaml, startup, tenfold)}


def main() -> int:
    """Measure the chosen parts, print the figures, and return the exit status."""
    options = _parse_arguments()
    figures: list[Figure] = []
    try:
        run_python("-c", "import vsched; vsched.warmup()")
        for name in options.parts or PARTS:
            print(f"Measuring {name}", file=sys.stderr)
            with tempfile.TemporaryDirectory(prefix="vsched-") as folder:
                figures += PARTS[name](Bench(Path(folder), options.scale, options.repeats))
    except subprocess.CalledProcessError as error:
        print(error, file=sys.stderr)
        return 2

    machine = describe_machine()
    if options.output == "json":
        rows = [{**vars(figure), "value": figure.value, "met": figure.met} for figure in figures]
        report = {"machine": machine, "scale": options.scale, "repeats": options.repeats, "figures": rows}
        print(msgspec.json.format(msgspec.json.encode(report)).decode())
    else:
        header = ["Figure", "vsched", "Yardstick", "Ratio", "At most", ""]
        print(*table_lines(header, [figure.cells() for figure in figures]), sep="\n")
        print(f"\nScale {options.scale:g}, median of {options.repeats}", *machine_lines(machine), sep="\n")
    return 0


def _parse_arguments() -> argparse.Namespace:
    """Read and check the command line."""
    parser = argparse.ArgumentParser(prog="python -m bench.process", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help=f"1 is {NODES:,} nodes and {PODS:,} pods")
    parser.add_argument("--repeats", type=int, default=3, help="report the median of this many runs")
    parser.add_argument("-o", "--output", choices=("table", "json"), default="table")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"unknown part {unknown[0]!r}; the known ones are {', '.join(PARTS)}")
    if not (0 < options.scale < math.inf and options.repeats > 0):
        parser.error("--scale and --repeats must be more than 0")
    return options


if __name__ == "__main__":
    sys.exit(main())
