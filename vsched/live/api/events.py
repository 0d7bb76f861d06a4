"""Events, as `kubectl describe` shows them."""

import asyncio
import contextlib
import socket
import time
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

from vsched.live import logs
from vsched.live.api.client import Client, Pace
from vsched.live.api.errors import ClusterError
from vsched.live.api.resources import key_of, name_of
from vsched.objects.pod import Pod

_WORKERS = 8
_MOST_WAITING = 100_000
_MOST_TRIES = 6
_LONGEST_NOTE = 1024


class _Event(NamedTuple):
    nanoseconds: int
    pod: Pod
    cause: Pod | None
    type: str
    reason: str
    action: str
    note: str


class Events:
    """They are written only while no binding waits, and dropped when too many are behind or a write fails."""

    def __init__(self, client: Client, tasks: asyncio.TaskGroup, idle: asyncio.Event) -> None:
        self._client, self._idle, self._host = client, idle, socket.gethostname()
        self._waiting = asyncio.Queue[_Event](_MOST_WAITING)
        self._last = 0
        self.counts = Counter({"written": 0, "dropped": 0})
        for _ in range(_WORKERS):
            tasks.create_task(self._work())

    def scheduled(self, pod: Pod, node: str) -> None:
        note = f"Successfully assigned {name_of(key_of(pod.metadata))} to {node}"
        self._record(pod, None, "Normal", "Scheduled", "Binding", note)

    def failed(self, pod: Pod, message: str) -> None:
        if len(text := message.encode()) > _LONGEST_NOTE:
            message = text[: _LONGEST_NOTE - 4].decode(errors="ignore") + " ..."
        self._record(pod, None, "Warning", "FailedScheduling", "Scheduling", message)

    def preempted(self, victim: Pod, preemptor: Pod, node: str) -> None:
        note = f"Preempted by pod {preemptor.metadata.uid} on node {node}"
        self._record(victim, preemptor, "Normal", "Preempted", "Preempting", note)

    async def flush(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._waiting.join(), seconds)

    def _record(self, pod: Pod, cause: Pod | None, kind: str, reason: str, action: str, note: str) -> None:
        # The time names the event, so no two may share it.
        self._last = max(self._last + 1, time.time_ns())
        try:
            self._waiting.put_nowait(_Event(self._last, pod, cause, kind, reason, action, note))
        except asyncio.QueueFull:
            self.counts["dropped"] += 1

    async def _work(self) -> None:
        while True:
            event = await self._waiting.get()
            try:
                await self._write(event)
                self.counts["written"] += 1
            except ClusterError as error:
                self.counts["dropped"] += 1
                logs.warning("dropped an event", pod=name_of(key_of(event.pod.metadata)), error=error)
            self._waiting.task_done()

    async def _write(self, event: _Event) -> None:
        path = f"/apis/events.k8s.io/v1/namespaces/{event.pod.metadata.namespace}/events"
        for tries in range(1, _MOST_TRIES + 1):
            await self._idle.wait()
            try:
                await self._client.request("POST", path, self._body(event), pace=Pace.SPARE)
                return
            except ClusterError as error:
                status = error.status or 500
                if status == 409:  # an earlier try did land
                    return
                if status < 500 or tries == _MOST_TRIES:
                    raise
            await asyncio.sleep(tries)

    def _body(self, event: _Event) -> dict[str, object]:
        name, scheduler = event.pod.metadata.name or "", (event.cause or event.pod).spec.scheduler_name
        return {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": f"{name[:236].rstrip('.-')}.{event.nanoseconds:x}"},
            "eventTime": micro_time(datetime.fromtimestamp(event.nanoseconds / 1e9, UTC)),
            "reportingController": scheduler,
            "reportingInstance": f"{scheduler}-{self._host}"[:128],
            "type": event.type,
            "reason": event.reason,
            "action": event.action,
            "note": event.note,
            "regarding": _reference(event.pod),
            "related": event.cause and _reference(event.cause),
        }


def micro_time(moment: datetime) -> str:
    """The API server insists on all six digits."""
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _reference(pod: Pod) -> dict[str, str | None]:
    meta = pod.metadata
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": meta.namespace,
        "name": meta.name,
        "uid": meta.uid,
    }
