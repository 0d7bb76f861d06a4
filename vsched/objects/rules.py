"""A pod's scheduling rules: all that scheduling reads of its spec, except containers and volumes."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.json import Decoder

from vsched.objects.affinity import Affinity, PodAffinityTerm, TopologySpreadConstraint
from vsched.objects.fields import FieldError, decode
from vsched.objects.pod import PodSpec, Toleration
from vsched.objects.selectors import LabelRequirement, LabelSelector

DEFAULT_SCHEDULER = "default-scheduler"
# The engine keeps several arrays of all nodes for each topology key, and for each of one pod's rules.
MOST_TOPOLOGY_KEYS = 1000  # in all pods together
MOST_TOPOLOGY_RULES = 256  # of one pod: its spread constraints, and likewise its terms of pod affinity
TOO_MANY_TERMS = f"it has more than {MOST_TOPOLOGY_RULES} terms of pod affinity, which is vsched's limit"
_WORKLOAD_REF = "it has a workloadRef, and vsched does not model the gangs of Kubernetes 1.35"

# What each raw field of a PodSpec holds.
RAW_TYPES: dict[str, Any] = {
    "node_selector": dict[str, str] | None,
    "tolerations": tuple[Toleration, ...] | None,
    "affinity": Affinity | None,
    "topology_spread_constraints": tuple[TopologySpreadConstraint, ...] | None,
}
_NODE_SELECTOR, _TOLERATIONS, _AFFINITY, _SPREAD = map(Decoder, RAW_TYPES.values())


# These two run for each pod, and are three times as quick as an `operator.attrgetter`.
def raw_fields(spec: PodSpec) -> tuple[msgspec.Raw, ...]:
    """Return the fields of a spec that stay JSON text, in the order of RAW_TYPES."""
    return spec.node_selector, spec.tolerations, spec.affinity, spec.topology_spread_constraints


def rule_fields(spec: PodSpec) -> tuple[object, ...]:
    """Return the fields of a spec that `read_rules` reads. Specs that agree in them have equal rules."""
    return (
        spec.scheduler_name,
        spec.priority,
        spec.priority_class_name,
        spec.preemption_policy,
        spec.runtime_class_name,
        spec.scheduling_gates,
        spec.resource_claims,
        spec.scheduling_group,
        spec.workload_ref,
        spec.node_selector,
        spec.tolerations,
        spec.affinity,
        spec.topology_spread_constraints,
    )


@dataclass(slots=True)
class Rules:
    """The decoded rules of a pod. Replicas have equal rules, so they are decoded and packed only once."""

    scheduler_name: str
    priority: int
    may_preempt: bool  # its preemptionPolicy is not Never
    gated: bool  # it has scheduling gates
    unsupported: str | None  # why vsched cannot decide as kube-scheduler would
    node_selector: dict[str, str]
    tolerations: tuple[Toleration, ...]
    affinity: Affinity
    spread: tuple[TopologySpreadConstraint, ...]
    rejection: str | None = None  # why admission would refuse the pod

    @property
    def terms(self) -> list[PodAffinityTerm]:
        """Return every term of pod affinity and anti-affinity, the required ones first."""
        sides = [side for side in (self.affinity.pod_affinity, self.affinity.pod_anti_affinity) if side]
        required = [term for side in sides for term in side.required or ()]
        return required + [each.pod_affinity_term for side in sides for each in side.preferred or ()]

    @property
    def label_keys(self) -> tuple[str, ...]:
        """Return the keys of the pod's own labels that its selectors take their values from."""
        keys = [key for constraint in self.spread for key in constraint.match_label_keys or ()]
        for term in self.terms:
            keys += (term.match_label_keys or ()) + (term.mismatch_label_keys or ())
        return tuple(keys)


def read_rules(spec: PodSpec) -> Rules:
    """Decode a spec's rules as they are written, without admission's defaults, or raise FieldError."""
    if spec.resource_claims and len({each.name for each in spec.resource_claims}) < len(spec.resource_claims):
        raise FieldError("spec.resourceClaims", "a name appears twice")
    rules = Rules(
        scheduler_name=spec.scheduler_name or DEFAULT_SCHEDULER,
        priority=spec.priority or 0,
        may_preempt=spec.preemption_policy != "Never",
        gated=bool(spec.scheduling_gates),
        unsupported=_WORKLOAD_REF if spec.workload_ref else None,
        node_selector=decode(spec.node_selector, _NODE_SELECTOR, "spec.nodeSelector") or {},
        tolerations=decode(spec.tolerations, _TOLERATIONS, "spec.tolerations") or (),
        affinity=decode(spec.affinity, _AFFINITY, "spec.affinity") or Affinity(),
        spread=decode(spec.topology_spread_constraints, _SPREAD, "spec.topologySpreadConstraints") or (),
    )
    if rules.affinity.pod_affinity or rules.affinity.pod_anti_affinity or rules.spread:
        _apply_limits(rules)
    return rules


def _apply_limits(rules: Rules) -> None:
    """Make a pod with too many constraints or terms unsupported. The plugins do not pack those."""
    terms = rules.terms
    if max(len(terms), len(rules.spread)) <= MOST_TOPOLOGY_RULES:
        return
    keys = {each.topology_key for each in terms} | {each.topology_key for each in rules.spread}
    if len(keys) > MOST_TOPOLOGY_KEYS:
        limit = f"all pods together may name {MOST_TOPOLOGY_KEYS:,}"
        raise FieldError("spec", f"names {len(keys):,} topology keys; {limit}")
    if len(rules.spread) > MOST_TOPOLOGY_RULES:
        rules.unsupported = (
            f"it has more than {MOST_TOPOLOGY_RULES} spread constraints, which is vsched's limit"
        )
    if len(terms) > MOST_TOPOLOGY_RULES:
        rules.unsupported = TOO_MANY_TERMS


def with_label_keys(
    selector: LabelSelector | None,
    labels: dict[str, str],
    match: tuple[str, ...] | None,
    mismatch: tuple[str, ...] | None = None,
) -> LabelSelector | None:
    """Return a selector with matchLabelKeys and mismatchLabelKeys merged in, from a pod's `labels`."""
    added = [LabelRequirement(key, "In", (labels[key],)) for key in match or () if key in labels]
    added += [LabelRequirement(key, "NotIn", (labels[key],)) for key in mismatch or () if key in labels]
    if selector is None or not added:
        return selector
    return msgspec.structs.replace(selector, match_expressions=(*(selector.match_expressions or ()), *added))
