"""The throwaway control plane."""

import os

import pytest

from bench.differential.generator import FEATURES, random_cluster
from bench.plane import ReusableControlPlane
from vsched.benchmark.client import ApiError, collection_path
from vsched.benchmark.process import ComponentError
from vsched.errors import InputError
from vsched.objects.kinds import BUILT_IN_KINDS


def names(plane, kind):
    return {item["metadata"]["name"] for item in plane.api.request("GET", collection_path(kind))["items"]}


def workloads():
    """Yield an object of each kind of workload that the generator does not make, and an autoscaler."""
    labels = {"app": "any"}
    pod_spec = {"containers": [{"name": "main", "image": "any"}]}
    template = {"metadata": {"labels": labels}, "spec": pod_spec}
    for kind in ("Deployment", "DaemonSet"):
        spec = {"selector": {"matchLabels": labels}, "template": template}
        yield {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "any"}, "spec": spec}
    spec = {"template": {"spec": pod_spec | {"restartPolicy": "Never"}}}
    yield {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "any"}, "spec": spec}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "any"},
        "maxReplicas": 2,
    }
    kind = "HorizontalPodAutoscaler"
    yield {"apiVersion": "autoscaling/v2", "kind": kind, "metadata": {"name": "any"}, "spec": spec}


def test_a_missing_binary_is_named(tmp_path):
    with pytest.raises(InputError, match="has no etcd"):
        ReusableControlPlane(tmp_path)


def test_every_kind_is_created_with_its_status_and_cleared(control_plane):
    features = set(FEATURES) - {"admission"}  # which would make pods for the server to refuse
    objects, _ = random_cluster(1, nodes=6, pods=60, features=features)
    limits = {"limits": [{"type": "Container", "min": {"cpu": "0"}}]}
    objects.append({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "any"}, "spec": limits})
    objects.append({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "any"}, "spec": {}})
    objects += workloads()
    stored = {(obj["kind"], obj["metadata"]["name"]): obj for obj in control_plane.create_all(objects)}
    assert {kind for kind, _ in stored} == set(BUILT_IN_KINDS)
    for given in objects:
        obj = stored[given["kind"], given["metadata"]["name"]]
        assert ("deletionTimestamp" in obj["metadata"]) == ("deletionTimestamp" in given["metadata"])
        for field in given.get("status", {}).keys() & {
            "phase",
            "startTime",
            "disruptionsAllowed",
            "attached",
        }:
            assert obj["status"][field] == given["status"][field]

    control_plane.clear()
    for kind in BUILT_IN_KINDS:
        assert all(name.startswith(("default", "kube", "system-")) for name in names(control_plane, kind))


def test_a_resource_claim_is_reserved_for_its_pods_new_uid_and_cleared(control_plane):
    metadata = {"name": "user", "uid": "typed"}
    spec = {"containers": [{"name": "main", "image": "app"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "gpu"}}
    claim["status"] = {"allocation": {}, "reservedFor": [{"resource": "pods", **metadata}]}
    pod, claim = control_plane.create_all([claim, pod])
    assert claim["status"]["reservedFor"][0]["uid"] == pod["metadata"]["uid"] != "typed"
    control_plane.clear()
    assert not names(control_plane, "ResourceClaim")


def test_the_servers_reason_is_in_the_error(control_plane):
    with pytest.raises(ApiError, match=r"422 .*spec\.containers: Required value"):
        control_plane.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "empty"}, "spec": {}})


def test_the_scheduler_serves_metrics_and_ends_with_its_block(control_plane):
    with control_plane.scheduler({}) as scheduler:
        assert "scheduler_pending_pods" in scheduler.client.text("/metrics")
    with pytest.raises(ProcessLookupError):
        os.kill(scheduler.process.child.pid, 0)


def test_a_component_that_cannot_start_leaves_no_files(kubernetes_bin):
    plane = ReusableControlPlane(kubernetes_bin, apiserver_flags=["--no-such-flag"])
    with pytest.raises(ComponentError, match=r"kube-apiserver exited: .*no-such-flag"), plane:
        pass
    assert not plane.folder.exists()
