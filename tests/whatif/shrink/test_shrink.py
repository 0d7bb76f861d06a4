"""`shrink`, held against draining its set afresh, with and without each further node."""

import json

import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster
from tests.engine.builders import load, node, pod, profiles
from tests.whatif import device_builders as dra
from tests.whatif.builders import bound, budget, deployment, dumped, owned, workload, write
from tests.whatif.drain.test_waves import busy_cluster
from vsched.whatif.shrink import search

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

SPARSE = [*(node(f"n{at}") for at in range(4)), deployment("web", 6), workload("DaemonSet", "logs", "100m")]


def can_go(found):
    return found.passes and not found.placements["node"].is_in(found.nodes).any()


def assert_verified(cluster, config=None, **options):
    found = vsched.shrink(cluster, config, **options)
    assert found.exhaustive
    if found.removed:
        slow = vsched.drain(cluster, config, nodes=found.removed, **options)
        assert can_go(slow)
        assert found.placements.equals(slow.placements)
    for name in found.kept["node"]:
        assert not can_go(vsched.drain(cluster, config, nodes=[*found.removed, name], **options))
    assert len(found.cluster.nodes) == len(found.kept)


@pytest.mark.parametrize("seed", range(5))
def test_the_set_drains_and_no_larger_one_does(seed):
    assert_verified(load(busy_cluster(seed)))
    assert_verified(load(dra.random_cluster(seed, pods=6)))


@pytest.mark.parametrize("seed", range(4))
def test_that_holds_under_every_scheduling_rule(seed):
    objects, config = random_cluster(seed, features=set(FEATURES))
    assert_verified(load(objects), profiles(config), recreate=True, seed=seed)


def test_each_kept_node_has_its_reason():
    data = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    objects = [
        node("bare"),
        pod("alone", on="bare"),
        node("budgeted"),
        owned("web-0", on="budgeted"),
        budget("web", {"matchLabels": {"app": "web"}}, minAvailable=1),
        node("control", labels={"node-role.kubernetes.io/control-plane": ""}),
        node("local"),
        owned("db-0", on="local", volumes=data),
        *bound("data", "local"),
        node("large", "9"),
        owned("big-0", "9", on="large"),
        node("named"),
        workload("ReplicaSet", "fixed", nodeName="named"),
        node("spare"),
    ]
    found = vsched.shrink(load(objects))
    assert found.removed == ["spare"]
    assert dict(found.kept.rows()) == {
        "bare": "default/alone would be lost: no controller",
        "budgeted": "the disruption budget default/web would block the drain: it allows no disruption",
        "control": "it is a node of the control plane",
        "large": "default/big-0 would get no node",
        "local": "default/db-0 has a volume that no other node reaches",
        "named": "default/fixed-0 would be put back on a drained node",
    }


@pytest.mark.parametrize("dear", ["n2", "m5.large", "pool=spot"])
def test_the_dearer_node_goes(dear):
    labels = {"node.kubernetes.io/instance-type": "m5.large", "pool": "spot"}
    cluster = load([node("n1"), node("n2", labels=labels), deployment("web", 2)])
    found = vsched.shrink(cluster, prices={"n1": 1, dear: 2.5})
    assert (found.removed, found.saving) == (["n2"], 2.5)


@pytest.mark.parametrize("prices", [{"absent": 1}, {"n1": -1}, {"n1": float("nan")}, {"pool=none": 1}])
def test_a_bad_price_is_refused(prices):
    with pytest.raises(vsched.InputError):
        vsched.shrink(load(SPARSE), prices=prices)


def test_a_large_search_tries_the_other_nodes_in_the_cluster_that_results(monkeypatch):
    monkeypatch.setattr(search, "_MOST_WORK_FOR_ALL", 0)
    found = vsched.shrink(load(SPARSE))
    assert (len(found.removed), found.exhaustive, found.limit_reached) == (2, False, False)
    assert not vsched.drain_each(found.cluster).ranking["passes"].any()
    assert vsched.shrink(load(SPARSE), exhaustive=True).exhaustive


def test_only_an_exhaustive_search_says_that_no_further_node_can_go(monkeypatch, run, tmp_path):
    monkeypatch.setattr(search, "_MOST_WORK_FOR_ALL", 0)
    path = write(tmp_path / "in.json", SPARSE)
    limited, whole = (" ".join(run("shrink", path, *flags)[1].split()) for flags in ([], ["--exhaustive"]))
    assert ("no further node" in limited, "a further node may be able to go" in limited) == (False, True)
    assert "no further node can go" in whole


def test_nodes_that_no_drain_can_empty_need_no_trial_with_the_set(monkeypatch):
    monkeypatch.setattr(search, "_MOST_WORK_FOR_ALL", 0)
    web = budget("web", {"matchLabels": {"app": "web"}}, minAvailable=1)
    objects = [node("n1"), node("n2"), node("n3"), pod("alone", on="n1"), owned("web-0", on="n2"), web]
    assert_verified(load(objects))


def test_a_budget_lets_a_node_go_with_that_of_a_pod_that_is_still_starting():
    starting = dumped("web-1", on="n1", ready=False, phase="Pending")
    web = budget("web", {"matchLabels": {"app": "web"}}, minAvailable=1)
    cluster = load([node("n1", "1"), node("n2"), node("n3", "8"), starting, dumped("web-0", on="n2"), web])
    assert not vsched.drain(cluster, nodes="n2").passes
    assert vsched.shrink(cluster, nodes=["n1", "n2"]).removed == ["n1", "n2"]


def test_a_search_that_reaches_its_limit_says_so(monkeypatch):
    monkeypatch.setattr(search, "_MOST_WORK", 0)
    monkeypatch.setattr(search, "_MOST_WORK_FOR_ALL", 0)
    with pytest.warns(vsched.InputWarning, match="reached its limit"):
        found = vsched.shrink(load(SPARSE))
    assert (found.limit_reached, found.drain.passes) == (True, True)


def test_the_command_answers_in_each_form(run, tmp_path):
    path, page, saved = write(tmp_path / "in.json", SPARSE), tmp_path / "page.html", tmp_path / "after.json"
    status, table, _ = run("shrink", path, "--price", "n2=3", "--report", page, "--save", saved)
    headline = "2 of 4 nodes can go together, with 2 pods moved. That saves 3, not counting 1 node without"
    assert (status, headline in " ".join(table.split()), headline in page.read_text()) == (0, True, True)
    assert repr(vsched.load(saved)) == "<Cluster: 2 nodes, 8 placed pods, 0 pending>"
    assert run("schedule", saved)[2] == ""  # no pod is left on a node that has gone
    assert run("shrink", saved)[1].startswith("None of 2 nodes can go.")
    document = json.loads(run("shrink", path, "-l", "kubernetes.io/hostname=n3", "-o", "json")[1])
    assert (document["removed"], [each["from"] for each in document["pods"]]) == (["n3"], ["n3"])
