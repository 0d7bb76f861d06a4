"""Plugins and extenders in `vsched run` and `vsched bind`."""

import json
import os
from pathlib import Path

import pytest

from tests.framework.server import offered, serving
from tests.live.harness import (
    DEADLINE,
    bind_results,
    claim,
    mounting,
    node,
    pod,
    storage_class,
    until,
    volume,
)
from tests.live.podgroups import PLUGINS, member
from vsched.synthetic import parts

DECIDING = ["PreFilter", "Filter", "PreScore", "Score", "NormalizeScore", "Reserve", "Permit"]
WHOLE = [*DECIDING, "PreBind", "Bind", "PostBind"]
DEVICE = "example.com/device"


@pytest.fixture
def extender(cluster):
    """Serve an extender that passes only node a, and that binds pods."""

    def answer(verb, asked):
        if verb == "filter":
            return {"NodeNames": list({"a"} & set(offered(asked))), "FailedNodes": {"b": "no device"}}
        name = asked["PodName"]
        binding = {"metadata": {"name": name, "uid": asked["PodUID"]}, "target": {"name": asked["Node"]}}
        cluster.api.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)
        return {}

    with serving(answer) as server:
        yield server


def write_config(folder, **fields):
    head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (folder / "config.json").write_text(json.dumps(head | fields))
    return folder / "config.json"


@pytest.fixture
def config(extender, tmp_path, monkeypatch):
    """Install the Recorder plugin, and write a configuration that has it and the extender."""
    package = tmp_path / "site" / "recorder-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: recorder\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[vsched.plugins]\nRecorder = tests.live.recorder:Recorder\n")
    monkeypatch.syspath_prepend(package.parent)
    for folder in (package.parent, Path(__file__).parents[2]):
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    profile = {
        "plugins": {
            "multiPoint": {"enabled": [{"name": "Recorder", "weight": 100}]},
            "queueSort": {"disabled": [{"name": "PrioritySort"}]},
            "bind": {"enabled": [{"name": "Recorder"}, {"name": "DefaultBinder"}]},
        },
        "pluginConfig": [{"name": "Recorder", "args": {"folder": str(tmp_path)}}],
    }
    served = {
        "urlPrefix": extender.url,
        "filterVerb": "filter",
        "bindVerb": "bind",
        "nodeCacheCapable": True,
        "managedResources": [{"name": DEVICE, "ignoredByScheduler": True}],
    }
    return write_config(tmp_path, profiles=[profile], extenders=[served])


@pytest.fixture
def calls(tmp_path):
    (tmp_path / "calls").touch()

    def calls(name, last=None):
        """Return the extension points called for a pod. Given `last`, wait for it and end there."""

        def read():
            lines = map(str.split, (tmp_path / "calls").read_text().splitlines())
            return [point for each, point in lines if each == name]

        if last is None:
            return read()
        until(lambda: last in read(), f"{last} of {name}")
        return read()[: read().index(last) + 1]

    return calls


def annotated(made, **annotations):
    """Annotate a pod with instructions for Recorder. A name stands for a pod that requests no CPU."""
    made = pod(made, 0) if isinstance(made, str) else made
    made["metadata"]["annotations"] = annotations
    return made


def with_device(made):
    made["spec"]["containers"][0]["resources"] = {"limits": {DEVICE: "1"}}
    return made


def test_each_point_is_called_in_order(cluster, start, config, calls, extender, proxy, tmp_path):
    cluster.add(
        node("a"),
        node("b"),
        annotated("second", rank="2"),
        annotated("first", rank="1"),
        annotated("odd", rank="x"),
    )
    replica = start("--config", config, via=proxy.kubeconfig)
    assert (cluster.host("first"), cluster.host("second")) == ("b", "b")
    assert calls("first", "PostBind") == WHOLE
    assert (tmp_path / "calls").read_text().startswith("first")
    cluster.refused("odd", 'running QueueSort plugin "Recorder": ValueError')
    cluster.api.delete(annotated("odd"))

    cluster.add(annotated("own", binds="yes"), with_device(annotated("device", note="whole")))
    assert calls("own", "PostBind") == WHOLE
    assert calls("device", "PostBind")[-3:] == ["Permit", "PreBind", "PostBind"]
    assert cluster.host("device") == "a"
    assert [verb for verb, _ in extender.requests] == ["filter", "bind"]
    assert extender.requests[0][1]["Pod"]["metadata"]["annotations"] == {"note": "whole"}
    assert {each.binds for each in proxy.writes()} - {None} == {"first", "second"}

    cluster.add(
        annotated("picky", pool="new"), annotated("patient", waits="600"), annotated("hasty", waits="0.1")
    )
    cluster.add(
        annotated("left", waits="600"), *(annotated(each.lower(), fails=each) for each in ("PreBind", "Bind"))
    )
    assert calls("picky", "PostFilter") == ["PreFilter", "Filter", "PostFilter"]
    cluster.refused("hasty", "rejected due to timeout")
    assert calls("hasty", "Unreserve") == [*DECIDING, "Unreserve"]
    for point in ("PreBind", "Bind"):
        cluster.refused(point.lower(), f'running {point} plugin "Recorder": ValueError: as asked')
        assert calls(point.lower(), "Unreserve") == [*WHOLE[: WHOLE.index(point) + 1], "Unreserve"]
    for name in ("hasty", "prebind", "bind", "left"):
        cluster.api.delete(annotated(name))
    assert calls("left", "Unreserve") == [*DECIDING, "Unreserve"]
    cluster.add(node("c"))
    cluster.patch(node("c"), metadata={"annotations": {"pool": "new"}})
    assert cluster.host("picky") == "c"

    # A wait outlasts a repack, and the check of another pod's volume.
    cluster.add(storage_class("local"), volume("disk", "local", "a"), claim("data", "local"))
    cluster.add(pod("mounting", volumes=mounting("data")))
    calls("mounting", "Permit")
    cluster.complete_binding("data", "disk")
    assert cluster.host("mounting") == "a"
    until(lambda: replica.metric("vsched_repacks_total") > 1)
    assert calls("patient") == DECIDING
    cluster.add(annotated("friend", allows="patient"))
    assert calls("patient", "PostBind") == WHOLE

    # A slow PreBind holds up no other pod. A slow Filter holds up neither the endpoints nor a binding.
    cluster.add(annotated("slow", blocks="PreBind"))
    calls("slow", "PreBind")
    cluster.add(annotated("slower", blocks="Filter"))
    calls("slower", "Filter")
    cluster.add(annotated("later", waits="600"))
    (tmp_path / "slow").touch()
    assert (cluster.host("slow"), replica.page("/healthz")) == ("b", "ok")
    (tmp_path / "slower").touch()
    assert cluster.host("slower") == "b"
    calls("later", "Permit")
    replica.process.terminate()
    assert replica.process.wait(DEADLINE) == 0
    assert calls("later") == [*DECIDING, "Unreserve"]


def test_a_permit_plugin_rejects_and_holds_gangs(cluster, groups, start, config, calls):
    def placing(name):
        return [each for each in calls(name) if each in ("Reserve", "Unreserve", "PostBind")]

    def failure(name):
        return replica.logged("cannot bind", pod=f"default/{name}")["error"]

    groups.serve(PLUGINS)
    cluster.add(parts.priority_class("high", 10), node("a", 2))
    # One is rejected early in a long batch, and the other after its own.
    cluster.add(
        annotated("early", waits="600"), annotated("late", waits="600"), annotated("foe", rejects="early")
    )
    cluster.add(*(annotated(f"bystander-{index}", rank="1") for index in range(40)))
    replica = start("--config", config)
    assert failure("early") == 'running Permit plugin "Recorder": foe objects'
    cluster.bound(41)
    cluster.add(annotated("rival", rejects="late"))
    assert failure("late").endswith("rival objects")
    for name in ("early", "late"):
        assert calls(name, "Unreserve")[-3:] == ["Reserve", "Permit", "Unreserve"]
        cluster.api.delete(annotated(name))

    for gang in ("short", "slow", "vetoed", "urgent"):
        groups.put(PLUGINS, gang, 2)
    cluster.add(member("short-0", 2), member("short-1", 2))
    cluster.refused("short-0", "needs 2 members, and 1 would fit")
    assert placing("short-0")[:2] == ["Reserve", "Unreserve"]
    for name in ("short-0", "short-1"):
        cluster.api.delete(member(name))

    # A member that waits holds up its gang, until it is allowed or rejected.
    cluster.add(*(annotated(member(f"{gang}-0", 0), waits="600") for gang in ("slow", "vetoed")))
    cluster.add(member("slow-1", 0), member("vetoed-1", 0))
    for name in ("slow-1", "vetoed-1"):
        calls(name, "PreBind")
    cluster.add(annotated("veto", rejects="vetoed-0"))
    assert "needs 2 members" in failure("vetoed-1")
    assert calls("vetoed-1", "Unreserve")[-2:] == ["PreBind", "Unreserve"]
    cluster.host("veto")
    assert not {"slow-0", "slow-1", "vetoed-0", "vetoed-1"} & cluster.hosts().keys()
    cluster.add(annotated("friend", allows="slow-0"))
    assert cluster.host("slow-0") == cluster.host("slow-1") == "a"

    # A gang takes the room of a pod that waits for a permit, which is not deleted for that.
    cluster.add(annotated(pod("patient", 2), waits="600"))
    calls("patient", "Permit")
    cluster.add(*(member(f"urgent-{index}", priorityClassName="high") for index in range(2)))
    for name in ("urgent-0", "urgent-1"):
        calls(name, "PostBind")
        assert placing(name)[-2:] == ["Reserve", "PostBind"]
        assert placing(name).count("Reserve") == placing(name).count("Unreserve") + 1
    cluster.refused("patient", "Insufficient cpu")
    calls("patient", "Unreserve")
    assert placing("patient") == ["Reserve", "Unreserve"]


def test_an_extender_prioritizes_and_chooses_whom_to_preempt(cluster, start, tmp_path):
    def answer(verb, asked):
        if verb == "prioritize":
            return [{"Host": "b", "Score": 10}]
        (victim,) = asked["NodeNameToVictims"]["c"]["Pods"]
        return {"NodeNameToMetaVictims": {"c": {"Pods": [{"UID": victim["metadata"]["uid"]}]}}}

    cluster.add(parts.priority_class("high", 10), *map(node, "abc"))
    cluster.add(*(pod(f"on-{name}", 3, nodeName=name) for name in "abc"), pod("small"))
    with serving(answer) as server:
        verbs = {"prioritizeVerb": "prioritize", "preemptVerb": "preempt"}
        start("--config", write_config(tmp_path, extenders=[{"urlPrefix": server.url, "weight": 5, **verbs}]))
        assert cluster.host("small") == "b"
        cluster.add(pod("urgent", 3, priorityClassName="high"))
        cluster.host("urgent")
    assert cluster.hosts() == {"on-a": "a", "on-b": "b", "small": "b", "urgent": "c"}
    (_, scoring), (_, preempting) = server.requests
    assert offered(scoring) == list(preempting["NodeNameToVictims"]) == ["a", "b", "c"]


def test_a_dry_run_stops_after_permit(cluster, start, config, calls, extender):
    cluster.add(
        node("a"),
        node("b"),
        annotated("plain"),
        with_device(annotated("device")),
        annotated("held", waits="600"),
    )
    replica = start("--config", config, "--dry-run")
    replica.logged("would bind", pod="default/device", node="a")
    replica.logged("would bind", pod="default/plain", node="b")
    replica.process.terminate()
    assert replica.process.wait(DEADLINE) == 0
    assert len(replica.records("would bind")) == 2
    assert calls("plain") == calls("held") == [*DECIDING, "Unreserve"]
    assert [verb for verb, _ in extender.requests] == ["filter"]


def test_a_plan_goes_through_plugins_and_extenders(cluster, call, kubeconfig, config, calls, tmp_path):
    hosts = {"plain": "a", "picky": "a", "device": "b", "reserve": "a"}
    pods = (
        annotated("plain"),
        annotated("picky", pool="new"),
        with_device(annotated("device")),
        annotated("reserve", fails="Reserve"),
    )
    cluster.add(node("a"), node("b"))
    cluster.add(*(each | {"spec": each["spec"] | {"schedulerName": "default-scheduler"}} for each in pods))
    rows = [
        {"namespace": "default", "name": name, "status": "Scheduled", "node": hosts[name]} for name in hosts
    ]
    (tmp_path / "plan.json").write_text(json.dumps({"formatVersion": 1, "pods": rows}))
    assert bind_results(call("bind", kubeconfig, tmp_path / "plan.json", "--config", config)) == {
        "plain": "a: bound",
        "picky": "a: skipped: node(s) didn't satisfy plugin(s) [Recorder]",
        "device": "b: skipped: no device",
        "reserve": 'a: failed: running Reserve plugin "Recorder": ValueError: as asked',
    }
    assert calls("plain")[-5:] == WHOLE[-5:]


SEATS = """
from vsched.framework import CompiledPlugin, compiled

class Seats(CompiledPlugin):
    def pod_fields(self, pods):
        return {"seats": pods.number("seats", default=0)}

    def node_fields(self, nodes):
        return {"seats": nodes.number("seats", default=0)}

    @compiled
    def filter_node(pod, node, shared):
        return pod.seats <= node.seats

    @compiled
    def add_pod(pod, node, shared):
        node.seats -= pod.seats

    @compiled
    def remove_pod(pod, node, shared):
        node.seats += pod.seats
"""


def test_a_compiled_plugin_from_a_file_follows_annotations_and_deletions(cluster, start, tmp_path):
    (tmp_path / "seats.py").write_text(SEATS)
    cluster.add(annotated(node("a"), seats="1"), annotated("first", seats="1"))
    start("--plugin", tmp_path / "seats.py")
    assert cluster.host("first") == "a"
    steps = {
        "grown": lambda: cluster.patch(node("a"), metadata={"annotations": {"seats": "2"}}),
        "modest": lambda: cluster.patch(pod("modest"), metadata={"annotations": {"seats": "none"}}),
        "heir": lambda: cluster.api.delete(pod("first")),
    }
    for name, make_room in steps.items():
        cluster.add(annotated(name, seats="1"))
        cluster.refused(name, "didn't satisfy plugin(s) [Seats]")
        make_room()
        assert cluster.host(name) == "a"
