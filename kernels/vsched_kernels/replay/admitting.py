"""Takes a job that has arrived through its quotas. It joins the scheduler's queue only once it has them."""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel
from vsched_kernels.quota import over_time
from vsched_kernels.replay import classes, jobs
from vsched_kernels.replay.state import Clock
from vsched_kernels.state import State


@inline
def arrive(s: State, c: Clock, number: int) -> None:
    """Have a job ask for its quota, if it needs any, or else queue it."""
    job = c.jobs[number]
    if job.awaits_quota:
        over_time.arrive(c.admissions, job.workload)
    else:
        jobs.requeue(s, c, number)


@kernel
def admit_next(s: State, c: Clock) -> bool:
    """Queue one more job that gets its quota now, with its flavors. Return whether there is one."""
    workload = over_time.next_admitted(c.admissions)
    if workload == NONE:
        return False
    number = c.job_of_workload[workload]
    job = c.jobs[number]
    job.awaits_quota = False
    if job.has_finished:  # its other pods ran, while these waited
        jobs.release_quota(c, job)
    else:
        classes.choose(s, c, job, over_time.flavor_choice(c.admissions, workload))
        jobs.requeue(s, c, number)
    return True
