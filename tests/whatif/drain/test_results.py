"""`drain` and `drain_each`, held against editing the input and scheduling it afresh."""

import copy
import json

import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster
from bench.differential.manifests import key_of
from tests.engine.builders import load, node, profiles
from tests.whatif.builders import (
    ZONE,
    owned,
    spread,
    zoned,
)

UNREACHABLE = "node.kubernetes.io/unreachable"
TERMINATING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
TWO_NODES = [node("n1"), node("n2"), owned("web-0", on="n1")]
# By event: the arguments that ask for it, and the taints that it gives a node.
EVENTS = {
    "drain": ({}, [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]),
    "lose": ({"lose": True}, [{"key": UNREACHABLE, "effect": each} for each in ("NoSchedule", "NoExecute")]),
    "taint": ({"taints": "repair=yes:NoExecute"}, [{"key": "repair", "value": "yes", "effect": "NoExecute"}]),
}


def running_cluster(seed):
    """Return the objects and the configuration of a random cluster whose pods are all on nodes."""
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
            # Without a template, a replacement is like its pod. The selector still spreads the pods.
            labels = each["spec"].get("template", {}).get("metadata", {})
            each["spec"] |= {"template": {"metadata": labels}}
            if each["kind"] == "StatefulSet":
                each["spec"]["podManagementPolicy"] = "Parallel"
        kept.append(each)
    for each in kept:
        if "replicas" in each.get("spec", ()):
            want_just_its_pods(each, kept)
    return kept, profiles(config)


def want_just_its_pods(controller, objects):
    """Scale a controller to the pods that it has, and number those of a StatefulSet without gaps."""
    name, is_stateful = controller["metadata"]["name"], controller["kind"] == "StatefulSet"
    pods = [
        each
        for each in objects
        if each["kind"] == "Pod"
        for owner in each["metadata"].get("ownerReferences", ())
        if (owner["name"], owner["controller"]) == (name, True)
        and each.get("status", {}).get("phase") not in ("Succeeded", "Failed")
        and (is_stateful or "deletionTimestamp" not in each["metadata"])
    ]
    controller["spec"]["replicas"] = len(pods)
    if is_stateful:
        controller["spec"]["ordinals"] = {"start": 1000}
        for ordinal, each in enumerate(pods, 1000):
            each["metadata"]["name"] = f"{name}-{ordinal}"


def leaves(pod, event):
    """Tell whether an event evicts a pod, by rules written apart from vsched's."""
    if any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ())):
        assert event != "taint"
        return False
    taint = EVENTS[event][1][-1]
    for own in pod["spec"].get("tolerations", ()) if event != "drain" else ():
        matches = own.get("key") in (None, "", taint["key"]) and own.get("effect") in (None, "", "NoExecute")
        if matches and (own.get("operator") == "Exists" or own.get("value") == taint.get("value")):
            return "tolerationSeconds" in own
    return True


def made_again(pod):
    spec = {name: value for name, value in pod["spec"].items() if name != "nodeName"}
    return pod | {"spec": spec, "status": {}}


def edit(objects, names, event):
    """Edit the input as the event would change the cluster."""
    edited = []
    for each in copy.deepcopy(objects):
        if each["kind"] == "Node" and each["metadata"]["name"] in names:
            spec = each.setdefault("spec", {})
            spec["taints"] = [*spec.get("taints", ()), *EVENTS[event][1]]
            spec["unschedulable"] = spec.get("unschedulable") or event == "drain"
        elif each["kind"] == "Pod" and each["spec"].get("nodeName") in names and leaves(each, event):
            if each.get("status", {}).get("phase") in ("Succeeded", "Failed"):
                continue
            meta = each["metadata"]
            is_stateful = any(
                own["kind"] == "StatefulSet" and own["controller"] for own in meta.get("ownerReferences", ())
            )
            if event == "lose":  # no kubelet ends it
                edited.append(each | {"metadata": meta | {"name": f"{meta['name']}-old", **TERMINATING}})
            if event == "lose" if is_stateful else meta.get("deletionTimestamp"):
                continue
            meta.pop("deletionTimestamp", None)
            each = made_again(each)
        elif "replicas" in each.get("spec", ()):
            each["spec"]["replicas"] = 0  # the replacements are all here, and it is to make no more
        edited.append(each)
    return edited


def schedule_edited(objects, config, names, event):
    return vsched.schedule(load(edit(objects, names, event)), config)


def plain_rows(found):
    """Return the rows of a drain as `schedule` gives them."""
    return found.placements.drop("from", "toleration_seconds").to_dicts()


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("seed", range(8))
def test_it_agrees_with_editing_the_input(seed, event):
    objects, config = running_cluster(seed)
    cluster, options = load(objects), {"recreate": True, **EVENTS[event][0]}
    losses = vsched.drain_each(cluster, config, threads=2, **options).ranking
    busiest = losses.sort("displaced", descending=True, maintain_order=True)
    assert busiest["displaced"][0] > 0
    for row in busiest.head(4).to_dicts():
        found = vsched.drain(cluster, config, nodes=row["domain"], **options)
        stranded = found.placements.filter(found.placements["node"].is_null())
        assert sorted(row["stranded_pods"]) == sorted(map("/".join, stranded["namespace", "name"].rows()))
        assert (row["moved"], row["preempted"]) == (found.summary.scheduled, found.summary.preempted)
        # Victims are replaced in later batches, which may move the pods of the first again.
        expected = schedule_edited(objects, config, [row["domain"]], event).placements
        victims = {victim for each in found.placements["victims"] for victim in each}
        assert victims >= {victim for each in expected["victims"] for victim in each}
        nodes = {
            (namespace, name): node
            for namespace, name, node in found.placements["namespace", "name", "node"].rows()
        }
        for namespace, name, host in expected.drop_nulls("node")["namespace", "name", "node"].rows():
            assert f"{namespace}/{name}" in victims or nodes[namespace, name] == host

    for chosen in busiest.filter(preempted=0)["domain"].head(2):
        found = vsched.drain(cluster, config, nodes=chosen, **options)
        expected = schedule_edited(objects, config, [chosen], event)
        assert plain_rows(found) == expected.placements.to_dicts()
        remaining = expected.utilisation.filter((expected.utilisation["node"] != chosen) | (event == "taint"))
        assert found.utilisation["after"].equals(remaining["after"])


def test_each_zone_agrees_with_editing_the_input():
    sizes = {"a1": "8", "a2": "8", "b1": "4", "c1": "2"}
    objects = [zoned(name, name[0], cpu, "64Gi") for name, cpu in sizes.items()]
    objects += [owned(f"web-{at}", on=host) for at, host in enumerate(["a1"] * 4 + ["a2"] * 3 + ["b1", "c1"])]
    ranking = vsched.drain_each(load(objects), each=ZONE, lose=True).ranking
    assert ranking["domain", "nodes", "stranded"].rows() == [("a", 2, 3), ("b", 1, 0), ("c", 1, 0)]
    assert schedule_edited(objects, None, ["a1", "a2"], "lose").summary.unschedulable == 3


def test_a_lost_node_still_counts_for_spreading():
    objects = [zoned("a1", "a"), zoned("b1", "b")]
    objects += [
        owned(f"web-{host}", on=host, topologySpreadConstraints=spread("web")) for host in ("a1", "b1")
    ]
    (row,) = vsched.drain(load(objects), nodes="a1", lose=True).placements.to_dicts()
    assert row["message"].startswith("0/2 nodes are available: 1 node(s) didn't match pod topology spread")
    assert row["toleration_seconds"] == 300


def test_a_seed_gives_the_same_however_the_sweep_is_cut_up():
    objects, config = running_cluster(3)
    cluster = load(objects)
    one, three = (vsched.drain_each(cluster, config, recreate=True, seed=7, threads=n) for n in (1, 3))
    assert one.ranking.equals(three.ranking)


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
        vsched.drain(load(TWO_NODES), **options)


def test_a_label_that_nodes_lack():
    with pytest.raises(vsched.InputError, match="no node has the label 'rack'"):
        vsched.drain_each(load(TWO_NODES), each="rack")
    with pytest.warns(vsched.InputWarning, match="2 of 3 nodes lack the label"):
        vsched.drain_each(load([*TWO_NODES, zoned("a1", "a")]), each=ZONE)


def test_a_gang_moves_whole_or_not_at_all():
    meta = {"labels": {"scheduling.x-k8s.io/pod-group": "train"}}
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "train"}}
    objects = [node("n1", "8"), node("n2", "4"), node("n3", "1"), group | {"spec": {"minMember": 3}}]
    objects += [owned(f"train-{at}", "2", on="n1", metadata=meta) for at in range(3)]
    found, expected = vsched.drain(load(objects), nodes="n1"), schedule_edited(objects, None, ["n1"], "drain")
    assert found.placements.drop("from", "toleration_seconds").equals(expected.placements)
    assert found.summary.unschedulable == 3
