"""How the free GPUs are spread over nodes and cards, and the largest pod that they can still take."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from vsched.columns.arrays import Ints, expand
from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.engine.engine import Engine
from vsched.engine.utilisation import SavedUsage, Usage
from vsched_kernels.columns.tables import CPU, MEMORY, PODS

_GPU = re.compile(r".*/gpu|gpu\.intel\.com/(i915|xe)")  # such as nvidia.com/gpu
_WHOLE = 1000  # shares are counted in thousandths of a card, so that sums are exact
_LOST_NODE_TAINTS = ("node.kubernetes.io/not-ready:NoSchedule", "node.kubernetes.io/unreachable:NoSchedule")

_TOTALS = {
    "resource": pl.String,
    "allocatable": pl.Int64,
    "free": pl.Float64,
    "stranded": pl.Float64,
    "largest": pl.Float64,
    "node": pl.String,
    "cpu": pl.Int64,
    "memory": pl.Int64,
    "shared": pl.Boolean,
}
_SIZES = {"resource": pl.String, "size": pl.Float64, "count": pl.Int64, "fits": pl.Int64}


@dataclass(frozen=True)
class Fragmentation:
    """The free GPUs at one moment. Amounts are in GPUs, and have fractions where a plugin shares cards.

    `totals` has a row for each GPU resource: how much is `allocatable` and `free`; how much of that is
    `stranded` on nodes that are cordoned, not ready, or out of CPU, memory or pods; and the `largest` request
    that one pod can still get, with a `node` that has it and the `cpu` and `memory` free there. `shared` says
    whether a plugin shares the cards.

    `sizes` has the GPUs that are not stranded, largest first. A `size` from 1 up has the `count` of nodes
    with just so many idle cards, and a smaller one that of cards with just that share left. `fits` is how
    many pods of that size would fit at once, going by GPUs alone.
    """

    totals: pl.DataFrame
    sizes: pl.DataFrame


def of_engine(engine: Engine) -> Fragmentation:
    """Return the fragmentation of an engine's nodes as they are now."""
    engine.refresh()
    return of_usage(engine.catalog, engine.names, engine.read_utilisation())


def of_usage(catalog: Catalog, node_names: Ints, saved: SavedUsage) -> Fragmentation:
    """Return the fragmentation at the moment of a reading. `node_names` has the name tag of each slot."""
    shares = saved.records.free_shares() if saved.records else {}
    tags = {
        name: tag for name, tag in catalog.tags.resources.items() if name in shares or _GPU.fullmatch(name)
    }
    totals, sizes = [], []
    for name, tag in sorted(tags.items()):
        usage = saved.usage()
        allocatable, idle = _amounts(usage, saved.slots, tag)
        if not allocatable.any():
            continue
        cpu, memory, pods = (_amounts(usage, saved.slots, each)[1] for each in (CPU, MEMORY, PODS))
        is_open = _is_schedulable(catalog, saved.rows) & (cpu > 0) & (memory > 0) & (pods > 0)
        parts = _parts(shares.get(name, np.zeros((len(idle), 1))))
        free = _WHOLE * idle + parts.sum(axis=1)
        largest = np.maximum(_WHOLE * idle, parts.max(axis=1)) * is_open
        best = np.lexsort((-memory, -cpu, -largest))[0]
        node = catalog.tags.texts[node_names[saved.slots[best]]]
        place = (node, cpu[best], memory[best]) if largest[best] else (None, None, None)
        amounts = np.array([free.sum(), free[~is_open].sum(), largest[best]]) / _WHOLE
        totals.append((name, allocatable.sum(), *amounts, *place, name in shares))
        sizes += [(name, *row) for row in _by_size(idle[is_open], parts[is_open].ravel())]
    return Fragmentation(
        pl.DataFrame(totals, _TOTALS, orient="row"), pl.DataFrame(sizes, _SIZES, orient="row")
    )


def _parts(shares: Ints) -> Ints:
    """Return, by node and card, the thousandths that are left of a card in use, and 0 for an idle one."""
    return np.where(shares < 1, np.rint(_WHOLE * shares).clip(0, _WHOLE - 1), 0).astype(np.int64)


def _amounts(usage: Usage, slots: Ints, resource: int) -> tuple[Ints, Ints]:
    """Return how much of a resource each of these nodes has, and has free."""
    rows = usage.resource == resource
    allocatable, requested = np.zeros((2, slots.max(initial=0) + 1), np.int64)
    allocatable[usage.slot[rows]] = usage.allocatable[rows]
    requested[usage.slot[rows]] = usage.requested[rows]
    return allocatable[slots], (allocatable - requested).clip(0)[slots]


def _is_schedulable(catalog: Catalog, rows: Ints) -> Ints:
    """Return whether each of some nodes is ready and not cordoned."""
    nodes = catalog.nodes.array[rows]
    owners, places = expand(nodes["tags"])
    taints = [catalog.tags.find(Space.TAINT, each) for each in _LOST_NODE_TAINTS]
    is_schedulable: Ints = ~nodes["unschedulable"]
    is_schedulable[owners[np.isin(catalog.ids.array[places], taints)]] = False
    return is_schedulable


def _by_size(idle: Ints, parts: Ints) -> list[tuple[Any, ...]]:
    """Return the rows of `sizes` for each node's idle cards, and for what is left of each other card."""
    whole, nodes = np.unique(idle[idle > 0], return_counts=True)
    shares, cards = np.unique(parts[parts > 0], return_counts=True)
    rows = [(size, count, (whole // size) @ nodes) for size, count in zip(whole, nodes, strict=True)]
    on_cards = [
        (size / _WHOLE, count, (shares // size) @ cards + _WHOLE // size * idle.sum())
        for size, count in zip(shares, cards, strict=True)
    ]
    return (on_cards + rows)[::-1]
