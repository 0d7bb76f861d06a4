"""The nodes on which a DaemonSet runs."""

from collections.abc import Iterable
from functools import cached_property

from vsched.columns import selectors
from vsched.columns.matching import Labelled
from vsched.controlplane.ownership import Group
from vsched.objects.node import Node
from vsched.objects.pod import PodSpec
from vsched.objects.rules import read_rules
from vsched.objects.store import Key


class DaemonHosts:
    def __init__(self, nodes: dict[Key, Node]) -> None:
        self._nodes = {name: nodes[namespace, name] for namespace, name in sorted(nodes)}

    def eligible(self, spec: PodSpec, served: set[str]) -> list[str]:
        """The nodes not yet served that suit a pod's selectors and tolerations, with room or without."""
        if served.issuperset(self._nodes):
            return []
        rules, tags, names = read_rules(spec), self._index.tags, list(self._nodes)
        wanted = selectors.labelled(tags, rules.node_selector)
        if spec.node_name:
            wanted.append(selectors.having(tags.node(spec.node_name)))
        if (affinity := rules.affinity.node_affinity) and affinity.required:
            terms = affinity.required.node_selector_terms or ()
            wanted.append(selectors.any_of(selectors.node_term(tags, term) for term in terms))
        found = []
        for name in map(names.__getitem__, self._index.select(selectors.all_of(wanted))):
            own = self._nodes[name].spec
            hard = (taint for taint in (own and own.taints) or () if taint.effect != "PreferNoSchedule")
            if name not in served and all(
                any(t.tolerates(taint) for t in rules.tolerations) for taint in hard
            ):
                found.append(name)
        return found

    @cached_property
    def _index(self) -> Labelled:
        return Labelled([node.metadata.labels for node in self._nodes.values()], self._nodes)


def hosts_of(groups: Iterable[Group]) -> set[str]:
    """The nodes that a DaemonSet's pods are on, or are waiting for."""
    hosts: set[str] = set()
    for group in groups:
        if group.pod.finished:
            continue
        if group.pod.spec.node_name:
            hosts.update(group.nodes)
        elif (affinity := read_rules(group.pod.spec).affinity.node_affinity) and affinity.required:
            for term in affinity.required.node_selector_terms or ():
                hosts.update(
                    *(each.values or () for each in term.match_fields or () if each.operator == "In")
                )
    return hosts
