"""Full clusters, and backlogs of higher priority."""

from collections.abc import Iterator, Sequence
from functools import partial
from random import Random

from vsched.synthetic.parts import (
    HOSTNAME,
    REQUIRED,
    budget,
    configuration,
    labelled,
    pod,
    priority_class,
    profile,
    running,
)
from vsched.synthetic.plausible.common import highly_available, racked_node
from vsched.synthetic.standard import app, app_names, backlog
from vsched.synthetic.workload import Object, Workload

_PRIORITIES = {"low": 0, "high": 100, "critical": 1000}
_PODS_PER_NODE = 10
_BATCH = {"tier": "batch"}


def full_cluster(
    rng: Random, nodes: int, *, classes: Sequence[str] = ("low",), budgets: bool = False
) -> Iterator[Object]:
    """Yield nodes of 32 cores that each run ten pods of 3 cores, and the class `high` to displace them.

    The pods are in apps of about 100, each of one of `classes`. A budget allows an app five disruptions.
    """
    yield from (priority_class(name, value) for name, value in _PRIORITIES.items())
    yield from map(racked_node, range(nodes))
    apps = [
        app(f"old-{index}", 3000, 2048, priorityClassName=rng.choice(classes))
        for index in range(max(_PODS_PER_NODE, nodes * _PODS_PER_NODE // 100))
    ]
    if budgets:
        yield from (budget(each.name, 5) for each in apps)
    for host in range(nodes):
        for each in rng.sample(apps, _PODS_PER_NODE):
            replica = labelled(pod(f"{each.name}-{host}", each.name, each.spec), _BATCH)
            yield running(replica, host, rng.randrange(2_000_000))


def _plain(rng: Random, nodes: int, pods: int, millicores: range = range(2000, 5000)) -> Iterator[Object]:
    yield from full_cluster(rng, nodes)
    names = app_names(pods, replicas=20)
    apps = [app(name, rng.choice(millicores), 1024, priorityClassName="high") for name in names]
    yield from backlog(rng, apps, pods)


def _budgets(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from full_cluster(rng, nodes, budgets=True)
    apps = [
        app(name, rng.randrange(2000, 5000), 1024, priorityClassName="high", **highly_available(name))
        for name in app_names(pods, replicas=20)
    ]
    yield from backlog(rng, apps, pods)


def _fails(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield preemptors that need most of a node, where only a quarter of the pods may be evicted."""
    yield from full_cluster(rng, nodes, classes=("low", "critical", "critical", "critical"))
    names = app_names(pods, replicas=4)
    apps = [app(name, rng.randrange(24_000, 30_000), 1024, priorityClassName="high") for name in names]
    yield from backlog(rng, apps, pods)


def _repelled(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield one app whose anti-affinity matches every running pod, so that it must empty a node."""
    yield from full_cluster(rng, nodes)
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": _BATCH}}
    web = app("web", 8000, 1024, priorityClassName="high", affinity={"podAntiAffinity": {REQUIRED: [term]}})
    yield from backlog(rng, [web], pods)


_CANDIDATES = {"minCandidateNodesPercentage": 10, "minCandidateNodesAbsolute": 100}

WORKLOADS = {
    "preempt-plain": Workload("Full nodes; preemptors in apps of 20, each with its own requests", _plain),
    "preempt-two": Workload(
        "As preempt-plain, but a preemptor needs two victims or more",
        partial(_plain, millicores=range(5000, 8000)),
    ),
    "preempt-candidates": Workload(
        "As preempt-plain, with as few candidate nodes as kube-scheduler takes",
        _plain,
        config=configuration(profiles=[profile(DefaultPreemption=_CANDIDATES)]),
    ),
    "preempt-budgets": Workload("As preempt-plain, with budgets, zone spread and anti-affinity", _budgets),
    "preempt-fails": Workload("Full nodes, hardly any with enough pods of lower priority", _fails),
    "preempt-repelled": Workload("Full nodes; preemptors share a node with no running pod", _repelled),
}
