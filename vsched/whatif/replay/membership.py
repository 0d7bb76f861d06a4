"""Groups a cluster's pods into jobs: a batch job's pods are one, and any other pod is one by itself."""

from dataclasses import dataclass

import numpy as np

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.engine.jobs import find_members
from vsched_kernels.columns.tables import NONE


@dataclass(frozen=True)
class Membership:
    """A cluster's pods, those on nodes first and each kind in the order of the input."""

    pods: Ints  # rows of `Tables.pods`
    placed: int  # how many of them are on nodes
    batch_job: Ints  # beside `pods`: the place of the pod's job in `Store.jobs`, or NONE

    @classmethod
    def of(cls, cluster: Cluster) -> "Membership":
        """Find the batch job of each pod."""
        members = find_members(cluster.catalog, cluster.packer.store.jobs, cluster.pending)
        by_row = np.full(cluster.catalog.pods.count, NONE)
        by_row[members.pods] = members.jobs
        pods = np.concatenate([cluster.placed, cluster.pending]).astype(np.int64)
        return cls(pods, len(cluster.placed), by_row[pods])

    @property
    def is_placed(self) -> Ints:
        """Beside `pods`: whether the pod is on a node when the clock begins."""
        return np.arange(len(self.pods)) < self.placed

    def leaders(self) -> Ints:
        """Return, beside `pods`, the position there of the first pod of the same job."""
        leaders = np.arange(len(self.pods))
        members = np.flatnonzero(self.batch_job != NONE)
        _, firsts, jobs = np.unique(self.batch_job[members], return_index=True, return_inverse=True)
        leaders[members] = members[firsts][jobs]
        return leaders
