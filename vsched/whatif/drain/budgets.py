"""Finds the disruption budgets that would block or slow a drain.

`controlplane.disruption` says what a budget allows, and `controlplane.eviction` what it refuses. This module
matches pods to budgets as the eviction API does, for which an empty selector covers a whole namespace.
"""

from collections import Counter, defaultdict
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from vsched.columns.catalog import Catalog
from vsched.columns.matching import LabelMatcher
from vsched.controlplane import topology_labels
from vsched.controlplane.disruption import BudgetCounts, budget_counts
from vsched.controlplane.eviction import SEVERAL_BUDGETS, Evictee, Readiness, Verdict, judge
from vsched.objects.policies import PodDisruptionBudget
from vsched.objects.store import Key
from vsched.whatif.drain.pods import PodRecords
from vsched.whatif.simulator import Simulator
from vsched_kernels.columns.tables import NONE


class BudgetConflict(NamedTuple):
    """A budget that stands in the way of a drain. The first five fields are a row of `Drain.budgets`."""

    budget: str  # NAMESPACE/NAME
    allowed: int  # disruptions, when the drain starts
    evicted: int  # pods of the budget that the drain evicts
    blocks: bool  # otherwise the drain only waits for replacements
    reason: str
    refused: list[int]  # the pods whose eviction it refuses for good
    pods: list[int]  # those that `evicted` counts


class BudgetChecker:
    """Checks evictions against what a cluster's budgets allow once its backlog has been scheduled."""

    def __init__(self, simulator: Simulator, records: PodRecords, placed: list[int], gone: list[int]) -> None:
        """`placed` has the pods that became ready after loading, and `gone` those that left a node."""
        catalog = simulator.catalog
        self._budgets = simulator.store[PodDisruptionBudget]
        self._records = records
        self._label_sets: list[int] = []  # by pod
        self._has_volumes: list[bool] = []  # likewise
        self._budgets_of: dict[int, list[Key]] = {}  # by label set, the budgets that cover its pods
        self._counts: dict[Key, BudgetCounts] = {}
        self._assuming_scale: set[Key] = set()  # the budgets whose counts assume a scale subresource
        self._pod_names = catalog.pod_names
        self._became_ready: set[int] = set()  # the pods that `_gained` counts
        self._gained = Counter[Key]()  # by budget: how many pods have become ready since loading
        self._left: dict[Key, list[str]] = defaultdict(list)  # by budget: the other pods that left a node
        if not self._budgets:
            return
        self._label_sets = _label_sets_now(simulator)
        self._has_volumes = (catalog.pods.array["volumes"] != NONE).tolist()
        self._budgets_of = _match(catalog, self._label_sets, self._budgets)
        self._counts = {key: budget_counts(budget, 0, ()) for key, budget in self._budgets.items()}
        self.count(placed, gone)
        self._assuming_scale = {key for key, counts in self._counts.items() if counts.assumes_scale}

    def count(self, placed: list[int], gone: list[int]) -> None:
        """Take in that the pods in `gone` have left their nodes, and those in `placed` have become ready."""
        touched = set()
        for pod in gone:
            for key in self._covering(pod):
                touched.add(key)
                if pod in self._became_ready:
                    self._gained[key] -= 1
                else:
                    self._left[key].append(self._pod_names[pod])
        self._became_ready.difference_update(gone)
        self._became_ready.update(placed)
        gained = Counter(key for pod in placed for key in self._covering(pod))
        self._gained.update(gained)
        for key in touched.union(gained):
            self._counts[key] = budget_counts(self._budgets[key], self._gained[key], self._left[key])

    def conflicts(self, evicted: list[int], replaced: Container[int]) -> list[BudgetConflict]:
        """Return the budgets in the way of evicting some pods, in order of name.

        `replaced` holds the pods whose replacements get a node.
        """
        if not self._budgets_of:
            return []
        by_budget = defaultdict(list)
        for pod in evicted:
            for key in self._covering(pod):
                by_budget[key].append(pod)
        conflicts = []
        for key, pods in sorted(by_budget.items()):
            if verdict := self._verdict(key, pods, replaced):
                counts = self._counts[key].allowed, len(pods), bool(verdict.refused)
                conflicts.append(BudgetConflict("/".join(key), *counts, *verdict, pods))
        return conflicts

    def assuming_scale(self, evicted: list[int]) -> list[int]:
        """Return those of the pods whose budget was counted as if their controller had a scale."""
        if not self._assuming_scale:
            return []
        return [pod for pod in evicted if not self._assuming_scale.isdisjoint(self._covering(pod))]

    def _verdict(self, key: Key, pods: list[int], replaced: Container[int]) -> Verdict | None:
        """Return how one budget holds up the eviction of these pods of its own."""
        traits = self._records.traits
        overlapping = [
            pod
            for pod in pods
            if len(self._covering(pod)) > 1 and traits[pod].readiness is not Readiness.STARTING
        ]
        # A pod with volumes is not like any other, since they decide where it can go.
        evictees = [
            Evictee(
                pod, traits[pod].readiness, pod in replaced, pod if self._has_volumes[pod] else traits[pod]
            )
            for pod in pods
            if pod not in overlapping
        ]
        always_allows_unready = self._budgets[key].spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        verdict = judge(self._counts[key], always_allows_unready, evictees)
        if overlapping:
            return Verdict(SEVERAL_BUDGETS, overlapping + (verdict.refused if verdict else []))
        return verdict

    def _covering(self, pod: int) -> list[Key]:
        return self._budgets_of.get(self._label_sets[pod], []) if self._budgets_of else []


def _label_sets_now(simulator: Simulator) -> list[int]:
    """Return each pod's label set, with the labels that it got from its node if a budget reads those."""
    catalog, engine, store = simulator.catalog, simulator.engine, simulator.store
    rows = catalog.pods.array
    label_sets: list[int] = rows["labels"].tolist()
    if not topology_labels.matter_to_budgets(store, catalog.features):
        return label_sets
    engine.refresh()
    slots = engine.node_of(np.arange(len(rows)))
    nodes = np.where(slots == NONE, rows["node"], engine.names[slots])
    lacks_labels = (rows["node"] == NONE) | catalog.shapes.array["awaits_labels"][rows["shape"]]
    for pod in np.flatnonzero(lacks_labels & (nodes != NONE)).tolist():
        copied = topology_labels.copied_from(store, catalog.tags.texts[nodes[pod]])
        labels = catalog.labels_of(label_sets[pod]) | copied
        label_sets[pod] = simulator.cluster.packer.label_sets.pack(catalog.pod_namespaces[pod], labels, [])
    return label_sets


def _match(
    catalog: Catalog, by_pod: list[int], budgets: dict[Key, PodDisruptionBudget]
) -> dict[int, list[Key]]:
    """Return, by label set, the budgets that select it. A label set belongs to one namespace."""
    by_namespace = defaultdict(list)
    for label_set, first_pod in zip(*np.unique(by_pod, return_index=True), strict=True):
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
