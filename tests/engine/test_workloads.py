import pytest

import vsched
from tests.engine.builders import load, node, pod


def owned_by(kind, name, **labels):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}], "labels": labels}


def workload(kind, name, replicas, cpu="1", **metadata):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod("x", cpu)["spec"]}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template},
    }


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([pod("p")], None),
        ([workload("Deployment", "api", 1, namespace="shop")], "Deployment shop/api"),
        ([workload("StatefulSet", "db", 1)], "StatefulSet default/db"),
        ([workload("ReplicaSet", "api-1", 1, **owned_by("Rollout", "api"))], "Rollout default/api"),
        ([pod("p", metadata=owned_by("ReplicaSet", "api-7d"))], "ReplicaSet default/api-7d"),
        (
            [pod("p", metadata=owned_by("ReplicaSet", "api-7d", **{"pod-template-hash": "7d"}))],
            "Deployment default/api",
        ),
    ],
)
def test_a_row_names_its_workload(objects, expected):
    assert vsched.schedule(load([node("n"), *objects])).placements["workload"].to_list() == [expected]


def test_a_pod_exists_if_an_api_server_has_it():
    objects = [
        node("n"),
        pod("typed"),
        pod("stored", metadata={"resourceVersion": "7"}),
        pod("with-uid", metadata={"uid": "u"}),
        workload("Deployment", "api", 1, resourceVersion="8", uid="v"),
    ]
    assert vsched.schedule(load(objects)).placements["exists"].to_list() == [False, True, True, False]


def test_workloads_are_counted_with_their_running_pods_and_the_worst_comes_first():
    objects = [
        node("n"),
        pod("bare", "9"),
        pod("train-0", "0", on="n", metadata=owned_by("Job", "train")),
        pod("train-1", "0", metadata=owned_by("Job", "train")),
        pod("api-0", on="n"),
        workload("StatefulSet", "api", 7),
        workload("StatefulSet", "api", 1, "0", namespace="lab"),
    ]
    assert vsched.schedule(load(objects)).workloads.rows() == [
        ("StatefulSet default/api", 7, 6, 3, 3),
        ("Job default/train", 2, 1, 1, 0),
        ("StatefulSet lab/api", 1, 1, 1, 0),
    ]
