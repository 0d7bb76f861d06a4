"""Which pods a controller still wants. It deletes the others sooner or later, and replaces none of them."""

import bisect
from typing import NamedTuple

from vsched.controlplane import job_progress
from vsched.controlplane.statefulset import ordinal_of
from vsched.controlplane.templates import COMPLETION_INDEX
from vsched.objects.owners import DaemonSet, Job, StatefulSet, Workload
from vsched.objects.store import Key


def why_none_wanted(workload: Workload) -> str | None:
    """Return why a workload's controller makes no pod at all, or None if it does."""
    kind = type(workload).__name__
    if workload.metadata.deletion_timestamp:
        return f"its {kind} is being deleted"
    if isinstance(workload, Job):
        if workload.spec.suspend:
            return "its Job is suspended"
        if job_progress.has_ended(workload):
            return "its Job has ended"
    return f"its {kind} is scaled to 0" if count_wanted(workload) == 0 else None


def count_wanted(workload: Workload) -> int | None:
    """Return the most pods that a workload's controller lets run at once, or None for a DaemonSet."""
    if isinstance(workload, Job):
        return job_progress.most_running(workload)
    return None if isinstance(workload, DaemonSet) else workload.spec.replicas


class WantedOrdinals(NamedTuple):
    """The ordinals for which a StatefulSet keeps a pod."""

    key: Key
    ordinals: range

    @classmethod
    def of(cls, key: Key, stateful_set: StatefulSet) -> "WantedOrdinals":
        """Read them from a StatefulSet's spec."""
        start = stateful_set.spec.ordinals.start
        return cls(key, range(start, start + stateful_set.spec.replicas))

    def why_unwanted(self, pod_name: str) -> str | None:
        """Return why the StatefulSet does not make a pod of this name again, or None if it does."""
        if ordinal_of(self.key, pod_name) in self.ordinals:
            return None
        return f"its StatefulSet has only the ordinals {self.ordinals.start} to {self.ordinals.stop - 1}"


class WantedIndexes(NamedTuple):
    """The completion indexes for which an Indexed Job still runs a pod."""

    completions: int
    ended: list[tuple[int, int]]  # the first and the last index of each range, in order

    @classmethod
    def of(cls, job: Job) -> "WantedIndexes | None":
        """Read them from a Job, or return None if it is not Indexed."""
        if job.spec.completion_mode != "Indexed" or job.spec.completions is None:
            return None
        return cls(job.spec.completions, job_progress.ended_indexes(job))

    def why_unwanted(self, labels: dict[str, str]) -> str | None:
        """Return why the Job does not run the index of a pod with these labels again, or None if it does."""
        text = labels.get(COMPLETION_INDEX, "")
        if not text.isdecimal() or len(text) > 10:
            return None
        index = int(text)
        if index >= self.completions:
            return f"its Job has only the indexes 0 to {self.completions - 1}"
        after = bisect.bisect_right(self.ended, index, key=lambda each: each[0])
        return "its index has ended already" if after and index <= self.ended[after - 1][1] else None
