"""`vsched bind` gives each pod the devices of the plan, if it still can."""

import json

from tests.live.devices.ledger import consumers
from tests.live.devices.manifests import (
    DRIVER,
    FROM_TEMPLATE,
    allocated,
    claimant,
    devices,
    gpu_node,
    request,
    resource_claim,
    resource_slice,
    selectors,
    template,
    using,
)
from tests.live.harness import bind_results, pod, until
from vsched.synthetic import parts

DEFAULT = {"schedulerName": "default-scheduler"}


def edit(plan, **devices_by_pod):
    """Replace the devices of some rows of a plan, or with None drop the field."""
    content = json.loads(plan.read_text())
    for row in content["pods"]:
        if row["name"] in devices_by_pod:
            planned = row.pop("devices")
            if names := devices_by_pod[row["name"]]:
                row["devices"] = [planned[0] | {"device": name} for name in names]
    plan.write_text(json.dumps(content))


def test_each_device_must_still_be_published_suit_and_be_free(cluster, ledger, call, proxy, make_plan):
    low = request(selectors=selectors(f"device.attributes['{DRIVER}'].index < 2"))
    names = "fine", "taken", "withdrawn", "changed", "moved", "given", "unplanned", "surplus", "all"
    for name in names:
        wanted = request(allocationMode="All") if name == "all" else low
        cluster.add(
            *gpu_node(name, 2), *claimant(name, wanted, nodeSelector={parts.HOSTNAME: name}, **DEFAULT)
        )
    plan = make_plan()
    edit(plan, fine=["gpu-1"], unplanned=None, surplus=["gpu-0", "gpu-1"])
    cluster.add(allocated(resource_claim("intruder"), "taken"))
    cluster.api.patch_status(
        resource_claim("given"), allocated(resource_claim(""), "given", "gpu-1")["status"]
    )
    changed = [{"name": "gpu-0", "attributes": {"index": {"int": 7}}}, devices(2)[1]]
    for name, listed in (("withdrawn", devices(2)[1:]), ("changed", changed), ("all", devices(3))):
        cluster.patch(resource_slice(name, []), spec={"devices": listed})
    cluster.api.delete(resource_slice("moved", []))
    cluster.add(resource_slice("moved", devices(2), nodeName="elsewhere"))

    assert bind_results(call("bind", proxy.kubeconfig, plan, "--dry-run"))["fine"] == "fine: would bind"
    assert proxy.writes() == []
    results = bind_results(call("bind", proxy.kubeconfig, plan))
    unmet = "skipped: its claims can no longer be met on node {0} with gpu.example.com/{0}/gpu-0"
    assert {name: text.removeprefix(f"{name}: ") for name, text in results.items()} == {
        "fine": "bound",
        "taken": f"skipped: device {DRIVER}/taken/gpu-0 is in use by claim default/intruder",
        "withdrawn": f"skipped: device {DRIVER}/withdrawn/gpu-0 is no longer published",
        "changed": unmet.format("changed"),
        "moved": unmet.format("moved"),
        "given": "skipped: its claim given has been given other devices",
        "unplanned": "skipped: no devices were chosen for its claim unplanned",
        "surplus": unmet.format("surplus") + f", {DRIVER}/surplus/gpu-1",
        "all": unmet.format("all") + f", {DRIVER}/all/gpu-1",
    }
    assert ledger.held() == {"fine": ["fine/gpu-1"], "intruder": ["taken/gpu-0"], "given": ["given/gpu-1"]}


def test_rows_are_checked_on_top_of_each_other(cluster, ledger, call, kubeconfig, make_plan):
    cluster.add(*gpu_node("a", 3), *claimant("first", **DEFAULT), *claimant("second", **DEFAULT))
    cluster.add(pod("sharer", **using("first"), **DEFAULT), allocated(resource_claim("old"), "a", "gpu-2"))
    cluster.add(pod("without-devices", **using("old"), **DEFAULT))
    plan = make_plan()
    edit(plan, second=["gpu-0"], **{"without-devices": None})
    assert bind_results(call("bind", kubeconfig, plan)) == {
        "first": "a: bound",
        "second": f"a: skipped: device {DRIVER}/a/gpu-0 is in use by claim default/first",
        "sharer": "a: bound",
        "without-devices": "a: bound",
    }
    assert consumers(ledger.claims()["first"]) == ["first", "sharer"]


def test_a_victims_device_is_taken_once_the_controller_has_released_it(
    cluster, ledger, controller, call, kubeconfig, make_plan
):
    def add(name, **spec):
        cluster.add(pod(name, **FROM_TEMPLATE, **DEFAULT, terminationGracePeriodSeconds=0, **spec))
        until(lambda: cluster.pods()[name]["status"].get("resourceClaimStatuses"))

    cluster.add(parts.priority_class("high", 10), template(), *gpu_node("a", 2, cores=1))
    add("low")
    assert bind_results(call("bind", kubeconfig, make_plan())) == {"low": "a: bound"}
    add("high", priorityClassName="high")
    plan = make_plan()
    assert bind_results(call("bind", kubeconfig, plan))["high"].endswith("default/low: pass --evict")
    assert bind_results(call("bind", kubeconfig, plan, "--evict")) == {"high": "a: bound"}
    assert list(ledger.held().values()) == [["a/gpu-0"]]


def test_a_pod_whose_claim_is_not_made_yet_is_skipped(cluster, ledger, call, kubeconfig, make_plan):
    cluster.add(template(), *gpu_node("a", 1), pod("early", **FROM_TEMPLATE, **DEFAULT))
    plan = make_plan()
    assert bind_results(call("bind", kubeconfig, plan)) == {
        "early": "a: skipped: its claim gpu is not created yet"
    }
    edit(plan, early=None)
    assert bind_results(call("bind", kubeconfig, plan))["early"].endswith("ResourceClaim not created yet")
