"""Which ResourceFlavors a pod set can use, whatever quota they have."""

from collections.abc import Iterable, Sequence

from vsched.columns import selectors
from vsched.columns.matching import LabelMatcher
from vsched.controlplane.queues.flavors import flavor_spec, levels
from vsched.objects.jobs import TopologyRequest
from vsched.objects.node import Taint
from vsched.objects.pod import Toleration
from vsched.objects.queues import ResourceFlavorSpec
from vsched.objects.rules import Rules
from vsched.objects.selectors import NodeRequirement
from vsched.objects.store import Store
from vsched_kernels.quota import tables


def untolerated_taint(flavor: ResourceFlavorSpec, tolerations: Iterable[Toleration]) -> Taint | None:
    """Return the first taint of a flavor that keeps out a pod, which has the flavor's tolerations too."""
    every = (*tolerations, *(flavor.tolerations or ()))
    for taint in flavor.node_taints or ():
        if taint.effect != "PreferNoSchedule" and not any(each.tolerates(taint) for each in every):
            return taint
    return None


class FlavorMatcher:
    """Holds pod sets against some flavors. Each answer has a code of `Quotas.mismatches` for each flavor."""

    def __init__(self, store: Store, flavors: Sequence[str]) -> None:
        self._specs = [flavor_spec(store, name) for name in flavors]
        self._levels = [levels(store, name) for name in flavors]
        self._labels = LabelMatcher([spec.node_labels for spec in self._specs])
        self._refusing: dict[NodeRequirement, set[int]] = {}

    def by_rules(self, rules: Rules) -> bytes:
        """Match a pod's tolerations, node selector and required node affinity."""
        refused = self._refusing_any(
            NodeRequirement(key, "In", (value,)) for key, value in rules.node_selector.items()
        )
        affinity = rules.affinity.node_affinity
        if affinity and affinity.required and (terms := affinity.required.node_selector_terms):
            refused |= set.intersection(*(self._refusing_any(term.match_expressions or ()) for term in terms))
        codes = bytearray(len(self._specs))
        for number, spec in enumerate(self._specs):
            if spec.node_taints and untolerated_taint(spec, rules.tolerations):
                codes[number] = tables.UNTOLERATED_TAINT
            elif number in refused:
                codes[number] = tables.NODE_AFFINITY
        return bytes(codes)

    def by_topology(self, request: TopologyRequest | None, is_implied: bool) -> bytes:
        """Match a request for a topology. One `is_implied` in a queue whose flavors all have a Topology."""
        codes = bytearray(len(self._specs))
        for number, (spec, keys) in enumerate(zip(self._specs, self._levels, strict=True)):
            if request is None:
                if spec.topology_name and not is_implied:
                    codes[number] = tables.ONLY_TOPOLOGY_AWARE
            elif not spec.topology_name:
                codes[number] = tables.NOT_TOPOLOGY_AWARE
            elif request.keys and request.keys[0] not in keys:
                codes[number] = tables.LACKS_LEVEL
        return bytes(codes)

    def _refusing_any(self, requirements: Iterable[NodeRequirement]) -> set[int]:
        """Return the flavors that fail one of some requirements. One without the label leaves it to nodes."""
        refusing: set[int] = set()
        for each in requirements:
            if each not in self._refusing:
                labelled = {n for n, spec in enumerate(self._specs) if each.key in (spec.node_labels or ())}
                program = selectors.requirement(self._labels.tags, each)
                self._refusing[each] = labelled.difference(self._labels.select(program))
            refusing |= self._refusing[each]
        return refusing
