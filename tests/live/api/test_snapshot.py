"""`vsched snapshot`."""

import gzip
import json

import polars as pl
import pytest

import vsched
from tests.live.harness import claim, mounting, node, pod, storage_class, until, volume, write_kubeconfig
from tests.objects import manifests
from vsched.live.api.resources import Resource
from vsched.objects.autoscaling import HorizontalPodAutoscaler
from vsched.synthetic import parts


def test_a_snapshot_schedules_as_the_cluster_and_holds_no_secret(cluster, call, kubeconfig, tmp_path):
    volumes = [*mounting("data"), {"name": "keys", "secret": {"secretName": "hunter2"}}]
    leaky = pod("leaky", schedulerName="default-scheduler", volumes=volumes)
    leaky["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["hunter2"]}
    data = claim("data", "local")
    for obj in (leaky, data):
        obj["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    cluster.add(
        storage_class("local") | {"parameters": {"password": "hunter2"}}, volume("disk", "local", "n7")
    )
    cluster.add(data, leaky, *(node(f"n{index}") for index in range(510)))
    template = {"metadata": {"labels": {"app": "db"}}, "spec": leaky["spec"]}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "db"}}, "template": template}
    spec["volumeClaimTemplates"] = [data]
    cluster.add(parts.manifest("apps/v1", "StatefulSet", {"name": "db"}, spec=spec))
    cluster.complete_binding("data", "disk")
    done = call("snapshot", kubeconfig, "--out", tmp_path / "now.json.gz")
    assert done.returncode == 0
    assert "warning" not in done.stderr
    assert b"hunter2" not in gzip.decompress((tmp_path / "now.json.gz").read_bytes())
    result = vsched.schedule(vsched.load(tmp_path / "now.json.gz"))
    assert (result.summary.nodes, result.placements["node"].to_list()) == (510, ["n7"])


def snapshot_of(call, kubeconfig, folder):
    done = call("snapshot", kubeconfig, "--out", folder / "now.json")
    assert done.returncode == 0
    return folder / "now.json", done.stderr


def test_a_snapshot_by_itself_gives_no_room_to_a_pod_that_does_not_exist(cluster, call, make_plan):
    urgent = manifests.workload("Deployment", "urgent", {"cpu": "3", "priorityClassName": "high"})
    high = parts.manifest("scheduling.k8s.io/v1", "PriorityClass", {"name": "high"}, value=9)
    cluster.add(node("n1"), high, urgent, pod("real", 3, schedulerName="default-scheduler"))
    with pytest.warns(vsched.InputWarning, match=r"lack them: Deployment default/urgent \(1\)"):
        plan = make_plan()
    assert call("bind", cluster.plane.kubeconfig, plan).returncode == 0
    assert cluster.hosts() == {"real": "n1"}


def test_a_snapshot_has_what_a_release_is_held_against(cluster, call, kubeconfig, tmp_path):
    def web(mode):
        deployment = manifests.workload("Deployment", "web")
        deployment["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "MODE", "value": mode}]
        return deployment

    quota = manifests.manifest("ResourceQuota", "pods", spec={"hard": {"services": "9"}})
    cluster.add(node("n1"), web("old"), manifests.autoscaler("web", 3, 5), quota)
    cluster.add(manifests.workload("Job", "job", suspend=True))
    path, _ = snapshot_of(call, kubeconfig, tmp_path)
    kinds = {each["kind"] for each in json.loads(path.read_text())["items"]}
    assert kinds >= {"Deployment", "Job", "HorizontalPodAutoscaler", "ResourceQuota"}
    for mode in ("old", "new"):
        loaded, notes = manifests.load(path, web(mode))
        assert (len(loaded.pending), any("rollout" in note for note in notes)) == (3, mode == "new")


def test_the_fields_that_a_drain_reads_survive_both_snapshots(cluster, call, kubeconfig, tmp_path):
    scratch = pod("scratch", volumes=[{"name": "tmp", "emptyDir": {}}], activeDeadlineSeconds=60)
    scratch["metadata"]["annotations"] = {"batch.kubernetes.io/job-index-failure-count": "2"}
    cluster.add(node("n1"), scratch)
    path, _ = snapshot_of(call, kubeconfig, tmp_path)
    frame = pl.read_parquet(manifests.converted(tmp_path, path))
    kept = json.loads(frame.filter(kind="Pod")["object"].item())
    assert kept["metadata"]["generation"] == 1
    assert kept["metadata"]["annotations"] == scratch["metadata"]["annotations"]
    assert (kept["spec"]["volumes"], kept["spec"]["activeDeadlineSeconds"]) == (
        scratch["spec"]["volumes"],
        60,
    )


@pytest.fixture
def narrow(cluster, tmp_path):
    """Return a function that writes the kubeconfig of a new user, who may list only some core kinds."""

    def make(*resources):
        name = "-".join(resources)
        rbac = "/apis/rbac.authorization.k8s.io/v1"
        accounts = "/api/v1/namespaces/kube-system/serviceaccounts"
        metadata = {"metadata": {"name": name}}
        rules = [{"apiGroups": [""], "resources": resources, "verbs": ["list"]}]
        binding = {
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "kube-system"}],
        }
        cluster.api.request("POST", accounts, metadata)
        cluster.api.request("POST", f"{rbac}/clusterroles", metadata | {"rules": rules})
        cluster.api.request("POST", f"{rbac}/clusterrolebindings", metadata | binding)
        review = {
            "user": f"system:serviceaccount:kube-system:{name}",
            "resourceAttributes": {"verb": "list", "resource": "nodes"},
        }
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        until(lambda: cluster.api.request("POST", reviews, {"spec": review})["status"]["allowed"])
        token = cluster.api.request("POST", f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]
        server = f"https://127.0.0.1:{cluster.api.port}"
        return write_kubeconfig(
            tmp_path / name, server, {"token": token}, cluster.plane.folder / "apiserver.crt"
        )

    return make


def test_only_nodes_and_pods_must_be_listed_and_a_gap_is_said_later(cluster, call, narrow, tmp_path):
    cluster.add(node("n1"))
    assert call("snapshot", narrow("nodes")).returncode == 2
    path, errors = snapshot_of(call, narrow("nodes", "pods"), tmp_path)
    assert "ResourceQuota" in errors
    assert "PodGroup" not in errors  # which this cluster does not serve
    for each in (path, manifests.converted(tmp_path, path)):
        (note,) = manifests.load(each)[1]
        assert note.startswith("the snapshot could not list Namespace, ")
        assert "PodDisruptionBudget" in note


def test_a_kind_that_is_not_served_costs_a_warning(cluster, call, kubeconfig, tmp_path, monkeypatch):
    gone = Resource(HorizontalPodAutoscaler, "autoscaling/v9", "horizontalpodautoscalers")
    monkeypatch.setattr("vsched.live.api.snapshot.OPTIONAL", (gone,))
    cluster.add(node("n1"))
    path, errors = snapshot_of(call, kubeconfig, tmp_path)
    assert "HorizontalPodAutoscaler" in errors
    assert "could not list HorizontalPodAutoscaler" in manifests.load(path)[1][0]
