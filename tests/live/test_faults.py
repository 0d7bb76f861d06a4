"""`vsched run` when things fail. Most backlogs fill their nodes exactly, so lost or doubled room shows."""

import re
import signal
import threading
import time
from collections import Counter

from bench.proxy import LOSE_REPLY, LOSE_REQUEST, Reply
from tests.live.conftest import LEASE
from tests.live.harness import DEADLINE, node, pod, until
from vsched.synthetic import parts


class Gate:
    """A fault that holds bindings in the proxy, after letting some through."""

    def __init__(self, passing=0):
        self.passing = threading.Semaphore(passing)
        self.held = []  # the names of the pods
        self.opened = threading.Event()

    def __call__(self, request):
        if request.binds and not self.opened.is_set() and not self.passing.acquire(blocking=False):
            self.held.append(request.binds)
            self.opened.wait(DEADLINE)


def test_kill_in_the_middle_of_a_backlog(cluster, start, proxy):
    cluster.exact_fit(10, 15)
    gate = Gate(passing=40)
    proxy.fault = lambda request: gate(request) or (LOSE_REQUEST if gate.opened.is_set() else None)
    first = start(via=proxy.kubeconfig)
    cluster.bound(40)
    first.kill()
    gate.opened.set()
    assert len(cluster.hosts()) == 40
    start()
    cluster.assert_filled(10, 15)


def test_sigterm_finishes_the_bindings_in_flight_and_frees_the_lease(cluster, start, proxy):
    cluster.exact_fit(10, 10)
    gate = proxy.fault = Gate()
    replica = start("--leader-elect", "--lease-seconds", 600, via=proxy.kubeconfig)
    until(lambda: gate.held)
    replica.process.terminate()
    replica.logged("stopping")
    assert replica.process.poll() is None
    gate.opened.set()
    assert replica.process.wait(DEADLINE) == 0
    assert set(gate.held) <= cluster.hosts().keys()
    assert len(cluster.hosts()) < 100
    assert not cluster.api.request("GET", LEASE)["spec"].get("holderIdentity")


def test_the_api_server_restarts(cluster, start):
    cluster.exact_fit(10, 15)
    replica = start("--qps", 30)
    cluster.bound(1)
    cluster.plane.restart_apiserver()
    cluster.assert_filled(10, 15)
    cluster.add(node("new"), pod("later"))
    assert cluster.host("later") == "new"
    assert replica.records("the watch broke")


def test_a_watch_is_cut_and_then_expires(cluster, start, proxy):
    cluster.add(node("a", 2), pod("leaving", nodeName="a"), pod("first"))
    start(via=proxy.kubeconfig)
    cluster.host("first")

    def lists():
        return sum(
            each.path.startswith("/api/v1/pods?") and "limit=500" in each.path for each in proxy.requests
        )

    before = lists()
    proxy.cut_watches()
    cluster.add(pod("second"))
    cluster.refused("second", "Insufficient cpu")
    assert lists() == before

    # The deletion is in no watch, so only a list can show it.
    expired = Reply(200, {"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}})
    proxy.fault = lambda request: expired if request.watches_pods else None
    proxy.cut_watches()
    until(lambda: lists() > before)
    cluster.api.delete(pod("leaving"))
    before = lists()
    until(lambda: lists() > before)
    proxy.fault = lambda request: None
    assert cluster.host("second") == "a"
    cluster.add(pod("third"))
    cluster.refused("third", "Insufficient cpu")


def test_lost_and_refused_bindings(cluster, start, proxy):
    cluster.exact_fit(4, 7)
    faults = LOSE_REPLY, LOSE_REQUEST, Reply(500), Reply(504), Reply(404), Reply(409), Reply(403)
    waiting = {f"p{index}": faults[index % len(faults)] for index in range(28)}
    # Like a server that has just started, the proxy at first forbids reading the pod of the lost reply.
    waiting["/api/v1/namespaces/default/pods/p0"] = Reply(403)
    proxy.fault = lambda request: waiting.pop(request.binds or request.path, None)
    replica = start(via=proxy.kubeconfig)
    cluster.assert_filled(4, 7)
    until(
        lambda: replica.metric('scheduler_schedule_attempts_total{profile="vsched",result="scheduled"}') == 28
    )
    sent = Counter(each.binds for each in proxy.requests)
    assert [sent[f"p{index}"] for index in range(7)] == [1, 2, 2, 2, 2, 2, 2]
    released = {each["pod"] for each in replica.records("cannot bind")}
    assert [index for index in range(7) if f"default/p{index}" in released] == [2, 4, 5, 6]


def test_room_is_held_while_a_binding_is_in_doubt_and_freed_when_it_fails(cluster, start, proxy):
    cluster.add(node("a", 1), pod("doubtful"))
    proxy.fault = lambda request: LOSE_REQUEST if request.binds == "doubtful" else None
    replica = start(via=proxy.kubeconfig)
    replica.logged("a binding got no answer")
    cluster.add(pod("rival"))
    cluster.refused("rival", "Insufficient cpu")
    proxy.fault = lambda request: Reply(403, {"message": "denied"}) if request.binds == "doubtful" else None
    cluster.host("rival")
    assert cluster.hosts() == {"rival": "a"}


def test_retry_after_is_honoured(cluster, start, proxy):
    cluster.add(node("a"), pod("only"))
    times = []

    def throttle(request):
        if request.binds:
            times.append(time.monotonic())
        return Reply(429, headers={"Retry-After": "2"}) if request.binds and len(times) == 1 else None

    proxy.fault = throttle
    replica = start(via=proxy.kubeconfig)
    cluster.host("only")
    assert times[1] - times[0] >= 2
    assert not replica.records("cannot bind")


def test_a_pod_is_made_again_under_the_same_name(cluster, start, proxy):
    cluster.add(node("a", 1), node("b", 1, wanted="yes"), pod("twin"))
    gate = proxy.fault = Gate()
    start(via=proxy.kubeconfig)
    until(lambda: gate.held)
    cluster.api.delete(pod("twin"))
    cluster.add(pod("twin", nodeSelector={"wanted": "yes"}))
    until(lambda: len(gate.held) == 2)
    gate.opened.set()
    cluster.add(pod("other"))
    assert cluster.bound(2) == {"twin": "b", "other": "a"}


def test_a_node_is_removed_in_the_middle_of_a_batch(cluster, start, proxy):
    cluster.add(*(node(f"n{index}", 60) for index in range(3)), *(pod(f"p{index}") for index in range(120)))
    gate = proxy.fault = Gate()
    replica = start(via=proxy.kubeconfig)
    until(lambda: len(gate.held) == 64)
    cluster.api.request("DELETE", "/api/v1/nodes/n2")
    until(lambda: replica.metric('scheduler_cache_size{type="nodes"}') == 2)
    gate.opened.set()
    hosts = cluster.bound(120)
    # Those already sent are the pod garbage collector's to deal with, as under kube-scheduler.
    assert {name for name, host in hosts.items() if host == "n2"} <= set(gate.held)
    assert max(Counter(hosts.values()).values()) <= 60


def test_an_unsent_binding_gives_way_to_a_preemptor_and_to_another_scheduler(cluster, start, proxy):
    cluster.add(parts.priority_class("high", 10), node("wide", 64, kind="wide"), node("a", 1), node("b", 1))
    cluster.add(*(pod(f"p{index:02}", nodeSelector={"kind": "wide"}) for index in range(64)))
    gate = proxy.fault = Gate()
    replica = start(via=proxy.kubeconfig)
    until(lambda: len(gate.held) == 64)
    cluster.add(pod("unsent-0"), pod("unsent-1"))
    until(lambda: replica.metric('vsched_bindings{stage="ready"}') == 2)
    cluster.add(pod("urgent", priorityClassName="high", nodeSelector={parts.HOSTNAME: "a"}))
    cluster.add(pod("foreign", nodeName="b"))
    for name in ("unsent-0", "unsent-1"):
        cluster.refused(name, "3 Insufficient cpu")
    gate.opened.set()
    assert cluster.bound(66)["urgent"] == "a"
    assert cluster.pods().keys() - cluster.hosts().keys() == {"unsent-0", "unsent-1"}


def test_an_eviction_that_fails_is_tried_again(cluster, start, proxy):
    cluster.add(parts.priority_class("high", 10), node("a", 1), pod("old", nodeName="a"))
    cluster.add(pod("urgent", priorityClassName="high"))
    uid = cluster.pods()["old"]["metadata"]["uid"]
    proxy.fault = lambda request: Reply(500) if request.method == "DELETE" else None
    replica = start(via=proxy.kubeconfig)
    replica.logged("cannot preempt")
    assert cluster.hosts() == {"old": "a"}
    proxy.fault = lambda request: None
    cluster.host("urgent")
    assert cluster.hosts() == {"urgent": "a"}
    deletions = [each.body.decode() for each in proxy.requests if each.method == "DELETE"]
    assert all(f'"preconditions":{{"uid":"{uid}"}}' in body for body in deletions)


def test_a_victim_that_was_made_again_is_left_alone(cluster, start, proxy):
    cluster.add(parts.priority_class("high", 10), node("a", 1), pod("old", nodeName="a"))
    cluster.add(pod("urgent", priorityClassName="high"))
    reborn = threading.Event()

    def hold(request):
        if request.path.endswith("/old/status"):
            reborn.wait(DEADLINE)

    proxy.fault = hold
    replica = start(via=proxy.kubeconfig)
    until(lambda: any(each.path.endswith("/old/status") for each in proxy.requests))
    cluster.api.delete(pod("old"))
    cluster.add(pod("old", 0, nodeName="a"))
    reborn.set()
    cluster.host("urgent")
    until(lambda: re.search(r'code="(409|422)".*"PATCH"', replica.page("/metrics")))
    assert cluster.hosts() == {"old": "a", "urgent": "a"}
    assert cluster.condition("old", "DisruptionTarget") == {}
    assert not replica.records("cannot preempt")


def test_events_and_conditions_hold_up_no_binding(cluster, start, proxy):
    cluster.add(*(pod(f"vast-{index}", 999) for index in range(20)))
    cluster.exact_fit(2, 20)
    answered = threading.Event()

    def hang(request):
        if request.method != "GET" and not request.binds:
            answered.wait(2 * DEADLINE)

    proxy.fault = hang
    start(via=proxy.kubeconfig)
    cluster.assert_filled(2, 20)
    cluster.add(node("new"), pod("later"))
    assert cluster.host("later") == "new"
    answered.set()
    assert cluster.event("later", "Scheduled")


def test_a_standby_takes_over_from_a_frozen_leader_which_then_stops_writing(cluster, start, proxy):
    def writes():
        return sum(each.path != LEASE for each in proxy.writes())

    cluster.exact_fit(10, 10)
    leader = start("--leader-elect", "--qps", 2, "--lease-seconds", 6, via=proxy.kubeconfig)
    leader.logged("leading")
    standby = start("--leader-elect")
    standby.logged("waiting for the lease")
    until(lambda: standby.page("/readyz") == "ok")
    cluster.bound(4)
    leader.process.send_signal(signal.SIGSTOP)
    standby.logged("leading")
    written = writes()
    leader.process.send_signal(signal.SIGCONT)
    assert leader.process.wait(DEADLINE) == 1
    assert "lost the lease" in leader.logged("stopped")["error"]
    cluster.assert_filled(10, 10)
    # It may have been frozen between deciding to send one request and sending it.
    assert writes() <= written + 1
    assert standby.metric('leader_election_master_status{name="vsched"}') == 1
