"""Defines the Prometheus metrics that count what happens.

A metric that means what one of kube-scheduler's does has the same name.
"""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_MOST_ATTEMPTS = 15  # higher counts share one label value


class Metrics:
    """The registry that /metrics shows, and the metrics in it that the scheduler updates as it goes."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._attempts = Counter(
            "scheduler_schedule_attempts_total",
            "Attempts to schedule a pod, by result.",
            ["profile", "result"],
            registry=registry,
        )
        self._pod_seconds = Histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "From when a pod entered the queue until it was bound.",
            ["attempts"],
            buckets=[0.01 * 2**power for power in range(20)],
            registry=registry,
        )
        self.victims = Histogram(
            "scheduler_preemption_victims",
            "Victims of each preemption.",
            buckets=[2**power for power in range(7)],
            registry=registry,
        )
        self.batch_seconds = Histogram(
            "vsched_batch_duration_seconds",
            "Deciding all the pods that are due.",
            buckets=[0.0005 * 2**power for power in range(16)],
            registry=registry,
        )
        self.leading = Gauge(
            "leader_election_master_status", "1 if this replica holds the lease.", ["name"], registry=registry
        )

    def count_attempt(self, profile: str | None, result: str) -> None:
        """Count an attempt to schedule a pod, whose result is scheduled, unschedulable or error."""
        self._attempts.labels(profile, result).inc()

    def observe_bound(self, attempts: int, seconds: float) -> None:
        """Record how many attempts a pod took, and how long it was from entering the queue to being bound."""
        label = attempts if attempts < _MOST_ATTEMPTS else f"{_MOST_ATTEMPTS}+"
        self._pod_seconds.labels(label).observe(seconds)
