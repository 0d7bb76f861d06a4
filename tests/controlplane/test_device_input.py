"""How devices and claims get from the input to the scheduler: versions, gates, admission and snapshots."""

import warnings

import pytest
from msgspec import to_builtins

import vsched
from tests.engine.builders import load, node, pod, schedule
from tests.validation.device_objects import (
    DRIVER,
    FROM_TEMPLATE,
    SHARING,
    claim,
    device_class,
    device_slice,
    request,
    selectors,
    template,
)
from tests.whatif.builders import deployment, quota, workload
from vsched.benchmark.client import ApiError
from vsched.cluster.missing_kinds import DEVICES_DUMP_COMMAND
from vsched.loading import snapshot
from vsched.objects.kinds import DEVICE_KINDS

DEVICES = "gpu.deviceclass.resource.k8s.io/devices"
CLAIMS = "count/resourceclaims.resource.k8s.io"
TAINTED = {"taints": [{"key": "broken", "effect": "NoSchedule"}]}
NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}


def cluster(gpus=2):
    return [node("n1", "64", "64Gi"), device_class(), device_slice(*[{}] * gpus)]


def stored(manifest, **metadata):
    return manifest | {"metadata": manifest["metadata"] | {"resourceVersion": "1", **metadata}}


def statuses(*sources, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vsched.InputWarning)
        return vsched.schedule(vsched.load(*sources, **options)).placements["status"].to_list()


def warned(objects, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        vsched.load(objects, **options)
    return [str(each.message) for each in caught]


def running(name, device):
    """A dump's pod, and the claim that was made for it."""
    made = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": f"{name}-gpu"}]}
    owner = {"kind": "Pod", "name": name, "uid": name, "controller": True}
    status = {
        "allocation": {
            "devices": {"results": [{"request": "gpu", "driver": DRIVER, "pool": "n1", "device": device}]}
        },
        "reservedFor": [{"resource": "pods", "name": name, "uid": name}],
    }
    return [
        stored(pod(name, on="n1", status=made, **FROM_TEMPLATE), uid=name),
        stored(claim(name=f"{name}-gpu"), ownerReferences=[owner]) | {"status": status},
    ]


@pytest.mark.parametrize("version", ["v1", "v1beta2", "v1beta1"])
def test_each_version_is_read(version):
    wanted = request(selectors=selectors(f"device.attributes['{DRIVER}'].fast"))
    devices = [{"attributes": {"fast": {"bool": fast}}} for fast in (False, True)]
    if version == "v1beta1":
        wanted, devices = {"name": "gpu", **wanted["exactly"]}, [{"basic": each} for each in devices]
    objects = [device_class(), device_slice(*devices), template(wanted)]
    objects = [node("n1"), *(each | {"apiVersion": f"resource.k8s.io/{version}"} for each in objects)]
    objects.append(deployment("web", 2, **FROM_TEMPLATE))
    assert warned(objects) == []
    assert statuses(objects) == ["Scheduled", "Unschedulable"]


def test_an_alpha_version_is_passed_over_with_a_warning():
    old_form = {"resourceClaims": [{"name": "gpu", "source": {"resourceClaimTemplateName": "gpus"}}]}
    objects = [*cluster(), template() | {"apiVersion": "resource.k8s.io/v1alpha3"}, pod("p", **old_form)]
    assert any(
        "a ResourceClaimTemplate in resource.k8s.io/v1alpha3 is not read" in each for each in warned(objects)
    )
    assert schedule(objects)["p"]["message"] == 'could not find ResourceClaimTemplate "default/gpus"'


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet", "Job", "DaemonSet"])
def test_a_workloads_pods_have_its_claims(kind):
    assert statuses([*cluster(0), template(), workload(kind, "w", 1, **FROM_TEMPLATE)]) == ["Unschedulable"]
    assert statuses([*cluster(1), template(), workload(kind, "w", 1, **FROM_TEMPLATE)]) == ["Scheduled"]


def test_a_gated_field_is_dropped_from_a_new_object_unless_a_stored_one_shows_the_gate_to_be_on():
    objects = [node("n1"), device_class(), template(), pod("p", **FROM_TEMPLATE)]
    tainted = device_slice(TAINTED)
    assert warned([*objects, tainted]) == [
        "source 1: ResourceSlice n1: taints is dropped, since Kubernetes 1.34 has it off"
    ]
    assert statuses([*objects, tainted]) == ["Scheduled"]
    assert statuses([*objects, tainted], kubernetes_version="1.36") == ["Unschedulable"]
    assert statuses([*objects, stored(tainted)]) == ["Unschedulable"]
    assert statuses([*objects, tainted, stored(device_slice(TAINTED, node="n2"))]) == ["Unschedulable"]


def test_the_fields_that_are_dropped_are_those_that_the_api_server_drops(control_plane):
    counters = {"memory": {"value": "1"}}
    device = TAINTED | {
        "capacity": {"memory": {"value": "2", "requestPolicy": {"default": "1"}}},
        "consumesCounters": [{"counterSet": "gpu", "counters": counters}],
        "allowMultipleAllocations": True,
        "bindsToNode": True,
        "bindingConditions": ["Attached"],
        "bindingFailureConditions": ["Failed"],
    }
    gated = {"tolerations": [{"key": "a", "operator": "Exists"}], "capacity": {"requests": {"memory": "1"}}}
    exact = {"deviceClassName": "gpu", "allocationMode": "ExactCount", "count": 1, **gated}
    objects = [
        device_class(extendedResourceName="example.com/gpu"),
        device_slice(device, sharedCounters=[{"name": "gpu", "counters": counters}]),
        template(
            request(**exact),
            {"name": "any", "firstAvailable": [{"name": "a", **exact}]},
            constraints=[{"distinctAttribute": "a.io/b"}],
        ),
    ]
    ours, theirs = (load(each).packer.store for each in (objects, control_plane.create_all(objects)))
    for kind in DEVICE_KINDS:
        assert [to_builtins(each.spec) for each in ours[kind].values()] == [
            to_builtins(each.spec) for each in theirs[kind].values()
        ]


@pytest.mark.parametrize(
    ("hard", "wanted"),
    [
        ({CLAIMS: "2"}, [request()]),
        ({DEVICES: "7"}, [request(count=2), request("more")]),
        ({DEVICES: "64"}, [request(allocationMode="All")]),
        (
            {DEVICES: "6"},
            [
                {
                    "name": "gpu",
                    "firstAvailable": [
                        {"name": f"a{n}", "deviceClassName": "gpu", "count": n} for n in (2, 3)
                    ],
                }
            ],
        ),
    ],
)
def test_a_pod_whose_claim_a_quota_refuses_is_gated_with_the_api_servers_words(control_plane, hard, wanted):
    control_plane.create(quota(hard) | {"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}})
    with pytest.raises(ApiError) as refused:  # noqa: PT012
        for number in range(9):
            control_plane.create(claim(*wanted, name=f"c{number}"))
    rows = list(
        schedule(
            [*cluster(8), quota(hard), template(*wanted), deployment("web", 3, **FROM_TEMPLATE)]
        ).values()
    )
    assert [row["status"] == "Gated" for row in rows] == [False, False, True]
    subject, _, refusal = rows[2]["message"].partition(" is forbidden: ")
    assert subject == 'its ResourceClaim from the template "default/gpus"'
    assert refusal in str(refused.value)


def test_the_claims_of_the_input_use_the_quota_first():
    objects = [*cluster(8), quota({DEVICES: "2"}), template(), *running("old", "gpu-0")]
    waiting = stored(pod("waiting", **FROM_TEMPLATE))
    assert statuses([*objects, pod("new", **FROM_TEMPLATE), waiting]) == ["Gated", "Scheduled"]
    assert statuses([*objects, claim(), waiting, pod("new", **SHARING)]) == ["Gated", "Scheduled"]
    message = schedule([*objects, claim(request(count=2)), pod("new", **SHARING)])["new"]["message"]
    assert message.startswith(
        'ResourceClaim "default/shared" is forbidden: exceeded quota: team, requested: '
    )


def test_admin_access_needs_the_namespaces_label(control_plane):
    admin = request(adminAccess=True)
    objects = [*cluster(), template(admin), claim(admin), pod("a", **FROM_TEMPLATE), pod("b", **SHARING)]
    with pytest.raises(ApiError) as refused:
        control_plane.create(claim(admin))
    for row in schedule([NAMESPACE, *objects]).values():
        assert row["status"] == "Gated"
        assert row["message"].partition(" is forbidden: ")[2] in str(refused.value)
    labelled = NAMESPACE | {
        "metadata": {"name": "default", "labels": {"resource.kubernetes.io/admin-access": "true"}}
    }
    assert statuses([labelled, *objects]) == statuses(objects) == ["Scheduled"] * 2
    assert warned([labelled, *objects]) == []
    assert "the input lacks the Namespace default" in "".join(warned(objects))


def test_a_quota_that_would_count_an_extended_resource_as_devices_is_warned_of():
    asking = pod("p", container={"resources": {"limits": {"example.com/gpu": 1}}})
    objects = [node("n1"), device_class(extendedResourceName="example.com/gpu"), device_slice({}), asking]
    assert warned(objects, kubernetes_version="1.36") == []
    (warning,) = warned([*objects, quota({DEVICES: "0"})], kubernetes_version="1.36")
    assert warning.startswith("ResourceQuota default/team may refuse more than vsched finds")


def test_a_manifest_of_an_allocated_claim_does_not_free_its_devices():
    dump = [*cluster(1), template(), *running("old", "gpu-0")]
    assert statuses(dump, [claim(name="old-gpu"), pod("new", **FROM_TEMPLATE)]) == ["Unschedulable"]


def test_a_dump_without_the_kinds_of_devices_is_warned_of():
    old, _ = running("old", "gpu-0")
    warnings = warned([node("n1"), old])
    lacking = [each.split()[4].rstrip(",") for each in warnings if each.startswith("the input has no")]
    assert lacking == ["DeviceClasses", "ResourceSlices", "ResourceClaims", "ResourceClaimTemplates"]
    assert warnings[-1].endswith(DEVICES_DUMP_COMMAND)


def test_what_is_not_modelled_is_said():
    rule = {"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRule", "metadata": {"name": "r"}}
    device = {"attributes": {"links": {"ints": [1, 2]}}, "nodeAllocatableResourceMappings": {"cpu": {}}}
    objects = [
        node("n1"),
        device_class(),
        stored(device_slice(device)),
        rule,
        deployment("web", 1, **FROM_TEMPLATE),
    ]
    warnings = "\n".join(warned([*objects, template()]))
    assert "does not model the taints that a DeviceTaintRule" in warnings
    assert "nodeAllocatableResourceMappings" in warnings
    assert statuses([*objects, template()]) == ["Scheduled"]
    reading = template(request(selectors=selectors(f"1 in device.attributes['{DRIVER}'].links")))
    for wanting in (reading, template(constraints=[{"matchAttribute": f"{DRIVER}/links"}])):
        (row,) = schedule([*objects, wanting]).values()
        assert row["status"] == "Unsupported"
        assert "links is a list" in row["message"]


def test_a_snapshot_keeps_devices_and_whose_each_claim_is(tmp_path):
    made = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "others"}]}
    owner = {"kind": "Pod", "name": "recreated", "uid": "earlier", "controller": True}
    config = [{"opaque": {"driver": DRIVER, "parameters": {"sharing": "none"}}}]
    objects = [
        *cluster(5),
        *running("a", "gpu-0"),
        *running("b", "gpu-2"),
        template(config=config),
        claim(),
        stored(claim(name="others"), ownerReferences=[owner]),
        stored(pod("recreated", status=made, **FROM_TEMPLATE), uid="later"),
        *(pod(f"sharing-{n}", **SHARING) for n in range(2)),
        *(pod(f"own-{n}", **FROM_TEMPLATE) for n in range(3)),
    ]
    data, direct = snapshot([objects], "default", strict=True)
    (tmp_path / "cluster.parquet").write_bytes(data)
    placements = vsched.schedule(vsched.load(tmp_path / "cluster.parquet")).placements
    assert placements.equals(vsched.schedule(direct).placements)
    assert placements["status"].to_list() == ["Gated", *["Scheduled"] * 4, "Unschedulable"]


def test_a_quota_on_devices_limits_the_copies_that_fit():
    loaded = load([*cluster(8), quota({DEVICES: "3"}), template()])
    found = vsched.capacity(loaded, pod=pod("p", **FROM_TEMPLATE))
    assert found.placements["node"].drop_nulls().len() == 3
    assert "exceeded quota" in found.next["message"][0]
