"""Measure vsched: loading a JSON file, and deciding."""

import gc
import statistics
import tempfile
from pathlib import Path

import vsched
from vsched.benchmark.cases import Case
from vsched.benchmark.results import Own, Stage


def measure_own(case: Case, *, repeats: int, threads: int) -> Own:
    """The kernels must be warm."""
    config = vsched.load_config(case.config) if case.config else None
    summaries = []
    with tempfile.TemporaryDirectory(prefix="vsched-") as folder:
        path = Path(folder, "cluster.json")
        case.write(path)
        file_bytes = path.stat().st_size
        for _ in range(repeats):
            gc.collect()
            # Loaded afresh, so that no repeat gains from what an earlier one worked out.
            summaries.append(vsched.schedule(vsched.load(path), config, threads=threads).summary)
    summary = summaries[0]
    decide = _stage([each.seconds.schedule for each in summaries])
    return Own(
        file_bytes=file_bytes,
        pending=summary.pending,
        scheduled=summary.scheduled,
        unschedulable=summary.unschedulable,
        preempted=summary.preempted,
        load=_stage([each.seconds.load for each in summaries]),
        decide=decide,
        decision_rate=summary.pending / decide.seconds if summary.pending and decide.seconds else None,
    )


def _stage(samples: list[float]) -> Stage:
    return Stage(statistics.median(samples), samples)
