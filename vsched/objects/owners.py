"""Services and workloads: the objects whose selectors group pods."""

from typing import Literal

from vsched.objects.base import Model
from vsched.objects.meta import Annotations, Count, Object, ObjectMeta
from vsched.objects.pod import Condition, PodSpec
from vsched.objects.selectors import LabelSelector
from vsched.objects.storage import PersistentVolumeClaim


class ServiceSpec(Model, frozen=True):
    selector: dict[str, str] | None = None


class Service(Object, frozen=True):
    spec: ServiceSpec = ServiceSpec()


class Template(Model, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()

    @property
    def annotations(self) -> Annotations | None:
        return self.metadata.annotations

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels or {}


class ReplicationControllerSpec(Model, frozen=True):
    selector: dict[str, str] | None = None
    template: Template = Template()
    replicas: Count = 1


class ReplicationController(Object, frozen=True):
    spec: ReplicationControllerSpec = ReplicationControllerSpec()

    @property
    def selector(self) -> LabelSelector | None:
        return LabelSelector(self.spec.selector or self.spec.template.labels)


class _Spec(Model, frozen=True):
    selector: LabelSelector | None = None
    template: Template = Template()


class _Selecting(Object, frozen=True):
    spec: _Spec = _Spec()

    @property
    def selector(self) -> LabelSelector | None:
        """Before apps/v1, it defaulted to the template's labels."""
        labels = self.spec.template.labels
        return self.spec.selector or (LabelSelector(labels) if labels else None)


class DaemonSet(_Selecting, frozen=True):
    pass


class ReplicaSetSpec(_Spec, frozen=True):
    replicas: Count = 1


class ReplicaSet(_Selecting, frozen=True):
    spec: ReplicaSetSpec = ReplicaSetSpec()


class DeploymentSpec(ReplicaSetSpec, frozen=True):
    paused: bool = False


class Deployment(_Selecting, frozen=True):
    spec: DeploymentSpec = DeploymentSpec()


class Ordinals(Model, frozen=True):
    start: Count = 0


class StatefulSetSpec(ReplicaSetSpec, frozen=True):
    ordinals: Ordinals = Ordinals()
    volume_claim_templates: tuple[PersistentVolumeClaim, ...] | None = None


class StatefulSet(_Selecting, frozen=True):
    spec: StatefulSetSpec = StatefulSetSpec()


class JobSpec(_Spec, frozen=True):
    parallelism: Count = 1
    completions: Count | None = None
    suspend: bool = False
    completion_mode: Literal["NonIndexed", "Indexed"] = "NonIndexed"
    manual_selector: bool = False
    pod_replacement_policy: Literal["TerminatingOrFailed", "Failed"] | None = None


class JobStatus(Model, frozen=True):
    succeeded: Count = 0
    completed_indexes: str = ""
    conditions: tuple[Condition, ...] | None = None


class Job(Object, frozen=True):
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()

    @property
    def selector(self) -> LabelSelector | None:
        return self.spec.selector


Workload = Deployment | ReplicaSet | ReplicationController | StatefulSet | DaemonSet | Job
WORKLOADS: tuple[type[Workload], ...] = (
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
)
