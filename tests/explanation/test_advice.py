"""Advice has to work on a real cluster, where admission and the controllers have a say."""

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import (
    bound,
    claim_spec,
    deployment,
    limit_range,
    owned,
    quota,
    storage_class,
    workload,
    zoned,
)
from vsched.explanation.hints import rejection_hints
from vsched.synthetic import volumes
from vsched.synthetic.parts import ZONE, together

PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}
STORED = {"resourceVersion": "1"}


def explain(*objects, name="default/p", **options):
    return vsched.explain(load(objects), name, **options)


def taint(key, effect="NoSchedule"):
    return {"key": key, "effect": effect}


def manifest(kind, name, version="v1", **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def priority_class(name, value, **fields):
    return manifest("PriorityClass", name, "scheduling.k8s.io/v1", value=value, **fields)


def runtime_class(**fields):
    return manifest("RuntimeClass", "kata", "node.k8s.io/v1", handler="kata", **fields)


def claim(**spec):
    return manifest("PersistentVolumeClaim", "data", spec=claim_spec(**spec))


def gang(*names, cpu="4", **spec):
    labels = {"labels": {"app": "gang", "scheduling.x-k8s.io/pod-group": "g"}}
    group = manifest("PodGroup", "g", "scheduling.x-k8s.io/v1alpha1", spec={"minMember": len(names)})
    return [group, *(pod(name, cpu, metadata=labels, **spec) for name in names)]


NOT_READY = [taint("node.kubernetes.io/not-ready", effect) for effect in ("NoSchedule", "NoExecute")]
MINIMUM = manifest("LimitRange", "min", spec={"limits": [{"type": "Container", "min": {"cpu": "2"}}]})
FULL = [node("a"), pod("low", "4", on="a")]
CHANGES = {
    "a cordon comes with its taint": (
        [node("a", unschedulable=True, taints=[taint("node.kubernetes.io/unschedulable")]), pod("p")],
        ["uncordon a"],
    ),
    "a node that is not ready is mended": ([node("a", taints=NOT_READY), pod("p")], ["make a Ready again"]),
    "a node that is going away takes no pod": (
        [node("a", taints=[taint("ToBeDeletedByClusterAutoscaler")]), pod("p")],
        [],
    ),
    "taints are tolerated together": (
        [node("a", taints=[taint("x"), taint("y")]), pod("p")],
        ["tolerate x:NoSchedule and y:NoSchedule"],
    ),
    "requests are lowered together": (
        [node("a"), pod("p", "5", "9Gi")],
        ["request at most 4 cpu and at most 8192Mi memory"],
    ),
    "a node that lacks more adds no advice": (
        [node("a"), node("b", "2", "1Gi"), pod("p", "5", "2Gi")],
        ["request at most 4 cpu"],
    ),
    "overhead stays": (
        [
            node("a"),
            runtime_class(overhead={"podFixed": {"cpu": "250m"}}),
            pod("p", "5", runtimeClassName="kata"),
        ],
        ["request at most 3750m cpu"],
    ),
    "a LimitRange has a minimum": ([node("a", "1"), MINIMUM, pod("p", "2")], []),
    "a RuntimeClass puts its selector back": (
        [
            node("a"),
            runtime_class(scheduling={"nodeSelector": {"vm": "y"}}),
            pod("p", runtimeClassName="kata"),
        ],
        [],
    ),
    "an image needs its architecture": (
        [node("a"), pod("p", nodeSelector={"kubernetes.io/arch": "arm64"})],
        [],
    ),
    "a priority needs a class that preempts": (
        [
            *FULL,
            priority_class("polite", 5, preemptionPolicy="Never"),
            priority_class("high", 10),
            priority_class("higher", 20),
            pod("p"),
        ],
        ["raise its priority to 10, with the PriorityClass high"],
    ),
    "a static pod cannot be preempted": (
        [
            node("a"),
            pod("etcd", "4", on="a", metadata={"annotations": {"kubernetes.io/config.mirror": "x"}}),
            pod("p"),
        ],
        [],
    ),
    "a replica does not preempt another": ([node("a"), owned("p-0", "4", on="a"), owned("p")], []),
    "a replacement would take the port back": (
        [node("a"), owned("p-0", on="a", container=PORT), owned("p", container=PORT, hostNetwork=True)],
        ["drop its host ports and hostNetwork"],
    ),
    "a gang that preemption would not help": (
        [
            zoned("a", "1"),
            zoned("b", "2"),
            zoned("c", "3"),
            *gang("p", "q", cpu="3", affinity=together("gang", ZONE)),
        ],
        ["drop its required pod affinity"],
    ),
    "a gang is too large whatever it preempts": ([*FULL, *gang("p", "q")], []),
    "a gang preempts for all its members": (
        [*FULL, node("b"), *gang("p", "q")],
        ["raise its priority to 1, with a new PriorityClass"],
    ),
}


@pytest.mark.parametrize("case", CHANGES)
def test_changes(case):
    objects, expected = CHANGES[case]
    assert [change.description for change in explain(*objects).changes] == expected


def test_a_pod_is_removed_if_its_replacement_goes_elsewhere():
    nodes = [zoned("a", "1"), zoned("b", "2", "64", "64Gi")]
    found = explain(
        *nodes, owned("web", on="a", container=PORT), pod("p", container=PORT, nodeSelector={ZONE: "1"})
    )
    assert "remove default/web, whose replacement goes to another node" in [
        each.description for each in found.changes
    ]


def test_a_daemon_set_keeps_its_pod_on_its_node():
    found = explain(
        node("a", "1"), node("b"), pod("top", on="a", priority=2 * 10**9), workload("DaemonSet", "p")
    )
    assert (found.pod, found.changes) == ("default/p-a", ())


@pytest.mark.parametrize(
    ("big", "edit"),
    [
        (pod("p", "5"), "Edit Pod default/p"),
        (pod("p", "5", metadata=STORED), "Delete Pod default/p and create it again with the change"),
        (deployment("p", 1, "5"), "Edit the pod template of Deployment default/p"),
        (
            owned("p", "5", kind="StatefulSet", metadata=STORED),
            "Edit the pod template of StatefulSet default/p, and then delete Pod default/p",
        ),
    ],
)
def test_a_change_says_what_to_edit(big, edit):
    assert [change.edit for change in explain(node("a"), big).changes] == [edit]


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([], "is not in the input"),
        ([claim(storageClassName="gp2"), storage_class("gp3")], "StorageClass gp2 is not in the input"),
        ([claim(storageClassName="")], "has no StorageClass"),
        (bound("data", "a")[:1], "PersistentVolume pv-data, which is not in the input"),
        (bound("data", "far", ZONE), f"PersistentVolume pv-data, which needs a node with {ZONE}=far"),
        ([claim(), storage_class()], "needs a free PersistentVolume of class local with 1Gi"),
    ],
)
def test_a_hint_names_the_claim_and_what_it_lacks(objects, words):
    (hint,) = explain(node("a"), *objects, pod("p", volumes=[volumes.mount("data")])).hints
    assert hint.startswith("Claim default/data ")
    assert words in hint


def test_a_rejected_pod_gets_no_advice_about_nodes():
    found = explain(node("a"), pod("p", "5", priorityClassName="gone"))
    assert (found.changes, len(found.groups)) == ((), 0)
    assert found.hints[1].startswith("Create PriorityClass gone")


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (
            "exceeded quota: team, requested: pods=1, used: pods=2, limited: pods=2",
            "Raise ResourceQuota shop/team",
        ),
        ("failed quota: team: must specify limits.cpu for: main", "ResourceQuota shop/team needs them"),
        ("minimum cpu usage per Container is 500m, but request is 100m", "within the LimitRange"),
        ('Invalid value: "2": must be less than or equal to cpu limit of 1', "default limit"),
    ],
)
def test_a_hint_follows_the_api_servers_message(message, words):
    assert words in rejection_hints("shop", message)[1]


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (quota({"cpu": "500m"}), "Raise ResourceQuota default/team"),
        (quota({"limits.cpu": "8"}), "ResourceQuota default/team needs them"),
        (limit_range(min={"cpu": "2"}), "within the LimitRange"),
        (limit_range("Pod", max={"cpu": "2"}), "Give it requests and limits"),
        (limit_range(max={"cpu": "500m"}), "raise the max too"),
    ],
)
def test_a_pod_that_a_quota_or_a_limit_range_rejects_gets_a_hint(policy, words):
    found = explain(node("n1"), policy, pod("p"))
    assert (found.status, found.changes) == ("Rejected", ())
    assert words in found.hints[1]


def test_another_schedulers_pod_names_the_flag():
    assert "--scheduler-name volcano" in explain(node("a"), pod("p", schedulerName="volcano")).hints[0]


def test_nodes_are_grouped_by_cause_with_the_nearest_first():
    found = explain(
        node("a", "1", taints=[taint("x")]),
        node("b", "9", taints=[taint("x")]),
        node("c", "2"),
        node("d", "7"),
        pod("p", "8"),
    )
    assert found.groups["causes", "nodes"].rows() == [
        (["Insufficient cpu"], ["d", "c"]),
        (["taint x"], ["b"]),
        (["taint x", "Insufficient cpu"], ["a"]),
    ]


@pytest.mark.parametrize(
    "name",
    [
        "api",
        "default/api",
        "deploy/api",
        "deployments.apps/api",
        "default/deployment/api",
        "Deployment default/api",
    ],
)
def test_a_workload_stands_for_its_first_unplaced_pod(name):
    found = explain(node("a"), deployment("api", 5, "2"), name=name)
    assert (found.status, found.workload) == ("Unschedulable", "Deployment default/api")
    assert (found.unplaced, found.replicas) == (3, 5)


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("idle", "Deployment default/idle has no pending pod"),
        ("api", "could be 'Deployment default/api' or 'DaemonSet default/api'"),
        ("job/api", "no pending Pod is named"),
    ],
)
def test_a_name_that_means_no_one_pending_workload_is_an_error(name, error):
    with pytest.raises(vsched.InputError, match=error):
        explain(
            node("a"), deployment("idle", 0), deployment("api", 1), workload("DaemonSet", "api"), name=name
        )
