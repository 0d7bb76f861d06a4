"""The nodes, apps and rules that several of the plausible workloads share."""

from collections.abc import Iterator
from random import Random
from typing import Any

from vsched.synthetic.parts import HOSTNAME, RACK, ZONE, apart, node, spread
from vsched.synthetic.standard import AppTemplate, app
from vsched.synthetic.workload import Object

_NODES_PER_RACK = 40


def racked_node(index: int, cores: int = 32, gibibytes: int = 128, **options: Any) -> Object:
    """Return a node in a rack, of this size less what the system reserves. `options` are those of `node`."""
    labels = {RACK: f"rack-{index // _NODES_PER_RACK}", **options.pop("labels", {})}
    return node(index, cores * 1000 - 110, gibibytes * 1024 - 1500, labels=labels, **options)


def untainted_fleet(rng: Random, nodes: int, zones: int = 3) -> Iterator[Object]:
    """Yield nodes of twelve sizes, in racks."""
    for index in range(nodes):
        cores = rng.choice((16, 32, 64, 96))
        yield racked_node(index, cores, cores * rng.choice((2, 4, 8)), zones=zones)


def common_app(rng: Random, name: str, **fields: Any) -> AppTemplate:
    """Return an app of one of 36 common sizes."""
    return app(name, rng.choice((50, 100, 250, 500, 1000, 2000)), 128 << rng.randrange(6), **fields)


def tuned_app(rng: Random, name: str, **fields: Any) -> AppTemplate:
    """Return an app with requests that hardly another has, as a vertical autoscaler would set them."""
    return app(name, rng.randrange(50, 2000), rng.randrange(64, 4096), **fields)


def highly_available(name: str) -> Object:
    """Return the fields of a pod spec that make an app spread over zones and never share a node."""
    return {"topologySpreadConstraints": [spread(name, ZONE, hard=True)], "affinity": apart(name, HOSTNAME)}
