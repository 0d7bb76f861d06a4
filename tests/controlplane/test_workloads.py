"""The pods that loading makes for workloads."""

import re

import pytest

from tests.objects.manifests import (
    autoscaler,
    claim_template,
    converted,
    decisions,
    load,
    manifest,
    node,
    owned,
    pending,
    placed,
    pod,
    read_objects,
    workload,
)
from vsched import InputError, InputWarning, drain, schedule
from vsched.controlplane import templates
from vsched.controlplane.workloads import Controllers
from vsched.objects.node import Node
from vsched.objects.owners import Deployment
from vsched.objects.store import Store

NODES = [node("a"), node("b")]
SHARDS = {"completionMode": "Indexed", "parallelism": 4, "completions": 4, "backoffLimitPerIndex": 0}
STORED = {"resourceVersion": "7"}
DELETED = {"deletionTimestamp": "2025-01-01T00:00:00Z"}


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"])
def test_replicas_are_spread_by_default(kind):
    # Without spreading, the node that stays emptier would take both.
    nodes = [node("a", cpu="4"), node("b", cpu="64")]
    assert set(placed(nodes, workload(kind, "web", {"cpu": "200m"}, replicas=2)).values()) == {"a", "b"}
    assert set(placed(nodes, workload("Job", "web", {"cpu": "200m"}, parallelism=2)).values()) == {"b"}


def test_an_old_version_needs_no_selector_and_has_one_replica():
    old = workload("Deployment", "web", selector=None) | {"apiVersion": "extensions/v1beta1"}
    (name,) = pending(NODES, old)
    assert re.fullmatch("web-[0-9a-f]{10}-0", name)


def test_pods_keep_the_place_of_their_workload():
    objects = [pod("first"), workload("ReplicaSet", "web", replicas=2), workload("Job", "job"), pod("last")]
    assert pending(NODES, objects) == ["first", "web-0", "web-1", "job-0", "last"]


def test_only_missing_pods_are_added():
    mine = owned("ReplicaSet", "web", app="web")
    pods = [
        pod("web-0", mine, nodeName="a"),
        pod("orphan", {"labels": {"app": "web"}}, nodeName="a"),
        pod("failed", mine, {"phase": "Failed"}, nodeName="a"),
        pod("leaving", mine | DELETED, nodeName="a"),
        pod("foreign", owned("ReplicaSet", "other", app="web"), nodeName="a"),
    ]
    assert pending(NODES, pods, workload("ReplicaSet", "web", replicas=4)) == ["web-1", "web-2"]


@pytest.mark.parametrize("with_set", [True, False])
def test_a_deployment_counts_once_and_keeps_its_revision(with_set):
    labels = {"app": "web", "pod-template-hash": "abc"}
    replica_set = workload("ReplicaSet", "web-abc", meta=owned("Deployment", "web"), replicas=3)
    replica_set["spec"]["template"]["metadata"]["labels"] = labels
    replica_set["spec"]["selector"] = {"matchLabels": labels}
    running = pod("web-abc-x", owned("ReplicaSet", "web-abc", **labels), nodeName="a")
    objects = [workload("Deployment", "web", replicas=3), running, *[replica_set] * with_set]
    assert pending(NODES, objects) == ["web-abc-0", "web-abc-1"]


def test_a_later_file_replaces_a_workload():
    cluster, notes = load(NODES, *(workload("Deployment", "web", replicas=count) for count in (5, 2)))
    assert len(cluster.pending) == 2
    assert notes == ["source 3: replaces the earlier Deployment default/web"]


def test_a_stateful_set_fills_its_gaps_and_claims_storage():
    storage = manifest(
        "StorageClass",
        "fast",
        "storage.k8s.io/v1",
        {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        provisioner="disk.example.com",
        volumeBindingMode="WaitForFirstConsumer",
    )
    scratch = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": claim_template("")}}
    database = workload(
        "StatefulSet", "db", {"volumes": [scratch]}, replicas=3, volumeClaimTemplates=[claim_template("data")]
    )
    mine = owned("StatefulSet", "db", app="db")
    pods = [pod("db-1", mine, nodeName="a"), pod("db-2", mine, {"phase": "Failed"}, nodeName="a")]
    rows = decisions(NODES, storage, database, pods).rows_by_key("name", named=True, unique=True)
    assert {
        name: (row["status"], [each["claim"] for each in row["volumes"]]) for name, row in rows.items()
    } == {
        "db-0": ("Scheduled", ["data-db-0", "db-0-tmp"]),
        "db-2": ("Scheduled", ["data-db-2", "db-2-tmp"]),
    }


def test_a_daemon_set_has_a_pod_for_each_eligible_node():
    linux = {"os": "linux"}
    nodes = [
        node("plain", linux),
        node("served", linux),
        node("windows", {"os": "windows"}),
        node("tainted", linux, [{"key": "gpu", "effect": "NoSchedule"}]),
        node("pressed", linux, conditions=[{"type": "DiskPressure", "status": "True"}]),
        node("full", linux, cpu="1m"),
    ]
    running = pod("logs-x", owned("DaemonSet", "logs"), nodeName="served")
    assert placed(nodes, running, workload("DaemonSet", "logs", {"nodeSelector": linux})) == {
        "logs-full": None,
        "logs-plain": "plain",
        "logs-pressed": "pressed",
    }


@pytest.mark.parametrize(
    ("spec", "status", "names"),
    [
        ({}, {}, ["job-0"]),
        ({"parallelism": 3, "completions": 2}, {}, ["job-0", "job-1"]),
        ({"parallelism": 3, "completions": 5}, {"succeeded": 4}, ["job-0"]),
        ({"parallelism": 3}, {"succeeded": 1}, []),
        ({"suspend": True}, {}, []),
        ({}, {"conditions": [{"type": "Failed", "status": "True"}]}, []),
        (
            {"parallelism": 2, "completions": 6, "completionMode": "Indexed"},
            {"succeeded": 3, "completedIndexes": "0-1,3"},
            ["job-2", "job-4"],
        ),
        ({"completionMode": "Indexed"}, {}, ["job-0"]),
        (SHARDS, {"failed": 9, "failedIndexes": "0,2"}, ["job-1", "job-3"]),
        (SHARDS | {"maxFailedIndexes": 1}, {"failedIndexes": "0,2"}, []),
        ({"managedBy": "kueue.x-k8s.io/multikueue"}, {}, []),
        ({}, {"failed": 6}, ["job-0"]),
        ({}, {"failed": 7}, []),
        ({"backoffLimit": 0}, {"uncountedTerminatedPods": {"failed": ["u"]}}, []),
    ],
)
def test_a_job_runs_what_is_left(spec, status, names):
    assert pending(NODES, workload("Job", "job", **spec) | {"status": status}) == names


@pytest.mark.parametrize(
    ("host", "note"), [("a", "overfills the node"), ("z", "a node that is not in the input")]
)
def test_a_template_with_a_node_name_bypasses_scheduling(host, note):
    cluster, (text,) = load(NODES, workload("ReplicaSet", "web", {"nodeName": host, "cpu": "3"}, replicas=2))
    assert len(cluster.pending) == 0
    assert text.startswith("source 2: ReplicaSet default/web")
    assert note in text
    assert load(NODES, workload("ReplicaSet", "web", {"nodeName": "a", "cpu": "2"}, replicas=2))[1] == []


def test_the_pods_of_a_stored_template_are_admitted():
    stored = workload("Deployment", "web", {"priorityClassName": "nope"}, {"resourceVersion": "7"})
    assert decisions(NODES, stored)["status"].to_list() == ["Rejected"]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job"])
def test_replicas_are_bounded(kind):
    with pytest.raises(InputError, match=r"needs 2,000,000,000 pods; .* may make 1,000,000"):
        load(workload(kind, "web", **{"parallelism" if kind == "Job" else "replicas": 2 * 10**9}))


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_too_many_pods_are_refused_before_any_is_made(kind, monkeypatch):
    monkeypatch.setattr("vsched.controlplane.workloads.MOST_PODS", 3)
    monkeypatch.delattr(templates, "claims_for")
    volumes = {"volumes": [{"name": "v"}]}
    spec = {"replicas": 2} if kind == "StatefulSet" else {}
    with pytest.raises(InputError, match="default/y: spec: needs 2 pods"):
        load(NODES, [workload(kind, name, volumes, **spec) for name in "xyz"])


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(("replicas", "made"), [(None, 3), (4, 4), (9, 5), (0, 0)])
def test_an_autoscaler_keeps_replicas_within_its_bounds(version, replicas, made):
    cluster, notes = load(
        NODES, workload("Deployment", "web", replicas=replicas), autoscaler("web", 3, 5, version=version)
    )
    assert (len(cluster.pending), notes) == (made, [])
    assert cluster.packer.store[Deployment]["default", "web"].spec.replicas == made


def test_an_autoscaler_scales_only_its_own_target():
    elsewhere, custom = autoscaler("web", 3, 5), autoscaler("web", 3, 5)
    elsewhere["metadata"]["namespace"] = "other"
    custom["spec"]["scaleTargetRef"]["apiVersion"] = "example.com/v1"
    assert len(pending(NODES, workload("Deployment", "web"), elsewhere, custom)) == 1


def database_pod(ordinal, ready="True", meta=None):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
    return pod(f"db-{ordinal}", owned("StatefulSet", "db") | STORED | (meta or {}), status, nodeName="a")


@pytest.mark.parametrize(
    ("pods", "policy", "names"),
    [
        ([database_pod(0)], "OrderedReady", ["db-1", "db-2"]),
        ([database_pod(0, "False")], "OrderedReady", []),
        ([database_pod(0, meta=DELETED)], "OrderedReady", []),
        ([database_pod(1, "False")], "OrderedReady", ["db-0"]),
        ([pod("db-0", owned("StatefulSet", "db") | STORED)], "OrderedReady", ["db-0"]),
        ([database_pod(0, "False")], "Parallel", ["db-1", "db-2"]),
    ],
)
def test_ordered_pods_wait_for_one_that_is_not_ready(pods, policy, names):
    objects = [
        *NODES,
        *pods,
        workload("StatefulSet", "db", meta=STORED, replicas=3, podManagementPolicy=policy),
    ]
    assert pending(objects) == names
    assert any("OrderedReady" in note for note in load(objects)[1]) == (len(names) < 2)


def test_the_answer_says_which_ordered_pods_would_never_be_created():
    cluster, notes = load(NODES, workload("StatefulSet", "db", {"cpu": "3"}, replicas=5))
    assert notes == []
    with pytest.warns(InputWarning, match="never be created.*: 2 of StatefulSet default/db after db-2"):
        assert schedule(cluster).summary.scheduled == 2


@pytest.mark.parametrize(("meta", "host"), [({}, "a"), (STORED, None)])
def test_a_pod_that_is_yet_to_be_created_gets_its_ephemeral_claim(meta, host, tmp_path):
    fields = {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    claim = claim_template("")
    claim["spec"]["storageClassName"] = "fast"
    objects = [
        node("a"),
        manifest("StorageClass", "fast", "storage.k8s.io/v1", **fields),
        pod("p", meta, volumes=[{"name": "tmp", "ephemeral": {"volumeClaimTemplate": claim}}]),
    ]
    assert placed(objects) == placed(converted(tmp_path, objects)) == {"p": host}


def test_a_selector_must_match_its_template():
    with pytest.raises(InputError, match=r"default/web: spec\.selector: does not match"):
        load(workload("Deployment", "web", selector={"matchLabels": {"app": "other"}}))


def test_more_pods_can_be_made_later():
    store = Store()
    read_objects([node("new"), workload("DaemonSet", "logs"), workload("Deployment", "web")], store)
    controllers = Controllers(store)
    key = "default", "web"
    assert list(controllers.daemon_pods(store[Node])) == [("default", "logs-new")]
    first, second = (controllers.more_pods(key, store[Deployment][key], 2) for _ in range(2))
    assert len(first | second) == 4


@pytest.mark.parametrize(("limit", "passes"), [(1, False), (2, True)])
def test_a_failed_pod_that_the_status_lacks_counts_in_a_drain_too(limit, passes):
    mine = owned("Job", "train")
    pods = [pod("train-a", mine, {"phase": "Failed"}, nodeName="a"), pod("train-b", mine, nodeName="a")]
    cluster, _ = load(NODES, workload("Job", "train", backoffLimit=limit), *pods)
    assert drain(cluster, nodes="a").passes == passes


def test_a_priority_without_a_class_is_not_blamed_on_missing_classes():
    web = workload("Deployment", "web")
    web["spec"]["template"]["spec"]["priority"] = 5
    cluster, notes = load(NODES, web)
    assert (schedule(cluster).summary.rejected, notes) == (1, [])
