"""The PodGroups of scheduler-plugins and of Volcano."""

from typing import Any

from vsched.objects.base import Model
from vsched.objects.meta import Count, Object, ObjectMeta
from vsched.objects.quantity import ResourceList

_LABEL = "scheduling.x-k8s.io/pod-group"  # how a pod names its PodGroup for scheduler-plugins


class PodGroupSpec(Model, frozen=True):
    """What a gang needs before any of its pods is placed."""

    min_member: Count | None = None
    min_resources: ResourceList | None = None
    # The rest are Volcano's. They are read only to tell that a group is beyond what vsched models.
    min_task_member: dict[str, Count] | None = None
    network_topology: dict[str, Any] | None = None
    sub_group_policy: tuple[Any, ...] | None = None


class PodGroup(Object, frozen=True):
    """A gang: pods that are placed together or not at all."""

    spec: PodGroupSpec = PodGroupSpec()

    @property
    def unmodelled(self) -> str | None:
        """Return the name of a field that constrains the pods in a way that vsched does not model, if any."""
        spec = self.spec
        # Volcano's job controller always fills in minTaskMember, and the scheduler then holds to it. With
        # one task it says no more than minMember.
        tasks = spec.min_task_member or {}
        if len(tasks) > 1 and (spec.min_member or 0) >= sum(tasks.values()) > 0:
            return "minTaskMember"
        if spec.network_topology:
            return "networkTopology"
        return "subGroupPolicy" if spec.sub_group_policy else None


def group_name(meta: ObjectMeta) -> str | None:
    """Return the name of the PodGroup that a pod belongs to, which is in the pod's namespace."""
    if meta.labels and meta.labels.get(_LABEL):
        return meta.labels[_LABEL]
    if meta.annotations and meta.annotations.group_name:
        return meta.annotations.group_name
    return None
