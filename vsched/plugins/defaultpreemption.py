"""DefaultPreemption."""

from collections import defaultdict

from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import UNLABELLED, in_namespaces
from vsched.objects.pod import PodStatus
from vsched.objects.policies import BudgetStatus, PodDisruptionBudget
from vsched.objects.store import Key, Store
from vsched_kernels.verdicts import AWAITS_VICTIMS, NEVER_PREEMPTS, NO_VICTIMS, NOT_HELPFUL

NAME = "DefaultPreemption"
REASONS = {
    NOT_HELPFUL: "Preemption is not helpful for scheduling",
    NO_VICTIMS: "No preemption victims found for incoming pod",
    NEVER_PREEMPTS: "not eligible due to preemptionPolicy=Never.",
    AWAITS_VICTIMS: "not eligible due to a terminating pod on the nominated node.",
}


def pack_budgets(catalog: Catalog, store: Store) -> dict[Key, list[int]]:
    """Returns, for each pod that a budget lists as disrupted already, the marks that exempt it."""
    tags, exempt = catalog.tags, defaultdict(list)
    for (namespace, name), budget in store[PodDisruptionBudget].items():
        status, selector = budget.status or BudgetStatus(), budget.spec.selector
        if selector is None or selector.empty:
            continue
        marks = [tags.mark(UNLABELLED)]
        if status.disrupted_pods:
            marks.append(tags.mark("disrupted", name))
            for pod in status.disrupted_pods:
                exempt[namespace, pod].append(marks[-1])
        counted = [
            in_namespaces(tags, namespace),
            selectors.label_selector(tags, selector),
            selectors.negation(selectors.having(*marks)),
        ]
        catalog.budgets.add(catalog.counter(selectors.all_of(counted)), status.disruptions_allowed or 0)
    return dict(exempt)


def was_preempted(status: PodStatus) -> bool:
    found = status.condition("DisruptionTarget")
    return found is not None and found.status in ("True", True) and found.reason == "PreemptionByScheduler"
