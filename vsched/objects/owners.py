"""Services and workloads: the objects whose selectors group pods."""

from collections.abc import Iterator
from typing import Literal

from vsched.objects.base import Model
from vsched.objects.gangs import GroupScheduling
from vsched.objects.meta import Annotations, Count, Object, ObjectMeta, Time
from vsched.objects.pod import Condition, PodSpec
from vsched.objects.selectors import LabelSelector
from vsched.objects.storage import PersistentVolumeClaim


class ServiceSpec(Model, frozen=True):
    """A Service's `spec`."""

    selector: dict[str, str] | None = None


class Service(Object, frozen=True):
    """A Service. The default spread constraints apply to the pods that it selects."""

    spec: ServiceSpec = ServiceSpec()


class Template(Model, frozen=True):
    """The pod template of a workload."""

    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()

    @property
    def annotations(self) -> Annotations | None:
        """Return the annotations that the template's pods get."""
        return self.metadata.annotations

    @property
    def labels(self) -> dict[str, str]:
        """Return the labels that the template's pods get, which may be empty."""
        return self.metadata.labels or {}


class ReplicationControllerSpec(Model, frozen=True):
    """A ReplicationController's `spec`, whose selector is a plain map of labels."""

    selector: dict[str, str] | None = None
    template: Template = Template()
    replicas: Count = 1


class ReplicationController(Object, frozen=True):
    """The forerunner of ReplicaSet."""

    spec: ReplicationControllerSpec = ReplicationControllerSpec()

    @property
    def selector(self) -> LabelSelector | None:
        """Return the selector of its pods, which defaults to the template's labels."""
        return LabelSelector(self.spec.selector or self.spec.template.labels)


class _Spec(Model, frozen=True):
    """What the specs of workloads with a label selector have in common."""

    selector: LabelSelector | None = None
    template: Template = Template()


class _Selecting(Object, frozen=True):
    """A workload of the apps group."""

    spec: _Spec = _Spec()

    @property
    def selector(self) -> LabelSelector | None:
        """Return the selector of its pods. As before apps/v1, it defaults to the template's labels."""
        labels = self.spec.template.labels
        return self.spec.selector or (LabelSelector(labels) if labels else None)


class RollingLimits(Model, frozen=True):
    """How far a rolling update may go above and below the desired pods, each as a count or a percentage."""

    max_surge: int | str | None = None
    max_unavailable: int | str | None = None


class RolloutStrategy(Model, frozen=True):
    """A Deployment's `spec.strategy`, or a DaemonSet's `spec.updateStrategy`."""

    type: str | None = None
    rolling_update: RollingLimits | None = None


class DaemonSetSpec(_Spec, frozen=True):
    """A DaemonSet's `spec`."""

    update_strategy: RolloutStrategy | None = None


class DaemonSet(_Selecting, frozen=True):
    """A workload with one pod on each eligible node."""

    spec: DaemonSetSpec = DaemonSetSpec()


class ReplicaSetSpec(_Spec, frozen=True):
    """A ReplicaSet's `spec`."""

    replicas: Count = 1


class ReplicaSet(_Selecting, frozen=True):
    """A workload with a number of interchangeable pods."""

    spec: ReplicaSetSpec = ReplicaSetSpec()


class DeploymentSpec(ReplicaSetSpec, frozen=True):
    """A Deployment's `spec`."""

    paused: bool = False
    strategy: RolloutStrategy | None = None


class Deployment(_Selecting, frozen=True):
    """A workload that keeps its pods through ReplicaSets, one for each version of its template."""

    spec: DeploymentSpec = DeploymentSpec()


class Ordinals(Model, frozen=True):
    """The number of a StatefulSet's first pod."""

    start: Count = 0


class RollingUpdate(Model, frozen=True):
    """How a StatefulSet rolls out. The pods below the partition keep their template."""

    partition: Count = 0
    max_unavailable: int | str | None = None  # behind a feature gate


class UpdateStrategy(Model, frozen=True):
    """A StatefulSet's `spec.updateStrategy`."""

    type: Literal["RollingUpdate", "OnDelete"] | None = None
    rolling_update: RollingUpdate | None = None


class StatefulSetStatus(Model, frozen=True):
    """Which revision of its template a StatefulSet rolls out, and how far it has come."""

    observed_generation: int | None = None  # of the spec that this status is for
    update_revision: str | None = None  # the controller-revision-hash of the present template
    current_replicas: Count = 0  # the pods that have the revision from before the rollout


class StatefulSetSpec(ReplicaSetSpec, frozen=True):
    """A StatefulSet's `spec`."""

    ordinals: Ordinals = Ordinals()
    volume_claim_templates: tuple[PersistentVolumeClaim, ...] | None = None
    pod_management_policy: Literal["OrderedReady", "Parallel"] = "OrderedReady"
    update_strategy: UpdateStrategy = UpdateStrategy()


class StatefulSet(_Selecting, frozen=True):
    """A workload with numbered pods, each of which has its own claims."""

    spec: StatefulSetSpec = StatefulSetSpec()
    status: StatefulSetStatus = StatefulSetStatus()


class ExitCodes(Model, frozen=True):
    """The exit codes that a rule of a podFailurePolicy is for."""

    operator: Literal["In", "NotIn"]
    values: tuple[int, ...]
    container_name: str | None = None


class FailureRule(Model, frozen=True):
    """What a Job does about a pod that failed with some exit code, or with some condition."""

    action: Literal["FailJob", "FailIndex", "Ignore", "Count"]
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: tuple[Condition, ...] | None = None


class PodFailurePolicy(Model, frozen=True):
    """A Job's `spec.podFailurePolicy`. The first rule that matches a failed pod applies."""

    rules: tuple[FailureRule, ...] | None = None


class JobSpec(_Spec, frozen=True):
    """A Job's `spec`."""

    parallelism: Count = 1
    completions: Count | None = None
    suspend: bool = False
    completion_mode: Literal["NonIndexed", "Indexed"] = "NonIndexed"
    manual_selector: bool = False
    pod_replacement_policy: Literal["TerminatingOrFailed", "Failed"] | None = None
    backoff_limit: Count | None = None
    backoff_limit_per_index: Count | None = None
    max_failed_indexes: Count | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    managed_by: str | None = None
    scheduling: GroupScheduling | None = None  # its controller then puts its pods in a PodGroup
    active_deadline_seconds: int | None = None


class UncountedPods(Model, frozen=True):
    """The UIDs of pods that have ended, and that a Job's status has yet to count."""

    failed: tuple[str, ...] | None = None


class JobStatus(Model, frozen=True):
    """How far a Job has come."""

    succeeded: Count = 0
    completed_indexes: str = ""  # ranges, such as "1,3-5"
    conditions: tuple[Condition, ...] | None = None
    failed: Count = 0
    failed_indexes: str | None = None  # ranges, like the completed ones
    uncounted_terminated_pods: UncountedPods | None = None
    start_time: Time | None = None  # from which its activeDeadlineSeconds count


class Job(Object, frozen=True):
    """A workload whose pods run to completion."""

    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()

    @property
    def selector(self) -> LabelSelector | None:
        """Return the selector of its pods. A Job that no API server has admitted usually has none."""
        return self.spec.selector

    def templates(self) -> Iterator[Template]:
        """Yield its one template, as the other kinds of job yield their several."""
        yield self.spec.template


# The workloads that have `spec.replicas`.
Scalable = Deployment | ReplicaSet | ReplicationController | StatefulSet
SCALABLE: dict[str, type[Scalable]] = {
    kind.__name__: kind for kind in (Deployment, ReplicaSet, ReplicationController, StatefulSet)
}
Workload = Deployment | ReplicaSet | ReplicationController | StatefulSet | DaemonSet | Job
WORKLOADS: tuple[type[Workload], ...] = (
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    Job,
)
