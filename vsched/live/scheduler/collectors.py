"""Defines the Prometheus metrics that are read from the client and the scheduler at each scrape."""

from collections.abc import Iterator, Mapping

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from yarl import URL

from vsched.live.api.client import ApiClient
from vsched.live.scheduler.loop import SchedulingLoop


class RequestCollector(Collector):
    """Reports a client's requests, as client-go does."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client

    def collect(self) -> Iterator[Metric]:
        """Yield the count of requests by status code and method."""
        requests = CounterMetricFamily(
            "rest_client_requests_total", "Requests to the API server.", labels=["code", "host", "method"]
        )
        host = URL(self._client.credentials.server).authority
        for (method, code), count in self._client.replies.items():
            requests.add_metric([code, host, method], count)
        yield requests


class SchedulerCollector(Collector):
    """Reports the sizes of a scheduler's queue, cache and binder, and the counts that its parts keep."""

    def __init__(self, scheduler: SchedulingLoop) -> None:
        self._scheduler = scheduler

    def collect(self) -> Iterator[Metric]:
        """Yield each metric as it is now."""
        scheduler = self._scheduler
        queue = scheduler.queue
        pending = {
            "active": len(queue.active),
            "backoff": len(queue.backoff),
            "unschedulable": len(queue.unschedulable),
            "gated": len(queue.gated),
        }
        yield _gauge("scheduler_pending_pods", "Pods that wait, by queue.", "queue", pending)

        sizes = {
            "nodes": len(scheduler.sync.node_names),
            "pods": max(len(scheduler.sync.pod_rows) - sum(pending.values()), 0),
            "assumed_pods": len(scheduler.cache.assumed_pods),
        }
        yield _gauge("scheduler_cache_size", "Nodes, and pods on them.", "type", sizes)

        binder = scheduler.binder
        stages = {"preparing": binder.preparing, "ready": binder.ready, "sent": binder.in_flight}
        yield _gauge("vsched_bindings", "Decisions not yet written, by stage.", "stage", stages)

        events = CounterMetricFamily("vsched_events_total", "Events, by result.", labels=["result"])
        for result, count in scheduler.events.counts.items():
            events.add_metric([result], count)
        yield events
        yield CounterMetricFamily(
            "vsched_repacks_total", "Times that the whole cluster was packed.", scheduler.sync.repacks
        )
        yield CounterMetricFamily(
            "vsched_unreadable_total", "Versions of objects set aside.", scheduler.cache.unreadable
        )


def _gauge(name: str, description: str, label: str, counts: Mapping[str, int]) -> Metric:
    """Make a gauge with one label, from a count for each of its values."""
    gauge = GaugeMetricFamily(name, description, labels=[label])
    for value, count in counts.items():
        gauge.add_metric([value], count)
    return gauge
