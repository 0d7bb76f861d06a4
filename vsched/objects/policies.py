"""The objects that govern pods: classes, limit ranges and disruption budgets."""

import re

from vsched.objects.base import Model
from vsched.objects.meta import Count, Int32, Object
from vsched.objects.pod import PreemptionPolicy, Toleration
from vsched.objects.quantity import ResourceList
from vsched.objects.selectors import LabelSelector

NAMESPACE_NAME = "kubernetes.io/metadata.name"  # the label that every namespace has


class Namespace(Object, frozen=True):
    pass


class PriorityClass(Object, frozen=True):
    value: Int32 = 0
    global_default: bool | None = None
    preemption_policy: PreemptionPolicy | None = None


class Overhead(Model, frozen=True):
    pod_fixed: ResourceList | None = None


class Scheduling(Model, frozen=True):
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] | None = None


class RuntimeClass(Object, frozen=True):
    overhead: Overhead | None = None
    scheduling: Scheduling | None = None


class LimitRangeItem(Model, frozen=True):
    type: str | None = None
    min: ResourceList | None = None
    max: ResourceList | None = None
    default: ResourceList | None = None
    default_request: ResourceList | None = None


class LimitRangeSpec(Model, frozen=True):
    limits: tuple[LimitRangeItem, ...] | None = None


class LimitRange(Object, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class BudgetSpec(Model, frozen=True):
    selector: LabelSelector | None = None
    min_available: Count | str | None = None
    max_unavailable: Count | str | None = None

    def __post_init__(self) -> None:
        if self.min_available is not None and self.max_unavailable is not None:
            raise ValueError("minAvailable and maxUnavailable cannot both be set")
        for value in (self.min_available, self.max_unavailable):
            if isinstance(value, str) and not re.fullmatch("0{0,16}(100|[0-9]{1,2})%", value):
                raise ValueError(f"{value[:20]!r} is neither a number without quotes nor a percentage")


class BudgetStatus(Model, frozen=True):
    disruptions_allowed: Count | None = None
    current_healthy: Count | None = None
    expected_pods: Count | None = None
    disrupted_pods: dict[str, str | None] | None = None


class PodDisruptionBudget(Object, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus | None = None
