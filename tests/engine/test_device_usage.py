"""Utilisation counts devices by class."""

import subprocess
import sys

import polars as pl
import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import write
from tests.whatif.device_builders import (
    device,
    device_class,
    devices,
    host,
    made_from,
    random_cluster,
    request,
    running,
    template,
)
from vsched.objects.devices import IMPLICIT_PREFIX
from vsched.synthetic.parts import HOSTNAME, manifest, node_selector


def counts(result):
    """Return the devices, and those in use before and after, by class and node."""
    rows = result.utilisation.filter(pl.col("resource").str.starts_with(IMPLICIT_PREFIX)).rows()
    return {(name.removeprefix(IMPLICIT_PREFIX), where): tuple(amounts) for where, name, *amounts in rows}


def counted(objects, **options):
    return counts(vsched.schedule(load(objects, **options)))


@pytest.mark.parametrize("seed", range(3))
def test_the_devices_in_use_are_those_of_the_placements_and_of_the_dump_that_follows(seed):
    objects = random_cluster(seed)
    result = vsched.schedule(load(objects))
    held = result.placements["devices"].explode().drop_nulls().struct.unnest().unique(["pool", "device"])
    expected = {}
    for spec in (each["spec"] for each in objects if each["kind"] == "ResourceSlice"):
        used = len(held.filter(pool=spec["pool"]["name"]))
        expected[spec["driver"][:3], spec.get("nodeName")] = len(spec["devices"]), 0, used
    assert counts(result) == expected
    assert counted(running(objects)) == {
        key: (total, used, used) for key, (total, _, used) in expected.items()
    }


def test_a_device_counts_once_for_each_of_its_classes_however_many_nodes_reach_it():
    def reaching(*names):
        return devices(None, 2, pool="-".join(names), nodeSelector=node_selector(HOSTNAME, "In", *names))

    classes = [
        device_class(),
        device_class("first", "device.attributes['gpu.io'].pair == 0"),
        device_class("nic"),
    ]
    slices = [devices("n1", 4), reaching("n1", "n2"), reaching("n2"), reaching("absent"), devices("gone", 8)]
    assert counted([*classes, node("n1"), node("n2"), *slices]) == {
        (name, where): (4 if (name, where) == ("gpu", "n1") else 2, 0, 0)
        for name in ("first", "gpu")
        for where in ("n1", "n2", None)
    }


def test_a_share_is_a_use_and_admin_access_is_none():
    shared = device("shared", allowMultipleAllocations=True)
    labels = {"resource.kubernetes.io/admin-access": "true"}
    templates = [template("one"), template("watch", request(2, adminAccess=True))]
    pods = [pod(f"p{at}", **made_from(name)) for at, name in enumerate(["watch", "one", "one"])]
    objects = [manifest("v1", "Namespace", {"name": "default", "labels": labels}), *templates, *pods]
    objects += [device_class(), *host("n1", [shared, device("other")])]
    assert counted(objects, kubernetes_version="1.36") == {("gpu", "n1"): (2, 0, 1)}


def test_a_victims_devices_are_free_afterwards():
    dump = running(
        [device_class(), *host("n1", 4, "1"), template("two", request(2)), pod("low", **made_from("two"))]
    )
    assert counted([*dump, pod("high", priority=1)]) == {("gpu", "n1"): (4, 2, 0)}


def test_a_class_that_cannot_be_evaluated_is_named():
    odd = device_class("odd", "b'a' == b'a'")
    result = vsched.schedule(load([device_class(), odd, *host("n1", 1)]))
    with pytest.warns(vsched.InputWarning, match="utilisation leaves out the devices of DeviceClass odd"):
        assert counts(result) == {("gpu", "n1"): (1, 0, 0)}


def test_the_cel_library_waits_for_the_counts(tmp_path):
    stored = device_class()
    stored["metadata"]["resourceVersion"] = "1"  # or else loading checks its expression
    script = (
        "import sys, vsched; result = vsched.schedule(vsched.load(sys.argv[1])); result.placements;"
        "print('cel_expr_python' in sys.modules); result.utilisation; print('cel_expr_python' in sys.modules)"
    )
    path = write(tmp_path / "cluster.json", [stored, *host("n1", 1), pod("p")])
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).split() == [
        "False",
        "True",
    ]
