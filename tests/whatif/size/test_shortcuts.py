"""The search skips counts by a bound and tries others ahead, and still answers as the plain one does."""

import random

import pytest

import vsched
from tests.engine.builders import load, node, pod, profiles
from tests.whatif.builders import apart, deployment, spread, workload, zoned
from vsched.whatif.size.scale_up import ScaleUp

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
def test_it_answers_as_the_plain_search(seed, monkeypatch):
    cluster, config = random_backlog(seed), profiles(WITHOUT_FIT) if seed == 1 else None
    limit = (3, 10, 5000)[seed % 3]

    def answer(threads):
        found = vsched.size(cluster, config, types=node("m"), limit=limit, threads=threads)
        return found.types.rows(), found.added.rows(), found.outcomes["m"].placements.rows()

    quick = answer(threads=3)
    least_shortfall = ScaleUp.least_shortfall

    def plain_shortfalls(scale_up, tried):
        (counts,) = tried
        shortfall = scale_up.simulate(counts).shortfall
        assert shortfalls(scale_up, tried) == [shortfall]
        assert least_shortfall(scale_up, sum(counts)) <= shortfall
        return [shortfall]

    shortfalls = ScaleUp.shortfalls
    monkeypatch.setattr(ScaleUp, "least_shortfall", lambda *_: (0, 0))
    monkeypatch.setattr(ScaleUp, "shortfalls", plain_shortfalls)
    assert quick == answer(threads=1)


def test_counts_that_lack_the_room_are_not_simulated(monkeypatch):
    tried, shortfalls = [], ScaleUp.shortfalls
    monkeypatch.setattr(
        ScaleUp, "shortfalls", lambda own, counts: tried.extend(counts) or shortfalls(own, counts)
    )
    found = vsched.size(load([deployment("web", 400)]), types=node("m"), threads=1)
    assert found.types["nodes", "exhaustive"].row(0) == (100, True)
    assert sorted(total for (total,) in tried if total < 100) == [0]
