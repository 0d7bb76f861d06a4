"""The metadata that all Kubernetes objects have."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from vsched.objects.base import Model

Time = Annotated[datetime, Meta(tz=True)]
Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class OwnerReference(Model, frozen=True):
    """An entry of `metadata.ownerReferences`."""

    api_version: str | None = None
    kind: str | None = None
    name: str | None = None
    uid: str | None = None
    controller: bool | None = None


class Annotations(Model, frozen=True, cache_hash=True):
    """The annotations that are read of a pod or a workload."""

    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")
    group_name: str | None = field(default=None, name="scheduling.k8s.io/group-name")  # Volcano's PodGroup
    # Which requests and limits came from a LimitRange, as a sentence.
    limit_ranger: str | None = field(default=None, name="kubernetes.io/limit-ranger")
    # How often the pod's completion index has failed before.
    index_failures: str | None = field(default=None, name="batch.kubernetes.io/job-index-failure-count")
    # A ReplicaSet that scales down deletes the pods with the lowest cost first.
    deletion_cost: str | None = field(default=None, name="controller.kubernetes.io/pod-deletion-cost")
    # Volcano's: a pod's role in its PodGroup, and the minimum of the PodGroup that is made for a workload.
    task: str | None = field(default=None, name="volcano.sh/task-spec")
    min_member: str | None = field(default=None, name="scheduling.volcano.sh/group-min-member")
    # Kueue's.
    kueue_group: str | None = field(default=None, name="kueue.x-k8s.io/pod-group-name")
    group_total: str | None = field(default=None, name="kueue.x-k8s.io/pod-group-total-count")
    role_hash: str | None = field(default=None, name="kueue.x-k8s.io/role-hash")
    workload: str | None = field(default=None, name="kueue.x-k8s.io/workload")
    workload_index: str | None = field(default=None, name="kueue.x-k8s.io/component-workload-index")
    required_topology: str | None = field(default=None, name="kueue.x-k8s.io/podset-required-topology")
    preferred_topology: str | None = field(default=None, name="kueue.x-k8s.io/podset-preferred-topology")
    any_topology: str | None = field(default=None, name="kueue.x-k8s.io/podset-unconstrained-topology")
    topology_group: str | None = field(default=None, name="kueue.x-k8s.io/podset-group-name")
    min_parallelism: str | None = field(default=None, name="kueue.x-k8s.io/job-min-parallelism")
    gated_by: str | None = field(default=None, name="kueue.x-k8s.io/admission-gated-by")
    # The node label of which each Job of a JobSet, or group of a LeaderWorkerSet, has a value to itself.
    exclusive_jobs: str | None = field(default=None, name="alpha.jobset.sigs.k8s.io/exclusive-topology")
    exclusive_groups: str | None = field(default=None, name="leaderworkerset.sigs.k8s.io/exclusive-topology")
    # The share of a GPU. It is decoded so that every pod that is made from a template or copied has it.
    gpu_milli: str | None = field(default=None, name="vsched/gpu-milli")
    # For a replay: the run time as vsched and KWOK annotate it, and an arrival between two whole seconds.
    duration: str | None = field(default=None, name="vsched/duration")
    kwok_delay: str | None = field(default=None, name="pod-complete.stage.kwok.x-k8s.io/delay")
    arrival: str | None = field(default=None, name="vsched/arrival")
    # The rest, from `slices` on, are read only to tell that a pod is beyond what vsched models.
    slices: str | None = field(default=None, name="kueue.x-k8s.io/podset-slice-required-topology")
    nested_slices: str | None = field(
        default=None, name="kueue.x-k8s.io/podset-slice-required-topology-constraints"
    )
    subgroups: str | None = field(
        default=None, name="leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"
    )
    labelled_nodes: str | None = field(default=None, name="alpha.jobset.sigs.k8s.io/node-selector")
    network_topology: str | None = field(default=None, name="volcano.sh/network-topology-mode")
    kai_group: str | None = field(default=None, name="pod-group-name")
    kai_min_member: str | None = field(default=None, name="kai.scheduler/batch-min-member")
    kai_topology: str | None = field(default=None, name="kai.scheduler/topology")
    run_ai_topology: str | None = field(default=None, name="run.ai/topology")
    gpu_fraction: str | None = field(default=None, name="gpu-fraction")
    gpu_memory: str | None = field(default=None, name="gpu-memory")
    yunikorn_group: str | None = field(default=None, name="yunikorn.apache.org/task-group-name")
    yunikorn_groups: str | None = field(default=None, name="yunikorn.apache.org/task-groups")
    koordinator_gang: str | None = field(default=None, name="gang.scheduling.koordinator.sh/name")
    hami_type: str | None = field(default=None, name="nvidia.com/use-gputype")
    hami_device: str | None = field(default=None, name="nvidia.com/use-gpuuuid")


class ObjectMeta(Model, frozen=True):
    """An object's `metadata`. A `resource_version` shows that an API server has admitted the object."""

    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    labels: dict[str, str] | None = None
    owner_references: tuple[OwnerReference, ...] | None = None
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    annotations: Annotations | None = None
    generation: int | None = None  # 1 until the spec is changed. Pods have it from Kubernetes 1.33.

    @property
    def controller(self) -> OwnerReference | None:
        """Return the owner that is the object's controller, if it has one."""
        for owner in self.owner_references or ():
            if owner.controller:
                return owner
        return None


class AnnotatedMeta(ObjectMeta, frozen=True):
    """Metadata with all annotations. Few kinds have it, since annotations can be large."""

    annotations: dict[str, str | None] | None = None  # type: ignore[assignment]

    def annotation(self, key: str) -> str | None:
        """Return an annotation's value, or None if it is absent."""
        return self.annotations.get(key) if self.annotations else None


class Object(Model, frozen=True):
    """A whole Kubernetes object, with a kind and a name."""

    kind: str | None = None
    api_version: str | None = None
    metadata: ObjectMeta = ObjectMeta()


class AnnotatedObject(Object, frozen=True):
    """An object whose annotations bear on scheduling."""

    metadata: AnnotatedMeta = AnnotatedMeta()
