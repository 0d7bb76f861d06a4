"""What Kubernetes 1.36 turns on, against an API server that has those gates on."""

import pytest

from bench.plane import ReusableControlPlane
from bench.proxy import Reply
from tests.live.conftest import deploy
from tests.live.devices.ledger import consumers, results
from tests.live.devices.manifests import (
    DRIVER,
    allocated,
    claimant,
    device_class,
    devices,
    request,
    resource_claim,
    resource_slice,
)
from tests.live.devices.test_device_plans import edit
from tests.live.harness import bind_results, node, pod, until

GATES = "--feature-gates=" + ",".join(
    f"DRA{name}=true"
    for name in (
        "ConsumableCapacity",
        "DeviceBindingConditions",
        "DeviceTaints",
        "ExtendedResource",
        "PartitionableDevices",
    )
)
GPU = "example.com/gpu"


@pytest.fixture(scope="module")
def _running_control_plane(kubernetes_bin):
    flags = (
        GATES,
        "--runtime-config=resource.k8s.io/v1alpha3=true",
    )  # kube-scheduler waits for DeviceTaintRules
    with ReusableControlPlane(kubernetes_bin, apiserver_flags=flags) as plane:
        yield plane


@pytest.fixture(scope="module")
def token(_running_control_plane):
    return deploy(_running_control_plane.api)


def requesting(name, count=1, **spec):
    """Make a pod that asks for an extended resource."""
    made = pod(name, **spec)
    made["spec"]["containers"][0]["resources"]["limits"] = {GPU: str(count)}
    return made


def test_shares_tolerations_and_extended_resources_are_written_as_by_kube_scheduler(cluster, schedule):
    policy = {"default": "1Gi", "validRange": {"min": "1Gi", "step": "1Gi"}}
    shareable = {
        "allowMultipleAllocations": True,
        "capacity": {"memory": {"value": "8Gi", "requestPolicy": policy}},
        "taints": [{"key": "old", "effect": "NoSchedule"}],
    }
    wanted = request(
        capacity={"requests": {"memory": "1500Mi"}}, tolerations=[{"key": "old", "operator": "Exists"}]
    )

    def fill(scheduler):
        cluster.plane.clear()
        listed = [*devices(1, **shareable), *devices(3)[1:]]
        cluster.add(device_class(extendedResourceName=GPU), node("a"), resource_slice("a", listed))
        cluster.add(*claimant("sharer", wanted, schedulerName=scheduler))
        cluster.add(requesting("classic", 2, schedulerName=scheduler))

    def written():
        cluster.bound(2)
        share = cluster.get(resource_claim("sharer"))
        assert results(share)[0].pop("shareID")
        status = cluster.pods()["classic"]["status"]["extendedResourceClaimStatus"]
        made = cluster.get(resource_claim(status["resourceClaimName"]))
        for claim in (share, made):
            claim["status"]["allocation"].pop("allocationTimestamp", None)
        metadata = made["metadata"]
        return (
            (share["status"]["allocation"], status["requestMappings"]),
            (made["spec"], made["status"]["allocation"], consumers(made)),
            (metadata["name"][:-5], metadata["annotations"], metadata["finalizers"]),
        )

    fill("default-scheduler")
    with cluster.plane.scheduler({}, GATES):
        expected = written()
    # 1.34 leaves these out while it has consumable capacity on. 1.36 copies them.
    expected[0][0]["devices"]["results"][0].setdefault("tolerations", wanted["exactly"]["tolerations"])
    fill("vsched")
    schedule()
    assert written() == expected


def test_the_claim_of_an_extended_resource_is_deleted_unless_its_pod_is_bound(
    cluster, ledger, schedule, proxy
):
    cluster.add(device_class("named", extendedResourceName=GPU), node("a"), resource_slice("a", devices(1)))
    uid = cluster.add(requesting("user"))["metadata"]["uid"]
    left_over = allocated(resource_claim("left-over"), "a")
    left_over["metadata"] |= {
        "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
        "ownerReferences": [
            {"apiVersion": "v1", "kind": "Pod", "name": "user", "uid": uid, "controller": True}
        ],
    }
    cluster.add(left_over)
    refusals = [Reply(403)]
    proxy.fault = lambda request: refusals.pop() if request.binds and refusals else None
    schedule()
    cluster.host("user")
    name = cluster.pods()["user"]["status"]["extendedResourceClaimStatus"]["resourceClaimName"]
    assert (list(ledger.claims()), refusals) == ([name], [])
    cluster.add(requesting("next"))
    cluster.refused("next", "cannot allocate all claims")


def test_a_pod_that_goes_to_a_node_with_the_resource_after_all_names_no_claim(
    cluster, ledger, schedule, proxy
):
    cluster.add(device_class("named", extendedResourceName=GPU), node("a"), resource_slice("a", devices(1)))
    cluster.add(requesting("user"))
    proxy.fault = lambda request: Reply(403) if request.binds and b'"a"' in request.body else None
    schedule()
    cluster.refused("user", "403")
    with_plugin = node("b")
    with_plugin["status"]["allocatable"][GPU] = "1"
    cluster.add(with_plugin)
    cluster.patch(node("a"), spec={"unschedulable": True})
    assert cluster.host("user") == "b"
    assert (cluster.pods()["user"]["status"].get("extendedResourceClaimStatus"), ledger.claims()) == (
        None,
        {},
    )


def test_an_extended_resource_is_not_allocated_without_a_view_of_the_claims(cluster, ledger, schedule, proxy):
    cluster.add(device_class("named", extendedResourceName=GPU), node("a"), resource_slice("a", devices(1)))
    cluster.add(allocated(resource_claim("unseen"), "a"), requesting("user"))
    proxy.fault = lambda request: Reply(403) if "/resourceclaims" in request.path else None
    schedule()
    cluster.refused("user", "it cannot watch resourceclaims")
    assert list(ledger.claims()) == ["unseen"]


def test_a_plan_gives_an_extended_resource_its_claim(cluster, ledger, call, kubeconfig, make_plan):
    cluster.add(device_class("named", extendedResourceName=GPU), node("a"), resource_slice("a", devices(2)))
    cluster.add(*(requesting(name, schedulerName="default-scheduler") for name in ("planned", "unplanned")))
    plan = make_plan()
    edit(plan, unplanned=None)
    assert bind_results(call("bind", kubeconfig, plan)) == {
        "planned": "a: bound",
        "unplanned": "a: skipped: no devices were chosen for its claim <extended-resources>",
    }
    assert list(ledger.held().values()) == [["a/gpu-0"]]


def test_a_pod_is_bound_once_its_device_meets_its_binding_conditions(cluster, ledger, schedule):
    def report(condition):
        until(
            lambda: consumers(ledger.claims()["user"]) and "devices" not in ledger.claims()["user"]["status"]
        )
        assert cluster.hosts() == {}
        fields = {
            "status": "True",
            "reason": "Said",
            "message": "so",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }
        device = {
            "driver": DRIVER,
            "pool": "far",
            "device": "gpu-0",
            "conditions": [{"type": condition, **fields}],
        }
        cluster.api.patch_status(resource_claim("user"), {"devices": [device]})

    listed = devices(1, bindsToNode=True, bindingConditions=["Attached"], bindingFailureConditions=["Broken"])
    cluster.add(node("a"), resource_slice("far", listed, allNodes=True), *claimant("user"))
    schedule()
    report("Broken")
    cluster.refused("user", 'device binding failed: claim=user, reason=Said, message="so"')
    report("Attached")
    assert cluster.host("user") == "a"
    allocation = ledger.claims()["user"]["status"]["allocation"]
    assert allocation.keys() == {"devices", "nodeSelector", "allocationTimestamp"}
