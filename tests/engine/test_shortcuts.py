"""Every shortcut gives the plain scan's answer."""

import random

import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster
from tests.engine.builders import load, plugin_args, rows_with
from vsched import synthetic


def assert_as_plain(objects, config, **options):
    cluster = load(objects)
    plain = rows_with(cluster, config, plain=True, **options)
    assert len(plain) == len(cluster.pending) > 0
    assert rows_with(cluster, config, **options) == plain


@pytest.mark.parametrize("seed", range(40))
def test_small_random_clusters(seed):
    assert_as_plain(*random_cluster(seed), nominate=seed % 4 == 1, seed=seed if seed % 4 == 2 else None)


@pytest.mark.parametrize(
    ("seed", "nodes", "pods"), [(1, 40, 1500), (2, 300, 1500), (3, 700, 1000), (4, 1100, 800)]
)
def test_large_random_clusters(seed, nodes, pods):
    assert_as_plain(*random_cluster(seed, nodes=nodes, pods=pods, features=FEATURES))


@pytest.mark.parametrize("name", synthetic.WORKLOADS)
def test_synthetic_workloads(name):
    objects = list(synthetic.generate(name, 150, 200 if name == "chain" else 1500, seed=5))
    assert_as_plain(objects, synthetic.WORKLOADS[name].config)


@pytest.mark.parametrize("name", ["basic", "unique"])
def test_more_nodes_than_one_word_of_block_bounds_covers(name):
    assert_as_plain(list(synthetic.generate(name, 4300, 400)), None)


def weights(**by_plugin):
    enabled = [{"name": name, "weight": weight} for name, weight in by_plugin.items()]
    return {"profiles": [{"plugins": {"score": {"enabled": enabled}}}]}


RATIO = {
    "type": "RequestedToCapacityRatio",
    "requestedToCapacityRatio": {"shape": [{"utilization": 0, "score": 3}, {"utilization": 70, "score": 10}]},
}
WITH_STORAGE = {"type": "MostAllocated", "resources": [{"name": "cpu"}, {"name": "ephemeral-storage"}]}


@pytest.mark.parametrize(
    "config",
    [
        pytest.param(
            weights(NodeResourcesFit=10_000, NodeResourcesBalancedAllocation=7), id="too wide for a bound"
        ),
        pytest.param(
            weights(NodeResourcesFit=6000, NodeResourcesBalancedAllocation=4000), id="a common factor"
        ),
        pytest.param(plugin_args("NodeResourcesFit", scoringStrategy=RATIO), id="a looked-up estimate"),
        pytest.param(plugin_args("NodeResourcesFit", scoringStrategy=WITH_STORAGE), id="no estimate"),
        pytest.param({"percentageOfNodesToScore": 0}, id="sampling"),
    ],
)
@pytest.mark.parametrize("seed", [None, 9])
def test_configurations(config, seed):
    assert_as_plain(list(synthetic.generate("mixed", 300, 3000)), config, seed=seed)


@pytest.mark.parametrize("seed", range(12))
def test_any_shape_of_requested_to_capacity_ratio(seed):
    dice = random.Random(seed)
    points = sorted(dice.sample(range(101), dice.choice((1, 2, 4, 30))))
    strategy = {
        "type": "RequestedToCapacityRatio",
        "resources": [
            {"name": name, "weight": dice.choice((1, 2, 100))}
            for name in dice.sample(("cpu", "memory"), dice.choice((1, 2, 2)))
        ],
        "requestedToCapacityRatio": {
            "shape": [{"utilization": point, "score": dice.choice((0, 0, 3, 7, 10))} for point in points]
        },
    }
    objects = list(synthetic.generate(("unique", "mixed")[seed % 2], 70, 1500, seed=seed))
    assert_as_plain(objects, plugin_args("NodeResourcesFit", scoringStrategy=strategy))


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


@pytest.mark.parametrize("threads", [2, 3])
def test_threads_change_nothing(monkeypatch, threads):
    monkeypatch.setattr("vsched.engine.threads.NODES_PER_THREAD", 100)
    monkeypatch.setattr("os.cpu_count", lambda: 3)
    cluster = load(list(synthetic.generate("unique", 1000, 20_000)))
    assert vsched.schedule(cluster, threads=threads).placements.equals(vsched.schedule(cluster).placements)
