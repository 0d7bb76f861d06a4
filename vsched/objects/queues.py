"""Kueue's queues, and the objects that they refer to. One model decodes every version of a kind."""

from typing import Literal

from vsched.objects.base import Model
from vsched.objects.meta import Int32, Object
from vsched.objects.node import Taint
from vsched.objects.pod import Present, Toleration
from vsched.objects.quantity import Quantity, millis
from vsched.objects.selectors import LabelSelector

PRIORITY_CLASS_LABEL = "kueue.x-k8s.io/priority-class"  # how a job names its WorkloadPriorityClass

StopPolicy = Literal["None", "Hold", "HoldAndDrain"]


class LocalQueueSpec(Model, frozen=True):
    """A LocalQueue's `spec`."""

    cluster_queue: str | None = None
    stop_policy: StopPolicy | None = None


class LocalQueue(Object, frozen=True):
    """The queue that jobs name. It passes those of its namespace on to a ClusterQueue."""

    spec: LocalQueueSpec = LocalQueueSpec()


class FlavorResourceQuota(Model, frozen=True):
    """The quota for one resource in one flavor. A limit that is absent is no limit."""

    name: str
    nominal_quota: Quantity | None = None
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None

    def __post_init__(self) -> None:
        for quantity in (self.nominal_quota, self.borrowing_limit, self.lending_limit):
            millis(quantity or 0)


class FlavorQuotas(Model, frozen=True):
    """The quotas in one ResourceFlavor."""

    name: str
    resources: tuple[FlavorResourceQuota, ...] | None = None


class ResourceGroup(Model, frozen=True):
    """Resources that a pod set takes from one flavor, and the flavors in the order that they are tried in."""

    covered_resources: tuple[str, ...] | None = None
    flavors: tuple[FlavorQuotas, ...] | None = None


class FlavorFungibility(Model, frozen=True):
    """Whether a job tries the next flavor before it borrows or preempts. Borrow and Preempt are v1beta1's."""

    when_can_borrow: Literal["MayStopSearch", "TryNextFlavor", "Borrow"] | None = None
    when_can_preempt: Literal["MayStopSearch", "TryNextFlavor", "Preempt"] | None = None
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None


class BorrowWithinCohort(Model, frozen=True):
    """Whether a job that has to borrow may preempt the jobs of other queues."""

    policy: Literal["Never", "LowerPriority"] | None = None


class Preemption(Model, frozen=True):
    """Which jobs Kueue may evict to admit one of a ClusterQueue."""

    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] | None = None
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] | None = None
    borrow_within_cohort: BorrowWithinCohort | None = None


class AdmissionCheckRule(Model, frozen=True):
    """An admission check, for the jobs that get one of some flavors or, without any, for all."""

    name: str
    on_flavors: tuple[str, ...] | None = None


class AdmissionChecksStrategy(Model, frozen=True):
    """The checks that a job must pass once it has quota."""

    admission_checks: tuple[AdmissionCheckRule, ...] | None = None


class AdmissionScope(Model, frozen=True):
    """Whether a ClusterQueue orders its jobs by what their LocalQueues have used."""

    admission_mode: str | None = None


class ClusterQueueSpec(Model, frozen=True):
    """A ClusterQueue's `spec`."""

    resource_groups: tuple[ResourceGroup, ...] | None = None
    cohort_name: str | None = None
    cohort: str | None = None  # v1beta1's name for it
    queueing_strategy: Literal["StrictFIFO", "BestEffortFIFO"] | None = None
    namespace_selector: LabelSelector | None = None
    flavor_fungibility: FlavorFungibility | None = None
    preemption: Preemption | None = None
    admission_checks_strategy: AdmissionChecksStrategy | None = None
    admission_checks: tuple[str, ...] | None = None  # v1beta1's shorter form
    stop_policy: StopPolicy | None = None
    fair_sharing: Present | None = None
    admission_scope: AdmissionScope | None = None


class SharingStatus(Model, frozen=True):
    """The `status` of a ClusterQueue or a Cohort, which shows whether Kueue runs with fair sharing."""

    fair_sharing: Present | None = None


class ClusterQueue(Object, frozen=True):
    """Quotas, and the order in which jobs get them."""

    spec: ClusterQueueSpec = ClusterQueueSpec()
    status: SharingStatus | None = None

    @property
    def parent(self) -> str | None:
        """Return the name of its cohort, if it has one."""
        return self.spec.cohort_name or self.spec.cohort

    @property
    def flavors(self) -> list[str]:
        """Return the names of the ResourceFlavors that it has quota in."""
        return [flavor.name for group in self.spec.resource_groups or () for flavor in group.flavors or ()]


class CohortSpec(Model, frozen=True):
    """A Cohort's `spec`."""

    parent_name: str | None = None
    parent: str | None = None  # v1alpha1's name for it
    resource_groups: tuple[ResourceGroup, ...] | None = None
    fair_sharing: Present | None = None


class Cohort(Object, frozen=True):
    """Queues and cohorts that lend each other quota. One without a parent or quotas needs no object."""

    spec: CohortSpec = CohortSpec()
    status: SharingStatus | None = None

    @property
    def parent(self) -> str | None:
        """Return the name of the cohort that it is in, if any."""
        return self.spec.parent_name or self.spec.parent


class ResourceFlavorSpec(Model, frozen=True):
    """A ResourceFlavor's `spec`."""

    node_labels: dict[str, str] | None = None
    node_taints: tuple[Taint, ...] | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_name: str | None = None


class ResourceFlavor(Object, frozen=True):
    """A kind of node. The pods of a job that is admitted on it get its node labels and tolerations."""

    spec: ResourceFlavorSpec = ResourceFlavorSpec()


class TopologyLevel(Model, frozen=True):
    """A level of a Topology, such as the racks."""

    node_label: str


class TopologySpec(Model, frozen=True):
    """A Topology's `spec`, with the widest level first."""

    levels: tuple[TopologyLevel, ...] | None = None


class Topology(Object, frozen=True):
    """The node labels that divide a flavor's nodes into ever smaller domains."""

    spec: TopologySpec = TopologySpec()


class WorkloadPriorityClass(Object, frozen=True):
    """A priority in Kueue's queues. It does not change the priority of pods."""

    value: Int32 = 0
