"""Node affinity, inter-pod affinity and topology spread constraints."""

from typing import Annotated, Literal

from msgspec import Meta, field

from vsched.objects.base import Model
from vsched.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm

Weight = Annotated[int, Meta(ge=1, le=100)]
Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]
TopologyKey = Annotated[str, Meta(min_length=1)]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class PreferredSchedulingTerm(Model, frozen=True):
    """A node selector term, and the weight that it adds to the score of a node that matches."""

    weight: Weight
    preference: NodeSelectorTerm | None = None


class NodeAffinity(Model, frozen=True):
    """The nodes that a pod must run on, and those that it prefers."""

    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredSchedulingTerm, ...] | None = field(default=None, name=_PREFERRED)


class PodAffinityTerm(Model, frozen=True):
    """A set of pods, and the node label whose value a pod shares with them or avoids."""

    topology_key: TopologyKey
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] | None = None
    mismatch_label_keys: tuple[str, ...] | None = None


class WeightedPodAffinityTerm(Model, frozen=True):
    """A preferred term of pod affinity or anti-affinity, with its weight."""

    weight: Weight
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Model, frozen=True):
    """A pod's podAffinity, or its podAntiAffinity, which has the same fields."""

    required: tuple[PodAffinityTerm, ...] | None = field(default=None, name=_REQUIRED)
    preferred: tuple[WeightedPodAffinityTerm, ...] | None = field(default=None, name=_PREFERRED)


class Affinity(Model, frozen=True):
    """A pod's `spec.affinity`."""

    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class TopologySpreadConstraint(Model, frozen=True):
    """A limit on how unevenly matching pods may be spread over the values of a node label."""

    max_skew: Positive
    topology_key: TopologyKey
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    min_domains: Positive | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] | None = None
    node_taints_policy: Literal["Honor", "Ignore"] | None = None
    match_label_keys: tuple[str, ...] | None = None
