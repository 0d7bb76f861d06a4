"""Works out how many pods the Job controller would start now, and for which completion indexes."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from vsched.controlplane.ownership import PodSet, count_pods
from vsched.controlplane.templates import COMPLETION_INDEX
from vsched.objects.owners import Job

_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")  # types of condition
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_DEFAULT_BACKOFF_LIMIT = 6


def is_managed_elsewhere(job: Job) -> bool:
    """Return whether a Job's managedBy tells the Job controller to leave it alone."""
    return job.spec.managed_by not in (None, _JOB_CONTROLLER)


def with_finished_pods_counted(job: Job, pod_sets: list[PodSet]) -> Job:
    """Return a Job whose status counts all of its finished pods, as a hand-written or stale one may not."""
    if not pod_sets:
        return job
    status = job.status
    succeeded = max(status.succeeded, count_pods(_in_phase(pod_sets, "Succeeded")))
    failed = status.failed
    if not job.spec.pod_failure_policy:  # which may have ignored any of them
        failed += max(count_pods(_in_phase(pod_sets, "Failed")) - _failures(job), 0)
    if (succeeded, failed) == (status.succeeded, status.failed):
        return job
    return replace(job, status=replace(status, succeeded=succeeded, failed=failed))


def has_ended(job: Job) -> bool:
    """Tell whether a Job has succeeded or failed, by a condition or by counts that will lead to one."""
    spec, status = job.spec, job.status
    if status.conditions and any(
        each.type in _ENDINGS and str(each.status) == "True" for each in status.conditions
    ):
        return True
    if spec.max_failed_indexes is not None and failed_index_count(job) > spec.max_failed_indexes:
        return True
    retries, completions = retries_left(job), completions_left(job)
    return (retries is not None and retries < 0) or (completions is not None and completions <= 0)


def is_winding_down(job: Job) -> bool:
    """Tell whether a Job that works off a queue has had its first success, after which it starts no pod."""
    return job.spec.completions is None and job.status.succeeded > 0


def most_running(job: Job) -> int:
    """Return how many pods a Job that has not ended lets run at once."""
    left = completions_left(job)
    return job.spec.parallelism if left is None else min(job.spec.parallelism, left)


def ended_indexes(job: Job) -> list[tuple[int, int]]:
    """Return the first and the last of each range of indexes that have succeeded or failed, in order."""
    return sorted(_ranges(job.status.completed_indexes) + _ranges(job.status.failed_indexes or ""))


def retries_left(job: Job) -> int | None:
    """Return how many more of a Job's pods may fail, or None if only each index has a limit."""
    spec = job.spec
    if spec.backoff_limit is None and spec.backoff_limit_per_index is not None:
        return None
    limit = _DEFAULT_BACKOFF_LIMIT if spec.backoff_limit is None else spec.backoff_limit
    return limit - _failures(job)


def failed_index_count(job: Job) -> int:
    """Return how many of a Job's completion indexes have failed for good."""
    indexes = job.status.failed_indexes
    return sum(last - first + 1 for first, last in _ranges(indexes)) if indexes else 0


def waits_for_termination(job: Job) -> bool:
    """Tell whether a Job replaces a pod only once the pod has ended, and not while it is terminating."""
    return job.spec.pod_replacement_policy == "Failed" or job.spec.pod_failure_policy is not None


class JobProgress:
    """How far a Job has come, by its status and by its pods."""

    def __init__(self, job: Job, pod_sets: list[PodSet]) -> None:
        self._job = with_finished_pods_counted(job, pod_sets)
        self._succeeded = self._running = pod_sets
        if not pod_sets:  # as for each job of a backlog
            return
        self._succeeded = _in_phase(pod_sets, "Succeeded")
        self._running = [each for each in pod_sets if not each.pod.finished]
        if not waits_for_termination(job):
            # A pod that is being deleted is replaced at once.
            self._running = [each for each in self._running if not each.pod.metadata.deletion_timestamp]

    def pods_to_start(self) -> int:
        """Return how many pods the Job lacks, given its parallelism and the work that is left."""
        job = self._job
        if job.spec.suspend or has_ended(job) or is_winding_down(job):
            return 0
        return max(most_running(job) - count_pods(self._running), 0)

    def open_indexes(self) -> Iterator[str]:
        """Yield, in order, the completion indexes that have not ended and that no pod holds."""
        holders = self._succeeded + self._running
        held = {(each.pod.metadata.labels or {}).get(COMPLETION_INDEX) for each in holders}
        start, end = 0, _completions(self._job) or 0
        for first, last in [*ended_indexes(self._job), (end, end)]:
            yield from (index for index in map(str, range(start, min(first, end))) if index not in held)
            start = max(start, last + 1)


def _completions(job: Job) -> int | None:
    """Return a Job's completions, which the API server sets to 1 if parallelism is not given either."""
    spec = job.spec
    return 1 if spec.completions is None and spec.parallelism == 1 else spec.completions


def completions_left(job: Job) -> int | None:
    """Return how many more of a Job's pods have to succeed, or None if it works off a queue."""
    completions = _completions(job)
    return None if completions is None else completions - job.status.succeeded - failed_index_count(job)


def _failures(job: Job) -> int:
    """Return how many of a Job's pods have failed, by its status."""
    uncounted = job.status.uncounted_terminated_pods
    return job.status.failed + len((uncounted and uncounted.failed) or ())


def _in_phase(pod_sets: list[PodSet], phase: str) -> list[PodSet]:
    return [each for each in pod_sets if each.pod.status and each.pod.status.phase == phase]


def _ranges(indexes: str) -> list[tuple[int, int]]:
    """Return the first and last index of each range in a text such as "0-4,7"."""
    found = re.findall(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", indexes)
    return [(int(first), int(last or first)) for first, last in found]
