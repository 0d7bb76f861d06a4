"""Every question leaves the caller's cluster as it was, and needs no pickle to do so."""

import dataclasses
import pickle

import cloudpickle
import polars as pl
import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import (
    bound,
    budget,
    claim_spec,
    deployment,
    owned,
    storage_class,
    volume,
    workload,
    zoned,
)
from vsched.cluster.saving.resulting import ResultingCluster
from vsched.framework import Plugin
from vsched.objects.kinds import KINDS

SCRATCH = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}]
JOB_POD = {"apiVersion": "v1", "kind": "Pod", "name": "job-0", "controller": True}
DRIVERS = {"drivers": [{"name": "disk.example.com", "nodeID": "n1", "allocatable": {"count": 8}}]}
# Something for each way in which a question adds to its copy of the cluster, or rewrites it.
OBJECTS = [
    zoned("n1", "a", "8", "32Gi"),
    zoned("n2", "b", "4", "32Gi"),
    zoned("n3", "b", "4", "32Gi"),
    {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": "n1"}, "spec": DRIVERS},
    storage_class(),
    volume("spare", "n3"),
    *bound("job-0-tmp", "n1", ownerReferences=[JOB_POD]),
    owned("job-0", on="n1", volumes=SCRATCH, started=5),
    owned("agent-0", "100m", kind="DaemonSet", on="n1"),
    owned("low-0", "3", on="n2", started=1),
    workload("DaemonSet", "logs", "100m"),
    deployment("web", 3),
    budget("web", {"matchLabels": {"app": "web"}}, maxUnavailable=1),
    pod("urgent", "3", priority=9, nodeSelector={"kubernetes.io/hostname": "n2"}),
    owned("nominee-0", status={"nominatedNodeName": "n1"}),
    pod("big", "7500m"),
]
RELEASE = [
    {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "api"},
        "spec": {"selector": {"app": "api"}},
    },
    deployment("api", 1, "100m"),
    pod("scratch", "100m", volumes=SCRATCH),
]
QUESTIONS = {
    "schedule": lambda cluster, config: vsched.schedule(cluster, config),
    "explain": lambda cluster, config: vsched.explain(cluster, "default/big", config),
    "capacity": lambda cluster, config: vsched.capacity(cluster, config, pod=RELEASE, exclude_nodes="n2"),
    "drain": lambda cluster, config: vsched.drain(cluster, config, nodes="n1"),
    "drain_each": lambda cluster, config: vsched.drain_each(cluster, config, threads=1),
    "drain_each on threads": lambda cluster, config: vsched.drain_each(cluster, config, threads=2),
    "size": lambda cluster, config: vsched.size(cluster, config, like="n1", threads=1),
    "size on threads": lambda cluster, config: vsched.size(
        cluster, config, like="n1", types=node("m", "16"), threads=2
    ),
    "compare": lambda cluster, config: vsched.compare(cluster, config, seeds=[1, 2], threads=1),
    "compare on threads": lambda cluster, config: vsched.compare(cluster, config, seeds=[1, 2], threads=2),
}


class ReadsManifests(Plugin):
    """Makes a question read the manifests of nodes and pods, and passes every node."""

    def filter(self, pod, nodes):
        return nodes.annotation("closed") != pod.annotations.get("avoid", "yes")


def contents(cluster):
    """Return all that a cluster holds of its objects, as values that can be compared."""
    catalog, store = cluster.catalog, cluster.packer.store
    tables = ("pods", "nodes", "claims", "volumes", "budgets", "pod_volumes")
    lists = ("pod_namespaces", "pod_names", "pod_uids", "pod_eviction_infos", "claim_names", "volume_names")
    return {
        "ids": [each.tobytes() for each in (cluster.nodes, cluster.placed, cluster.pending)],
        "tables": {name: getattr(catalog, name).array.tobytes() for name in tables},
        "lists": {name: list(getattr(catalog, name)) for name in lists},
        # As text, since each load decodes into classes of its own.
        "objects": {name: repr(store[kind.type]) for name, kind in KINDS.items()},
        "manifests": {name: store.manifests.all(name) for name in KINDS},
    }


def comparable(answer):
    """Return an answer as plain values, without the seconds that it took."""
    if isinstance(answer, vsched.Result):
        return comparable({name: getattr(answer, name) for name in ("summary", "placements", "utilisation")})
    if dataclasses.is_dataclass(answer):
        return comparable({name: value for name, value in vars(answer).items() if name != "seconds"})
    if isinstance(answer, ResultingCluster):
        return None  # it is made only on demand, from the rest of the answer
    if isinstance(answer, dict):
        return {name: comparable(value) for name, value in answer.items()}
    return answer.to_dicts() if isinstance(answer, pl.DataFrame) else answer


@pytest.fixture(params=["default", "with a plugin"])
def config(request):
    return None if request.param == "default" else vsched.load_config({}).with_plugins(ReadsManifests)


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_question_changes_nothing_and_gives_the_same_answer_twice(question, config):
    # Reading the manifests decodes them, so the cluster under test is read only afterwards.
    expected = contents(load(OBJECTS))
    cluster = load(OBJECTS)
    first = QUESTIONS[question](cluster, config)
    assert contents(cluster) == expected
    second = QUESTIONS[question](cluster, config)
    assert contents(cluster) == expected
    assert comparable(second) == comparable(first)


def test_no_question_changes_the_answer_to_another(config):
    cluster = load(OBJECTS)
    for ask in [*QUESTIONS.values(), QUESTIONS["schedule"]]:
        assert comparable(ask(cluster, config)) == comparable(ask(load(OBJECTS), config))


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_question_in_this_process_pickles_nothing(question, config, monkeypatch):
    def refuse(*args, **options):
        raise AssertionError("something was pickled")

    cluster = load(OBJECTS)
    QUESTIONS[question](cluster, config)  # loads the kernels, which is not what is tested
    monkeypatch.setattr(vsched.Cluster, "__reduce_ex__", refuse)
    for module, name in ((pickle, "dumps"), (pickle, "loads"), (cloudpickle, "dumps")):
        monkeypatch.setattr(module, name, refuse)
    QUESTIONS[question](cluster, config)
