"""Which release is chosen, and what each one changes about requests, scores and messages."""

import dataclasses
import json

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.live.offline import synced_cache
from tests.whatif.builders import deployment
from vsched.features import RELEASES, detect_features, features_of
from vsched.live.scheduler.decisions import schedule_batch
from vsched.loading import snapshot
from vsched.synthetic.parts import REQUIRED


def with_kubelet(name, version):
    found = node(name)
    found["status"]["nodeInfo"] = {"kubeletVersion": version}
    return found


def decide(objects, version):
    (row,) = vsched.schedule(load(objects, kubernetes_version=version)).placements.to_dicts()
    return row


def test_the_oldest_and_the_newest_release_differ_in_every_switch():
    oldest, newest = (dataclasses.asdict(features_of(RELEASES[at])) for at in (0, -1))
    assert [name for name in oldest if oldest[name] == newest[name]] == ["version_source"]


@pytest.mark.parametrize(
    ("server", "kubelets", "expected"),
    [
        (None, [], ("1.34", "default")),
        (None, [None, "fake", "v1.31.4-eks-a737599", "v1.33.1+k3s1", "v1.32.10"], ("1.33", "kubelet")),
        ("v1.36.0-gke.100", ["v1.33.1"], ("1.36", "server")),
    ],
)
def test_the_server_goes_before_the_newest_kubelet(server, kubelets, expected):
    features = detect_features(server, kubelets)
    assert (features.version, features.version_source) == expected


@pytest.mark.parametrize(
    ("given", "nearest"), [("1.9", "1.31"), ("v1.30.14", "1.31"), ("1.38", "1.37"), ("2.0", "1.37")]
)
def test_a_version_outside_the_range_gets_the_nearest(given, nearest):
    with pytest.warns(vsched.InputWarning, match=f"as Kubernetes {nearest} does"):
        assert vsched.load([node("n")], kubernetes_version=given).kubernetes_version == nearest


@pytest.mark.parametrize("given", ["latest", "", "1", "1.x", "1,34", 1.34])
def test_what_is_no_version_is_an_error_that_lists_the_known_ones(given):
    with pytest.raises(vsched.InputError, match=r"1\.31, 1\.32, .*1\.37"):
        vsched.load([node("n")], kubernetes_version=given)


def test_a_patch_can_change_a_switch():
    named = [features_of(each).names_untolerated_taint for each in ("1.33", "1.34.1", "1.34.2", "1.34")]
    assert named == [True, True, False, False]


def test_a_snapshot_keeps_the_servers_version(tmp_path):
    dump = tmp_path / "dump.json"
    items = [with_kubelet("n", "v1.32.3")]
    dump.write_text(json.dumps({"kind": "List", "vsched": {"serverVersion": "v1.35.1"}, "items": items}))
    (converted := tmp_path / "dump.parquet").write_bytes(snapshot([dump], "default", False)[0])
    assert [load(each).kubernetes_version for each in (items, dump, converted)] == ["1.32", "1.35", "1.35"]


@pytest.mark.parametrize(("version", "scores"), [("1.35", [87, 100]), ("1.36", [68, 81])])
def test_balanced_allocation_scores_the_change_from_1_36(version, scores):
    objects = [node("empty", "8", "8Gi"), node("lopsided", "8", "8Gi"), pod("old", "0", "2Gi", on="lopsided")]
    cluster = load([*objects, pod("new", "2", "0")], kubernetes_version=version)
    assert (
        vsched.explain(cluster, "default/new").nodes.sort("node")["NodeResourcesBalancedAllocation"].to_list()
        == scores
    )


def container(name, cpu, **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}, **fields}


@pytest.mark.parametrize(("version", "host"), [("1.31", "a"), ("1.32", "b")])
def test_a_placed_sidecar_counts_for_the_score_from_1_32(version, host):
    sidecar = container("proxy", "2", restartPolicy="Always")
    objects = [node("a", "8"), node("b", "8"), pod("meshed", "2", on="a", initContainers=[sidecar])]
    objects += [pod("plain", "3", "2Gi", on="b"), pod("new")]
    assert decide(objects, version)["node"] == host


@pytest.mark.parametrize(("version", "host"), [("1.33", "n"), ("1.34", None)])
def test_a_sidecar_holds_its_host_port_from_1_34(version, host):
    ports = [{"containerPort": 80, "hostPort": 80}]
    holder = pod(
        "meshed", on="n", initContainers=[container("proxy", "1", restartPolicy="Always", ports=ports)]
    )
    assert decide([node("n"), holder, pod("new", container={"ports": ports})], version)["node"] == host


def test_pod_level_resources_are_dropped_before_1_34_unless_a_server_kept_them():
    large = {"resources": {"requests": {"cpu": "9"}}}
    for typed in (pod("new", **large), deployment("web", 1, **large)):
        assert decide([node("n"), typed], "1.34")["node"] is None
        with pytest.warns(vsched.InputWarning, match=r"spec\.resources is dropped"):
            cluster = vsched.load([node("n"), typed], kubernetes_version="1.33")
        assert vsched.schedule(cluster).summary.scheduled == 1
    assert decide([node("n"), pod("new", metadata={"resourceVersion": "1"}, **large)], "1.33")["node"] is None


def reported(name, actual=None, allocated=None):
    return {
        "name": name,
        "resources": actual and {"requests": {"cpu": actual}},
        "allocatedResources": allocated and {"cpu": allocated},
    }


INFEASIBLE = {"conditions": [{"type": "PodResizePending", "reason": "Infeasible"}]}
SWAPPED = {"containerStatuses": [reported("a", "3", "3"), reported("b", "1", "1")]}
WHOLE = {"resources": {"requests": {"cpu": "5"}}, "allocatedResources": {"cpu": "7"}}


@pytest.mark.parametrize(
    ("status", "pod_level", "by_version"),
    [
        (SWAPPED, None, {"1.32": 4, "1.36": 6, "1.37": 4}),
        (
            {"containerStatuses": [reported("a", "1", "2"), reported("b", "1")], **INFEASIBLE},
            None,
            {"1.34": 3, "1.37": 2},
        ),
        ({"containerStatuses": [reported("a", None, "5")]}, None, {"1.36": 4, "1.37": 8}),
        (WHOLE, None, {"1.36": 4, "1.37": 7}),
        (WHOLE, "6", {"1.34": 7, "1.36": 7, "1.37": 7}),
        (WHOLE, "9", {"1.36": 9}),
        (WHOLE | INFEASIBLE, "9", {"1.36": 7, "1.37": 7}),
    ],
)
def test_what_a_pod_holds_during_a_resize(status, pod_level, by_version):
    spec = {"containers": [container("a", "1"), container("b", "3")]}
    spec |= {"resources": {"requests": {"cpu": pod_level}}} if pod_level else {}
    objects = [node("n", "16"), pod("old", on="n", status=status, metadata={"resourceVersion": "1"}, **spec)]
    for version, cores in by_version.items():
        usage = vsched.schedule(load(objects, kubernetes_version=version)).utilisation
        assert usage.filter(resource="cpu")["before"].item() == 1000 * cores, version


def test_preemption_is_mentioned_after_a_rejection_at_prefilter_up_to_1_33():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "gone"}}]
    start = '0/1 nodes are available: persistentvolumeclaim "gone" not found.'
    assert decide([node("n"), pod("new", volumes=volumes)], "1.34")["message"] == start
    assert decide([node("n"), pod("new", volumes=volumes)], "1.33")["message"] == (
        f"{start} preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
    )
    never = pod("new", volumes=volumes, preemptionPolicy="Never")
    assert (
        decide([node("n"), never], "1.33")["message"]
        == f"{start} preemption: not eligible due to preemptionPolicy=Never."
    )


def test_nodes_that_prefilter_leaves_out_get_no_reason_in_1_31():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gone"]}]}
    objects = [node("n"), pod("new", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})]
    assert decide(objects, "1.31")["message"].startswith("0/1 nodes are available: preemption: 0/1")
    assert "1 node(s) didn't satisfy plugin(s) [NodeAffinity]." in decide(objects, "1.32")["message"]


def test_nodes_that_prefilter_leaves_out_also_name_the_plugin_that_refused_the_nominated_node():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["small"]}]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    new = pod("new", "2", affinity=affinity, preemptionPolicy="Never", status={"nominatedNodeName": "small"})
    message = decide([node("small", "1"), node("other"), new], "1.34")["message"]
    assert "1 node(s) didn't satisfy plugin(s) [NodeAffinity NodeResourcesFit]." in message


def test_a_live_preemptor_names_its_node_and_its_victims_from_1_37():
    objects = node("n"), pod("low", "4", on="n"), pod("high", "2", priority=9, schedulerName="vsched")
    _, sync = synced_cache(*objects, features=features_of("1.37"))
    (failure,) = schedule_batch(sync, [("default", "high")]).failures
    assert failure.message == (
        "0/1 nodes are available: 1 Insufficient cpu. "
        "preemption: found a potential placement for pod on node n, preempting 1 victims"
    )
