"""Which disruption budgets stand in the way of evictions.

The eviction API is not the scheduler: for it an empty selector covers a whole namespace.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.columns.matching import Labelled
from vsched.controlplane.disruption import disruptions_allowed
from vsched.engine.batch import Decisions, Status
from vsched.objects.policies import PodDisruptionBudget
from vsched.objects.store import Key
from vsched.whatif.simulator import Stage, joined
from vsched_kernels.columns.tables import NONE


class Strain(NamedTuple):
    budget: str
    allowed: int
    evicted: int
    blocks: bool  # otherwise the drain only waits for replacements
    reason: str


class Budgets:
    def __init__(self, stage: Stage, backlog: Decisions) -> None:
        self._sets = stage.catalog.pods.array["labels"].copy()
        self._covering: dict[int, list[Key]] = defaultdict(list)  # by label set
        self._allowed: dict[Key, int] = {}
        if budgets := stage.store[PodDisruptionBudget]:
            self._match(stage, budgets)
            self._settle(stage, budgets, backlog)

    def strained(self, moving: Ids, stranded: Ids, lost: Ids) -> list[Strain]:
        if not self._covering:
            return []
        evicted, unreplaced = joined(moving, lost), joined(stranded, lost)
        counts, gone, found = self._count(evicted), self._count(unreplaced), []
        covering = [self._covering.get(each, ()) for each in set(self._sets[evicted].tolist())]
        shared = {key for keys in covering if len(keys) > 1 for key in keys}
        for key, count in sorted(counts.items()):
            allowed, blocks = self._allowed[key], True
            if key in shared:
                reason = "a pod has several budgets, so its eviction is refused"
            elif count <= allowed:
                continue
            elif not allowed:
                reason = "it allows no disruption"
            elif gone[key] >= allowed:
                reason = "pods that are not replaced use it up"
            else:
                reason, blocks = "evictions wait for replacements to be ready", False
            found.append(Strain("/".join(key), allowed, count, blocks, reason))
        return found

    def _count(self, pods: Ids) -> Counter[Key]:
        counts = Counter[Key]()
        for label_set, count in Counter(self._sets[pods].tolist()).items():
            for key in self._covering.get(label_set, ()):
                counts[key] += count
        return counts

    def _match(self, stage: Stage, budgets: dict[Key, PodDisruptionBudget]) -> None:
        by_namespace, indexes = defaultdict(list), {}
        for label_set, pod in zip(*np.unique(self._sets, return_index=True), strict=True):
            by_namespace[stage.catalog.pod_namespaces[pod]].append(int(label_set))
        for key, budget in budgets.items():
            sets = by_namespace[key[0]]
            if key[0] not in indexes:
                indexes[key[0]] = Labelled([stage.catalog.labels_of(each) for each in sets])
            for position in indexes[key[0]].matching(budget.spec.selector):
                self._covering[sets[position]].append(key)

    def _settle(self, stage: Stage, budgets: dict[Key, PodDisruptionBudget], backlog: Decisions) -> None:
        """A budget whose pods the backlog placed or preempted is worked out anew."""
        pods = joined(stage.cluster.placed, stage.cluster.pending)
        pods = pods[~stage.catalog.pods.array["terminating"][pods]]
        changed = self._count(
            joined(backlog.pods[backlog.status == Status.Scheduled], backlog.evictions["victim"])
        )
        expected = self._count(pods)
        healthy = self._count(pods[stage.engine.node_of(pods) != NONE])
        for key, budget in budgets.items():
            self._allowed[key] = (
                disruptions_allowed(budget.spec, healthy[key], expected[key])
                if key in changed
                else (budget.status and budget.status.disruptions_allowed) or 0
            )
