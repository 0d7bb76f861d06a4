"""A scheduler's progress, as its /metrics page tells it."""

import re
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Progress:
    at: float  # seconds on the observer's clock
    attempts: float
    algorithm_seconds: float
    failures: float
    bound: float
    queued: float
    binding: float

    @classmethod
    def parse(cls, page: str, at: float) -> Self:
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
    labels = rf"\{{.*{label}.*\}}" if label else ""
    return sum(map(float, re.findall(rf"^{name}{labels} (\S+)$", page, re.MULTILINE)))
