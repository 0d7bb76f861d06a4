"""SharedGpus against a plain reference, against the plain scan, and case by case."""

import math
import random
from collections import Counter
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

import vsched
from bench import shared_gpus as experiment
from bench.differential.generator import FEATURES, random_cluster
from tests.engine.builders import load, node, pod, profiles, run
from tests.engine.job_builders import gang, job, template, volcano_job
from tests.engine.replay.traces import random_trace, runs_of
from tests.framework.helpers import enabling
from vsched.engine.engine import Engine
from vsched.framework.shipped.sharedgpus import SHARE_ANNOTATION, SharedGpus

GPU = "nvidia.com/gpu"


def gpu_node(name, gpus, **fields):
    return node(name, "128", "256Gi", resources={GPU: str(gpus)}, **fields)


def sharing(name, milli, **fields):
    return pod(name, metadata={"annotations": {SHARE_ANNOTATION: str(milli)}}, **fields)


def schedule(objects, policy="BestFit"):
    return vsched.schedule(load(objects), plugins=[SharedGpus(policy)])


def column(frame, name):
    return dict(zip(frame["name"], frame[name].to_list(), strict=True))


# The reference. A pod is its CPU, its cards and its share, and a node its free CPU and a list of cards.


def fullest(cards, gpus, share):
    return sorted((at for at, left in enumerate(cards) if left >= share), key=cards.__getitem__)[:gpus]


def without(cards, chosen, share):
    return [left - share * (at in chosen) for at, left in enumerate(cards)]


def typical_pods(pods):
    typical = Counter()
    for kind, count in sorted(Counter(pods).items(), key=lambda each: each[::-1], reverse=True):
        if typical.total() < 0.95 * len(pods):
            typical[kind] = count
    return typical


def fragmentation(cpu, cards, typical):
    lost = 0
    for (its_cpu, gpus, share), count in typical.items():
        fits = gpus and its_cpu <= cpu and sum(left >= share for left in cards) >= gpus
        lost += count * sum(left for left in cards if not fits or left < share)
    return Fraction(lost, 1000 * typical.total())


def score_and_cards(policy, wanted, cpu, cards, typical, largest):
    its_cpu, gpus, share = wanted
    chosen = fullest(cards, gpus, share)
    if policy == "BestFit":
        left = (cpu - its_cpu) / largest[0] + (sum(cards) - gpus * share) / (1000 * largest[1])
        return int(100 * (1 - left / 2)), chosen
    if policy == "GpuPacking":
        idle = sum(cards[at] == 1000 for at in chosen)
        if not gpus:
            return 0, chosen
        if set(cards) == {1000}:
            return max(33 - len(cards), len(cards)), chosen
        return max(50 - idle, 33) if idle else max(
            100 - sum(cards[at] // 10 for at in chosen) // 10, 50
        ), chosen
    options = [[at] for at, left in enumerate(cards) if left >= share] if gpus == 1 else [chosen]
    before = fragmentation(cpu, cards, typical)
    gains = [before - fragmentation(cpu - its_cpu, without(cards, each, share), typical) for each in options]
    scores = [int(100 / (1 + math.exp(-gain))) for gain in gains]
    return max(scores), options[scores.index(max(scores))]


def reference(policy, nodes, pods):
    """Return each pod's node and cards, or None, and what is left of each node's cards."""
    free = [[cpu, [1000] * gpus] for cpu, gpus in nodes]
    typical, largest = typical_pods(pods), np.max(nodes, axis=0).tolist()
    found = []
    for wanted in pods:
        offers = {
            at: score_and_cards(policy, wanted, cpu, cards, typical, largest)
            for at, (cpu, cards) in enumerate(free)
            if cpu >= wanted[0] and len(fullest(cards, *wanted[1:])) == wanted[1]
        }
        best = max(offers, key=lambda at: offers[at][0], default=None)
        found.append(None if best is None else (f"n{best:02}", sum(1 << at for at in offers[best][1])))
        if best is not None:
            free[best] = [free[best][0] - wanted[0], without(free[best][1], offers[best][1], wanted[2])]
    return found, [cards for _, cards in free]


def random_input(seed):
    dice = random.Random(seed)
    nodes = [
        (dice.choice((8000, 32000, 96000)), dice.choice((0, 1, 2, 4, 8))) for _ in range(dice.randint(3, 9))
    ]
    needs = [
        (0, 0),
        (1, 1000),
        (2, 1000),
        (4, 1000),
        (2, 300),
        *((1, dice.randint(1, 999)) for _ in range(6)),
    ]
    kinds = [(dice.choice((500, 2000, 6000)), *each) for each in needs]
    pods = dice.choices(kinds, [dice.random() ** 2 for _ in kinds], k=60)
    cluster = vsched.load(
        nodes=pl.DataFrame(nodes, ["cpu_milli", "gpu"], orient="row").with_columns(
            name=pl.Series([f"n{at:02}" for at in range(len(nodes))]), memory=pl.lit("1Ti")
        ),
        pods=pl.DataFrame(pods, ["cpu_milli", "num_gpu", "gpu_milli"], orient="row").with_row_index("name"),
        plugin_columns=["gpu_milli"],
    )
    return [*nodes], pods, cluster


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("policy", ["FGD", "BestFit", "GpuPacking"])
def test_a_policy_decides_as_the_reference(policy, seed):
    nodes, pods, cluster = random_input(seed)
    records = vsched.schedule(cluster, experiment.configuration(policy)).records("SharedGpus")
    placed = {int(name): (host, cards) for name, host, cards in records.pods["name", "node", "cards"].rows()}
    expected, left = reference(policy, nodes, pods)
    assert list(map(placed.get, range(len(pods)))) == expected
    assert [cards[:gpus] for gpus, cards in records.nodes["gpus", "left"].rows()] == left


def test_random_spreads_over_the_cards_and_overfills_none():
    objects = [gpu_node("n", 8), *(sharing(f"p{at}", 100) for at in range(81))]
    records = schedule(objects, "Random").records("SharedGpus")
    assert len(set(records.pods["cards"][:10])) > 3
    assert (len(records.pods), records.nodes["left"][0].sum()) == (80, 0)


@pytest.mark.filterwarnings("ignore:the input does not say which cards")
@pytest.mark.parametrize("seed", range(4))
def test_the_shortcuts_decide_as_the_plain_scan(seed):
    objects, config = random_cluster(seed, nodes=12, pods=150, features=FEATURES)
    dice = random.Random(seed)
    for each in objects:
        if each["kind"] == "Node":
            (each["status"].get("allocatable") or each["status"]["capacity"])[GPU] = dice.choice("0124")
        elif each["kind"] == "Pod" and dice.random() < 0.8:
            each["metadata"].setdefault("annotations", {})[SHARE_ANNOTATION] = dice.choice(
                ("300", "450", "800")
            )
    cluster, config = load(objects), profiles(config).with_plugins(SharedGpus(("FGD", "Random")[seed % 2]))
    plain, quick = (Engine.of(cluster, config, plain=each, nominate=seed % 3 == 0) for each in (True, False))
    rows = run(plain, cluster.pending).placements.to_dicts()
    assert run(quick, cluster.pending).placements.to_dicts() == rows
    assert np.array_equal(plain.state.compiled.nodes, quick.state.compiled.nodes)


@pytest.mark.parametrize("order", ["greedy", "fifo", "backfill"])
def test_a_replay_decides_as_the_plain_scan(order):
    cluster, config = random_input(4)[2], experiment.configuration("FGD")
    trace = random_trace(cluster, 1, span=10)
    runs = runs_of(cluster, config, trace, order=order)
    assert runs == runs_of(cluster, config, trace, order=order, plain=True)
    assert runs != runs_of(cluster, profiles(None), trace, order=order)


def test_shares_of_different_cards_do_not_add_up():
    result = schedule([gpu_node("n", 2), *(sharing(name, 600) for name in "abc"), sharing("d", 400)])
    assert column(result.placements, "node") == {"a": "n", "b": "n", "c": None, "d": "n"}
    assert "1 node(s) had too few GPUs with that share free" in result.placements["message"][2]
    assert result.fragmentation.totals.select("free", "largest", "shared").rows() == [(0.4, 0.4, True)]
    assert result.fragmentation.sizes.rows() == [(GPU, 0.4, 1, 1)]
    assert result.utilisation.filter(resource=GPU)["before", "after"].rows() == [(0, 2)]


def test_preemption_takes_its_victims_from_one_card():
    running = [
        sharing(name, 500, on="n", priority=priority)
        for name, priority in zip("abcd", (1, 9, 2, 3), strict=True)
    ]
    with pytest.warns(vsched.InputWarning, match="which cards its running pods share"):
        result = schedule([gpu_node("n", 2), *running, sharing("big", 700, priority=5)])
    assert result.placements["victims"].to_list() == [["default/d", "default/c"]]
    assert column(result.records("SharedGpus").pods, "cards") == {"a": 1, "b": 1, "big": 2}


def test_a_gang_that_falls_short_gives_its_cards_back():
    members = gang("g", 3, [None] * 3)
    for each in members[1:]:
        each["metadata"] = each["metadata"] | {"annotations": {SHARE_ANNOTATION: "600"}}
    result = schedule([gpu_node("n", 2), *members, sharing("x", 1000), sharing("y", 1000)])
    assert column(result.records("SharedGpus").pods, "cards") == {"x": 1, "y": 2}


def test_a_gangs_minimum_resources_may_be_shares():
    group, *members = gang("g", 2, [None] * 2, container={"resources": {"limits": {GPU: "1"}}})
    group["spec"]["minResources"] = {GPU: "2"}
    for each in members:
        each["metadata"] = each["metadata"] | {"annotations": {SHARE_ANNOTATION: "500"}}
    assert schedule([gpu_node("n", 1), group, *members]).summary.scheduled == 2


def test_the_pods_of_workloads_have_their_own_templates_share():
    roles = volcano_job("v", 2, ps=(1, 1, 1), worker=(1, 1, 1))
    for task, milli in zip(roles["spec"]["tasks"], ("100", "200"), strict=True):
        task["template"] = template(annotations={SHARE_ANNOTATION: milli})
    result = schedule([gpu_node("n", 1), roles, job("j", 2, annotations={SHARE_ANNOTATION: "300"})])
    assert sorted(result.records("SharedGpus").pods["share"]) == [100, 200, 300, 300]


def test_a_replay_counts_shares():
    cluster = vsched.load([gpu_node("n", 1), sharing("a", 300), sharing("b", 500)])
    found = vsched.replay(cluster, experiment.configuration("FGD"), default_duration=10)
    assert found.jobs["gpu"].to_list() == [0.3, 0.5]
    assert found.summary.mean_use["nvidia.com/gpu"] == pytest.approx(0.8)
    assert not found.caveats


def test_totals_that_do_not_count_shares_say_so():
    cluster, config = random_input(0)[2], experiment.configuration("FGD")
    with pytest.warns(vsched.InputWarning, match="counts as requested in full"):
        vsched.compare(cluster, {"whole": None, "shared": config})


def test_capacity_counts_shares():
    config = profiles(enabling("SharedGpus"))
    assert vsched.capacity(load([gpu_node("n", 2)]), config, pod=sharing("p", 300)).copies == 6


@pytest.mark.parametrize(
    ("milli", "message"),
    [("0.5", "whole thousandths"), (1001, "from 0 to 1000"), ("half", "is 'half', which is not a number")],
)
def test_a_bad_share_names_its_pod(milli, message):
    with pytest.raises(vsched.InputError, match=f"plugin SharedGpus: pod default/p: .*{message}"):
        schedule([gpu_node("n", 1), sharing("fine", 10), sharing("p", milli)])


def test_in_a_cluster_a_bad_share_is_a_warning_and_a_whole_card():
    cluster = load([gpu_node("n", 1), sharing("p", -3), sharing("q", 1)])
    with pytest.warns(vsched.InputWarning, match="default/p"):
        engine = Engine.of(cluster, profiles(enabling("SharedGpus")), nominate=True)
    assert run(engine, cluster.pending).placements["node"].to_list() == ["n", None]


def test_a_node_with_too_many_cards_is_refused():
    with pytest.raises(
        vsched.InputError, match=r"node n: has more than 16 of nvidia.com/gpu; raise maxCards"
    ):
        schedule([gpu_node("n", 17)])


def test_profiles_cannot_share_cards_out_in_different_ways():
    both = [
        enabling("SharedGpus", policy=name)["profiles"][0] | {"schedulerName": name}
        for name in ("FGD", "Random")
    ]
    with pytest.raises(vsched.ConfigError, match="same plugin and args"):
        vsched.load_config({"profiles": both})


def test_the_experiment_asks_for_130_percent_and_tells_a_miss(tmp_path, capsys):
    nodes = pl.DataFrame({"sn": ["a", "b"], "cpu_milli": 64000, "memory_mib": 9999, "gpu": 5})
    pods = pl.DataFrame({"cpu_milli": [1], "memory_mib": 1, "num_gpu": 1, "gpu_milli": 600, "gpu_spec": ""})
    assert len(experiment.workload(nodes, pods, 0).pending) == 13000 // 600
    nodes.write_csv(tmp_path / "n.csv")
    pods.write_csv(tmp_path / "p.csv")
    assert experiment.main([str(tmp_path / "n.csv"), str(tmp_path / "p.csv"), "--seeds", "1"]) == 1
    assert "| FGD | 95.39 | 60.00 |" in capsys.readouterr().out
