"""Connections that go silent, and watches that break: nothing is written on a stale view."""

import asyncio
import contextlib
import itertools
import logging
import math
import threading

import pytest

from bench.proxy import GO_SILENT, LOSE_REQUEST, Reply
from tests.live.harness import DEADLINE, bind_results, node, pod, until
from vsched.live.api.client import connect
from vsched.live.api.errors import StaleViewError
from vsched.live.api.freshness import Freshness
from vsched.live.api.lease import LeaderElector
from vsched.live.api.resources import PODS
from vsched.live.cache import informer
from vsched.live.cache.cache import SchedulerCache
from vsched.live.tasks import background
from vsched.objects.node import Node
from vsched.synthetic import parts

STALE = "the view of the cluster is stale, so nothing is bound or evicted"
CURRENT = "the view of the cluster is current again"


@pytest.fixture
def short_watches(monkeypatch):
    monkeypatch.setattr(informer, "_WATCH_SECONDS", (1, 1))
    monkeypatch.setattr(informer, "_WATCH_GRACE_SECONDS", 3)


@pytest.fixture
def watching(proxy, short_watches, caplog, monkeypatch):
    """Return a context that watches the cluster through the proxy, and yields the client and the cache."""
    monkeypatch.setattr(logging.getLogger("vsched"), "handlers", [caplog.handler])

    @contextlib.asynccontextmanager
    async def watch():
        cache = SchedulerCache({"vsched"})
        connection = connect(proxy.kubeconfig, None, 100)
        async with asyncio.timeout(DEADLINE), connection as client, background() as tasks:
            await informer.start_informers(client, cache, tasks)
            yield client, cache

    return watch


async def eventually(condition):
    while not condition():
        await asyncio.sleep(0.01)


def break_watch(proxy, plural):
    """Cut the watches, and refuse that of one kind from now on."""
    earlier = proxy.fault
    proxy.fault = lambda request: Reply(500) if request.watches == plural else earlier(request)
    proxy.cut_watches()


def test_silence_is_noticed_sooner_than_by_client_go():
    assert max(informer._WATCH_SECONDS) + informer._WATCH_GRACE_SECONDS + informer._LONGEST_DELAY < 45


def test_trust_runs_out_by_the_clock_alone():
    freshness = Freshness()
    freshness.trust(PODS, math.inf)
    freshness.check()
    freshness.trust(PODS, 0)
    with pytest.raises(StaleViewError, match="overdue"):
        freshness.check()


def test_a_quiet_cluster_raises_no_alarm(cluster, proxy, watching, caplog):
    async def scenario():
        async with watching() as (client, _):
            while sum(each.watches == "nodes" for each in proxy.requests) < 6:
                assert client.freshness.is_current
                await asyncio.sleep(0.01)

    asyncio.run(scenario())
    assert STALE not in caplog.messages


@pytest.mark.parametrize("silent", [None, "nodes"], ids=["all connections", "one watch"])
def test_a_silent_view_is_stale_until_it_has_caught_up(cluster, proxy, watching, caplog, silent):
    cluster.add(node("a"))

    async def scenario():
        async with watching() as (client, cache):
            client.writable_until = math.inf
            await eventually(lambda: any(each.watches == "nodes" for each in proxy.connections.copy()))
            proxy.fault = lambda request: GO_SILENT if silent in (None, request.watches) else None
            proxy.silence(silent)
            cluster.patch(node("a"), spec={"unschedulable": True})
            await eventually(lambda: STALE in caplog.messages)
            proxy.fault = lambda request: None
            assert not cache.store[Node]["", "a"].spec.unschedulable
            with pytest.raises(StaleViewError):
                await client.request("DELETE", PODS.path(("default", "victim")))
            await client.freshness.wait_until_current()
            assert cache.store[Node]["", "a"].spec.unschedulable

    asyncio.run(scenario())
    assert not proxy.writes()


def test_a_watch_that_always_ends_at_once_is_no_sign_of_life(cluster, proxy, watching, caplog):
    async def scenario():
        # Only of nodes, since the API server adds its own Service at a time of its choosing.
        proxy.rewrite = lambda body: b"" if b'"ADDED"' in body and b'"kind":"Node"' in body else body
        async with watching():
            cluster.add(node("a"))
            await eventually(lambda: STALE in caplog.messages)

    asyncio.run(scenario())
    assert next(each.fields["resource"] for each in caplog.records if each.message == STALE) == "nodes"


def test_a_replay_that_is_cut_short_has_not_caught_up(cluster, proxy, watching):
    events = itertools.count(1)

    async def scenario():
        async with watching() as (client, cache):
            break_watch(proxy, "nodes")
            await eventually(lambda: "nodes" in (client.freshness.why_stale or ""))
            cluster.add(*(node(f"n{index}") for index in range(5)))
            # Each watch brings one event, and then ends.
            proxy.rewrite = lambda line: b"" if b'"ADDED"' in line and next(events) % 2 == 0 else line
            proxy.fault = lambda request: None
            await client.freshness.wait_until_current()
            assert len(cache.store[Node]) == 5

    asyncio.run(scenario())


def test_the_lease_is_kept_although_every_open_connection_goes_silent(cluster, proxy):
    async def scenario():
        async with asyncio.timeout(DEADLINE), connect(proxy.kubeconfig, None, 100) as client:
            elector = LeaderElector(client, "kube-system", "vsched", 9)
            await asyncio.gather(*(elector.read() for _ in range(8)))  # fills the pool
            await elector.acquire()
            before = client.writable_until
            proxy.silence()
            async with background() as tasks:
                tasks.create_task(elector.keep_renewing())
                await eventually(lambda: client.writable_until > before)
            return client.replies["GET", "<error>"]

    assert asyncio.run(scenario()) == 1


def test_run_holds_back_its_queued_decisions_and_is_not_ready(cluster, start, proxy):
    cluster.add(parts.priority_class("high", 10), node("wide", 64, kind="wide"), node("a", 1, kind="small"))
    cluster.add(node("full", 1, kind="full"), pod("victim", nodeName="full"))
    cluster.add(*(pod(f"p{index}", nodeSelector={"kind": "wide"}) for index in range(64)))
    opened = threading.Event()

    def hold(request):
        if request.binds:
            opened.wait(DEADLINE)

    proxy.fault = hold
    replica = start(via=proxy.kubeconfig)
    until(lambda: sum(bool(each.binds) for each in proxy.requests) == 64)
    cluster.add(pod("queued", nodeSelector={"kind": "small"}))
    until(lambda: replica.metric('vsched_bindings{stage="ready"}') == 1)
    break_watch(proxy, "nodes")
    replica.logged(STALE)
    cluster.patch(node("a"), spec={"unschedulable": True})
    cluster.add(pod("urgent", priorityClassName="high", nodeSelector={"kind": "full"}))
    opened.set()
    until(lambda: replica.metric('scheduler_pending_pods{queue="active"}') == 1)
    cluster.bound(65)
    assert replica.page("/readyz") is None
    assert replica.page("/healthz") == "ok"
    assert cluster.condition("victim", "DisruptionTarget") == {}

    proxy.fault = lambda request: None
    replica.logged(CURRENT)
    assert replica.page("/readyz") == "ok"
    assert cluster.host("urgent") == "full"
    cluster.refused("queued", "1 node(s) were unschedulable")
    assert not any(each.binds == "queued" for each in proxy.requests)


@pytest.fixture
def plan(cluster, make_plan):
    cluster.add(node("a"), pod("web", schedulerName="default-scheduler"))
    return make_plan()


def test_bind_does_not_repeat_a_binding_on_a_stale_view(cluster, call, proxy, plan):
    def lose(request):
        if request.binds:
            break_watch(proxy, "nodes")
            return LOSE_REQUEST

    proxy.fault = lose
    done = call("bind", proxy.kubeconfig, plan, "--timeout", 2)
    assert "failed: timed out waiting for a watch" in bind_results(done)["web"]
    assert STALE in done.stderr
    assert len(proxy.writes()) == 1


def test_a_lost_binding_is_not_repeated_once_its_node_is_cordoned(cluster, call, proxy, plan, monkeypatch):
    monkeypatch.setattr("vsched.live.binding.request.WRITE_SECONDS", 0)

    def lose(request):
        if request.binds:
            proxy.cut_watches()
            cluster.patch(node("a"), spec={"unschedulable": True})
            return LOSE_REQUEST

    proxy.fault = lose
    done = call("bind", proxy.kubeconfig, plan)
    assert bind_results(done)["web"].endswith("node a has changed since it was chosen")
    assert len(proxy.writes()) == 1
