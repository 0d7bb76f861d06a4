"""Plugins and extenders in `vsched run` and `vsched bind`."""

import asyncio
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.live.harness import DEADLINE, claim, fates, mounting, node, pod, storage_class, until, volume
from vsched.live.cache import Cache
from vsched.live.client import connect
from vsched.live.informer import follow
from vsched.live.tasks import background

DECIDING = ["PreFilter", "Filter", "PreScore", "Score", "NormalizeScore", "Reserve", "Permit"]
WHOLE = [*DECIDING, "PreBind", "Bind", "PostBind"]
DEVICE = "example.com/device"


class Extender(BaseHTTPRequestHandler):
    """It lets pods on node a alone, and binds them."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = {key.lower(): value for key, value in asked.items()}
        self.server.asked.append((self.path, asked))
        passed = [name for name in asked.get("nodenames", ()) if name == "a"]
        reply = {"NodeNames": passed, "FailedNodes": {"b": "no device"}}
        if self.path == "/bind":
            name, reply = asked["podname"], {}
            binding = {"metadata": {"name": name, "uid": asked["poduid"]}, "target": {"name": asked["node"]}}
            self.server.api.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def extender(cluster):
    with ThreadingHTTPServer(("127.0.0.1", 0), Extender) as server:
        server.api, server.asked = cluster.api, []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def config(extender, tmp_path, monkeypatch):
    """With Recorder installed, and the extender."""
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
        "urlPrefix": f"http://127.0.0.1:{extender.server_port}",
        "filterVerb": "filter",
        "bindVerb": "bind",
        "nodeCacheCapable": True,
        "managedResources": [{"name": DEVICE, "ignoredByScheduler": True}],
    }
    head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    (tmp_path / "config.json").write_text(json.dumps(head | {"profiles": [profile], "extenders": [served]}))
    return tmp_path / "config.json"


@pytest.fixture
def calls(tmp_path):
    (tmp_path / "calls").touch()

    def calls(name, last=None):
        """Those for a pod, up to the first of a kind, which it waits for."""

        def read():
            lines = map(str.split, (tmp_path / "calls").read_text().splitlines())
            return [point for each, point in lines if each == name]

        if last is None:
            return read()
        until(lambda: last in read(), f"{last} of {name}")
        return read()[: read().index(last) + 1]

    return calls


def told(name, **annotations):
    made = pod(name, 0)
    made["metadata"]["annotations"] = annotations
    return made


def with_device(made):
    made["spec"]["containers"][0]["resources"] = {"limits": {DEVICE: "1"}}
    return made


def test_each_point_is_called_in_order(cluster, start, config, calls, extender, proxy, tmp_path):
    cluster.add(
        node("a"), node("b"), told("second", rank="2"), told("first", rank="1"), told("odd", rank="x")
    )
    replica = start("--config", config, via=proxy.kubeconfig)
    assert (cluster.host("first"), cluster.host("second")) == ("b", "b")
    assert calls("first", "PostBind") == WHOLE
    assert (tmp_path / "calls").read_text().startswith("first")
    cluster.refused("odd", 'running QueueSort plugin "Recorder": ValueError')
    cluster.api.delete(told("odd"))

    cluster.add(told("own", binds="yes"), with_device(told("device", note="whole")))
    assert calls("own", "PostBind") == WHOLE
    assert calls("device", "PostBind")[-3:] == ["Permit", "PreBind", "PostBind"]
    assert cluster.host("device") == "a"
    assert [path for path, _ in extender.asked] == ["/filter", "/bind"]
    assert extender.asked[0][1]["pod"]["metadata"]["annotations"] == {"note": "whole"}
    assert {each.binds for each in proxy.writes()} - {None} == {"first", "second"}

    cluster.add(told("picky", pool="new"), told("patient", waits="600"), told("hasty", waits="0.1"))
    cluster.add(told("left", waits="600"), *(told(each.lower(), fails=each) for each in ("PreBind", "Bind")))
    assert calls("picky", "PostFilter") == ["PreFilter", "Filter", "PostFilter"]
    cluster.refused("hasty", "rejected due to timeout")
    assert calls("hasty", "Unreserve") == [*DECIDING, "Unreserve"]
    for point in ("PreBind", "Bind"):
        cluster.refused(point.lower(), f'running {point} plugin "Recorder": ValueError: as asked')
        assert calls(point.lower(), "Unreserve") == [*WHOLE[: WHOLE.index(point) + 1], "Unreserve"]
    for name in ("hasty", "prebind", "bind", "left"):
        cluster.api.delete(told(name))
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
    assert replica.metric("vsched_repacks_total") > 1
    assert calls("patient") == DECIDING
    cluster.add(told("friend", allows="patient"))
    assert calls("patient", "PostBind") == WHOLE

    # A slow PreBind holds up no other pod. A slow Filter holds up neither the endpoints nor a binding.
    cluster.add(told("slow", blocks="PreBind"))
    calls("slow", "PreBind")
    cluster.add(told("slower", blocks="Filter"))
    calls("slower", "Filter")
    cluster.add(told("later", waits="600"))
    (tmp_path / "slow").touch()
    assert (cluster.host("slow"), replica.page("/healthz")) == ("b", "ok")
    (tmp_path / "slower").touch()
    assert cluster.host("slower") == "b"
    calls("later", "Permit")
    replica.process.terminate()
    assert replica.process.wait(DEADLINE) == 0
    assert calls("later") == [*DECIDING, "Unreserve"]


def test_a_dry_run_stops_after_permit(cluster, start, config, calls, extender):
    cluster.add(node("a"), node("b"), told("plain"), with_device(told("device")), told("held", waits="600"))
    replica = start("--config", config, "--dry-run")
    replica.logged("would bind", pod="default/device", node="a")
    replica.logged("would bind", pod="default/plain", node="b")
    replica.process.terminate()
    assert replica.process.wait(DEADLINE) == 0
    assert len(replica.records("would bind")) == 2
    assert calls("plain") == calls("held") == [*DECIDING, "Unreserve"]
    assert [path for path, _ in extender.asked] == ["/filter"]


def test_a_plan_goes_through_plugins_and_extenders(cluster, call, kubeconfig, config, calls, tmp_path):
    hosts = {"plain": "a", "picky": "a", "device": "b", "reserve": "a"}
    pods = (
        told("plain"),
        told("picky", pool="new"),
        with_device(told("device")),
        told("reserve", fails="Reserve"),
    )
    cluster.add(node("a"), node("b"))
    cluster.add(*(each | {"spec": each["spec"] | {"schedulerName": "default-scheduler"}} for each in pods))
    rows = [
        {"namespace": "default", "name": name, "status": "Scheduled", "node": hosts[name]} for name in hosts
    ]
    (tmp_path / "plan.json").write_text(json.dumps({"formatVersion": 1, "pods": rows}))
    assert fates(call("bind", kubeconfig, tmp_path / "plan.json", "--config", config)) == {
        "plain": "a: bound",
        "picky": "a: skipped: node(s) didn't satisfy plugin(s) [Recorder]",
        "device": "b: skipped: no device",
        "reserve": 'a: failed: running Reserve plugin "Recorder": ValueError: as asked',
    }
    assert calls("plain")[-5:] == WHOLE[-5:]


def test_whole_objects_are_kept_only_on_request_and_only_while_they_exist(cluster, kubeconfig):
    whole, plain = Cache({"vsched"}, whole=True), Cache({"vsched"})
    cluster.add(told("old"))

    async def watch():
        async with connect(kubeconfig, None, 100) as client, background() as tasks:
            for cache in (whole, plain):
                await follow(client, cache, tasks)
            cluster.add(told("new", note="kept"))
            cluster.api.delete(told("old"))
            await asyncio.to_thread(until, lambda: ("default", "old") not in whole.store.manifests.of("Pod"))

    asyncio.run(watch())
    kept = whole.store.manifests.all("Pod")
    assert {key: each["metadata"]["annotations"] for key, each in kept.items()} == {
        ("default", "new"): {"note": "kept"}
    }
    assert not plain.store.manifests.of("Pod")
