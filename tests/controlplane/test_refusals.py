"""New pods that a LimitRange, a class or an optional admission plugin refuses or changes."""

import pytest

import vsched
from tests.engine.builders import load, node, pod, schedule
from tests.whatif.builders import deployment, dumped, limit_range, priority_class

GPU = "nvidia.com/gpu"


def message(*objects):
    (row,) = schedule([node("n1", "64", "256Gi"), *objects]).values()
    assert row["status"] == ("Rejected" if row["message"] else "Scheduled")
    return row["message"]


@pytest.mark.parametrize(
    ("item", "resources", "expected"),
    [
        ({"min": {"cpu": "200m"}, "max": {"cpu": 2}}, {"requests": {"cpu": 1}}, None),
        (
            {"min": {"cpu": "200m"}},
            {"requests": {"cpu": "100m"}},
            "minimum cpu usage per Container is 200m, but request is 100m",
        ),
        (
            {"max": {"memory": "1Gi"}},
            {"limits": {"memory": "2Gi"}},
            "maximum memory usage per Container is 1Gi, but limit is 2Gi",
        ),
        (
            {"default": {"cpu": 1}},
            {"requests": {"cpu": 2}},
            'spec.containers[0].resources.requests: Invalid value: "2": must be less than or equal to cpu '
            "limit of 1",
        ),
        (
            {"maxLimitRequestRatio": {"cpu": 2}},
            {"requests": {"cpu": 1}, "limits": {"cpu": 3}},
            "cpu max limit to request ratio per Container is 2, but provided ratio is 3.000000",
        ),
        (
            {"type": "Pod", "min": {"cpu": 1}, "max": {"cpu": 2}},
            {},
            "[minimum cpu usage per Pod is 1.  No request is specified, "
            "maximum cpu usage per Pod is 2.  No limit is specified]",
        ),
    ],
)
def test_a_limit_range_bounds_new_pods_only(item, resources, expected):
    container = {"resources": resources}
    assert message(limit_range(**item), deployment("web", 1, container=container)) == expected
    assert message(limit_range(**item), pod("typed", container=container)) == expected
    assert message(limit_range(**item), dumped("old-0", phase="Pending", container=container)) is None


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"priority": 7}, "the integer value of priority (7) must not be provided in pod spec; "),
        ({"preemptionPolicy": "Never"}, "the string value of PreemptionPolicy (Never) must not be provided "),
        ({"priority": 7, "priorityClassName": "gone"}, "no PriorityClass with name gone was found"),
        ({"overhead": {"cpu": 1}}, "pod rejected: Pod Overhead set without corresponding RuntimeClass"),
    ],
)
def test_a_template_may_not_set_what_admission_does_but_a_written_pod_keeps_it(spec, expected):
    assert message(deployment("web", 1, **spec)).startswith(expected)
    assert message(pod("typed", **spec)) is None


def test_a_template_may_repeat_its_class():
    spec = {"priority": 7, "priorityClassName": "gold", "preemptionPolicy": "Never"}
    assert message(priority_class("gold", 7, preemptionPolicy="Never"), deployment("web", 1, **spec)) is None


GPU_NODE = node("g1", resources={GPU: "4"}, taints=[{"key": GPU, "value": "present", "effect": "NoSchedule"}])
GPU_POD = pod("train", container={"resources": {"limits": {GPU: 1}}})


def test_extended_resource_toleration_needs_its_flag_and_is_hinted_at():
    with pytest.warns(vsched.InputWarning, match="--enable-admission-plugins ExtendedResourceToleration"):
        assert vsched.capacity(vsched.load([GPU_NODE]), pod=GPU_POD).copies == 0
    cluster = vsched.load([GPU_NODE, GPU_POD, pod("plain")], admission_plugins="ExtendedResourceToleration")
    assert vsched.schedule(cluster).placements["node"].to_list() == ["g1", None]
    assert vsched.capacity(cluster, pod=GPU_POD).copies == 3


def test_pod_node_selector_needs_its_flag_and_is_hinted_at():
    annotations = {"scheduler.alpha.kubernetes.io/node-selector": "pool=b"}
    objects = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "annotations": annotations}}
    ]
    objects += [node("a1", labels={"pool": "a"}), node("b1", "1", labels={"pool": "b"})]
    objects += [pod("any"), pod("other", nodeSelector={"pool": "a"})]
    with pytest.warns(vsched.InputWarning, match="--enable-admission-plugins PodNodeSelector"):
        assert vsched.schedule(vsched.load(objects)).placements["node"].to_list() == ["a1", "a1"]
    cluster = vsched.load(objects, admission_plugins=["PodNodeSelector,ExtendedResourceToleration"])
    assert vsched.schedule(cluster).placements["node", "message"].rows() == [
        ("b1", None),
        (None, "pod node label selector conflicts with its namespace node label selector"),
    ]


def test_an_unknown_plugin_is_an_error():
    with pytest.raises(vsched.InputError, match="did you mean PodNodeSelector"):
        vsched.load([], admission_plugins="PodNodeSelecter")


def test_too_many_extended_resources_fail_only_that_pod():
    many = {f"example.com/r{number}": "1" for number in range(49)}
    wanting = {"resources": {"limits": many}}
    objects = [node("n1", resources=many), pod("wide", container=wanting), pod("plain")]
    objects += [pod("holder", on="n1", container=wanting)]
    objects += [pod("last", container={"resources": {"limits": {"example.com/r48": "1"}}})]
    statuses = vsched.schedule(load(objects)).placements["status"].to_list()
    assert statuses == ["Unsupported", "Scheduled", "Unschedulable"]
