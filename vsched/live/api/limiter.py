"""Limits the requests per second."""

import asyncio
import time
from enum import Enum, auto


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
        self._paused_until = 0.0

    def pause(self, seconds: float) -> None:
        """Let no caller through for this long, as a server's Retry-After asks."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def acquire(self, throttle: Throttle = Throttle.NORMAL) -> None:
        """Wait until a request may be sent."""
        if throttle is Throttle.NORMAL:
            await self._acquire_in_order()
        elif throttle is Throttle.SPARE:
            await self._acquire_spare()

    async def _acquire_in_order(self) -> None:
        """Take a token at once, and then wait until the bucket has earned it."""
        await self._wait_out_pause()
        self._refill()
        self._tokens -= 1
        if self._tokens < 0:
            await asyncio.sleep(-self._tokens / self._qps)
            await self._wait_out_pause()

    async def _acquire_spare(self) -> None:
        """Wait until the bucket is more than half full, and then take a token."""
        while True:
            await self._wait_out_pause()
            self._refill()
            missing = (self._burst + 1) / 2 - self._tokens
            if missing <= 0:
                self._tokens -= 1
                return
            await asyncio.sleep(missing / self._qps)

    async def _wait_out_pause(self) -> None:
        while (left := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def _refill(self) -> None:
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._refilled_at) * self._qps)
        self._refilled_at = now
