"""Kueue's scheduling cycles, which decide whose turn it is.

A cycle takes the head of each queue of a tree, and gives each its flavors as if it were alone. It then admits
those that still fit: first those that borrow least, and among them in the order of the jobs. A head that is
entitled to quota and does not fit reserves it against the heads after it.
"""

from vsched_kernels.columns.tables import LARGEST, NONE, first_row, rows
from vsched_kernels.compiler import inline, kernel
from vsched_kernels.quota import assignment, usage
from vsched_kernels.quota.tables import FIT, NO_FIT, PREEMPT, Job, Queue, Quotas, Tree


@kernel
def run(q: Quotas, tree: Tree, arrived: int) -> None:
    """Run cycles until no queue gets another head. Only the jobs before the row `arrived` take part."""
    while run_cycle(q, tree, arrived):
        pass


@kernel
def requeue(q: Quotas, tree: Tree) -> None:
    """Give each job that is not admitted another turn."""
    for at in rows(tree.queues):
        queue = q.queues[q.queue_order[at]]
        _set_head(q, queue, queue.first_job)


@inline
def _set_head(q: Quotas, queue: Queue, job: int) -> None:
    """Make a job the head of its queue or, if it is admitted, the next one that is not."""
    while job != NONE and q.jobs[job].is_admitted:
        job = q.jobs[job].next
    queue.head = job


@kernel
def run_cycle(q: Quotas, tree: Tree, arrived: int) -> bool:
    """Run one cycle, and return whether any queue has another head after it."""
    fitting = 0
    for at in rows(tree.queues):
        head = q.queues[q.queue_order[at]].head
        if head != NONE and head < arrived:
            if q.jobs[head].generation != tree.generation:
                assignment.assign(q, q.jobs[head], assignment.AS_IT_IS)
            fitting += q.jobs[head].mode == FIT
    if fitting:
        _sort_queues(q, tree, arrived)
    has_moved = has_reserved = False
    for at in rows(tree.queues):
        queue = q.queues[q.queue_order[at]]
        if queue.head == NONE or queue.head >= arrived:
            continue
        job = q.jobs[queue.head]
        if job.mode == FIT:
            fitting -= 1
            if _still_fits(q, job):
                assignment.take(q, job)
        elif job.mode == PREEMPT and fitting and not queue.always_reclaims:
            _reserve(q, job)
            has_reserved = True
        # A head that lost its quota within the cycle keeps its turn, since another flavor may have some.
        # So does one that still has flavors to try, and for some that never ends.
        if job.is_admitted or not (job.mode == FIT or job.is_endless or queue.is_strict):
            _set_head(q, queue, job.next)
            has_moved = True
    if has_reserved:
        _end_reservations(q, tree)
    return has_moved


@inline
def _rank(q: Quotas, queue: int, arrived: int) -> int:
    """Return a number that is lower for a queue whose head goes earlier."""
    head = q.queues[queue].head
    if head == NONE or head >= arrived or q.jobs[head].mode == NO_FIT:
        return LARGEST
    return q.jobs[head].borrowing << 32 | head


@kernel
def _sort_queues(q: Quotas, tree: Tree, arrived: int) -> None:
    """Sort a tree's queues by their heads. Insertion is quick, since most keep their order between cycles."""
    for at in rows(tree.queues):
        queue = q.queue_order[at]
        rank = _rank(q, queue, arrived)
        place = at
        while place > first_row(tree.queues) and _rank(q, q.queue_order[place - 1], arrived) > rank:
            q.queue_order[place] = q.queue_order[place - 1]
            place -= 1
        q.queue_order[place] = queue


@kernel
def _still_fits(q: Quotas, job: Job) -> bool:
    """Return whether a job fits on the flavors that it was given at the start of the cycle."""
    assignment.assume_choices(q, job)
    for row in rows(q.queues[job.queue].quotas):
        if q.quotas[row].assumed and q.quotas[row].assumed > usage.available(q, row):
            return False
    return True


@kernel
def _reserve(q: Quotas, job: Job) -> None:
    """Use what a job would take, up to its nominal quota or, if it borrows, up to its borrowing limit."""
    assignment.assume_choices(q, job)
    for row in rows(q.queues[job.queue].quotas):
        quota = q.quotas[row]
        limit = quota.total + (quota.borrowing_limit if job.borrowing else 0)
        quota.reserved = max(0, min(quota.assumed, limit - quota.usage))
        usage.add(q, row, quota.reserved)


@kernel
def _end_reservations(q: Quotas, tree: Tree) -> None:
    for at in rows(tree.queues):
        for row in rows(q.queues[q.queue_order[at]].quotas):
            usage.add(q, row, -q.quotas[row].reserved)
            q.quotas[row].reserved = 0
