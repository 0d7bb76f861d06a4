"""Gangs with a topology request, or with minimums for their pod sets."""

import random

import pytest

from tests.engine.builders import assert_as_plain, hosts, node, pod, schedule
from tests.engine.test_gang_domains import most_in_one_rack, racks, racks_of
from tests.engine.test_gangs import LABEL, group

REQUIRED = {"kueue.x-k8s.io/podset-required-topology": "rack"}
PREFERRED = {"kueue.x-k8s.io/podset-preferred-topology": "rack"}


def asking(name, count, annotations, cpu="4", start=0, **spec):
    metadata = {"labels": {LABEL: name}, "annotations": annotations}
    return [pod(f"{name}-{index}", cpu, metadata=metadata, **spec) for index in range(start, start + count)]


def constrained(minimum, count):
    """One of Kubernetes' own gangs, which unlike Kueue's can start with fewer than all its pods."""
    spec = {
        "schedulingPolicy": {"gang": {"minCount": minimum}},
        "schedulingConstraints": {"topology": [{"key": "rack"}]},
    }
    gang = {
        "apiVersion": "scheduling.k8s.io/v1beta1",
        "kind": "PodGroup",
        "metadata": {"name": "g"},
        "spec": spec,
    }
    return [gang, *(pod(f"g-{index}", "4", schedulingGroup={"podGroupName": "g"}) for index in range(count))]


def test_a_required_topology_takes_the_tightest_rack_from_the_start():
    assert racks_of(hosts([*racks(a="888", b="44", c="4"), group("g", 2), *asking("g", 2, REQUIRED)])) == {
        "b"
    }


def test_a_rack_for_all_goes_before_a_tighter_one_for_the_minimum():
    assert racks_of(hosts([*racks(a="44", b="444"), *constrained(2, 3)])) == {"b"}


def test_spare_members_stay_out_of_other_racks():
    rows = schedule([*racks(a="44", b="4"), *constrained(2, 3)])
    assert [row["node"] for row in rows.values()] == ["a0", "a1", None]
    assert "1 node(s) were outside the gang's topology domain, 2 Insufficient cpu" in rows["g-2"]["message"]


def test_a_running_member_fixes_the_rack():
    running = asking("g", 1, REQUIRED, on="b0")
    objects = [*racks(a="4", b="444"), group("g", 2), *running, *asking("g", 1, REQUIRED, start=1)]
    assert hosts(objects) == {"g-1": "b1"}


def test_nodes_without_the_label_are_in_no_domain():
    rows = schedule([node("plain", "16"), group("g", 2), *asking("g", 2, REQUIRED)])
    assert "0 would fit within one rack" in rows["g-0"]["message"]


@pytest.mark.parametrize(("cpus", "expected"), [("444", {"b"}), ("44", {"a", "b"})])
def test_a_preferred_topology_is_given_up_only_if_no_rack_holds_all(cpus, expected):
    assert racks_of(hosts([*racks(a="8", b=cpus), group("g", 3), *asking("g", 3, PREFERRED)])) == expected


def test_nothing_is_preempted_for_a_preference():
    objects = [*racks(a="44", b="4"), pod("low", "4", on="a0"), group("g", 2)]
    rows = schedule([*objects, *asking("g", 2, PREFERRED, priority=5)])
    assert [(row["node"], row["victims"]) for row in rows.values()] == [("a1", []), ("b0", [])]


def _tasks(workers, master_cpu):
    def member(name, task, cpu):
        return pod(
            name,
            cpu,
            metadata={"annotations": {"scheduling.k8s.io/group-name": "g", "volcano.sh/task-spec": task}},
        )

    tasks = group("g", 3, "scheduling.volcano.sh/v1beta1", minTaskMember={"master": 1, "worker": 2})
    return [
        tasks,
        *(member(f"w-{index}", "worker", "2") for index in range(workers)),
        member("m", "master", master_cpu),
    ]


def test_spare_workers_leave_room_for_the_master_that_the_gang_needs():
    assert hosts([node("n", "6"), *_tasks(3, "1")]) == {"w-0": "n", "w-1": "n", "w-2": None, "m": "n"}


def test_enough_workers_do_not_make_up_for_the_master():
    rows = schedule([node("n", "6"), *_tasks(3, "7")])
    assert not any(row["node"] for row in rows.values())
    assert "needs 1 of its master members" in rows["m"]["message"]


@pytest.mark.parametrize("seed", range(20))
def test_like_pods_are_placed_exactly_if_some_rack_holds_them(seed):
    rng = random.Random(seed)
    free = {rack: [rng.randint(1, 8) for _ in range(rng.randint(1, 3))] for rack in "abcde"}
    objects = racks(**{rack: "".join(map(str, own)) for rack, own in free.items()})
    gangs = {name: (rng.randint(2, 4), rng.randint(2, 4)) for name in "pqrstu"}
    for name, (count, cpu) in gangs.items():
        objects += [group(name, count), *asking(name, count, REQUIRED, str(cpu))]
    placed = hosts(objects)
    for name, (count, cpu) in gangs.items():
        room = {rack: most_in_one_rack({rack: own}, cpu, False) for rack, own in free.items()}
        tightest = min((rack for rack in room if room[rack] >= count), key=room.get, default=None)
        own = [host for member, host in placed.items() if member[0] == name]
        assert [host and host[0] for host in own] == [tightest] * count
        for host in filter(None, own):
            free[host[0]][int(host[1])] -= cpu


@pytest.mark.parametrize("seed", range(8))
def test_the_shortcuts_give_the_plain_scans_answer(seed):
    rng = random.Random(seed)
    objects = racks(**{rack: "".join(rng.choices("2468", k=rng.randint(1, 30))) for rack in "abcdefghijk"})
    objects += [
        pod(f"low-{index}", "2", on=each["metadata"]["name"]) for index, each in enumerate(objects[::2])
    ]
    for index in range(30):
        name, count, priority = f"g{index}", 0, rng.choice([0, 0, 5])
        for annotations in rng.sample([REQUIRED, PREFERRED, {}], rng.randint(1, 3)):
            more = rng.randint(1, 6)
            objects += asking(name, more, annotations, rng.choice("124"), count, priority=priority)
            count += more
        objects.append(group(name, rng.choice([count, count - 1])))
    assert_as_plain(objects, None, nominate=seed % 3 == 0)
