"""The orders of nodes: by name, which breaks ties, and the one in which sampling visits them."""

import numpy as np

from vsched.columns.arrays import Ints
from vsched_kernels.state import State


def order_by_name(s: State, slots: Ints, names: list[str]) -> None:
    nodes, by_name = s.nodes, slots[sorted(range(len(names)), key=names.__getitem__)]
    nodes.by_name[: len(by_name)], nodes.rank[by_name] = by_name, np.arange(len(by_name))
    nodes.in_name_order = np.array_equal(by_name, slots)


def order_for_sampling(s: State, count: int) -> None:
    """Take a node from each zone in turn, with zones in the order of their first nodes."""
    by_name = s.nodes.by_name[:count]
    zones = s.tables.nodes["zone"][s.nodes.row[by_name]]
    _, firsts, zone, counts = np.unique(zones, return_index=True, return_inverse=True, return_counts=True)
    within = np.empty(count, np.int64)
    within[np.argsort(zone, kind="stable")] = np.arange(count) - np.repeat(np.cumsum(counts) - counts, counts)
    s.sampling.order[:count] = by_name[np.lexsort((firsts[zone], within))]
