"""The HorizontalPodAutoscaler, as far as autoscaling/v1 and v2 agree on it."""

from vsched.objects.base import Model
from vsched.objects.meta import Count, Object


class ScaleTarget(Model, frozen=True):
    """The workload that an autoscaler scales, in its own namespace."""

    kind: str
    name: str
    api_version: str | None = None


class AutoscalerSpec(Model, frozen=True):
    """A HorizontalPodAutoscaler's `spec`, without its metrics."""

    scale_target_ref: ScaleTarget
    max_replicas: Count
    min_replicas: Count = 1

    def __post_init__(self) -> None:
        if self.max_replicas < self.min_replicas:
            raise ValueError("maxReplicas is less than minReplicas")


class HorizontalPodAutoscaler(Object, frozen=True):
    """Scales a workload with its load, between two bounds."""

    spec: AutoscalerSpec | None = None
