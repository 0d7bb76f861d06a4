"""Gives packed pods their gang and pod set, and holds back those of jobs that may not be scheduled."""

from collections import defaultdict
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from vsched.cluster.gangs import PackedJob, pack_job
from vsched.cluster.shapes import change_rules
from vsched.columns.catalog import Catalog
from vsched.controlplane.jobs.groups import find_set, gang_of, read_pod_group
from vsched.objects.gangs import PodGroup
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Reference, Store
from vsched_kernels.columns.tables import LARGEST, NONE

Ids = NDArray[np.int32]


class JobPacker:
    """Packs each job once, when it first has a pod. No engine may know the pods that it is given."""

    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog = catalog
        self._store = store
        self._packed: dict[BatchJob, PackedJob] = {}

    def assign(self, pods: Ids) -> Ids:
        """Put all pods of a loaded cluster, which are in the order of the input, into `store.jobs`.

        Return them in the order in which they reach the scheduler: the pods of the jobs that vsched has
        admitted come after all others, job by job.
        """
        jobs = [job for job in self._store.jobs if any(each.pods for each in job.pod_sets)]
        if not jobs:
            return pods
        catalog = self._catalog
        set_of: dict[Key, int] = {}
        gangs = []  # by pod set, counted from `first`
        first = catalog.pod_sets.count
        for job in jobs:
            packed = self._pack(job)
            gangs += [packed.gang] * len(job.pod_sets)
            for pod_set, row in zip(job.pod_sets, packed.pod_sets, strict=True):
                set_of.update(zip(zip(repeat(job.namespace), pod_set.pods), repeat(row)))
        keys = zip(catalog.pod_namespaces, catalog.pod_names, strict=True)
        sets = np.fromiter(map(set_of.get, keys, repeat(NONE)), np.int32, catalog.pods.count)[pods]
        members, sets = pods[sets != NONE], sets[sets != NONE]
        rows = catalog.pods.array
        rows["pod_set"][members] = sets
        rows["gang"][members] = np.array(gangs)[sets - first]
        # The jobs were packed in order, so a job's number is its place among them.
        numbers = catalog.pod_sets.array["job"][sets] - catalog.pod_sets.array["job"][first]
        self._hold_back(jobs, members, numbers)

        is_decided = np.array([job.was_decided and not job.awaits_quota for job in jobs])
        is_new = is_decided[numbers] & (rows["node"][members] == NONE)
        if not is_new.any():
            return pods
        last = members[is_new][np.argsort(numbers[is_new], kind="stable")]
        rows["created"][last] = LARGEST
        return np.concatenate([pods[~np.isin(pods, last)], last])

    def join(self, pods: list[int]) -> None:
        """Put pods that were packed after loading into the gangs that they show. Raises ObjectError."""
        catalog = self._catalog
        alike: dict[tuple[str, int], list[int]] = defaultdict(list)
        for pod in pods:
            alike[catalog.pod_namespaces[pod], id(catalog.pod_objects[pod])].append(pod)
        for (namespace, _), own in alike.items():
            pod_object = catalog.pod_objects[own[0]]
            if job := self._job_of(namespace, pod_object):
                packed = self._pack(job)
                pod_set = find_set(job, pod_object) or job.pod_sets[-1]
                index = next(at for at, each in enumerate(job.pod_sets) if each is pod_set)
                catalog.pods.array["gang"][own] = packed.gang
                catalog.pods.array["pod_set"][own] = packed.pod_sets[index]
                if job.unmodelled:
                    change_rules(catalog, own, unsupported=job.unmodelled)

    def update(self, gang: Reference, job: BatchJob | None) -> bool:
        """Take in a gang's present form, or None once it has no pods. It keeps its row.

        Return whether it asks for anything else than before, in which case its pods must be packed again.
        """
        gangs = self._store.gangs
        old = gangs.get(gang)
        if old and job and _needs(old) == _needs(job):
            return False
        row = self._packed.pop(gangs.pop(gang)).gang if old else NONE
        if job:
            gangs[gang], self._packed[job] = job, pack_job(self._catalog, job, row)
        return True

    def _job_of(self, namespace: str, pod: Pod) -> BatchJob | None:
        gangs, gang = self._store.gangs, gang_of(namespace, pod)
        if gang and gang not in gangs and issubclass(gang[0], PodGroup):
            gangs[gang] = read_pod_group(self._store, gang)
        return gangs.get(gang) if gang else None

    def _pack(self, job: BatchJob) -> PackedJob:
        if job not in self._packed:
            self._packed[job] = pack_job(self._catalog, job)
        return self._packed[job]

    def _hold_back(self, jobs: list[BatchJob], members: Ids, numbers: Ids) -> None:
        """Gate the pending pods of jobs that are not admitted, and make Unsupported those of such jobs."""
        catalog = self._catalog
        is_held = np.array([job.admission not in (Admission.ADMITTED, Admission.UNSUPPORTED) for job in jobs])
        held = members[is_held[numbers] & (catalog.pods.array["node"][members] == NONE)]
        if len(held):
            change_rules(catalog, held, gated=True)
        reasons: dict[tuple[str, bool], list[int]] = defaultdict(list)
        for number, job in enumerate(jobs):
            if job.admission is Admission.UNSUPPORTED and job.message:
                reasons[job.message, job.was_decided].append(number)
            elif job.unmodelled:
                reasons[job.unmodelled, False].append(number)
        for (reason, ungates), own in reasons.items():
            pods = members[np.isin(numbers, own)]
            change_rules(catalog, pods, unsupported=reason, **({"gated": False} if ungates else {}))


def _needs(job: BatchJob) -> object:
    """Return all of a job that is packed."""
    pod_sets = [(each.name, each.minimum, each.topology) for each in job.pod_sets]
    return job.minimum, job.succeeded, job.min_resources, job.unmodelled, pod_sets
