"""Tells a pod why it has no node: in its PodScheduled condition, its nominatedNodeName and an event."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError
from vsched.live.api.events import Event, EventRecorder
from vsched.live.api.limiter import Throttle
from vsched.live.api.resources import PODS, name_of
from vsched.live.cache.cache import SchedulerCache
from vsched.objects.pod import Pod
from vsched.objects.store import Key

# The reasons of a PodScheduled condition.
UNSCHEDULABLE = "Unschedulable"
SCHEDULER_ERROR = "SchedulerError"

_WORKERS_PER_QUEUE = 4
# In a busy cluster the counts in a message change all the time, so the gap between a pod's writes doubles.
_FIRST_GAP, _LONGEST_GAP = 0.5, 10.0
# Events expire, by default after an hour. kube-scheduler tries a pod, and records that, at least this often.
_REPEAT_EVENT_SECONDS = 300


class _SchedulingStatus(NamedTuple):
    """The part of a waiting pod's status that a scheduler writes."""

    reason: str
    message: str
    nominated_node: str | None


@dataclass(slots=True)
class _StatusUpdate:
    """What one pod's status should say, and how far writing that has come."""

    wanted: _SchedulingStatus
    written: _SchedulingStatus | None = None
    queued: bool = False  # it is on its way to a worker, or being written
    gap: float = _FIRST_GAP  # the seconds to leave after the next write
    not_before: float = 0.0  # on the monotonic clock
    event: Event | None = None  # the FailedScheduling event for `written`
    event_at: float = 0.0  # when that was last recorded, on the monotonic clock


class PodStatusWriter:
    """Writes pods' statuses in the background: only the latest for each pod, and only if it has changed."""

    def __init__(
        self, client: ApiClient, cache: SchedulerCache, events: EventRecorder, tasks: asyncio.TaskGroup
    ) -> None:
        self._client = client
        self._cache = cache
        self._events = events
        self._updates: dict[Key, _StatusUpdate] = {}
        # Other components act on a nomination, so it is throttled as a binding is. A mere message gives way.
        self._queues = {
            throttle: asyncio.Queue[tuple[Key, _StatusUpdate]]()
            for throttle in (Throttle.NORMAL, Throttle.SPARE)
        }
        for throttle in self._queues:
            for _ in range(_WORKERS_PER_QUEUE):
                tasks.create_task(self._work(throttle))

    def report(self, key: Key, reason: str, message: str) -> None:
        """Have a waiting pod's status show this reason and message, and its nomination in the cache."""
        status = _SchedulingStatus(reason, message, self._cache.nominations.get(key))
        update = self._updates.setdefault(key, _StatusUpdate(status))
        if status.nominated_node != update.wanted.nominated_node:
            # A new update supersedes any that is queued, and so does not wait behind it.
            update = self._updates[key] = _StatusUpdate(status, update.written, event=update.event)
        update.wanted = status
        now = time.monotonic()
        if update.event and status == update.written and now >= update.event_at + _REPEAT_EVENT_SECONDS:
            update.event = self._events.repeat(update.event)
            update.event_at = now
        self._enqueue(key, update)

    def forget(self, key: Key) -> None:
        """Drop what is known of a pod that has stopped waiting."""
        self._updates.pop(key, None)

    def _enqueue(self, key: Key, update: _StatusUpdate) -> None:
        """Queue an update once its gap has passed, unless it is queued already or would change nothing."""
        if update.queued or update.wanted == update.written:
            return
        update.queued = True
        written_node = update.written.nominated_node if update.written else None
        throttle = Throttle.SPARE if update.wanted.nominated_node == written_node else Throttle.NORMAL
        delay = update.not_before - time.monotonic()
        asyncio.get_running_loop().call_later(delay, self._queues[throttle].put_nowait, (key, update))

    def _pod_to_update(self, key: Key, update: _StatusUpdate) -> Pod | None:
        """Return the pod, or None if it no longer waits or the update has been superseded."""
        return self._cache.waiting_pod(key) if self._updates.get(key) is update else None

    async def _work(self, throttle: Throttle) -> None:
        """Write the updates of one queue until cancelled. An update can lose its point during any await."""
        while True:
            key, update = await self._queues[throttle].get()
            if self._pod_to_update(key, update):
                await self._client.limiter.acquire(throttle)
                await self._client.freshness.wait_until_current()
            if pod := self._pod_to_update(key, update):
                await self._write(key, update, pod, throttle)
                update.not_before = time.monotonic() + update.gap
                update.gap = min(2 * update.gap, _LONGEST_GAP)
            update.queued = False
            if self._pod_to_update(key, update):
                self._enqueue(key, update)

    async def _write(self, key: Key, update: _StatusUpdate, pod: Pod, throttle: Throttle) -> None:
        """Patch a pod's status, and record an event if that succeeds."""
        status = update.wanted
        condition: dict[str, object] = {
            "type": "PodScheduled",
            "status": "False",
            "reason": status.reason,
            "message": status.message,
            "observedGeneration": getattr(pod.metadata, "generation", None),
        }
        old_condition = pod.status.condition("PodScheduled") if pod.status else None
        if old_condition is None or old_condition.status != "False":
            condition["lastTransitionTime"] = datetime.now(UTC).replace(microsecond=0)
        patch = {
            # The version keeps a slow patch from changing a pod that has been bound since.
            "metadata": {"resourceVersion": pod.metadata.resource_version},
            "status": {"conditions": [condition], "nominatedNodeName": status.nominated_node},
        }
        path = f"{PODS.path(key)}/status"
        try:
            await self._client.request("PATCH", path, patch, throttle=throttle, has_token=True)
        except ClusterError as error:
            if error.status not in (404, 409):
                logs.warning("cannot write a pod's status", pod=name_of(key), error=error)
            return
        update.written = status
        update.event = self._events.failed(pod, status.message)
        update.event_at = time.monotonic()
