"""A lower bound on the pods that some new nodes leave unschedulable, by which the search skips counts.

However the pods are placed, they request no more CPU and memory than the nodes have free in all.
So at most as many are placed as fit that room when the smallest go first.
"""

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.whatif.simulator import Simulator

_RESOURCES = "cpu", "memory"
# Sums are floats, which cannot overflow. This much more room makes up for their rounding.
_SLACK = 1 + 1e-9


def has_bound(simulator: Simulator) -> bool:
    """Tell whether every pod that is placed must fit its node, and every other one is unschedulable."""
    engine = simulator.engine
    # A pod that its StatefulSet holds back is neither.
    return engine.filters_resources() and not engine.config.extended and not simulator.cluster.made_in_order


class Room:
    """What a cluster's nodes have free for some pods, and what those request."""

    def __init__(self, cluster: Cluster, pods: Ids, new_node: int) -> None:
        """`pods` are those of the backlog that get an attempt, and `new_node` is a row of `Tables.nodes`."""
        catalog = cluster.catalog
        rows, nodes, requests = catalog.pods.array, catalog.nodes.array, catalog.requests.array
        priorities = catalog.shapes.array["priority"][rows["shape"]]
        # A pod that might be preempted is taken to be gone.
        kept = rows[cluster.placed[priorities[cluster.placed] >= priorities[pods].max()]]
        names = nodes["name"][cluster.nodes]
        self._pod_count = len(pods)
        # By resource: what is free, what a new node has, and the running sum of the sorted requests.
        self._amounts = []
        for resource in _RESOURCES:
            used = np.bincount(kept["node"], requests[resource][kept["requests"]], catalog.tag_rows.count)
            free = np.maximum(nodes[resource][cluster.nodes] * _SLACK - used[names], 0).sum()
            sums = np.cumsum(np.sort(requests[resource][rows["requests"][pods]]), dtype=np.float64)
            self._amounts.append((free, nodes[resource][new_node] * _SLACK, sums))

    def fewest_unplaced(self, new_nodes: int) -> int:
        """Return how many of the pods get no node at least, with so many new nodes."""
        fitting = (sums.searchsorted(free + new_nodes * each, "right") for free, each, sums in self._amounts)
        return self._pod_count - int(min(fitting))
