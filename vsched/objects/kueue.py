"""Kueue's Workload, and the labels and gates that Kueue puts on jobs and pods."""

from collections.abc import Iterator

from vsched.objects.base import Model
from vsched.objects.meta import Count, Int32, ObjectMeta
from vsched.objects.operators import CustomJob, OperatorStatus
from vsched.objects.owners import Template
from vsched.objects.pod import Present

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
GROUP_LABEL = "kueue.x-k8s.io/pod-group-name"
POD_SET_LABEL = "kueue.x-k8s.io/podset"
ADMISSION_GATE = "kueue.x-k8s.io/admission"
TOPOLOGY_GATE = "kueue.x-k8s.io/topology"


class PodSetTopology(Model, frozen=True):
    """A pod set's `topologyRequest`."""

    required: str | None = None
    preferred: str | None = None
    pod_set_group_name: str | None = None
    pod_set_slice_required_topology: str | None = None
    podset_slice_required_topology_constraints: tuple[Present, ...] | None = None


class WorkloadPodSet(Model, frozen=True):
    """An entry of a Workload's `spec.podSets`."""

    name: str = "main"
    template: Template = Template()
    count: Count = 1
    min_count: Count | None = None
    topology_request: PodSetTopology | None = None


class WorkloadSpec(Model, frozen=True):
    """A Workload's `spec`."""

    pod_sets: tuple[WorkloadPodSet, ...] = ()
    queue_name: str | None = None
    priority: Int32 | None = None
    active: bool = True


class PodSetAssignment(Model, frozen=True):
    """The quota that a pod set was given, and for how many pods."""

    name: str = "main"
    flavors: dict[str, str] | None = None
    count: Count | None = None


class WorkloadAdmission(Model, frozen=True):
    """The quota that a Workload was given."""

    cluster_queue: str | None = None
    pod_set_assignments: tuple[PodSetAssignment, ...] = ()


class ReclaimablePods(Model, frozen=True):
    """How many pods of a set need their quota no longer."""

    name: str = "main"
    count: Count = 0


class WorkloadStatus(OperatorStatus, frozen=True):
    """A Workload's `status`."""

    admission: WorkloadAdmission | None = None
    reclaimable_pods: tuple[ReclaimablePods, ...] | None = None


class KueueWorkload(CustomJob, frozen=True):
    """What Kueue queues and admits. It makes one for each job, of whatever kind."""

    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()

    def templates(self) -> Iterator[Template]:
        """Yield each pod set's template."""
        return (each.template for each in self.spec.pod_sets)


def queue_of(meta: ObjectMeta) -> str | None:
    """Return the LocalQueue that a job or a pod names."""
    return meta.labels.get(QUEUE_LABEL) or None if meta.labels else None
