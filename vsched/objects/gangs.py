"""The PodGroups of Kubernetes, of scheduler-plugins and of Volcano."""

from typing import TYPE_CHECKING, Any

from vsched.objects.base import Model
from vsched.objects.meta import Count, Object
from vsched.objects.pod import Pod, Present
from vsched.objects.quantity import ResourceList

if TYPE_CHECKING:
    from vsched.objects.owners import Template

POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"  # how a pod names its PodGroup for scheduler-plugins


class Gang(Model, frozen=True):
    """The policy that places a group's pods together or not at all."""

    min_count: Count | None = None


class SchedulingPolicy(Model, frozen=True):
    """One of Kubernetes' policies for a group of pods."""

    basic: Present | None = None
    gang: Gang | None = None


class TopologyConstraint(Model, frozen=True):
    """A node label of which all pods of a group share one value."""

    key: str


class SchedulingConstraints(Model, frozen=True):
    """Where the pods of a group may go."""

    topology: tuple[TopologyConstraint, ...] = ()


class GroupScheduling(Model, frozen=True):
    """How Kubernetes schedules a group: a Job's `spec.scheduling`, and the like part of a PodGroup's spec."""

    scheduling_policy: SchedulingPolicy | None = None
    scheduling_constraints: SchedulingConstraints | None = None
    # These are read only to tell that a group is beyond what vsched models.
    resource_claims: tuple[Present, ...] | None = None
    parent_composite_pod_group_name: str | None = None


class PodGroupSpec(GroupScheduling, frozen=True):
    """What a gang needs before any of its pods is placed."""

    min_member: Count | None = None
    min_resources: ResourceList | None = None
    # The rest are Volcano's. The last two are not modelled.
    min_task_member: dict[str, Count] | None = None
    queue: str | None = None
    network_topology: dict[str, Any] | None = None
    sub_group_policy: tuple[Any, ...] | None = None


class GroupProgress(Model, frozen=True):
    """How far a PodGroup has come."""

    phase: str | None = None
    succeeded: Count = 0


class PodGroup(Object, frozen=True):
    """A gang: pods that are placed together or not at all."""

    spec: PodGroupSpec = PodGroupSpec()
    status: GroupProgress = GroupProgress()


class NativePodGroup(PodGroup, frozen=True):
    """Kubernetes' own PodGroup. Pods name it in another way, so another project's may have its name."""


GroupName = tuple[type[PodGroup], str]


def group_name(pod: "Pod | Template") -> GroupName | None:
    """Return the kind and the name of the PodGroup that a pod belongs to, which is in the pod's namespace."""
    meta, native = pod.metadata, pod.spec.scheduling_group
    if native and native.pod_group_name:
        return NativePodGroup, native.pod_group_name
    if meta.labels and meta.labels.get(POD_GROUP_LABEL):
        return PodGroup, meta.labels[POD_GROUP_LABEL]
    if meta.annotations and meta.annotations.group_name:
        return PodGroup, meta.annotations.group_name
    return None
