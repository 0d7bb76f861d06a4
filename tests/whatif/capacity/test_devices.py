"""Counts of copies that ask for devices."""

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import deployment, owned, quota, write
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

CLUSTER = [device_class(), *host("n1", 4), *host("n2", 3), node("plain", "16", "64Gi")]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "wish", [*map(made_from, ["one", "pair", "linked"]), sharing("team"), sharing("link")]
)
def test_the_copies_get_what_they_get_as_a_backlog_and_one_more_gets_nothing(seed, wish):
    objects = random_cluster(seed, pods=6)
    found = vsched.capacity(load(objects), pod=pod("new", "2", **wish))
    copies = [pod(f"new-copy-{at}", "2", **wish) for at in range(found.copies + 1)]
    assert outcome([*running(objects), *copies]) == given(found.placements) | {
        f"new-copy-{found.copies}": (None, [])
    }


def test_the_answer_names_the_request_that_stops_the_next_copy(run, tmp_path):
    given_with = [template("two", request(2)), deployment("web", 1, **made_from("two"))]
    found = vsched.capacity(load(CLUSTER), pod=given_with)
    assert found.copies == 3
    assert found.next["message"].item() == "0/3 nodes are available: 3 cannot allocate all claims."
    assert (
        found.next["nearest"]
        .item()
        .startswith("n2: request own/gpu wants 2 devices of class gpu: 3 match, 1 free")
    )
    assert found.templates["claims"].to_list() == [
        [{"claim": "own", "request": "gpu", "class": "gpu", "count": 2}]
    ]
    assert found.hosts["devices"].list.len().to_list() == [4, 2]
    _, text, _ = run(
        "capacity", write(tmp_path / "c.json", CLUSTER), "--pod", write(tmp_path / "p.json", given_with)
    )
    assert "own/gpu: 2 gpu" in text
    assert "The nearest miss is n2:" in " ".join(text.split())


def test_a_given_template_serves_the_copies_though_the_backlog_lacked_it():
    cluster = load([*CLUSTER, pod("early", **made_from("one"))])
    assert vsched.capacity(cluster, pod=[template("one"), pod("new", **made_from("one"))]).copies == 7
    assert vsched.capacity(cluster, pod=pod("new", **made_from("one"))).next["status"].item() == "Gated"


def test_copies_share_a_given_claim_up_to_its_limit_of_consumers():
    fabric = [device_class("nic"), devices(None, 1, "nic")]
    stale = claim("link", request(of="nic")) | {"status": {"allocation": {}}}
    found = vsched.capacity(
        load([*CLUSTER, *fabric]), pod=[stale, pod("new", "1m", "1Mi", **sharing("link"))]
    )
    assert found.copies == 256
    assert "can be reserved for only 256 pods" in found.next["message"].item()
    assert found.hosts["devices"].list.len().to_list() == [1, 1, 1]


def test_an_extended_resource_counts_both_devices_and_allocatable():
    objects = [
        device_class(extendedResourceName="example.com/gpu"),
        *CLUSTER[1:],
        node("old", resources={"example.com/gpu": "2"}),
    ]
    copy = pod("new", container={"resources": {"limits": {"example.com/gpu": "1"}}})
    assert vsched.capacity(load(objects, kubernetes_version="1.36"), pod=copy).copies == 9
    assert vsched.capacity(load(objects), pod=copy).copies == 2


@pytest.mark.parametrize("prepared", [running, list])
def test_pods_on_an_excluded_node_keep_the_devices_that_other_nodes_reach(prepared):
    fabric = [device_class("nic"), devices(None, 3, "nic"), template("nic", request(of="nic"))]
    cluster = load(prepared([*fabric, node("n1"), node("n2"), owned("web-0", **made_from("nic"))]))
    assert vsched.capacity(cluster, pod=pod("new", **made_from("nic")), exclude_nodes="n1").copies == 2


def test_a_quota_on_devices_stops_the_copies():
    cluster = load([*CLUSTER, quota({"gpu.deviceclass.resource.k8s.io/devices": "5"})])
    found = vsched.capacity(cluster, pod=[template("two", request(2)), pod("new", **made_from("two"))])
    assert (found.copies, found.next["status"].item()) == (2, "Gated")
