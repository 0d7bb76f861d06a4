import json
from pathlib import Path

import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster
from bench.differential.recording import recorded_version
from tests.engine.builders import load, node, pod, profiles
from vsched.synthetic import volumes
from vsched.synthetic.parts import HOSTNAME, ZONE, apart, node_affinity, spread, together

CASES = Path(__file__).parent.parent / "differential" / "cases"
SCORED = sorted(path.parent for path in CASES.glob("*/expected.json") if '"scores"' in path.read_text())
TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}


def explain(*objects):
    return vsched.explain(load(objects), "default/p")


def details(found):
    return {
        name: [each["detail"] for each in failures]
        for name, failures in found.nodes["node", "failures"].rows()
    }


def test_some_recordings_have_scores():
    assert len(SCORED) > 20


@pytest.mark.parametrize("case", SCORED, ids=lambda case: case.name)
def test_scores_are_those_that_kube_scheduler_logged(case):
    cluster = vsched.load(case / "cluster.json.gz", kubernetes_version=recorded_version(case))
    config = vsched.load_config(case / "config.yaml") if (case / "config.yaml").exists() else None
    for row in json.loads((case / "expected.json").read_text())["pods"]:
        if "scores" in row and not row["victims"]:
            scored = vsched.explain(cluster, row["pod"], config).nodes.filter("feasible")
            assert scored["node"].to_list() == row["feasible"]
            ours = scored.drop("node", "feasible", "failures", "total").to_dict(as_series=False)
            assert not any(row["scores"].pop("DynamicResources", ()))  # no pod here has a device claim
            assert ours == row["scores"]


@pytest.mark.parametrize("seed", range(6))
def test_it_agrees_with_the_batch(seed):
    objects, config = random_cluster(seed, pods=30, features=FEATURES)
    cluster, config = load(objects), profiles(config)
    for row in vsched.schedule(cluster, config).placements.to_dicts():
        found = vsched.explain(cluster, f"{row['namespace']}/{row['name']}", config)
        assert (found.status, found.node, found.message) == (row["status"], row["node"], row["message"])
        if found.best and found.node and not found.nominated:
            assert found.best[0] == found.node
        if row["status"] == "Unschedulable":
            assert not found.nodes["feasible"].any()


def test_a_node_lists_every_filter_that_it_fails():
    found = explain(
        node("n", cpu="2", labels={"disk": "hdd"}, taints=[TAINT], unschedulable=True),
        pod("old", "800m", on="n", container=PORT, affinity=apart("p", HOSTNAME)),
        pod("p", "4", nodeSelector={"disk": "ssd"}, container=PORT),
    )
    assert details(found)["n"] == [
        "the node is cordoned",
        "does not tolerate gpu=yes:NoSchedule",
        "needs disk=ssd (has hdd)",
        "default/old holds 0.0.0.0:80/TCP",
        "wants 4 cpu, 1.2 free of 2",
        "it is repelled by default/old in kubernetes.io/hostname=n",
    ]
    assert found.changes == ()


def test_a_pod_is_explained_at_its_own_turn():
    found = explain(node("a"), node("b"), node("c"), pod("first"), pod("p"), pod("last", "3"))
    assert (found.node, found.best) == ("b", ("b", "c"))


ZONES = [node("a", labels={ZONE: "a"}), node("b", labels={ZONE: "b"}, cpu="1m", taints=[TAINT])]


@pytest.mark.parametrize(
    ("objects", "detail", "changes"),
    [
        ([node("a"), pod("p", "5")], "wants 5 cpu, 4 free of 4", ["request at most 4 cpu"]),
        (
            [node("a", taints=[TAINT]), pod("p")],
            "does not tolerate gpu=yes:NoSchedule",
            ["tolerate gpu=yes:NoSchedule"],
        ),
        ([node("a", unschedulable=True), pod("p")], "the node is cordoned", ["uncordon a"]),
        (
            [node("a"), pod("p", affinity=node_affinity("tier", "In", "x", "y"))],
            "needs tier In (x, y) (has no such label)",
            ["drop its required node affinity"],
        ),
        (
            [node("a"), pod("db", on="a", priority=7), pod("p", affinity=apart("db", HOSTNAME))],
            "it repels default/db in kubernetes.io/hostname=a",
            [
                "drop its required pod anti-affinity",
                "remove default/db",
                "raise its priority to 8, with a new PriorityClass",
            ],
        ),
        (
            [node("a"), pod("p", affinity=together("db", HOSTNAME))],
            "no pod that it needs is in kubernetes.io/hostname=a",
            ["drop its required pod affinity"],
        ),
        (
            [
                *ZONES,
                pod("p-0", on="a"),
                pod("p-1", on="a"),
                pod("p", topologySpreadConstraints=[spread("p", ZONE, hard=True)]),
            ],
            f"{ZONE}=a has 2 matching, the emptiest has 0: skew 3 against maxSkew 1",
            [
                f"raise maxSkew on {ZONE} to 3",
                "drop its DoNotSchedule spread constraints",
                "raise its priority to 1, with a new PriorityClass",
            ],
        ),
        (
            [
                node("a"),
                volumes.storage_class("local", "kubernetes.io/no-provisioner"),
                volumes.claim("data", "local", 1),
                pod("p", volumes=[volumes.mount("data")]),
            ],
            "no volume can be matched or provisioned here for data",
            [],
        ),
    ],
)
def test_single_changes(objects, detail, changes):
    found = explain(*objects)
    assert details(found)["a"] == [detail]
    assert [change.description for change in found.changes] == changes
    assert all(change.node == "a" for change in found.changes)


def test_a_pod_refused_before_any_node_has_only_its_message():
    found = explain(node("a"), pod("p", volumes=[volumes.mount("data")]))
    assert found.nodes.is_empty()
    assert found.message == '0/1 nodes are available: persistentvolumeclaim "data" not found.'


@pytest.mark.parametrize(
    ("name", "error"), [("default/old", "is not pending: it is on a"), ("shop/p", "did you mean default/p")]
)
def test_a_pod_that_is_not_pending_is_an_error(name, error):
    with pytest.raises(vsched.InputError, match=error):
        vsched.explain(load([node("a"), pod("old", on="a"), pod("p")]), name)
