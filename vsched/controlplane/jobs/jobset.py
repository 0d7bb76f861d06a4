"""Reads a JobSet. Each entry of its replicatedJobs is a pod set."""

import hashlib
from collections.abc import Iterator
from functools import partial

from vsched.controlplane.jobs.reading import NewPod, Reading, new_job, new_pod_set, with_exclusive_domain
from vsched.controlplane.templates import COMPLETION_INDEX
from vsched.objects.fields import FieldError
from vsched.objects.foreign import not_modelled, unmodelled_marks
from vsched.objects.jobs import PodSet
from vsched.objects.operators import JobSet
from vsched.objects.owners import JobSpec
from vsched.objects.store import Key

_PREFIX = "jobset.sigs.k8s.io/"
ENTRY_LABEL = f"{_PREFIX}replicatedjob-name"
_JOB_KEY = f"{_PREFIX}job-key"
_CONTROLLER = f"{_PREFIX}jobset-controller"


def read_job_set(key: Key, job_set: JobSet) -> list[Reading]:
    """Read a JobSet, which by itself is no gang."""
    meta, spec = job_set.metadata, job_set.spec
    if not spec.replicated_jobs:
        raise FieldError("spec.replicatedJobs", "missing")
    pod_sets = []
    for index, entry in enumerate(spec.replicated_jobs):
        template = entry.template.spec.template
        keys = [
            each.annotations.exclusive_jobs for each in (entry.template.metadata, meta) if each.annotations
        ]
        if exclusive := next(filter(None, keys), None):
            template = with_exclusive_domain(template, exclusive, _JOB_KEY, anywhere=True)
        count = entry.replicas * pods_at_start(entry.template.spec)
        path = f"spec.replicatedJobs[{index}].template.spec.template"
        pod_sets.append(new_pod_set(entry.name, count, template, path))
    job = new_job("JobSet", key, meta, pod_sets)
    reading = Reading(job, meta, partial(_new_pods, key, job_set), spec.suspend)
    if spec.managed_by != _CONTROLLER:
        reading.managed_by = spec.managed_by
    for entry in spec.replicated_jobs:
        job.unmodelled = job.unmodelled or unmodelled_marks(entry.template.metadata)
        if entry.template.spec.scheduling:
            reading.unexpandable = not_modelled("Jobs with a spec.scheduling of their own")
        if any(each.status == "Complete" for each in entry.depends_on or ()):
            reading.unexpandable = not_modelled("Jobs that start once others are complete (dependsOn)")
    if spec.volume_claim_policies:
        reading.unexpandable = not_modelled("volumeClaimPolicies")
    return [reading]


def pods_at_start(spec: JobSpec) -> int:
    """Return how many pods a new Job runs at once."""
    return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)


def _new_pods(key: Key, job_set: JobSet, pod_set: PodSet) -> Iterator[NewPod]:
    entry = next(each for each in job_set.spec.replicated_jobs if each.name == pod_set.name)
    for index in range(entry.replicas):
        job_name = f"{key[1]}-{entry.name}-{index}"
        labels = {
            f"{_PREFIX}jobset-name": key[1],
            ENTRY_LABEL: entry.name,
            f"{_PREFIX}replicatedjob-replicas": str(entry.replicas),
            f"{_PREFIX}job-index": str(index),
            _JOB_KEY: hashlib.sha1(f"{key[0]}/{job_name}".encode(), usedforsecurity=False).hexdigest(),
            "job-name": job_name,
            "batch.kubernetes.io/job-name": job_name,
        }
        for number in range(pods_at_start(entry.template.spec)):
            yield NewPod(f"{entry.name}-{index}-{number}", labels | {COMPLETION_INDEX: str(number)})
