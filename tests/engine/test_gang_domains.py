"""Gangs that the queue's order leaves short: other orders, and one topology domain after another."""

import itertools
import random
from collections import Counter

import pytest

from tests.engine.builders import assert_as_plain, hosts, node, pod, schedule
from tests.engine.device_builders import device_class, exactly, gpus, local_slice, template
from tests.engine.test_gangs import LABEL, group, members

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def near(name, key="rack", label=LABEL):
    return {
        "podAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {label: name}}}]}
    }


def racks(**cpus):
    """Nodes named after their racks, such as a0 and a1 for a="44"."""
    return [
        node(f"{rack}{index}", cpu, labels={"rack": rack})
        for rack, own in cpus.items()
        for index, cpu in enumerate(own)
    ]


def sized(name, cpus, **spec):
    return [each for index, cpu in enumerate(cpus) for each in members(name, 1, str(cpu), index, **spec)]


def racks_of(placed):
    return {host and host[0] for host in placed.values()}


def test_a_gang_that_the_queues_order_places_stays_in_the_roomy_rack():
    objects = [*racks(a="88", b="44"), group("g", 2), *members("g", 2, "4", affinity=near("g"))]
    assert racks_of(hosts(objects)) == {"a"}


def test_otherwise_it_takes_the_tightest_rack_that_holds_it():
    objects = [*racks(a="7", b="444", c="44"), group("g", 2), *members("g", 2, "4", affinity=near("g"))]
    assert racks_of(hosts(objects)) == {"c"}


def test_the_message_tells_of_the_roomiest_rack():
    objects = [*racks(a="7", b="44"), group("g", 3), *members("g", 3, "4", affinity=near("g"))]
    assert schedule(objects)["g-0"]["message"].startswith(
        "PodGroup default/g needs 3 members, and 2 would fit within one rack. For g-2: 0/3 nodes are "
        "available: 1 node(s) were outside the gang's topology domain, 2 Insufficient cpu."
    )


def test_the_largest_members_go_first_when_the_small_ones_have_taken_their_room():
    placed = hosts([*racks(a="88"), group("g", 3), *sized("g", [4, 4, 8])])
    assert placed["g-0"] == placed["g-1"] != placed["g-2"] is not None


def test_the_smallest_go_first_when_the_gang_can_do_without_the_large():
    placed = hosts([*racks(a="4"), group("g", 2), *sized("g", [4, 2, 2])])
    assert placed == {"g-0": None, "g-1": "a0", "g-2": "a0"}


def test_workers_that_need_their_launcher_take_it_along():
    launcher = pod("launcher", "1", metadata={"labels": {LABEL: "g", "role": "launcher"}})
    workers = members("g", 2, "4", affinity=near("launcher", label="role"))
    assert racks_of(hosts([*racks(a="7", b="45"), group("g", 3), *workers, launcher])) == {"b"}


def test_an_earlier_group_moves_on_for_a_later_one():
    def part(role, count, **spec):
        labels = {"labels": {LABEL: "g", "role": role}}
        return [
            pod(f"{role}-{index}", "4", metadata=labels, affinity=near(role, label="role"), **spec)
            for index in range(count)
        ]

    objects = [
        *racks(a="777", b="4444"),
        group("g", 5),
        *part("x", 3),
        *part("y", 2, nodeSelector={"rack": "a"}),
    ]
    assert Counter(host[0] for host in hosts(objects).values()) == {"b": 3, "a": 2}


def test_a_rack_with_room_goes_before_one_with_victims():
    low = [pod("low", "4", on="b0")]
    objects = [*racks(a="7", b="44", c="444"), *low, group("g", 2)]
    rows = schedule([*objects, *members("g", 2, "4", affinity=near("g"), priority=5)])
    assert [(row["node"][0], row["victims"]) for row in rows.values()] == [("c", [])] * 2


def test_without_such_a_rack_the_gang_preempts_in_one():
    objects = [*racks(a="7", b="44"), pod("low", "4", on="b0"), group("g", 2)]
    rows = schedule([*objects, *members("g", 2, "4", affinity=near("g"), priority=5)])
    assert [(row["node"], row["victims"]) for row in rows.values()] == [("b1", []), ("b0", ["default/low"])]


def test_devices_count_towards_a_racks_room():
    nodes = racks(a="9", b="444", c="44")
    slices = [local_slice(each["metadata"]["name"], gpus(2)) for each in nodes]
    claims = {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "two"}]}
    objects = [*nodes, *slices, device_class(), template("two", exactly(2)), group("g", 2)]
    assert racks_of(hosts([*objects, *members("g", 2, affinity=near("g"), **claims)])) == {"c"}


def most_in_one_rack(free, cpu, apart):
    """Count by brute force how many like pods the best rack takes."""
    return max(
        sum(counts)
        for own in free.values()
        for counts in itertools.product(range(2 if apart else 5), repeat=len(own))
        if all(count * cpu <= room for count, room in zip(counts, own, strict=True))
    )


@pytest.mark.parametrize("seed", range(30))
def test_like_pods_are_placed_exactly_if_some_rack_holds_their_minimum(seed):
    rng = random.Random(seed)
    free = {rack: [rng.randint(1, 8) for _ in range(rng.randint(1, 3))] for rack in "abcde"}
    objects = racks(**{rack: "".join(map(str, own)) for rack, own in free.items()})
    gangs = {}
    for name in "pqrstu":
        count, cpu, apart = rng.randint(2, 4), rng.randint(2, 4), rng.random() < 0.3
        minimum = rng.choice([count, count, count - 1])
        affinity = near(name)
        if apart:
            affinity["podAntiAffinity"] = near(name, "kubernetes.io/hostname")["podAffinity"]
        objects += [group(name, minimum), *members(name, count, str(cpu), affinity=affinity)]
        gangs[name] = minimum, cpu, apart
    placed = hosts(objects)
    for name, (minimum, cpu, apart) in gangs.items():
        own = [host for member, host in placed.items() if member[0] == name and host]
        assert bool(own) == (most_in_one_rack(free, cpu, apart) >= minimum)
        assert not own or (len(own) >= minimum and len({host[0] for host in own}) == 1)
        for host in own:
            free[host[0]][int(host[1])] -= cpu
    assert min(map(min, free.values())) >= 0


@pytest.mark.parametrize("seed", range(10))
def test_the_shortcuts_give_the_plain_scans_answer(seed):
    rng = random.Random(seed)
    objects = racks(**{rack: "".join(rng.choices("2468", k=rng.randint(1, 30))) for rack in "abcdefghijk"})
    objects += [
        pod(f"low-{index}", "2", on=each["metadata"]["name"]) for index, each in enumerate(objects[::2])
    ]
    for index in range(40):
        name, count = f"g{index}", rng.randint(2, 12)
        cpus = rng.choices([1, 2, 4], k=count) if rng.random() < 0.4 else [rng.choice([1, 2, 4])] * count
        spec = {"priority": rng.choice([0, 0, 5]), "affinity": near(name) if rng.random() < 0.8 else None}
        objects += [group(name, rng.choice([count, count - 1])), *sized(name, cpus, **spec)]
    assert_as_plain(objects, None, nominate=seed % 3 == 0)
