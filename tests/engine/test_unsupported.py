"""What vsched does not model, or the input leaves out, is never passed over in silence."""

import warnings

import pytest

import vsched
from tests.engine.builders import node, pod

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

GPU = "example.com/gpu"
GANG = {"schedulingPolicy": {"gang": {"minCount": 2}}}
OF_JOB = {"ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "train", "controller": True}]}


def device_class(**metadata):
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "DeviceClass",
        "metadata": {"name": "gpu", **metadata},
        "spec": {"extendedResourceName": GPU, "selectors": [{"cel": {"expression": "true"}}]},
    }


def requesting(resource, amount="1", name="new", **options):
    return pod(name, container={"resources": {"limits": {resource: amount}}}, **options)


def job(parallelism=2, **metadata):
    spec = {"parallelism": parallelism, "scheduling": GANG, "template": {"spec": pod("train")["spec"]}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train", **metadata}, "spec": spec}


def statuses(objects, version="1.36", **options):
    cluster = vsched.load(objects, kubernetes_version=version, **options)
    return vsched.schedule(cluster).placements["status"].to_list()


def notes(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return "\n".join(str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("version", "more", "warned"),
    [
        ("1.36", [], True),
        ("1.35", [], False),
        ("1.36", [device_class()], False),
        ("1.36", [node("gpu", resources={GPU: "1"})], False),
    ],
)
def test_a_dump_without_device_classes_gets_a_warning_if_they_could_matter(version, more, warned):
    objects = [node("n"), requesting(GPU), *more]
    assert ("DeviceClass" in notes(lambda: statuses(objects, version))) == warned


NATIVE = {"metadata": {"name": "g"}, "spec": GANG}


@pytest.mark.parametrize(
    "group",
    [
        {"apiVersion": "scheduling.k8s.io/v1alpha2", "kind": "PodGroup", **NATIVE},
        {"apiVersion": "scheduling.k8s.io/v1beta1", "kind": "PodGroupList", "items": [NATIVE]},
        {"apiVersion": "scheduling.k8s.io/v1alpha1", "kind": "Workload", "metadata": {"name": "g"}},
    ],
)
def test_kubernetes_own_pod_group_is_not_taken_for_another_projects(group):
    objects = [node("n"), group, pod("member", metadata={"labels": {"scheduling.x-k8s.io/pod-group": "g"}})]
    assert statuses(objects) == ["Unschedulable"]


@pytest.mark.parametrize(
    ("running", "warned"),
    [
        ([pod("old", "4", on="n", schedulingGroup={"podGroupName": "g"})], True),
        (
            [
                pod(
                    "old",
                    "4",
                    on="n",
                    workloadRef={"name": "g"},
                    resourceClaims=[{"name": "c", "resourceClaimName": "c"}],
                )
            ],
            True,
        ),
        ([job(1), pod("old", "4", on="n", metadata=OF_JOB)], True),
        ([pod("old", "4", on="n", resourceClaims=[{"name": "c", "resourceClaimName": "c"}])], False),
    ],
)
def test_preempting_a_member_says_that_this_is_not_modelled(running, warned):
    cluster = vsched.load([node("n"), *running, pod("new", priority=5)])
    for question in (vsched.schedule, lambda cluster: vsched.explain(cluster, "default/new")):
        said = notes(lambda: question(cluster))  # noqa: B023
        assert ("real victims may differ: default/old would be preempted" in said) == warned
