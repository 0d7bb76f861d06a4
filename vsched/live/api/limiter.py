"""The limit on requests per second."""

import asyncio
import time


class Limiter:
    """A token bucket that holds one second's worth."""

    def __init__(self, qps: float) -> None:
        self._qps, self._burst = qps, max(qps, 1.0)
        self._tokens, self._filled = self._burst, time.monotonic()
        self._paused_until = 0.0

    def pause(self, seconds: float) -> None:
        """The server has asked for a break."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def acquire(self) -> None:
        """Callers go in the order in which they came."""
        await self._resumed()
        self._fill()
        self._tokens -= 1
        if self._tokens < 0:
            await asyncio.sleep(-self._tokens / self._qps)
            await self._resumed()

    async def acquire_spare(self) -> None:
        """Take only from the upper half of the bucket, which no caller of `acquire` is waiting for."""
        while True:
            await self._resumed()
            self._fill()
            if (short := (self._burst + 1) / 2 - self._tokens) <= 0:
                self._tokens -= 1
                return
            await asyncio.sleep(short / self._qps)

    async def _resumed(self) -> None:
        while (left := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def _fill(self) -> None:
        now = time.monotonic()
        self._tokens, self._filled = min(self._burst, self._tokens + (now - self._filled) * self._qps), now
