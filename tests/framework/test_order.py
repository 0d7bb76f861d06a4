"""A plugin that is not built in has its own place among those that are, and in preemption."""

import random

import numpy as np
import pytest

import vsched
from tests.engine.builders import load, node, pod, profiles, run
from tests.framework.helpers import hosts, schedule
from vsched.engine.engine import Engine
from vsched.framework import Plugin, Skip, Unschedulable, compiled

NODES = [node("a"), node("b")]


def listing(point, *names, plugins):
    """Return a configuration with exactly these plugins at one point, and `plugins` as usual elsewhere."""
    own = {point: {"disabled": [{"name": "*"}], "enabled": [{"name": name} for name in names]}}
    own["multiPoint"] = {"enabled": [{"name": each.name} for each in plugins]}
    return vsched.load_config({"profiles": [{"plugins": own}]}, plugins=plugins)


def rows(objects, config):
    return {row["name"]: row for row in vsched.schedule(load(objects), config).placements.to_dicts()}


def refusing(name, passing, reads):
    """Return a filter plugin that always gives the answer `passing`."""
    fields = {"reads": reads, "reason": f"refused by {name}", "filter": lambda *_: np.array(passing)}
    return type(name, (Plugin,), fields)


@pytest.mark.parametrize("reads", [(), None])
def test_filters_run_before_and_after_a_built_in_one_as_listed(reads):
    early, late = refusing("Early", [False, True, True], reads), refusing("Late", [False] * 3, reads)
    config = listing("filter", "Early", "NodeResourcesFit", "Late", plugins=[early, late])
    objects = [*NODES, node("c", "8"), pod("p", "6")]
    message = "0/3 nodes are available: 1 Insufficient cpu, 1 refused by Early, 1 refused by Late."
    assert rows(objects, config)["p"]["message"].startswith(message)
    failures = vsched.explain(load(objects), "default/p", config).nodes["failures"][0]
    assert [each["plugin"] for each in failures] == ["Early", "NodeResourcesFit", "Late"]


def test_a_built_in_pre_filter_stops_those_after_it_and_every_filter():
    log = []

    def logging(name):
        return type(
            name,
            (Plugin,),
            {"pre_filter": lambda *_: log.append(name), "filter": lambda *_: log.append("filter")},
        )

    names = ("Early", "NodePorts", "NodeResourcesFit", "VolumeBinding", "VolumeRestrictions")
    plugins = [logging("Early"), logging("Late")]
    config = listing(
        "preFilter",
        *names,
        "PodTopologySpread",
        "InterPodAffinity",
        "DynamicResources",
        "Late",
        plugins=plugins,
    )
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}]
    assert '"absent" not found' in rows([*NODES, pod("p", volumes=volumes)], config)["p"]["message"]
    assert set(log) == {"Early"}


class Makes(Plugin):
    """Keeps node b shut until a pod has failed."""

    def __init__(self):
        self.open = False

    def filter(self, pod, nodes):
        return np.array([True, self.open])

    def post_filter(self, pod, nodes):
        self.open = True
        return "b"


@pytest.mark.parametrize(
    ("order", "host", "victims"),
    [(("Makes", "DefaultPreemption"), "b", []), (("DefaultPreemption", "Makes"), "a", ["default/low"])],
)
def test_post_filter_runs_before_or_after_preemption_as_listed(order, host, victims):
    objects = [*NODES, pod("low", "4", on="a"), pod("high", priority=5)]
    row = rows(objects, listing("postFilter", *order, plugins=[Makes]))["high"]
    assert (row["node"], row["victims"]) == (host, victims)


def test_preemption_follows_a_post_filter_that_names_no_node():
    asked = []
    passes = type("Passes", (Plugin,), {"post_filter": lambda _, pod, nodes: asked.append(pod.name)})
    config = listing("postFilter", "Passes", "DefaultPreemption", plugins=[passes])
    row = rows([node("a"), pod("low", "4", on="a"), pod("high", priority=5)], config)["high"]
    assert (asked, row["victims"]) == (["high"], ["default/low"])


class FitByUsage(Plugin):
    def filter(self, pod, nodes):
        return nodes.requested("cpu") + pod.requests["cpu"] <= nodes.allocatable("cpu")


class FitByPods(Plugin):
    def filter(self, pod, nodes):
        free = nodes.allocatable("cpu").copy()
        for other, index in nodes.pods(nodes.asked):
            free[index] -= other.requests["cpu"]
        return pod.requests["cpu"] <= free


class FitCompiled(Plugin):
    @compiled
    def filter_kernel(requests, allocatable, free, values, out):
        for i in range(len(out)):
            out[i] = requests[0] <= free[0, i]


def crowded(seed):
    """Return a cluster in which only CPU runs short, and some pending pods have a nomination."""
    dice = random.Random(seed)
    names = [f"n{index}" for index in range(8)]

    def one(name, **fields):
        return pod(name, f"{dice.randint(1, 8) * 250}m", "1Mi", priority=dice.randint(0, 4), **fields)

    running = [one(f"r-{index}", on=names[index % 8], started=index) for index in range(24)]
    nominations = [{"nominatedNodeName": dice.choice(names)} if index % 7 == 0 else {} for index in range(30)]
    return [
        *map(node, names),
        *running,
        *(one(f"p-{at}", status=each) for at, each in enumerate(nominations)),
    ]


@pytest.mark.parametrize("plugin", [FitByUsage, FitByPods, FitCompiled])
@pytest.mark.parametrize("nominate", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_filter_that_does_the_work_of_a_built_in_one_preempts_as_that_does(plugin, nominate, seed):
    cluster = load(crowded(seed))
    unfit = {"profiles": [{"plugins": {"filter": {"disabled": [{"name": "NodeResourcesFit"}]}}}]}
    expected, found = (
        run(Engine.of(cluster, config, nominate=nominate), cluster.pending).placements.drop("message")
        for config in (profiles(None), profiles(unfit).with_plugins(plugin))
    )
    assert expected["victims"].list.len().sum() > 2
    assert found.to_dicts() == expected.to_dicts()


def test_nobody_is_evicted_from_a_node_that_a_filter_would_then_refuse():
    class Sociable(Plugin):
        def filter(self, pod, nodes):
            return nodes.requested("pods") > 0

    row = schedule([node("a"), pod("low", "4", on="a"), pod("high", priority=5)], Sociable())["high"]
    assert (row["node"], row["victims"]) == (None, [])
    assert row["message"].endswith("available: 1 node(s) didn't satisfy plugin(s) [Sociable].")


def test_preemption_moves_on_from_a_node_that_a_filter_would_then_refuse():
    class Sociable(Plugin):
        def filter(self, pod, nodes):
            return nodes.requested("pods") > 0

    running = [
        pod("cheap", "4", on="a"),
        pod("dear", "3", on="b", priority=1),
        pod("stays", on="b", priority=9),
    ]
    row = schedule([*NODES, *running, pod("high", "2", priority=5)], Sociable())["high"]
    assert (row["node"], row["victims"]) == ("b", ["default/dear"])


def test_a_filter_that_does_not_look_at_what_nodes_hold_is_not_asked_again():
    asked = []

    class Closed(Plugin):
        def filter(self, pod, nodes):
            asked.append(pod.name)
            return np.zeros(len(nodes), bool)

    row = schedule([node("a"), pod("low", on="a"), pod("high", priority=5)], Closed())["high"]
    assert row["message"].endswith("1 Preemption is not helpful for scheduling.")
    assert asked == ["high"]


def test_a_filter_that_raises_in_a_dry_run_evicts_nobody():
    class Divides(Plugin):
        def filter(self, pod, nodes):
            return np.full(len(nodes), 1 // int(nodes.requested("pods")[0]) >= 0)

    objects = [node("a"), pod("low", "3", on="a"), pod("high", "2", priority=5), pod("p", "1"), pod("q", "1")]
    found = schedule(objects, Divides())
    assert found["high"]["message"].startswith('running Filter plugin "Divides": ZeroDivisionError')
    assert [(row["node"], row["victims"]) for row in found.values()] == [(None, []), ("a", []), (None, [])]


def test_a_static_score_counts_only_on_feasible_nodes():
    class Priced(Plugin):
        reads = ()

        def score(self, pod, nodes):
            return [np.nan, 0, 100]

    objects = [node("a", "2"), node("b"), node("c"), pod("large", "3"), pod("small", "1")]
    found = schedule(objects, Priced())
    assert found["large"]["node"] == "c"
    assert "it gave the score nan" in found["small"]["message"]


def test_a_static_score_is_not_asked_for_a_pod_that_fits_nowhere():
    plugin = type("Broken", (Plugin,), {"reads": (), "score": lambda *_: 1 / 0})
    assert "2 Insufficient cpu" in schedule([*NODES, pod("p", "9")], plugin)["p"]["message"]


def test_pre_filter_can_skip_a_compiled_filter():
    class Closed(Plugin):
        def pre_filter(self, pod, nodes):
            if pod.name == "excused":
                raise Skip

        @compiled
        def filter_kernel(requests, allocatable, free, values, out):
            pass

    assert hosts([*NODES, pod("p"), pod("excused")], Closed()) == {"p": None, "excused": "a"}


def test_a_pod_has_the_message_of_its_last_attempt():
    class Once(Plugin):
        def reserve(self, pod, node):
            if pod.name == "first":
                raise Unschedulable("not yet")

    message = schedule([node("a"), pod("first", "3"), pod("second", "3")], Once())["first"]["message"]
    assert "1 Insufficient cpu" in message
