"""The taints, storage and pods that a new node joins with, and the reason when it does not help."""

import json
import pickle

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import (
    ZONE,
    bound,
    claim_spec,
    deployment,
    owned,
    storage_class,
    volume,
    workload,
    write,
    zoned,
)
from vsched.cli.main import main
from vsched.engine.batch import Status
from vsched.whatif.manifests import read_manifests
from vsched.whatif.size import reasons
from vsched.whatif.size.node_types import node_types
from vsched.whatif.size.scale_up import ScaleUp

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

DRIVER = "csi.example.com"
ON_NODE = "topology.example.com/node"
HOG = pod("hog", "4", on="n1")


def storage(kind, name, **fields):
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}, **fields}


def csi_node(name, count):
    return storage("CSINode", name, spec={"drivers": [{"name": DRIVER, "allocatable": {"count": count}}]})


def capacity(name, size, key=ON_NODE, **fields):
    own = {"storageClassName": "local", "nodeTopology": {"matchLabels": {key: name}}, "capacity": size}
    return storage("CSIStorageCapacity", f"room-{name}", **own, **fields)


def databases(replicas, size="1Gi", cpu="100m"):
    """Return a class, and a StatefulSet whose pods each claim a volume of it."""
    claim = {"metadata": {"name": "data"}, "spec": claim_spec(resources={"requests": {"storage": size}})}
    spec = {"replicas": replicas, "podManagementPolicy": "Parallel", "volumeClaimTemplates": [claim]}
    return [storage_class(provisioner=DRIVER), workload("StatefulSet", "db", cpu, "1Mi", spec=spec)]


def mirror(name, on):
    return pod(f"{name}-{on}", on=on, metadata={"annotations": {"kubernetes.io/config.mirror": "x"}})


def answer(objects, **options):
    """Return the numbers of new nodes and unplaced pods, and the warnings as one text."""
    found = vsched.size(load(objects), **options)
    return *found.types["nodes", "unplaced"].row(0), "\n".join(found.warnings)


REPORTS_CAPACITY = storage("CSIDriver", DRIVER, spec={"storageCapacity": True})
LVM = [node("n1", labels={ON_NODE: "n1"}), HOG, REPORTS_CAPACITY, csi_node("n1", 99)]


@pytest.mark.parametrize(
    ("key", "passes"),
    [
        ("ignore-taint.cluster-autoscaler.kubernetes.io/network", True),
        ("startup-taint.cluster-autoscaler.kubernetes.io/gpu", True),
        ("status-taint.cluster-autoscaler.kubernetes.io/repair", True),
        ("karpenter.sh/unregistered", True),
        ("karpenter.sh/disrupted", True),
        ("node.cilium.io/agent-not-ready", True),
        ("ebs.csi.aws.com/agent-not-ready", True),
        ("node.cluster.x-k8s.io/uninitialized", True),
        ("example.com/warming", True),
        ("node.kubernetes.io/role", False),
        ("kubernetes.azure.com/scalesetpriority", False),
    ],
)
def test_passing_taints(key, passes):
    model = node("n1", taints=[{"key": key, "effect": "NoSchedule"}], unschedulable=True)
    for options in ({"like": "n1"}, {"types": model}):
        found = answer([model, pod("web")], startup_taints="example.com/warming", **options)
        assert found == ((1, 0, "") if passes else (0, 1, ""))


def test_attach_limits():
    objects = [node("n1"), csi_node("n1", 2), *databases(8)]
    assert answer(objects, like="n1") == (3, 0, "")
    assert answer(objects, types=[node("m"), csi_node("m", 3)]) == (2, 0, "")
    guess = f"node type m: no CSINode gives its attach limit for {DRIVER}, so it"
    assert answer(objects, types=node("m")) == (3, 0, f"{guess} is taken to be 2, as on node n1")
    assert answer(databases(8), types=node("m")) == (1, 0, f"{guess} has none")


def test_the_attach_limit_of_the_same_instance_type_is_preferred():
    large = {"node.kubernetes.io/instance-type": "large"}
    objects = [node("n1", "0"), node("n2", "0", labels=large), csi_node("n1", 1), csi_node("n2", 4)]
    assert answer([*objects, *databases(8)], types=node("m", labels=large))[:2] == (2, 0)


def test_a_new_node_has_the_storage_that_its_model_had_when_empty():
    taken = volume("old", "n1", ON_NODE, capacity={"storage": "90Gi"}, claimRef={"name": "old"})
    objects = [*LVM, capacity("n1", "10Gi"), taken]
    assert answer([*objects, *databases(1, "100Gi")], like="n1") == (1, 0, "")
    assert answer([*objects, *databases(1, "101Gi")], like="n1") == (0, 1, "")
    capped = [*LVM, capacity("n1", "10Gi", maximumVolumeSize="5Gi"), taken]
    assert answer([*capped, *databases(1, "6Gi")], like="n1") == (0, 1, "")


def test_a_manifest_brings_its_storage_capacity_or_borrows_one():
    objects = [*LVM, capacity("n1", "10Gi"), *databases(2, "50Gi", "3")]
    types = [node(name, labels={ON_NODE: name}) for name in ("small", "big")]
    found = vsched.size(load(objects), types=[*types, capacity("small", "20Gi"), capacity("big", "60Gi")])
    assert found.types["type", "nodes", "unplaced"].rows() == [("big", 2, 0), ("small", 0, 2)]
    nodes, unplaced, warnings = answer(objects, types=node("m"))
    assert (nodes, unplaced) == (0, 2)
    assert "storage of class local, so it is taken to be 10Gi" in warnings


def test_claims_that_add_up_to_more_than_a_new_node_has_are_named():
    nodes, _, warnings = answer([*LVM, capacity("n1", "100Gi"), *databases(3, "60Gi")], like="n1")
    assert nodes == 1
    assert "claim 180Gi of class local, and it has 100Gi" in warnings


def test_storage_in_a_zone():
    objects = [zoned("n1", "a"), *LVM[1:], capacity("a", "9Gi", ZONE), *databases(1)]
    assert answer(objects, like="n1") == (1, 0, "")
    nodes, _, warnings = answer(objects, like="n1", zones="b")
    assert nodes == 0
    assert "no CSIStorageCapacity of class local covers new nodes in zone b" in warnings
    assert answer(objects, types=[zoned("m", "b"), capacity("b", "9Gi", ZONE)])[:2] == (1, 0)


def test_local_volumes_that_someone_must_make_are_named():
    objects = [node("n1"), HOG, volume("disk", "n1"), storage_class(), databases(1)[1]]
    assert "class local has no provisioner" in answer(objects, like="n1")[2]


def test_static_pods():
    control_plane = node("cp", "2", labels={"node-role.kubernetes.io/control-plane": ""})
    objects = [node("n1", "1"), control_plane, mirror("proxy", "n1"), deployment("web", 4, "2")]
    objects += [mirror("etcd", "cp"), mirror("vip", "cp")]
    given = "node type m: it is given static pod default/proxy, as most nodes are"
    assert answer(objects, types=node("m")) == (4, 0, given)
    assert answer(objects, types=[node("m", "5"), pod("own", "3")]) == (4, 0, "")
    nodes, _, warnings = answer([*objects, node("n2", "1")], types=node("m"))
    assert nodes == 2
    assert "not given static pod default/proxy" in warnings


def test_a_daemon_set_of_one_zone_follows_the_zone():
    agent = owned("agent-x", kind="DaemonSet", on="n1", nodeSelector={ZONE: "a"})
    objects = [zoned("n1", "a"), zoned("n2", "b"), agent, deployment("web", 4, "4")]
    for like in ("n1", "n2"):
        assert answer(objects, like=like, zones="a")[:2] == (0, 3)
        assert answer(objects, like=like, zones="b")[:2] == (3, 0)


def quota(namespace, pods):
    metadata = {"name": "cap", "namespace": namespace}
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": metadata,
        "spec": {"hard": {"pods": pods}},
    }


def test_pods_that_a_quota_rejects_buy_no_node():
    found = vsched.size(load([quota("default", 4), deployment("web", 20, "2")]), types=node("m"))
    assert found.types["nodes", "placed"].row(0) == (2, 4)
    assert set(found.unplaced["status"]) == {"Rejected"}


def test_only_the_nodes_that_are_added_use_the_quota_of_daemon_pods():
    logs = workload("DaemonSet", "logs", "2")
    logs["metadata"]["namespace"] = "system"
    objects = [logs, quota("system", 2), deployment("web", 4, "2", nodeSelector={ZONE: "c"})]
    found = vsched.size(load(objects), types=node("m"), zones="c")
    assert found.types["nodes", "daemon_pods", "unplaced_daemon_pods", "unplaced"].row(0) == (3, 2, 1, 0)
    assert "admission refuses 1 of its DaemonSet pods, so they take no room: " in found.warnings[0]

    cluster = load(objects)
    given = read_manifests(node("m"), "type", "default", False)
    (node_type,) = node_types(cluster.packer.store, given, [], ["a", "b", "c"])
    daemons = ScaleUp(cluster, node_type, None, None).simulate((0, 0, 3)).daemons
    assert daemons.status.tolist() == [Status.Scheduled, Status.Scheduled, Status.Rejected]


def test_objects_that_are_no_part_of_a_type_are_named():
    warnings = answer([pod("web")], types=[node("m"), workload("DaemonSet", "logs"), storage_class()])[2]
    assert all(text in warnings for text in ("no part of a node type", "1 DaemonSet", "1 StorageClass"))


def test_the_reason_is_that_of_a_new_node_in_each_zone():
    mount = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    objects = [zoned("n1", "c"), HOG, *bound("data", "c", ZONE), deployment("web", 5)]
    objects += [pod("db", volumes=mount), pod("wide", "5", nodeSelector={ZONE: "a"})]
    found = vsched.size(load(objects), like="n1", zones=["a", "b"])
    assert found.types["nodes"].item() == 2
    db, wide = found.unplaced["message"]
    assert db.startswith("On a new node in zone a, b: node(s) didn't match PersistentVolume's node affinity")
    assert db.endswith(f"which needs a node with {ZONE}=c.")
    assert "Insufficient" not in db
    assert wide.startswith("On a new node in zone a: Insufficient cpu")
    assert "On a new node in zone b: node(s) didn't match Pod's node affinity/selector" in wide


def test_a_gang_keeps_its_shortfall_beside_the_reason():
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "job"}}
    labels = {"labels": {"scheduling.x-k8s.io/pod-group": "job"}}
    members = [pod(name, "5", metadata=labels) for name in "ab"]
    found = vsched.size(load([node("n1"), group | {"spec": {"minMember": 2}}, *members]), like="n1")
    expected = "PodGroup default/job needs 2 members, and 0 would fit. On a new node: Insufficient cpu"
    assert [each.startswith(expected) for each in found.unplaced["message"]] == [True, True]


def test_a_type_can_be_sent_to_another_process():
    given = read_manifests(
        [node("m"), pod("own"), csi_node("m", 1), capacity("m", "1Gi")], "", "default", False
    )
    (node_type,) = node_types(load([]).packer.store, given, [], [])
    assert pickle.loads(pickle.dumps(node_type)) == node_type


def test_the_reason_counts_the_daemon_pods_of_the_new_node():
    found = vsched.size(load([workload("DaemonSet", "logs"), pod("web", "4")]), types=node("m"))
    assert found.unplaced["message"].item().startswith("On a new node: Insufficient cpu")


def test_pods_past_the_bound_on_reasons_keep_their_message(monkeypatch):
    monkeypatch.setattr(reasons, "MOST_EXPLAINED", 1)
    found = vsched.size(load([node("n1"), pod("one", "5"), deployment("web", 2, "6")]), like="n1")
    assert [each[:4] for each in found.unplaced["message"]] == ["0/1 ", "On a", "On a"]
    assert "so 1 more" in found.warnings[0]


@pytest.mark.parametrize("output", ["table", "json"])
def test_a_guess_is_in_every_form_of_the_answer(tmp_path, capfd, output):
    cluster = write(tmp_path / "cluster.json", [node("n1"), csi_node("n1", 2), *databases(4)])
    manifest, page = write(tmp_path / "type.json", [node("m")]), tmp_path / "page.html"
    with pytest.raises(SystemExit):
        main(["size", str(cluster), "--node-type", str(manifest), "-o", output, "--report", str(page)])
    out, err = capfd.readouterr()
    answered = out if output == "table" else " ".join(json.loads(out)["warnings"])
    assert [each.count("no CSINode gives") for each in (answered, err, page.read_text())] == [1, 1, 1]
