"""The nodes that `shrink` may remove, their prices, and the order in which it tries them."""

import math
from collections.abc import Mapping

import numpy as np

from vsched.errors import InputError
from vsched.objects.node import CONTROL_PLANE_LABELS, INSTANCE_TYPE, Node
from vsched.objects.store import Store
from vsched.whatif.drain.eviction import Impact
from vsched.whatif.drain.simulation import DrainSimulation
from vsched.whatif.selection import select_nodes

_SIZING_RESOURCES = 0, 1  # the tags of CPU and memory


def is_control_plane(store: Store, name: str) -> bool:
    """Tell whether a node runs the control plane, which a drain leaves in place and so cannot miss."""
    return not CONTROL_PLANE_LABELS.isdisjoint(store[Node]["", name].metadata.labels or ())


def node_prices(store: Store, prices: Mapping[str, float]) -> dict[str, float]:
    """Return the price of each node that has one, given prices by node, instance type or label selector.

    Of several that cover a node, the last counts.
    """
    found: dict[str, float] = {}
    for name, price in prices.items():
        if not 0 <= price < math.inf:
            raise InputError(f"the price of {name} must be a number, and not negative")
        if ("", name) in store[Node]:
            nodes = [name]
        elif "=" in name:
            nodes = select_nodes(store, (), name)
        else:
            labels = ((key[1], node.metadata.labels or {}) for key, node in store[Node].items())
            nodes = [node for node, own in labels if own.get(INSTANCE_TYPE) == name]
        if not nodes:
            raise InputError(f"there is a price for {name!r}, but no node has that name or instance type")
        found |= dict.fromkeys(nodes, price)
    return found


def in_order_of_trial(
    simulation: DrainSimulation, names: list[str], prices: Mapping[str, float]
) -> list[str]:
    """Sort prepared nodes: the empty ones, then those that save most for their size, the least used first.

    Removing a node takes its whole size from the room that the cluster has to spare, however full it is.
    Without prices, each node saves as much as any other.
    """
    engine, traits = simulation.simulator.engine, simulation.records.traits
    usage = engine.read_utilisation().usage()
    sizes, requested = np.zeros((2, len(engine.names)))  # by slot, as shares of the cluster
    for resource in _SIZING_RESOURCES:
        own = usage.resource == resource
        total = max(usage.allocatable[own].sum(dtype=float), 1)
        sizes[usage.slot[own]] += usage.allocatable[own] / total
        requested[usage.slot[own]] += usage.requested[own] / total
    slots = dict(zip(names, engine.slots_named(names).tolist(), strict=True))

    def order(name: str) -> tuple[bool, float, float, str]:
        slot = slots[name]
        has_work = any(traits[pod].impact.kind is not Impact.STAYS for pod in simulation.pods_on([slot]))
        saving = prices.get(name, 0) if prices else 1
        return has_work, -saving / (sizes[slot] or math.inf), requested[slot], name

    return sorted(names, key=order)
