"""What Kueue does with the jobs in its queues: which get quota, and on which flavors."""

from collections.abc import Callable, Mapping, Sequence

from vsched.controlplane.queues.flavors import with_flavors
from vsched.objects.findings import warn
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.owners import Template
from vsched.objects.queues import PRIORITY_CLASS_LABEL, ClusterQueue, LocalQueue, WorkloadPriorityClass
from vsched.objects.store import Store

__all__ = ["NO_QUEUES", "admit", "admit_reserved", "has_queues", "priority_of", "with_flavors"]

NO_QUEUES = "the input has no LocalQueue or ClusterQueue, so no quota applies to the queued jobs"


def admit(
    store: Store,
    jobs: Sequence[BatchJob],
    waiting: Sequence[BatchJob],
    requests_of: Callable[[str, Template], Mapping[str, int]],
) -> None:
    """Decide the `waiting` jobs in order. Those of all `jobs` that are admitted already use quota.

    This sets each waiting job's `admission` and `message`. The pod sets of one that is admitted get their
    `flavors`, and a template and a topology request to match. `requests_of` gives what one pod of a template
    requests in a namespace, in thousandths.
    """
    if not waiting:
        return
    if has_queues(store):
        from vsched.controlplane.queues.deciding import decide

        decide(store, jobs, waiting, requests_of)
        return
    warn(NO_QUEUES)
    for job in waiting:
        job.admission, job.message = Admission.ADMITTED, None


def admit_reserved(store: Store, waiting: Sequence[BatchJob]) -> set[BatchJob]:
    """Admit only those of the waiting jobs that Kueue has reserved quota for, and return them."""
    if not has_queues(store):
        return set()
    from vsched.controlplane.queues.deciding import admit_with_reservation

    return admit_with_reservation(store, waiting)


def has_queues(store: Store) -> bool:
    """Tell whether a store has any of Kueue's queues. If not, no quota applies to a job that names one."""
    return bool(store[LocalQueue] or store[ClusterQueue])


def priority_of(store: Store, labels: Mapping[str, str] | None) -> int | None:
    """Return the value of the WorkloadPriorityClass that a job's labels name, if there is one."""
    found = store.get(WorkloadPriorityClass, labels.get(PRIORITY_CLASS_LABEL)) if labels else None
    return None if found is None else found.value
