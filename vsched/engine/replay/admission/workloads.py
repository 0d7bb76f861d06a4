"""Finds the units in which a replay's pods take quota and give it back."""

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.controlplane.queues import has_queues
from vsched_kernels.columns.tables import NONE


class Workloads:
    """Each gang of a cluster, and each pod that is in none, in the order of the input.

    These are the clock's jobs. Where nothing waits for quota, there are none.
    """

    def __init__(self, cluster: Cluster, arrival: Ints) -> None:
        catalog = cluster.catalog
        pods = np.concatenate([cluster.pending, cluster.placed])
        self.pods = pods = pods if _may_wait(cluster) else pods[:0]
        gangs = np.where(catalog.pods.array["terminating"][pods], NONE, catalog.pods.array["gang"][pods])
        firsts, numbers = number_distinct(np.where(gangs == NONE, catalog.gangs.count + pods, gangs))
        self.count = len(firsts)
        self.first_pod: Ints = pods[firsts]  # by workload: a pending one, if it has any
        self.of_pod = np.full(catalog.pods.count, NONE)
        self.of_pod[pods] = numbers
        self.arrival = arrival[self.first_pod]  # by workload: the latest of its pods'
        np.maximum.at(self.arrival, numbers, arrival[pods])
        shapes = catalog.pods.array["shape"][self.first_pod]
        self.priority = catalog.shapes.array["priority"][shapes].astype(np.int64)

    def order(self, workloads: Ints, priority: Ints) -> Ints:
        """Return the positions that sort some workloads by these priorities, then arrival, then input."""
        return np.lexsort((workloads, self.arrival[workloads], -priority))


def _may_wait(cluster: Cluster) -> bool:
    """Tell quickly whether loading may have left the quota of any pod to a replay."""
    store = cluster.packer.store
    return cluster.uncounted is not None and bool(
        len(cluster.uncounted) or has_queues(store) or any(job.was_decided for job in store.jobs)
    )


def number_distinct(*columns: Ints) -> tuple[Ints, Ints]:
    """Number the distinct rows of some columns in order. Return the first of each, and all numbers."""
    frame = pl.DataFrame({str(at): np.ascontiguousarray(each) for at, each in enumerate(columns)})
    firsts = frame.with_row_index().select(pl.col("index").first().over(frame.columns)).to_series().to_numpy()
    is_first = firsts == np.arange(len(firsts))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[firsts]


def reasons_frame(workloads: Ints, numbers: Ints, reasons: list[tuple[str, str]]) -> pl.DataFrame:
    """Return the `workload`, `status` and `message` of workloads that each have one of some reasons."""
    frame = pl.DataFrame(reasons, dict.fromkeys(("status", "message"), pl.String), orient="row")
    return frame[numbers].with_columns(workload=pl.Series(workloads, dtype=pl.Int64))
