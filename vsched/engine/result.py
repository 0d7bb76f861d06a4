"""What a batch decided: its totals, and its frames on demand."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.engine.batch import Decisions, Status
from vsched.engine.changes import FinalState, changes_of
from vsched.engine.result_parts import ResultParts
from vsched.engine.utilisation import SavedUsage
from vsched.errors import InputError
from vsched.features import DEFAULT_FEATURES, VersionSource

if TYPE_CHECKING:
    import polars as pl

    from vsched.cluster.saving.resulting import ResultingCluster
    from vsched.engine.external.saved import Records
    from vsched.engine.fragmentation import Fragmentation
    from vsched.engine.frames import Frames


@dataclass(frozen=True)
class Seconds:
    """How long each part of a run took."""

    load: float  # reading and packing the input
    schedule: float  # deciding


@dataclass(frozen=True)
class Summary:
    """The totals of a run. The counts by status, from `scheduled` to `rejected`, sum to `pending`."""

    nodes: int
    pending: int
    scheduled: int
    unschedulable: int
    gated: int
    other_scheduler: int
    unsupported: int
    rejected: int
    preempted: int  # how many victims were evicted
    seconds: Seconds
    kubernetes_version: str = DEFAULT_FEATURES.version  # the release whose decisions these are
    kubernetes_version_source: VersionSource = DEFAULT_FEATURES.version_source


class Result:
    """What `vsched.schedule` decided. Its frames are built when first asked for."""

    summary: Summary

    def __init__(
        self,
        catalog: Catalog,
        node_names: Ints,
        decisions: Decisions,
        usages: tuple[SavedUsage, SavedUsage],
        seconds: Seconds,
        cluster: Cluster | None = None,
        state: FinalState | None = None,
    ) -> None:
        self._state = state
        self._parts = ResultParts(catalog, node_names, decisions, usages, cluster)
        # Comparing bytes is several times as fast as bincount, which widens them first.
        statuses = decisions.status.astype(np.uint8)
        counts = [int(np.count_nonzero(statuses == status.value)) for status in sorted(Status)]
        self.summary = Summary(
            nodes=decisions.node_count,
            pending=len(decisions.pods),
            scheduled=counts[Status.Scheduled],
            unschedulable=counts[Status.Unschedulable],
            gated=counts[Status.Gated],
            other_scheduler=counts[Status.OtherScheduler],
            unsupported=counts[Status.Unsupported],
            rejected=counts[Status.Rejected],
            preempted=len(decisions.evictions),
            seconds=seconds,
            kubernetes_version=catalog.features.version,
            kubernetes_version_source=catalog.features.version_source,
        )

    def __repr__(self) -> str:
        return f"<Result: {self.summary.scheduled} of {self.summary.pending} pods scheduled>"

    @cached_property
    def placements(self) -> "pl.DataFrame":
        """A row for each pending pod, in queue order."""
        return self._frames.placements()

    @cached_property
    def workloads(self) -> "pl.DataFrame":
        """A row for each workload with pending pods: how many it wants, and how many of those got a node."""
        return self._frames.workloads(self.placements)

    @cached_property
    def jobs(self) -> "pl.DataFrame":
        """A row for each job that has not ended, by priority, then age, then the order of the input."""
        return self._frames.jobs(self.placements)

    @cached_property
    def queues(self) -> "pl.DataFrame":
        """A row for each status among the jobs of each queue, with their pods and what all those request."""
        return self._frames.queues(self.jobs)

    @cached_property
    def utilisation(self) -> "pl.DataFrame":
        """A row for each resource of each node: its allocatable, and what is requested before and after.

        The devices of a class count as deviceclass.resource.kubernetes.io/CLASS. Those that several nodes
        reach are in one row without a node. Of GPUs that a plugin shares, the cards in use count.
        """
        return self._frames.utilisation()

    @cached_property
    def fragmentation(self) -> "Fragmentation":
        """The GPUs that are free after the batch: the largest pod that still fits, and all by size."""
        from vsched.engine.fragmentation import of_usage

        return of_usage(self._parts.catalog, self._parts.node_names, self._parts.usages[1])

    def records(self, plugin: str) -> "Records":
        """Return the final records of the `CompiledPlugin` with a name, as frames of pods and of nodes."""
        parts, state = self._parts, self._state
        saved = parts.usages[1].records
        if saved is None or state is None:
            raise InputError(f"no compiled plugin called {plugin} was enabled")
        return saved.frames(plugin, parts.node_names, state.slots, state.pod_records)

    @property
    def cluster(self) -> Cluster:
        """The cluster that results, for any further question. Victims are gone from it."""
        return self.resulting.cluster

    @cached_property
    def resulting(self) -> "ResultingCluster":
        """What gives `cluster`, and the same as a dump."""
        from vsched.cluster.saving.resulting import ResultingCluster

        start, state = self._parts.cluster, self._state
        if start is None or state is None:
            return ResultingCluster()
        return ResultingCluster(start, lambda: changes_of(start, state, self._parts.decisions))

    @cached_property
    def _frames(self) -> "Frames":
        from vsched.engine.frames import Frames  # this imports Polars, which deciding does without

        return Frames(self._parts)
