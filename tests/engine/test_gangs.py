import random
from collections import Counter

import pytest

from bench.differential.generator import FEATURES, random_cluster
from tests.engine.builders import hosts, load, node, pod, profiles, rows_with, run, schedule
from tests.engine.test_changes import snapshot
from vsched.engine.engine import Engine
from vsched.synthetic import volumes
from vsched.synthetic.parts import HOSTNAME, manifest, together

LABEL = "scheduling.x-k8s.io/pod-group"


def group(name, minimum, api="scheduling.x-k8s.io/v1alpha1", namespace="default", **spec):
    return manifest(
        api, "PodGroup", {"name": name, "namespace": namespace}, spec={"minMember": minimum, **spec}
    )


def members(name, count, cpu="1", start=0, **spec):
    labels = {"labels": {"app": name, LABEL: name}}
    return [pod(f"{name}-{index}", cpu, metadata=labels, **spec) for index in range(start, start + count)]


def placed(objects):
    return sorted(name for name, host in hosts(objects).items() if host)


def test_a_gang_that_falls_short_holds_nothing_and_says_how_many_would_fit():
    rows = schedule([node("n"), group("g", 5), *members("g", 5), pod("other", "4")])
    assert [name for name, row in rows.items() if row["node"]] == ["other"]
    assert rows["g-0"]["message"] == rows["g-4"]["message"]
    assert rows["g-0"]["message"].startswith(
        "PodGroup default/g needs 5 members, and 0 would fit. For g-0: 0/1 nodes"
    )
    alone = schedule([node("n"), group("g", 5), *members("g", 5)])["g-0"]["message"]
    assert "and 4 would fit. For g-4: 0/1 nodes are available: 1 Insufficient cpu." in alone


def test_members_beyond_the_minimum_are_ordinary_pods():
    rows = schedule([node("n"), group("g", 3), *members("g", 5)])
    assert [row["node"] for row in rows.values()] == ["n"] * 4 + [None]
    assert rows["g-4"]["message"].startswith("0/1 nodes are available: 1 Insufficient cpu.")


def test_running_members_count():
    assert placed([node("n"), group("g", 4), *members("g", 2, on="n"), *members("g", 2, start=2)]) == [
        "g-2",
        "g-3",
    ]


def test_two_interleaved_gangs_do_not_deadlock():
    mixed = [each for pair in zip(members("a", 3), members("b", 3), strict=True) for each in pair]
    assert placed([node("n"), group("a", 3), group("b", 3), *mixed]) == ["a-0", "a-1", "a-2"]


@pytest.mark.parametrize(("size", "evicted"), [(4, 2), (5, 0)])
def test_a_gang_evicts_only_if_it_then_fits(size, evicted):
    old = [pod("old-0", "2", on="n"), pod("old-1", "2", on="n")]
    rows = schedule([node("n"), *old, group("g", size), *members("g", size, priority=5)])
    assert sum(len(row["victims"]) for row in rows.values()) == evicted


def test_displacing_a_member_withdraws_the_gang():
    late = pod("late", "2", priority=9, affinity=together("leader", HOSTNAME))
    objects = [node("n", cpu="5"), late, pod("leader", priority=9), group("g", 4), *members("g", 4)]
    assert placed(objects) == ["late", "leader"]
    assert "needs 4 members, and 2 would fit" in schedule(objects)["g-0"]["message"]


def test_a_gang_that_falls_short_gives_back_its_volumes():
    storage = [
        volumes.storage_class("local", "kubernetes.io/no-provisioner"),
        volumes.volume("pv", "local", 5),
    ]
    storage += [volumes.claim(name, "local", 1) for name in ("first", "second")]
    gang = members("g", 1, volumes=[volumes.mount("first")]) + members("g", 1, "9", start=1)
    rows = schedule([node("n"), *storage, group("g", 2), *gang, pod("p", volumes=[volumes.mount("second")])])
    assert (rows["g-0"]["volumes"], rows["p"]["volumes"]) == ([], [{"claim": "second", "volume": "pv"}])


def test_volcano_groups_also_in_a_job():
    template = {
        "metadata": {"annotations": {"scheduling.k8s.io/group-name": "g"}},
        "spec": {"containers": pod("p")["spec"]["containers"]},
    }
    job = manifest("batch/v1", "Job", {"name": "train"}, spec={"parallelism": 5, "template": template})
    assert not placed([node("n"), group("g", 5, "scheduling.volcano.sh/v1beta1"), job])
    assert len(placed([node("n"), group("g", 4, "scheduling.volcano.sh/v1beta1"), job])) == 4


@pytest.mark.parametrize(
    ("objects", "status", "message"),
    [
        (members("g", 1), "Unschedulable", "PodGroup default/g not found"),
        (
            [group("g", 1, minResources={"cpu": "5"}), *members("g", 1)],
            "Unschedulable",
            "more cpu (minResources)",
        ),
        (
            [group("g", 1, networkTopology={"mode": "hard"}), *members("g", 1)],
            "Unsupported",
            "networkTopology",
        ),
        ([pod("g-0", schedulingGroup={"podGroupName": "g"})], "Unschedulable", "g not found"),
        ([pod("g-0", workloadRef={"name": "g"})], "Unsupported", "workloadRef"),
    ],
)
def test_groups_that_cannot_be_tried(objects, status, message):
    row = schedule([node("n"), *objects])["g-0"]
    assert row["status"] == status
    assert message in row["message"]


def test_while_victims_leave_no_member_is_placed_and_all_hold_their_room():
    cluster = load(
        [node("n"), pod("old", "2", on="n"), group("g", 2), *members("g", 2, "2", priority=5), pod("p")]
    )
    engine = Engine.of(cluster, profiles(None), nominate=True)
    assert run(engine, cluster.pending).placements["status"].to_list() == [
        "Nominated",
        "Nominated",
        "Unschedulable",
    ]
    assert run(engine, cluster.pending).summary.scheduled == 0
    engine.remove_pods(cluster.placed)
    assert run(engine, cluster.pending).placements["node"].to_list() == ["n", "n", None]


def in_gangs(seed):
    objects, config = random_cluster(seed, features=set(FEATURES) - {"gates", "admission"})
    rng, minimums = random.Random(seed), {}
    for each in objects:
        if each["kind"] == "Pod" and "nodeName" not in each["spec"] and rng.random() < 0.7:
            key = each["metadata"].get("namespace", "default"), f"g{rng.randrange(6)}"
            each["metadata"]["labels"] = each["metadata"].get("labels", {}) | {LABEL: key[1]}
            minimums.setdefault(key, rng.randint(1, 5))
    return (
        objects + [group(name, count, namespace=home) for (home, name), count in minimums.items()],
        config,
        minimums,
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_gangs_are_all_or_nothing_and_as_the_plain_scan_has_them(seed):
    objects, config, minimums = in_gangs(seed)
    cluster = load(objects)
    rows = rows_with(cluster, config)
    assert rows == rows_with(cluster, config, plain=True)
    live = (rows_with(cluster, config, nominate=True, plain=plain) for plain in (False, True))
    assert len({tuple((row["status"], row["node"]) for row in each) for each in live}) == 1
    metas = [each["metadata"] for each in objects if each["kind"] == "Pod"]
    gang = {
        (meta.get("namespace", "default"), meta["name"]): meta.get("labels", {}).get(LABEL) for meta in metas
    }
    counts = Counter((row["namespace"], gang[row["namespace"], row["name"]]) for row in rows if row["node"])
    assert all(counts[key] == 0 or counts[key] >= least for key, least in minimums.items())

    engine = Engine.of(cluster, profiles(config))
    before, mark = snapshot(engine), engine.mark()
    run(engine, cluster.pending)
    engine.undo(mark)
    assert snapshot(engine) == before


def test_a_begun_gang_goes_first_among_its_priority():
    cluster = [node("n"), group("a", 3), group("b", 2), *members("a", 1, on="n"), *members("b", 2)]
    rest = members("a", 2, start=1)
    assert placed([*cluster, *rest]) == ["a-1", "a-2"]
    assert list(schedule([*cluster, *rest, pod("urgent", "0", priority=5)]))[:2] == ["urgent", "a-1"]
    # One that has reached its minimum waits its turn.
    cluster[1] = group("a", 1)
    assert placed([*cluster, *rest]) == ["a-1", "b-0", "b-1"]
