"""`vsched run` allocates and reserves claims, beside the real resourceclaim controller."""

import json

import pytest

from bench.proxy import Reply
from tests.live.devices.ledger import consumers
from tests.live.devices.manifests import (
    DRIVER,
    FROM_TEMPLATE,
    allocated,
    claimant,
    device_class,
    devices,
    gpu_node,
    request,
    resource_claim,
    resource_slice,
    selectors,
    template,
    using,
)
from tests.live.harness import node, pod, until
from vsched.synthetic import parts


def opaque(**parameters):
    return {"opaque": {"driver": DRIVER, "parameters": parameters}}


def test_allocations_are_those_that_kube_scheduler_writes(cluster, schedule):
    def fill(scheduler):
        cluster.plane.clear()
        cluster.api.request("PATCH", "/api/v1/namespaces/default", {"metadata": {"labels": admin}})
        cluster.add(
            device_class(config=[opaque(of="class", unset=None), opaque(of="class again")]),
            device_class("other", config=[opaque(of="other class")]),
            node("a", zone="x"),
            resource_slice("a", devices(5)),
            resource_slice("zone", zonal, nodeSelector=parts.node_selector("zone", "In", "x")),
            resource_slice(
                "everywhere", [{"name": "far", "attributes": {"index": {"int": 20}}}], allNodes=True
            ),
            *claims,
            pod("user", schedulerName=scheduler, **using(*(each["metadata"]["name"] for each in claims))),
        )

    def written():
        cluster.host("user")
        stored = map(cluster.get, claims)
        return [
            (each["metadata"]["finalizers"], each["status"]["allocation"], consumers(each)) for each in stored
        ]

    def index(condition):
        return selectors(f"device.attributes['{DRIVER}'].index {condition}")

    admin = {"resource.kubernetes.io/admin-access": "true"}
    zonal = [{"name": "near", "attributes": {"index": {"int": 10}}}]
    ways = [
        {"name": "none", "deviceClassName": "gpu", "selectors": index("> 99")},
        {"name": "some", "deviceClassName": "other", "selectors": index("== 2")},
    ]
    config = [
        opaque(of="all", unset=None, big=2**60),
        {"requests": ["pair", "either"], **opaque(of="two")},
        {"requests": ["either/some"], **opaque(of="chosen")},
        {"requests": ["either/none"], **opaque(of="passed over")},
    ]
    requests = (
        request("pair", count=2, selectors=index("< 2")),
        {"name": "either", "firstAvailable": ways},
        request("last", selectors=index("== 3")),
    )
    claims = [
        resource_claim("local", *requests, config=config),
        resource_claim("zonal", request(selectors=index("== 10"))),
        resource_claim("global", request(selectors=index("== 20"))),
        resource_claim("watching", request(adminAccess=True, selectors=index("== 4"))),
        resource_claim("empty") | {"spec": {}},
    ]
    fill("default-scheduler")
    with cluster.plane.scheduler({}):
        expected = written()
    fill("vsched")
    schedule()
    assert written() == expected


def test_claims_from_a_template_get_the_devices_as_the_controller_frees_them(
    cluster, ledger, controller, schedule, proxy
):
    cluster.add(*gpu_node("a", 3), *gpu_node("b", 3), template())
    scheduler = schedule()
    cluster.add(*(pod(f"p{index}", **FROM_TEMPLATE) for index in range(12)))
    first = cluster.bound(6)
    for name in cluster.pods().keys() - first.keys():
        cluster.refused(name, "2 cannot allocate all claims. still not schedulable")
    for name in first:
        cluster.api.delete(pod(name))
    cluster.bound(6)
    assert sum("/resourceclaims/" in each.path for each in proxy.writes()) == 2 * 12
    assert scheduler.sync.repacks == 1


def test_pods_share_a_claim_that_is_being_allocated(cluster, ledger, schedule):
    names = sorted(f"p{index}" for index in range(20))
    cluster.add(*gpu_node("a", 1), *gpu_node("b", 1), resource_claim("shared"))
    cluster.add(*(pod(name, **using("shared")) for name in names))
    schedule()
    assert set(cluster.bound(20).values()) == {"a"}
    assert consumers(ledger.claims()["shared"]) == names


def test_a_pod_is_tried_again_when_its_claim_its_class_and_its_device_come(cluster, ledger, schedule):
    cluster.add(node("a"), pod("user", **using("late")), pod("plain"))
    schedule()
    cluster.host("plain")
    assert cluster.condition("user") == {}
    cluster.add(resource_claim("late", request(deviceClassName="new")))
    cluster.refused("user", "device class new does not exist")
    cluster.add(device_class("new"))
    cluster.refused("user", "cannot allocate all claims")
    cluster.add(resource_slice("a", devices(1)))
    assert cluster.host("user") == "a"


def test_a_claim_that_keeps_its_pod_from_all_nodes_is_deallocated(cluster, ledger, schedule):
    cluster.add(*gpu_node("full", 2, cores=1), *gpu_node("roomy", 2), pod("owner", nodeName="full"))
    owner = {"resource": "pods", "name": "owner", "uid": cluster.pods()["owner"]["metadata"]["uid"]}
    cluster.add(
        allocated(resource_claim("idle"), "full"),
        allocated(resource_claim("busy"), "full", "gpu-1", reservedFor=[owner]),
        pod("moves", **using("idle")),
        pod("stuck", **using("busy")),
    )
    schedule()
    assert cluster.host("moves") == "roomy"
    cluster.refused("stuck", "resourceclaim not available on the node. still not schedulable")
    assert ledger.held() == {"idle": ["roomy/gpu-0"], "busy": ["full/gpu-1"]}


def test_a_preemptor_is_allocated_once_its_victim_is_gone(cluster, ledger, schedule):
    cluster.add(parts.priority_class("high", 10), *gpu_node("a", 2, cores=1))
    cluster.add(*claimant("low", terminationGracePeriodSeconds=600))
    schedule()
    cluster.host("low")
    cluster.add(*claimant("high", priorityClassName="high"))
    until(lambda: "deletionTimestamp" in cluster.pods()["low"]["metadata"])
    assert ledger.held().keys() == {"low"}
    cluster.api.delete(pod("low"))
    assert cluster.host("high") == "a"


def test_a_selector_that_fails_is_an_error(cluster, ledger, schedule):
    failing = request(selectors=selectors(f"device.attributes['{DRIVER}'].absent"))
    cluster.add(*gpu_node("a", 1), *claimant("user", failing))
    schedule()
    assert cluster.refused("user", "no such key: absent")["reason"] == "SchedulerError"


@pytest.mark.parametrize(
    ("refused", "status", "words"),
    [
        ("resourceclaims", 403, "it cannot watch resourceclaims"),
        ("resourceslices", 403, "it cannot watch resourceslices"),
        ("resource.k8s.io", 404, "does not serve resource.k8s.io/v1"),
    ],
)
def test_without_one_of_the_kinds_only_pods_with_claims_wait(
    cluster, ledger, schedule, proxy, refused, status, words
):
    cluster.add(*gpu_node("a", 2), allocated(resource_claim("old"), "a"), *claimant("user"), pod("plain"))
    proxy.fault = lambda request: Reply(status) if f"/{refused}" in request.path else None
    schedule()
    cluster.host("plain")
    cluster.refused("user", words)
    proxy.fault = lambda request: None
    cluster.host("user")
    assert ledger.held()["user"] == ["a/gpu-1"]


def test_invalid_objects_hold_up_only_their_pods_and_a_claim_keeps_its_device(
    cluster, ledger, schedule, proxy
):
    sized = resource_slice("b", devices(1, capacity={"memory": {"value": "77Gi"}}))
    cluster.add(node("b", 128), sized, device_class("odd", selectors=selectors("77 == 77")))
    cluster.add(*claimant("picky", request(deviceClassName="odd")))
    odd = allocated(resource_claim("odd", request(count=77)), "a")
    cluster.add(*gpu_node("a", 2), odd, pod("sharer", **using("odd")), *claimant("user"))
    proxy.rewrite = lambda body: (
        body.replace(b'"ExactCount","count":77', b'"Most"')
        .replace(b"77Gi", b"lots")
        .replace(b"77 == 77", b"77 ==")
    )
    schedule()
    cluster.host("user")
    cluster.refused("picky", "odd")
    cluster.refused("sharer", "vsched cannot read ResourceClaim default/odd")
    assert ledger.held()["user"] == ["a/gpu-1"]


def test_a_snapshot_has_the_kinds_of_devices_without_the_drivers_settings(cluster, call, proxy, tmp_path):
    def snapshot():
        assert call("snapshot", proxy.kubeconfig, "--out", tmp_path / "now.json").returncode == 0
        return (tmp_path / "now.json").read_text()

    config = [opaque(password="hunter2")]
    made = template()
    made["spec"]["spec"]["devices"]["config"] = config
    cluster.add(device_class(config=config), *gpu_node("a", 1), made, resource_claim("one", config=config))
    text = snapshot()
    kinds = {each["kind"] for each in json.loads(text)["items"] if each["apiVersion"] == made["apiVersion"]}
    assert kinds == {"DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate"}
    assert "hunter2" not in text

    proxy.fault = lambda request: Reply(404) if "resource.k8s.io" in request.path else None
    assert "ResourceClaim" not in snapshot()
    cluster.add(pod("user", **using("one")))
    assert "could not list" in call("schedule", proxy.kubeconfig).stderr
