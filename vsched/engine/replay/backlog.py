"""Gives a cluster the pods that quotas hold back, so that a replay can decide when they start."""

import dataclasses
import warnings

from vsched.cluster.cluster import Cluster
from vsched.cluster.copying import structural_copy
from vsched.cluster.reconciling import depends_on_quotas, reconcile_and_pack
from vsched.errors import InputWarning
from vsched.objects.findings import Findings
from vsched_kernels.gc_pause import collector_paused


def with_waiting_jobs(cluster: Cluster) -> Cluster:
    """Return a copy of a cluster as `load(for_replay=True)` gives it. Its pods may have other rows.

    Each job that waits for Kueue has all its pods: pending, ungated, without flavors, and as a gang. No
    pending pod is refused for lack of ResourceQuota. Raises InputError if those pods are invalid or too many.
    """
    if not depends_on_quotas(cluster):
        return cluster.copy()
    assert cluster.as_read, "a cluster must get its waiting jobs before it is pickled"
    with warnings.catch_warnings(), collector_paused():
        warnings.simplefilter("ignore", InputWarning)  # loading has given them
        store = structural_copy(cluster.as_read)
        again = reconcile_and_pack(store, Findings(), cluster.catalog.features, defer_quotas=True)
    return dataclasses.replace(again, namespace=cluster.namespace, load_seconds=cluster.load_seconds)
