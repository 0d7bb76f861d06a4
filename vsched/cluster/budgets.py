"""DefaultPreemption."""

from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import UNLABELLED, in_namespaces
from vsched.objects.pod import PodStatus
from vsched.objects.policies import BudgetStatus, PodDisruptionBudget
from vsched.objects.store import Key, Store

_UNLIMITED = 2**31 - 1


class Budgets:
    """Packs disruption budgets. One that is gone keeps its row, and allows everything."""

    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog, self._store = catalog, store
        self._rows: dict[Key, dict[int, int]] = {}  # by budget and counter
        self._disrupted: dict[Key, set[str]] = {}
        # For each pod that a budget lists as disrupted already, the marks that exempt it.
        self.exempt: dict[Key, list[int]] = {}
        for key in store[PodDisruptionBudget]:
            self.update(key)

    def update(self, key: Key) -> tuple[list[int], list[Key]]:
        """Pack a budget as the store has it now. Returns its rows, and the pods whose marks changed."""
        catalog, budget = self._catalog, self._store[PodDisruptionBudget].get(key)
        status = (budget.status if budget else None) or BudgetStatus()
        selector, rows = budget.spec.selector if budget else None, self._rows.setdefault(key, {})
        for row in rows.values():
            catalog.budgets.array["allowed"][row] = _UNLIMITED
        if selector is None or selector.empty:
            return list(rows.values()), self._mark(key, set())
        tags, disrupted = catalog.tags, set(status.disrupted_pods or ())
        marks = [tags.mark(UNLABELLED), *([tags.mark("disrupted", key[1])] if disrupted else [])]
        counted = [
            in_namespaces(tags, key[0]),
            selectors.label_selector(tags, selector),
            selectors.negation(selectors.having(*marks)),
        ]
        counter, allowed = catalog.pod_selector(selectors.all_of(counted)), status.disruptions_allowed or 0
        if counter in rows:
            catalog.budgets.array["allowed"][rows[counter]] = allowed
        else:
            rows[counter] = catalog.budgets.add(counter, allowed)
        return list(rows.values()), self._mark(key, disrupted)

    def _mark(self, budget: Key, disrupted: set[str]) -> list[Key]:
        changed = [(budget[0], name) for name in sorted(self._disrupted.pop(budget, set()) ^ disrupted)]
        if disrupted:
            self._disrupted[budget] = disrupted
        for pod in changed:
            if marks := set(self.exempt.pop(pod, ())) ^ {self._catalog.tags.mark("disrupted", budget[1])}:
                self.exempt[pod] = sorted(marks)
        return changed


def was_preempted(status: PodStatus) -> bool:
    found = status.condition("DisruptionTarget")
    return found is not None and found.status in ("True", True) and found.reason == "PreemptionByScheduler"
