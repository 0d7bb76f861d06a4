"""Measures a case against the workload `mixed`, and against itself at ten times the size."""

import statistics
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

from vsched.benchmark.cases import Case
from vsched.benchmark.own import CaseFiles, own_figures, written
from vsched.benchmark.process import ComponentError
from vsched.benchmark.results import Own, Relative
from vsched.engine.result import Summary

BASELINE = "mixed"

# A process's peak memory starts from its parent's, so this small one stands between.
_PRINT_PEAK = """
import resource, subprocess, sys
if status := subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL):
    sys.exit(f"exit status {status}")
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def measure_relative(case: Case, *, repeats: int, tenfold: bool) -> tuple[Own, Relative]:
    """Time a case in turns with the baseline and, if `tenfold`, with itself at ten times the size.

    Each ratio is the median of those within a turn, so that changes in the machine's speed cancel.
    """
    cases = [case, replace(case, workload=BASELINE)]
    if tenfold:
        cases.append(replace(case, nodes=10 * case.nodes, pods=10 * case.pods))
    with ExitStack() as stack:
        files = [stack.enter_context(written(each)) for each in cases]
        turns = [[each.schedule() for each in files] for _ in range(repeats)]
        own = own_figures(files[0], [turn[0] for turn in turns])
        peak_bytes = _peak_bytes(files[0])
    seconds = [[summary.seconds.schedule for summary in turn] for turn in turns]
    relative = Relative(
        baseline_seconds=statistics.median(turn[1] for turn in seconds),
        multiple=statistics.median(turn[0] / turn[1] for turn in seconds),
        peak_bytes=peak_bytes,
        multiple_with_load=statistics.median(_whole(turn[0]) / _whole(turn[1]) for turn in turns),
    )
    if tenfold and own.pending:
        relative.growth = statistics.median(_per_pod(turn[2]) / _per_pod(turn[0]) for turn in turns)
    return own, relative


def _whole(summary: Summary) -> float:
    return summary.seconds.load + summary.seconds.schedule


def _per_pod(summary: Summary) -> float:
    return summary.seconds.schedule / summary.pending


def _peak_bytes(files: CaseFiles) -> int | None:
    """Return the peak resident memory of `vsched schedule` from JSON to Parquet, or None on Windows."""
    if sys.platform == "win32":
        return None
    case = files.case
    flags = {
        "config": files.config,
        "seed": case.tie_seed,
        "kubernetes-version": case.kubernetes_version,
        "out": files.cluster.with_name("placements.parquet"),
    }
    command = [sys.executable, "-m", "vsched", "schedule", str(files.cluster)]
    command += [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    command += ["--queued"] * case.queued
    done = subprocess.run([sys.executable, "-c", _PRINT_PEAK, *command], capture_output=True, text=True)
    if done.returncode:
        raise ComponentError(f"{case}: vsched schedule failed: {done.stderr.strip()}")
    return int(done.stdout)
