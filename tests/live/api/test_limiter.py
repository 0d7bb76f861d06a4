"""The limit on requests per second."""

import asyncio
import time

from vsched.live.api.limiter import RateLimiter, Throttle


def test_the_limit_holds_and_a_spare_request_waits_for_half_a_bucket():
    async def race():
        limiter = RateLimiter(100)
        order = []

        async def take(throttle, name):
            await limiter.acquire(throttle)
            order.append(name)

        await asyncio.gather(*(take(Throttle.NORMAL, "binding") for _ in range(120)))
        await asyncio.gather(take(Throttle.SPARE, "event"), take(Throttle.NORMAL, "binding"))
        return order

    started = time.monotonic()
    assert asyncio.run(race()).count("binding") == 121
    # 100 at once, and the event only when the bucket is half full again.
    assert time.monotonic() - started >= 0.7
