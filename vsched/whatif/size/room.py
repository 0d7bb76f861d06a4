"""A lower bound on the pods that some new nodes leave unschedulable, by which the search skips counts.

However the pods are placed, they request no more CPU and memory than the nodes have free in all.
So at most as many are placed as fit that room when the smallest go first. The same holds for
devices, unless claims can share one.
"""

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.arrays import Ints, expand
from vsched.columns.catalog import Catalog
from vsched.whatif.simulator import Simulator
from vsched_kernels.columns.devices import ALL
from vsched_kernels.columns.tables import NONE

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

    def __init__(self, cluster: Cluster, pods: Ids, new_node: int, counts_devices: bool) -> None:
        """`pods` are those of the backlog that get an attempt, and `new_node` is a row of `Tables.nodes`.

        `counts_devices` says that every pod that is placed must get its devices.
        """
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
        if counts_devices and catalog.pod_claims.count and not catalog.devices.devices.array["shared"].any():
            sums = np.cumsum(np.sort(_fewest_devices(catalog, rows["claims"][pods])), dtype=np.float64)
            self._amounts.append((*_free_devices(cluster, kept["claims"], new_node), sums))

    def fewest_unplaced(self, new_nodes: int) -> int:
        """Return how many of the pods get no node at least, with so many new nodes."""
        fitting = (sums.searchsorted(free + new_nodes * each, "right") for free, each, sums in self._amounts)
        return self._pod_count - int(min(fitting))


def _fewest_devices(catalog: Catalog, claims: Ints) -> Ints:
    """Return how many free devices each pod with these `claims` takes at least, wherever it goes."""
    tables = catalog.devices
    alternatives, requests, entries = (
        tables.alternatives.array,
        tables.requests.array,
        catalog.claim_entries.array,
    )
    counts = np.where(alternatives["count"] == ALL, 1, alternatives["count"]) * ~alternatives["admin_access"]
    owners, at = expand(requests["alternatives"])
    by_request = np.full(len(requests), counts.max(initial=0))
    np.minimum.at(by_request, owners, counts[at])
    # A node may have an extended resource itself, and a claim that a pod names may serve others too.
    by_spec = _sums(by_request * (requests["resource"] == NONE), tables.specs.array["requests"])
    # The extra items are those that NONE indexes.
    is_allocated = np.append(tables.claims.array["allocated"], False)[entries["claim"]]
    by_entry = by_spec[entries["spec"]] * ((entries["when_full"] == NONE) & ~is_allocated)
    return np.asarray(np.append(_sums(by_entry, catalog.pod_claims.array["entries"]), 0)[claims])


def _sums(values: Ints, spans: Ints) -> Ints:
    owners, at = expand(spans)
    return np.bincount(owners, values[at], len(spans))


def _free_devices(cluster: Cluster, kept: Ints, new_node: int) -> tuple[int, int]:
    """Return at most how many devices are free beside the `claims` that are kept, and a new node's own."""
    catalog, tables = cluster.catalog, cluster.catalog.devices
    _, at = expand(catalog.nodes.array["device_slices"][[new_node]])
    reached = tables.slices.array[catalog.ids.array[at]]
    own = reached[reached["affected_node"] == catalog.nodes.array["name"][new_node]]
    # Those of the cluster's own nodes, and all that several nodes may reach.
    hosts = np.append(catalog.nodes.array["name"][cluster.nodes], NONE)
    present = tables.slices.array["devices"][np.isin(tables.slices.array["affected_node"], hosts)]
    _, at = expand(catalog.pod_claims.array["entries"][kept[kept != NONE]])
    claims = catalog.claim_entries.array["claim"][at]
    results = tables.results.array[expand(tables.claims.array["results"][claims[claims != NONE]])[1]]
    held = results["device"][~results["admin_access"] & ~results["shared"]]
    return len(np.setdiff1d(expand(present)[1], held)), len(expand(own["devices"])[1])
