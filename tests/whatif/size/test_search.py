"""`size`, held against adding nodes to the input and scheduling it afresh."""

import random

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import ZONE, apart, deployment, owned, spread, workload, zoned

LOGS = workload("DaemonSet", "logs", "500m", priorityClassName="system-node-critical")
FULL = [zoned(f"{zone}1", zone, "1") for zone in "abc"]


def schedule_with(objects, added, cpu="4"):
    """Add the nodes to the input, and schedule it afresh."""
    nodes = [zoned(name, zone, cpu) if zone else node(name, cpu) for name, zone in added]
    return vsched.schedule(load([*objects, *nodes]))


def count(found):
    return found.types["nodes"].item()


@pytest.mark.parametrize("seed", range(8))
def test_it_agrees_with_adding_nodes_one_at_a_time(seed):
    rng = random.Random(seed)
    objects = [node("old", "2"), LOGS]
    for app in ("a", "b", "c", "d"):
        rules = rng.choice([{}, {}, {"affinity": apart(app)}])
        objects.append(deployment(app, rng.randint(2, 9), f"{rng.randint(2, 25)}00m", **rules))
    found = vsched.size(load(objects), types=node("m"))
    added = found.added["node", "zone"].rows()
    results = [schedule_with(objects, added[:n]) for n in range(len(added) + 1)]
    assert [each.summary.unschedulable == 0 for each in results] == [False] * len(added) + [True]
    own = found.outcomes["m"].placements["name", "node"].rows()
    assert set(own) <= set(results[-1].placements["name", "node"].rows())
    assert found.types["daemon_pods", "unplaced", "exhaustive"].row(0) == (len(added), 0, True)


def test_daemon_sets_take_their_share():
    backlog = deployment("web", 12)
    assert count(vsched.size(load([backlog]), types=node("m"))) == 3
    assert count(vsched.size(load([backlog, LOGS]), types=node("m"))) == 4
    elsewhere = workload("DaemonSet", "driver", "500m", nodeSelector={"gpu": "yes"})
    assert count(vsched.size(load([backlog, elsewhere]), types=node("m"))) == 3


@pytest.mark.parametrize("options", [{"like": "n1"}, {"types": node("m")}])
def test_daemon_sets_that_are_known_only_from_their_pods(options):
    objects = [node("n1"), owned("logs-x", kind="DaemonSet", on="n1"), deployment("web", 15)]
    found = vsched.size(load(objects), **options)
    assert found.types["nodes", "daemon_pods"].row(0) == (4, 4)


def test_a_node_like_another_has_its_kind_but_not_its_state():
    taints = [
        {"key": "gpu", "effect": "NoSchedule"},
        {"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"},
    ]
    model = node("g1", labels={"pool": "gpu"}, taints=taints, unschedulable=True)
    rules = {"nodeSelector": {"pool": "gpu"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]}
    objects = [model, deployment("train", 3, affinity=apart("train"), **rules), pod("web")]
    found = vsched.size(load(objects), like="g1")
    assert (count(found), found.unplaced["name"].to_list()) == (3, ["web"])


def test_nodes_go_round_the_zones():
    objects = [*FULL, deployment("web", 6, "2", topologySpreadConstraints=spread("web"))]
    added = vsched.size(load(objects), types=node("m")).added["node", "zone"].rows()
    assert [zone for _, zone in added] == ["a", "b", "c"]
    assert [schedule_with(objects, own).summary.unschedulable > 0 for own in (added, added[:-1])] == [
        False,
        True,
    ]


def test_zones_that_no_pod_needs_get_no_nodes():
    objects = [*FULL, deployment("web", 6, "2", nodeSelector={ZONE: "c"})]
    added = vsched.size(load(objects), types=node("m")).added["node", "zone"].rows()
    assert [zone for _, zone in added] == ["c"] * 3
    assert schedule_with(objects, added).summary.unschedulable == 0


def test_zones_can_be_given():
    objects = [deployment("web", 3, affinity=apart("web", ZONE))]
    assert vsched.size(load(objects), types=zoned("m", "a")).types["nodes", "unplaced"].row(0) == (1, 2)
    found = vsched.size(load(objects), types=zoned("m", "a"), zones=["x", "y", "z"])
    assert found.added["zone"].to_list() == ["x", "y", "z"]


def test_types_are_ranked_by_what_they_place_and_then_by_cost():
    types = [node("tiny", "1"), node("large", "16", "64Gi"), node("small")]
    prices = {"tiny": 0.01, "small": 1, "large": 3.5}
    found = vsched.size(load([deployment("web", 10, "2")]), types=types, prices=prices)
    assert found.types["type", "nodes", "cost", "unplaced"].rows() == [
        ("small", 5, 5, 0),
        ("large", 2, 7, 0),
        ("tiny", 0, 0, 10),
    ]


def test_pods_that_no_number_helps_are_named():
    objects = [deployment("web", 8), pod("huge", "99"), pod("held", schedulingGates=[{"name": "x"}])]
    found = vsched.size(load(objects), types=node("m"))
    assert found.types["nodes", "limit_reached"].row(0) == (2, False)
    assert found.unplaced["name", "status"].rows() == [("huge", "Unschedulable"), ("held", "Gated")]


def test_the_limit():
    found = vsched.size(load([deployment("web", 40)]), types=node("m"), limit=3)
    assert found.types["nodes", "unplaced", "limit_reached"].row(0) == (3, 28, True)


def test_it_adds_a_node_rather_than_preempt():
    objects = [node("n1"), pod("low", "4", on="n1"), pod("high", "4", priority=9)]
    assert vsched.size(load(objects), like="n1").types["nodes", "preempted"].row(0) == (1, 0)


def test_a_backlog_that_fits_needs_none():
    assert count(vsched.size(load([node("n1"), pod("web")]), like="n1")) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no type of node"),
        ({"like": "n9"}, "no node named n9"),
        ({"like": "n1", "types": node("n1")}, "two types"),
        ({"types": {"kind": "Node", "metadata": {"name": "m"}}}, "status.allocatable: missing"),
        ({"types": node("m", "lots")}, "not a quantity"),
        ({"types": node("m", "1e30")}, "node type m: status.allocatable.cpu: too large"),
        ({"like": "n1", "prices": {"m": 1}}, "the types are n1"),
        ({"like": "n1", "prices": {"n1": float("nan")}}, "must be a number"),
    ],
)
def test_bad_questions(options, message):
    with pytest.raises(vsched.InputError, match=message):
        vsched.size(load([node("n1"), pod("big", "5")]), **options)
