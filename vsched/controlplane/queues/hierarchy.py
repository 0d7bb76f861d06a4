"""Packs the ClusterQueues, and the cohorts above them, into the tables of the kernels for quotas."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vsched.columns.table import Table
from vsched.controlplane.queues.flavors import flavor_spec
from vsched.controlplane.queues.routing import cohorts_above, why_inactive
from vsched.objects.quantity import Quantity, millis, native
from vsched.objects.queues import (
    AdmissionCheckRule,
    AdmissionChecksStrategy,
    BorrowWithinCohort,
    ClusterQueue,
    Cohort,
    FlavorFungibility,
    FlavorResourceQuota,
    Preemption,
)
from vsched.objects.store import Store
from vsched_kernels.columns.tables import NONE
from vsched_kernels.quota import tables
from vsched_kernels.quota.tables import MOST

PODS = "pods"


@dataclass(slots=True, eq=False)
class Quota:
    """One resource in one flavor, of a ClusterQueue or a cohort. `tables.Quota` describes the amounts."""

    row: int
    flavor: str
    resource: str
    height: int
    parent: "Quota | None" = None
    total: int = 0
    guaranteed: int = 0
    borrowing_limit: int = MOST
    lending_limit: int = MOST
    capacity: int = 0

    @property
    def root(self) -> "Quota":
        """Return the same quota of the root cohort. Jobs compete if they need quotas with one root."""
        quota = self
        while quota.parent:
            quota = quota.parent
        return quota

    def define(self, given: FlavorResourceQuota) -> None:
        """Take in the nominal quota and the limits that an object gives."""
        self.total = min(self.total + self._amount(given.nominal_quota or 0), MOST)
        self.borrowing_limit = self._amount(given.borrowing_limit)
        self.lending_limit = self._amount(given.lending_limit)

    def _amount(self, quantity: Quantity | None) -> int:
        return MOST if quantity is None else min(native(self.resource, millis(quantity)), MOST)


@dataclass(slots=True, eq=False)
class Queue:
    """A ClusterQueue, as it is packed."""

    row: int
    name: str
    source: ClusterQueue
    cohorts: list[str]  # from its own up to the root
    groups: list[list[str]]  # the resources of each resource group
    flavors: list[list[str]]  # likewise, its flavors
    covered: set[str]  # those of all groups
    quotas: dict[tuple[str, str], Quota]  # by flavor and resource
    implies_topology: bool  # all its flavors have a Topology
    tree: int = NONE

    @property
    def is_strict(self) -> bool:
        """Return whether a job that does not fit holds up those behind it."""
        return self.source.spec.queueing_strategy == "StrictFIFO"

    @property
    def preemption(self) -> Preemption:
        """Return which jobs Kueue may evict for one of this queue."""
        return self.source.spec.preemption or Preemption()

    @property
    def fungibility(self) -> FlavorFungibility:
        """Return when a job of this queue goes on to the next flavor."""
        return self.source.spec.flavor_fungibility or FlavorFungibility()

    @property
    def preempts_before_next_flavor(self) -> bool:
        """Return whether a job may rather evict others than take a later flavor."""
        fungibility = self.fungibility
        return (
            fungibility.when_can_preempt not in (None, "TryNextFlavor")
            or fungibility.preference == "PreemptionOverBorrowing"
        )

    @property
    def orders_by_usage(self) -> bool:
        """Return whether jobs go by the past usage of their LocalQueues."""
        scope = self.source.spec.admission_scope
        return scope is not None and scope.admission_mode == "UsageBasedAdmissionFairSharing"

    def admission_checks(self, flavors: Iterable[str]) -> list[str]:
        """Return the names of the checks that a job must pass on these flavors."""
        spec, own = self.source.spec, set(flavors)
        rules = list(map(AdmissionCheckRule, spec.admission_checks or ()))
        rules += (spec.admission_checks_strategy or AdmissionChecksStrategy()).admission_checks or ()
        return [rule.name for rule in rules if not rule.on_flavors or own.intersection(rule.on_flavors)]


class Hierarchy:
    """All ClusterQueues and cohorts. Each dict of names gives the numbers that the tables use."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.tables = tables.Quotas()
        self.resources = {PODS: 0}
        self.flavors: dict[str, int] = {}
        self.quotas: list[Quota] = []
        self.queues: dict[str, Queue] = {}
        self.trees: list[list[Queue]] = []
        self._cohort_quotas: dict[str, dict[tuple[str, str], Quota]] = defaultdict(dict)
        self._group_resources = Table(np.dtype(np.int32))
        self._group_flavors = Table(tables.GroupFlavor.dtype)
        self._groups = Table(tables.ResourceGroup.dtype)
        self._queues = Table(tables.Queue.dtype)
        for (_, name), source in store[ClusterQueue].items():
            self._add_queue(name, source)
        self._add_cohorts()
        self._fill_tables()

    def charged_quota(self, queue: Queue, flavor: str, resource: str) -> Quota | None:
        """Return the quota that some usage counts against. If the queue has none now, a cohort may."""
        owners = [queue.quotas, *(self._cohort_quotas[name] for name in queue.cohorts)]
        return next((quotas[flavor, resource] for quotas in owners if (flavor, resource) in quotas), None)

    def _add_queue(self, name: str, source: ClusterQueue) -> None:
        queue = self.queues[name] = Queue(
            row=len(self.queues),
            name=name,
            source=source,
            cohorts=cohorts_above(self._store, source) or [],
            groups=[],
            flavors=[],
            covered=set(),
            quotas={},
            implies_topology=all(flavor_spec(self._store, each).topology_name for each in source.flavors),
        )
        first_group, first_quota = self._groups.count, len(self.quotas)
        for group in source.spec.resource_groups or ():
            resources = [
                each for each in dict.fromkeys(group.covered_resources or ()) if each not in queue.covered
            ]
            flavors = {flavor.name: flavor for flavor in group.flavors or ()}
            if not resources or not flavors:
                continue
            queue.groups.append(resources)
            queue.flavors.append(list(flavors))
            queue.covered.update(resources)
            flavor_rows = []
            for flavor in flavors.values():
                flavor_rows.append(
                    (self.flavors.setdefault(flavor.name, len(self.flavors)), len(self.quotas))
                )
                given = {quota.name: quota for quota in flavor.resources or ()}
                for resource in resources:
                    quota = self._quota(queue.quotas, flavor.name, resource, height=0)
                    quota.define(given.get(resource) or FlavorResourceQuota(resource))
            numbers = [self.resources.setdefault(each, len(self.resources)) for each in resources]
            self._groups.add(self._group_resources.span_of(numbers), self._group_flavors.span(flavor_rows))
        borrowing = queue.preemption.borrow_within_cohort or BorrowWithinCohort()
        row = self._queues.values(
            groups=first_group << 32 | self._groups.count,
            quotas=first_quota << 32 | len(self.quotas),
            tree=NONE,
            first_job=NONE,
            head=NONE,
            is_strict=queue.is_strict,
            avoids_borrowing=queue.fungibility.when_can_borrow == "TryNextFlavor",
            preempts_while_borrowing=borrowing.policy == "LowerPriority",
            always_reclaims=queue.preemption.reclaim_within_cohort == "Any",
        )
        self._queues.add(*row)

    def _quota(self, owned: dict[tuple[str, str], Quota], flavor: str, resource: str, height: int) -> Quota:
        """Return one of the quotas of a queue or a cohort, which is added if it is new."""
        if (flavor, resource) not in owned:
            owned[flavor, resource] = Quota(len(self.quotas), flavor, resource, height)
            self.quotas.append(owned[flavor, resource])
        return owned[flavor, resource]

    def _add_cohorts(self) -> None:
        """Give each cohort its own quotas and what its children lend, and work out each quota's capacity."""
        store = self._store
        cohorts = {name: cohort for (_, name), cohort in store[Cohort].items()}
        above = {name: path for name in cohorts if (path := cohorts_above(store, cohorts[name])) is not None}
        deepest_first = sorted(above, key=lambda name: -len(above[name]))
        # An inactive queue still lends its quota, but adds nothing to the height.
        heights: dict[str, int] = defaultdict(int)
        for queue in self.queues.values():
            if queue.cohorts and not why_inactive(store, queue.source):
                heights[queue.cohorts[0]] = 1
        for name in deepest_first:
            for parent in above[name][:1]:
                heights[parent] = max(heights[parent], heights[name] + 1)
        for name in deepest_first:
            for group in cohorts[name].spec.resource_groups or ():
                for flavor in group.flavors or ():
                    for given in flavor.resources or ():
                        self._quota(self._cohort_quotas[name], flavor.name, given.name, heights[name]).define(
                            given
                        )
        children = [(queue.quotas, queue.cohorts[0]) for queue in self.queues.values() if queue.cohorts]
        children += [(self._cohort_quotas[name], above[name][0]) for name in deepest_first if above[name]]
        for owned, cohort in children:
            for quota in owned.values():
                quota.guaranteed = max(0, quota.total - quota.lending_limit)
                quota.parent = self._quota(
                    self._cohort_quotas[cohort], quota.flavor, quota.resource, heights[cohort]
                )
                quota.parent.total = min(quota.parent.total + quota.total - quota.guaranteed, MOST)
        for quota in self.quotas:
            quota.capacity = quota.total
        for owned, _ in reversed(children):
            for quota in owned.values():
                assert quota.parent
                with_parent = quota.guaranteed + quota.parent.capacity
                quota.capacity = min(with_parent, quota.total + quota.borrowing_limit, MOST)

    def _fill_tables(self) -> None:
        by_root: dict[str | Queue, list[Queue]] = defaultdict(list)
        for queue in self.queues.values():
            by_root[queue.cohorts[-1] if queue.cohorts else queue].append(queue)
        self.trees = list(by_root.values())
        order = Table(np.dtype(np.int32))
        trees = [(order.span_of(queue.row for queue in tree), 0) for tree in self.trees]
        for number, tree in enumerate(self.trees):
            for queue in tree:
                queue.tree = self._queues.array["tree"][queue.row] = number
        quotas: Any = np.zeros(len(self.quotas), tables.Quota.dtype)
        quotas["parent"] = [quota.parent.row if quota.parent else NONE for quota in self.quotas]
        for field in ("height", "total", "guaranteed", "borrowing_limit", "capacity"):
            quotas[field] = [getattr(quota, field) for quota in self.quotas]
        arrays = {
            "quotas": quotas,
            "group_resources": self._group_resources.array,
            "group_flavors": self._group_flavors.array,
            "groups": self._groups.array,
            "queues": self._queues.array,
            "trees": np.array(trees, tables.Tree.dtype),
            "queue_order": order.array,
        }
        for field, array in arrays.items():
            setattr(self.tables, field, array)
        self.tables.pods_resource = self.resources[PODS]
