"""A scheduler's progress, as its /metrics page tells it."""

import re
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class MetricsReading:
    """The counters of a scheduler at one moment."""

    at: float  # seconds on the observer's clock
    attempts: float  # scheduling cycles so far
    algorithm_seconds: float  # the time that they have spent in filters and scores
    failures: float  # attempts that ended as unschedulable, or in an error
    bound: float  # pods bound so far
    queued: float  # pods that wait for an attempt, or are backing off
    binding: float  # bindings under way

    @classmethod
    def parse(cls, page: str, at: float) -> Self:
        """Read the /metrics page of kube-scheduler or of vsched."""
        outcomes = "scheduler_schedule_attempts_total"
        return cls(
            at=at,
            attempts=_total(page, "scheduler_scheduling_algorithm_duration_seconds_count"),
            algorithm_seconds=_total(page, "scheduler_scheduling_algorithm_duration_seconds_sum"),
            failures=_total(page, outcomes, 'result="(?:unschedulable|error)"'),
            bound=_total(page, outcomes, 'result="scheduled"'),
            queued=_total(page, "scheduler_pending_pods", 'queue="(?:active|backoff)"'),
            binding=_total(page, "scheduler_goroutines", 'operation="binding"')
            + _total(page, "vsched_bindings", "stage="),
        )


def _total(page: str, name: str, label: str = "") -> float:
    """Sum the samples of a metric whose labels match a pattern or, without one, that have no labels."""
    labels = rf"\{{.*{label}.*\}}" if label else ""
    return sum(map(float, re.findall(rf"^{name}{labels} (\S+)$", page, re.MULTILINE)))
