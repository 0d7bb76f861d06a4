"""Reads Kubernetes' own workloads as jobs: every Job, and the others where they ask for a queue or a gang."""

from vsched.controlplane import job_progress
from vsched.controlplane.jobs.groups import apply_scheduling
from vsched.controlplane.jobs.members import MAIN
from vsched.controlplane.jobs.reading import Reading, annotated_count, new_job, topology_of
from vsched.objects.job_signs import JOB_LABELS
from vsched.objects.jobs import PodSet
from vsched.objects.kueue import queue_of
from vsched.objects.owners import DaemonSet, Job, StatefulSet, Workload
from vsched.objects.rules import DEFAULT_SCHEDULER
from vsched.objects.store import Key


def read_job(key: Key, job: Job) -> list[Reading]:
    """Read a Job, unless it has ended."""
    meta, spec = job.metadata, job.spec
    if meta.deletion_timestamp or job_progress.has_ended(job):
        return []
    count = 0 if job_progress.is_winding_down(job) else job_progress.most_running(job)
    reading = _one_set("Job", key, job, count)
    reading.suspended = spec.suspend
    if job_progress.is_managed_elsewhere(job):
        reading.managed_by = spec.managed_by
    if spec.scheduling:
        apply_scheduling(reading.job, spec.scheduling, "spec.scheduling", count)
    if meta.annotations:
        least = annotated_count(meta.annotations.min_parallelism, "kueue.x-k8s.io/job-min-parallelism")
        reading.job.pod_sets[0].min_count = least
    return [reading]


def read_replicas(key: Key, workload: Workload) -> list[Reading]:
    """Read a workload whose pods Volcano makes a gang of, or a StatefulSet that Kueue admits as one."""
    assert not isinstance(workload, Job)
    meta = workload.metadata
    is_queued = isinstance(workload, StatefulSet) and queue_of(meta)
    if meta.labels and not JOB_LABELS.keys().isdisjoint(meta.labels):  # a LeaderWorkerSet has made it
        return []
    if meta.deletion_timestamp or not (is_queued or (_min_member(workload) and not queue_of(meta))):
        return []
    count = 0 if isinstance(workload, DaemonSet) else workload.spec.replicas
    return [_one_set(type(workload).__name__, key, workload, count)]


def _one_set(kind: str, key: Key, workload: Workload, count: int) -> Reading:
    template = workload.spec.template
    pod_set = PodSet(MAIN, count, template, topology=topology_of(template.metadata.annotations))
    job = new_job(kind, key, workload.metadata, [pod_set])
    job.minimum = _min_member(workload)
    return Reading(job, workload.metadata)


def _min_member(workload: Workload) -> int:
    """Return the minimum of the PodGroup that Volcano makes for a workload, or 0 if it asks for none."""
    annotations = workload.metadata.annotations
    if annotations is None or workload.spec.template.spec.scheduler_name in (None, DEFAULT_SCHEDULER):
        return 0
    return annotated_count(annotations.min_member, "scheduling.volcano.sh/group-min-member") or 0
