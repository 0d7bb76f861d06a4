"""The PodTopologyLabels admission plugin: from 1.35, a pod gets its node's zone and region labels.

The kernels do this for scheduling. This module does it for disruption budgets, and undoes it for a drain.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from vsched.controlplane.ownership import PodSet
from vsched.controlplane.templates import with_labels
from vsched.features import Features
from vsched.objects.node import TOPOLOGY_LABELS, Node
from vsched.objects.policies import PodDisruptionBudget
from vsched.objects.store import Store


def matter_to_budgets(store: Store, features: Features) -> bool:
    """Return whether the labels are copied, and some budget's selector names one of them."""
    selectors = (budget.spec.selector for budget in store[PodDisruptionBudget].values())
    return features.copies_topology_labels and any(
        key in TOPOLOGY_LABELS
        for selector in filter(None, selectors)
        for key in (*(selector.match_labels or ()), *(each.key for each in selector.match_expressions or ()))
    )


def copied_from(store: Store, node_name: str) -> dict[str, str]:
    """Return the labels that a pod gets on a node."""
    node = store.get(Node, node_name)
    labels = (node.metadata.labels if node else None) or {}
    return {key: labels[key] for key in TOPOLOGY_LABELS if key in labels}


def with_copied_labels(store: Store, pod_sets: Iterable[PodSet]) -> Iterator[PodSet]:
    """Yield the pods, and give those that were written down with a node the labels that they would get."""
    for each in pod_sets:
        if each.pod.metadata.resource_version or not each.pod.spec.node_name:
            yield each
            continue
        by_node = defaultdict(list)
        for name, node in zip(each.names, each.nodes, strict=True):
            by_node[node].append(name)
        for node, names in by_node.items():
            pod = with_labels(each.pod, copied_from(store, node))
            yield PodSet(each.namespace, pod, names, [node] * len(names))


def before_binding(labels: dict[str, str], template_labels: dict[str, str]) -> dict[str, str]:
    """Return a bound pod's labels without those of its node, or with its template's in their place."""
    own = {key: template_labels[key] for key in TOPOLOGY_LABELS if key in template_labels}
    return {key: value for key, value in labels.items() if key not in TOPOLOGY_LABELS} | own
