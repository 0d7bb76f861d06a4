"""No device is given twice and nothing is left behind, whichever write fails and whenever vsched dies."""

import contextlib
import http.client
import signal
import threading

import vsched
from bench.proxy import LOSE_REPLY, LOSE_REQUEST, Reply
from tests.live.devices.ledger import consumers
from tests.live.devices.manifests import (
    FROM_TEMPLATE,
    allocated,
    claimant,
    gpu_node,
    resource_claim,
    template,
    using,
)
from tests.live.harness import DEADLINE, pod, until
from tests.live.podgroups import PLUGINS, member
from vsched.framework import Plugin
from vsched.framework.plugin import Wait
from vsched.synthetic import parts


def step_of(request):
    """Return which of a pod's three writes a request is, if any."""
    if request.binds:
        return "binding"
    if request.method == "PATCH" and "/resourceclaims/" in request.path:
        return (
            "allocation"
            if b'"allocation"' in request.body
            else b"delete-protection" in request.body and "finalizer"
        )
    return None


class Hold:
    """A fault that holds the first request of each of these steps, for the claim or the pod with its name."""

    def __init__(self, **steps):
        self.steps = steps
        self.held = {}
        self.released = threading.Event()

    def __call__(self, request):
        name = request.path.split("/")[-2 if request.path.endswith(("/status", "/binding")) else -1]
        if name in self.steps and step_of(request) == self.steps[name] and name not in self.held:
            self.held[name] = request
            self.released.wait(DEADLINE)
            return LOSE_REQUEST
        return None

    def wait(self):
        until(lambda: self.held.keys() == self.steps.keys())


def arrives(proxy, request):
    """Send a claim's patch that was held up, and return the status of the answer."""
    headers = {"Content-Type": "application/json-patch+json"}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.server_port)) as connection:
        connection.request("PATCH", request.path, request.body, headers)
        return connection.getresponse().status


def test_a_leader_is_killed_at_each_step_and_its_last_write_arrives_late(cluster, ledger, start, proxy):
    names = "finalizer", "allocation", "binding"
    cluster.add(parts.priority_class("high", 10), *gpu_node("a", 3))
    cluster.add(*(each for name in names for each in claimant(name)))
    hold = proxy.fault = Hold(**{name: name for name in names})
    flags = "--leader-elect", "--lease-seconds", 5
    leader = start(*flags, via=proxy.kubeconfig)
    hold.wait()
    standby = start(*flags)
    standby.logged("waiting for the lease")
    cluster.add(
        *claimant("rival-0", priorityClassName="high"), *claimant("rival-1", priorityClassName="high")
    )
    leader.kill()
    hold.released.set()
    assert cluster.bound(3).keys() == {"binding", "rival-0", "rival-1"}
    assert arrives(proxy, hold.held["allocation"]) == 409
    assert ledger.held().keys() == {"binding", "rival-0", "rival-1"}


def test_a_backlog_is_finished_after_a_kill_and_after_sigterm(cluster, ledger, controller, start, schedule):
    cluster.add(template(), *(each for name in "abcd" for each in gpu_node(name, 10)))
    for first, ending in ((0, signal.SIGKILL), (20, signal.SIGTERM)):
        cluster.add(*(pod(f"p{first + index}", **FROM_TEMPLATE) for index in range(20)))
        replica = start("--qps", 30)
        cluster.bound(first + 5)
        replica.process.send_signal(ending)
        replica.process.wait(DEADLINE)
    assert replica.process.returncode == 0
    schedule()
    cluster.bound(40)
    assert len(ledger.held()) == 40


def test_each_write_loses_its_request_or_its_reply_or_is_refused(cluster, ledger, schedule, proxy):
    faults = {
        (f"{step}-{index}", step): fault
        for step in ("finalizer", "allocation", "binding")
        for index, fault in enumerate((LOSE_REQUEST, LOSE_REPLY, Reply(403), Reply(409), Reply(504)))
    }

    def fail_once(request):
        name = request.path.removesuffix("/status").removesuffix("/binding").rpartition("/")[2]
        return faults.pop((name, step_of(request)), None)

    cluster.add(*gpu_node("a", 15), *(each for name, _ in faults for each in claimant(name)))
    proxy.fault = fail_once
    scheduler = schedule()
    cluster.bound(15)
    assert not faults
    until(lambda: not scheduler.cache.claims.assumed)


def test_a_device_is_held_while_its_write_is_in_doubt(cluster, ledger, schedule, proxy):
    lost = []

    def lose_all_from_the_allocation_on(request):
        if "/resourceclaims/doubtful" in request.path and (lost or step_of(request) == "allocation"):
            lost.append(request)
            return Reply(504)
        return None

    cluster.add(*gpu_node("a", 1), *claimant("doubtful"))
    proxy.fault = lose_all_from_the_allocation_on
    schedule()
    cluster.refused("doubtful", 'running PreBind plugin "DynamicResources"')
    cluster.api.delete(pod("doubtful"))
    cluster.add(*claimant("rival"))
    cluster.refused("rival", "cannot allocate all claims")
    proxy.fault = lambda request: None
    cluster.host("rival")
    assert arrives(proxy, lost[0]) == 409


def test_after_a_refused_binding_the_allocation_stays_without_the_pod(cluster, ledger, schedule, proxy):
    cluster.add(*gpu_node("a", 1), *claimant("user"))
    proxy.fault = lambda request: Reply(403, {"message": "denied"}) if request.binds else None
    schedule()
    cluster.refused("user", "denied")
    until(lambda: not consumers(ledger.claims()["user"]))
    assert ledger.held() == {"user": ["a/gpu-0"]}
    proxy.fault = lambda request: None
    assert cluster.host("user") == "a"


def test_the_first_claim_is_cleared_if_the_second_is_refused(cluster, ledger, schedule, proxy):
    cluster.add(*gpu_node("a", 2), resource_claim("first"), resource_claim("second"))
    cluster.add(pod("user", **using("first", "second")))
    proxy.fault = lambda request: Reply(422) if request.path.endswith("/second/status") else None
    schedule()
    cluster.refused("user", "add allocation and reservation to claim default/second: ")
    cluster.api.delete(pod("user"))
    ledger.wait_until_clear("first")
    ledger.wait_until_clear("second")


class Waits(Plugin):
    """Keeps each pod whose name ends in "slow" waiting for a permit."""

    def permit(self, pod, node):
        return Wait(DEADLINE) if pod.name.endswith("slow") else None

    def end_waits(self, allow):
        for each in until(self.waiting_pods):
            self.allow(each) if allow else self.reject(each, "no")


def test_a_gang_that_cannot_start_gives_back_its_devices(cluster, ledger, groups, schedule):
    groups.serve(PLUGINS)
    groups.put(PLUGINS, "g", 2)
    cluster.add(*gpu_node("a", 2), resource_claim("quick"), resource_claim("slow"))
    cluster.add(member("g-quick", **using("quick")), member("g-slow", **using("slow")))
    waits = Waits()
    schedule(vsched.load_config({}).with_plugins(waits))
    until(lambda: "quick" in ledger.held())
    groups.put(PLUGINS, "g", 3)
    ledger.wait_until_clear("quick")
    groups.put(PLUGINS, "g", 2)
    until(lambda: "quick" in ledger.held())
    waits.end_waits(allow=True)
    cluster.bound(2)


def test_a_pod_that_waits_for_a_permit_yields_a_device_that_another_process_takes(cluster, ledger, schedule):
    cluster.add(*gpu_node("a", 2), *claimant("slow"))
    waits = Waits()
    scheduler = schedule(vsched.load_config({}).with_plugins(waits))
    first = until(lambda: scheduler.cache.assumed_pods.get(("default", "slow")))
    cluster.add(allocated(resource_claim("foreign"), "a"))
    until(lambda: scheduler.cache.assumed_pods.get(first.key) not in (None, first))
    waits.end_waits(allow=True)
    cluster.host("slow")
    assert ledger.held()["slow"] == ["a/gpu-1"]
