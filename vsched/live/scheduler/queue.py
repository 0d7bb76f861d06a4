"""Decides when each waiting pod is tried."""

import heapq
import math
import time
from dataclasses import dataclass

from vsched.objects.store import Key

_FIRST_BACKOFF, _LONGEST_BACKOFF = 1.0, 10.0
# Unschedulable pods are retried this often even if nothing changes.
_RETRY_ALL_SECONDS = 60.0
# A busy cluster changes all the time, so retries get at most this share of the time, and at least this gap.
_RETRY_SHARE = 0.05
_SHORTEST_RETRY_GAP = 0.2


@dataclass(slots=True)
class QueuedPodInfo:
    """What the queue remembers of a pod until it is bound or gone."""

    added_at: float  # on the monotonic clock
    attempts: int = 0
    errors: int = 0  # each doubles its next backoff


class SchedulingQueue:
    """Holds each waiting pod in one of kube-scheduler's queues: active, backoff, unschedulable or gated.

    A pod that is being decided or bound is in none of them. Unlike kube-scheduler's, this queue gives out all
    pods that are due at once, and the engine puts them in order.
    """

    def __init__(self) -> None:
        self.pod_info: dict[Key, QueuedPodInfo] = {}
        # A dict whose values are None is an ordered set.
        self.active: dict[Key, None] = {}  # due now
        self.backoff: dict[Key, float] = {}  # due at this time, after an error
        self.unschedulable: dict[Key, None] = {}  # due when the cluster changes
        self.gated: dict[Key, None] = {}  # due only when the pod itself changes
        self.retrying: dict[Key, None] = {}  # the pods of the current batch that came from `unschedulable`
        self._backoff_heap: list[tuple[float, Key]] = []  # an item counts only if `backoff` agrees with it
        self._retry_requested = False
        self._last_retry_at = time.monotonic()
        self._retry_gap = 0.0  # the seconds from the start of the last retry to the earliest next one

    def activate(self, key: Key) -> None:
        """Make a pod due now, whether it is new or was in another queue."""
        self.dequeue(key)
        self.active[key] = None
        if key not in self.pod_info:
            self.pod_info[key] = QueuedPodInfo(time.monotonic())

    def back_off(self, key: Key) -> None:
        """Make a pod due after a delay that doubles with each of its errors."""
        self.dequeue(key)
        info = self.pod_info[key]
        delay = min(_FIRST_BACKOFF * 2 ** min(info.errors, 16), _LONGEST_BACKOFF)
        info.errors += 1
        self.backoff[key] = time.monotonic() + delay
        heapq.heappush(self._backoff_heap, (self.backoff[key], key))

    def add_unschedulable(self, key: Key) -> None:
        """Keep a pod until the unschedulable pods are next retried."""
        self.dequeue(key)
        self.unschedulable[key] = None

    def add_gated(self, key: Key) -> None:
        """Keep a pod until it is activated."""
        self.dequeue(key)
        self.gated[key] = None

    def dequeue(self, key: Key) -> None:
        """Take a pod out of whichever queue it is in, but remember its attempts and errors."""
        for queue in (self.active, self.backoff, self.unschedulable, self.gated):
            queue.pop(key, None)

    def delete(self, key: Key) -> QueuedPodInfo | None:
        """Drop a pod that is bound or gone, and return what was remembered of it."""
        self.dequeue(key)
        return self.pod_info.pop(key, None)

    def request_retry(self) -> None:
        """Make the unschedulable pods due as soon as the gap between retries allows."""
        if self.unschedulable:
            self._retry_requested = True

    def pop_batch(self) -> list[Key]:
        """Take out all pods that are due, and count an attempt for each."""
        now = time.monotonic()
        while self._backoff_heap and self._backoff_heap[0][0] <= now:
            expiry, key = heapq.heappop(self._backoff_heap)
            if self.backoff.get(key) == expiry:
                self.activate(key)
        self.retrying = {}
        if now >= self._next_retry_at():
            self.retrying, self.unschedulable = self.unschedulable, {}
            self._retry_requested = False
            self._last_retry_at = now
        due = [*self.retrying, *self.active]
        self.active = {}
        for key in due:
            self.pod_info[key].attempts += 1
        return due

    def join_batch(self, key: Key) -> None:
        """Take out a pod that is not due, and count an attempt, because it is decided with the batch."""
        self.dequeue(key)
        self.pod_info[key].attempts += 1

    def batch_done(self) -> None:
        """Note that the batch is decided. If it was a retry, its duration sets the gap before the next."""
        if self.retrying:
            self.retrying = {}
            duration = time.monotonic() - self._last_retry_at
            self._retry_gap = max(_SHORTEST_RETRY_GAP, duration / _RETRY_SHARE)

    @property
    def due_at(self) -> float:
        """The earliest time at which a pod can be due, on the monotonic clock."""
        if self.active:
            return 0.0
        backoff_ends_at = self._backoff_heap[0][0] if self._backoff_heap else math.inf
        return min(self._next_retry_at(), backoff_ends_at)

    def _next_retry_at(self) -> float:
        """Return when the unschedulable pods are due."""
        if not self.unschedulable:
            return math.inf
        gap = min(self._retry_gap, _RETRY_ALL_SECONDS) if self._retry_requested else _RETRY_ALL_SECONDS
        return self._last_retry_at + gap
