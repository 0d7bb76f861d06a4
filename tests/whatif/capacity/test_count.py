"""`capacity`, held against scheduling that many copies and one more."""

from collections import Counter

import pytest

import vsched
from tests.engine.builders import load, node, plugin_args, pod, profiles
from tests.whatif.builders import (
    apart,
    claim_spec,
    deployment,
    spread,
    storage_class,
    volume,
    workload,
    zoned,
)

CLUSTER = [
    zoned("a1", "a", "8", "32Gi"),
    zoned("a2", "a", "4", "8Gi"),
    zoned("b1", "b", "3", "16Gi"),
    zoned("c1", "c", "64", "64Gi", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
    pod("old", "2", on="a1"),
    pod("waiting", "1", "4Gi", priority=100),
    storage_class(),
    *(volume(f"pv-{at}", host) for at, host in enumerate(["a1", "a1", "b1"])),
]
PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}
CLAIMS = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}]}
PACKING = plugin_args("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"})


@pytest.mark.parametrize("config", [None, PACKING])
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda n: deployment("web", n, "700m"), "3 Insufficient cpu"),
        (lambda n: deployment("web", n, "10m", "10Mi"), "3 Too many pods"),
        (lambda n: deployment("web", n, affinity=apart("web")), "3 node(s) didn't match pod anti-affinity"),
        (lambda n: deployment("web", n, container=PORT), "didn't have free ports"),
        (lambda n: deployment("web", n, topologySpreadConstraints=spread("web")), "topology spread"),
        (
            lambda n: workload("StatefulSet", "db", spec={"replicas": n, **CLAIMS}),
            "persistent volumes to bind",
        ),
    ],
)
def test_it_agrees_with_scheduling_so_many_and_one_more(make, reason, config):
    found = vsched.capacity(load(CLUSTER), profiles(config), pod=make(3))
    enough, too_many = (
        vsched.schedule(load([*CLUSTER, make(found.copies + more)]), profiles(config)) for more in (0, 1)
    )
    assert (enough.summary.unschedulable, too_many.summary.unschedulable) == (0, 1)
    assert dict(found.hosts["node", "pods"].rows()) == Counter(enough.placements["node"][1:])
    (message,) = found.next["message"]
    assert reason in message
    assert too_many.placements["message"][-1].startswith(f"{message} preemption:")
    assert not found.limit_reached


@pytest.mark.parametrize("priority", [0, 7])
def test_a_mix_is_counted_in_whole_sets(priority):
    def sets(count):
        own = [("api", "300m", 0), ("api", "300m", 0), ("db", "1500m", priority)]
        return [pod(f"{app}-{at}", cpu, priority=rank) for at, (app, cpu, rank) in enumerate(own * count)]

    mix = [deployment("api", 2, "300m"), pod("db", "1500m", priority=priority)]
    found = vsched.capacity(load(CLUSTER), pod=mix)
    failed = [vsched.schedule(load(CLUSTER + sets(found.copies + more))).summary for more in (0, 1)]
    assert [each.unschedulable + each.preempted > 0 for each in failed] == [False, True]
    assert Counter(found.placements["template"]) == {
        "Deployment default/api": 2 * found.copies,
        "Pod default/db": found.copies,
    }


def test_a_pod_from_the_cluster_is_copied_without_its_node_and_preempts_nobody():
    running = pod("web", "1", on="n1", priority=1000)
    found = vsched.capacity(load([node("n1"), node("n2"), running, pod("low", "3", on="n1")]), pod=running)
    assert (found.copies, found.hosts["node"].to_list(), found.summary.preempted) == (4, ["n2"], 0)


@pytest.mark.parametrize(
    ("template", "status", "message"),
    [
        (pod("huge", "999"), "Unschedulable", "Insufficient cpu"),
        (pod("far", nodeSelector={"pool": "none"}), "Unschedulable", "node affinity/selector"),
        (pod("other", schedulerName="volcano"), "OtherScheduler", "volcano"),
        (pod("odd", priorityClassName="absent"), "Rejected", "no PriorityClass"),
    ],
)
def test_a_pod_that_never_fits(template, status, message):
    found = vsched.capacity(load(CLUSTER), pod=template)
    assert (found.copies, found.next["status"].to_list()) == (0, [status])
    assert message in found.next["message"][0]


def test_no_nodes():
    assert (
        vsched.capacity(load([]), pod=pod("web")).next["message"][0] == "no nodes available to schedule pods"
    )


def test_a_pod_that_always_fits_stops_at_the_limit(monkeypatch):
    endless = profiles(
        {"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "NodeResourcesFit"}]}}}]}
    )
    assert vsched.capacity(load(CLUSTER), endless, pod=pod("web"), limit=700).copies == 700
    monkeypatch.setattr("vsched.whatif.capacity.count.MOST_PODS", 3000)
    found = vsched.capacity(load(CLUSTER), endless, pod=pod("web"))
    assert (found.copies, found.limit_reached, len(found.next)) == (3000, True, 0)


def test_excluded_nodes():
    found = vsched.capacity(load([node("n1"), node("n2", "2")]), pod=pod("web"), exclude_nodes="n1")
    assert found.hosts["node", "pods"].rows() == [("n2", 2)]
    assert found.next["message"][0].startswith("0/1 nodes")


def test_a_release_brings_its_priority_class():
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}}
    assert vsched.capacity(load([node("n1")]), pod=[high, pod("web", priorityClassName="high")]).copies == 4


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "nothing to copy"),
        (workload("DaemonSet", "logs"), "one pod a node"),
        ([pod("web"), node("n9")], "Node n9: belongs with the cluster's files"),
        (pod("web", "lots"), "Pod default/web: spec.containers.*not a quantity"),
        ("absent.yaml", "absent.yaml"),
    ],
)
def test_bad_templates(given, message):
    with pytest.raises(vsched.InputError, match=message):
        vsched.capacity(load(CLUSTER), pod=given)
