"""Which waiting pods get a turn, and when."""

import heapq
import math
import time
from dataclasses import dataclass

from vsched.objects.store import Key

_FIRST_BACKOFF, _LAST_BACKOFF = 1.0, 10.0
_RETRY_ALL_SECONDS = 60.0
# Changes come all the time, so retries take at most this share of it, and leave this long a gap.
_RETRY_SHARE, _RETRY_GAP = 0.05, 0.2


@dataclass(slots=True)
class Record:
    since: float
    attempts: int = 0
    errors: int = 0


class Queue:
    """A pod is active, backing off after an error, unschedulable or gated. The engine orders a batch."""

    def __init__(self) -> None:
        self.records: dict[Key, Record] = {}  # until the pod is bound or gone
        self.active: dict[Key, None] = {}
        self.backoff: dict[Key, float] = {}
        self.unschedulable: dict[Key, None] = {}
        self.gated: dict[Key, None] = {}
        self.retried: dict[Key, None] = {}  # those of the last `pop` that had been unschedulable
        self._expiries: list[tuple[float, Key]] = []
        self._woken = False
        self._retried_at, self._rest = time.monotonic(), 0.0

    def activate(self, key: Key) -> None:
        self.take_out(key)
        self.active[key] = None
        if key not in self.records:
            self.records[key] = Record(time.monotonic())

    def back_off(self, key: Key) -> None:
        self.take_out(key)
        record = self.records[key]
        delay = min(_FIRST_BACKOFF * 2 ** min(record.errors, 16), _LAST_BACKOFF)
        record.errors += 1
        self.backoff[key] = time.monotonic() + delay
        heapq.heappush(self._expiries, (self.backoff[key], key))

    def park(self, key: Key, *, gated: bool = False) -> None:
        """Only a change to the pod itself wakes a gated one."""
        self.take_out(key)
        (self.gated if gated else self.unschedulable)[key] = None

    def remove(self, key: Key) -> Record | None:
        self.take_out(key)
        return self.records.pop(key, None)

    def take_out(self, key: Key) -> None:
        """It gets no turn until it is put back, but keeps its record."""
        for place in (self.active, self.backoff, self.unschedulable, self.gated):
            place.pop(key, None)

    def wake(self) -> None:
        """Something has changed that could help an unschedulable pod."""
        self._woken |= bool(self.unschedulable)

    def pop(self) -> list[Key]:
        """All pods that are due."""
        now = time.monotonic()
        while self._expiries and self._expiries[0][0] <= now:
            expiry, key = heapq.heappop(self._expiries)
            if self.backoff.get(key) == expiry:
                self.activate(key)
        self.retried = {}
        if now >= self._retry_at():
            self.retried, self.unschedulable, self._woken, self._retried_at = (
                self.unschedulable,
                {},
                False,
                now,
            )
        due, self.active = [*self.retried, *self.active], {}
        for key in due:
            self.records[key].attempts += 1
        return due

    def take(self, key: Key) -> None:
        """Give a pod its turn with those of the last `pop`, though it is not due."""
        self.take_out(key)
        self.records[key].attempts += 1

    def finish(self) -> None:
        """The pods of the last `pop` have had their turn."""
        if self.retried:
            self.retried = {}
            self._rest = max(_RETRY_GAP, (time.monotonic() - self._retried_at) / _RETRY_SHARE)

    @property
    def due_at(self) -> float:
        """When `pop` will next have something, on the monotonic clock."""
        if self.active:
            return 0.0
        return min(self._retry_at(), self._expiries[0][0] if self._expiries else math.inf)

    def _retry_at(self) -> float:
        if not self.unschedulable:
            return math.inf
        return self._retried_at + min(self._rest if self._woken else math.inf, _RETRY_ALL_SECONDS)
