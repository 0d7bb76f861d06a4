"""The one form in which vsched holds a batch job, whichever kind of object it was read from."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from vsched.objects.owners import Template
from vsched.objects.quantity import ResourceList

WHOLE_JOB = "*"  # the group of the topology request in a policy of Kubernetes' own, which is for all pod sets


class TopologyRequest(NamedTuple):
    """A request to place some pods on nodes with the same value of a label, such as in one rack."""

    keys: tuple[str, ...]  # the label, and then any wider ones to fall back on, in order
    required: bool  # if not, the pods go anywhere when no domain of any key holds them all
    group: str | None = None  # the pod sets of a job that name one group share their domain


@dataclass(slots=True)
class PodSet:
    """The like pods of a job."""

    name: str
    count: int  # how many pods it has or is to have, without those that have ended
    template: Template | None = None  # None where only the pods themselves are known
    minimum: int = 0  # how many of them the job needs, whatever its other sets have
    topology: TopologyRequest | None = None
    flavors: dict[str, str] = field(default_factory=dict)  # by resource: the ResourceFlavor of its quota
    min_count: int | None = None  # the fewest pods that Kueue may admit it with, if that is not all
    pods: list[str] = field(default_factory=list)  # the names of those that it has, and that have not ended


class Admission(Enum):
    """Whether a job's pods may be scheduled."""

    ADMITTED = auto()  # it needs no admission, or has it
    QUEUED = auto()  # it waits in a queue, and vsched was not asked to decide it
    OVER_QUOTA = auto()  # it was decided, and its queue has no quota for it
    REFUSED = auto()  # it was decided, and its queue or something that it names is missing or stopped
    UNSUPPORTED = auto()


@dataclass(slots=True, eq=False)
class BatchJob:
    """Sets of like pods that are one piece of work."""

    kind: str
    namespace: str
    name: str
    pod_sets: list[PodSet]
    # How many of its pods must be on nodes for any to be placed. It is 0 for a job that is no gang, and
    # None for a PodGroup that pods name and that does not exist.
    minimum: int | None = 0
    succeeded: int = 0  # the pods that have succeeded, where its scheduler counts those towards the minimum
    min_resources: ResourceList | None = None
    queue: str | None = None
    priority: int = 0
    created: datetime | None = None
    admission: Admission = Admission.ADMITTED
    message: str | None = None  # why it is not ADMITTED, or else what could change that
    # What Kueue's quotas need beside the above.
    has_local_queue: bool = True  # False if `queue` is another scheduler's, such as Volcano's
    priority_class: str | None = None  # the WorkloadPriorityClass that it names, if no Workload has its value
    cluster_queue: str | None = None  # where it has quota, if a Workload's status says so
    unmodelled: str | None = None  # what it has that makes its pods Unsupported, as a message
    was_decided: bool = False  # it waited for admission, and vsched decided that
    counts_succeeded: bool = False  # its scheduler counts the pods that have succeeded towards its minimums
    is_native: bool = False  # its policy is one of Kubernetes' own
    awaits_quota: bool = False  # it has its pods as if it were admitted, and a replay decides when it is

    @property
    def size(self) -> int:
        """How many pods it has or is to have."""
        return sum(each.count for each in self.pod_sets)

    def copy(self) -> "BatchJob":
        """Return a job that can be decided anew without changing this one, which clusters' copies share."""
        return replace(self, pod_sets=[replace(each) for each in self.pod_sets])

    @property
    def has_quota(self) -> bool:
        """Whether one of Kueue's queues has given it quota."""
        return bool(self.cluster_queue) or any(each.flavors for each in self.pod_sets)
