"""The disruption controller: how many disruptions a PodDisruptionBudget allows.

Loading counts each budget's pods once, in `reconcile_budgets`. A question that then places or evicts pods
asks `budget_counts`, which starts from those counts.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from vsched.controlplane import topology_labels
from vsched.controlplane.ownership import (
    PodsByLabels,
    PodsByOwner,
    PodSet,
    all_pod_sets,
    count_pods,
    made_pod_sets,
)
from vsched.controlplane.workloads import deployments_of_replica_sets
from vsched.features import DEFAULT_FEATURES, Features
from vsched.objects.owners import SCALABLE
from vsched.objects.pod import Pod
from vsched.objects.policies import BudgetSpec, BudgetStatus, PodDisruptionBudget
from vsched.objects.store import Key, Store

_WITHOUT_SCALE = {"DaemonSet", "Job", "Node"}  # the built-in controllers that have no replicas to count
_NO_SCALE = "a pod's controller has no scale subresource, so it allows no disruption"


class ReconciledStatus(BudgetStatus, frozen=True):
    """A budget's status once its pods are counted. Preemption reads its `disruptions_allowed`."""

    current_healthy: int = 0
    expected_pods: int = 0
    unhealthy_pods: frozenset[str] = frozenset()  # names of pods on nodes that `current_healthy` leaves out
    has_new_pods: bool = False  # a workload lacked some of the budget's pods, so vsched made them
    lacks_scale: bool = False  # the controller cannot count its expected pods, and so allows nothing
    assumes_scale: bool = False  # the expected pods include those of a controller of an unknown kind


class BudgetCounts(NamedTuple):
    """What the eviction API reads of a budget's status."""

    allowed: int
    healthy: int
    desired: int
    expects_pods: bool  # otherwise it allows nothing, however many are healthy
    error: str | None = None  # why the controller cannot count
    assumes_scale: bool = False

    def with_more_healthy(self, count: int) -> "BudgetCounts":
        """Return the counts once so many more of the budget's pods are healthy."""
        if not count or not self.expects_pods:
            return self
        healthy = self.healthy + count
        return self._replace(allowed=max(healthy - self.desired, 0), healthy=healthy)


def budget_counts(budget: PodDisruptionBudget, placed: int, evicted: Collection[str]) -> BudgetCounts:
    """Return a budget's counts once `placed` of its pending pods run, and the pods named are evicted.

    A placed pod is taken to become ready. An evicted pod costs a disruption only if it was healthy. Neither
    changes the number of expected pods, which follows from the controllers' replicas.
    """
    spec, status = budget.spec, budget.status
    assert isinstance(status, ReconciledStatus), "loading reconciles every budget"
    desired = _desired_healthy(spec, status.expected_pods)
    if status.lacks_scale:
        return BudgetCounts(0, status.current_healthy, desired, False, _NO_SCALE)
    healthy = status.current_healthy + placed - sum(name not in status.unhealthy_pods for name in evicted)
    allowed = status.disruptions_allowed or 0
    if placed or evicted or status.has_new_pods:
        allowed = _allowed(spec, healthy, status.expected_pods)
    expects_pods = status.expected_pods > 0 or not _needs_scale(spec)
    return BudgetCounts(allowed, healthy, desired, expects_pods, None, status.assumes_scale)


def reconcile_budgets(store: Store, features: Features = DEFAULT_FEATURES) -> None:
    """Give each budget a `ReconciledStatus`. Call this once the workloads have made their missing pods."""
    budgets = store[PodDisruptionBudget]
    if budgets:
        reconciler = _BudgetReconciler(store, features)
        for key, budget in budgets.items():
            budgets[key] = replace(budget, status=reconciler.status_of(key[0], budget))


def _allowed(spec: BudgetSpec, healthy: int, expected: int) -> int:
    """Return the healthy pods beyond those desired. A budget that expects no pods allows nothing."""
    if not expected and _needs_scale(spec):
        return 0
    return max(healthy - _desired_healthy(spec, expected), 0)


def _needs_scale(spec: BudgetSpec) -> bool:
    """Tell whether a budget is measured against its controllers' replicas."""
    return not isinstance(spec.min_available, int)


def _desired_healthy(spec: BudgetSpec, expected: int) -> int:
    """Return how many pods must stay healthy."""
    if spec.min_available is not None:
        return _scaled(spec.min_available, expected)
    if spec.max_unavailable is not None:
        return max(expected - _scaled(spec.max_unavailable, expected), 0)
    return 0


def _scaled(amount: int | str, total: int) -> int:
    """Return a number as it is, or a percentage of the total, rounded up."""
    return amount if isinstance(amount, int) else -(-int(amount[:-1]) * total // 100)


class _BudgetReconciler:
    """Works out the statuses of a store's budgets."""

    def __init__(self, store: Store, features: Features) -> None:
        self._store = store
        self._copies_labels = topology_labels.matter_to_budgets(store, features)
        self._made = self._by_labels(made_pod_sets(store))
        self._unhealthy = self._by_labels(
            each for each in all_pod_sets(store) if not _is_healthy(each.pod) and _is_on_node(each.pod)
        )

    def status_of(self, namespace: str, budget: PodDisruptionBudget) -> ReconciledStatus:
        """Count a budget's pods. A stored `disruptionsAllowed` is kept, since the scheduler goes by it."""
        stored = budget.status or BudgetStatus()
        if (stored.observed_generation or math.inf) < (budget.metadata.generation or 0):
            stored = BudgetStatus(disrupted_pods=stored.disrupted_pods)  # the counts are for an earlier spec
        made = self._made.matching(namespace, budget.spec.selector)
        is_counted = stored.disruptions_allowed is not None
        # The kinds of controller matter only where the status does not speak for all pods.
        kinds: set[str] = set()
        if _needs_scale(budget.spec):
            kinds = _controller_kinds(
                made if is_counted else self._all.matching(namespace, budget.spec.selector)
            )
        has_failed = any(each.reason == "SyncFailed" for each in stored.conditions or ())
        lacks_scale = bool(kinds & _WITHOUT_SCALE) or (has_failed and _needs_scale(budget.spec))
        if lacks_scale:
            healthy, expected, allowed = stored.current_healthy or 0, stored.expected_pods or 0, 0
        elif is_counted:
            healthy, expected = self._stored_counts(namespace, budget, made)
            allowed = stored.disruptions_allowed or 0
        else:
            healthy = self._count_healthy(namespace, budget)
            expected = self._count_expected(namespace, budget)
            allowed = _allowed(budget.spec, healthy, expected)
        unhealthy = self._unhealthy.matching(namespace, budget.spec.selector)
        unhealthy_names = frozenset(name for pod_set in unhealthy for name in pod_set.names)
        return ReconciledStatus(
            disruptions_allowed=allowed,
            current_healthy=healthy,
            expected_pods=expected,
            disrupted_pods=stored.disrupted_pods,
            unhealthy_pods=unhealthy_names.union(stored.disrupted_pods or ()),
            has_new_pods=bool(made),
            lacks_scale=lacks_scale,
            assumes_scale=not kinds <= SCALABLE.keys(),
        )

    def _stored_counts(
        self, namespace: str, budget: PodDisruptionBudget, made: list[PodSet]
    ) -> tuple[int, int]:
        """Return the healthy and expected pods of a stored status, brought up to date with the `made` pods.

        A count that the status lacks is worked out from the pods.
        """
        stored = budget.status or BudgetStatus()
        made_healthy = count_pods(each for each in made if _is_healthy(each.pod))
        healthy, expected = stored.current_healthy, stored.expected_pods
        if healthy is None:
            healthy = self._count_healthy(namespace, budget) - made_healthy
        if expected is None:
            expected = self._count_expected(namespace, budget)
        # An eviction lowers disruptionsAllowed at once, and currentHealthy only at the next reconciliation.
        healthy = min(healthy, _desired_healthy(budget.spec, expected) + (stored.disruptions_allowed or 0))
        if not made:
            return healthy, expected

        # A made pod is either one more replica, as when a later file scales a workload up, or one that the
        # status expects already. The controllers' replicas tell how many are of the first kind.
        replicas = self._count_expected(namespace, budget)
        if not replicas:
            return healthy, 0
        expected += min(max(replicas - expected, 0), count_pods(made))
        # The status may count as healthy a pod that the input lacks. Its stand-in must not count twice.
        healthy = min(healthy, max(expected - count_pods(made), 0))
        return healthy + made_healthy, expected

    def _count_healthy(self, namespace: str, budget: PodDisruptionBudget) -> int:
        """Count a budget's ready pods, except those whose eviction it has granted already."""
        healthy = [
            each for each in self._all.matching(namespace, budget.spec.selector) if _is_healthy(each.pod)
        ]
        if budget.status and budget.status.disrupted_pods:
            disrupted = budget.status.disrupted_pods
            return sum(name not in disrupted for pod_set in healthy for name in pod_set.names)
        return count_pods(healthy)

    def _count_expected(self, namespace: str, budget: PodDisruptionBudget) -> int:
        """Count the pods that a budget expects: its pods for a whole minAvailable, else their replicas."""
        spec = budget.spec
        if spec.min_available is None and spec.max_unavailable is None:
            return 0
        pod_sets = self._all.matching(namespace, spec.selector)
        return count_pods(pod_sets) if isinstance(spec.min_available, int) else self._count_replicas(pod_sets)

    def _count_replicas(self, pod_sets: list[PodSet]) -> int:
        """Sum the replicas of the pods' controllers. One that the input lacks has as many as it has pods."""
        pods_by_owner: Counter[tuple[str, Key]] = Counter()
        for pod_set in pod_sets:
            owner = pod_set.pod.metadata.controller
            if owner is None:
                continue
            if owner.kind in _WITHOUT_SCALE:
                return 0  # these have no scale, so the disruption controller fails and allows nothing
            kind, key = owner.kind or "", (pod_set.namespace, owner.name or "")
            if kind == "ReplicaSet" and key in self._deployments:
                kind, key = "Deployment", self._deployments[key]
            pods_by_owner[kind, key] += len(pod_set.names)
        total = 0
        for (kind, key), pods in pods_by_owner.items():
            controller = self._store[SCALABLE[kind]].get(key) if kind in SCALABLE else None
            total += controller.spec.replicas if controller else pods
        return total

    def _by_labels(self, pod_sets: Iterable[PodSet]) -> PodsByLabels:
        if self._copies_labels:
            pod_sets = topology_labels.with_copied_labels(self._store, pod_sets)
        return PodsByLabels(pod_sets)

    # These two go through every pod, so they are built only if some status does not have the counts.
    @cached_property
    def _all(self) -> PodsByLabels:
        return self._by_labels(all_pod_sets(self._store))

    @cached_property
    def _deployments(self) -> dict[Key, Key]:
        return deployments_of_replica_sets(self._store, PodsByOwner(self._store))


def _is_on_node(pod: Pod) -> bool:
    return bool(pod.spec.node_name) and not pod.finished


def _is_healthy(pod: Pod) -> bool:
    """Tell whether a pod is on a node, ready and not being deleted."""
    return _is_on_node(pod) and not pod.metadata.deletion_timestamp and pod.is_ready


def _controller_kinds(pod_sets: list[PodSet]) -> set[str]:
    return {owner.kind or "" for each in pod_sets if (owner := each.pod.metadata.controller)}
