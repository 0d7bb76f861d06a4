"""The orders of nodes: by name, which breaks ties, and the one in which sampling visits them."""

import numpy as np

from vsched.columns.arrays import Ints
from vsched_kernels.state import State


def order_by_name(s: State, slots: Ints, names: list[str]) -> None:
    """Sort the nodes by name, given the slots that hold a node and the name of each."""
    by_name = slots[sorted(range(len(names)), key=names.__getitem__)]
    s.nodes.by_name[: len(by_name)] = by_name
    s.nodes.rank[by_name] = np.arange(len(by_name))
    s.nodes.in_name_order = np.array_equal(by_name, slots)


def order_for_sampling(s: State, count: int) -> None:
    """Order the nodes round-robin over their zones, as upstream's node tree does.

    Zones come in the order of their first nodes, and a zone's nodes by name: a1, b1, c1, a2, b2, a3.
    """
    by_name = s.nodes.by_name[:count]
    zone_ids = s.tables.nodes["zone"][s.nodes.row[by_name]]
    _, first_nodes, zones, sizes = np.unique(
        zone_ids, return_index=True, return_inverse=True, return_counts=True
    )
    zone_starts = np.cumsum(sizes) - sizes
    rank_in_zone = np.empty(count, np.int64)
    rank_in_zone[np.argsort(zones, kind="stable")] = np.arange(count) - np.repeat(zone_starts, sizes)
    s.sampling.order[:count] = by_name[np.lexsort((first_nodes[zones], rank_in_zone))]
