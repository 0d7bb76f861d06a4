"""Reads batch jobs of every kind into one form, and does for them what their operators and Kueue would.

Each kind has a short reader. `linking.py` joins the objects and pods that are one job, `queueing.py` tells
which jobs wait for admission, and `making.py` makes the pods of the others.
"""

from vsched.controlplane.expansion import expand_workloads
from vsched.controlplane.workloads import Controllers
from vsched.objects.findings import Findings
from vsched.objects.gangs import PodGroup
from vsched.objects.job_signs import marks_job, shows_job
from vsched.objects.kinds import CUSTOM_JOBS
from vsched.objects.meta import Object
from vsched.objects.owners import WORKLOADS, Job
from vsched.objects.store import Store

_JOB_KINDS: tuple[type[Object], ...] = (Job, PodGroup, *CUSTOM_JOBS)


def expand_tables(store: Store, defer_quotas: bool) -> None:
    """Make the pods that the rows of tables stand for, where those have members or a queue."""
    if any(table.trace_columns() for table in store.tables):
        from vsched.controlplane.jobs.rows import expand_rows  # this imports Polars

        expand_rows(store, defer_quotas)


def expand_with_jobs(
    store: Store, findings: Findings, controllers: Controllers, queued: bool, defer_quotas: bool = False
) -> None:
    """Make the pods that all workloads and jobs lack, and fill `store.jobs`.

    A manifest that goes to one of Kueue's queues is always decided. With `queued`, so is each job that waits.
    With `defer_quotas` none is decided, and all get their pods.
    """
    if may_have_jobs(store):
        from vsched.controlplane.jobs.reconciling import reconcile_jobs  # this imports all the readers

        reconcile_jobs(store, findings, controllers, queued, defer_quotas)
    else:
        expand_workloads(store, findings, controllers)
    if any("job" in table.rows for table in store.tables):
        from vsched.controlplane.jobs.rows import add_gangs

        add_gangs(store)


def may_have_jobs(store: Store) -> bool:
    """Tell quickly whether any object of a store shows a sign of a job."""
    workloads = (each for kind in WORKLOADS for each in store[kind].values())
    return (
        store.pods_show_jobs
        or bool(store.other_jobs)
        or any(store[kind] for kind in _JOB_KINDS)
        or any(marks_job(each.metadata) or shows_job(each.spec.template) for each in workloads)
        or any(any(map(shows_job, table.templates)) for table in store.tables)
    )
