"""How StatefulSets and DaemonSets roll out."""

import json

import pytest

import vsched
from tests.engine.builders import node
from tests.whatif.builders import claim_spec, storage_class, volume, workload
from tests.whatif.rollout.parts import changes, ending, nodes, roll, rolling, updated, with_spec

DB = workload("StatefulSet", "db", spec={"replicas": 3})
AGENT = workload("DaemonSet", "agent", "1500m")


@pytest.mark.parametrize(
    ("strategy", "expected", "replaced"),
    [
        ({}, ("Complete", 3, 3, 2), ["db-2", "db-1", "db-0"]),
        (rolling(partition=2), ("Complete", 1, 3, 2), ["db-2"]),
        ({"type": "OnDelete"}, ("Unchanged", 0, 3, 3), []),
    ],
)
def test_a_stateful_set_replaces_its_pods_from_the_last(strategy, expected, replaced):
    found = roll([*nodes(2), DB], updated(DB, updateStrategy=strategy))
    assert ending(found) == expected
    assert found.placements.sort("step")["name"].to_list() == replaced
    assert ("is not tried" in (found.workloads["message"][0] or "")) == bool(strategy)


def test_a_daemon_set_whose_pods_are_all_of_an_earlier_generation_is_still_rolled():
    running = json.loads(vsched.schedule(vsched.load([*nodes(1), AGENT])).resulting.dump())["items"]
    (pod,) = (each for each in running if each["kind"] == "Pod")
    pod["metadata"]["labels"] |= {"controller-revision-hash": "abc", "pod-template-generation": "1"}
    generation = {"resourceVersion": "2", "annotations": {"deprecated.daemonset.template.generation": "3"}}
    for agent, status in ((updated(AGENT, "64"), "Stuck"), (AGENT, "Unchanged")):
        stored = agent | {"metadata": agent["metadata"] | generation}
        assert ending(roll([*nodes(1), pod, stored], agent))[0] == status


def test_a_stateful_set_stops_at_the_first_pod_that_does_not_fit():
    found = roll([*nodes(2), DB], updated(DB, "64"))
    assert ending(found) == ("Stuck", 1, 2, 2)
    assert found.workloads["pod"][0] == "db-2"


@pytest.mark.parametrize(("policy", "made"), [("OrderedReady", 3), ("Parallel", 5)])
def test_a_new_stateful_set_makes_its_pods_in_order(policy, made):
    found = roll(nodes(1), with_spec(DB, replicas=5, podManagementPolicy=policy))
    assert ending(found) == ("Stuck", made, 2, 0)


def test_a_replaced_pod_is_held_to_the_node_of_its_volume():
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec()}]
    db = with_spec(DB, replicas=1, volumeClaimTemplates=claims)
    objects = [node("small", "1"), node("large", "8"), storage_class(), volume("disk", "small"), db]
    assert roll(objects, updated(db)).placements["node"].to_list() == ["small"]
    assert not roll(objects, updated(db, "2")).passes


@pytest.mark.parametrize(("limit", "fewest"), [(1, 3), ("30%", 2)])
def test_a_daemon_set_keeps_to_max_unavailable(limit, fewest):
    found = roll([*nodes(4), AGENT], updated(AGENT, updateStrategy=rolling(maxUnavailable=limit)))
    assert ending(found) == ("Complete", 4, 4, fewest)


def test_a_daemon_set_surges_only_where_both_pods_fit():
    release = updated(AGENT, updateStrategy=rolling(maxSurge=1, maxUnavailable=0))
    assert ending(roll([*nodes(2, "3"), AGENT], release)) == ("Complete", 2, 2, 2)
    found = roll([*nodes(2), AGENT], release)
    assert ending(found) == ("Stuck", 1, 2, 2)
    assert changes(found)[0] == "maxSurge: 0, maxUnavailable: 1"


def test_a_daemon_set_leaves_the_nodes_that_it_no_longer_selects():
    release = workload("DaemonSet", "agent", "1500m", nodeSelector={"kubernetes.io/hostname": "n1"})
    found = roll([*nodes(3), AGENT], release)
    assert found.workloads["status", "desired", "replicas"].row(0) == ("Complete", 1, 1)
