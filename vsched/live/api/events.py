"""Records the events that `kubectl describe pod` shows."""

import asyncio
import contextlib
import socket
import time
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError
from vsched.live.api.limiter import Throttle
from vsched.live.api.resources import key_of, name_of
from vsched.objects.pod import Pod

_WORKERS = 8
_MOST_QUEUED = 100_000
_MOST_TRIES = 6
# The API server's limits on an event's fields.
_NOTE_BYTES = 1024
_INSTANCE_LENGTH = 128
_POD_NAME_LENGTH = 236  # of the 253 characters of an event's name, a dot and the time take the rest


class Event(NamedTuple):
    """An event about a pod. The fields are those of events.k8s.io/v1."""

    nanoseconds: int  # since the epoch
    regarding: Pod
    related: Pod | None  # the preemptor, if `regarding` is a victim
    type: str
    reason: str
    action: str
    note: str
    occurrences: int = 1  # the count of its series

    @property
    def name(self) -> str:
        """The name of the Event object."""
        pod_name = (self.regarding.metadata.name or "")[:_POD_NAME_LENGTH].rstrip(".-")
        return f"{pod_name}.{self.nanoseconds:x}"


class EventRecorder:
    """Writes events in the background, and only while `binder_idle` is set, so that they delay no binding.

    An event is dropped if too many are queued, or if writing it keeps failing.
    """

    def __init__(self, client: ApiClient, tasks: asyncio.TaskGroup, binder_idle: asyncio.Event) -> None:
        self._client = client
        self._binder_idle = binder_idle
        self._host = socket.gethostname()
        self._queue = asyncio.Queue[Event](_MOST_QUEUED)
        self._last_nanoseconds = 0
        self.counts = Counter({"written": 0, "dropped": 0})
        for _ in range(_WORKERS):
            tasks.create_task(self._work())

    def scheduled(self, pod: Pod, node: str) -> None:
        """Record that a pod was bound."""
        note = f"Successfully assigned {name_of(key_of(pod.metadata))} to {node}"
        self._record(pod, None, "Normal", "Scheduled", "Binding", note)

    def failed(self, pod: Pod, message: str) -> Event:
        """Record why a pod got no node, and return the event. A long message is cut short."""
        encoded = message.encode()
        if len(encoded) > _NOTE_BYTES:
            message = encoded[: _NOTE_BYTES - 4].decode(errors="ignore") + " ..."
        return self._record(pod, None, "Warning", "FailedScheduling", "Scheduling", message)

    def repeat(self, event: Event) -> Event:
        """Record that an event has happened again, which keeps it from expiring. Return it with its count."""
        return self._enqueue(event._replace(occurrences=event.occurrences + 1))

    def preempted(self, victim: Pod, preemptor: Pod, node: str) -> None:
        """Record that a pod was deleted to make room for another."""
        note = f"Preempted by pod {preemptor.metadata.uid} on node {node}"
        self._record(victim, preemptor, "Normal", "Preempted", "Preempting", note)

    async def flush(self, seconds: float) -> None:
        """Wait until the queued events are written, for at most `seconds`."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._queue.join(), seconds)

    def _record(
        self, regarding: Pod, related: Pod | None, event_type: str, reason: str, action: str, note: str
    ) -> Event:
        """Queue a new event, and return it."""
        # The time is part of the event's name, so no two events may share it.
        self._last_nanoseconds = max(self._last_nanoseconds + 1, time.time_ns())
        event = Event(self._last_nanoseconds, regarding, related, event_type, reason, action, note)
        return self._enqueue(event)

    def _enqueue(self, event: Event) -> Event:
        """Queue an event, or count it as dropped if the queue is full. Return it."""
        try:
            self._queue.put_nowait(event)
        except asyncio.QueueFull:
            self.counts["dropped"] += 1
        return event

    async def _work(self) -> None:
        """Write queued events, one at a time, until cancelled."""
        while True:
            event = await self._queue.get()
            try:
                await self._write(event)
                self.counts["written"] += 1
            except ClusterError as error:
                self.counts["dropped"] += 1
                logs.warning("dropped an event", pod=name_of(key_of(event.regarding.metadata)), error=error)
            self._queue.task_done()

    async def _write(self, event: Event) -> None:
        """Write one event, and try again after a server error or no answer."""
        for tries in range(1, _MOST_TRIES + 1):
            await self._binder_idle.wait()
            try:
                await self._create_or_update(event)
                return
            except ClusterError as error:
                status = error.status or 500
                if status == 409:  # an earlier try created it after all
                    return
                if status < 500 or tries == _MOST_TRIES:
                    raise
            await asyncio.sleep(tries)

    async def _create_or_update(self, event: Event) -> None:
        """Create an event. If it is a repetition, update its series instead, unless it has expired."""
        path = f"/apis/events.k8s.io/v1/namespaces/{event.regarding.metadata.namespace}/events"
        manifest = self._manifest(event)
        if event.occurrences > 1:
            series = {"count": event.occurrences, "lastObservedTime": micro_time(datetime.now(UTC))}
            try:
                await self._client.request(
                    "PATCH", f"{path}/{event.name}", {"series": series}, throttle=Throttle.SPARE
                )
                return
            except ClusterError as error:
                if error.status not in (403, 404):  # a role may allow only `create`
                    raise
            manifest["series"] = series
        await self._client.request("POST", path, manifest, throttle=Throttle.SPARE)

    def _manifest(self, event: Event) -> dict[str, object]:
        """Make the Event object. A victim's event is reported by its preemptor's scheduler."""
        scheduler = (event.related or event.regarding).spec.scheduler_name
        return {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": event.name},
            "eventTime": micro_time(datetime.fromtimestamp(event.nanoseconds / 1e9, UTC)),
            "reportingController": scheduler,
            "reportingInstance": f"{scheduler}-{self._host}"[:_INSTANCE_LENGTH],
            "type": event.type,
            "reason": event.reason,
            "action": event.action,
            "note": event.note,
            "regarding": _reference(event.regarding),
            "related": _reference(event.related) if event.related else None,
        }


def micro_time(moment: datetime) -> str:
    """Format a UTC time as a MicroTime, of which the API server demands all six decimals."""
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _reference(pod: Pod) -> dict[str, str | None]:
    """Make an ObjectReference to a pod."""
    meta = pod.metadata
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": meta.namespace,
        "name": meta.name,
        "uid": meta.uid,
    }
