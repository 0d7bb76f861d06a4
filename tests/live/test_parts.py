"""The parts that need no cluster."""

import asyncio
import time
from types import SimpleNamespace

import pytest

import vsched
from vsched.errors import InputError
from vsched.live import profiles
from vsched.live.api.limiter import Limiter
from vsched.live.queue import Queue
from vsched.objects.selectors import NodeRequirement
from vsched.synthetic import parts

A, B = ("default", "a"), ("default", "b")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr("vsched.live.queue.time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_backoff_doubles_up_to_ten_seconds(clock):
    queue, waits = Queue(), []
    queue.activate(A)
    for _ in range(6):
        assert queue.pop() == [A]
        queue.back_off(A)
        assert queue.pop() == []
        waits.append(queue.due_at - clock.now)
        clock.now = queue.due_at
    assert waits == [1, 2, 4, 8, 10, 10]


def test_an_unschedulable_pod_waits_for_a_change_or_the_timer_and_a_gated_one_for_neither(clock):
    queue = Queue()
    for key in (A, B):
        queue.activate(key)
        queue.park(key, gated=key == B)
    clock.now += 59
    assert queue.pop() == []
    clock.now += 1
    assert queue.pop() == [A]
    queue.park(A)
    clock.now += 1
    queue.finish()
    queue.wake()
    # That retry took a second, so the next waits for twenty.
    assert queue.due_at == clock.now + 19


def test_the_limit_holds_and_a_spare_request_waits_for_half_a_bucket():
    async def race():
        limiter, order = Limiter(100), []

        async def take(acquire, name):
            await acquire()
            order.append(name)

        await asyncio.gather(*(take(limiter.acquire, "binding") for _ in range(120)))
        await asyncio.gather(take(limiter.acquire_spare, "event"), take(limiter.acquire, "binding"))
        return order

    started = time.monotonic()
    assert asyncio.run(race()).count("binding") == 121
    # 100 at once, and the event only when the bucket is half full again.
    assert time.monotonic() - started >= 0.7


@pytest.mark.parametrize(
    ("listed", "flag", "taken"),
    [
        ([], None, ["vsched"]),
        ([], "default-scheduler", ["default-scheduler"]),
        (["one"], None, ["one"]),
        (["one"], "other", ["other"]),
        (["one", "two"], None, ["one", "two"]),
        (["one", "two"], "two", ["two"]),
    ],
)
def test_profile_names(listed, flag, taken):
    config = vsched.load_config({"profiles": [{"schedulerName": name} for name in listed]})
    assert [each.scheduler_name for each in profiles.named(config, flag).profiles] == taken


def test_a_node_selector_narrows_the_added_affinity():
    added = {
        "name": "NodeAffinity",
        "args": {"addedAffinity": parts.node_affinity("os", "In", "linux")["nodeAffinity"]},
    }
    config = profiles.confined(
        vsched.load_config({"profiles": [{"pluginConfig": [added]}]}), "a!=b, !c,d in (e,f)"
    )
    (term,) = config.profiles[0].added_affinity.required.node_selector_terms
    assert term.match_expressions == (
        NodeRequirement("os", "In", ("linux",)),
        NodeRequirement("a", "NotIn", ("b",)),
        NodeRequirement("c", "DoesNotExist"),
        NodeRequirement("d", "In", ("e", "f")),
    )


def test_a_node_selector_that_would_be_ignored_is_refused():
    config = vsched.load_config(
        {"profiles": [{"plugins": {"filter": {"disabled": [{"name": "NodeAffinity"}]}}}]}
    )
    with pytest.raises(InputError, match="needs NodeAffinity"):
        profiles.confined(config, "pool=batch")
