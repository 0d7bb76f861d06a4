"""Finds the disruption budgets that would block or slow a drain.

What a budget allows comes from `controlplane.disruption`. This module plays the eviction API, for which,
unlike for the scheduler, an empty selector covers a whole namespace.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.columns.catalog import Catalog
from vsched.columns.matching import LabelMatcher
from vsched.controlplane.disruption import disruptions_allowed
from vsched.engine.batch import Decisions, Status
from vsched.objects.policies import PodDisruptionBudget
from vsched.objects.store import Key
from vsched.whatif.simulator import Simulator, concat_ids


class BudgetConflict(NamedTuple):
    """A budget that stands in the way of a drain: a row of `Drain.budgets`."""

    budget: str  # NAMESPACE/NAME
    allowed: int  # disruptions, when the drain starts
    evicted: int  # pods of the budget that the drain evicts
    blocks: bool  # otherwise the drain only waits for replacements
    reason: str


class BudgetChecker:
    """Checks evictions against what a cluster's budgets allow once its backlog has been scheduled."""

    def __init__(self, simulator: Simulator, backlog: Decisions) -> None:
        catalog = simulator.catalog
        budgets = simulator.store[PodDisruptionBudget]
        self._label_sets = catalog.pods.array["labels"].copy()  # by pod
        self._budgets_of: dict[int, list[Key]] = {}  # by label set, the budgets that cover its pods
        self._allowed: dict[Key, int] = {}
        if not budgets:
            return
        self._budgets_of = self._match(catalog, budgets)
        placed = self._count(backlog.pods[backlog.status == Status.Scheduled])
        preempted = defaultdict(list)
        for victim in backlog.evictions["victim"].tolist():
            for key in self._budgets_of.get(int(self._label_sets[victim]), ()):
                preempted[key].append(catalog.pod_names[victim])
        for key, budget in budgets.items():
            self._allowed[key] = disruptions_allowed(budget, placed[key], preempted[key])

    def conflicts(self, displaced: Ids, stranded: Ids, lost: Ids) -> list[BudgetConflict]:
        """Return the budgets in the way of evicting the `displaced` and the `lost` pods, in order of name.

        `stranded` holds the displaced pods whose replacements fit nowhere.
        """
        if not self._budgets_of:
            return []
        evicted = concat_ids(displaced, lost)
        unreplaced = self._count(concat_ids(stranded, lost))
        overlapping = self._overlapping(evicted)
        conflicts = []
        for key, count in sorted(self._count(evicted).items()):
            allowed = self._allowed[key]
            blocks = True
            if key in overlapping:
                reason = "a pod has several budgets, so its eviction is refused"
            elif count <= allowed:
                continue
            elif not allowed:
                reason = "it allows no disruption"
            elif unreplaced[key] >= allowed:
                reason = "pods that are not replaced use it up"
            else:
                reason = "evictions wait for replacements to be ready"
                blocks = False
            conflicts.append(BudgetConflict("/".join(key), allowed, count, blocks, reason))
        return conflicts

    def _count(self, pods: Ids) -> Counter[Key]:
        """Count how many of these pods each budget covers."""
        counts = Counter[Key]()
        for label_set, count in Counter(self._label_sets[pods].tolist()).items():
            for key in self._budgets_of.get(label_set, ()):
                counts[key] += count
        return counts

    def _overlapping(self, pods: Ids) -> set[Key]:
        """Return the budgets that cover one of these pods together with another budget."""
        overlapping = set()
        for label_set in set(self._label_sets[pods].tolist()):
            keys = self._budgets_of.get(label_set, ())
            if len(keys) > 1:
                overlapping.update(keys)
        return overlapping

    def _match(self, catalog: Catalog, budgets: dict[Key, PodDisruptionBudget]) -> dict[int, list[Key]]:
        """Return, by label set, the budgets that select it. A label set belongs to one namespace."""
        by_namespace = defaultdict(list)
        for label_set, first_pod in zip(*np.unique(self._label_sets, return_index=True), strict=True):
            by_namespace[catalog.pod_namespaces[first_pod]].append(int(label_set))
        indexes = {}
        budgets_of = defaultdict(list)
        for (namespace, name), budget in budgets.items():
            label_sets = by_namespace[namespace]
            if namespace not in indexes:
                indexes[namespace] = LabelMatcher([catalog.labels_of(each) for each in label_sets])
            for position in indexes[namespace].matching(budget.spec.selector):
                budgets_of[label_sets[position]].append((namespace, name))
        return budgets_of
