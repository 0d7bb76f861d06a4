"""The kernels for quotas that Python calls. They are loaded only where there are queues to decide."""

from typing import Any

from vsched_kernels.columns.tables import rows, span_between
from vsched_kernels.compiler import Column, Entry, Grid, Id, entry
from vsched_kernels.quota import assignment, cycles, needs, usage
from vsched_kernels.quota.tables import FIT, SUITS, Diagnosis, Obstacle, Quotas


@entry
def add_usage(q: Quotas, amounts: Column[int]) -> None:
    """Add an amount to the usage of each quota."""
    for row in range(len(amounts)):
        usage.add(q, row, amounts[row])


@entry
def admit_running(q: Quotas, end: int) -> None:
    """Admit the jobs before the row `end`. One that does not fit takes the first flavors that suit it."""
    for row in range(end):
        job = q.jobs[row]
        if not assignment.admit(q, job):
            assignment.assign(q, job, assignment.WITHOUT_LIMIT)
            assignment.take(q, job)


@entry
def admit_waiting(q: Quotas, start: int, one_at_a_time: int) -> None:
    """Decide the jobs from the row `start` on, which Kueue finds all at once or `one_at_a_time`."""
    end = len(q.jobs)
    for number in range(len(q.trees)):
        cycles.requeue(q, q.trees[number])
    if one_at_a_time:
        for row in range(start, end):
            queue = q.queues[q.jobs[row].queue]
            if queue.head == row:
                cycles.run(q, q.trees[queue.tree], row + 1)
    # A job can come to fit when there is less left, if that moves its first pod set to another flavor.
    for number in range(len(q.trees)):
        tree = q.trees[number]
        before = -1
        while before != tree.generation:
            before = tree.generation
            cycles.requeue(q, tree)
            cycles.run(q, tree, end)


@entry
def release_jobs(q: Quotas, start: int, end: int) -> None:
    """Release the admitted ones of some jobs."""
    for row in range(start, end):
        if q.jobs[row].is_admitted:
            assignment.release(q, q.jobs[row])


@entry
def diagnose(q: Quotas, diagnoses: Column[Diagnosis], obstacles: Column[Obstacle]) -> int:
    """Diagnose jobs that are not admitted, until `obstacles` is full. Return how many are done."""
    end = 0
    for number in range(len(diagnoses)):
        diagnosis = diagnoses[number]
        diagnosis.never_fits = assignment.assign(q, q.jobs[diagnosis.job], assignment.IF_EMPTY) != FIT
        if not diagnosis.never_fits:
            assignment.assign(q, q.jobs[diagnosis.job], assignment.AS_IT_IS)
        if end + q.obstacle_count > len(obstacles):
            return number
        for at in range(q.obstacle_count):
            obstacles[end + at] = q.obstacles[at]
        diagnosis.obstacles = span_between(end, end + q.obstacle_count)
        end += q.obstacle_count
    return len(diagnoses)


@entry
def find_impossible(q: Quotas, jobs: Column[Id], never_fits: Column[bool]) -> None:
    """Mark those of some jobs that would not fit even if no other job were admitted."""
    for at in range(len(jobs)):
        never_fits[at] = assignment.assign(q, q.jobs[jobs[at]], assignment.IF_EMPTY) != FIT


@entry
def find_usable_flavors(q: Quotas, job: int, usable: Grid[bool]) -> None:
    """Mark the flavors that a job may get, by its pod set and by the place among all flavors of its queue."""
    for number, pod_set in enumerate(rows(q.jobs[job].pod_sets)):
        at = 0
        for row in rows(q.queues[q.jobs[job].queue].groups):
            group = q.groups[row]
            for choice in rows(group.flavors):
                suits = assignment.find_mismatch(q, pod_set, group, choice) == SUITS
                usable[number, at] = suits and assignment.is_requested(q, pod_set, group)
                at += 1


@entry
def find_needs(q: Quotas, jobs: Column[Id], found: Grid[int]) -> None:
    """Write the needs of some jobs of one queue, a row for each."""
    for at in range(len(jobs)):
        needs.find(q, q.jobs[jobs[at]], found[at])


ALL: tuple[Entry[Any, Any], ...] = (
    add_usage,
    admit_running,
    admit_waiting,
    release_jobs,
    diagnose,
    find_impossible,
    find_usable_flavors,
    find_needs,
)
