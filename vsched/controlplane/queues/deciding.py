"""Takes the waiting jobs through their queues, and writes the answers into them.

The answer is Kueue's for jobs that arrive one at a time, in their order. Kueue gives another if it finds them
all waiting at once, so that is worked out too, and a job whose answer differs says so.
"""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from vsched.controlplane.queues.backlog import Backlog
from vsched.controlplane.queues.caveats import note_order, note_uncounted, note_unmodelled
from vsched.controlplane.queues.demands import Demands, RequestsOf, Shape
from vsched.controlplane.queues.flavors import Assigner
from vsched.controlplane.queues.hierarchy import Hierarchy, Queue
from vsched.controlplane.queues.outcomes import Outcome, Outcomes
from vsched.controlplane.queues.routing import Router, faults
from vsched.objects.findings import warn
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.queues import ClusterQueue, Cohort
from vsched.objects.store import Store
from vsched_kernels.quota import entries
from vsched_kernels.quota.tables import MOST

Routed = dict[BatchJob, Queue]  # jobs, in order, with their queues

_template_of, _flavors_of = attrgetter("template"), attrgetter("flavors")


def decide(
    store: Store, jobs: Sequence[BatchJob], waiting: Sequence[BatchJob], requests_of: RequestsOf
) -> None:
    """Do `admit` for a store that has queues."""
    if fault := describe_faults(store):
        warn(fault)
    router = Router(store)
    hierarchy = Hierarchy(store)
    demands = Demands(store, hierarchy, requests_of)
    assigner = Assigner(store)
    with_reservation = admit_with_reservation(store, waiting)
    queued = _route([job for job in waiting if job not in with_reservation], router, hierarchy)
    with_flavors, without, uncounted = sort_others(
        [job for job in jobs if job not in queued], router, hierarchy
    )
    outcomes = charge_running(with_flavors, hierarchy, demands)

    # The tables hold the running jobs whose flavors are not known, and then the waiting ones.
    packed, queues = [*without, *queued], [*without.values(), *queued.values()]
    shapes = list(map(demands.shape, packed, queues))
    demands.pack(queues, shapes, len(without))
    entries.admit_running(hierarchy.tables, len(without))
    all_at_once = _run_both_orders(hierarchy, len(without))
    outcomes += Outcomes(store, hierarchy).of_all(packed, queues, shapes)

    running = len(with_flavors) + len(without)
    for job, outcome in zip(without, outcomes[len(with_flavors) : running], strict=True):
        for pod_set, flavors in zip(job.pod_sets, outcome.flavors or (), strict=True):
            pod_set.flavors = flavors
    for job, outcome in zip(queued, outcomes[running:], strict=True):
        if outcome.flavors is None:
            job.admission, job.message = Admission.OVER_QUOTA, outcome.message
        else:
            assigner.admit(job, outcome.flavors)
    backlog = Backlog(hierarchy, [*with_flavors, *packed], outcomes, running)
    note_unmodelled(store, backlog, with_reservation)
    note_uncounted(backlog, jobs, uncounted)
    note_order(backlog, {len(with_flavors) + row: is_admitted for row, is_admitted in all_at_once.items()})


def describe_faults(store: Store) -> str | None:
    """Return a warning of the queues and cohorts that Kueue would not accept, if there are any."""
    kinds: tuple[type[ClusterQueue | Cohort], ...] = ClusterQueue, Cohort
    found = [
        (kind, key, fault) for kind in kinds for key, each in store[kind].items() for fault in faults(each)
    ]
    if not found:
        return None
    kind, key, fault = found[0]
    others = f" (and {len(found) - 1:,} more such faults)" if len(found) > 1 else ""
    return f"{store.locate(kind, key)}: Kueue would refuse it, since {fault}{others}"


def _has_templates(job: BatchJob) -> bool:
    return bool(job.pod_sets) and all(map(_template_of, job.pod_sets))


def _has_flavors(job: BatchJob) -> bool:
    return any(map(_flavors_of, job.pod_sets))


def admit_with_reservation(store: Store, waiting: Sequence[BatchJob]) -> set[BatchJob]:
    """Admit the waiting jobs that Kueue has reserved quota for, and return them."""
    router, assigner = Router(store), Assigner(store)
    found = {
        job for job in filter(_has_flavors, waiting) if _has_templates(job) and router.charged_queue(job)
    }
    for job in found:
        assigner.admit(job, list(map(_flavors_of, job.pod_sets)))
    return found


def _route(waiting: list[BatchJob], router: Router, hierarchy: Hierarchy) -> Routed:
    """Return the queue of each job that can ask for quota. Decide the others."""
    queued = {}
    for job in waiting:
        found = find_queue(job, router, hierarchy)
        if isinstance(found, Queue):
            queued[job] = found
        else:
            job.admission, job.message = found
    return queued


def find_queue(job: BatchJob, router: Router, hierarchy: Hierarchy) -> Queue | tuple[Admission, str]:
    """Return the queue in which a waiting job asks for quota or, if it cannot, its admission and message."""
    name, refusal = router.route(job)
    if refusal:
        return Admission.REFUSED, refusal
    if not _has_templates(job):
        return Admission.UNSUPPORTED, "the input does not say what its pods request"
    return hierarchy.queues[name]


def sort_others(jobs: list[BatchJob], router: Router, hierarchy: Hierarchy) -> tuple[Routed, Routed, Routed]:
    """Sort the jobs that are not to be decided, and may use quota.

    Return the running ones whose flavors are known, the other running ones, and those that cannot be counted.
    """
    with_flavors: Routed = {}
    without: Routed = {}
    uncounted: Routed = {}
    for job in jobs:
        if (
            job.has_local_queue
            and job.admission is not Admission.REFUSED
            and (name := router.charged_queue(job))
        ):
            if job.admission is Admission.ADMITTED and _has_templates(job):
                (with_flavors if _has_flavors(job) else without)[job] = hierarchy.queues[name]
            else:
                uncounted[job] = hierarchy.queues[name]
    return with_flavors, without, uncounted


def charge_running(jobs: Routed, hierarchy: Hierarchy, demands: Demands) -> list[Outcome]:
    """Count the quota of running jobs against the flavors that they have, and return their outcomes."""
    outcomes = []
    by_key: dict[tuple[Queue, Shape, str], Outcome] = {}
    for job, queue in jobs.items():
        flavors = [pod_set.flavors for pod_set in job.pod_sets]
        shape = demands.shape(job, queue)
        key = queue, shape, repr(flavors)
        outcomes.append(by_key.get(key) or by_key.setdefault(key, Outcome(queue, shape, flavors)))
    usage = [0] * len(hierarchy.quotas)
    for outcome, count in Counter(outcomes).items():
        for quota, amount in outcome.usage(hierarchy):
            outcome.quotas.append(quota)
            usage[quota.row] = min(usage[quota.row] + count * amount, MOST)
    amounts: Any = np.array(usage, np.int64)
    entries.add_usage(hierarchy.tables, amounts)
    return outcomes


def _run_both_orders(hierarchy: Hierarchy, first_waiting: int) -> dict[int, bool]:
    """Decide the waiting jobs all at once, take that back, and decide them one at a time.

    Return the rows of those that would fare otherwise all at once, each with whether it is admitted then.
    """
    q = hierarchy.tables
    entries.admit_waiting(q, first_waiting, False)
    was_admitted, had_chosen = q.jobs["is_admitted"].copy(), q.choices.copy()
    entries.release_jobs(q, first_waiting, len(q.jobs))
    entries.admit_waiting(q, first_waiting, True)
    has_moved = np.zeros(len(q.jobs), bool)
    changed = np.flatnonzero(had_chosen != q.choices)
    has_moved[np.searchsorted(q.jobs["first_choice"], changed, "right") - 1] = True
    rows = np.flatnonzero((was_admitted != q.jobs["is_admitted"]) | (was_admitted & has_moved))
    return dict(zip(rows.tolist(), was_admitted[rows].tolist(), strict=True))
