"""What a drain knows of each pod that it may evict. Pods that are alike share one record of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.pod_objects import has_empty_dir
from vsched.controlplane.eviction import Readiness, readiness_of
from vsched.controlplane.job_progress import is_managed_elsewhere, waits_for_termination
from vsched.controlplane.quota import Charge
from vsched.controlplane.statefulset import ordinal_of
from vsched.objects.fields import FieldError
from vsched.objects.owners import Job, StatefulSet
from vsched.objects.pod import EvictionInfo, Pod
from vsched.objects.store import Key, describe
from vsched.whatif.drain.eviction import NodeDisruption, PodImpact
from vsched.whatif.simulator import concat_ids
from vsched_kernels.columns.tables import NONE


@dataclass(eq=False, slots=True)  # never changed, but a frozen one is several times slower to make
class PodTraits:
    """What some like pods have in common, as far as evicting them goes."""

    pod: Pod  # one of them
    likeness: bytes  # their key of `PodObjects.likenesses`
    readiness: Readiness
    has_empty_dir: bool
    charge: Charge  # what each uses of the quotas
    owner: Key  # the namespace, and the controller's name or ""
    info: EvictionInfo
    impact: PodImpact  # what the disruption does to such a pod on one of its nodes
    job: Job | None  # their controller, if it is a Job of the input that the Job controller runs
    is_ordered: bool  # their StatefulSet makes a pod only when those before it are ready
    workload: str  # their name in a message, such as "Job shop/report", or "pods in shop" if unowned


# The fields of PodTraits from `owner` on, which follow from a namespace and an EvictionInfo.
_ControllerTraits = tuple[Key, EvictionInfo, PodImpact, Job | None, bool, str]


class PodRecords:
    """Looks up the traits of pods, and the pods of a controller."""

    def __init__(self, cluster: Cluster, disruption: NodeDisruption) -> None:
        self._cluster = cluster
        self._catalog = cluster.catalog
        self._store = cluster.packer.store
        self._admission = cluster.packer.admission
        self._disruption = disruption
        self.traits: dict[int, PodTraits] = {}  # by pod, for those that `read` has been given
        self._by_likeness: dict[tuple[str, bytes, bool], PodTraits] = {}
        self._by_controller: dict[tuple[str, int], _ControllerTraits] = {}
        self._members: dict[tuple[str | None, Key], Ids] = {}
        self._ordinals: dict[Key, tuple[list[int], Ids]] = {}

    def read(self, pods: list[int]) -> None:
        """Add these pods to `traits`."""
        catalog = self._catalog
        new = [pod for pod in pods if pod not in self.traits]
        if not new:
            return
        was_pending = (catalog.pods.array["node"][new] == NONE).tolist()
        namespaces = map(catalog.pod_namespaces.__getitem__, new)
        keys = zip(namespaces, catalog.pod_objects.likenesses(new), was_pending, strict=True)
        for pod, key in zip(new, keys, strict=True):
            if (traits := self._by_likeness.get(key)) is None:
                traits = self._by_likeness[key] = self._traits_of(pod, key[1], was_pending=key[2])
            self.traits[pod] = traits

    def workloads_of(self, pods: list[int]) -> list[str]:
        """Return the `workload` of each kind of pod among these, without reading their other traits."""
        catalog = self._catalog
        columns = catalog.pod_namespaces, catalog.pod_eviction_infos
        owners = dict.fromkeys(zip(*(map(each.__getitem__, pods) for each in columns), strict=True))
        return [_workload(namespace, catalog.eviction_infos.values[info]) for namespace, info in owners]

    def note_replaced(self, pod: int, charge: Charge) -> None:
        """Take a pod's row to be its replacement from now on."""
        traits = self.traits[pod]
        readiness = Readiness.READY if traits.readiness is Readiness.STARTING else traits.readiness
        self.traits[pod] = replace(traits, charge=charge, readiness=readiness)

    def members(self, traits: PodTraits) -> Ids:
        """Return all pods that have the same controller as these."""
        key = traits.info.kind, traits.owner
        if key not in self._members:
            starts, pods = self._by_info
            numbers = self._infos_by_controller[traits.info.kind, traits.info.controller]
            named = concat_ids(*(pods[starts[number] : starts[number + 1]] for number in numbers)).tolist()
            namespaces = self._catalog.pod_namespaces
            self._members[key] = concat_ids([pod for pod in named if namespaces[pod] == traits.owner[0]])
        return self._members[key]

    def count_live(self, pod: int) -> int:
        """Count the pods of a pod's controller that are not being deleted."""
        members = self.members(self.traits[pod])
        return len(members) - int(self._catalog.pods.array["terminating"][members].sum())

    def predecessors(self, pod: int) -> Ids:
        """Return the pods of a StatefulSet's pod that have lower ordinals, in their order."""
        traits = self.traits[pod]
        key, names = traits.owner, self._catalog.pod_names
        if key not in self._ordinals:
            start = self._store[StatefulSet][key].spec.ordinals.start
            numbered = sorted((ordinal_of(key, names[each]), each) for each in self.members(traits).tolist())
            pods = [each for ordinal, each in numbered if ordinal >= start]
            self.read(pods)
            self._ordinals[key] = pods, concat_ids(pods)
        pods, as_array = self._ordinals[key]
        return as_array[: pods.index(pod) if pod in pods else 0]

    def _traits_of(self, row: int, likeness: bytes, was_pending: bool) -> PodTraits:
        catalog = self._catalog
        pod, namespace = catalog.pod_objects[row], catalog.pod_namespaces[row]
        try:
            charge = self._admission.charge(namespace, pod)
        except FieldError as error:
            raise self._store.invalid(Pod, (namespace, catalog.pod_names[row]), error) from None
        key = namespace, catalog.pod_eviction_infos[row]
        if (shared := self._by_controller.get(key)) is None:
            shared = self._by_controller[key] = self._controller_traits(*key)
        # A pod that the backlog has placed is taken to become ready.
        readiness = Readiness.READY if was_pending else readiness_of(pod)
        return PodTraits(pod, likeness, readiness, has_empty_dir(pod), charge, *shared)

    def _controller_traits(self, namespace: str, info_number: int) -> _ControllerTraits:
        store = self._store
        info = self._catalog.eviction_infos.values[info_number]
        owner = namespace, info.controller or ""
        job = store[Job].get(owner) if info.kind == "Job" else None
        stateful_set = store[StatefulSet].get(owner) if info.kind == "StatefulSet" else None
        waits = info.kind == "StatefulSet" or (job is not None and waits_for_termination(job))
        return (
            owner,
            info,
            self._disruption.impact(info, self._admission, waits),
            None if job is None or is_managed_elsewhere(job) else job,
            stateful_set is not None and stateful_set.spec.pod_management_policy == "OrderedReady",
            _workload(namespace, info),
        )

    @cached_property
    def _by_info(self) -> tuple[list[int], Ids]:
        """The cluster's pods, sorted by their EvictionInfo, and where those of each number start."""
        pods = concat_ids(self._cluster.placed, self._cluster.pending)
        infos = np.array(self._catalog.pod_eviction_infos, np.int32)[pods]
        order = np.argsort(infos, kind="stable")
        count = len(self._catalog.eviction_infos.values)
        return np.searchsorted(infos[order], np.arange(count + 1)).tolist(), pods[order]

    @cached_property
    def _infos_by_controller(self) -> dict[tuple[str | None, str | None], list[int]]:
        """The numbers of the EvictionInfos in `_by_info`, by the kind and the name of their controller."""
        found: dict[tuple[str | None, str | None], list[int]] = {}
        for number, info in enumerate(self._catalog.eviction_infos.values[: len(self._by_info[0]) - 1]):
            found.setdefault((info.kind, info.controller), []).append(number)
        return found


def _workload(namespace: str, info: EvictionInfo) -> str:
    return describe(info.kind, (namespace, info.controller or "")) if info.kind else f"pods in {namespace}"
