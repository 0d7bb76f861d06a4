"""Copies whole jobs for `capacity`, each as a gang of its own and within its queue's quota."""

import warnings
from collections import defaultdict

from vsched.cluster.copying import structural_copy
from vsched.cluster.job_copies import JobModel, job_models, pack_copies
from vsched.cluster.packer import Packer
from vsched.cluster.shapes import change_rules
from vsched.controlplane.jobs.templates import Templates
from vsched.controlplane.queues import admit
from vsched.controlplane.workloads import MOST_PODS
from vsched.errors import InputError, InputWarning
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.owners import WORKLOADS, Job
from vsched.objects.store import Store, describe


def jobs_to_copy(given: Store) -> list[JobModel]:
    """Return the jobs of a store that are copied whole. Raise InputError for one that is not modelled.

    That leaves out those whose pods are copied one by one: a plain Job, a job of the replicas of another
    workload, and a PodGroup that comes with fewer pods than it needs.
    """
    store = structural_copy(given)
    # The pods of these are never copied together, and may be too many to make.
    for kind, key in given.workload_positions:
        if kind in WORKLOADS and (kind is not Job or given[Job][key].spec.parallelism > MOST_PODS):
            del store[kind][key], store.workload_positions[kind, key]
    found = []
    for model in job_models(store):
        job = model.job
        if job.admission is not Admission.ADMITTED and job.kind != "PodGroup":
            raise InputError(f"cannot copy {describe(job.kind, (job.namespace, job.name))}: {job.message}")
        pods = sum(map(len, model.pods))
        is_plain = job.kind == "Job" and (job.namespace, job.name) in given[Job] and not _is_joint(job)
        is_complete = job.minimum is not None and pods >= job.minimum
        if pods and not is_plain and (is_complete or job.kind != "PodGroup"):
            found.append(model)
    return found


def _is_joint(job: BatchJob) -> bool:
    """Tell whether a job's pods are admitted or placed together."""
    return bool(job.minimum or job.queue or any(each.topology for each in job.pod_sets))


class JobCopier:
    """Makes the copies of some jobs. Those of one with a LocalQueue use up its quota, in turn."""

    def __init__(self, packer: Packer) -> None:
        self._packer = packer
        self._requests_of = Templates(packer.admission).requests
        self._admitted = [job for job in packer.store.jobs if job.admission is Admission.ADMITTED]
        self.copies: dict[BatchJob, list[BatchJob]] = defaultdict(list)  # by the job of a model

    def extend_to(self, models: list[JobModel], count: int) -> None:
        """Make copies until each model has `count`, and decide their admission."""
        first = len(self.copies[models[0].job])
        # Under StrictFIFO, the jobs that are over quota hold up the copies.
        waiting = [job.copy() for job in self._packer.store.jobs if job.admission is Admission.OVER_QUOTA]
        for number in range(first, count):
            for model in models:
                copy = model.waiting_copy(f"-copy-{number}")
                self.copies[model.job].append(copy)
                if copy.queue and copy.has_local_queue:
                    waiting.append(copy)
                else:
                    copy.admission = Admission.ADMITTED
        with warnings.catch_warnings():
            if first:  # the first copies have given the same warnings
                warnings.simplefilter("ignore", InputWarning)
            admit(self._packer.store, self._admitted + waiting, waiting, self._requests_of)
        self._admitted += [job for job in waiting if job.admission is Admission.ADMITTED]

    def pack(self, model: JobModel, first: int) -> list[int]:
        """Pack a model's copies from the number `first` on. The pods of those without quota are gated."""
        copies = self.copies[model.job][first:]
        rows = pack_copies(self._packer, model, copies)
        size = len(rows) // len(copies)
        if held := [
            row for at, row in enumerate(rows) if copies[at // size].admission is not Admission.ADMITTED
        ]:
            change_rules(self._packer.catalog, held, gated=True)
        return rows
