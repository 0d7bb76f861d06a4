"""Gives a disruption budget that has no status the one that its controller would compute."""

from collections import Counter
from typing import cast

from msgspec.structs import replace

from vsched.controlplane.ownership import ByLabels, Census, Group, groups_of
from vsched.controlplane.workloads import deployments_of_sets
from vsched.objects.owners import Deployment, ReplicaSet, ReplicationController, StatefulSet
from vsched.objects.policies import BudgetSpec, BudgetStatus, PodDisruptionBudget
from vsched.objects.store import Key, Store

_Scaled = Deployment | ReplicaSet | ReplicationController | StatefulSet
_SCALED = {kind.__name__: kind for kind in (Deployment, ReplicaSet, ReplicationController, StatefulSet)}


def reconcile_budgets(store: Store) -> None:
    budgets = store[PodDisruptionBudget]
    unsettled = [
        key for key, each in budgets.items() if not each.status or each.status.disruptions_allowed is None
    ]
    if not unsettled:
        return
    pods, deployments = ByLabels(groups_of(store)), deployments_of_sets(store, Census(store))
    for key in unsettled:
        budget = budgets[key]
        groups = pods.matching(key[0], budget.spec.selector)
        healthy = sum(len(group.names) for group in groups if _healthy(group))
        allowed = disruptions_allowed(budget.spec, healthy, _expected(store, groups, deployments))
        budgets[key] = replace(
            budget, status=replace(budget.status or BudgetStatus(), disruptions_allowed=allowed)
        )


def disruptions_allowed(spec: BudgetSpec, healthy: int, expected: int) -> int:
    if isinstance(spec.min_available, int):
        return max(healthy - spec.min_available, 0)
    if spec.min_available is not None:
        desired = _of(spec.min_available, expected)
    elif spec.max_unavailable is not None:
        desired = max(expected - _of(spec.max_unavailable, expected), 0)
    else:
        return 0
    return max(healthy - desired, 0) if expected else 0


def _of(amount: int | str, total: int) -> int:
    """A percentage is rounded up."""
    return amount if isinstance(amount, int) else -(-int(amount[:-1]) * total // 100)


def _healthy(group: Group) -> bool:
    """A pod that was typed with a node and no conditions is taken to be ready."""
    pod = group.pod
    if pod.finished or pod.metadata.deletion_timestamp or not pod.spec.node_name:
        return False
    if pod.status is None or not pod.status.conditions:
        return not pod.metadata.resource_version
    ready = pod.status.condition("Ready")
    return ready is not None and str(ready.status) == "True"


def _expected(store: Store, groups: list[Group], deployments: dict[Key, Key]) -> int:
    """The replicas of the pods' controllers. For one that is not in the input, its pods are counted."""
    counts: Counter[tuple[str, Key]] = Counter()
    for group in groups:
        if owner := group.pod.metadata.controller:
            if owner.kind in ("DaemonSet", "Job"):
                return 0  # they have no scale, so the controller fails and allows nothing
            kind, key = owner.kind or "", (group.namespace, owner.name or "")
            if kind == "ReplicaSet" and key in deployments:
                kind, key = "Deployment", deployments[key]
            counts[kind, key] += len(group.names)
    total = 0
    for (kind, key), count in counts.items():
        found = store[_SCALED[kind]].get(key) if kind in _SCALED else None
        total += cast(_Scaled, found).spec.replicas if found else count
    return total
