"""Quotas in a replay: a workload takes its quota when it is admitted, and gives it back when it ends.

A workload is a gang, or a pod that is in none. It passes Kueue's queue first, and then the ResourceQuotas of
its namespace. Those are packed as one BestEffortFIFO queue, with one flavor and no cohort.
"""

from vsched_kernels.columns.tables import NONE, first_row, rows, size
from vsched_kernels.compiler import Column, Id, Struct, inline, kernel
from vsched_kernels.quota import stages
from vsched_kernels.quota.stages import Stage


class Admissions(Struct):
    """All workloads that a quota bears on. As it is made, it has none."""

    kueue: Stage
    namespaces: Stage
    is_refused: Column[bool]  # by workload: it can never be admitted, and so joins no queue
    # A workload's choice of flavors is a sum of `steps`. From its `first_step` on, there is one for each of
    # its pod sets and each flavor of its queue.
    first_step: Column[Id]  # by workload, or NONE if it has just one choice
    steps: Column[Id]


@kernel
def arrive(a: Admissions, workload: int) -> None:
    """Let a workload ask for its quota. It must need some, and may ask once."""
    if a.is_refused[workload]:
        return
    if a.kueue.job_of[workload] != NONE:
        stages.arrive(a.kueue, a.kueue.job_of[workload])
    else:
        stages.arrive(a.namespaces, a.namespaces.job_of[workload])


@kernel
def release(a: Admissions, workload: int) -> None:
    """Give back any quota that a workload has, since it was admitted or from the outset."""
    stages.release(a.kueue, workload)
    stages.release(a.namespaces, workload)


@inline
def may_admit(a: Admissions) -> bool:
    """Return whether any workload has arrived or given back quota since `next_admitted` returned NONE."""
    return a.kueue.changed_count + a.namespaces.changed_count > 0


@kernel
def next_admitted(a: Admissions) -> int:
    """Admit one more workload and return it, or return NONE. Call this until then, at each instant."""
    workload = stages.next_admitted(a.kueue)
    while workload != NONE:
        if a.namespaces.job_of[workload] == NONE:
            return workload
        stages.arrive(a.namespaces, a.namespaces.job_of[workload])
        workload = stages.next_admitted(a.kueue)
    return stages.next_admitted(a.namespaces)


@kernel
def flavor_choice(a: Admissions, workload: int) -> int:
    """Return which of its choices of flavors an admitted workload has got."""
    step = a.first_step[workload]
    if step == NONE:
        return 0
    q = a.kueue.q
    job = q.jobs[a.kueue.job_of[workload]]
    at = job.first_choice
    total = 0
    for _ in rows(job.pod_sets):
        for group in rows(q.queues[job.queue].groups):
            flavors = q.groups[group].flavors
            if q.choices[at] != NONE:
                total += a.steps[step + q.choices[at] - first_row(flavors)]
            at += 1
            step += size(flavors)
    return total
