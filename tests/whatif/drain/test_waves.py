"""`drain_each` in waves, held against draining the saved cluster of each wave and uncordoning its nodes."""

import json
import random

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import (
    ZONE,
    apart,
    budget,
    claim_spec,
    deployment,
    owned,
    quota,
    spread,
    storage_class,
    workload,
    write,
    zoned,
)

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")


def busy_cluster(seed):
    """Return a dump of nodes in three zones that workloads of several kinds fill more or less."""
    rng = random.Random(seed)
    objects = [
        zoned(f"n{at}", "abc"[at % 3], str(rng.choice([4, 8])), "64Gi") for at in range(rng.randint(4, 8))
    ]
    for name in ("api", "cache", "web"):
        rules = rng.choice([{}, {"affinity": apart(name)}, {"topologySpreadConstraints": spread(name)}])
        objects.append(deployment(name, rng.randint(2, 5), str(rng.randint(1, 2)), **rules))
        objects.append(budget(name, {"matchLabels": {"app": name}}, maxUnavailable=rng.choice([1, 1, 2, 0])))
    objects += [
        workload("StatefulSet", "db", spec={"replicas": 2}),
        workload("DaemonSet", "logs", "100m"),
        workload("Job", "report", spec={"backoffLimit": rng.randint(1, 3)}),
        quota({"pods": "40"}),
    ]
    return json.loads(vsched.schedule(load(objects)).resulting.dump())["items"]


def pods_of(answer):
    items = json.loads(answer.resulting.dump())["items"]
    return {each["metadata"]["name"]: each["spec"].get("nodeName") for each in items if each["kind"] == "Pod"}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("each", [ZONE, "node"])
def test_waves_are_drains_of_what_the_last_one_saved(seed, each):
    objects = busy_cluster(seed)
    cluster = load(objects)
    found = vsched.drain_each(cluster, each=each, waves=True)
    nodes = [own for own in objects if own["kind"] == "Node"]
    for row in found.ranking.to_dicts():
        slow = vsched.drain(cluster, nodes=found.members[row["domain"]])
        assert (row["displaced"], row["moved"], row["lost"], row["passes"], row["blocking_budgets"]) == (
            slow.summary.pending,
            slow.summary.scheduled,
            len(slow.lost),
            slow.passes,
            slow.budgets.filter("blocks")["budget"].to_list(),
        )
        uncordoned = vsched.schedule(vsched.load(json.loads(slow.resulting.dump())["items"], nodes))
        cluster = uncordoned.cluster
    assert pods_of(found) == pods_of(uncordoned)


def test_a_pod_that_moves_to_a_later_wave_is_evicted_again(run, tmp_path):
    objects = [
        node("n1"),
        node("n2"),
        node("n3", "1"),
        workload("Job", "report", "2", spec={"backoffLimit": 1}),
    ]
    path = write(tmp_path / "in.json", objects)
    assert run("drain", path, "--each", "node", "--check")[0] == 0
    page, saved = tmp_path / "page.html", tmp_path / "after.json"
    status, output, _ = run(
        "drain", path, "--each", "node", "--waves", "--check", "--report", page, "--save", saved
    )
    assert (status, "in waves: 0 of 3 strand pods, 1 lose pods" in output) == (1, True)
    assert "in waves" in page.read_text()
    assert repr(vsched.load(saved)) == "<Cluster: 3 nodes, 0 placed pods, 0 pending>"


def test_each_replacement_gets_a_new_ephemeral_volume():
    scratch = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}]
    objects = [node("n1"), node("n2"), storage_class(provisioner="disk.io"), owned("web-0", volumes=scratch)]
    found = vsched.drain_each(load(objects), waves=True)
    assert found.ranking["moved"].to_list() == [1, 1]
    (claim,) = (each for each in json.loads(found.resulting.dump())["items"] if "Claim" in each["kind"])
    assert claim["metadata"]["annotations"] == {"volume.kubernetes.io/selected-node": "n1"}


def test_only_drains_go_in_waves_and_only_waves_leave_a_cluster():
    cluster = load([node("n1")])
    with pytest.raises(vsched.InputError, match="take no lose"):
        vsched.drain_each(cluster, waves=True, lose=True)
    assert vsched.drain_each(cluster).cluster is None


def test_a_wave_fails_if_a_pod_that_it_lets_in_preempts_one_that_is_lost():
    pinned = {"nodeSelector": {"kubernetes.io/hostname": "n2"}}
    beside = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [beside]}}
    objects = [
        node("n1"),
        node("n2"),
        owned("db-0", on="n1", priority=9),
        pod("bare", "3", on="n2"),
        pod("urgent", "2", priority=9, affinity=affinity, **pinned),
    ]
    found = vsched.drain_each(load(objects), nodes="n1", waves=True)
    assert found.ranking["lost_pods", "preempted", "passes"].rows() == [(["default/bare"], 1, False)]


def test_an_index_s_retries_are_used_up_in_waves_and_in_chains():
    indexed = {"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 1}
    cluster = load([node("n1"), node("n2"), workload("Job", "report", spec=indexed)])
    found = vsched.drain_each(cluster, waves=True)
    assert (found.ranking["lost"].to_list(), pods_of(found), len(found.cluster.pending)) == ([0, 1], {}, 0)
    assert len(vsched.drain(vsched.drain(cluster, nodes="n1").cluster, nodes="n2").lost) == 1
