"""Defaulting, admission and the sums of requests."""

import pytest

from tests.objects.manifests import manifest, read_objects
from vsched.controlplane.admission import Admission, host_ports
from vsched.objects.pod import Pod
from vsched.objects.requests import totals
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Store


def admit(spec, *others, status=None):
    """Return the Admission of a store with one pod and some other objects, the pod, and the store."""
    store = Store()
    read_objects([manifest("Pod", "p", spec=spec, status=status), *others], store)
    return Admission(store), store[Pod]["default", "p"], store


def container(request=None, limit=None, **fields):
    resources = {
        "requests": {"cpu": request} if request else None,
        "limits": {"cpu": limit} if limit else None,
    }
    return {"name": "main", "resources": resources, **fields}


def sidecar(request):
    return container(request, restartPolicy="Always")


def cpu(spec, *others, needs_admission=True):
    """Return a pod's millicores: its real request, and what scoring counts once it is placed and before."""
    admission, pod, _ = admit(spec, *others)
    return tuple(
        each.get("cpu", 0) for each in totals(admission.demands(pod.spec, "default", needs_admission))
    )


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"containers": [container(1), container(2)]}, (3000, 3000, 3000)),
        ({"containers": [container(1), container()]}, (1000, 1100, 1100)),
        ({"containers": [container("0")]}, (0, 0, 0)),
        ({"containers": [container(limit=2)]}, (2000, 2000, 2000)),
        ({"containers": [container(1)], "initContainers": [container(4), container(2)]}, (4000, 4000, 4000)),
        ({"containers": [container(1)], "initContainers": [sidecar(2), container(4)]}, (6000, 6000, 6000)),
        ({"containers": [container(1)], "initContainers": [container(4), sidecar(2)]}, (4000, 4000, 4000)),
        ({"containers": [container(1)], "overhead": {"cpu": "250m"}}, (1250, 1250, 1250)),
        ({"containers": [container(1)], "resources": {"requests": {"cpu": 3}}}, (3000, 3000, 1000)),
        ({"containers": [container()], "resources": {"limits": {"cpu": 3}}}, (3000, 3000, 100)),
    ],
)
def test_requests_are_summed_as_upstream(spec, expected):
    assert cpu(spec) == expected


def test_a_stored_pod_is_not_defaulted_again():
    assert cpu({"containers": [container(limit=2)]}, needs_admission=False)[0] == 0


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"min": 1}, 1000),
        ({"min": 1, "max": 4}, 4000),
        ({"max": 4, "default": 3}, 3000),
        ({"default": 3, "defaultRequest": 2}, 2000),
    ],
)
def test_a_limit_range_fills_absent_requests(limits, expected):
    spec = {"limits": [{"type": "Container"} | {name: {"cpu": value} for name, value in limits.items()}]}
    here, elsewhere = (
        manifest("LimitRange", "r", meta={"namespace": n}, spec=spec) for n in ("default", "x")
    )
    assert cpu({"containers": [container()]}, here)[0] == expected
    assert cpu({"containers": [container("1500m")]}, here)[0] == 1500
    assert cpu({"containers": [container()]}, elsewhere)[0] == 0


@pytest.mark.parametrize(
    ("spec", "priority", "rejected"),
    [
        ({}, 5, False),
        ({"priorityClassName": "high"}, 9, False),
        ({"priorityClassName": "high", "priority": 1}, 1, False),
        ({"priorityClassName": "system-node-critical"}, 2_000_001_000, False),
        ({"priorityClassName": "nope"}, 0, True),
        ({"runtimeClassName": "nope"}, 5, True),
    ],
)
def test_priority_comes_from_the_class_or_the_lowest_default(spec, priority, rejected):
    classes = [
        manifest("PriorityClass", name, "scheduling.k8s.io/v1", value=value, globalDefault=True)
        for name, value in (("high", 9), ("low", 5))
    ]
    admission, pod, _ = admit(spec, *classes)
    rules = admission.rules(pod.spec, True)
    assert (rules.priority, rules.rejection is not None) == (priority, rejected)


def test_a_runtime_class_adds_overhead_and_rules():
    scheduling = {"nodeSelector": {"vm": "yes"}, "tolerations": [{"operator": "Exists", "key": "vm"}]}
    kata = manifest(
        "RuntimeClass", "kata", "node.k8s.io/v1", overhead={"podFixed": {"cpu": 1}}, scheduling=scheduling
    )
    spec = {"containers": [container(1)], "runtimeClassName": "kata"}
    admission, pod, _ = admit(spec, kata)
    rules = admission.rules(pod.spec, True)
    assert cpu(spec, kata)[0] == 2000
    assert rules.node_selector == {"vm": "yes"}
    assert {each.key.rpartition("/")[2] for each in rules.tolerations} == {"not-ready", "unreachable", "vm"}


@pytest.mark.parametrize(
    ("meta", "spec", "expected"),
    [({}, {}, "new"), ({}, {"storageClassName": ""}, ""), ({"resourceVersion": "1"}, {}, "")],
)
def test_a_claim_that_needs_admission_gets_the_newest_default_class(meta, spec, expected):
    marked = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    classes = [
        manifest(
            "StorageClass",
            name,
            "storage.k8s.io/v1",
            marked | {"creationTimestamp": f"{year}-01-01T00:00:00Z"},
        )
        for name, year in (("early", 2020), ("new", 2024))
    ]
    admission, _, store = admit({}, manifest("PersistentVolumeClaim", "c", meta=meta, spec=spec), *classes)
    assert admission.storage_class_name(store[PersistentVolumeClaim]["default", "c"]) == expected


def test_the_host_network_makes_host_ports():
    _, pod, _ = admit({"hostNetwork": True, "containers": [container(ports=[{"containerPort": 80}])]})
    assert host_ports(pod.spec, True) == [("TCP", 80, "0.0.0.0")]
