"""Packs a cluster's quotas for a replay, and reads afterwards which workloads never got theirs.

Flavors change a job's pods, and a kernel chooses them. So the pods are packed beforehand for every choice.
"""

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints, column
from vsched.engine.replay.admission.caveats import find_caveats
from vsched.engine.replay.admission.kueue import KueueStage
from vsched.engine.replay.admission.namespaces import NamespaceStage
from vsched.engine.replay.admission.workloads import Workloads
from vsched.engine.replay.unstarted import have_useless_flavors
from vsched.objects.findings import and_more
from vsched_kernels.columns.tables import NONE
from vsched_kernels.gc_pause import collector_paused
from vsched_kernels.replay.state import Clock


class QuotaAdmission:
    """The quotas of a cluster that has its waiting jobs. This adds shapes, so no engine may know it yet.

    `arrival` is by pod row. Raises InputError for a job whose pods Kueue cannot read.
    """

    def __init__(self, cluster: Cluster, arrival: Ints) -> None:
        self._cluster = cluster
        with collector_paused():
            self._workloads = workloads = Workloads(cluster, arrival)
            self._kueue = kueue = KueueStage(cluster, workloads)
            self._namespaces = NamespaceStage(cluster, workloads)
        self._withdrawn: Ints = np.zeros(0, np.int64)  # the clock's jobs that could never start

        # A job that never gets flavors is explained on its first choice.
        variants = kueue.variants
        pods = np.flatnonzero(variants.first != NONE)
        cluster.catalog.pods.array["shape"][pods] = variants.shapes[variants.first[pods]]

    def attach(self, c: Clock) -> Ints:
        """Give a clock that has its jobs their quotas and shapes. Return how many choices each job has."""
        variants = self._kueue.variants
        a = c.admissions
        a.kueue, a.namespaces = self._kueue.stage, self._namespaces.stage
        a.is_refused = column(self._kueue.is_refused | self._namespaces.is_refused)
        a.first_step, a.steps = column(variants.first_step, np.int32), column(variants.steps, np.int32)

        # The extra items are those that NONE indexes.
        asks = np.append(a.is_refused | (a.kueue.job_of != NONE) | (a.namespaces.job_of != NONE), False)
        holds = np.append((a.kueue.holding_of != NONE) | (a.namespaces.holding_of != NONE), False)
        workloads = self._workloads.of_pod[c.pods[c.jobs["pods"] >> 32]]
        c.jobs["awaits_quota"] = asks[workloads]
        c.jobs["workload"] = np.where((asks | holds)[workloads], workloads, NONE)
        c.job_of_workload = column(c.job_of[self._workloads.first_pod])

        own = self._cluster.catalog.pods.array["shape"]
        first = np.where(variants.first == NONE, np.arange(len(own)), len(own) + variants.first)
        c.first_shape = column(first, np.int32)
        c.shapes = column(np.concatenate([own, variants.shapes]), np.int32)
        c.topologies = column(np.concatenate([np.zeros(len(own), np.int64), variants.topologies]))
        return np.asarray(np.append(variants.counts, 1)[workloads])

    def withdraw(self, c: Clock, jobs: Ints) -> None:
        """Keep some of the clock's jobs, which could never start, from asking for quota."""
        c.jobs["awaits_quota"][jobs] = False
        self._withdrawn = jobs

    def unadmitted(self) -> pl.DataFrame:
        """Return the `pod`, `status` and `message` of the pending pods that never got their quota."""
        reasons = pl.concat([self._kueue.unadmitted(), self._namespaces.unadmitted()])
        pending = self._cluster.pending
        pods = pl.DataFrame({"pod": pending, "workload": self._workloads.of_pod[pending]})
        return pods.join(reasons.unique("workload", keep="first"), "workload", maintain_order="left").drop(
            "workload"
        )

    def caveats(self, c: Clock) -> tuple[str, ...]:
        """Return what a cluster does about quotas, and the replay does not, that could change it."""
        if not self._workloads.count:
            return ()
        has_no_nodes = have_useless_flavors(c)
        has_no_nodes[self._withdrawn] = True
        idle = c.jobs["workload"][has_no_nodes & (c.jobs["workload"] != NONE)]
        idle = self._workloads.first_pod[idle[~c.admissions.is_refused[idle]]]
        stages = self._kueue.stage, self._namespaces.stage
        found = find_caveats(self._cluster.packer.store, self._kueue)
        if len(idle) and any((each.arrived != each.admitted).any() for each in stages):
            first = self._cluster.catalog.pod_name(idle[0])
            found.append(
                "a job that could not start even on the empty cluster keeps no quota here, but in a cluster "
                f"it would until it is deleted: {first}{and_more(len(idle))}"
            )
        return tuple(found)
