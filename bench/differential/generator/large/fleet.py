"""Nodes in zones, racks and pools."""

from dataclasses import dataclass, field

from bench.differential.generator.dice import Dice
from vsched.benchmark.client import Object
from vsched.synthetic.parts import GPU, RACK, node

GPUS_PER_NODE = 8


@dataclass(eq=False)
class Pool:
    """Nodes of a few sizes, with the same taints and the label `pool`."""

    name: str
    sizes: list[tuple[int, int]]  # (millicores, MiB)
    dedicated: bool  # whether a taint keeps off the apps of other pools
    spot: bool  # whether a soft taint discourages them
    has_gpus: bool
    hosts: list["Host"] = field(default_factory=list)

    @property
    def taints(self) -> list[Object]:
        """The taints of each node."""
        taints = [{"key": "pool", "value": self.name, "effect": "NoSchedule"}] if self.dedicated else []
        return taints + ([{"key": "spot", "effect": "PreferNoSchedule"}] if self.spot else [])


@dataclass
class Host:
    """A node, with its size as numbers."""

    index: int
    millicores: int
    mebibytes: int
    manifest: Object


class Fleet:
    """The nodes of one cluster. The first pool is the largest, and open to all."""

    def __init__(self, dice: Dice, nodes: int, most_pools: int) -> None:
        self._dice = dice
        self.zones = dice.weighted({1: 1, 2: 1, 3: 8, 4: 2, 6: 2, 9: 1, 15: 0.5})
        self._rack_size = dice.choice((16, 24, 40, 64))
        pools = [self._pool(index) for index in range(round(dice.log_uniform(1, most_pools)))]
        # The pools' sizes fall off as their ranks do.
        homes = dice.choices(pools, [1 / rank for rank in range(1, len(pools) + 1)], k=nodes)
        self.hosts = [self._host(index, pool) for index, pool in enumerate(homes)]
        self.pools = [pool for pool in pools if pool.hosts]

    def _pool(self, index: int) -> Pool:
        dice = self._dice
        mebibytes_per_core = dice.choice((2048, 4096, 4096, 8192))
        sizes = [
            (cores * 1000 - 110, cores * mebibytes_per_core - 1500)
            for cores in dice.some((8, 16, 32, 48, 64, 96), 1, 3)
        ]
        has_gpus = index > 0 and dice.has("resources", 0.15)
        dedicated = has_gpus or (index > 0 and dice.has("taints", 0.6))
        return Pool(f"pool-{index}", sizes, dedicated, dice.has("taints", 0.2), has_gpus)

    def _host(self, index: int, pool: Pool) -> Host:
        """Add a node to a pool. A rack lies within one zone."""
        dice = self._dice
        size = dice.choice(pool.sizes)
        rack = f"rack-{index % self.zones}-{index // self.zones // self._rack_size}"
        resources = {"ephemeral-storage": "500Gi"} | ({GPU: str(GPUS_PER_NODE)} if pool.has_gpus else {})
        labels = {"pool": pool.name, RACK: rack, "generation": str(dice.randint(4, 7))}
        manifest = node(
            index, *size, zones=self.zones, labels=labels, taints=pool.taints, resources=resources
        )
        pool.hosts.append(Host(index, *size, manifest))
        return pool.hosts[-1]
