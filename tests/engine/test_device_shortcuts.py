"""The search for devices against brute force, and its shortcuts against the plain scan."""

import itertools
import random

import numpy as np
import pytest

from tests.engine.builders import load, node, profiles, rows_with, run, schedule
from tests.engine.device_builders import (
    DRIVER,
    OWN,
    device,
    device_class,
    exactly,
    given,
    local_slice,
    random_cluster,
    template,
    user,
)
from vsched.engine.engine import Engine


@pytest.mark.parametrize("seed", range(40))
def test_the_shortcuts_give_the_plain_scans_answer(seed):
    objects = random_cluster(seed, *((150, 400) if seed % 10 == 0 else (12, 60)))
    cluster = load(objects, kubernetes_version="1.34" if seed % 4 == 1 else "1.36")
    options = {"nominate": seed % 5 == 4}
    plain = rows_with(cluster, None, plain=True, **options)
    assert any(row["devices"] for row in plain)
    assert rows_with(cluster, None, **options) == plain


@pytest.mark.parametrize("seed", range(10))
def test_undo_gives_back_every_device_and_every_claim(seed):
    cluster = load(random_cluster(seed), kubernetes_version="1.36")
    engine = Engine.of(cluster, profiles(None))
    mark = engine.mark()
    first = run(engine, cluster.pending).placements
    allocations = engine.state.devices.allocation_count
    engine.undo(mark)
    engine.remove_pods(cluster.placed)
    run(engine, cluster.pending[::2].copy())
    engine.undo(mark)
    assert run(engine, cluster.pending).placements.equals(first)
    assert engine.state.devices.allocation_count == allocations


@pytest.mark.parametrize("seed", range(0, 30, 3))
def test_no_device_is_given_to_two_claims(seed):
    objects = random_cluster(seed)
    named = {
        (each["metadata"]["name"], entry["name"]): entry.get("resourceClaimName")
        for each in objects
        if each["kind"] == "Pod"
        for entry in each["spec"]["resourceClaims"]
    }
    holders = {}
    for row in rows_with(load(objects, kubernetes_version="1.36"), None):
        for each in row["devices"]:
            entry = row["name"], each["claim"]
            holder = named.get(entry) or entry
            assert holders.setdefault((each["pool"], each["device"]), holder) == holder
    assert len(holders) > 10


def _first_answer(devices, requests, same_numa):
    """Try every choice in upstream's order. A request is a list of alternatives: a count and some models."""
    if not requests:
        yield []
        return
    for count, models in requests[0]:
        for chosen in itertools.combinations([each for each in devices if each[1] in models], count):
            rest = [
                each for each in devices if each not in chosen and (not same_numa or each[2] == chosen[0][2])
            ]
            if not same_numa or len({each[2] for each in chosen}) == 1:
                for others in _first_answer(rest, requests[1:], same_numa):
                    yield [*chosen, *others]


def test_the_search_finds_the_first_answer_that_brute_force_does():
    rng = random.Random(0)
    objects, expected = [device_class()], {}
    for index in range(300):
        name = f"n{index}"
        devices = [(f"gpu-{i}", rng.choice("abc"), rng.randrange(2)) for i in range(rng.randint(4, 11))]
        requests = [
            [(rng.randint(1, 3), rng.sample("abc", rng.randint(1, 3))) for _ in range(rng.choice([1, 1, 2]))]
            for _ in range(rng.randint(1, 4))
        ]
        same_numa = rng.random() < 0.3
        answer = next(_first_answer(devices, requests, same_numa), [])
        expected[name] = [f"{name}/{each[0]}" for each in answer]
        asked = [
            [exactly(count, f"{OWN}.model in {sorted(models)}") for count, models in each]
            for each in requests
        ]
        objects += [
            node(name),
            local_slice(name, [device(own, model=model, numa=numa) for own, model, numa in devices]),
            template(name, *asked, constraints=[{"matchAttribute": f"{DRIVER}/numa"}] * same_numa),
            user(name, name, nodeSelector={"kubernetes.io/hostname": name}),
        ]
    assert {name: given(row) for name, row in schedule(objects).items()} == expected
    assert 0.3 < np.mean([bool(each) for each in expected.values()]) < 0.7
