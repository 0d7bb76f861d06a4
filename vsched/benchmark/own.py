"""Measures vsched in memory: loading a JSON file, and deciding."""

import gc
import statistics
import tempfile
from pathlib import Path

import vsched
from vsched.benchmark.cases import Case
from vsched.benchmark.results import Own, Timing


def measure_own(case: Case, *, repeats: int) -> Own:
    """Write a case to a file, and time loading and scheduling it. The kernels must be compiled already."""
    config = vsched.load_config(case.config) if case.config else None
    summaries = []
    with tempfile.TemporaryDirectory(prefix="vsched-") as folder:
        path = Path(folder, "cluster.json")
        case.write(path)
        file_bytes = path.stat().st_size
        for _ in range(repeats):
            gc.collect()
            # Loaded afresh, so that no repeat gains from what an earlier one worked out.
            summaries.append(vsched.schedule(vsched.load(path), config).summary)
    summary = summaries[0]
    decide = _timing([each.seconds.schedule for each in summaries])
    return Own(
        file_bytes=file_bytes,
        pending=summary.pending,
        scheduled=summary.scheduled,
        unschedulable=summary.unschedulable,
        preempted=summary.preempted,
        load=_timing([each.seconds.load for each in summaries]),
        decide=decide,
        decision_rate=summary.pending / decide.seconds if summary.pending and decide.seconds else None,
    )


def _timing(samples: list[float]) -> Timing:
    return Timing(statistics.median(samples), samples)
