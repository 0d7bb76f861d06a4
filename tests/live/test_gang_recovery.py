"""Gangs in `vsched run` when it is stopped or killed, or when a member fails."""

import asyncio

import pytest

import vsched
from bench.proxy import LOSE_REQUEST, Reply
from tests.live.harness import DEADLINE, node, pod, until
from tests.live.offline import synced_cache
from tests.live.podgroups import PLUGINS, member
from tests.live.test_faults import Gate
from vsched.framework import Plugin
from vsched.framework.plugin import Wait
from vsched.live.api.client import ApiClient
from vsched.live.scheduler.loop import SchedulingLoop
from vsched.live.scheduler.metrics import Metrics
from vsched.live.scheduler.profiles import with_scheduler_name
from vsched.live.tasks import background
from vsched.synthetic import parts


def names(gang, count):
    return {f"{gang}-{index}" for index in range(count)}


def test_sigterm_finishes_a_begun_gang_and_begins_no_other(cluster, groups, start):
    groups.serve(PLUGINS)
    for gang in ("first", "second"):
        groups.put(PLUGINS, gang, 30)
        cluster.add(*map(member, names(gang, 30)))
    cluster.add(node("a", 60))
    replica = start("--qps", 1)
    cluster.bound(1)
    replica.process.terminate()
    assert replica.process.wait(DEADLINE) == 0
    assert cluster.hosts().keys() == names("first", 30)


def test_a_gang_is_completed_after_a_kill_and_keeps_its_room_when_a_binding_fails(
    cluster, groups, start, proxy
):
    groups.serve(PLUGINS)
    groups.put(PLUGINS, "later", 4)
    # The earlier gang has no PodGroup until the scheduler is down.
    cluster.add(node("a", 4), *map(member, names("earlier", 2)), *map(member, names("later", 4)))
    gate = Gate(passing=2)
    proxy.fault = lambda request: gate(request) or (LOSE_REQUEST if gate.opened.is_set() else None)
    first = start(via=proxy.kubeconfig)
    cluster.bound(2)
    until(lambda: len(gate.held) == 2)
    first.kill()
    gate.opened.set()
    groups.put(PLUGINS, "earlier", 2)
    cluster.add(pod("rival"))
    refusals = {gate.held[0]: Reply(403)}
    proxy.fault = lambda request: refusals.pop(request.binds, None)
    start(via=proxy.kubeconfig)
    assert cluster.bound(4).keys() == names("later", 4)
    assert not refusals


class FailsPreBind(Plugin):
    def pre_bind(self, pod, node):
        if pod.name in ("g-0", "g-2"):
            raise ValueError("always")


class NeverPermits(Plugin):
    def permit(self, pod, node):
        return Wait(0.01) if pod.name in ("g-0", "g-2") else None


class AcceptingClient(ApiClient):
    """Accepts every write, and notes the pods that it was asked to bind."""

    def __init__(self):
        super().__init__(None, None, 1000)
        self.writable_until = float("inf")
        self.bound = set()

    async def request(self, method, path, *_, **__):
        if path.endswith("/binding"):
            self.bound.add(path.split("/")[-2])
        return b"{}"


@pytest.mark.parametrize("plugin", [FailsPreBind, NeverPermits])
def test_members_that_always_fail_make_way_for_spares(plugin, monkeypatch):
    for name in ("_FIRST_BACKOFF", "_LONGEST_BACKOFF"):
        monkeypatch.setattr(f"vsched.live.scheduler.queue.{name}", 0.05)
    group = parts.manifest(PLUGINS.api_version, "PodGroup", {"name": "g"}, spec={"minMember": 2})
    members = [member(f"g-{index}") for index in range(4)]
    for second, each in enumerate(members):
        each["metadata"]["creationTimestamp"] = f"2025-01-01T00:00:0{second}Z"
    cache, _ = synced_cache(node("a", 2), group, *members)
    client = AcceptingClient()

    async def run():
        async with background() as tasks:
            config = with_scheduler_name(vsched.load_config({}).with_plugins(plugin()), None)
            tasks.create_task(SchedulingLoop(client, cache, config, Metrics(), tasks, dry_run=False).run())
            await asyncio.to_thread(until, lambda: len(client.bound) >= 2)

    asyncio.run(run())
    assert client.bound == {"g-1", "g-3"}
