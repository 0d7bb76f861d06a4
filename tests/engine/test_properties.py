"""What holds for every result, checked on random clusters by slow and obvious means."""

import itertools
import random
from collections import Counter

import polars as pl
import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster
from bench.differential.manifests import key_of, namespace_of, selects
from tests.engine.builders import load, profiles
from vsched.synthetic.parts import REQUIRED

SEEDS = range(25)


class Outcome:
    """A random cluster under the default profile, and where its pods end."""

    def __init__(self, seed):
        self.objects, _ = random_cluster(seed, features=set(FEATURES) - {"profiles"})
        self.result = vsched.schedule(load(self.objects))
        self.rows = {f"{row['namespace']}/{row['name']}": row for row in self.result.placements.to_dicts()}
        self.nodes = {each["metadata"]["name"]: each for each in self.objects if each["kind"] == "Node"}
        self.pods = {key_of(each): each for each in self.objects if each["kind"] == "Pod"}
        self.placed = {key: row["node"] for key, row in self.rows.items() if row["node"]}
        victims = {victim for row in self.rows.values() for victim in row["victims"]}
        self.hosts = self.placed | {
            key: each["spec"]["nodeName"]
            for key, each in self.pods.items()
            if each["spec"].get("nodeName") in self.nodes and key not in victims and not finished(each)
        }


def finished(pod):
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


@pytest.fixture(scope="module", params=SEEDS)
def outcome(request):
    return Outcome(request.param)


def test_every_pending_pod_has_exactly_one_row(outcome):
    pending = [
        key
        for key, each in outcome.pods.items()
        if not each["spec"].get("nodeName")
        and not finished(each)
        and "deletionTimestamp" not in each["metadata"]
    ]
    summary, frame = outcome.result.summary, outcome.result.placements
    assert sorted(frame["namespace"] + "/" + frame["name"]) == sorted(pending)
    held_back = summary.gated + summary.other_scheduler + summary.unsupported + summary.rejected
    assert summary.scheduled + summary.unschedulable + held_back == summary.pending == len(pending)
    assert sorted(frame["step"].drop_nulls()) == list(range(summary.scheduled))
    assert frame["message"].is_null().to_list() == (frame["status"] == "Scheduled").to_list()


def test_no_node_is_overcommitted(outcome):
    usage = outcome.result.utilisation
    assert usage.filter(pl.col("after") > pl.max_horizontal("allocatable", "before")).is_empty()
    counted = usage.filter(pl.col("resource") == "pods", pl.col("after") > 0)
    assert dict(counted.select("node", "after").rows()) == Counter(outcome.hosts.values())


def test_victims_have_lower_priority_and_were_on_the_node(outcome):
    classes = {
        each["metadata"]["name"]: each["value"] for each in outcome.objects if each["kind"] == "PriorityClass"
    }
    for key, row in outcome.rows.items():
        for victim in map(outcome.pods.get, row["victims"]):
            ours, theirs = (
                classes.get(each["spec"].get("priorityClassName")) for each in (outcome.pods[key], victim)
            )
            assert "nodeName" in victim["spec"]
            assert ours is None or theirs is None or theirs < ours


def tolerates(pod, taint):
    return any(
        each.get("key", taint["key"]) == taint["key"]
        and each.get("effect", taint["effect"]) == taint["effect"]
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in pod["spec"].get("tolerations", ())
    )


def test_taints_cordons_and_node_selectors_hold(outcome):
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    for key, name in outcome.placed.items():
        pod, node = outcome.pods[key], outcome.nodes[name]
        assert pod["spec"].get("nodeSelector", {}).items() <= node["metadata"].get("labels", {}).items()
        spec = node.get("spec", {})
        for taint in spec.get("taints", []) + [cordon] * spec.get("unschedulable", False):
            by_default = taint["effect"] == "NoExecute" and taint["key"].startswith("node.kubernetes.io/")
            excused = taint["effect"] == "PreferNoSchedule" or by_default or "runtimeClassName" in pod["spec"]
            assert excused or tolerates(pod, taint), (key, taint)


def test_required_anti_affinity_holds(outcome):
    for key, other in itertools.permutations(outcome.hosts, 2):
        if key not in outcome.placed and other not in outcome.placed:
            continue
        pod = outcome.pods[key]
        for term in pod["spec"].get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, ()):
            if set(term) != {"topologyKey", "labelSelector"} or namespace_of(pod) != namespace_of(
                outcome.pods[other]
            ):
                continue
            ours, theirs = (
                outcome.nodes[outcome.hosts[each]]["metadata"].get("labels", {}).get(term["topologyKey"])
                for each in (key, other)
            )
            assert ours is None or ours != theirs or not selects(term["labelSelector"], outcome.pods[other])


def test_no_volume_goes_to_two_claims(outcome):
    given = {
        (row["namespace"], each["claim"], each["volume"])
        for row in outcome.rows.values()
        for each in row["volumes"]
    }
    volumes = [volume for _, _, volume in given if volume]
    assert len(volumes) == len(set(volumes))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_nodes_changes_nothing(seed):
    objects, config = random_cluster(seed)
    nodes = [each for each in objects if each["kind"] == "Node"]
    random.Random(seed).shuffle(nodes)
    shuffled = [each for each in objects if each["kind"] != "Node"] + nodes
    first, second = (vsched.schedule(load(each), profiles(config)).placements for each in (objects, shuffled))
    assert first.equals(second)


@pytest.mark.parametrize("seed", range(5))
def test_scheduling_leaves_the_cluster_unchanged(seed):
    objects, config = random_cluster(seed, features=FEATURES)
    cluster = load(objects)
    first = vsched.schedule(cluster)
    vsched.schedule(cluster, profiles(config), seed=1)
    second = vsched.schedule(cluster)
    assert first.placements.equals(second.placements)
    assert first.utilisation.equals(second.utilisation)
