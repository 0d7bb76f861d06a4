"""What filters and scores see, and how often they are asked."""

import numpy as np
import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster
from tests.engine.builders import load, node, pod, profiles, run
from tests.framework.helpers import hosts, schedule
from vsched.engine.engine import Engine
from vsched.framework import Plugin, compiled
from vsched.loading import snapshot

NODES = [node("b", labels={"pool": "spot"}), node("a"), node("c", "8")]


class ByApp(Plugin):
    """Filters and scores by a pod's labels alone, and notes each app that it is asked about."""

    reads = ("labels",)
    reason = "node(s) were not for this app"

    def __init__(self):
        self.asked = []

    def filter(self, pod, nodes):
        self.asked.append(pod.labels.get("app"))
        return (np.arange(len(nodes)) + len(pod.labels.get("app", ""))) % 3 > 0

    def score(self, pod, nodes):
        return (np.arange(len(nodes)) * 37 + len(pod.labels)) % 101


class Packs(Plugin):
    """Prefers the nodes with the most pods, which changes with each placement."""

    weight = 3

    def score(self, pod, nodes):
        return nodes.requested("pods") ** 2

    def normalize_score(self, pod, scores):
        return 100 * scores // max(scores.max(), 1)


class Kernels(Plugin):
    """Caps a node's pods in compiled code. A pod of 777m makes it raise, and one of 778m score too high."""

    weight = 5
    reason = "node(s) had enough pods"

    def node_values(self, nodes):
        return np.arange(len(nodes)) % 3 + 1

    @compiled
    def filter_kernel(requests, allocatable, free, values, out):
        for i in range(len(out)):
            out[i] = allocatable[3, i] - free[3, i] < 2 * values[0, i]

    @compiled
    def score_kernel(requests, allocatable, free, values, out):
        if requests[0] == 777:
            raise ValueError
        for i in range(len(out)):
            out[i] = 101 if requests[0] == 778 else 30 * values[0, i]


class KernelsInNumPy(Plugin):
    """Does what `Kernels` does, in Python."""

    weight = Kernels.weight
    reason = Kernels.reason

    def filter(self, pod, nodes):
        return nodes.requested("pods") < 2 * (np.arange(len(nodes)) % 3 + 1)

    def score(self, pod, nodes):
        return 30 * (np.arange(len(nodes)) % 3 + 1)


def test_a_static_plugin_is_asked_once_for_each_kind_of_pod():
    plugin = ByApp()
    pods = [pod(f"{app}-{index}", f"{index + 1}m", "1Mi") for index in range(20) for app in ("x", "yy")]
    found = hosts([*NODES, *pods], plugin)
    assert plugin.asked == ["x", "yy"]
    assert {host for name, host in found.items() if name[0] == "x"} <= {"a", "b"}
    assert {host for name, host in found.items() if name[0] == "y"} <= {"a", "c"}


def test_a_filters_reason_is_counted_after_the_built_in_ones():
    message = schedule([*NODES, pod("x", "6")], ByApp())["x"]["message"]
    assert message.startswith("0/3 nodes are available: 1 node(s) were not for this app, 2 Insufficient cpu.")


@pytest.mark.parametrize(
    ("read", "problem"),
    [
        (lambda pod, nodes: pod.priority, "it reads pod.priority, which is not in its `reads`"),
        (lambda pod, nodes: nodes.requested("cpu"), "it reads nodes.requested, which changes"),
        (lambda pod, nodes: nodes.allocatable("cpu").fill(0), "read-only"),
    ],
)
def test_a_static_plugin_is_held_to_what_it_declares(read, problem):
    plugin = type("Nosy", (Plugin,), {"reads": ("labels",), "filter": staticmethod(read)})
    assert problem in schedule([*NODES, pod("p")], plugin)["p"]["message"]


def test_a_changing_plugin_sees_earlier_placements():
    assert set(hosts([*NODES, pod("p"), pod("q"), pod("r")], Packs()).values()) == {"c"}


def test_the_largest_weights_do_not_overflow():
    def prefers(name, scores):
        fields = {"reads": (), "weight": 2**31 - 1, "score": lambda *_: scores}
        return type(name, (Plugin,), fields)

    assert hosts([*NODES, pod("p")], prefers("A", [100, 99, 0]), prefers("B", [98, 100, 100])) == {"p": "b"}


def test_compiled_functions_decide_as_their_numpy_equivalents():
    objects = [*NODES, *(pod(f"p{index}", "10m", "1Mi") for index in range(13))]
    rows = schedule(objects, Kernels())
    assert rows == schedule(objects, KernelsInNumPy())
    assert [row["node"] for row in rows.values()] == [*"ccccccbbbbaa", None]
    assert "3 node(s) had enough pods" in rows["p12"]["message"]


@pytest.mark.parametrize("cpu", ["777m", "778m"])
def test_a_kernel_that_raises_or_scores_too_high_fails_that_pod(cpu):
    rows = schedule([*NODES, pod("bad", cpu), pod("p")], Kernels())
    assert rows["bad"]["message"].startswith('running Score plugin "Kernels": its kernel raised')
    assert rows["p"]["node"] == "c"


def test_a_kernel_that_does_not_compile_stops_the_run():
    class Untyped(Plugin):
        @compiled
        def score_kernel(requests, allocatable, free, values, out):
            out[0] = requests.absent

    with pytest.raises(vsched.ConfigError, match='Score plugin "Untyped": TypingError'):
        hosts([*NODES, pod("p")], Untyped())


class Heavy(Plugin):
    """Gives weighted scores that fit the engine's bounds for some kinds of pod, and not for others."""

    reads = ("requests",)
    weight = 10_000

    def score(self, pod, nodes):
        return 50 + np.arange(len(nodes)) % (pod.requests["cpu"] // 50 % 6 + 1)


@pytest.mark.parametrize(
    "plugins", [(ByApp,), (Packs,), (Kernels,), (ByApp, Packs, Kernels), (Heavy, Kernels)]
)
@pytest.mark.parametrize(("seed", "nodes"), [(1, 12), (2, 40), (3, 150)])
def test_shortcuts_equal_the_plain_scan(plugins, seed, nodes):
    objects, config = random_cluster(seed, nodes=nodes, pods=300, features=FEATURES)
    cluster = load(objects)
    config = profiles(config).with_plugins(*plugins)
    plain, quick = (
        run(Engine.of(cluster, config, plain=each), cluster.pending).placements for each in (True, False)
    )
    assert plain["node"].count() > 0
    assert quick.to_dicts() == plain.to_dicts()


def test_explain_shows_a_plugins_reason_and_scores():
    cluster = load([*NODES, pod("x")])
    config = profiles(None).with_plugins(ByApp())
    found = vsched.explain(cluster, "default/x", config)
    rows = {row["node"]: row for row in found.nodes.to_dicts()}
    assert [each["reason"] for each in rows["c"]["failures"]] == [ByApp.reason]
    assert rows["b"]["total"] - rows["a"]["total"] == 37
    assert found.best == (found.node,) == ("b",)


def test_explain_gives_each_plugins_weighted_score_by_name():
    config = profiles(None).with_plugins(ByApp(), Packs(), Kernels())
    found = vsched.explain(load([*NODES, pod("old", "1m", on="b"), pod("x")]), "default/x", config)
    scores = found.nodes.filter("feasible").select("ByApp", "Packs", "Kernels")
    assert scores.rows() == [(1, 0, 5 * 30), (38, 3 * 100, 5 * 60)]
    assert found.best == (found.node,) == ("b",)


def test_explain_gives_the_message_of_a_plugin_that_raises():
    config = profiles(None).with_plugins(type("Odd", (Plugin,), {"filter": lambda *_: 1 / 0}))
    found = vsched.explain(load([*NODES, pod("p")]), "default/p", config)
    assert found.message.startswith('running Filter plugin "Odd": ZeroDivisionError')


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job"])
def test_a_workloads_pod_has_its_templates_annotations_and_spec(kind):
    class Pins(Plugin):
        reads = ("annotations", "manifest")

        def filter(self, pod, nodes):
            assert pod.manifest["spec"]["containers"][0]["args"] == ["-v"]
            return nodes.names == pod.annotations["example.com/node"]

    template = pod("w", metadata={"annotations": {"example.com/node": "b"}}, container={"args": ["-v"]})
    del template["metadata"]["name"]
    spec = {"template": {"metadata": template["metadata"], "spec": template["spec"]}}
    spec |= {} if kind == "Job" else {"selector": {"matchLabels": {"app": "w"}}}
    version = "batch/v1" if kind == "Job" else "apps/v1"
    workload = {"apiVersion": version, "kind": kind, "metadata": {"name": "w"}, "spec": spec}
    assert list(hosts([*NODES, workload], Pins()).values()) == ["b"]


def test_a_snapshot_shows_whole_objects_as_the_dump_does(tmp_path):
    owner = {"apiVersion": "example.com/v1", "kind": "Thing", "name": "t", "controller": True, "extra": 1}
    objects = [node("a"), pod("p"), pod("q"), pod("")]
    seen = []
    for number, each in enumerate(objects):
        each["metadata"] |= {
            "annotations": {"n": str(number)},
            "ownerReferences": [owner],
            "generateName": "g",
        }
    (tmp_path / "c.parquet").write_bytes(snapshot([objects], "default", False)[0])

    class Reads(Plugin):
        def filter(self, pod, nodes):
            seen.append((pod.annotations["n"], dict(pod.owner), pod.manifest, dict(nodes.objects("Node"))))
            return nodes.annotation("n") == "0"

    for source in (objects, tmp_path / "c.parquet"):
        assert (
            vsched.schedule(vsched.load(source), plugins=[Reads()]).placements["node"].to_list() == ["a"] * 3
        )
    assert [each[0] for each in seen] == ["1", "2", "3"] * 2
    assert seen[:3] == seen[3:]
