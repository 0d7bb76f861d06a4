"""Limits the requests per second, and the requests at a time while the server rejects some."""

import asyncio
import math
import time
from collections import deque
from enum import Enum, auto

from vsched.live import logs

# After a rejection, the limit on concurrent requests stays down for this long, and then grows at each step.
_HOLD_SECONDS = 5.0
_STEP_SECONDS = 1.0
_MOST_CONCURRENT = 128  # a limit beyond this is lifted


class Throttle(Enum):
    """How the rate limit applies to a request."""

    NORMAL = auto()  # it takes a token, in the order of arrival
    SPARE = auto()  # it takes only a token that no NORMAL request needs: for events and pod conditions
    EXEMPT = auto()  # it needs neither a token nor the right to write: for lists, watches and the lease


class RateLimiter:
    """A token bucket that holds one second's worth of requests."""

    def __init__(self, qps: float) -> None:
        self._qps = qps
        self._burst = max(qps, 1.0)
        self._tokens = self._burst  # negative while callers wait for tokens that they were promised
        self._refilled_at = time.monotonic()

    async def acquire(self, throttle: Throttle = Throttle.NORMAL) -> None:
        """Wait until a request may be sent."""
        if throttle is Throttle.NORMAL:
            await self._acquire_in_order()
        elif throttle is Throttle.SPARE:
            await self._acquire_spare()

    async def _acquire_in_order(self) -> None:
        """Take a token at once, and then wait until the bucket has earned it."""
        self._refill()
        self._tokens -= 1
        if self._tokens < 0:
            await asyncio.sleep(-self._tokens / self._qps)

    async def _acquire_spare(self) -> None:
        """Wait until the bucket is more than half full, and then take a token."""
        while True:
            self._refill()
            missing = (self._burst + 1) / 2 - self._tokens
            if missing <= 0:
                self._tokens -= 1
                return
            await asyncio.sleep(missing / self._qps)

    def _refill(self) -> None:
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._refilled_at) * self._qps)
        self._refilled_at = now


class ConcurrencyLimiter:
    """Keeps the requests in flight to what the server's flow control takes, which counts them too.

    There is no limit until a request is rejected. Each rejection halves it, and it grows while there is none.
    """

    def __init__(self) -> None:
        self.limit = math.inf
        self._in_flight = 0
        self._waiting = deque[asyncio.Future[None]]()
        self._grows_at = math.inf  # on the monotonic clock

    async def __aenter__(self) -> None:
        if self._in_flight < self.limit:
            self._in_flight += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # its turn had just come
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        if time.monotonic() >= self._grows_at:
            self._grow()
        while self._waiting and self._in_flight < self.limit:
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self._in_flight += 1
                turn.set_result(None)

    def rejected(self, error: Exception, pause: float) -> None:
        """Lower the limit, because the server has rejected a request in flight and asked for a pause."""
        if self.limit == math.inf:
            logs.warning(
                "the API server rejects requests, so fewer are sent at a time", error=error, retryAfter=pause
            )
        self.limit = max(1, min(self.limit, self._in_flight) // 2)
        self._grows_at = time.monotonic() + _HOLD_SECONDS

    def _grow(self) -> None:
        self.limit += max(1, self.limit // 2)
        self._grows_at = time.monotonic() + _STEP_SECONDS
        if self.limit > _MOST_CONCURRENT:
            self.limit = self._grows_at = math.inf
            logs.info("the API server no longer rejects requests")
