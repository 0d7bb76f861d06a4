"""Says what Kueue does, and vsched does not model, that could have changed a replay.

Each cause names the jobs that it bears on first. Any job that later needs the same quota may follow.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from vsched.columns.arrays import Ints
from vsched.controlplane.queues import NO_QUEUES, has_queues
from vsched.controlplane.queues.caveats import shares_fairly
from vsched.controlplane.queues.demands import Shape
from vsched.controlplane.queues.flavors import flavor_spec
from vsched.controlplane.queues.hierarchy import Queue
from vsched.controlplane.queues.outcomes import job_name
from vsched.controlplane.queues.preemption import preemption_policies
from vsched.engine.replay.admission.kueue import KueueStage
from vsched.objects.findings import and_more
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.store import Store
from vsched_kernels.columns.tables import NONE


def find_caveats(store: Store, kueue: KueueStage) -> list[str]:
    """Return a sentence for each cause that bears on a replay which has ended."""
    if not has_queues(store):
        return [NO_QUEUES] if any(job.awaits_quota for job in kueue.jobs.models) else []
    return _reserved(kueue) + (_while_admitting(store, kueue) if kueue.kinds else [])


def _while_admitting(store: Store, kueue: KueueStage) -> list[str]:
    """Return the sentences about the jobs that have asked for quota."""
    stage, hierarchy = kueue.stage, kueue.hierarchy
    # These are by job of the stage.
    is_admitted = stage.admitted != NONE
    has_waited = stage.admitted != stage.arrived
    never_fits = kueue.is_refused[stage.workload_of]

    def of_kinds(test: Callable[[Queue, Shape], object]) -> Ints:
        return np.asarray(np.array([bool(test(*kind)) for kind in kueue.kinds])[stage.waiting.kind_of])

    def in_queues(test: Callable[[Queue], object]) -> Ints:
        passes = np.array([bool(test(queue)) for queue in hierarchy.queues.values()])
        return np.asarray(passes[stage.q.jobs["queue"]])

    def on_flavors(test: Callable[[Queue, str], object]) -> Ints:
        """Return whether each job is admitted, and has a flavor for which something holds."""
        queues = hierarchy.queues.values()
        passes = [bool(test(queue, name)) for queue in queues for group in queue.flavors for name in group]
        counts = np.append(0, np.cumsum(np.append(passes, False)[stage.q.choices]))
        starts = stage.q.jobs["first_choice"]
        return np.asarray(is_admitted & (counts[np.append(starts[1:], len(counts) - 1)] > counts[starts]))

    users = _users(kueue)
    # By tree: whether jobs of several of its queues use or need quota.
    is_shared = [sum(queue in users for queue in tree) > 1 for tree in hierarchy.trees]
    is_fair = [
        shared and shares_fairly(store, tree) for shared, tree in zip(is_shared, hierarchy.trees, strict=True)
    ]
    may_preempt = in_queues(lambda queue: _may_preempt(queue, users.get(queue, []), is_shared[queue.tree]))
    with_choice = in_queues(
        lambda queue: queue.preempts_before_next_flavor and any(group[1:] for group in queue.flavors)
    )
    by_usage = in_queues(
        lambda queue: (
            queue.orders_by_usage and len({(job.namespace, job.queue) for job in users.get(queue, ())}) > 1
        )
    )
    by_cause = {
        "preemption": may_preempt & (has_waited | (is_admitted & with_choice)),
        "fair sharing": has_waited & (by_usage | in_queues(lambda queue: is_fair[queue.tree])),
        "admission checks": on_flavors(lambda queue, name: queue.admission_checks([name])),
        "partial admission": (has_waited | never_fits) & of_kinds(lambda _, shape: shape.may_shrink),
        "quota for device claims": is_admitted
        & of_kinds(lambda _, shape: any(pod.has_claims for pod in shape.pods)),
        "own check of topologies": on_flavors(lambda _, name: flavor_spec(store, name).topology_name),
    }
    causes = {f"vsched does not model Kueue's {cause}": jobs for cause, jobs in by_cause.items()}
    in_turn = (
        "jobs get quota in their order, but Kueue takes a cohort's queues in turn when quota is given back"
    )
    causes[in_turn] = has_waited & _where_queues_compete(kueue, has_waited)
    for jobs, what in (
        (kueue.uncounted, "is not counted against the quota"),
        (kueue.never_ending, "has quota and no pod in the input, so it never gives that back"),
    ):
        if jobs:
            trees = [queue.tree for queue in jobs.values()]
            is_near = np.isin(stage.q.queues["tree"], trees)[stage.q.jobs["queue"]]
            subject = f"{job_name(next(iter(jobs)))}{and_more(len(jobs))}"
            causes[f"{subject} {what}"] = is_near & (is_admitted if jobs is kueue.uncounted else has_waited)
    return [
        f"{cause}, which could change the answer for "
        f"{job_name(kueue.job_at(int(jobs.argmax())))}{and_more(jobs.sum())}"
        for cause, jobs in causes.items()
        if jobs.any()
    ]


def _users(kueue: KueueStage) -> dict[Queue, list[BatchJob]]:
    """Return the jobs that use or need the quota of each queue, with one for like rows of a table."""
    users = defaultdict(list)
    for job in kueue.jobs.models:
        if name := kueue.router.charged_queue(job):
            users[kueue.hierarchy.queues[name]].append(job)
    return dict(users)


def _may_preempt(queue: Queue, jobs: list[BatchJob], is_shared: bool) -> bool:
    """Return whether a queue's policies could let one of its jobs evict another job."""
    has_priorities = len({job.priority for job in jobs}) > 1
    return any(
        is_shared if is_reclaim else has_priorities or policy != "LowerPriority"
        for is_reclaim, policy in preemption_policies(queue)
    )


def _where_queues_compete(kueue: KueueStage, has_waited: Ints) -> Ints:
    """Return whether each job is in a cohort in which jobs of several queues have waited."""
    q = kueue.stage.q
    counts = np.bincount(q.queues["tree"][np.unique(q.jobs["queue"][has_waited])], minlength=len(q.trees))
    return np.asarray(counts[q.queues["tree"][q.jobs["queue"]]] > 1)


def _reserved(kueue: KueueStage) -> list[str]:
    """Return a sentence about the jobs that have quota at the outset and checks still to pass, if any."""
    jobs = [
        job
        for job in kueue.jobs.models
        if job.was_decided and job.admission is Admission.ADMITTED and not job.awaits_quota
    ]
    if not jobs:
        return []
    return [
        f"{job_name(jobs[0])}{and_more(len(jobs))} has quota and counts as admitted, "
        "since vsched does not model Kueue's admission checks"
    ]
