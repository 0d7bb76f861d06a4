"""Pods that single out nodes: by tolerations and node affinity, or by a nomination."""

from collections.abc import Iterator
from random import Random

from vsched.synthetic.parts import node_name, pod, pod_spec, preferred_nodes
from vsched.synthetic.plausible.common import common_app, racked_node, untainted_fleet
from vsched.synthetic.standard import app_names, backlog
from vsched.synthetic.workload import Object, Workload

_NODES_PER_POOL = 25
_SOFT_TAINTS = [{"key": key, "effect": "PreferNoSchedule"} for key in ("spot", "old", "noisy", "retiring")]


def _pools(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield tainted pools, and small apps that each tolerate four of them and rank those."""
    pools = [f"pool-{index}" for index in range(max(1, nodes // _NODES_PER_POOL))]
    for index in range(nodes):
        pool = pools[index % len(pools)]
        taints = [{"key": "pool", "value": pool, "effect": "NoSchedule"}]
        taints += [taint for taint in _SOFT_TAINTS if rng.random() < 0.2]
        yield racked_node(index, rng.choice((16, 32, 64)), labels={"pool": pool}, taints=taints)
    apps = []
    for name in app_names(pods, replicas=10):
        weights = dict(zip(rng.choices(pools, k=4), (20, 40, 60, 80), strict=True))
        tolerations = [{"key": "pool", "value": pool} for pool in weights]
        apps.append(common_app(rng, name, tolerations=tolerations, affinity=preferred_nodes("pool", weights)))
    yield from backlog(rng, apps, pods)


def _nominated(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield a backlog that ends with a large pod nominated to every fifth node."""
    yield from untainted_fleet(rng, nodes)
    nominees = min(nodes // 5, pods)
    yield from backlog(rng, [common_app(rng, name) for name in app_names(pods)], pods - nominees)
    spec = pod_spec("large", 8000, 1024)
    for index in range(nominees):
        yield pod(f"nominee-{index}", "large", spec) | {"status": {"nominatedNodeName": node_name(5 * index)}}


WORKLOADS = {
    "pools": Workload("Tainted pools of 25 nodes; apps of 10 pods tolerate and rank four", _pools),
    "nominated": Workload("A fifth of the nodes hold room for a pod at the end of the queue", _nominated),
}
