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


def with_failures_counted(job: Job, pod_sets: list[PodSet]) -> Job:
    """Return a Job whose status counts all of its failed pods, as a hand-written or stale one may not."""
    if job.spec.pod_failure_policy:  # it may have ignored any of them
        return job
    missing = count_pods(_in_phase(pod_sets, "Failed")) - _failures(job)
    if missing <= 0:
        return job
    return replace(job, status=replace(job.status, failed=job.status.failed + missing))


def retries_left(job: Job) -> int | None:
    """Return how many more of a Job's pods may fail, or None if only each index has a limit."""
    spec = job.spec
    if spec.backoff_limit is None and spec.backoff_limit_per_index is not None:
        return None
    limit = _DEFAULT_BACKOFF_LIMIT if spec.backoff_limit is None else spec.backoff_limit
    return limit - _failures(job)


def failed_index_count(job: Job) -> int:
    """Return how many of a Job's completion indexes have failed for good."""
    return sum(last - first + 1 for first, last in _ranges(job.status.failed_indexes or ""))


def waits_for_termination(job: Job) -> bool:
    """Tell whether a Job replaces a pod only once the pod has ended, and not while it is terminating."""
    return job.spec.pod_replacement_policy == "Failed" or job.spec.pod_failure_policy is not None


class JobProgress:
    """How far a Job has come, by its status and by its pods."""

    def __init__(self, job: Job, pod_sets: list[PodSet]) -> None:
        self._job = job
        spec = job.spec
        self._succeeded = _in_phase(pod_sets, "Succeeded")
        self._running = [each for each in pod_sets if not each.pod.finished]
        if not waits_for_termination(job):
            # A pod that is being deleted is replaced at once.
            self._running = [each for each in self._running if not each.pod.metadata.deletion_timestamp]
        self._failed_indexes = _ranges(job.status.failed_indexes or "")
        self._failed_index_count = failed_index_count(job)
        # The API server gives one completion to a Job that names neither completions nor parallelism.
        self._completions = 1 if spec.completions is None and spec.parallelism == 1 else spec.completions

    def pods_to_start(self) -> int:
        """Return how many pods the Job lacks, given its parallelism and the work that is left."""
        spec, status = self._job.spec, self._job.status
        has_ended = any(
            each.type in _ENDINGS and str(each.status) == "True" for each in status.conditions or ()
        )
        if spec.suspend or has_ended or self._is_out_of_retries():
            return 0
        successes = max(status.succeeded, count_pods(self._succeeded))
        if self._completions is None:
            left = 0 if successes else spec.parallelism  # the first success ends the work
        else:
            left = self._completions - successes - self._failed_index_count
        return max(min(spec.parallelism, left) - count_pods(self._running), 0)

    def open_indexes(self) -> Iterator[str]:
        """Yield, in order, the completion indexes that have not ended and that no pod holds."""
        holders = self._succeeded + self._running
        held = {(each.pod.metadata.labels or {}).get(COMPLETION_INDEX) for each in holders}
        ended = sorted(_ranges(self._job.status.completed_indexes) + self._failed_indexes)
        start, end = 0, self._completions or 0
        for first, last in [*ended, (end, end)]:
            yield from (index for index in map(str, range(start, min(first, end))) if index not in held)
            start = max(start, last + 1)

    def _is_out_of_retries(self) -> bool:
        """Return whether the Job has failed, though no condition says so yet."""
        spec = self._job.spec
        if spec.max_failed_indexes is not None and self._failed_index_count > spec.max_failed_indexes:
            return True
        left = retries_left(self._job)
        return left is not None and left < 0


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
