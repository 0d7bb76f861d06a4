"""Drains of pods that hold devices."""

import copy

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import budget, deployment, owned, quota, workload
from tests.whatif.device_builders import (
    claim,
    device_class,
    devices,
    given,
    host,
    made_from,
    outcome,
    random_cluster,
    request,
    running,
    sharing,
    template,
)

GPUS = [device_class(), template("one"), template("two", request(2)), claim("team")]
NICS = [
    device_class("nic"),
    devices(None, 1, "nic"),
    template("nic", request(of="nic")),
    node("n1"),
    node("n2"),
]
ON_N1 = {
    "affinity": {
        "nodeAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [
                {
                    "weight": 100,
                    "preference": {
                        "matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]
                    },
                }
            ]
        }
    }
}
# A pod holds its devices through a claim of the input, or through one that the backlog has made.
both_ways = pytest.mark.parametrize("prepared", [running, list])


def drained(objects, nodes="n1", **options):
    return vsched.drain(load(objects), nodes=nodes, **options)


def drained_by_hand(dump, name):
    """Cordon a node, and make its pods pending, with the claims as the controller leaves them."""
    objects = copy.deepcopy(dump)
    leaving = set()
    for each in objects:
        if each["kind"] == "Node" and each["metadata"]["name"] == name:
            each["spec"]["unschedulable"] = True
        if each["kind"] == "Pod" and each["spec"]["nodeName"] == name:
            leaving.add(each["metadata"]["name"])
            each["spec"]["nodeName"], each["status"], each["metadata"]["uid"] = None, {}, None
    for each in objects:
        if each["kind"] == "ResourceClaim" and "status" in each:
            others = [user for user in each["status"]["reservedFor"] if user["name"] not in leaving]
            each["status"] = each["status"] | {"reservedFor": others} if others else {}
    return outcome(objects)


@pytest.mark.parametrize("seed", range(6))
def test_a_drain_gives_what_editing_the_dump_gives(seed):
    objects = random_cluster(seed)
    dump = running(objects)
    cluster, with_backlog = load(dump), load(objects)
    stranded = {}
    for name in (f"n{at}" for at in range(5)):
        expected = drained_by_hand(dump, name)
        assert given(vsched.drain(cluster, nodes=name).placements) == expected
        assert given(vsched.drain(with_backlog, nodes=name).placements) == expected
        stranded[name] = sorted(f"default/{each}" for each, (where, _) in expected.items() if not where)
    for each in cluster, with_backlog:
        ranking = vsched.drain_each(each, threads=1).ranking
        assert {name: sorted(pods) for name, pods in ranking["domain", "stranded_pods"].rows()} == stranded


@both_ways
@pytest.mark.parametrize("delete_nodes", [False, True])
def test_a_sweep_of_losses_starts_each_from_the_same_state(prepared, delete_nodes):
    cluster = load(prepared(random_cluster(2, pods=20)))
    options = {"lose": True, "delete_nodes": delete_nodes}
    ranking = vsched.drain_each(cluster, threads=1, **options).ranking
    for name, moved, stranded in ranking["domain", "moved", "stranded"].rows():
        summary = vsched.drain(cluster, nodes=name, **options).summary
        assert (moved, stranded) == (summary.scheduled, summary.unschedulable)
    assert ranking["moved"].sum()
    assert ranking["stranded"].sum()


@both_ways
def test_a_device_that_all_nodes_reach_moves_with_its_pod(prepared):
    found = drained(prepared([*NICS, owned("web-0", **made_from("nic"))]))
    assert given(found.placements) == {"web-0": ("n2", ["fabric/nic-0"])}
    assert found.utilisation.row(-1) == (None, "deviceclass.resource.kubernetes.io/nic", 1, 1, 1)


@both_ways
def test_a_pod_on_a_lost_node_keeps_its_devices_until_the_node_is_deleted(prepared):
    objects = prepared([*NICS, owned("web-0", **made_from("nic"))])
    assert "1 cannot allocate all claims" in drained(objects, lose=True).placements["message"].item()
    found = drained(objects, lose=True, delete_nodes=True)
    assert given(found.placements) == {"web-0": ("n2", ["fabric/nic-0"])}
    assert found.waiting["name"].to_list() == ["web-0"]


@both_ways
@pytest.mark.parametrize(
    ("other", "options", "moves"),
    [
        ("ReplicaSet", {}, True),
        ("DaemonSet", {}, False),
        ("ReplicaSet", {"lose": True}, False),
        ("DaemonSet", {"lose": True, "delete_nodes": True}, True),
    ],
)
def test_a_shared_claim_moves_only_once_all_its_consumers_have_gone(prepared, other, options, moves):
    pods = [owned("web-0", **sharing("team")), owned("other-0", kind=other, **sharing("team"))]
    row = drained(prepared([*GPUS, *host("n1", 1), *host("n2", 1), *pods]), **options).placements.row(
        0, named=True
    )
    assert row["node"] == ("n2" if moves else None)
    assert moves or "1 resourceclaim not available on the node" in row["message"]


def test_a_budget_that_parts_the_consumers_of_a_claim_is_named():
    pods = [owned(f"web-{at}", **sharing("team")) for at in range(2)]
    objects = running([*GPUS, *host("n1", 1), *host("n2", 1), *pods])
    found = drained([*objects, budget("web", {"matchLabels": {"app": "web"}}, minAvailable=1)])
    assert any("share a ResourceClaim" in each and "default/web" in each for each in found.assumptions)
    assert not any("share a ResourceClaim" in each for each in drained(objects).assumptions)


@both_ways
def test_a_recreated_pod_gets_a_new_claim(prepared):
    objects = prepared([*GPUS, *host("n1", 2), *host("n2", 2), pod("bare", **made_from("two"))])
    assert given(drained(objects, recreate=True).placements) == {"bare": ("n2", ["n2/gpu-0", "n2/gpu-1"])}
    assert drained(objects).vacated.row(-1)[2:] == (2, 2, 0)


def test_a_replacement_follows_the_templates_as_they_are_now():
    dump = running(
        [*GPUS, *host("n1", 4), *host("n2", 4), owned("web-0", kind="StatefulSet", **made_from("one"))]
    )
    assert len(drained([*dump, template("one", request(3))][2:] + GPUS[:1]).placements["devices"][0]) == 3
    changed = workload("StatefulSet", "web", spec={"replicas": 1}, **made_from("two"))
    assert len(drained([*dump, changed]).placements["devices"][0]) == 2
    gone = drained([each for each in dump if each["metadata"]["name"] != "one"]).placements
    assert gone["status", "message"].row(0) == ("Gated", 'could not find ResourceClaimTemplate "default/one"')


def test_without_any_template_the_old_claim_stands_in():
    dump = running([*GPUS, *host("n1", 2), *host("n2", 2), owned("web-0", **made_from("two"))])
    found = drained([each for each in dump if each["kind"] != "ResourceClaimTemplate"])
    assert given(found.placements) == {"web-0": ("n2", ["n2/gpu-0", "n2/gpu-1"])}
    assert any("no ResourceClaimTemplate" in each for each in found.assumptions)


def test_a_victim_of_a_replacement_gives_up_its_devices_and_gets_new_ones():
    high = owned("high-0", "4", priority=10, nodeSelector={"big": "yes"}, **made_from("one"))
    nodes = [
        *host("n1", 1, "4", labels={"big": "yes"}),
        *host("n2", 2, "4", labels={"big": "yes"}),
        *host("n3", 1, "3"),
    ]
    found = drained(running([*GPUS, *nodes, high, owned("low-0", "2", **made_from("one"))]))
    assert given(found.placements) == {"high-0": ("n2", ["n2/gpu-0"]), "low-0": ("n3", ["n3/gpu-0"])}


def test_an_extended_resource_that_a_class_provides_is_allocated_anew():
    gpus = {"resources": {"limits": {"example.com/gpu": "2"}}}
    objects = [device_class(extendedResourceName="example.com/gpu"), *host("n1", 2), *host("n2", 3)]
    cluster = load([*objects, deployment("web", 2, container=gpus)], kubernetes_version="1.36")
    assert "cannot allocate all claims" in vsched.drain(cluster, nodes="n1").placements["message"].item()
    cluster = load([*objects, deployment("web", 1, container=gpus)], kubernetes_version="1.36")
    assert list(given(vsched.drain(cluster, nodes="n1").placements).values()) == [
        ("n2", ["n2/gpu-0", "n2/gpu-1"])
    ]


def test_an_ordered_stateful_set_waits_for_a_pod_that_finds_no_device():
    db = workload("StatefulSet", "db", spec={"replicas": 2}, **made_from("one"), **ON_N1)
    found = drained([*GPUS, *host("n1", 2), node("n2"), db])
    assert found.placements["status"].to_list() == ["Unschedulable", "Gated"]


def test_pending_pods_that_could_take_freed_devices_are_named():
    found = drained([*NICS, pod("bare", **made_from("nic")), owned("web-0", **made_from("nic"))])
    assert any(
        "pending are assumed to stay so" in each and "default/web" in each for each in found.assumptions
    )


def test_a_quota_on_devices_is_named():
    limit = quota({"nic.deviceclass.resource.k8s.io/devices": "1"})
    found = drained([*NICS, limit, owned("web-0", **made_from("nic"))])
    assert any("ResourceClaims are assumed to fit their quota" in each for each in found.assumptions)
