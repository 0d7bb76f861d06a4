"""The labels that a new node joins with."""

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import ZONE, apart, bound, deployment, workload, zoned
from vsched.whatif.manifests import read_manifests
from vsched.whatif.size.labels import NewLabels
from vsched.whatif.size.node_types import node_types

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

REGION = "topology.kubernetes.io/region"


def new_labels(objects, zone=None, manifest=None):
    """Return the labels of a node named `new`, which is like the first of the objects or of a manifest."""
    cluster = load(objects)
    given = read_manifests([manifest] if manifest else [], "type", "default", False)
    like = [] if manifest else [objects[0]["metadata"]["name"]]
    (node_type,) = node_types(cluster.packer.store, given, like, [zone] if zone else [])
    return NewLabels(cluster, node_type).of("new", node_type.zones[0])


def nodes_with(key, *values):
    """Return a node for each value, which may come with a zone as "value@zone"."""
    split = [each.partition("@") for each in values]
    return [
        node(f"n{number}", labels={key: value} | ({ZONE: zone} if zone else {}))
        for number, (value, _, zone) in enumerate(split, 1)
    ]


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("example.com/anything", ["n1"]),
        ("example.com/anything", ["n1", "n2"]),
        ("example.com/fqdn", ["n1.example.com"]),
        ("openebs.io/nodeid", ["7f3a"]),
        ("alpha.eksctl.io/instance-id", ["i-0a"]),
        ("example.com/instance-id", ["i-1@a", "i-2@b"]),
        ("example.com/asset", ["a17", "a18", "b3"]),
        ("example.com/asset", ["a17@a", "a18@a", "b3@b"]),
        ("example.com/gpu-node", ["n1"]),
        ("example.com/disk-pool", ["n1", "n2"]),
    ],
)
def test_a_label_of_one_node_is_not_copied(key, values):
    assert new_labels(nodes_with(key, *values))[key] == "new"


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("pool", ["n1"]),
        ("node.kubernetes.io/instance-type", ["m5.large@a", "c6.large@b"]),
        ("eks.amazonaws.com/nodegroup", ["ng-1@a", "ng-1@a", "ng-2@b"]),
        ("nvidia.com/gpu.product", ["A100", "T4", "H100"]),
        ("example.com/gpu-node", ["true"]),
        ("disk", ["ssd@a", "hdd@b"]),
        ("example.com/batch", ["n1@a", "n1@a", "n1@b"]),
        ("security-zone", ["dmz@a", "inner@b", "dmz@b"]),
        ("example.com/ports", ["1@1"]),
    ],
)
def test_a_label_of_the_type_is_copied(key, values):
    assert new_labels(nodes_with(key, *values), "b")[key] == values[0].partition("@")[0]


@pytest.mark.parametrize(
    ("key", "values", "zone", "expected"),
    [
        ("topology.k8s.aws/zone-id", ["use1-az4@a", "use1-az1@b"], "b", "use1-az1"),
        ("topology.disk.csi.azure.com/zone", ["eastus-1@eastus-1"], "eastus-2", "eastus-2"),
        ("example.com/subnet", ["s1@a", "s2@b", "s3@b"], "b", "s2"),
        ("example.com/fabric", ["red@a", "red@a", "blue@b"], "b", "blue"),
        ("example.com/cell", ["c1@a", "c2@b"], "b", "c2"),
        ("example.com/where", ["a@a"], "b", "b"),
        (REGION, ["us-east-1@us-east-1a", "eu-west-2@eu-west-2a"], "eu-west-2a", "eu-west-2"),
        (REGION, ["us-east-1@us-east-1a"], "us-east-1c", "us-east-1"),
        (REGION, ["us-central1@us-central1-a"], "europe-west4-b", "europe-west4"),
        (REGION, ["home@a"], "b", "home"),
        ("topology.k8s.aws/zone-id", ["use1-az4@a"], "b", "unknown-b"),
    ],
)
def test_a_label_of_the_zone_agrees_with_the_zone(key, values, zone, expected):
    assert new_labels(nodes_with(key, *values), zone)[key] == expected


def test_a_manifest_gains_what_the_kubelet_the_cloud_and_the_drivers_add():
    def labels(name, zone):
        return {"kubernetes.io/os": "linux", "ebs/zone": zone, "zone-id": f"id-{zone}", "lvm/node": name}

    objects = [zoned(f"{zone}1", zone, labels=labels(f"{zone}1", zone) | {"pool": "old"}) for zone in "ab"]
    expected = labels("new", "b") | {ZONE: "b", "kubernetes.io/hostname": "new", "size-class": "gpu"}
    assert new_labels(objects, "b", node("gpu", labels={"size-class": "gpu"})) == expected


def test_daemon_sets_that_select_the_os_reach_a_manifest_without_it():
    linux = {"kubernetes.io/os": "linux"}
    objects = [node("n1", "1", labels=linux), workload("DaemonSet", "logs", nodeSelector=linux)]
    found = vsched.size(load([*objects, deployment("web", 4, "2")]), types=node("m"))
    assert found.types["nodes", "daemon_pods"].row(0) == (4, 4)


def test_a_zone_id_in_a_manifest_implies_its_zone():
    objects = [*nodes_with("zone-id", "az1@a", "az2@b"), deployment("web", 3, "8")]
    found = vsched.size(load(objects), types=node("m", "8", labels={"zone-id": "az2"}))
    assert found.added["zone"].to_list() == ["b"] * 3


def test_the_only_node_of_a_cluster_keeps_its_local_volume():
    mount = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    objects = [*nodes_with("csi/shelf", "x"), *bound("data", "x", "csi/shelf"), pod("hog", "4", on="n1")]
    found = vsched.size(load([*objects, pod("db", volumes=mount)]), like="n1")
    assert found.types["nodes", "unplaced"].row(0) == (0, 1)
    assert found.warnings == (
        "node type n1: no two nodes share a value of csi/shelf, so each new node is given its own",
    )


def test_pods_that_are_kept_apart_by_a_label_of_one_node_get_a_node_each():
    objects = [*nodes_with("slot", "left"), deployment("web", 3, affinity=apart("web", "slot"))]
    assert vsched.size(load(objects), like="n1").types["nodes", "unplaced"].row(0) == (2, 0)


def test_racks_are_not_invented_and_the_answer_says_so():
    objects = [*nodes_with("rack", "r1", "r2"), deployment("web", 3, affinity=apart("web", "rack"))]
    with pytest.warns(vsched.InputWarning, match="nodes differ in rack"):
        assert vsched.size(load(objects), like="n1").types["nodes", "unplaced"].row(0) == (0, 1)


def test_a_topology_key_that_a_manifest_lacks_is_named():
    objects = [*nodes_with("rack", "r1", "r2"), deployment("web", 3, affinity=apart("web", "rack"))]
    with pytest.warns(vsched.InputWarning, match="it has no label rack"):
        vsched.size(load(objects), types=node("m"))


def test_a_guess_that_no_rule_reads_is_not_mentioned():
    objects = [*nodes_with("zone-id", "az1@a"), deployment("web", 6)]
    assert vsched.size(load(objects), like="n1", zones="b").warnings == ()
    objects.append(pod("near", "4", nodeSelector={"zone-id": "az2"}))
    (warning,) = vsched.size(load(objects), like="n1", zones="b").warnings
    assert "no node shows the zone-id of zone b" in warning
