"""PodGroups in `vsched run`, `vsched snapshot` and `vsched bind`."""

import json

from tests.live.harness import bind_results, claim, mounting, node, pod, storage_class, until
from tests.live.podgroups import PLUGINS, VOLCANO, member
from vsched.objects.storage import SELECTED_NODE
from vsched.synthetic import parts


def test_gangs_are_bound_whole_or_not_at_all(cluster, groups, start):
    cluster.add(node("a", 3), member("g-0"), member("g-1"), parts.priority_class("high", 10))
    groups.serve(VOLCANO)
    replica = start()
    cluster.refused("g-0", "PodGroup default/g not found")
    groups.serve(PLUGINS)
    groups.put(PLUGINS, "g", 4)
    cluster.refused("g-0", "needs 4 members, and 2 would fit")
    cluster.add(member("g-2"), member("g-3"))
    cluster.refused("g-3", "needs 4 members, and 3 would fit")
    groups.put(PLUGINS, "g", 3, minResources={"cpu": "many"})
    assert "spec.minResources" in replica.logged("cannot read an object", kind="PodGroup")["error"]
    groups.put(PLUGINS, "g", 3, networkTopology={"mode": "hard"})
    cluster.refused("g-3", "its PodGroup has networkTopology")
    assert cluster.hosts() == {}
    groups.put(PLUGINS, "g", 3)
    (surplus,) = {f"g-{index}" for index in range(4)} - cluster.bound(3).keys()
    cluster.api.delete(member(surplus))  # or it would take room on one of the nodes to come

    # One member has room at once, and the other only when its victim has left.
    pool = {"nodeSelector": {"pool": "urgent"}, "priorityClassName": "high"}
    old = pod("old", 2, nodeName="b", terminationGracePeriodSeconds=600)
    cluster.add(node("b", 4, pool="urgent"), old, *(member(f"v-{i}", 2, VOLCANO, **pool) for i in (0, 1)))
    groups.put(VOLCANO, "v", 2)
    until(lambda: all(cluster.pods()[f"v-{i}"]["status"].get("nominatedNodeName") for i in (0, 1)))
    until(lambda: "deletionTimestamp" in cluster.get(old)["metadata"])
    assert not {"v-0", "v-1"} & cluster.hosts().keys()
    cluster.api.delete(old)
    assert (cluster.host("v-0"), cluster.host("v-1")) == ("b", "b")

    # One member waits for its volume, and then loses it.
    data = claim("data", "made")
    cluster.add(node("c", 2), storage_class("made", "disks.example"), data)
    groups.put(PLUGINS, "s", 2)
    cluster.add(member("s-0"), member("s-1", volumes=mounting("data")))
    until(lambda: cluster.get(data)["metadata"].get("annotations", {}).get(SELECTED_NODE))
    cluster.api.delete(member("s-1"))
    assert "needs 2 members, and has room for 1" in replica.logged("cannot bind", pod="default/s-0")["error"]
    cluster.add(pod("single", 2))
    assert cluster.host("single") == "c"
    assert "s-0" not in cluster.hosts()


def test_a_plan_is_not_applied_to_part_of_a_gang(cluster, groups, call, kubeconfig, make_plan):
    groups.serve(VOLCANO)
    cluster.add(*(node(name, 1) for name in ("stale-0", "stale-1", "whole-0", "whole-1", "whole-2")))
    for name in ("stale-0", "stale-1", "whole-0", "whole-1", "whole-2"):
        spec = {"schedulerName": "default-scheduler", "nodeSelector": {parts.HOSTNAME: name}}
        cluster.add(member(name, 1, VOLCANO, **spec))
    for gang in ("stale", "whole"):
        groups.put(VOLCANO, gang, 2)
    groups.put(VOLCANO, "short", 2)
    cluster.add(member("short-0", 0, VOLCANO, schedulerName="default-scheduler"))
    plan = make_plan()
    (short,) = (each for each in json.loads(plan.read_text())["pods"] if each["name"] == "short-0")
    assert "needs 2 members, and 1 would fit" in short["message"]
    cluster.add(pod("first", nodeName="stale-1"), pod("second", nodeName="whole-2"))
    assert bind_results(call("bind", kubeconfig, plan)) == {
        "stale-0": "stale-0: skipped: PodGroup default/stale needs 2 members, and has room for 1",
        "stale-1": "stale-1: skipped: Insufficient cpu",
        "whole-0": "whole-0: bound",
        "whole-1": "whole-1: bound",
        "whole-2": "whole-2: skipped: Insufficient cpu",
    }
    assert cluster.hosts().keys() == {"first", "second", "whole-0", "whole-1"}
