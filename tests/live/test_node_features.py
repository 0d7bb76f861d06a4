"""Declared features, DeviceClasses and Kubernetes' own gangs in `vsched run` and `vsched snapshot`."""

import json

from tests.live.harness import node, pod
from tests.live.offline import put
from vsched.features import features_of
from vsched.live.cache import relevant
from vsched.live.cache.cache import SchedulerCache
from vsched.live.cache.engine_sync import EngineSync
from vsched.live.scheduler.decisions import schedule_batch
from vsched.live.scheduler.profiles import with_scheduler_name
from vsched.objects.node import Node

GPU = "example.com/gpu"
CLASS = {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "gpu"}, "spec": {}}
CLASSES = "/apis/resource.k8s.io/v1/deviceclasses"


def synced(*objects):
    cache = SchedulerCache({"vsched"})
    cache.features = features_of("1.36")
    for obj in objects:
        put(cache, obj)
    return cache, EngineSync(cache, with_scheduler_name(None, None))


def decide(sync):
    sync.catch_up()
    return schedule_batch(sync, [("default", "new")])


def test_a_node_that_comes_to_declare_a_feature_takes_the_pod():
    cache, sync = synced(node("a"), pod("new", hostNetwork=True, hostUsers=False))
    assert "didn't match Pod's required features" in decide(sync).failures[0].message
    before = relevant.node_filter_fields(cache.store[Node]["", "a"])
    upgraded = node("a")
    upgraded["status"]["declaredFeatures"] = ["UserNamespacesHostNetworkSupport"]
    put(cache, upgraded)
    assert relevant.node_filter_fields(cache.store[Node]["", "a"]) != before
    assert not decide(sync).failures


def test_a_device_class_that_comes_and_goes_is_followed(monkeypatch):
    monkeypatch.setattr("vsched.live.cache.engine_sync._REPACK_GAP_FACTOR", -1)
    new = pod("new")
    new["spec"]["containers"][0]["resources"] = {"requests": {GPU: "1"}}
    cache, sync = synced(node("a"), new)
    for present, text in (
        (False, "Insufficient"),
        (True, "cannot allocate all claims"),
        (False, "Insufficient"),
    ):
        put(cache, CLASS | {"spec": {"extendedResourceName": GPU}}, present)
        sync.catch_up()
        assert text in decide(sync).failures[0].message


def test_a_victim_in_a_gang_is_logged(monkeypatch):
    logged = []
    monkeypatch.setattr("vsched.live.logs.warning", lambda message, **fields: logged.append(fields))
    member = pod("old", 4, nodeName="a", schedulingGroup={"podGroupName": "g"})
    decide(synced(node("a"), member, pod("new", priority=5))[1])
    assert logged == [{"victim": "default/old"}]


def test_a_snapshot_has_the_device_classes(cluster, call, kubeconfig, tmp_path):
    cluster.api.request("POST", CLASSES, CLASS)
    try:
        done = call("snapshot", kubeconfig, "--out", tmp_path / "now.json")
    finally:
        cluster.api.request("DELETE", f"{CLASSES}/gpu")
    assert (done.returncode, "warning" in done.stderr) == (0, False)
    items = json.loads((tmp_path / "now.json").read_text())["items"]
    assert [each["metadata"]["name"] for each in items if each["kind"] == "DeviceClass"] == ["gpu"]
