"""NodeDeclaredFeatures, and image volumes in ImageLocality."""

import pytest

import vsched
from tests.engine.builders import node, pod, rows_with
from vsched.loading import snapshot

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

RESTART_ALL = "RestartAllContainersOnContainerExits"
RESTARTS_ALL = {"restartPolicy": "Never", "restartPolicyRules": [{"action": "RestartAllContainers"}]}
NEEDS = {
    "restart": (RESTART_ALL, {"container": RESTARTS_ALL}),
    "init": (RESTART_ALL, {"initContainers": [{"name": "init", "image": "app", **RESTARTS_ALL}]}),
    "users": ("UserNamespacesHostNetworkSupport", {"hostNetwork": True, "hostUsers": False}),
    "mount": ("VolumeBindMountOptions", {"container": {"volumeMounts": [{"bindMountOptions": ["noexec"]}]}}),
}
MIB = 2**20


def declaring(name, *features, **options):
    made = node(name, **options)
    made["status"]["declaredFeatures"] = features
    return made


def decide(objects, version="1.36"):
    cluster = vsched.load(objects, kubernetes_version=version)
    rows = rows_with(cluster, None)
    assert rows == rows_with(cluster, None, plain=True)
    return {row["name"]: row for row in rows}


@pytest.mark.parametrize(("feature", "spec"), NEEDS.values(), ids=NEEDS)
def test_a_pod_needs_a_node_that_declares_its_feature(feature, spec):
    # The pods before it have the same image, and must not lend it their row.
    others = [pod("plain", "1m", "1"), pod("host", "1m", "1", hostNetwork=True)]
    running = [pod(f"running-{i}", "0", "0", on="c") for i in range(600)]
    nodes = [declaring("a", "Other", cpu="8"), declaring("b", "Other", feature), node("c")]
    objects = [*nodes, *running, *others, pod("new", **spec)]
    rows = decide(objects, "1.37")
    assert (rows["plain"]["node"], rows["new"]["node"]) == ("a", "b")
    assert decide(objects, "1.35")["new"]["node"] == "a"


@pytest.mark.parametrize(
    "spec",
    [
        {"hostUsers": False},
        {"hostNetwork": True, "hostUsers": True},
        {"container": {"restartPolicyRules": [{"action": "Restart"}], "volumeMounts": [{"name": "data"}]}},
    ],
)
def test_other_pods_need_no_feature(spec):
    assert decide([node("a"), pod("new", **spec)])["new"]["node"] == "a"


def test_it_is_the_last_filter_and_preemption_cannot_help():
    objects = [node("a"), node("b"), pod("big", "4", on="b"), pod("new", container=RESTARTS_ALL, priority=9)]
    assert decide(objects)["new"]["message"] == (
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match Pod's required features. "
        "preemption: 0/2 nodes are available: 1 Preemption is not helpful for scheduling, "
        "1 node(s) didn't match Pod's required features."
    )


def test_explain_names_only_the_features_that_are_missing():
    new = pod("new", container=RESTARTS_ALL, hostNetwork=True, hostUsers=False)
    cluster = vsched.load([declaring("a", RESTART_ALL), new], kubernetes_version="1.36")
    details = vsched.explain(cluster, "default/new").groups["details"].to_list()
    assert details == [["does not declare the feature UserNamespacesHostNetworkSupport"]]


def test_new_nodes_declare_what_their_model_does():
    objects = [declaring("a", RESTART_ALL), *(pod(f"p{i}", "3", container=RESTARTS_ALL) for i in range(2))]
    assert vsched.size(vsched.load(objects, kubernetes_version="1.36"), like="a").added.height == 1


def with_model(size):
    return [node("a"), node("b", images=[{"names": ["model:latest"], "sizeBytes": size * MIB}])]


MODEL = [{"name": "model", "image": {"reference": "model"}}]


@pytest.mark.parametrize(("version", "score"), [("1.35", 0), ("1.36", 79), ("1.37", 39)])
def test_an_image_volume_counts_in_image_locality(version, score):
    # Half the nodes hold it, so it counts for 800 MiB: (800 - 23) / (1000 or 2000 - 23).
    objects = [*with_model(1600), pod("plain", "0", "0"), pod("new", volumes=MODEL)]
    rows = decide(objects, version)
    assert (rows["plain"]["node"], rows["new"]["node"]) == ("a", "b" if score else "a")
    scores = vsched.explain(vsched.load(objects, kubernetes_version=version), "default/new").nodes
    assert scores["ImageLocality"].max() == score


def test_a_replacement_keeps_its_image_volumes():
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}
    stored = {"resourceVersion": "1", "ownerReferences": [owner]}
    pods = [pod("web-0", on="old", metadata=stored, volumes=MODEL), pod("web-1", on="old", metadata=stored)]
    cluster = vsched.load([*with_model(2400), node("old"), *pods], kubernetes_version="1.36")
    assert vsched.drain(cluster, nodes="old").placements["node"].to_list() == ["b", "a"]


def test_a_parquet_snapshot_keeps_features_and_image_volumes(tmp_path):
    nodes = [*with_model(1600), declaring("c", RESTART_ALL, cpu="2")]
    objects = [*nodes, pod("model", volumes=MODEL), pod("restarting", container=RESTARTS_ALL)]
    (tmp_path / "now.parquet").write_bytes(snapshot([objects], "default", False)[0])
    rows = decide(tmp_path / "now.parquet")
    assert (rows["model"]["node"], rows["restarting"]["node"]) == ("b", "c")
