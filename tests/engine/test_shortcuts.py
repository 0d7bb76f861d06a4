"""Every shortcut gives the plain scan's answer."""

import random

import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster, random_device_cluster
from tests.engine.builders import (
    assert_as_plain,
    load,
    node,
    plugin_args,
    pod,
    profiles,
    run,
    schedule,
    weights,
)
from vsched import synthetic
from vsched.engine import caches
from vsched.engine.engine import Engine

GPU, STORAGE = "nvidia.com/gpu", "ephemeral-storage"


@pytest.mark.parametrize("seed", range(40))
def test_small_random_clusters(seed):
    assert_as_plain(*random_cluster(seed), nominate=seed % 4 == 1, seed=seed if seed % 4 == 2 else None)


@pytest.mark.parametrize(
    ("seed", "nodes", "pods"), [(1, 40, 1500), (2, 300, 1500), (3, 700, 1000), (4, 1100, 800)]
)
def test_large_random_clusters(seed, nodes, pods):
    assert_as_plain(*random_cluster(seed, nodes=nodes, pods=pods, features=FEATURES))


@pytest.mark.parametrize("seed", range(16))
def test_small_random_clusters_with_devices(seed):
    oldest = "1.36" if seed % 3 else "1.34"
    cluster = random_device_cluster(seed, from_1_36=oldest == "1.36")
    assert_as_plain(*cluster, oldest, nominate=seed % 4 == 1, seed=seed if seed % 4 == 2 else None)


@pytest.mark.parametrize(("seed", "from_1_36"), [(1, False), (2, True)])
def test_large_random_clusters_with_devices(seed, from_1_36):
    assert_as_plain(
        *random_device_cluster(seed, nodes=140, pods=400, from_1_36=from_1_36),
        "1.36" if from_1_36 else "1.34",
    )


@pytest.mark.parametrize("name", synthetic.WORKLOADS)
def test_synthetic_workloads(name):
    objects = list(synthetic.generate(name, 150, 200 if name == "chain" else 1500, seed=5))
    workload = synthetic.WORKLOADS[name]
    assert_as_plain(
        objects, workload.config, queued=workload.queued, seed=1 if workload.random_ties else None
    )


@pytest.mark.parametrize(
    "name",
    ["deployments", "call-graph", "exclusive", "pools", "profiles", "preempt-budgets", "preempt-repelled"],
)
def test_more_keys_than_any_cache_holds(name, monkeypatch):
    monkeypatch.setattr(caches, "_CACHE_BYTES", 1)
    monkeypatch.setattr(caches, "_SPARE_SLOTS", 0)
    assert_as_plain(list(synthetic.generate(name, 130, 1000, seed=2)), synthetic.WORKLOADS[name].config)


@pytest.mark.parametrize("name", ["basic", "unique"])
def test_more_nodes_than_one_word_of_block_bounds_covers(name):
    assert_as_plain(list(synthetic.generate(name, 4300, 400)), None)


RATIO = {
    "type": "RequestedToCapacityRatio",
    "requestedToCapacityRatio": {"shape": [{"utilization": 0, "score": 3}, {"utilization": 70, "score": 10}]},
}
WITH_STORAGE = {"type": "MostAllocated", "resources": [{"name": "cpu"}, {"name": STORAGE}]}


@pytest.mark.parametrize(
    "config",
    [
        pytest.param(
            weights(NodeResourcesFit=10_000, NodeResourcesBalancedAllocation=7), id="too wide for a bound"
        ),
        pytest.param(
            weights(NodeResourcesFit=6000, NodeResourcesBalancedAllocation=4000), id="a common factor"
        ),
        pytest.param(plugin_args("NodeResourcesFit", scoringStrategy=RATIO), id="a looked-up bound"),
        pytest.param(plugin_args("NodeResourcesFit", scoringStrategy=WITH_STORAGE), id="any resources"),
        pytest.param({"percentageOfNodesToScore": 0}, id="sampling"),
    ],
)
@pytest.mark.parametrize("seed", [None, 9])
def test_configurations(config, seed):
    assert_as_plain(list(synthetic.generate("mixed", 300, 3000)), config, seed=seed)


def random_shape(dice):
    points = sorted(dice.sample(range(101), dice.choice((1, 2, 4, 30))))
    return {"shape": [{"utilization": point, "score": dice.choice((0, 0, 3, 7, 10))} for point in points]}


@pytest.mark.parametrize("seed", range(12))
def test_any_shape_of_requested_to_capacity_ratio(seed):
    dice = random.Random(seed)
    strategy = {
        "type": "RequestedToCapacityRatio",
        "resources": [
            {"name": name, "weight": dice.choice((1, 2, 100))}
            for name in dice.sample(("cpu", "memory"), dice.choice((1, 2, 2)))
        ],
        "requestedToCapacityRatio": random_shape(dice),
    }
    objects = list(synthetic.generate(("unique", "mixed")[seed % 2], 70, 1500, seed=seed))
    assert_as_plain(objects, plugin_args("NodeResourcesFit", scoringStrategy=strategy))


def random_scoring(dice):
    """Any strategy, over any resources."""
    names = "cpu", "memory", STORAGE, GPU, "example.com/absent"
    fit, balanced = (dice.sample(names, dice.randint(1, 5)) for _ in range(2))
    strategy = {
        "type": dice.choice(("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")),
        "resources": [{"name": name, "weight": dice.choice((1, 1, 3, 100))} for name in fit],
    }
    if strategy["type"] == "RequestedToCapacityRatio":
        strategy["requestedToCapacityRatio"] = random_shape(dice)
    (profile,) = weights(
        NodeResourcesFit=dice.choice((1, 2)), NodeResourcesBalancedAllocation=dice.choice((1, 4))
    )["profiles"]
    profile["pluginConfig"] = [
        {"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}},
        {
            "name": "NodeResourcesBalancedAllocation",
            "args": {"resources": [{"name": name} for name in balanced]},
        },
    ]
    return {"profiles": [profile]}


def requesting(name, requests, **fields):
    return pod(name, container={"resources": {"requests": requests}}, **fields)


def crowded_with_devices(dice):
    """Round amounts put scores right on the edge of the next. Huge ones do not fit a float."""
    unit, odd = dice.choice((1, 1, 2**20, 2**44)), dice.choice((0, 0, 1))

    def amount(*choices):
        return str(dice.choice(choices) * unit + dice.randrange(3) * odd)

    for index in range(100):
        others = {STORAGE: amount(0, 100, 300), GPU: str(dice.choice((0, 3, 4, 8, 50)))}
        yield node(f"n-{index}", dice.choice(("4", "10", "25")), amount(0, 100, 200, 700), resources=others)
    for index in range(900):
        requests = {"cpu": f"{100 * dice.randrange(12)}m", "memory": amount(*range(25))}
        requests |= {STORAGE: amount(*range(30))} if dice.random() < 0.5 else {}
        requests |= {GPU: str(dice.choice((1, 1, 2, 5)))} if dice.random() < 0.5 else {}
        fields = {"on": f"n-{index % 70}"} if index < 200 else {"priority": dice.choice((0, 0, 0, 5))}
        yield requesting(f"p-{index}", requests, **fields)


@pytest.mark.parametrize("seed", range(40))
def test_any_resources_are_scored(seed):
    dice = random.Random(seed)
    assert_as_plain(
        list(crowded_with_devices(dice)), random_scoring(dice), seed=dice.choice((None, None, seed))
    )


@pytest.mark.parametrize("strategy", ["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"])
def test_a_float_bound_never_rounds_a_whole_percent_away(strategy):
    """A decision would show a low bound only if that node should have won."""
    dice, objects = random.Random(0), [requesting("new", {STORAGE: 999_983})]
    for index in range(1000):
        hundredth, percent = dice.randrange(100_000, 200_000), dice.randrange(10, 101)
        objects.append(node(f"n-{index}", resources={STORAGE: 100 * hundredth}))
        objects.append(requesting(f"old-{index}", {STORAGE: percent * hundredth - 999_983}, on=f"n-{index}"))
    scoring = (RATIO if strategy == RATIO["type"] else {"type": strategy}) | {
        "resources": [{"name": STORAGE}]
    }
    cluster, config = load(objects), profiles(plugin_args("NodeResourcesFit", scoringStrategy=scoring))
    engine, exact = Engine.of(cluster, config), vsched.explain(cluster, "default/new", config).nodes
    run(engine, cluster.pending)
    bounds = engine.state.request_cache.bounds[engine.state.request_cache.current][
        engine.slots_named(exact["node"])
    ]
    # BalancedAllocation skips a pod that requests neither CPU nor memory.
    assert set(bounds - exact["NodeResourcesFit"].to_numpy()) == {0}


@pytest.mark.parametrize("version", ["1.34", "1.36"])
@pytest.mark.parametrize("balanced", [["cpu", "memory"], ["cpu", "memory", STORAGE]])
@pytest.mark.parametrize("seed", range(3))
def test_a_bound_on_the_balance_is_never_too_low_and_seldom_too_high(version, balanced, seed):
    """Round amounts put many nodes right on the edge of the next score."""
    dice = random.Random(seed)
    objects = [
        requesting(
            "new", {"cpu": f"{dice.choice((100, 250, 1000))}m", "memory": 10**8 * dice.randrange(1, 9)}
        )
    ]
    for index in range(2000):
        objects.append(node(f"n-{index}", dice.choice(("10", "20")), str(10**10), resources={STORAGE: 1000}))
        used = {
            "cpu": f"{50 * dice.randrange(170)}m",
            "memory": 10**7 * dice.randrange(900) + dice.randrange(2),
        }
        objects.append(requesting(f"old-{index}", used | {STORAGE: dice.randrange(1000)}, on=f"n-{index}"))
    config = profiles(
        plugin_args("NodeResourcesBalancedAllocation", resources=[{"name": name} for name in balanced])
    )
    cluster = load(objects, kubernetes_version=version)
    engine, exact = Engine.of(cluster, config), vsched.explain(cluster, "default/new", config).nodes
    run(engine, cluster.pending)
    cache = engine.state.request_cache
    bounds = cache.bounds[cache.current][engine.slots_named(exact["node"])]
    excess = bounds - (exact["NodeResourcesFit"] + exact["NodeResourcesBalancedAllocation"]).to_numpy()
    assert excess.min() == 0
    assert (excess > 0).mean() < 0.1


def test_a_device_that_an_eviction_frees_is_there_for_the_next_pod():
    objects = [node(f"n-{index}", resources={GPU: "2"}) for index in range(40)]
    objects += [requesting(f"low-{index}", {GPU: 2}, on=f"n-{index}") for index in range(40)]
    objects += [
        requesting(f"high-{index}", {"cpu": f"{100 + index}m", GPU: 1}, priority=5) for index in range(10)
    ]
    assert_as_plain(objects, None)
    assert [len(row["victims"]) for row in schedule(objects).values()] == [1, 0] * 5


@pytest.mark.parametrize("seed", range(4))
def test_reused_scores_tell_apart_nodes_that_are_a_byte_apart(seed):
    dice, objects = random.Random(seed), []
    for index in range(60):
        objects.append(node(f"n-{index:02}", "100", str(10**10 + dice.choice((-1, 0, 0, 0)))))
        own = dice.choice(({"memory": 10**8}, {"memory": 10**8}, {"memory": 10**8 + 1}))
        objects.append(requesting(f"old-{index}", {"cpu": 1, **own}, on=f"n-{index:02}"))
    objects += [requesting(f"new-{index}", {"cpu": 1, "memory": 10**8}) for index in range(600)]
    assert_as_plain(objects, None)


def test_nodes_too_large_for_a_float_to_score_exactly():
    objects = list(synthetic.generate("unique", 200, 1000))
    for index, each in enumerate(objects):
        if each["kind"] == "Node":
            each["status"] = {
                "allocatable": {"cpu": "900", "memory": str(2**55 + index * 3**25), "pods": "110"}
            }
        else:
            each["spec"]["containers"][0]["resources"]["requests"]["memory"] = str(2**49 + index * 7**13)
    assert_as_plain(objects, None)


def test_threads_are_accepted_and_change_nothing():
    cluster = load(list(synthetic.generate("unique", 100, 2000)))
    assert vsched.schedule(cluster, threads=3).placements.equals(vsched.schedule(cluster).placements)
