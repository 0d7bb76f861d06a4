"""From Kubernetes 1.35, binding copies the node's zone and region labels to the pod."""

import random

import numpy as np
import pytest

import vsched
from tests.engine.builders import node, pod, profiles, rows_with, run
from vsched.engine.engine import Engine
from vsched.objects.node import HOSTNAME, REGION, ZONE

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

NODES = [node(zone, labels={ZONE: zone, REGION: "eu"}) for zone in "ab"]
IN_A = {"matchLabels": {ZONE: "a"}}
OWNER = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": True}


def load(objects, version="1.35"):
    return vsched.load(objects, kubernetes_version=version)


def decide(objects, version="1.35"):
    cluster = load(objects, version)
    rows = rows_with(cluster, None)
    assert rows == rows_with(cluster, None, plain=True)
    return {row["name"]: row for row in rows}


def term(kind, selector, key=HOSTNAME):
    terms = [{"labelSelector": selector, "topologyKey": key}]
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


def budget(selector, **spec):
    spec = {"selector": selector, **spec}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": spec}


@pytest.mark.parametrize(
    ("first", "host"),
    [
        (pod("first"), "a"),
        (pod("first", metadata={"labels": {ZONE: "own"}}), "a"),
        (pod("first", on="a"), "a"),
        (pod("first", on="a", metadata={"resourceVersion": "1"}), None),
        (pod("first", on="b", metadata={"resourceVersion": "1", "labels": {ZONE: "a"}}), "b"),
    ],
    ids=["bound", "overwritten", "typed with a node", "stored without", "stored with its own"],
)
def test_a_later_pod_sees_the_labels(first, host):
    assert decide([*NODES, first, pod("new", affinity=term("podAffinity", IN_A))])["new"]["node"] == host


def test_older_releases_copy_nothing():
    objects = [*NODES, pod("first"), pod("new", affinity=term("podAffinity", IN_A))]
    assert decide(objects, "1.34")["new"]["node"] is None


def test_a_pod_has_no_such_label_until_it_is_bound():
    guard = pod("guard", on="a", affinity=term("podAntiAffinity", IN_A))
    assert decide([NODES[0], guard, pod("new")])["new"]["node"] == "a"
    assert decide([NODES[0], guard, pod("new", metadata={"labels": {ZONE: "a"}})])["new"]["node"] is None


def test_a_nominated_pod_has_none_either():
    nominee = pod("nominee", priority=5, schedulerName="other", status={"nominatedNodeName": "a"})
    repelled = pod("new", affinity=term("podAntiAffinity", IN_A))
    assert decide([NODES[0], nominee, repelled])["new"]["node"] == "a"


def test_preemption_removes_the_pod_that_has_the_label():
    new = pod("new", priority=5, affinity=term("podAntiAffinity", IN_A))
    assert decide([NODES[0], pod("old", on="a"), new])["new"]["victims"] == ["default/old"]


@pytest.mark.parametrize("labels", [{"app": "web"}, {}])
@pytest.mark.parametrize(("version", "host"), [("1.34", "a"), ("1.35", "b")])
def test_preemption_spares_a_budget_that_selects_by_zone(version, host, labels):
    running = [pod(f"web-{zone}", "4", on=zone, metadata={"labels": labels}) for zone in "ab"]
    objects = [*NODES, *running, budget(IN_A, minAvailable=1), pod("new", priority=5)]
    assert decide(objects, version)["new"]["node"] == host


def test_explain_names_only_the_pods_that_have_the_label():
    stored = pod("stored", on="a", metadata={"resourceVersion": "1"})
    objects = [NODES[0], stored, pod("typed", on="a"), pod("new", affinity=term("podAntiAffinity", IN_A))]
    ((detail,),) = vsched.explain(load(objects), "default/new").groups["details"].to_list()
    assert "typed" in detail
    assert "stored" not in detail


def test_a_replacement_does_not_keep_the_labels_of_its_old_node():
    metadata = {"resourceVersion": "1", "ownerReferences": [OWNER], "labels": {"app": "web", ZONE: "a"}}
    guard = pod("guard", on="b", affinity=term("podAntiAffinity", IN_A))
    objects = [*NODES, guard, pod("web-0", on="a", metadata=metadata)]
    assert vsched.drain(load(objects), nodes="a").placements["node"].to_list() == ["b"]
    assert vsched.drain(load(objects, "1.34"), nodes="a").placements["node"].to_list() == [None]


@pytest.mark.parametrize("on", ["a", None])
def test_a_budget_that_selects_by_zone_blocks_a_drain(on):
    objects = [*NODES, budget(IN_A, minAvailable=1), pod("web", on=on, metadata={"ownerReferences": [OWNER]})]
    assert vsched.drain(load(objects), nodes="a").budgets["budget"].to_list() == ["default/b"]
    assert vsched.drain(load(objects, "1.34"), nodes="a").budgets.is_empty()


def test_nothing_is_copied_unless_a_selector_names_the_labels():
    web = {"matchLabels": {"app": "web"}}
    objects = [*NODES, budget(web, minAvailable=1), pod("web", affinity=term("podAntiAffinity", web, ZONE))]
    assert not Engine.of(load(objects), profiles(None)).state.topology_labels.copied.size


def random_pod(rng, name):
    def selector():
        key, values = rng.choice([(ZONE, ["a"]), (ZONE, ["b", "c"]), (REGION, ["eu"])])
        operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        wanted = {"key": key, "operator": operator, "values": values if "In" in operator else None}
        return {"matchLabels": {"app": rng.choice("xy")}, "matchExpressions": [wanted]}

    spread = {"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}
    rules = rng.choice(
        [
            {},
            {"affinity": term(rng.choice(["podAffinity", "podAntiAffinity"]), selector())},
            {"topologySpreadConstraints": [spread | {"labelSelector": selector()}]},
        ]
    )
    labels = {"app": rng.choice("xy"), **rng.choice([{}, {}, {ZONE: "b"}])}
    return pod(name, metadata={"labels": labels}, **rules)


@pytest.mark.parametrize("seed", range(8))
def test_decisions_equal_those_for_pods_that_were_given_the_labels_by_hand(seed):
    rng = random.Random(seed)
    choices = [{ZONE: "a", REGION: "eu"}, {ZONE: "b", REGION: "us"}, {ZONE: "c"}, {}]
    labels = {f"n{i}": rng.choice(choices) for i in range(6)}
    nodes = [node(name, labels=own) for name, own in labels.items()]
    pods = {f"p{i}": random_pod(rng, f"p{i}") for i in range(16)}
    rows = decide([*nodes, *pods.values()])
    bound = []
    for row in sorted((each for each in rows.values() if each["node"]), key=lambda each: each["step"]):
        new = pods[row["name"]]
        assert decide([*nodes, *bound, new], "1.34")[row["name"]]["node"] == row["node"]
        metadata = {"name": row["name"], "labels": new["metadata"]["labels"] | labels[row["node"]]}
        bound.append(new | {"metadata": metadata, "spec": new["spec"] | {"nodeName": row["node"]}})
    for name in (name for name, row in rows.items() if not row["node"]):
        assert decide([*nodes, *bound, pods[name]], "1.34")[name]["message"] == rows[name]["message"]


def test_undo_takes_the_labels_off_again():
    rng = random.Random(0)
    cluster = load([*NODES, *(random_pod(rng, f"p{i}") for i in range(12))])
    engine = Engine.of(cluster, profiles(None))
    mark = engine.mark()
    first = run(engine, cluster.pending).placements
    engine.undo(mark)
    assert run(engine, cluster.pending).placements.equals(first)


def test_a_selector_that_comes_later_sees_the_labels_of_pods_that_are_placed():
    cluster = load([*NODES, pod("first", on="b")]).copy()
    engine = Engine.of(cluster, profiles(None))
    later = load([pod("new", affinity=term("podAffinity", {"matchLabels": {ZONE: "b"}}))])
    rows = np.array([cluster.packer.pod(("default", "new"), later.catalog.pod_objects[0])], np.int32)
    engine.add_pods(rows)
    assert run(engine, rows).placements["node"].to_list() == ["b"]
