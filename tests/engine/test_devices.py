"""The rules of Dynamic Resource Allocation that the recordings leave out, and vsched's own limits."""

import warnings

import pytest

import vsched
from tests.engine.builders import load, node, plugin_args, pod, profiles, schedule
from tests.engine.device_builders import (
    DRIVER,
    OWN,
    claim,
    device,
    device_class,
    exactly,
    given,
    gpus,
    local_slice,
    resource_slice,
    template,
    user,
)
from tests.engine.test_gangs import LABEL, group
from vsched.engine.batch import Batch
from vsched.engine.engine import Engine

GPU = "example.com/gpu"
ONE = [device_class(), template("one", exactly())]
IN_GANG = {"metadata": {"labels": {LABEL: "g"}}}


def decide(objects, version, config=None):
    result = vsched.schedule(load(objects, kubernetes_version=version), profiles(config))
    return {row["name"]: row for row in result.placements.to_dicts()}


def with_gpus(name, count, **options):
    return [node(name, **options), local_slice(name, gpus(count))]


def limited(name, amount, **options):
    return pod(name, container={"resources": {"limits": {GPU: amount, "cpu": "1"}}}, **options)


def test_a_row_names_the_pods_claim_the_request_and_the_device():
    rows = schedule([*ONE, *with_gpus("n", 1), user("p", "one"), pod("plain")])
    assert rows["p"]["devices"] == [
        {"claim": "c0", "request": "r0", "driver": DRIVER, "pool": "n", "device": "gpu-0"}
    ]
    assert rows["plain"]["devices"] == []


def test_a_pod_without_its_template_is_gated_by_name():
    row = schedule([*ONE, node("n"), user("p", "absent")])["p"]
    assert (row["status"], row["message"]) == (
        "Gated",
        'could not find ResourceClaimTemplate "default/absent"',
    )


@pytest.mark.parametrize(
    ("expression", "ending"),
    [
        (f"{OWN}.tier == 1", "or guarding the check with has() for optional fields"),
        ("1 / (device.driver.size() * 0) == 1", "division by zero"),
    ],
)
def test_from_1_37_a_selectors_error_names_the_device(expression, ending):
    objects = [*ONE, *with_gpus("n", 1), template("bad", exactly(1, expression)), user("p", "bad")]
    message = decide(objects, "1.37")["p"]["message"]
    assert f"selector #0 on device {DRIVER}/n/gpu-0: CEL runtime error: " in message
    assert message.endswith(ending)
    assert "on device" not in decide(objects, "1.36")["p"]["message"]


def test_a_compute_domain_brings_its_template():
    domain = {"apiVersion": "resource.nvidia.com/v1beta1", "kind": "ComputeDomain", "metadata": {"name": "d"}}
    domain["spec"] = {"numNodes": 2, "channel": {"resourceClaimTemplate": {"name": "channels"}}}
    objects = [device_class("compute-domain-default-channel.nvidia.com"), *with_gpus("n", 1), domain]
    rows = schedule([*objects, user("p-0", "channels"), user("p-1", "channels")])
    assert [row["status"] for row in rows.values()] == ["Scheduled", "Unschedulable"]


@pytest.mark.parametrize(("expression", "is_kept"), [(f"{OWN}.tier == 1", True), ("false", False)])
def test_an_error_in_preemptions_dry_run_leaves_a_pod_its_nomination(expression, is_kept):
    nominee = user("nominee", "picky", cpu="2", priority=5, status={"nominatedNodeName": "n"})
    objects = [*ONE, *with_gpus("n", 1), template("picky", exactly(1, expression)), pod("low", "3", on="n")]
    rows = schedule([*objects, nominee, pod("small", "1")])
    assert (rows["nominee"]["node"], rows["small"]["node"]) == (None, None if is_kept else "n")


def test_each_pod_is_told_of_its_own_claim_in_an_error():
    objects = [*ONE, *with_gpus("n", 1), template("bad", exactly(1, f"{OWN}.tier == 1"))]
    rows = schedule([*objects, user("p-0", "bad"), user("p-1", "bad")])
    for name, row in rows.items():
        assert row["message"] == (
            f'running "DynamicResources" filter plugin: claim default/{name}-c0: '
            "selector #0: CEL runtime error: no such key: tier"
        )


def test_an_error_goes_away_once_the_device_at_fault_is_taken():
    devices = [device("odd"), device("fine", tier=1)]
    objects = [*ONE, node("n"), local_slice("n", devices), template("picky", exactly(1, f"{OWN}.tier == 1"))]
    rows = schedule([*objects, user("picky", "picky"), user("easy", "one")])
    assert (given(rows["easy"]), given(rows["picky"])) == (["n/odd"], ["n/fine"])


@pytest.mark.parametrize(
    ("options", "others", "expected"),
    [
        ({"users": ["old"]}, [], "n/gpu-0"),
        ({"users": ["old"], "finalizer": False}, [], "n/gpu-1"),
        ({"users": ["old", "not-in-the-input"]}, [], "n/gpu-1"),
        (
            {"users": ["old", "stays"]},
            [user("stays", claims=["held"], cpu="0", on="n", priority=9)],
            "n/gpu-1",
        ),
    ],
)
def test_a_victims_claim_is_released_as_the_controller_would(options, others, expected):
    running = [claim("held", holds=("n", "gpu-0"), **options), user("old", claims=["held"], cpu="4", on="n")]
    row = schedule([*ONE, *with_gpus("n", 2), *running, *others, user("new", "one", priority=5)])["new"]
    assert (row["victims"], given(row)) == (["default/old"], [expected])


def test_a_gang_that_falls_short_leaves_its_devices_to_others():
    members = [user(f"g-{index}", "one", **IN_GANG) for index in range(3)]
    rows = schedule([*ONE, *with_gpus("n", 2), group("g", 3), *members, user("late", "one")])
    assert [given(row) for row in rows.values()] == [[], [], [], ["n/gpu-0"]]
    assert "cannot allocate all claims" in rows["g-0"]["message"]


def test_a_gang_member_gets_its_claim_deallocated():
    objects = [
        *ONE,
        *with_gpus("full", 1, cpu="0"),
        *with_gpus("n", 2),
        claim("held", holds=("full", "gpu-0")),
    ]
    members = [user("g-0", claims=["held"], **IN_GANG), user("g-1", "one", **IN_GANG)]
    rows = schedule([*objects, group("g", 2), *members])
    assert [given(row) for row in rows.values()] == [["n/gpu-0"], ["n/gpu-1"]]


def test_an_engine_that_nominates_leaves_deallocating_to_its_client():
    objects = [
        *ONE,
        *with_gpus("full", 1, cpu="0"),
        *with_gpus("n", 1),
        claim("held", holds=("full", "gpu-0")),
    ]
    cluster = load([*objects, user("p", claims=["held"])])
    decisions = Batch(Engine.of(cluster, profiles(None), nominate=True), cluster.pending).run()
    ((position, row),) = decisions.deallocations
    assert (position, cluster.catalog.devices.claim_names[row]) == (0, ("default", "held"))
    assert decisions.node.tolist() == [-1]


def test_a_claim_takes_no_more_than_256_pods():
    nodes = [node(f"n{index}") for index in range(3)]
    pods = [user(f"p-{index}", claims=["shared"], cpu="0", memory="0") for index in range(257)]
    rows = schedule([*ONE, *nodes, resource_slice("net", gpus(1), allNodes=True), claim("shared"), *pods])
    assert [name for name, row in rows.items() if not row["node"]] == ["p-256"]
    assert "can be reserved for only 256 pods" in rows["p-256"]["message"]


def test_one_device_too_many_is_refused_and_does_not_time_out():
    devices = [device(f"gpu-{index}", numa=index % 2) for index in range(62)]
    aligned = template("t", exactly(16), exactly(16), constraints=[{"matchAttribute": f"{DRIVER}/numa"}])
    row = schedule([*ONE, node("n"), local_slice("n", devices), aligned, user("p", "t")])["p"]
    assert "1 cannot allocate all claims" in row["message"]


@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("1.34", "0/1 nodes are available: 1 timed out trying to allocate devices. still not schedulable"),
        ("1.36", 'running "DynamicResources" filter plugin: node n: timed out trying to allocate devices'),
    ],
)
def test_a_search_past_its_bound_times_out(version, message):
    # Thirteen requests compete for twelve devices, no two of which are alike.
    devices = [device(f"gpu-{index}", index=index) for index in range(14)]
    requests = [exactly(1, f"{OWN}.index < 12 && {OWN}.index != {index}") for index in range(13)]
    spare = exactly(1, f"{OWN}.index >= 12")
    objects = [*ONE, node("n"), local_slice("n", devices), template("t", *requests, spare), user("p", "t")]
    assert decide(objects, version)["p"]["message"].startswith(message)


@pytest.mark.parametrize(("version", "host"), [("1.34", "a"), ("1.36", "b")])
def test_the_node_with_the_earlier_alternative_scores_higher(version, host):
    objects = [*ONE, *with_gpus("a", 1), *with_gpus("b", 2), template("t", [exactly(2), exactly(1)])]
    assert decide([*objects, user("p", "t")], version)["p"]["node"] == host


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({"device": "gpu-0"}, ["n/gpu-1"]),
        ({"driver": DRIVER}, []),
        ({"pool": "other"}, ["n/gpu-0"]),
        (None, []),
    ],
)
def test_a_taint_rule_keeps_requests_off_its_devices(selector, expected):
    rule = {"apiVersion": "resource.k8s.io/v1", "kind": "DeviceTaintRule", "metadata": {"name": "r"}}
    rule["spec"] = {"deviceSelector": selector, "taint": {"key": "broken", "effect": "NoSchedule"}}
    tolerant = template("tolerant", exactly(tolerations=[{"key": "broken", "operator": "Exists"}]))
    rows = decide([*ONE, *with_gpus("n", 2), rule, tolerant, user("p", "one"), user("q", "tolerant")], "1.37")
    assert given(rows["p"]) == expected
    assert rows["q"]["node"] == "n"


def test_partitions_share_their_counters():
    def partition(name, amount):
        return device(
            name, {"consumesCounters": [{"counterSet": "card", "counters": {"memory": {"value": amount}}}]}
        )

    counters = [{"name": "card", "counters": {"memory": {"value": "80Gi"}}}]
    slices = [
        local_slice(
            "n",
            [partition("half-0", "40Gi"), partition("whole", "80Gi"), partition("half-1", "40Gi")],
            slices=2,
        ),
        local_slice("n", [], name="counters", slices=2, sharedCounters=counters),
    ]
    rows = decide([*ONE, node("n"), *slices, *(user(f"p-{index}", "one") for index in range(3))], "1.36")
    assert [given(row) for row in rows.values()] == [["n/half-0"], ["n/half-1"], []]


def test_a_shared_device_serves_requests_rounded_up_while_it_lasts():
    policy = {"default": "2", "validRange": {"min": "2", "step": "2"}}
    nic = device(
        "nic",
        {"allowMultipleAllocations": True, "capacity": {"gbits": {"value": "10", "requestPolicy": policy}}},
    )
    three = template("three", exactly(capacity={"requests": {"gbits": "3"}}))
    pods = [user(f"p-{index}", name) for index, name in enumerate(["three", "three", "three", "one"])]
    rows = decide([*ONE, node("n"), local_slice("n", [nic]), three, *pods], "1.36")
    assert [bool(row["node"]) for row in rows.values()] == [True, True, False, True]


@pytest.mark.parametrize(
    ("version", "metadata", "status"),
    [
        ("1.36", {}, "Scheduled"),
        ("1.35", {}, "Unschedulable"),
        ("1.35", {"resourceVersion": "1"}, "Scheduled"),
    ],
)
def test_a_class_stands_behind_an_extended_resource_where_the_gate_is_on(version, metadata, status):
    objects = [
        device_class(metadata=metadata, extendedResourceName=GPU),
        *with_gpus("n", 1),
        limited("p", "1"),
    ]
    assert decide(objects, version)["p"]["status"] == status


def test_a_node_that_has_an_extended_resource_itself_gives_no_device_for_it():
    nodes = [*with_gpus("a", 4, resources={GPU: "1"}), *with_gpus("b", 2)]
    pods = [limited(f"p-{index}", amount) for index, amount in enumerate("211")]
    rows = decide([device_class(extendedResourceName=GPU), *nodes, *pods], "1.36")
    assert [(row["node"], given(row)) for row in rows.values()] == [
        ("b", ["b/gpu-0", "b/gpu-1"]),
        ("a", []),
        (None, []),
    ]
    assert rows["p-0"]["devices"][0]["request"] == "container-0-request-1"
    assert f"1 Insufficient {GPU}, 1 cannot allocate all claims" in rows["p-2"]["message"]


def test_a_pod_preempts_for_cpu_on_a_node_whose_devices_stand_behind_its_resource():
    objects = [device_class(extendedResourceName=GPU), *with_gpus("n", 1), pod("old", "4", on="n")]
    row = decide([*objects, limited("p", "1", priority=5)], "1.36")["p"]
    assert (row["victims"], given(row)) == (["default/old"], ["n/gpu-0"])


def test_scoring_a_resource_that_devices_stand_behind_is_unsupported():
    config = plugin_args(
        "NodeResourcesFit", scoringStrategy={"type": "MostAllocated", "resources": [{"name": GPU}]}
    )
    objects = [device_class(extendedResourceName=GPU), *with_gpus("n", 1), limited("p", "1"), pod("plain")]
    rows = decide(objects, "1.36", config)
    assert [row["status"] for row in rows.values()] == ["Unsupported", "Scheduled"]
    assert "NodeResourcesFit" in rows["p"]["message"]


def test_a_pod_that_names_one_claim_twice_is_unsupported():
    row = schedule([*ONE, *with_gpus("n", 2), claim("c"), user("p", claims=["c", "c"])])["p"]
    assert (row["status"], "twice" in row["message"]) == ("Unsupported", True)


def test_before_1_34_only_slices_show_that_the_gate_is_on():
    assert decide([*ONE, node("n"), user("p", "one")], "1.33")["p"]["status"] == "Unsupported"
    with pytest.warns(vsched.InputWarning, match="behind a feature gate"):
        cluster = vsched.load([*ONE, *with_gpus("n", 1), user("p", "one")], kubernetes_version="1.33")
    assert vsched.schedule(cluster).summary.scheduled == 1


def test_a_running_pod_whose_devices_are_not_known_gets_a_warning():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        vsched.load([*ONE, *with_gpus("n", 1), user("old", claims=["absent"], on="n")])
    assert any("default/old" in str(each.message) and "count as free" in str(each.message) for each in caught)
