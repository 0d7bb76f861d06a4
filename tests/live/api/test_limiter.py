"""The limits on requests per second, and on requests at a time."""

import asyncio
import logging
import math
import threading
import time

from bench.proxy import Reply
from tests.live.harness import DEADLINE
from vsched.live.api.client import connect
from vsched.live.api.limiter import ConcurrencyLimiter, RateLimiter, Throttle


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


def test_writers_that_were_rejected_together_come_back_one_by_one(cluster, proxy, caplog, monkeypatch):
    monkeypatch.setattr("vsched.live.api.limiter._HOLD_SECONDS", 3600)
    monkeypatch.setattr(logging.getLogger("vsched"), "handlers", [caplog.handler])
    all_sent = threading.Barrier(32)
    seen = set()
    seat = threading.Lock()

    def flow_control(request):
        """Reject each first try, and then any request that comes while another is served."""
        if request.path not in seen:
            seen.add(request.path)
            all_sent.wait(DEADLINE)
        elif seat.acquire(blocking=False):
            time.sleep(0.01)
            seat.release()
            return Reply(201)
        return Reply(429, headers={"Retry-After": "0"})

    async def write():
        async with connect(proxy.kubeconfig, None, 1000) as client:
            client.writable_until = math.inf
            await asyncio.gather(*(client.request("POST", f"/{index}") for index in range(32)))
            return client.replies

    proxy.fault = flow_control
    assert asyncio.run(write()) == {("POST", "429"): 32, ("POST", "201"): 32}
    assert "the API server rejects requests, so fewer are sent at a time" in caplog.messages


def test_the_limit_on_concurrent_requests_is_lifted_once_none_is_rejected(monkeypatch):
    for name in ("_HOLD_SECONDS", "_STEP_SECONDS"):
        monkeypatch.setattr(f"vsched.live.api.limiter.{name}", 0)

    async def limits():
        limiter = ConcurrencyLimiter()
        limiter.rejected(Exception(), 1)
        found = []
        for _ in range(14):
            async with limiter:
                found.append(limiter.limit)
        return found

    assert asyncio.run(limits()) == [1, 2, 3, 4, 6, 9, 13, 19, 28, 42, 63, 94, math.inf, math.inf]
