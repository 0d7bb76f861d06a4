"""Makes more and more copies of pods and workloads."""

import itertools
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from msgspec.structs import replace

from vsched.cluster.cluster import Cluster, Ids
from vsched.controlplane import templates
from vsched.controlplane.workloads import Controllers
from vsched.errors import InputError
from vsched.objects.fields import FieldError
from vsched.objects.gangs import PodGroup
from vsched.objects.kinds import KINDS
from vsched.objects.meta import Object
from vsched.objects.owners import (
    WORKLOADS,
    DaemonSet,
    Job,
    ReplicaSet,
    ReplicationController,
    Service,
    StatefulSet,
    Workload,
)
from vsched.objects.pod import Pod
from vsched.objects.policies import PodDisruptionBudget, PriorityClass, RuntimeClass
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key, ObjectError, Store, describe
from vsched.whatif.simulator import joined

# What a release may bring along: the packer looks these up when it meets a pod. No copy preempts, so a
# budget has no say.
_COMPANIONS = (Service, PersistentVolumeClaim, PriorityClass, RuntimeClass, PodGroup, PodDisruptionBudget)
_OWNERS = (ReplicaSet, ReplicationController, StatefulSet)  # whose selectors spread pods by default


@dataclass
class Template:
    kind: type[Object]
    key: Key
    source: Pod | Workload
    count: int  # of its pods in one copy
    rows: list[int] = field(default_factory=list)

    @property
    def name(self) -> str:
        return describe(self.kind.__name__, self.key)


class Copies:
    """A copy of a lone workload is one replica. A copy of several is all of them, with all their replicas."""

    def __init__(self, cluster: Cluster, given: Store) -> None:
        """It adds to the cluster's store, which must be nobody else's."""
        self._packer, self._given, catalog = cluster.packer, given, cluster.catalog
        self._taken = set(zip(catalog.pod_namespaces, catalog.pod_names, strict=True))
        self._controllers = Controllers(cluster.packer.store, self._taken)
        self._take_companions()
        self.templates = _templates(given)
        self.size = sum(each.count for each in self.templates)
        self._made = 0

    def extend(self, copies: int) -> Ids:
        """Pack until there are so many. Returns the new pods."""
        more, added = copies - self._made, []
        for template in self.templates if more > 0 else ():
            try:
                pods = self._pods(template, more * template.count)
                added.append(self._packer.pods(_peaceful(pods)))
            except FieldError as error:
                raise self._given.invalid(template.kind, template.key, error) from None
            except ObjectError as error:
                if error.subject[0] is not Pod:
                    raise
                raise self._given.invalid(template.kind, template.key, error.problem) from None
            template.rows += added[-1]
        self._made = max(self._made, copies)
        return joined(*added)

    def first(self, copies: int) -> Ids:
        """The pods of so many, copy after copy."""
        parts = [
            joined(each.rows[: copies * each.count]).reshape(copies, each.count) for each in self.templates
        ]
        return np.hstack(parts).ravel()

    def _pods(self, template: Template, count: int) -> dict[Key, Pod]:
        (namespace, name), source = template.key, template.source
        if not isinstance(source, Pod):
            self._taken.update(pods := self._controllers.copies(template.key, source, count))
            self._packer.store.manifests.supply("Pod", pods)
            return pods
        own = replace(source.metadata, uid=None, creation_timestamp=None, deletion_timestamp=None)
        names = ((namespace, f"{name}-copy-{number}") for number in itertools.count(len(template.rows)))
        free = itertools.islice((key for key in names if key not in self._taken), count)
        self._taken.update(pods := dict.fromkeys(free, Pod(metadata=own, spec=source.spec)))
        if text := self._given.manifests.of("Pod").get(template.key):
            self._packer.store.manifests.of("Pod").update(dict.fromkeys(pods, text))
        for key, pod in pods.items() if source.spec.volumes else ():
            self._packer.store[PersistentVolumeClaim].update(templates.claims_for(key, pod, ReplicaSet()))
        return pods

    def _take_companions(self) -> None:
        for kind in (each.type for each in KINDS.values()):
            for key, obj in self._given[kind].items():
                if kind is DaemonSet:
                    raise InputError(f"{self._given.locate(kind, key)}: has one pod a node, so no copies")
                if kind not in (Pod, *WORKLOADS, *_COMPANIONS) or getattr(obj, "global_default", None):
                    raise InputError(f"{self._given.locate(kind, key)}: belongs with the cluster's files")
                if kind in (*_COMPANIONS, *_OWNERS):
                    self._packer.store[kind].setdefault(key, obj)
                    self._packer.update_owner(kind, key)


def _templates(given: Store) -> list[Template]:
    found = [
        (position, Template(Pod, key, pod, 1))
        for (key, pod), position in zip(given[Pod].items(), given.pod_positions, strict=True)
    ]
    for (kind, key), position in given.workload_positions.items():
        workload = cast(Workload, given[kind][key])
        assert not isinstance(workload, DaemonSet)
        count = workload.spec.parallelism if isinstance(workload, Job) else workload.spec.replicas
        found.append((position, Template(kind, key, workload, count)))
    if len(found) == 1:
        found[0][1].count = 1
    # A workload comes before the pod that has its position.
    wanted = [each for _, each in sorted(found, key=lambda at: (at[0], at[1].kind is Pod)) if each.count]
    if not wanted:
        raise InputError("there is nothing to copy: give a Pod, or a workload with replicas")
    return wanted


def _peaceful(pods: dict[Key, Pod]) -> dict[Key, Pod]:
    """A copy that took another pod's place would not be room to spare."""
    distinct = {id(pod): pod for pod in pods.values()}
    changed = {
        at: replace(pod, spec=replace(pod.spec, node_name=None, preemption_policy="Never"))
        for at, pod in distinct.items()
    }
    return {key: changed[id(pod)] for key, pod in pods.items()}
