"""Packs PodDisruptionBudgets, which preemption tries not to violate."""

from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import in_namespaces
from vsched.columns.tags import UNLABELLED
from vsched.objects.node import TOPOLOGY_LABELS
from vsched.objects.policies import BudgetStatus, PodDisruptionBudget
from vsched.objects.selectors import LabelSelector
from vsched.objects.store import Key, Store

_UNLIMITED = 2**31 - 1


class BudgetPacker:
    """Keeps `Tables.budgets` in step with a store. A row that is out of date stays, and allows everything.

    A budget does not count a pod that its status lists as disrupted already. Such a pod gets a mark in its
    label set, which the budget's pod selector excludes.
    """

    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog = catalog
        self._store = store
        self._rows: dict[Key, dict[int, int]] = {}  # by budget, and then by each pod selector that it has had
        self._disrupted: dict[Key, set[str]] = {}  # by budget: the names in its status.disruptedPods
        self.pod_marks: dict[Key, list[int]] = {}  # by pod: a mark for each budget that lists it there
        for key in store[PodDisruptionBudget]:
            self.update(key)

    def update(self, key: Key) -> tuple[list[int], list[Key]]:
        """Pack a budget as the store has it now. Return all its rows, and the pods whose marks changed."""
        table = self._catalog.budgets
        rows = self._rows.setdefault(key, {})
        for row in rows.values():
            table.array["allowed"][row] = _UNLIMITED

        budget = self._store[PodDisruptionBudget].get(key)
        disrupted: set[str] = set()
        # To upstream's preemption, an empty selector matches no pod.
        if budget and budget.spec.selector is not None and not budget.spec.selector.empty:
            status = budget.status or BudgetStatus()
            disrupted = set(status.disrupted_pods or ())
            allowed = status.disruptions_allowed or 0
            pod_selector = self._counted_pods(key, budget.spec.selector, bool(disrupted))
            if pod_selector in rows:
                table.array["allowed"][rows[pod_selector]] = allowed
            else:
                rows[pod_selector] = table.add(pod_selector, allowed)
        return list(rows.values()), self._update_marks(key, disrupted)

    def _counted_pods(self, budget: Key, selector: LabelSelector, has_disrupted: bool) -> int:
        """Return the pod selector of the pods whose eviction counts against a budget."""
        namespace, name = budget
        tags = self._catalog.tags
        exempt = [] if _needs_own_label(selector) else [tags.mark(UNLABELLED)]
        if has_disrupted:
            exempt.append(tags.mark("disrupted", name))
        parts = [
            in_namespaces(tags, namespace),
            selectors.label_selector(tags, selector),
            selectors.negation(selectors.having(*exempt)) if exempt else selectors.EVERYTHING,
        ]
        return self._catalog.pod_selector(selectors.all_of(parts))

    def _update_marks(self, budget: Key, disrupted: set[str]) -> list[Key]:
        """Leave a budget's mark on just the pods with these names. Return those that gained or lost it."""
        namespace, name = budget
        before = self._disrupted.pop(budget, set())
        if disrupted:
            self._disrupted[budget] = disrupted
        changed = [(namespace, pod_name) for pod_name in sorted(before ^ disrupted)]
        for pod in changed:
            marks = set(self.pod_marks.pop(pod, ())) ^ {self._catalog.tags.mark("disrupted", name)}
            if marks:
                self.pod_marks[pod] = sorted(marks)
        return changed


def _needs_own_label(selector: LabelSelector) -> bool:
    """Return whether a selector matches only pods that have some label before they are bound."""
    wanted = [each.key for each in selector.match_expressions or () if each.operator in ("In", "Exists")]
    return any(key not in TOPOLOGY_LABELS for key in (*(selector.match_labels or ()), *wanted))
