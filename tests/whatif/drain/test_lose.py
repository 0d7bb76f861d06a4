"""What waits when nodes are lost, and what deleting the Nodes changes."""

import json

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import ZONE, apart, owned, quota, spread, write, zoned

TWO_NODES = [node("n1"), node("n2")]


def lose(objects, nodes="n1", **options):
    return vsched.drain(load(objects), nodes=nodes, lose=True, **options)


@pytest.mark.parametrize(
    "waiting",
    [
        owned("db-0", kind="StatefulSet", on="n1"),
        owned("db-0", on="n1", tolerations=[{"operator": "Exists"}]),
        owned("db-0", on="n1", tolerations=[{"operator": "Exists", "effect": "NoSchedule"}]),
    ],
    ids=["StatefulSet", "never evicted", "made again on the lost node"],
)
def test_some_pods_move_only_once_the_node_is_deleted(waiting):
    objects = [node("n1", "64", "256Gi"), node("n2"), waiting, owned("web-0", on="n1")]
    found = lose(objects)
    assert (found.waiting["name"].to_list(), found.passes) == (["db-0"], False)
    assert found.placements["name", "node"].rows() == [("web-0", "n2")]
    deleted = lose(objects, delete_nodes=True)
    assert (deleted.waiting["name"].to_list(), deleted.passes) == (["db-0"], True)
    assert sorted(deleted.placements["name", "node"].rows()) == [("db-0", "n2"), ("web-0", "n2")]


def test_a_waiting_pod_can_still_be_stranded():
    found = lose(
        [node("n1", "8"), node("n2"), owned("db-0", "6", kind="StatefulSet", on="n1")], delete_nodes=True
    )
    assert (found.placements["node"].to_list(), found.passes) == ([None], False)


def test_a_pod_without_a_controller_is_lost_whatever_it_tolerates():
    found = lose([*TWO_NODES, pod("bare", on="n1", tolerations=[{"operator": "Exists"}])])
    assert found.lost["name"].to_list() == ["bare"]


@pytest.mark.parametrize(
    "objects",
    [
        [zoned("n1", "a"), zoned("n2", "a"), owned("web-0", on="n1", affinity=apart("web", ZONE))],
        [
            zoned("n1", "a"),
            zoned("n2", "b"),
            *(owned(f"web-{on}", on=on, topologySpreadConstraints=spread("web")) for on in ("n1", "n2")),
        ],
        [*TWO_NODES, quota({"count/pods": 1}), owned("web-0", on="n1")],
    ],
    ids=["its old self repels it", "the lost zone counts for spreading", "its old self fills the quota"],
)
def test_a_lost_node_can_keep_a_replacement_from_running(objects):
    assert lose(objects).placements["node"].to_list() == [None]
    deleted = lose(objects, delete_nodes=True)
    assert (deleted.placements["node"].to_list(), len(deleted.waiting)) == (["n2"], 1)


@pytest.mark.parametrize(
    ("size", "down", "lost", "others", "waits"),
    [
        (5, 0, 3, 1, True),
        (5, 2, 1, 1, True),
        (3, 0, 2, 1, False),  # fewer than three
        (6, 0, 3, 1, False),  # less than 55%
        (5, 0, 5, 1, False),  # the whole zone
        (5, 0, 5, 0, True),  # the whole cluster
        (50, 0, 28, 1, True),
        (51, 0, 29, 1, False),  # only slowed
    ],
)
def test_the_node_controller_evicts_nothing_from_a_small_zone_that_is_mostly_down(
    size, down, lost, others, waits
):
    nodes = [zoned(f"a{number}", "a") for number in range(size)]
    for each in nodes[size - down :]:
        each["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    objects = [*nodes, *[zoned("b1", "b")] * others, owned("web-0", on="a0")]
    found = lose(objects, [f"a{number}" for number in range(lost)])
    assert (len(found.waiting), len(found.placements)) == (waits, not waits)
    assert any("100 seconds" in each for each in found.assumptions) == (size > 50)


def test_a_sweep_gives_each_deleted_node_back():
    objects = [*TWO_NODES, *(owned(f"db-{on}", kind="StatefulSet", on=on) for on in ("n1", "n2"))]
    for delete_nodes in (False, True):
        ranking = vsched.drain_each(load(objects), lose=True, delete_nodes=delete_nodes).ranking
        assert ranking["moved", "waiting", "passes"].rows() == [(delete_nodes, 1, delete_nodes)] * 2


@pytest.mark.parametrize("options", [{}, {"lose": True}, {"lose": True, "delete_nodes": True}])
def test_utilisation_counts_the_nodes_that_remain(options):
    objects = [*TWO_NODES, owned("web-0", "2", on="n1"), owned("web-1", "2", on="n2")]
    found = vsched.drain(load(objects), nodes="n1", **options)
    assert found.utilisation.filter(resource="cpu").rows() == [("n2", "cpu", 4000, 2000, 4000)]
    assert found.vacated.filter(resource="cpu")["after"].to_list() == [0]


def test_the_command(run, tmp_path):
    path = write(tmp_path / "cluster.json", [*TWO_NODES, owned("db-0", kind="StatefulSet", on="n1")])
    status, out, _ = run("drain", path, "--node", "n1", "--lose", "--check", "-o", "json")
    assert (status, [row["name"] for row in json.loads(out)["waiting"]]) == (1, ["db-0"])
    assert "StatefulSet default/db: 1 of 1 replica waiting" in run("drain", path, "--node", "n1", "--lose")[1]
    assert run("drain", path, "--each", "node", "--lose", "--check")[0] == 1
    assert run("drain", path, "--each", "node", "--lose", "--delete-nodes", "--check")[0] == 0
    assert run("drain", path, "--node", "n1", "--delete-nodes")[0] == 2
    assert "n2" not in run("drain", path, "--each", "node", "--lose")[1]
    assert "n2" in run("drain", path, "--each", "node", "--lose", "--all")[1]
