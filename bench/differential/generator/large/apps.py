"""Apps: how many pods each has, in which pool, and what they request."""

from dataclasses import dataclass, field

from bench.differential.generator.dice import Dice
from bench.differential.generator.large.fleet import Pool
from vsched.benchmark.client import Object


@dataclass(eq=False)
class App:
    """Pods that are alike. The fields with defaults are for its rules to set."""

    name: str
    namespace: str
    pool: Pool  # where its running pods are, and where there is room for the others
    share: float  # of all the cluster's pods
    millicores: int
    mebibytes: int
    labels: dict[str, str] = field(default_factory=dict)
    fields: Object = field(default_factory=dict)  # of the pod spec
    devices: dict[str, str] = field(default_factory=dict)
    sidecars: list[str] = field(default_factory=list)  # their images
    host_port: int | None = None
    one_per_node: bool = False
    is_new: bool = False  # whether it has no running pods
    varies: bool = False  # whether each pod has its own requests
    volume: str | None = None  # the kind of claim that each pod has
    gang_size: int | None = None


def random_apps(dice: Dice, count: int, pools: list[Pool], millicores_per_pod: float) -> list[App]:
    """Return apps, with at least one in each pool, whose demand on a pool is in proportion to its size."""
    capacities = {pool: sum(host.millicores for host in pool.hosts) for pool in pools}
    total = sum(capacities.values())
    homes = [*pools, *dice.choices(pools, list(capacities.values()), k=count - len(pools))]
    namespaces = round(dice.log_uniform(1, max(1, count / 4)))
    skew = dice.choice((0.3, 1.0, 1.5))  # at 1.5, a few apps have most of the pods
    rounded = dice.chance(0.6)
    weights = [dice.lognormvariate(0, skew) for _ in homes]
    pool_weights = dict.fromkeys(pools, 0.0)
    for pool, weight in zip(homes, weights, strict=True):
        pool_weights[pool] += weight
    apps = []
    for index, (pool, weight) in enumerate(zip(homes, weights, strict=True)):
        share = weight / pool_weights[pool] * capacities[pool] / total
        requests = _requests(dice, pool, millicores_per_pod, rounded)
        apps.append(App(f"app-{index}", f"ns-{dice.randrange(namespaces)}", pool, share, *requests))
    return apps


def _requests(dice: Dice, pool: Pool, mean_millicores: float, rounded: bool) -> tuple[int, int]:
    """Return millicores and MiB that fit the pool's largest nodes, in about the proportion of those."""
    node_millicores, node_mebibytes = max(pool.sizes)
    millicores = min(mean_millicores * dice.lognormvariate(-0.25, 0.7), 0.6 * node_millicores)
    mebibytes = millicores * node_mebibytes / node_millicores * dice.uniform(0.3, 1.2)
    if rounded:
        return 250 * max(1, round(millicores / 250)), 512 * max(1, round(mebibytes / 512))
    return max(10, int(millicores)), max(16, int(mebibytes))
