"""When the scheduling queue makes pods due."""

from types import SimpleNamespace

import pytest

from vsched.live.scheduler.queue import SchedulingQueue

A, B = ("default", "a"), ("default", "b")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr("vsched.live.scheduler.queue.time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_backoff_doubles_up_to_ten_seconds(clock):
    queue = SchedulingQueue()
    waits = []
    queue.activate(A)
    for _ in range(6):
        assert queue.pop_batch() == [A]
        queue.back_off(A)
        assert queue.pop_batch() == []
        waits.append(queue.due_at - clock.now)
        clock.now = queue.due_at
    assert waits == [1, 2, 4, 8, 10, 10]


def test_an_unschedulable_pod_waits_for_a_change_or_the_timer_and_a_gated_one_for_neither(clock):
    queue = SchedulingQueue()
    for key in (A, B):
        queue.activate(key)
    queue.add_unschedulable(A)
    queue.add_gated(B)
    clock.now += 59
    assert queue.pop_batch() == []
    clock.now += 1
    assert queue.pop_batch() == [A]
    queue.add_unschedulable(A)
    clock.now += 1
    queue.batch_done()
    queue.request_retry()
    # That retry took a second, so the next waits for twenty.
    assert queue.due_at == clock.now + 19
