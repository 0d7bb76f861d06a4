"""The objects that govern pods: classes, limit ranges, quotas and disruption budgets."""

import re
from typing import Literal

from vsched.objects.base import Model
from vsched.objects.meta import AnnotatedObject, Count, Int32, Object
from vsched.objects.pod import Condition, PreemptionPolicy, Toleration
from vsched.objects.quantity import ResourceList
from vsched.objects.selectors import LabelSelector

NAMESPACE_NAME = "kubernetes.io/metadata.name"  # the label that every namespace has


class Namespace(AnnotatedObject, frozen=True):
    """A namespace. The namespace selectors of pod affinity match its labels."""


class PriorityClass(Object, frozen=True):
    """A named priority that pods refer to."""

    value: Int32 = 0
    global_default: bool | None = None
    preemption_policy: PreemptionPolicy | None = None


class Overhead(Model, frozen=True):
    """What a RuntimeClass adds to the requests of each of its pods."""

    pod_fixed: ResourceList | None = None


class Scheduling(Model, frozen=True):
    """The node selector and tolerations that a RuntimeClass adds to each of its pods."""

    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] | None = None


class RuntimeClass(Object, frozen=True):
    """A container runtime that pods may ask for."""

    overhead: Overhead | None = None
    scheduling: Scheduling | None = None


class LimitRangeItem(Model, frozen=True):
    """The bounds and defaults for one type of thing, such as Container."""

    type: str | None = None
    min: ResourceList | None = None
    max: ResourceList | None = None
    default: ResourceList | None = None
    default_request: ResourceList | None = None
    max_limit_request_ratio: ResourceList | None = None


class LimitRangeSpec(Model, frozen=True):
    """A LimitRange's `spec`."""

    limits: tuple[LimitRangeItem, ...] | None = None


class LimitRange(Object, frozen=True):
    """The default requests and limits in a namespace, and their bounds."""

    spec: LimitRangeSpec = LimitRangeSpec()


QuotaScope = Literal[
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
]


class ScopeRequirement(Model, frozen=True):
    """An item of a quota's scopeSelector. Only the two scopes that name a class take values."""

    scope_name: QuotaScope
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] | None = None


class ScopeSelector(Model, frozen=True):
    """Selects the pods or claims that meet all of its requirements."""

    match_expressions: tuple[ScopeRequirement, ...] | None = None


class QuotaSpec(Model, frozen=True):
    """A ResourceQuota's `spec`."""

    hard: ResourceList | None = None
    scopes: tuple[QuotaScope, ...] | None = None
    scope_selector: ScopeSelector | None = None


class QuotaStatus(Model, frozen=True):
    """What the quota controller has counted."""

    used: ResourceList | None = None


class ResourceQuota(Object, frozen=True):
    """A limit on what the pods and claims of a namespace may add up to."""

    spec: QuotaSpec = QuotaSpec()
    status: QuotaStatus | None = None


class BudgetSpec(Model, frozen=True):
    """A PodDisruptionBudget's `spec`. Each bound is a count of pods or a percentage, such as "25%"."""

    selector: LabelSelector | None = None
    min_available: Count | str | None = None
    max_unavailable: Count | str | None = None
    unhealthy_pod_eviction_policy: Literal["IfHealthyBudget", "AlwaysAllow"] | None = None

    def __post_init__(self) -> None:
        if self.min_available is not None and self.max_unavailable is not None:
            raise ValueError("minAvailable and maxUnavailable cannot both be set")
        for value in (self.min_available, self.max_unavailable):
            if isinstance(value, str) and not re.fullmatch("0{0,16}(100|[0-9]{1,2})%", value):
                raise ValueError(f"{value[:20]!r} is neither a number without quotes nor a percentage")


class BudgetStatus(Model, frozen=True):
    """What the disruption controller has computed for a budget."""

    disruptions_allowed: Count | None = None
    current_healthy: Count | None = None  # the pods that it selects and that are ready
    expected_pods: Count | None = None  # how many pods it should have, which percentages refer to
    disrupted_pods: dict[str, str | None] | None = None  # evicted but not yet gone, by name
    observed_generation: int | None = None  # of the spec that these counts are for
    conditions: tuple[Condition, ...] | None = None


class PodDisruptionBudget(Object, frozen=True):
    """A limit on how many of some pods may be evicted at one time."""

    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus | None = None
