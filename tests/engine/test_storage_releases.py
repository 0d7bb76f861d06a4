"""The volume plugins follow each release, and the shortcuts agree with the plain scan in each."""

import hashlib
import random

import pytest

import vsched
from bench.differential.generator import random_cluster
from tests.engine.builders import load, node, plugin_args, pod, profiles, rows_with
from vsched.synthetic.parts import HOSTNAME, manifest
from vsched.synthetic.volumes import (
    DRIVER,
    bind,
    claim,
    csi_node,
    csi_source,
    reachable_from,
    storage_class,
    volume,
)

STORAGE = "storage.k8s.io/v1"
LIMIT = f"attachable-volumes-csi-{DRIVER}"
FULLEST_FIRST = plugin_args("VolumeBinding", shape=[{"utilization": 0}, {"utilization": 100, "score": 10}])
IN_TREE = {"name": "disk", "awsElasticBlockStore": {"volumeID": "vol-1"}}


def decide(objects, version, config=None):
    cluster = load(objects, kubernetes_version=version)
    rows = rows_with(cluster, config)
    assert rows == rows_with(cluster, config, plain=True)
    return {row["name"]: row for row in rows}


def host(objects, version, config=None):
    return decide(objects, version, config)["new"]["node"]


def mounting(*claims, name="new", **fields):
    volumes = [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims]
    return pod(name, volumes=volumes, **fields)


def bound(name, source=None):
    return bind(claim(name, "", 1), volume(name, "", 1, **(source or csi_source(1))))


def local(name, gibibytes, on, class_name="local"):
    return volume(name, class_name, gibibytes, **reachable_from(HOSTNAME, on))


def local_class(name="local"):
    return storage_class(name, "kubernetes.io/no-provisioner")


def capacity(on, class_name="metered", **sizes):
    topology = {"matchLabels": {HOSTNAME: on}}
    fields = {"storageClassName": class_name, "nodeTopology": topology, **sizes}
    return manifest(
        STORAGE, "CSIStorageCapacity", {"name": "-".join([on, *sizes.values()]).lower()}, **fields
    )


def driver(metadata=None, **spec):
    return manifest(STORAGE, "CSIDriver", {"name": DRIVER, **(metadata or {})}, spec=spec)


def scores(objects, version="1.37", config=None):
    nodes = vsched.explain(load(objects, kubernetes_version=version), "default/new", profiles(config)).nodes
    return (
        dict(nodes.sort("node").select("node", "VolumeBinding").rows()) if "VolumeBinding" in nodes else None
    )


@pytest.mark.parametrize(("version", "expected"), [("1.31", "n"), ("1.32", None)])
def test_a_volume_attachment_counts_from_1_32(version, expected):
    spec = {"attacher": DRIVER, "nodeName": "n", "source": {"persistentVolumeName": "left"}}
    attachment = manifest(STORAGE, "VolumeAttachment", {"name": "left"}, spec=spec)
    objects = [node("n"), csi_node("n", 1), attachment, *bound("left", csi_source(2)), *bound("data")]
    assert host([*objects, mounting("data")], version) == expected


@pytest.mark.parametrize(("version", "expected"), [("1.31", None), ("1.32", "n")])
def test_a_limit_in_allocatable_holds_in_1_31(version, expected):
    assert host([node("n", resources={LIMIT: "0"}), *bound("data"), mounting("data")], version) == expected


def test_a_csi_node_overrides_a_limit_in_allocatable():
    objects = [node("n", resources={LIMIT: "0"}), csi_node("n", 1), *bound("data"), mounting("data")]
    assert host(objects, "1.31") == "n"


def test_a_long_driver_name_is_shortened_in_allocatable():
    name = "block-storage.csi.a-rather-long-vendor.example"
    resource = f"attachable-volumes-csi-{name[:23]}{hashlib.sha1(name.encode()).hexdigest()[:16]}"
    data = bound("data", {"csi": {"driver": name, "volumeHandle": "data"}})
    assert host([node("n", resources={resource: "0"}), *data, mounting("data")], "1.31") is None


def test_an_in_tree_volume_counts_only_on_a_node_with_a_csi_node():
    objects = [node(name, resources={LIMIT: "0"}) for name in ("a", "b")]
    objects += [manifest(STORAGE, "CSINode", {"name": "a"}, spec={"drivers": []})]
    assert host([*objects, pod("new", volumes=[IN_TREE])], "1.31") == "b"


def needing_driver(**metadata):
    return [node("a"), driver(metadata, preventPodSchedulingIfMissing=True), *bound("data"), mounting("data")]


def test_a_node_without_a_required_driver_is_refused():
    assert (
        f"1 {DRIVER} CSI driver is not installed on the node."
        in (decide(needing_driver(), "1.37")["new"]["message"])
    )
    assert host([*needing_driver(), node("b"), csi_node("b", 1)], "1.37") == "b"
    found = vsched.explain(load(needing_driver(), kubernetes_version="1.37"), "default/new")
    assert found.nodes["failures"][0][0]["detail"] == f"no CSINode lists {DRIVER} for it"


def test_an_older_api_server_drops_the_requirement_unless_it_has_stored_it():
    with pytest.warns(vsched.InputWarning, match="preventPodSchedulingIfMissing is dropped"):
        cluster = vsched.load(needing_driver(), kubernetes_version="1.36")
    assert vsched.schedule(cluster).placements["node"].to_list() == ["a"]
    assert host(needing_driver(resourceVersion="7"), "1.36") is None


def test_preemption_does_not_install_a_driver():
    *objects, _ = needing_driver()
    objects += [pod("low", "4", on="a"), mounting("data", priority=5)]
    row = decide(objects, "1.37")["new"]
    assert (row["node"], row["victims"]) == (None, [])


def test_an_in_tree_volume_needs_no_driver_on_a_node_without_a_csi_node():
    objects = [node("a"), node("b"), manifest(STORAGE, "CSINode", {"name": "a"}, spec={"drivers": []})]
    objects += [driver(preventPodSchedulingIfMissing=True), pod("new", volumes=[IN_TREE])]
    assert host(objects, "1.37") == "b"


@pytest.mark.parametrize(
    ("version", "words"),
    [
        ("1.33", "node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access"),
        ("1.34", "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access"),
    ],
)
def test_the_message_for_an_exclusive_claim(version, words):
    data, disk = bound("data")
    data["spec"]["accessModes"] = ["ReadWriteOncePod"]
    objects = [node("n"), data, disk, mounting("data", name="old", on="n"), mounting("data")]
    assert f"1 {words} mode" in decide(objects, version)["new"]["message"]


@pytest.mark.parametrize(
    ("version", "metadata", "expected"),
    [("1.33", {}, "n"), ("1.33", {"resourceVersion": "7"}, None), ("1.34", {}, None)],
)
def test_an_attributes_class_counts_where_the_api_server_keeps_it(version, metadata, expected):
    data = claim("data", "local", 1)
    data["spec"]["volumeAttributesClassName"] = "gold"
    data["metadata"] |= metadata
    objects = [node("n"), local_class(), local("disk", 1, "n"), data, mounting("data")]
    assert host(objects, version) == expected


TWO_SIZES = [node("a"), node("b"), local_class(), local("small", 10, "a"), local("large", 30, "b")]
TWO_SIZES += [claim("data", "local", 10), mounting("data")]


def test_the_roomiest_volume_scores_highest_from_1_37():
    assert (scores(TWO_SIZES, "1.36"), host(TWO_SIZES, "1.36")) == (None, "a")
    assert (scores(TWO_SIZES), host(TWO_SIZES, "1.37")) == ({"a": 0, "b": 67}, "b")


@pytest.mark.parametrize("version", ["1.31", "1.34", "1.37"])
def test_a_shape_turns_the_score_on_in_any_release(version):
    assert scores(TWO_SIZES, version, FULLEST_FIRST) == {"a": 100, "b": 33}


def test_nothing_is_scored_without_the_filter():
    config = {"profiles": [{"plugins": {"filter": {"disabled": [{"name": "VolumeBinding"}]}}}]}
    assert scores(TWO_SIZES, config=config) is None


def test_sizes_are_summed_by_class_and_the_mean_is_rounded_up_from_a_half():
    objects = [node("n"), local_class(), local_class("ssd"), claim("fast", "ssd", 1)]
    objects += [local("one", 2, "n"), local("two", 7, "n"), local("three", 2, "n", "ssd")]
    objects += [claim("log", "local", 1), claim("data", "local", 2), mounting("log", "fast", "data")]
    assert scores(objects) == {"n": 59}  # 3 of 9 gives 67, and 1 of 2 gives 50


METERED = [storage_class("metered"), driver(storageCapacity=True), node("a"), node("b"), node("c")]
METERED += [claim("one", "metered", 10), claim("two", "metered", 20)]
METERED += [capacity("a", capacity="25Gi"), capacity("b", capacity="200Gi", maximumVolumeSize="20Gi")]
METERED += [capacity("c", capacity="5Gi"), capacity("c", capacity="60Gi")]


def test_claims_to_provision_share_one_capacity():
    assert scores([*METERED, mounting("one", "two")]) == {"a": 0, "b": 85, "c": 50}


@pytest.mark.parametrize(("version", "expected"), [("1.32", 0), ("1.33", 40)])
def test_capacity_is_scored_from_1_33(version, expected):
    assert scores([*METERED, mounting("one")], version, FULLEST_FIRST)["a"] == expected


def test_capacity_is_left_out_on_a_node_where_a_claim_takes_a_volume():
    objects = [*METERED, local("disk", 40, "a", "metered"), mounting("one", "two")]
    assert scores(objects)["a"] == 75


def test_a_claim_without_a_capacity_is_left_out():
    objects = [*METERED, storage_class("plain", "other.example"), claim("free", "plain", 1)]
    assert scores([*objects, mounting("one", "free")])["b"] == 95
    assert scores([*objects, mounting("free")]) == {"a": 0, "b": 0, "c": 0}


@pytest.mark.parametrize("version", ["1.31", "1.37"])
@pytest.mark.parametrize("seed", range(12))
def test_random_clusters(seed, version):
    dice = random.Random(seed)
    objects, _ = random_cluster(seed, nodes=(8, 70)[seed % 2], pods=150, features=["volumes", "priorities"])
    objects.append(driver())
    for each in objects:
        if each["kind"] == "CSIDriver":
            each["spec"]["preventPodSchedulingIfMissing"] = dice.random() < 0.6
    rows = decide(objects, version, FULLEST_FIRST if seed % 3 == 0 else None)
    assert any(row["volumes"] for row in rows.values())


@pytest.mark.parametrize("sizes", [(10,), (10, 20, 50)])
@pytest.mark.parametrize("claims_per_pod", [1, 2])
def test_more_pools_and_capacities_than_classes_are_split_by(sizes, claims_per_pod):
    dice = random.Random(0)
    objects = [local_class(), storage_class("metered"), driver(storageCapacity=True)]
    for name in (f"n-{index}" for index in range(40)):
        objects += [node(name, "16"), capacity(name, capacity=f"{dice.randint(5, 90)}Gi")]
        for index in range(dice.randint(0, 3)):
            objects.append(
                local(f"{name}-{index}", dice.choice(sizes), name, dice.choice(("local", "metered")))
            )
    for index in range(60):
        names = [f"c-{index}-{each}" for each in range(claims_per_pod)]
        objects += [claim(name, dice.choice(("local", "metered")), dice.choice((5, 10))) for name in names]
        objects.append(mounting(*names, name=f"p-{index}"))
    assert len({row["node"] for row in decide(objects, "1.37").values()}) > 10
