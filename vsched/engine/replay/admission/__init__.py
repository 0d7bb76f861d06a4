"""Packs a cluster's quotas for a replay, and reads afterwards which workloads never got theirs.

Flavors change a job's pods, and a kernel chooses them. So the pods are packed beforehand for every choice.
"""

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints, column
from vsched.engine.replay.admission.caveats import find_caveats
from vsched.engine.replay.admission.flavors import Variants
from vsched.engine.replay.admission.kueue import KueueStage
from vsched.engine.replay.admission.namespaces import NamespaceStage
from vsched.engine.replay.admission.workloads import Workloads
from vsched_kernels.columns.tables import NONE
from vsched_kernels.gc_pause import collector_paused
from vsched_kernels.quota.over_time import Admissions


class QuotaAdmission:
    """The quotas of a cluster that has its waiting jobs. This adds shapes, so no engine may know it yet.

    `arrival` is by pod row. Raises InputError for a job whose pods Kueue cannot read.
    """

    def __init__(self, cluster: Cluster, arrival: Ints) -> None:
        self._cluster = cluster
        with collector_paused():
            self._workloads = workloads = Workloads(cluster, arrival)
            self._kueue = kueue = KueueStage(cluster, workloads)
            self._namespaces = namespaces = NamespaceStage(cluster, workloads)
        self.variants: Variants = kueue.variants

        self.admissions = a = Admissions()
        a.kueue, a.namespaces = kueue.stage, namespaces.stage
        a.is_refused = column(kueue.is_refused | namespaces.is_refused)
        a.ready = column(np.zeros(workloads.count, np.int32))
        a.first_step, a.steps = (
            column(self.variants.first_step, np.int32),
            column(self.variants.steps, np.int32),
        )

        numbers = [each for stage in (a.kueue, a.namespaces) for each in (stage.job_of, stage.holding_of)]
        has_quota = a.is_refused | (np.max(numbers, axis=0) != NONE)
        # By pod row, or NONE if no quota bears on the pod. The extra item is the one that NONE indexes.
        self.workload: Ints = np.where(np.append(has_quota, False)[workloads.of_pod], workloads.of_pod, NONE)

    def unadmitted(self) -> pl.DataFrame:
        """Return the `pod`, `status` and `message` of the pending pods that never got their quota."""
        # One that a ResourceQuota can never admit has not asked Kueue.
        reasons = pl.concat([self._kueue.unadmitted(), self._namespaces.unadmitted()])
        pending = self._cluster.pending
        pods = pl.DataFrame({"pod": pending, "workload": self._workloads.of_pod[pending]}).cast(pl.Int64)
        return pods.join(reasons.unique("workload", keep="first"), "workload", maintain_order="left").drop(
            "workload"
        )

    def caveats(self) -> list[str]:
        """Return what Kueue does, and vsched does not model, that could have changed the replay."""
        return find_caveats(self._cluster.packer.store, self._kueue)
