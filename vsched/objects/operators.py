"""The custom resources from which operators make the pods of a batch job."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from msgspec import field

from vsched.objects.base import Model
from vsched.objects.meta import Count, Object, ObjectMeta
from vsched.objects.owners import JobSpec, Template
from vsched.objects.pod import Condition, Present, Resources
from vsched.objects.quantity import ResourceList


class JobState(Model, frozen=True):
    """A Volcano Job's `status.state`."""

    phase: str | None = None


class OperatorStatus(Model, frozen=True):
    """The fields by which the kinds' statuses say that a job has ended."""

    conditions: tuple[Condition, ...] | None = None
    job_deployment_status: str | None = None  # a RayJob's
    progress: JobState | str | None = field(default=None, name="state")  # a RayCluster's is a text


class CustomJob(Object, frozen=True):
    """A job whose pods an operator makes."""

    status: OperatorStatus = OperatorStatus()

    def templates(self) -> Iterator[Template]:
        """Yield the pod templates in its spec."""
        raise NotImplementedError


class JobTemplate(Model, frozen=True):
    """The template of a JobSet's Jobs."""

    metadata: ObjectMeta = ObjectMeta()
    spec: JobSpec = JobSpec()


class Dependency(Model, frozen=True):
    """What a JobSet's Jobs wait for in those of an earlier entry."""

    status: Literal["Ready", "Complete"] | None = None


class ReplicatedJob(Model, frozen=True):
    """Some like Jobs of a JobSet."""

    name: str
    template: JobTemplate = JobTemplate()
    replicas: Count = 1
    depends_on: tuple[Dependency, ...] | None = None


class JobSetSpec(Model, frozen=True):
    """A JobSet's `spec`."""

    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    suspend: bool = False
    managed_by: str | None = None
    volume_claim_policies: tuple[Present, ...] | None = None


class JobSet(CustomJob, frozen=True):
    """Jobs that are run as one."""

    spec: JobSetSpec = JobSetSpec()

    def templates(self) -> Iterator[Template]:
        """Yield the template of each entry's pods."""
        return (each.template.spec.template for each in self.spec.replicated_jobs)


class LeaderWorkerTemplate(Model, frozen=True):
    """One group of a LeaderWorkerSet. Its size includes the leader."""

    leader_template: Template | None = None
    worker_template: Template = Template()
    size: Count = 1
    volume_claim_templates: tuple[Present, ...] | None = None


class LeaderWorkerSetSpec(Model, frozen=True):
    """A LeaderWorkerSet's `spec`."""

    replicas: Count = 1
    leader_worker_template: LeaderWorkerTemplate = LeaderWorkerTemplate()


class LeaderWorkerSet(CustomJob, frozen=True):
    """Replicas that are each a group of pods."""

    spec: LeaderWorkerSetSpec = LeaderWorkerSetSpec()

    def templates(self) -> Iterator[Template]:
        """Yield the leader's template, if it has its own, and the workers'."""
        group = self.spec.leader_worker_template
        return filter(None, (group.leader_template, group.worker_template))


class ReplicaSpec(Model, frozen=True):
    """The pods of one role in a job of Kubeflow's."""

    replicas: Count | None = None
    template: Template = Template()


class GangPolicy(Model, frozen=True):
    """What Kubeflow's operators copy into a job's PodGroup."""

    min_available: Count | None = None
    min_resources: ResourceList | None = None
    queue: str | None = None
    priority_class: str | None = None


class RunPolicy(Model, frozen=True):
    """The `spec.runPolicy` of a job of Kubeflow's."""

    suspend: bool = False
    scheduling_policy: GangPolicy | None = None
    managed_by: str | None = None
    active_deadline_seconds: int | None = None


class KubeflowSpec(Model, frozen=True):
    """The `spec` of Kubeflow's kinds, which differ in the name of the field that has the roles."""

    run_policy: RunPolicy = RunPolicy()
    pytorch_replica_specs: dict[str, ReplicaSpec] | None = None
    tf_replica_specs: dict[str, ReplicaSpec] | None = None
    mpi_replica_specs: dict[str, ReplicaSpec] | None = None
    xgb_replica_specs: dict[str, ReplicaSpec] | None = None
    paddle_replica_specs: dict[str, ReplicaSpec] | None = None
    jax_replica_specs: dict[str, ReplicaSpec] | None = None


class KubeflowJob(CustomJob, frozen=True):
    """A training job, with some pods in each of a few roles."""

    prefix: ClassVar[str]  # of the field that has the roles
    spec: KubeflowSpec = KubeflowSpec()

    @property
    def roles(self) -> dict[str, ReplicaSpec]:
        """The pods that it has in each role."""
        return getattr(self.spec, f"{self.prefix}_replica_specs") or {}

    def templates(self) -> Iterator[Template]:
        """Yield each role's template."""
        return (each.template for each in self.roles.values())


class PyTorchJob(KubeflowJob, frozen=True):
    """A job with a master and workers."""

    prefix = "pytorch"


class TFJob(KubeflowJob, frozen=True):
    """A job with a chief, parameter servers, workers and an evaluator."""

    prefix = "tf"


class MPIJob(KubeflowJob, frozen=True):
    """A job with a launcher and workers."""

    prefix = "mpi"


class XGBoostJob(KubeflowJob, frozen=True):
    """A job with a master and workers."""

    prefix = "xgb"


class PaddleJob(KubeflowJob, frozen=True):
    """A job with a master and workers."""

    prefix = "paddle"


class JAXJob(KubeflowJob, frozen=True):
    """A job with workers alone."""

    prefix = "jax"


class HeadGroup(Model, frozen=True):
    """The head of a Ray cluster."""

    template: Template = Template()


class WorkerGroup(Model, frozen=True):
    """Like workers of a Ray cluster. Each replica has a pod for each of its hosts."""

    group_name: str
    template: Template = Template()
    replicas: Count = 0
    min_replicas: Count = 0
    max_replicas: Count = 2**31 - 1
    num_of_hosts: Count = 1
    suspend: bool = False


class AutoscalerOptions(Model, frozen=True):
    """The settings of the container that a Ray cluster's head gets for autoscaling."""

    resources: Resources | None = None


class RayClusterSpec(Model, frozen=True):
    """A RayCluster's `spec`."""

    head_group_spec: HeadGroup = HeadGroup()
    worker_group_specs: tuple[WorkerGroup, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: AutoscalerOptions = AutoscalerOptions()
    suspend: bool = False
    managed_by: str | None = None

    def templates(self) -> Iterator[Template]:
        """Yield the head's template, and each group's."""
        yield self.head_group_spec.template
        yield from (each.template for each in self.worker_group_specs)


class RayCluster(CustomJob, frozen=True):
    """A head and groups of workers."""

    spec: RayClusterSpec = RayClusterSpec()

    def templates(self) -> Iterator[Template]:
        """Yield the head's template, and each group's."""
        return self.spec.templates()


class RayJobSpec(Model, frozen=True):
    """A RayJob's `spec`. With a selector, it runs on a cluster that exists."""

    ray_cluster_spec: RayClusterSpec = RayClusterSpec()
    cluster_selector: dict[str, str] | None = None
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: Template | None = None
    suspend: bool = False
    managed_by: str | None = None
    active_deadline_seconds: int | None = None


class RayJob(CustomJob, frozen=True):
    """A Ray cluster, and a program that is submitted to it."""

    spec: RayJobSpec = RayJobSpec()

    def templates(self) -> Iterator[Template]:
        """Yield the cluster's templates, and the submitter's if it has one."""
        yield from self.spec.ray_cluster_spec.templates()
        if self.spec.submitter_pod_template:
            yield self.spec.submitter_pod_template


class RayServiceSpec(Model, frozen=True):
    """A RayService's `spec`."""

    ray_cluster_config: RayClusterSpec = RayClusterSpec()
    suspend: bool = False
    managed_by: str | None = None


class RayService(CustomJob, frozen=True):
    """A Ray cluster that serves applications."""

    spec: RayServiceSpec = RayServiceSpec()

    def templates(self) -> Iterator[Template]:
        """Yield the cluster's templates."""
        return self.spec.ray_cluster_config.templates()


class Task(Model, frozen=True):
    """The like pods of a Volcano Job."""

    name: str | None = None
    replicas: Count = 0
    min_available: Count | None = None
    template: Template = Template()
    topology_policy: str | None = None
    partition_policy: Present | None = None


class JobVolume(Model, frozen=True):
    """A claim that all pods of a Volcano Job mount: one that exists, or one that is made for the job."""

    volume_claim_name: str | None = None
    volume_claim: Present | None = None


class VolcanoJobSpec(Model, frozen=True):
    """A Volcano Job's `spec`."""

    tasks: tuple[Task, ...] = ()
    min_available: Count = 0
    scheduler_name: str | None = None
    priority_class_name: str | None = None
    queue: str | None = None
    volumes: tuple[JobVolume, ...] = ()
    network_topology: Present | None = None


class VolcanoJob(CustomJob, frozen=True):
    """Volcano's own kind of Job."""

    spec: VolcanoJobSpec = VolcanoJobSpec()

    def templates(self) -> Iterator[Template]:
        """Yield each task's template."""
        return (each.template for each in self.spec.tasks)
