"""Says what Kueue does, and vsched does not model, that could have changed a replay.

Each cause names the jobs that it bears on first. Any job that later needs the same quota may follow.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from vsched.columns.arrays import Ints
from vsched.controlplane.queues import NO_QUEUES, has_queues
from vsched.controlplane.queues.caveats import shares_fairly
from vsched.controlplane.queues.deciding import describe_faults
from vsched.controlplane.queues.demands import Shape
from vsched.controlplane.queues.flavors import flavor_spec
from vsched.controlplane.queues.hierarchy import Queue
from vsched.controlplane.queues.outcomes import job_name
from vsched.controlplane.queues.preemption import preemption_policies
from vsched.engine.replay.admission.kueue import KueueStage
from vsched.objects.findings import and_more
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.store import Store
from vsched_kernels.columns.tables import LARGEST, NONE

Causes = dict[str, Ints]  # each with a flag for every job of the stage: whether it bears on that

_IN_TURN = "jobs get quota in their order, but Kueue takes a cohort's queues in turn when quota is given back"
_RESERVED = "in Kueue, the head of a StrictFIFO queue keeps even jobs of higher priority from borrowing"
_BLOCKED = "in Kueue, a job that a StrictFIFO queue can never admit holds up the rest until it is deleted"


def find_caveats(store: Store, kueue: KueueStage) -> list[str]:
    """Return a sentence for each cause that bears on a replay which has ended."""
    if not has_queues(store):
        return [NO_QUEUES] if any(job.awaits_quota for job in kueue.jobs.models) else []
    found = [_reserved(kueue)]
    if kueue.kinds:
        causes = _unmodelled_features(store, kueue) | _other_orders(kueue) | _unknown_usage(kueue)
        found.append(describe_faults(store))
        for cause, jobs in causes.items():
            if jobs.any():
                first = job_name(kueue.job_at(int(jobs.argmax())))
                found.append(f"{cause}, which could change the answer for {first}{and_more(jobs.sum())}")
    return list(filter(None, found))


def _unmodelled_features(store: Store, kueue: KueueStage) -> Causes:
    """Find the jobs that each of Kueue's features that is not modelled bears on."""
    stage, hierarchy = kueue.stage, kueue.hierarchy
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
        "timing of retries on other flavors": has_waited & of_kinds(_is_retried),
        "own check of topologies": on_flavors(lambda _, name: flavor_spec(store, name).topology_name),
    }
    return {f"vsched does not model Kueue's {cause}": jobs for cause, jobs in by_cause.items()}


def _other_orders(kueue: KueueStage) -> Causes:
    """Find the jobs that Kueue may take in another order, or not at all."""
    stage, q = kueue.stage, kueue.stage.q
    queues, rows = q.jobs["queue"], np.arange(len(q.jobs))
    has_waited = stage.admitted != stage.arrived
    with_waits = np.bincount(q.queues["tree"][np.unique(queues[has_waited])], minlength=len(q.trees))
    blocks = kueue.is_refused[stage.workload_of] & q.queues["is_strict"][queues]
    first_to_block = np.full(len(q.queues), len(rows))
    np.minimum.at(first_to_block, queues[blocks], rows[blocks])
    return {
        _IN_TURN: has_waited & (with_waits[q.queues["tree"][queues]] > 1),
        _RESERVED: _pass_strict_heads(kueue),
        _BLOCKED: (stage.admitted != NONE) & (rows > first_to_block[queues]),
    }


def _pass_strict_heads(kueue: KueueStage) -> Ints:
    """Flag each job that arrives after one that waits in a StrictFIFO queue of its cohort, and goes first."""
    stage, q = kueue.stage, kueue.stage.q
    queues = q.jobs["queue"]
    trees = q.queues["tree"][queues]
    may_reserve = q.queues["is_strict"][queues] & (stage.admitted != stage.arrived)
    passes = np.zeros(len(queues), bool)
    for tree in np.unique(trees[may_reserve]).tolist():
        if len(kueue.hierarchy.trees[tree]) > 1:
            rows = np.flatnonzero(trees == tree)
            arrived = stage.arrived[rows]
            earliest_behind = np.minimum.accumulate(np.where(may_reserve[rows], arrived, LARGEST)[::-1])[::-1]
            passes[rows] = arrived > earliest_behind
    return np.asarray(passes & (stage.admitted != NONE))


def _unknown_usage(kueue: KueueStage) -> Causes:
    """Find the jobs that share a cohort with one of which the input does not say enough."""
    stage = kueue.stage
    trees = stage.q.queues["tree"][stage.q.jobs["queue"]]
    causes = {}
    for others, problem, jobs in (
        (kueue.uncounted, "a job that is not decided uses no quota here", stage.admitted != NONE),
        (kueue.never_ending, "a job with quota and no pods never ends here", stage.admitted != stage.arrived),
    ):
        if others:
            names = f"{job_name(next(iter(others)))}{and_more(len(others))}"
            causes[f"{problem} ({names})"] = jobs & np.isin(trees, [queue.tree for queue in others.values()])
    return causes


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


def _is_retried(queue: Queue, shape: Shape) -> bool:
    """Return whether a job's answer may depend on which of its attempts Kueue is at when quota comes free."""
    groups = [
        flavors
        for resources, flavors in zip(queue.groups, queue.flavors, strict=True)
        if any(not totals.keys().isdisjoint(resources) for totals in shape.totals)
    ]
    has_several_searches = len(shape.members) > 1 or (queue.is_strict and len(groups) > 1)
    return has_several_searches and any(len(flavors) > 1 for flavors in groups)


def _reserved(kueue: KueueStage) -> str | None:
    """Return a sentence about the jobs that have quota at the outset and checks still to pass, if any."""
    jobs = [
        job
        for job in kueue.jobs.models
        if job.was_decided and job.admission is Admission.ADMITTED and not job.awaits_quota
    ]
    if not jobs:
        return None
    names = f"{job_name(jobs[0])}{and_more(len(jobs))}"
    return f"a job with quota counts as admitted, whatever becomes of Kueue's admission checks: {names}"
