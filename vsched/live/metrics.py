"""Prometheus metrics. Those that mean what kube-scheduler's do have its names."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from yarl import URL

from vsched.live.api.client import Client

if TYPE_CHECKING:
    from vsched.live.scheduler import Scheduler

_MOST_ATTEMPTS = 15


class Metrics(Collector):
    def __init__(self, client: Client) -> None:
        self._client = client
        self.scheduler: Scheduler | None = None  # once this replica leads and has read the cluster
        self.registry = registry = CollectorRegistry()
        registry.register(self)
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

    def attempt(self, profile: str | None, result: str) -> None:
        self._attempts.labels(profile, result).inc()

    def placed(self, attempts: int, seconds: float) -> None:
        self._pod_seconds.labels(attempts if attempts < _MOST_ATTEMPTS else f"{_MOST_ATTEMPTS}+").observe(
            seconds
        )

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily(
            "rest_client_requests_total", "Requests to the API server.", labels=["code", "host", "method"]
        )
        host = URL(self._client.credentials.server).authority
        for (method, code), count in self._client.replies.items():
            requests.add_metric([code, host, method], count)
        yield requests
        if self.scheduler:
            yield from _state(self.scheduler)


def _state(scheduler: "Scheduler") -> Iterator[Metric]:
    cache, mirror, binder = scheduler.cache, scheduler.mirror, scheduler.binder
    queues = {
        name: len(getattr(scheduler.queue, name)) for name in ("active", "backoff", "unschedulable", "gated")
    }
    placed = len(mirror.rows) - sum(queues.values())
    sizes = {"nodes": len(mirror.nodes), "pods": max(placed, 0), "assumed_pods": len(cache.reservations)}
    stages = {"preparing": binder.preparing, "ready": binder.unsent, "sent": binder.in_flight}
    for family, name, text, label, values in (
        (GaugeMetricFamily, "scheduler_pending_pods", "Pods that wait, by queue.", "queue", queues),
        (GaugeMetricFamily, "scheduler_cache_size", "Nodes, and pods on them.", "type", sizes),
        (GaugeMetricFamily, "vsched_bindings", "Decisions not yet written, by stage.", "stage", stages),
        (CounterMetricFamily, "vsched_events_total", "Events, by result.", "result", scheduler.events.counts),
    ):
        metric = family(name, text, labels=[label])
        for value, count in values.items():
            metric.add_metric([value], count)
        yield metric
    yield CounterMetricFamily(
        "vsched_repacks_total", "Times that the whole cluster was packed.", mirror.repacks
    )
    yield CounterMetricFamily("vsched_unreadable_total", "Versions of objects set aside.", cache.unreadable)
