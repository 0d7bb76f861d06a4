"""The workloads that the headline speed figures are measured on."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any, NamedTuple

from vsched.synthetic.parts import HOSTNAME, ZONE, apart, node, pod, pod_spec, priority_class, running, spread
from vsched.synthetic.workload import Object, Workload

_POOL_TAINTS = {
    "general": [],
    "batch": [{"key": "batch", "effect": "NoSchedule"}],
    "spot": [{"key": "spot", "effect": "PreferNoSchedule"}],
}
_PRIORITIES = {"low": 10, "mid": 100, "high": 1000}


class AppTemplate(NamedTuple):
    """The pod spec that an app's replicas share, with its requests as numbers."""

    name: str
    millicores: int
    mebibytes: int
    spec: Object


def app(name: str, millicores: int, mebibytes: int, **fields: Any) -> AppTemplate:
    """Return an app whose pod spec has these requests and further fields."""
    return AppTemplate(name, millicores, mebibytes, pod_spec(name, millicores, mebibytes, **fields))


def app_names(pods: int, replicas: int = 100) -> list[str]:
    """Return the names of enough apps to have about `replicas` pods each."""
    return [f"app-{index}" for index in range(max(1, pods // replicas))]


def fleet(rng: Random, nodes: int) -> Iterator[Object]:
    """Yield nodes of twelve sizes, less what the system reserves, in three zones and three pools."""
    for index in range(nodes):
        cores = rng.choice((16, 32, 64, 96))
        (pool,) = rng.choices(list(_POOL_TAINTS), weights=(6, 2, 2))
        mebibytes = cores * rng.choice((2, 4, 8)) * 1024
        yield node(
            index, cores * 1000 - 110, mebibytes - 1500, labels={"pool": pool}, taints=_POOL_TAINTS[pool]
        )


def backlog(rng: Random, apps: Sequence[AppTemplate], pods: int) -> Iterator[Object]:
    """Yield pending pods, each of an app picked at random."""
    for index in range(pods):
        (chosen,) = rng.choices(apps)
        yield pod(f"p-{index}", chosen.name, chosen.spec)


def _basic(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from map(node, range(nodes))
    yield from backlog(rng, [app("web", 100, 500)], pods)


def _unique(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from fleet(rng, nodes)
    for index in range(pods):
        yield pod(f"p-{index}", "job", pod_spec("job", rng.randrange(50, 2000), rng.randrange(64, 8192)))


def _spread(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield apps that must spread over zones, and prefer to spread over nodes."""
    yield from fleet(rng, nodes)
    apps = []
    for name in app_names(pods):
        constraints = [spread(name, ZONE, hard=True), spread(name, HOSTNAME, hard=False)]
        apps.append(app(name, 250, 512, topologySpreadConstraints=constraints))
    yield from backlog(rng, apps, pods)


def _anti_affinity(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from fleet(rng, nodes)
    apps = [app(name, 250, 512, affinity=apart(name, HOSTNAME)) for name in app_names(pods)]
    yield from backlog(rng, apps, pods)


def mixed(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield mixed nodes, and the pods of apps that differ in size and in rules."""
    yield from fleet(rng, nodes)
    yield from backlog(rng, [_mixed_app(rng, name) for name in app_names(pods)], pods)


def _mixed_app(rng: Random, name: str) -> AppTemplate:
    """Return an app of a random size, which may spread, keep apart, or need the batch pool."""
    rules: list[Object] = [
        {"topologySpreadConstraints": [spread(name, ZONE, hard=True)]},
        {"topologySpreadConstraints": [spread(name, key, hard=False) for key in (ZONE, HOSTNAME)]},
        {"affinity": apart(name, HOSTNAME)},
        {"affinity": apart(name, HOSTNAME, weight=100)},
        {},
    ]
    (fields,) = rng.choices(rules, weights=(2, 2, 1, 1, 4))
    if rng.random() < 0.2:
        fields.update(nodeSelector={"pool": "batch"}, tolerations=[{"key": "batch", "operator": "Exists"}])
    return app(name, rng.choice((50, 100, 250, 500, 1000, 2000, 4000)), 128 << rng.randrange(7), **fields)


def crowded(nodes: int) -> Iterator[Object]:
    """Yield small nodes that four pods of priority 0 nearly fill, and the class `high` to displace them."""
    yield priority_class("high", 10)
    yield from map(node, range(nodes))
    spec = pod_spec("low", 900, 500)
    for index in range(4 * nodes):
        yield running(pod(f"low-{index}", "low", spec), index // 4, index)


def _preemption(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    yield from crowded(nodes)
    yield from backlog(rng, [app("high", 3000, 500, priorityClassName="high")], min(nodes, pods))


def _busy(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield nodes that are nearly full of running pods, and a backlog of the same apps."""
    yield from (priority_class(name, value) for name, value in _PRIORITIES.items())
    sizes = []
    for host in fleet(rng, nodes):
        sizes.append(host["status"]["allocatable"])
        yield host
    apps = [_mixed_app(rng, name) for name in app_names(pods)]
    for each in apps:
        (each.spec["priorityClassName"],) = rng.choices(list(_PRIORITIES), weights=(3, 5, 2))
    count = 0
    for index, size in enumerate(sizes):
        for each in _running_apps(rng, apps, size):
            yield running(pod(f"old-{count}", each.name, each.spec), index, count)
            count += 1
    yield from backlog(rng, apps, pods // 5)


def _running_apps(rng: Random, apps: Sequence[AppTemplate], size: Object) -> Iterator[AppTemplate]:
    """Yield the app of each pod that runs on a node of this size, up to 90% of its CPU."""
    millicores = 0.9 * int(size["cpu"].removesuffix("m"))
    mebibytes = int(size["memory"].removesuffix("Mi"))
    exclusive = set()  # the apps with anti-affinity that have a pod here already
    for candidate in rng.choices(apps, k=100):
        if (
            candidate.millicores > millicores
            or candidate.mebibytes > mebibytes
            or candidate.name in exclusive
        ):
            continue
        millicores -= candidate.millicores
        mebibytes -= candidate.mebibytes
        if "affinity" in candidate.spec:
            exclusive.add(candidate.name)
        yield candidate


WORKLOADS = {
    "basic": Workload("Equal pods on equal nodes", _basic),
    "unique": Workload("Each pod has its own requests, on mixed nodes", _unique),
    "spread": Workload("Apps of 100 pods that must spread over zones and prefer to over nodes", _spread),
    "antiaffinity": Workload("Apps of 100 pods that never share a node", _anti_affinity),
    "mixed": Workload("Apps of many sizes, with selectors, tolerations, spread and anti-affinity", mixed),
    "preemption": Workload(
        "Each pending pod evicts three; at most one is pending for each node", _preemption
    ),
    "busy": Workload("Nodes 90% full, three priorities; a fifth of the pod count is pending", _busy),
}
