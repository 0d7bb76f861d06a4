"""Devices in comparisons, in tables and pages, and beside the user's plugins."""

import json
from pathlib import Path

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import bound, claim_spec, deployment, owned, workload
from tests.whatif.device_builders import (
    device_class,
    given,
    host,
    made_from,
    outcome,
    random_cluster,
    template,
)
from tests.whatif.test_plugins import Licences, extended

EXAMPLE = Path(__file__).parents[2] / "data" / "gpus.yaml"
GPUS = [device_class(), template("one"), *host("n1", 1), *host("n2", 4), *host("n3", 4)]


def test_a_comparison_has_each_variants_devices():
    backlog = [pod(name, **made_from("one")) for name in "ab"]
    clusters = {
        "all": [*GPUS, *backlog],
        "one": [*GPUS[:4], *backlog],
        "none": [*GPUS[:2], node("n1"), *backlog],
    }
    found = vsched.compare({name: load(objects) for name, objects in clusters.items()})
    assert found.devices.rows() == [("all", "gpu", 9, 0, 2), ("one", "gpu", 1, 0, 1)]
    for name, objects in clusters.items():
        assert given(found.differences.filter(variant=name)) == outcome(objects)
    assert found.variants["gpu_share"].null_count() == 3


def test_no_question_changes_the_clusters_devices():
    cluster = load(random_cluster(1))
    before = vsched.schedule(cluster)
    rows = cluster.catalog.devices.row_count
    vsched.size(cluster, like="n0")
    vsched.drain(cluster, nodes="n0", lose=True)
    vsched.capacity(cluster, pod=pod("new", **made_from("one")), exclude_nodes="n1")
    after = vsched.schedule(cluster)
    assert after.placements.equals(before.placements)
    assert after.utilisation.equals(before.utilisation)
    assert cluster.catalog.devices.row_count == rows


def test_plugins_and_extenders_have_their_say_beside_claims():
    """They allow two pods a node, and none on n2. The first node has one device."""
    with extended() as config:
        assert vsched.capacity(load(GPUS), config, pod=pod("p", **made_from("one"))).copies == 3
        cluster = load([*GPUS, *(owned(f"web-{at}", **made_from("one")) for at in range(5))])
        assert vsched.size(cluster, config, like="n1").types["nodes", "placed"].row(0) == (2, 5)
        assert vsched.explain(cluster, "web-4", config).status == "Unschedulable"
        found = vsched.drain(load([*GPUS, deployment("web", 2, **made_from("one"))]), config, nodes="n1")
        assert list(given(found.placements).values()) == [("n3", ["n3/gpu-1"])]


def test_a_pod_that_a_plugin_refuses_at_reserve_holds_no_device():
    cluster = load([*GPUS, deployment("web", 4, **made_from("one"))])
    result = vsched.schedule(cluster, vsched.load_config({}).with_plugins(Licences(2)))
    assert result.placements["devices"].list.len().to_list() == [1, 1, 0, 0]
    assert result.utilisation.filter(resource="deviceclass.resource.kubernetes.io/gpu")["after"].sum() == 2


@pytest.mark.parametrize(("first_volume_on", "copies"), [("n2", 6), ("absent", 9)])
def test_pods_that_an_ordered_stateful_set_never_creates_hold_no_device(first_volume_on, copies):
    spec = {"replicas": 3, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}]}
    volumes = [*bound("data-db-0", first_volume_on), *bound("data-db-1", "n2"), *bound("data-db-2", "n2")]
    cluster = load([*GPUS, *volumes, workload("StatefulSet", "db", spec=spec, **made_from("one"))])
    assert vsched.capacity(cluster, pod=pod("p", **made_from("one"))).copies == copies


def test_tables_pages_and_json_show_the_examples_devices(run, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "110")
    page = tmp_path / "page.html"
    _, text, errors = run("schedule", EXAMPLE, "--report", page)
    words = " ".join(text.split())
    assert "default/trainer-0 Scheduled large-2 large-2/gpu-0, large-2/gpu-1" in words
    assert "gpu.example.com devices 10 0.0% 70.0% nic.example.com devices 2 0.0% 50.0%" in words
    assert not errors
    assert "<td>gpus/gpu</td><td>gpu.example.com/large-2</td><td>gpu-0, gpu-1</td>" in page.read_text()
    assert "nic.example.com devices" in page.read_text()
    assert "small-1/gpu-0, fabric/nic-0" in run("drain", EXAMPLE, "--node", "large-1", "--report", page)[1]
    moved = json.loads(run("drain", EXAMPLE, "--node", "large-1", "-o", "json")[1])["pods"][0]
    assert [each["pool"] for each in moved["devices"]] == ["small-1", "fabric"]
    assert "7 of 10" in run("compare", EXAMPLE, "--seed", 1, "--seed", 2)[1]
    compared = json.loads(run("compare", EXAMPLE, "--seed", 1, "--seed", 2, "-o", "json")[1])
    assert compared["devices"][0] == {
        "variant": "seed 1",
        "deviceClass": "gpu.example.com",
        "devices": 10,
        "before": 0,
        "after": 7,
    }
