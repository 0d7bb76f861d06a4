"""Finds the nodes on which a DaemonSet should have a pod, and those on which it has one."""

from collections.abc import Iterable
from functools import cached_property

from vsched.columns import selectors
from vsched.columns.matching import LabelMatcher
from vsched.controlplane.ownership import PodSet
from vsched.objects.node import Node
from vsched.objects.pod import PodSpec, Toleration
from vsched.objects.rules import read_rules
from vsched.objects.store import Key


class DaemonHosts:
    """Some nodes, indexed so that each DaemonSet can pick its own among them."""

    def __init__(self, nodes: dict[Key, Node]) -> None:
        self._nodes = {name: nodes[namespace, name] for namespace, name in sorted(nodes)}

    def eligible(self, spec: PodSpec, served: set[str], to_stay: bool = False) -> list[str]:
        """Return the nodes that suit a pod's selectors and tolerations, except those `served` already.

        As in the DaemonSet controller, it does not matter whether a node has room. With `to_stay`, return
        those on which a pod that runs may stay, which a NoSchedule taint does not forbid.
        """
        if served.issuperset(self._nodes):
            return []
        rules = read_rules(spec)
        tags = self._index.tags
        requirements = selectors.having_each(tags, rules.node_selector)
        if spec.node_name:
            requirements.append(selectors.having(tags.node(spec.node_name)))
        affinity = rules.affinity.node_affinity
        if affinity and affinity.required:
            requirements.append(selectors.node_selector(tags, affinity.required))
        names = list(self._nodes)
        selected = [names[position] for position in self._index.select(selectors.all_of(requirements))]
        return [
            name
            for name in selected
            if name not in served and _tolerates(rules.tolerations, self._nodes[name], to_stay)
        ]

    @cached_property
    def _index(self) -> LabelMatcher:
        return LabelMatcher([node.metadata.labels for node in self._nodes.values()], self._nodes)


def _tolerates(tolerations: tuple[Toleration, ...], node: Node, to_stay: bool) -> bool:
    """Tell whether the tolerations cover a node's NoExecute taints, and unless `to_stay` NoSchedule too."""
    if not node.spec or not node.spec.taints:
        return True
    harmless = ("PreferNoSchedule", "NoSchedule") if to_stay else ("PreferNoSchedule",)
    return all(
        taint.effect in harmless or any(each.tolerates(taint) for each in tolerations)
        for taint in node.spec.taints
    )


def served_nodes(pod_sets: Iterable[PodSet]) -> set[str]:
    """Return the nodes that a DaemonSet's pods are on, or are waiting for."""
    nodes: set[str] = set()
    for pod_set in pod_sets:
        if pod_set.pod.finished:
            continue
        if pod_set.pod.spec.node_name:
            nodes.update(pod_set.nodes)
            continue
        # The controller names a pending pod's node in its node affinity.
        affinity = read_rules(pod_set.pod.spec).affinity.node_affinity
        if affinity and affinity.required:
            for term in affinity.required.node_selector_terms or ():
                for field in term.match_fields or ():
                    if field.operator == "In":
                        nodes.update(field.values or ())
    return nodes
