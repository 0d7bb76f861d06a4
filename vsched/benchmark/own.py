"""Measures vsched in memory: loading a JSON file, and deciding."""

import gc
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

import vsched
from vsched.benchmark.cases import Case
from vsched.benchmark.results import Own, Timing
from vsched.engine.result import Summary


@dataclass(frozen=True)
class CaseFiles:
    """A case, written to a temporary folder."""

    case: Case
    cluster: Path
    config: Path | None  # None for the default configuration

    def schedule(self) -> Summary:
        """Load and schedule the cluster. It is loaded afresh, so that no run gains from an earlier one."""
        config = vsched.load_config(self.config) if self.config else None
        gc.collect()
        cluster = vsched.load(
            self.cluster, kubernetes_version=self.case.kubernetes_version, queued=self.case.queued
        )
        return vsched.schedule(cluster, config, seed=self.case.tie_seed).summary


@contextmanager
def written(case: Case) -> Iterator[CaseFiles]:
    """Write a case's files, which last until the block ends."""
    with tempfile.TemporaryDirectory(prefix="vsched-") as folder:
        config = Path(folder, "config.json") if case.config else None
        files = CaseFiles(case, Path(folder, "cluster.json"), config)
        case.write(files.cluster)
        if config:
            config.write_bytes(msgspec.json.encode(case.config))
        yield files


def measure_own(case: Case, *, repeats: int) -> Own:
    """Write a case to a file, and time loading and scheduling it. The kernels must be compiled already."""
    with written(case) as files:
        return own_figures(files, [files.schedule() for _ in range(repeats)])


def own_figures(files: CaseFiles, summaries: Sequence[Summary]) -> Own:
    """Return the figures of several runs on the same files."""
    summary = summaries[0]
    decide = _timing([each.seconds.schedule for each in summaries])
    return Own(
        file_bytes=files.cluster.stat().st_size,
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
