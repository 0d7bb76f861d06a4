"""The search skips counts by a bound and tries others ahead, and still keeps its promises."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

import vsched
from tests.engine.builders import load, node, pod, profiles
from tests.engine.test_gangs import group, members
from tests.whatif.builders import HOSTNAME, apart, deployment, spread, workload, zoned
from vsched.objects.store import Store
from vsched.whatif.size import node_counts
from vsched.whatif.size.node_counts import NodeCounts, NodeCountSearch
from vsched.whatif.size.node_types import node_types
from vsched.whatif.size.scale_up import ScaleUp, Trial

WITHOUT_FIT = {"profiles": [{"plugins": {"filter": {"disabled": [{"name": "NodeResourcesFit"}]}}}]}


def random_backlog(seed):
    """Return a small cluster with running pods of several priorities, and more pending ones than it holds."""
    rng = random.Random(seed)
    objects = [zoned(f"n{number}", zone, rng.choice("248")) for number, zone in enumerate("aabc")]
    objects += [
        pod(f"old-{number}", rng.choice("13"), on=f"n{number % 4}", priority=rng.choice((0, 5, 9)))
        for number in range(6)
    ]
    objects += [pod("gated", "1m", schedulingGates=[{"name": "wait"}]), workload("DaemonSet", "logs", "100m")]
    for app in "abcd":
        rules = rng.choice([{}, {"affinity": apart(app)}, {"topologySpreadConstraints": spread(app)}])
        amounts = f"{rng.randint(1, 35)}00m", f"{rng.randint(1, 6)}Gi"
        objects.append(deployment(app, rng.randint(2, 12), *amounts, priority=rng.choice((0, 5)), **rules))
    if seed % 5 == 0:
        objects.append(workload("StatefulSet", "db", "3", spec={"replicas": 12}))
    return load(objects)


@pytest.mark.parametrize("seed", range(12))
def test_spare_cores_change_no_answer(seed):
    cluster, config = random_backlog(seed), profiles(WITHOUT_FIT) if seed == 1 else None
    limit = (3, 10, 5000)[seed % 3]

    def answer(threads):
        found = vsched.size(cluster, config, types=node("m"), limit=limit, threads=threads)
        return found.types.rows(), found.added.rows(), found.outcomes["m"].placements.rows()

    assert answer(threads=3) == answer(threads=1)


def record_trials(monkeypatch):
    """Return a dict that gains the shortfall of each trial, after holding that against the slow way."""
    shortfalls, trials = {}, ScaleUp.trials

    def recorded(scale_up, tried):
        found = trials(scale_up, tried)
        for counts, trial in zip(tried, found, strict=True):
            assert trial.shortfall == scale_up.simulate(counts).shortfall
            shortfalls[counts] = trial.shortfall
        return found

    monkeypatch.setattr(ScaleUp, "trials", recorded)
    return shortfalls


@pytest.mark.parametrize("seed", range(12))
def test_the_answer_is_the_best_of_all_totals_and_needs_each_node(seed, monkeypatch):
    cluster, config = random_backlog(seed), profiles(WITHOUT_FIT) if seed == 1 else None
    (node_type,) = node_types(cluster.packer.store, Store(), ["n0"], [])
    scale_up, tried = ScaleUp(cluster.copy(), node_type, config, None), record_trials(monkeypatch)
    found = NodeCountSearch(scale_up, 3, 1).run(len(cluster.pending), len(cluster.placed), 5000)
    answer = tried[found.counts]
    assert (answer, sum(found.counts)) == min((shortfall, sum(counts)) for counts, shortfall in tried.items())

    for zone in np.flatnonzero(found.counts):
        fewer = tuple(count - (each == zone) for each, count in enumerate(found.counts))
        assert scale_up.simulate(fewer).shortfall > answer
    for total in range(sum(found.counts) + 4):
        shortfall = scale_up.simulate(tuple(len(range(zone, total, 3)) for zone in range(3))).shortfall
        assert scale_up.least_shortfall(total) <= shortfall
        assert shortfall > answer if total < sum(found.counts) else shortfall >= answer


def test_counts_that_lack_the_room_are_not_simulated(monkeypatch):
    tried = record_trials(monkeypatch)
    found = vsched.size(load([deployment("web", 400)]), types=node("m"), threads=1)
    assert found.types["nodes", "exhaustive"].row(0) == (100, True)
    assert list(tried) == [(0,), (100,)]


@pytest.mark.parametrize(("decisions", "largest"), [(0, 4), (50_000, 53)])
def test_empty_nodes_stop_the_doubling_where_trials_are_dear(monkeypatch, decisions, largest):
    monkeypatch.setattr(node_counts, "_SPARE_DECISIONS", decisions)
    tried = record_trials(monkeypatch)
    backlog = [
        deployment("web", 3, affinity=apart("web")),
        deployment("lost", 50, "1m", "1Mi", nodeSelector={"a": "b"}),
    ]
    found = vsched.size(load(backlog), types=node("m"), threads=1)
    assert found.types["nodes", "unplaced", "limit_reached"].row(0) == (3, 50, False)
    assert max(tried) == (largest,)


def test_more_nodes_that_place_fewer_pods_are_warned_of():
    # New nodes have no room for web, and hold back its spread. Those of the pool make up for that.
    web = deployment("web", 6, "5", topologySpreadConstraints=spread("web", HOSTNAME, maxSkew=3))
    jobs = deployment("job", 8, nodeSelector={"pool": "new"})
    cluster = load([node("old", "64", "64Gi"), jobs, pod("huge", "999"), web])
    found = vsched.size(cluster, types=node("m", labels={"pool": "new"}))
    assert found.types["nodes", "unplaced"].row(0) == (2, 4)
    assert not found.warnings
    with pytest.warns(vsched.InputWarning, match="more nodes placed fewer pods"):
        found = vsched.size(cluster, types=node("m"))
    assert found.types["nodes", "unplaced"].row(0) == (0, 9)


def test_totals_below_the_room_for_all_pods_are_tried_if_more_nodes_do_worse():
    scale_up = SimpleNamespace(
        trials=lambda tried: [Trial(({0: 9, 4: 5}.get(total, 20), 0), (0,), total > 0) for (total,) in tried],
        least_shortfall=lambda total: (int(total < 32), 0),
    )
    assert NodeCountSearch(scale_up, 1, 1).run(100_000, 0, 5000).counts == (4,)


def test_nodes_that_are_too_few_for_a_gang_do_not_stop_the_doubling(monkeypatch):
    monkeypatch.setattr(node_counts, "_SPARE_DECISIONS", 0)
    found = vsched.size(load([group("g", 9), *members("g", 9, affinity=apart("g"))]), types=node("m"))
    assert found.types["nodes", "unplaced"].row(0) == (9, 0)


@pytest.mark.parametrize(
    ("unplaced", "limit", "expected"),
    [
        # Bisection meets a total that does better than any that doubling tried.
        ([9, 8, 7, 6, 5, 5, 2, 4, 4], 8, NodeCounts((6,), True, False, False)),
        ([9, 8, 3, 6, 5, 5, 5, 5, 5], 8, NodeCounts((2,), True, False, True)),
        # Every node helps, but for the last three.
        ([*range(600, 103, -1), 103, 103, 103, 103], 500, NodeCounts((497,), False, True, False)),
        ([*range(600, 300, -1), *[300] * 201], 500, NodeCounts((300,), False, False, False)),
    ],
)
def test_the_search_where_more_nodes_do_not_always_help(unplaced, limit, expected):
    scale_up = SimpleNamespace(
        trials=lambda tried: [Trial((unplaced[total], 0), (total,), False) for (total,) in tried],
        least_shortfall=lambda _: (0, 0),
    )
    assert NodeCountSearch(scale_up, 1, 2).run(1000, 0, limit) == expected
