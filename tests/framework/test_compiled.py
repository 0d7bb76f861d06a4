"""What a CompiledPlugin sees and keeps, and how its mistakes are reported."""

import random

import numpy as np
import polars as pl
import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster
from tests.engine.builders import load, node, pod, profiles, run
from tests.engine.job_builders import job, template, volcano_job
from tests.framework.helpers import hosts
from vsched.engine.batch import Batch
from vsched.engine.engine import Engine
from vsched.framework import CompiledPlugin, Plugin, compiled
from vsched.loading import snapshot

GPU = "nvidia.com/gpu"


class Diary(CompiledPlugin):
    """Keeps what no `remove_pod` could take back. A pod needs a node whose `heat` is at least its `needs`."""

    resources = (GPU, "cpu")

    def pod_fields(self, pods):
        return {
            "needs": pods.number("needs", default=0),
            "gives": pods.number("gives", default=0),
            "seat": -1,
        }

    def node_fields(self, nodes):
        return {"heat": nodes.number("heat", default=0), "came": 0, "went": 0}

    @compiled
    def filter_node(pod, node, shared):
        return node.heat >= pod.needs

    @compiled
    def score_node(pod, node, shared):
        return (7 * node.came + 3 * node.went + node.free[0]) % 101

    @compiled
    def add_pod(pod, node, shared):
        if pod.seat < 0:
            pod.seat = node.came
        node.came += 1
        node.heat += pod.gives

    @compiled
    def remove_pod(pod, node, shared):
        node.went += 1
        node.heat -= pod.gives


def engine_of(objects, **options):
    cluster = load(objects)
    return cluster, Engine.of(cluster, profiles(None).with_plugins(Diary()), **options)


def words(engine):
    own = engine.state.compiled
    return own.nodes.tolist(), own.pods.tolist()


def seats(engine):
    return engine.state.compiled.pods[: engine.catalog.pods.count, -1].tolist()


def annotated(name, **values):
    return pod(name, metadata={"annotations": {key: str(value) for key, value in values.items()}})


def test_it_hears_of_running_pods_placements_and_victims_and_has_any_resource():
    one_gpu = {"resources": {"requests": {"cpu": "2"}, "limits": {GPU: "1"}}}
    pods = [pod("old", "3", on="n"), pod("new", container=one_gpu, priority=1)]
    result = vsched.schedule(load([node("n", resources={GPU: "4"}), *pods]), plugins=[Diary()])
    records = result.records("Diary")
    assert records.nodes.rows() == [("n", [3, 2000], [4, 4000], 0.0, 2, 1)]
    assert records.pods.rows() == [("default", "new", "n", [1, 2000], 0.0, 0.0, 1)]


def test_a_batch_has_no_way_to_call_python():
    cluster, engine = engine_of([node("n"), pod("p")])
    assert Batch(engine, cluster.pending)._runtime is None
    assert engine.state.profiles.profiles["callbacks"].tolist() == [0]


def test_a_pod_that_is_put_back_has_its_record_and_one_that_is_scheduled_again_has_not():
    cluster, engine = engine_of([node("n"), pod("a", on="n"), pod("b", on="n")])
    first = cluster.placed[:1]
    engine.remove_pods(first)
    engine.place(first, engine.slots_named(["n"]))
    assert seats(engine) == [0, 1]
    engine.remove_pods(first)
    run(engine, first)
    assert seats(engine) == [3, 1]


def test_a_placement_can_help_a_pod_that_has_failed():
    assert hosts([node("n"), annotated("cold", needs=1), annotated("warm", gives=1)], Diary())["cold"] == "n"


def test_pods_that_differ_only_in_an_extra_column_are_not_alike():
    nodes = pl.DataFrame({"name": ["a", "b"], "cpu": 4, "memory": "8Gi", "Heat": [None, 2.5]})
    pods = pl.DataFrame({"name": list("pqrs"), "cpu": 1, "needs": ["3", " 2 ", "3", None]})
    cluster = vsched.load(nodes=nodes, pods=pods, plugin_columns=["heat", "needs"])
    assert vsched.schedule(cluster, plugins=[Diary()]).placements["node"].to_list()[:3] == [None, "b", None]


def test_an_annotation_counts_before_a_label():
    labelled = {"labels": {"needs": "5"}}
    pods = [pod("p", metadata=labelled), pod("q", metadata=labelled | {"annotations": {"needs": "2"}})]
    assert hosts([node("n", labels={"heat": "3"}), *pods], Diary()) == {"p": None, "q": "n"}


def test_a_saved_cluster_keeps_the_extra_columns():
    nodes = pl.DataFrame({"name": ["n"], "cpu": 4, "memory": "8Gi", "heat": 2})
    pods = pl.DataFrame({"name": ["p"], "cpu": 1, "Gives": 0.5})
    after = vsched.schedule(vsched.load(nodes=nodes, pods=pods, plugin_columns=["heat", "gives"])).cluster
    assert vsched.schedule(after, plugins=[Diary()]).records("Diary").nodes["heat"].to_list() == [2.5]


def test_a_snapshot_keeps_the_extra_columns(tmp_path):
    (tmp_path / "nodes.csv").write_text("name,cpu,memory,Heat\nn,4,8Gi,2\n")
    (tmp_path / "pods.csv").write_text("name;cpu;gives\np;1;0,5\nq;1;\n")
    with pytest.warns(vsched.InputWarning, match="not read"):
        (tmp_path / "both").write_bytes(snapshot([tmp_path, [pod("r")]], "default", False)[0])
    result = vsched.schedule(vsched.load(tmp_path / "both"), plugins=[Diary()])
    assert result.records("Diary").nodes["heat", "came"].rows() == [(2.5, 3)]


def test_the_pods_and_nodes_that_questions_make_have_annotations_and_columns():
    config = profiles(None).with_plugins(Diary())
    nodes = pl.DataFrame({"name": ["n"], "cpu": 4, "memory": "8Gi", "heat": 2})
    too_cold, fine = (job("j", 6, annotations={"needs": needs}) for needs in "32")
    empty = load([], nodes=nodes)
    assert [vsched.capacity(empty, config, pod=each).copies for each in (too_cold, fine)] == [0, 4]
    assert vsched.size(load([fine], nodes=nodes), config, like="n").unplaced.is_empty()
    assert vsched.rollout(empty, config, release=deployment(needs="3")).summary.scheduled == 0
    assert vsched.rollout(empty, config, release=deployment(needs="2")).summary.scheduled == 1


def deployment(**annotations):
    pods = template(annotations=annotations, restartPolicy="Always")
    pods["metadata"]["labels"] = {"app": "d"}
    spec = {"selector": {"matchLabels": {"app": "d"}}, "template": pods}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d"}, "spec": spec}


def test_each_role_of_a_job_has_its_own_annotations():
    roles = volcano_job("v", 2, ps=(1, 1, 1), worker=(1, 1, 1))
    for task, gives in zip(roles["spec"]["tasks"], "12", strict=True):
        task["template"] = template(annotations={"gives": gives})
    pods = vsched.schedule(load([node("n"), roles]), plugins=[Diary()]).records("Diary").pods
    assert pods["name", "gives"].rows() == [("v-ps-0", 1), ("v-worker-0", 2)]


def test_it_works_beside_a_plugin_in_python():
    class Avoid(Plugin):
        def filter(self, pod, nodes):
            return nodes.names != "c"

        def score(self, pod, nodes):
            return 1 * (nodes.names == "a")

    gpus = {"a": "0", "b": "50", "c": "90"}
    nodes = [node(name, resources={GPU: count}) for name, count in gpus.items()]
    assert hosts([*nodes, pod("p")], Avoid(), Diary()) == {"p": "b"}


def test_explain_has_its_scores():
    cluster = load([node("a", resources={GPU: "9"}), node("b"), pod("p")])
    found = vsched.explain(cluster, "p", profiles(None).with_plugins(Diary()))
    assert found.nodes["Diary"].to_list() == [9, 0]


def random_objects(seed):
    objects, config = random_cluster(seed, nodes=15, pods=200, features=FEATURES)
    dice = random.Random(seed)
    for each in objects:
        if each["kind"] == "Pod":
            values = {"needs": dice.choice("0001"), "gives": dice.choice(("0", "0.3", "0.6"))}
            each["metadata"].setdefault("annotations", {}).update(values)
    return load(objects), profiles(config).with_plugins(Diary())


@pytest.mark.parametrize("seed", range(4))
def test_the_shortcuts_decide_as_the_plain_scan(seed):
    cluster, config = random_objects(seed)
    plain, quick = (Engine.of(cluster, config, plain=each) for each in (True, False))
    rows = run(plain, cluster.pending).placements.to_dicts()
    assert run(quick, cluster.pending).placements.to_dicts() == rows
    assert words(plain) == words(quick)


@pytest.mark.parametrize("seed", range(2))
def test_undo_restores_every_record(seed):
    cluster, config = random_objects(seed)
    cluster = cluster.copy()
    engine = Engine.of(cluster, config)
    before, mark = words(engine), engine.mark()
    first = run(engine, cluster.pending).placements.to_dicts()
    engine.terminate(cluster.placed[engine.node_of(cluster.placed) >= 0][:5])
    engine.remove_nodes(np.arange(3, dtype=np.int32))
    engine.refresh()
    assert words(engine) != before
    engine.undo(mark)
    assert words(engine) == before
    assert run(engine, cluster.pending).placements.to_dicts() == first


def test_a_node_that_changes_starts_anew_with_its_pods():
    cluster, engine = engine_of([node("n"), annotated("p", gives=1)])
    run(engine, cluster.pending)
    before, mark = words(engine), engine.mark()
    bigger = load([node("n", "8")]).packer.store[vsched.objects.node.Node]
    engine.set_nodes(np.array(cluster.packer.nodes(bigger), np.int32))
    engine.refresh()
    assert engine.state.compiled.nodes[0, 1:5].tolist() == [0, 7000, 0, 8000]
    engine.undo(mark)
    assert words(engine) == before


def plugin(**members):
    return type("Mine", (CompiledPlugin,), {"filter_node": Diary.filter_node} | members)()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (
            {"resources": ("cpu",)},
            "an unknown field 'heat'; pod has requests; node has free, allocatable; shared",
        ),
        (
            {"filter_node": compiled(lambda pod, node, shared: pod + 1)},
            r"add\(record, .*compiled.py, line \d+\)$",
        ),
        ({"filter_node": lambda pod, node, shared: 1}, "filter_node must be marked @compiled"),
        ({"filter_node": compiled(lambda self, pod, node, shared: 1)}, r"must take \(pod, node, shared\)"),
        ({"filter_node": compiled(lambda pod, node, shared: None)}, "must return a number"),
        ({"filter": lambda self, pod, nodes: []}, "cannot have filter"),
        ({"resources": "cpu"}, "resources must be a tuple of names"),
        ({"managed_resources": ("cpu",)}, "cannot manage cpu"),
        (
            {"pod_fields": lambda self, pods: {"x": [1, 2]}},
            "pod_fields: the field x has 2 items, and needs 1",
        ),
        ({"pod_fields": lambda self, pods: {"x": pods.namespaces}}, "the field x must be numbers"),
        ({"node_fields": lambda self, nodes: {}["x"]}, "node_fields: KeyError: 'x'"),
    ],
)
def test_a_mistake_is_a_configuration_error(members, message):
    with pytest.raises(vsched.ConfigError, match=f"^plugin Mine: .*{message}"):
        hosts([node("n"), pod("p")], plugin(**members))


class Faulty(CompiledPlugin):
    resources = ("cpu",)

    def pod_fields(self, pods):
        return {"score": pods.priorities, "index": pods.number("index", default=0).astype(int)}

    @compiled
    def score_node(pod, node, shared):
        return pod.score

    @compiled
    def add_pod(pod, node, shared):
        node.free[pod.index] += 0


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (pod("p", priority=101), "score_node gave a score that is not from 0 to 100"),
        (annotated("p", index=1), "add_pod raised an exception, or indexed out of bounds"),
        (pod("p", on="a", metadata={"labels": {"index": "1"}}), "add_pod raised"),
    ],
)
def test_a_kernel_that_fails_ends_the_run(faulty, message):
    with pytest.raises(vsched.ConfigError, match=f"plugin Faulty: {message}.* for pod default/p on node a"):
        hosts([node("a"), node("b"), faulty], Faulty())


def test_a_number_without_a_default_must_be_there():
    with pytest.raises(vsched.InputError, match="plugin Mine: node n: has no heat"):
        hosts([node("n")], plugin(node_fields=lambda self, nodes: {"heat": nodes.number("heat")}))
