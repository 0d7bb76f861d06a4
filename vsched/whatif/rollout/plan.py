"""The state in which a rollout starts, as the arrays that the rolling controllers read."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints
from vsched.controlplane.rolling.state import Places, Pods, Workloads
from vsched.objects.owners import Workload
from vsched.objects.pod import Pod
from vsched.objects.store import Key, describe


class Controller(Enum):
    """Whose rules make and delete a workload's pods, in the order in which they usually act.

    A Deployment's pods come last, since it has to go through a ReplicaSet.
    """

    DAEMON_SET = auto()
    STATEFUL_SET = auto()
    REPLICA_SET = auto()  # also for a ReplicationController, and for a Job or a bare pod that starts


@dataclass
class Subject:
    """A workload or a bare pod of the release."""

    key: Key
    obj: Workload | Pod
    controller: Controller = Controller.REPLICA_SET
    is_changed: bool = False  # it is new, or has another template or other replicas
    refusal: str | None = None  # why it is not played
    notes: list[str] = field(default_factory=list)  # what its answer takes on trust

    @property
    def kind(self) -> str:
        """The workload's kind, such as "Deployment"."""
        return type(self.obj).__name__

    @property
    def name(self) -> str:
        """The workload's kind, namespace and name, as a message shows them."""
        return describe(self.kind, self.key)


class Plan(NamedTuple):
    """All that a play starts from. A change to the release is tried on a copy with other arrays."""

    subjects: list[Subject]  # by workload
    workloads: Workloads
    owner: Ints  # by revision: its workload
    replicas: Ints  # by revision, for a ReplicaSet
    source: Ints  # by revision: its number in `Supply.sources`
    places: dict[Controller, Places]
    pods: dict[Controller, Pods]
    backlog: Ids  # the other pods that are pending
