"""Malformed slices, classes, claims and templates are errors, as they are for the API server."""

import warnings

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.validation.device_objects import claim, device_class, device_slice, request, selectors, template
from vsched.benchmark.client import ApiError, collection_path
from vsched.objects.devices import ResourceSlice
from vsched.validation.devices import faults

ALTERNATIVE = {"name": "a", "deviceClassName": "gpu"}
TERM = {"matchExpressions": [{"key": "rack", "operator": "Exists"}]}
SAME = {"matchAttribute": "gpu.example.com/numa"}
FIRST = "spec.devices.requests[0]"


def attributes(**values):
    return device_slice({}, {"attributes": values})


def first_available(*alternatives):
    return claim({"name": "gpu", "firstAvailable": alternatives})


def with_entries(*entries):
    return pod("p", resourceClaims=entries)


INVALID = [
    (device_slice(driver="no_domain"), "spec.driver: 'no_domain' is not a domain"),
    (device_slice(driver=None), "spec.driver: missing"),
    (device_slice() | {"spec": None}, "spec: missing"),
    (device_slice(pool={"name": "a//b", "resourceSliceCount": 1}), "spec.pool.name: a name is"),
    (
        device_slice(pool={"name": "a", "resourceSliceCount": 0}),
        "spec.pool.resourceSliceCount: expected int >= 1",
    ),
    (device_slice(nodeName=None), "spec: needs exactly one of nodeName"),
    (device_slice(allNodes=True), "spec: needs exactly one of nodeName"),
    (device_slice(nodeName=None, perDeviceNodeSelection=True), "spec: needs exactly one of nodeName"),
    (
        device_slice(nodeName=None, nodeSelector={"nodeSelectorTerms": [TERM] * 2}),
        "spec.nodeSelector: needs exactly",
    ),
    (device_slice(*[{}] * 129), "spec.devices: has 129 items, and may have 128"),
    (device_slice({}, {"name": "gpu-0"}), "spec.devices: 'gpu-0' appears twice"),
    (device_slice({"name": "GPU_0"}), "spec.devices[0].name: a name is up to 63"),
    (device_slice({"name": None}), "spec.devices[0].name: missing"),
    (attributes(**{f"a{n}": {"int": n} for n in range(33)}), "spec.devices[1]: has more than 32"),
    (attributes(**{"a-b": {"int": 1}}), "spec.devices[1].attributes.a-b: a name is"),
    (attributes(**{"a_b/c": {"int": 1}}), "spec.devices[1].attributes.a_b/c: 'a_b' is not a domain"),
    (attributes(a={}), "spec.devices[1].attributes.a: needs exactly one of"),
    (attributes(a=None), "spec.devices[1].attributes.a: needs exactly one of"),
    (attributes(a={"strnig": "x"}), "spec.devices[1].attributes.a: needs exactly one of"),
    (attributes(a={"int": 0, "bool": False}), "spec.devices[1].attributes.a: needs exactly one of"),
    (attributes(a="A100"), "spec.devices[1].attributes.a: expected object, got str"),
    (
        attributes(a={"int": "1"}),
        "spec.devices[1].attributes.a.int: expected int, got str; take off the quotes",
    ),
    (attributes(a={"string": "x" * 65}), "spec.devices[1].attributes.a.string: expected str of length <= 64"),
    (
        attributes(a={"version": "8.0"}),
        "spec.devices[1].attributes.a.version: '8.0' is not a semantic version",
    ),
    (
        device_slice({"capacity": {"memory": {"value": "40GB"}}}),
        "spec.devices[0].capacity.memory.value: '40GB' is not",
    ),
    (device_class(selectors=selectors(*["true"] * 33)), "spec.selectors: has 33 items"),
    (device_class(selectors=[{}]), "spec.selectors[0].cel: missing"),
    (
        device_class(selectors=selectors("true" + " " * 10240)),
        "spec.selectors[0].cel.expression: is longer than",
    ),
    (
        device_class(selectors=selectors("true", "device.name == 'a'")),
        "spec.selectors[1].cel.expression: line 1",
    ),
    (
        claim(request(selectors=selectors("device.driver"))),
        f"{FIRST}.exactly.selectors[0].cel.expression: it must",
    ),
    (
        claim(request(selectors=selectors("device.allowMultipleAllocations"))),
        "cel.expression: Kubernetes 1.34 has",
    ),
    (claim(*(request(f"r{n}") for n in range(33))), "spec.devices.requests: has 33 items"),
    (claim(request(), request()), "spec.devices.requests: 'gpu' appears twice"),
    (claim(request(None)), f"{FIRST}.name: missing"),
    (claim(request(deviceClassName=None)), f"{FIRST}.exactly.deviceClassName: missing"),
    (claim(request(count=-1)), f"{FIRST}.exactly.count: expected int >= 0"),
    (
        claim(request(count=2, allocationMode="All")),
        f"{FIRST}.exactly.count: allocationMode All takes no count",
    ),
    (claim(request(allocationMode="all")), f"{FIRST}.exactly.allocationMode: 'all' is not one of"),
    (claim(ALTERNATIVE), f"{FIRST}: needs exactly or firstAvailable"),
    (claim(request() | {"firstAvailable": [ALTERNATIVE]}), f"{FIRST}: has more than one of"),
    (
        first_available(*(ALTERNATIVE | {"name": f"a{n}"} for n in range(9))),
        f"{FIRST}.firstAvailable: has 9 items",
    ),
    (first_available(ALTERNATIVE, ALTERNATIVE), f"{FIRST}.firstAvailable: 'a' appears twice"),
    (first_available({"name": "a"}), f"{FIRST}.firstAvailable[0].deviceClassName: missing"),
    (claim(constraints=[SAME] * 33), "spec.devices.constraints: has 33 items"),
    (claim(constraints=[{"matchAttribute": "numa"}]), "constraints[0].matchAttribute: needs a domain"),
    (
        claim(constraints=[{}]),
        "constraints[0]: needs exactly one of",
    ),
    (
        template(constraints=[SAME | {"requests": ["nic"]}]),
        "spec.spec.devices.constraints[0].requests: the claim has no",
    ),
    (with_entries({"name": "gpu"}), "spec.resourceClaims[0]: needs exactly one of"),
    (with_entries({"resourceClaimName": "a"}), "spec.resourceClaims[0].name: missing"),
    (
        with_entries(*[{"name": "gpu", "resourceClaimName": "a"}] * 2),
        "spec.resourceClaims: a name appears twice",
    ),
]
VALID = [
    device_slice(*[{}] * 128, driver="GPU.Example.com", pool={"name": "a/b.c", "resourceSliceCount": 2}),
    device_slice(nodeName=None, nodeSelector={"nodeSelectorTerms": [TERM]}),
    attributes(a={"string": ""}, b={"bool": False}, c={"int": 0}, **{"x.io/_d": {"version": "1.0.0-rc.1+b"}}),
    attributes(a={"string": '{},"'}),
    device_slice({"capacity": {"memory": {"value": 8}}, "taints": [{"key": "a", "effect": "dropped"}]}),
    device_class(config=[{"opaque": {"driver": "a.io", "parameters": {"kind": "Config", "requests": [1]}}}]),
    claim(request(count=0), request("all", allocationMode="All"), constraints=[SAME | {"requests": ["all"]}]),
    claim({"name": "gpu", "firstAvailable": [ALTERNATIVE]}, constraints=[SAME | {"requests": ["gpu/a"]}]),
    claim(requests=[]),
    template(request(selectors=selectors("[1, 2].max() == 2"))),
]


@pytest.mark.parametrize(("manifest", "problem"), INVALID, ids=[problem for _, problem in INVALID])
def test_an_error_names_the_source_the_object_and_the_field(manifest, problem):
    with pytest.raises(vsched.InputError) as raised:
        load([manifest, template(name="other")])
    first = str(raised.value).splitlines()[0]
    name = (
        "default/" * (manifest["kind"] not in ("DeviceClass", "ResourceSlice")) + manifest["metadata"]["name"]
    )
    assert first.startswith(f"source 1: {manifest['kind']} {name}: ")
    assert problem in first


@pytest.mark.parametrize("manifest", VALID)
def test_a_valid_object_is_read(manifest):
    store = load([manifest], strict=True).packer.store
    assert store.manifests.of(manifest["kind"])


def test_the_api_server_refuses_the_same_objects(control_plane):
    def is_refused(manifest):
        namespace = None if manifest["kind"] in ("DeviceClass", "ResourceSlice") else "default"
        try:
            control_plane.api.request(
                "POST", f"{collection_path(manifest['kind'], namespace)}?dryRun=All", manifest
            )
        except ApiError:
            return True
        return False

    assert [problem for manifest, problem in INVALID if not is_refused(manifest)] == []
    assert list(filter(is_refused, VALID)) == []


@pytest.mark.parametrize(
    ("manifest", "problem"),
    [
        (
            device_slice({"taints": [{"key": "a", "effect": "Never"}]}),
            r"taints\[0\].effect: 'Never' is not one of",
        ),
        (device_slice({}, nodeName=None, perDeviceNodeSelection=True), r"devices\[0\]: needs exactly one of"),
        (device_slice({"allNodes": True}), r"devices\[0\]: needs exactly one of"),
        (
            device_slice(sharedCounters=[{"name": "a", "counters": {"m": {"value": "x"}}}]),
            "counters.m.value: 'x'",
        ),
        (
            device_slice({"capacity": {"m": {"value": 4, "requestPolicy": {"default": "x"}}}}),
            "requestPolicy.default",
        ),
        (claim(request(capacity={"requests": {"memory": "1GB"}})), "capacity.requests.memory: '1GB' is not"),
    ],
)
def test_the_fields_behind_gates_are_checked_where_they_are_kept(manifest, problem):
    with pytest.raises(vsched.InputError, match=problem):
        load([manifest], kubernetes_version="1.36")


def test_one_bad_slice_among_many_is_found_and_one_object_can_be_checked_alone():
    slices = [device_slice({}, node=f"n{n}") for n in range(200)]
    valid = load(slices).packer.store[ResourceSlice]["", "n0"]
    assert faults(valid) == []
    slices[150]["spec"]["devices"][0]["name"] = "A"
    with pytest.raises(
        vsched.InputError, match=r"^source 1: ResourceSlice n150: spec.devices\[0\].name: [^\n]*$"
    ):
        load(slices)


def test_a_misplaced_field_is_warned_of_and_real_ones_are_not():
    misplaced = claim(request() | {"constraints": [SAME]}, request("b", selector=selectors("true")))
    made = template() | {"metadata": {"name": "t", "managedFields": [], "finalizers": []}}
    made["spec"]["metadata"] = {"labels": {"a": "b"}}
    tainted = device_slice({"taints": [{"key": "a", "effect": "None", "timeAdded": "2026-01-01T00:00:00Z"}]})
    result = {"request": "gpu", "driver": "a.io", "pool": "p", "device": "d", "tolerations": []}
    allocation = {
        "devices": {"results": [result], "config": []},
        "allocationTimestamp": "2026-01-01T00:00:00Z",
    }
    allocated = claim(name="c") | {"status": {"allocation": allocation, "devices": []}}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        vsched.load([node("n1"), misplaced, made, tainted, allocated], kubernetes_version="1.36")
    first, second = (str(each.message) for each in caught)
    assert f"{FIRST}.constraints: unknown field; the fields here are" in first
    assert second.endswith("requests[1].exactly.selector: unknown field; did you mean selectors?")


def test_the_manifests_of_a_question_are_checked_too():
    with pytest.raises(vsched.InputError, match="deviceClassName: missing"):
        vsched.capacity(load([node("n1")]), pod=[pod("p"), template(request(deviceClassName=None))])
