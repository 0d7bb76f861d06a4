import copy
import json

import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster
from bench.differential.manifests import key_of
from tests.engine.builders import load, node, pod, profiles
from tests.whatif.builders import (
    ZONE,
    bound,
    budget,
    claim_spec,
    deployment,
    owned,
    spread,
    storage_class,
    volume,
    zoned,
)
from vsched.framework import Plugin
from vsched.loading import snapshot

UNREACHABLE = "node.kubernetes.io/unreachable"
WEB = {"matchLabels": {"app": "web"}}
EVENTS = {
    "drain": ({}, [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]),
    "lose": ({"lose": True}, [{"key": UNREACHABLE, "effect": each} for each in ("NoSchedule", "NoExecute")]),
    "taint": ({"taints": "repair=yes:NoExecute"}, [{"key": "repair", "value": "yes", "effect": "NoExecute"}]),
}


def running_cluster(seed):
    """A random cluster with no backlog: its pods are where they were scheduled."""
    objects, config = random_cluster(seed, features=set(FEATURES))
    objects = json.loads(json.dumps(objects))
    rows = vsched.schedule(load(objects), profiles(config)).placements.to_dicts()
    hosts = {f"{row['namespace']}/{row['name']}": row["node"] for row in rows}
    kept = []
    for each in objects:
        if each["kind"] == "Pod":
            spec = each["spec"]
            spec["nodeName"] = spec.get("nodeName") or hosts.get(key_of(each))
            if not spec["nodeName"] or any("ephemeral" in own for own in spec.get("volumes", ())):
                continue
            each.get("status", {}).pop("containerStatuses", None)
            each.get("status", {}).pop("initContainerStatuses", None)
        elif "replicas" in each.get("spec", ()):
            each["spec"]["replicas"] = 0
        kept.append(each)
    return kept, profiles(config)


def leaves(pod, event):
    if any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ())):
        assert event != "taint"
        return False
    taint = EVENTS[event][1][-1]
    for own in pod["spec"].get("tolerations", ()) if event != "drain" else ():
        matches = own.get("key") in (None, "", taint["key"]) and own.get("effect") in (None, "", "NoExecute")
        if matches and (own.get("operator") == "Exists" or own.get("value") == taint.get("value")):
            return "tolerationSeconds" in own
    return True


def slowly(objects, config, names, event):
    """Edit the input, and schedule it afresh."""
    edited = []
    for each in copy.deepcopy(objects):
        if each["kind"] == "Node" and each["metadata"]["name"] in names:
            spec = each.setdefault("spec", {})
            spec["taints"] = [*spec.get("taints", ()), *EVENTS[event][1]]
            spec["unschedulable"] = spec.get("unschedulable") or event == "drain"
        elif each["kind"] == "Pod" and each["spec"].get("nodeName") in names and leaves(each, event):
            finished = each.pop("status", {}).get("phase") in ("Succeeded", "Failed")
            if finished or each["metadata"].get("deletionTimestamp"):
                continue
            del each["spec"]["nodeName"]
        edited.append(each)
    return vsched.schedule(load(edited), config)


def names(frame):
    return frame["name"].to_list()


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("seed", range(8))
def test_it_agrees_with_editing_the_input(seed, event):
    objects, config = running_cluster(seed)
    cluster, options = load(objects), {"recreate": True, **EVENTS[event][0]}
    losses = vsched.drain_each(cluster, config, threads=2, **options).ranking
    busiest = losses.sort("displaced", descending=True, maintain_order=True)
    assert busiest["displaced"][0] > 0
    for row in busiest.head(4).to_dicts():
        expected = slowly(objects, config, [row["domain"]], event)
        stranded = expected.placements.filter(expected.placements["node"].is_null())
        assert row["stranded_pods"] == ["/".join(key) for key in stranded["namespace", "name"].rows()]
        assert (row["moved"], row["preempted"]) == (expected.summary.scheduled, expected.summary.preempted)
    chosen = busiest["domain"].head(3).to_list()
    found = vsched.drain(cluster, config, nodes=chosen, **options)
    expected = slowly(objects, config, chosen, event)
    assert found.placements.drop("from", "toleration_seconds").to_dicts() == expected.placements.to_dicts()
    assert found.utilisation["after"].equals(expected.utilisation["after"])


def test_each_zone_agrees_with_editing_the_input():
    sizes = {"a1": "8", "a2": "8", "b1": "4", "c1": "2"}
    objects = [zoned(name, name[0], cpu, "64Gi") for name, cpu in sizes.items()]
    objects += [owned(f"web-{at}", on=host) for at, host in enumerate(["a1"] * 4 + ["a2"] * 3 + ["b1", "c1"])]
    ranking = vsched.drain_each(load(objects), each=ZONE, lose=True).ranking
    assert ranking["domain", "nodes", "stranded"].rows() == [("a", 2, 3), ("b", 1, 0), ("c", 1, 0)]
    assert slowly(objects, None, ["a1", "a2"], "lose").summary.unschedulable == 3


ASSORTED = [
    node("n1", "16", "64Gi"),
    node("n2"),
    owned("web-0", on="n1"),
    owned("old-0", on="n1", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"}),
    owned("logs-0", kind="DaemonSet", on="n1"),
    owned("etcd-0", kind="Node", on="n1"),
    pod("proxy", on="n1", metadata={"annotations": {"kubernetes.io/config.mirror": "abc", "other": "x"}}),
    pod("bare", on="n1"),
]


@pytest.mark.parametrize("lose", [False, True])
@pytest.mark.parametrize("parquet", [False, True])
def test_daemons_and_mirrors_stay_and_bare_pods_are_lost(lose, parquet, tmp_path):
    (path := tmp_path / "cluster.parquet").write_bytes(snapshot([ASSORTED], "default", False)[0])
    found = vsched.drain(load(path if parquet else ASSORTED), nodes="n1", lose=lose)
    assert found.placements["name", "from", "node"].rows() == [("web-0", "n1", "n2")]
    assert found.lost["name", "reason"].rows() == [("bare", "no controller")]
    assert found.staying["name", "reason"].rows() == [
        ("logs-0", "DaemonSet pod"),
        ("etcd-0", "mirror pod"),
        ("proxy", "mirror pod"),
    ]


def test_a_lost_node_still_counts_for_spreading():
    objects = [zoned("a1", "a"), zoned("b1", "b")]
    objects += [
        owned(f"web-{host}", on=host, topologySpreadConstraints=spread("web")) for host in ("a1", "b1")
    ]
    (row,) = vsched.drain(load(objects), nodes="a1", lose=True).placements.to_dicts()
    assert row["message"].startswith("0/2 nodes are available: 1 node(s) didn't match pod topology spread")
    assert row["toleration_seconds"] == 300


def test_no_execute_evicts_by_tolerations():
    def tolerating(**fields):
        return [{"key": "repair", "operator": "Exists", "effect": "NoExecute", **fields}]

    objects = [
        node("n1", "16", "64Gi"),
        node("n2", "32", "128Gi"),
        owned("web-now", on="n1"),
        owned("web-soon", on="n1", tolerations=tolerating(tolerationSeconds=30)),
        owned("web-later", on="n1", tolerations=tolerating(tolerationSeconds=600)),
        owned("web-never", on="n1", tolerations=tolerating()),
        owned("logs-0", kind="DaemonSet", on="n1"),
    ]
    found = vsched.drain(load(objects), nodes="n1", taints="repair:NoExecute")
    seconds = dict(found.placements["name", "toleration_seconds"].rows())
    assert seconds == {"web-now": None, "web-soon": 30, "web-later": 600}
    assert (names(found.staying), names(found.lost)) == (["web-never"], ["logs-0"])
    soft = vsched.drain(load(objects), nodes="n1", taints="repair:NoSchedule")
    assert (len(soft.placements), len(soft.staying)) == (0, 5)


def test_a_pod_that_tolerates_the_cordon_comes_back():
    objects = [node("n1"), owned("web-0", on="n1", tolerations=[{"operator": "Exists"}])]
    assert vsched.drain_each(load(objects)).ranking["moved", "returned"].rows() == [(1, 1)]


@pytest.mark.parametrize(
    ("budgets", "spare", "expected"),
    [
        ([budget("b", WEB, 2)], "4", []),
        ([budget("b", WEB, 0)], "4", [("default/b", 0, 2, True)]),
        ([budget("b", {}, 0)], "4", [("default/b", 0, 2, True)]),
        ([budget("b", None, 0), budget("c", {"matchLabels": {"app": "db"}}, 0)], "4", []),
        ([budget("b", WEB, 1)], "4", [("default/b", 1, 2, False)]),
        ([budget("b", WEB, 1)], "1", [("default/b", 1, 2, True)]),
        ([budget("b", WEB, minAvailable=2)], "4", [("default/b", 0, 2, True)]),
        (
            [budget("b", WEB, 5), budget("c", {}, 5)],
            "4",
            [("default/b", 5, 2, True), ("default/c", 5, 2, True)],
        ),
    ],
)
def test_budgets(budgets, spare, expected):
    cluster = load(
        [node("n1"), node("n2", spare), owned("web-0", on="n1"), owned("web-1", on="n1"), *budgets]
    )
    assert vsched.drain(cluster, nodes="n1").budgets.drop("reason").rows() == expected
    blocking = vsched.drain_each(cluster, nodes="n1").ranking["blocking_budgets"].to_list()
    assert blocking == [[row[0] for row in expected if row[3]]]
    assert vsched.drain(cluster, nodes="n1", lose=True).budgets.is_empty()


def test_the_backlog_is_placed_first_and_counts_for_its_budget():
    objects = [
        node("n1"),
        node("n2"),
        deployment("web", 2),
        pod("big", "9"),
        budget("b", WEB, minAvailable=1),
    ]
    found = vsched.drain(load(objects), nodes="n1")
    assert found.placements["from", "node"].rows() == [("n1", "n2")]
    assert found.budgets.is_empty()


def test_volumes_pin_a_pod_unless_another_node_reaches_them():
    def using(claim):
        return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]

    objects = [zoned("a1", "a"), zoned("a2", "a"), zoned("b1", "b"), *bound("disk", "a1")]
    objects += [*bound("zonal", "a", ZONE), owned("db-0", on="a1", volumes=using("disk"))]
    objects += [owned("db-1", on="a1", volumes=using("zonal"))]
    found = vsched.drain(load(objects), nodes="a1")
    assert found.pinned["name", "claim", "volume"].rows() == [("db-0", "disk", "pv-disk")]
    assert found.placements["node"].to_list() == [None, "a2"]
    assert names(vsched.drain(load(objects), selector=f"{ZONE}=a").pinned) == ["db-0", "db-1"]


def test_a_successor_gets_new_ephemeral_volumes():
    volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "job-0", "controller": True}
    objects = [node("n1"), node("n2"), node("n3"), storage_class(), volume("spare", "n3")]
    objects += [*bound("job-0-tmp", "n1", ownerReferences=[owner]), owned("job-0", on="n1", volumes=volumes)]
    found = vsched.drain(load(objects), nodes="n1")
    assert found.placements["node"].to_list() == ["n3"]
    assert found.pinned.is_empty()


def test_a_seed_gives_the_same_however_the_sweep_is_cut_up():
    objects, config = running_cluster(3)
    cluster = load(objects)
    one, three = (vsched.drain_each(cluster, config, recreate=True, seed=7, threads=n) for n in (1, 3))
    assert one.ranking.equals(three.ranking)


def test_the_cluster_is_left_as_it_is():
    cluster = load([*ASSORTED, pod("new")])
    before, rows = vsched.schedule(cluster).placements, cluster.catalog.pods.array.copy()
    vsched.drain(cluster, nodes="n1")
    vsched.capacity(cluster, pod=deployment("web", 1))
    vsched.size(cluster, like="n1")
    assert vsched.schedule(cluster).placements.equals(before)
    assert (cluster.catalog.pods.array == rows).all()


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("pool=gpu", ["n1"]),
        ("pool==gpu", ["n1"]),
        ("pool!=gpu", ["n2", "n3"]),
        ("pool", ["n1", "n2"]),
        ("!pool", ["n3"]),
        ("pool in (gpu, cpu), pool notin (gpu)", ["n2"]),
    ],
)
def test_selectors(selector, expected):
    objects = [node("n1", labels={"pool": "gpu"}), node("n2", labels={"pool": "cpu"}), node("n3")]
    assert vsched.drain(load(objects), selector=selector).nodes == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": "n9"}, "no node named n9"),
        ({"selector": "pool=gpu"}, "matches none of the cluster's 2 nodes"),
        ({"selector": "a=b=c"}, "expected the like of"),
        ({"selector": ""}, "expected the like of"),
        ({"nodes": "n1", "taints": "repair:Never"}, "expected KEY"),
        ({"nodes": "n1", "taints": "repair:NoExecute", "lose": True}, "not both"),
        ({}, "name the nodes"),
    ],
)
def test_bad_questions(options, message):
    with pytest.raises(vsched.InputError, match=message):
        vsched.drain(load(ASSORTED), **options)


def test_a_label_that_nodes_lack():
    with pytest.raises(vsched.InputError, match="no node has the label 'rack'"):
        vsched.drain_each(load(ASSORTED), each="rack")
    with pytest.warns(vsched.InputWarning, match="2 of 3 nodes lack the label"):
        vsched.drain_each(load([*ASSORTED, zoned("a1", "a")]), each=ZONE)


def test_plugins_see_the_objects_whole():
    class Closed(Plugin):
        def filter(self, pod, nodes):
            return nodes.annotation("closed") == ""

    closed = node("n2")
    closed["metadata"]["annotations"] = {"closed": "yes"}
    cluster = load([node("n1"), closed, owned("web-0", on="n1")])
    config = profiles(None).with_plugins(Closed)
    assert vsched.drain_each(cluster, config).ranking["stranded_pods"].to_list() == [["default/web-0"], []]
    assert vsched.capacity(cluster, config, pod=pod("api")).copies == 3
    types = vsched.size(load([node("n1"), closed, deployment("web", 5)]), config, like=["n1", "n2"]).types
    assert types["type", "unplaced"].rows() == [("n1", 0), ("n2", 1)]


def test_a_gang_moves_whole_or_not_at_all():
    meta = {"labels": {"scheduling.x-k8s.io/pod-group": "train"}}
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "train"}}
    objects = [node("n1", "8"), node("n2", "4"), node("n3", "1"), group | {"spec": {"minMember": 3}}]
    objects += [owned(f"train-{at}", "2", on="n1", metadata=meta) for at in range(3)]
    found, expected = vsched.drain(load(objects), nodes="n1"), slowly(objects, None, ["n1"], "drain")
    assert found.placements.drop("from", "toleration_seconds").equals(expected.placements)
    assert found.summary.unschedulable == 3
