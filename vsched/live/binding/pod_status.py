"""Tells a pod why it has no node: its PodScheduled condition, its nominatedNodeName and an event."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from vsched.live import logs
from vsched.live.api.client import Client, Pace
from vsched.live.api.errors import ClusterError
from vsched.live.api.events import Events
from vsched.live.api.resources import PODS, name_of
from vsched.live.cache.cache import Cache
from vsched.objects.pod import Pod
from vsched.objects.store import Key

UNSCHEDULABLE, SCHEDULER_ERROR = "Unschedulable", "SchedulerError"

_WORKERS = 4
# In a busy cluster the counts in a message change all the time, so a pod's writes thin out.
_FIRST_GAP, _LAST_GAP = 0.5, 10.0


class _Report(NamedTuple):
    reason: str
    message: str
    nominated: str | None


@dataclass(slots=True)
class _Entry:
    wanted: _Report
    written: _Report | None = None
    due: bool = False  # it is in line, or being written
    gap: float = _FIRST_GAP
    not_before: float = 0.0


class Conditions:
    """Writes only the latest report for each pod, and none that it has written before."""

    def __init__(self, client: Client, cache: Cache, events: Events, tasks: asyncio.TaskGroup) -> None:
        self._client, self._cache, self._events = client, cache, events
        self._entries: dict[Key, _Entry] = {}
        # Other components read a nomination, so it does not wait for bindings as a mere message does.
        self._lines = {pace: asyncio.Queue[tuple[Key, _Entry]]() for pace in (Pace.LIMITED, Pace.SPARE)}
        for pace in [*self._lines] * _WORKERS:
            tasks.create_task(self._work(pace))

    def report(self, key: Key, reason: str, message: str) -> None:
        report = _Report(reason, message, self._cache.nominations.get(key))
        entry = self._entries.setdefault(key, _Entry(report))
        if report.nominated != entry.wanted.nominated:
            # This takes the place of any report that is in line, and so does not wait behind it.
            entry = self._entries[key] = _Entry(report, entry.written)
        entry.wanted = report
        self._schedule(key, entry)

    def forget(self, key: Key) -> None:
        self._entries.pop(key, None)

    def _schedule(self, key: Key, entry: _Entry) -> None:
        if entry.due or entry.wanted == entry.written:
            return
        entry.due = True
        nominates = entry.wanted.nominated != (entry.written and entry.written.nominated)
        line = self._lines[Pace.LIMITED if nominates else Pace.SPARE]
        asyncio.get_running_loop().call_later(
            entry.not_before - time.monotonic(), line.put_nowait, (key, entry)
        )

    def _current(self, key: Key, entry: _Entry) -> Pod | None:
        return self._cache.waiting(key) if self._entries.get(key) is entry else None

    async def _work(self, pace: Pace) -> None:
        limiter = self._client.limiter
        while True:
            key, entry = await self._lines[pace].get()
            if self._current(key, entry):
                await (limiter.acquire() if pace is Pace.LIMITED else limiter.acquire_spare())
            if pod := self._current(key, entry):
                await self._write(key, entry, pod, pace)
                entry.not_before, entry.gap = time.monotonic() + entry.gap, min(2 * entry.gap, _LAST_GAP)
            entry.due = False
            if self._current(key, entry):
                self._schedule(key, entry)

    async def _write(self, key: Key, entry: _Entry, pod: Pod, pace: Pace) -> None:
        report, before = entry.wanted, pod.status.condition("PodScheduled") if pod.status else None
        condition: dict[str, object] = {
            "type": "PodScheduled",
            "status": "False",
            "reason": report.reason,
            "message": report.message,
            "observedGeneration": getattr(pod.metadata, "generation", None),
        }
        if before is None or before.status != "False":
            condition["lastTransitionTime"] = datetime.now(UTC).replace(microsecond=0)
        patch = {
            # With the version, a patch that is slow cannot land on a pod that has been bound since.
            "metadata": {"resourceVersion": pod.metadata.resource_version},
            "status": {"conditions": [condition], "nominatedNodeName": report.nominated},
        }
        try:
            await self._client.request("PATCH", f"{PODS.path(key)}/status", patch, pace=pace, paid=True)
        except ClusterError as error:
            if error.status not in (404, 409):
                logs.warning("cannot write a pod's status", pod=name_of(key), error=error)
            return
        entry.written = report
        self._events.failed(pod, report.message)
