"""Gives one job its flavors, as Kueue's flavor assigner does, and takes or releases their quota.

In one attempt, each pod set in turn gets a flavor for each resource group that it requests something of. If
the job does not fit, the next attempt starts each of those searches after the flavor at which it stopped. So
some combinations of flavors are tried, but not all.
"""

from vsched_kernels.columns.tables import LARGEST, NONE, first_row, rows, size
from vsched_kernels.compiler import Column, Id, inline, kernel
from vsched_kernels.quota import usage
from vsched_kernels.quota.tables import (
    FIT,
    MOST,
    NO_FIT,
    NOT_TOPOLOGY_AWARE,
    PREEMPT,
    SUITS,
    Job,
    Queue,
    Quotas,
    ResourceGroup,
)

# What `assign` takes to be available: what is, all of a queue's capacity, or any amount.
AS_IT_IS, IF_EMPTY, WITHOUT_LIMIT = range(3)

_MOST_ATTEMPTS = 1000


@kernel
def admit(q: Quotas, job: Job) -> bool:
    """Admit a job if it fits now, whatever its place in its queue, and return whether it did."""
    if assign(q, job, AS_IT_IS) == FIT:
        take(q, job)
    return job.is_admitted


@kernel
def take(q: Quotas, job: Job) -> None:
    """Admit a job on the flavors that `assign` last gave it."""
    _add_usage(q, job, 1)
    job.is_admitted = True


@kernel
def release(q: Quotas, job: Job) -> None:
    """Give back the quota of an admitted job."""
    _add_usage(q, job, -1)
    job.is_admitted = False


@kernel
def _add_usage(q: Quotas, job: Job, sign: int) -> None:
    assume_choices(q, job)
    for row in rows(q.queues[job.queue].quotas):
        usage.add(q, row, sign * q.quotas[row].assumed)
    q.trees[q.queues[job.queue].tree].generation += 1


@kernel
def assume_choices(q: Quotas, job: Job) -> None:
    """Set `assumed` of the quotas of a job's queue to what the job takes of each."""
    queue = q.queues[job.queue]
    _assume_nothing(q, queue)
    at = job.first_choice
    for pod_set in rows(job.pod_sets):
        for group in rows(queue.groups):
            _assume(q, pod_set, q.groups[group], q.choices[at])
            at += 1


@inline
def _assume_nothing(q: Quotas, queue: Queue) -> None:
    for row in rows(queue.quotas):
        q.quotas[row].assumed = 0


@kernel
def _assume(q: Quotas, pod_set: int, group: ResourceGroup, choice: int) -> None:
    """Add a pod set's requests to `assumed` of the flavor that it has for a resource group."""
    if choice != NONE:
        for at in range(size(group.resources)):
            quota = q.quotas[q.group_flavors[choice].first_quota + at]
            quota.assumed = min(quota.assumed + max(0, request_of(q, pod_set, group, at)), MOST)


@inline
def request_of(q: Quotas, pod_set: int, group: ResourceGroup, at: int) -> int:
    """Return what a pod set requests of the resource at one place in a group, or NONE."""
    return q.requests[pod_set, q.group_resources[first_row(group.resources) + at]]


@kernel
def assign(q: Quotas, job: Job, view: int) -> int:
    """Work out a job's flavors, `borrowing`, `mode` and `is_endless`, and return the mode. No usage changes.

    Unless the job fits, its flavors and `obstacles` are those of the first attempt.
    """
    job.generation = q.trees[q.queues[job.queue].tree].generation if view == AS_IT_IS else NONE
    job.is_endless = False
    width = size(job.pod_sets) * size(q.queues[job.queue].groups)
    q.starts[:width] = 0
    worst = FIT
    seen = 0
    for attempt in range(1, _MOST_ATTEMPTS):
        _attempt(q, job, view)
        worst = min(worst, job.mode)
        digest = _digest(q.starts[:width])
        if job.mode == FIT or (digest == 0 and attempt == 1):
            return job.mode
        if digest == 0 or digest == seen:
            job.is_endless = digest != 0
            break
        if attempt & (attempt - 1) == 0:  # Brent's way to find a cycle
            seen = digest
    q.starts[:width] = 0
    _attempt(q, job, view)
    job.mode = worst
    return worst


@inline
def _digest(starts: Column[Id]) -> int:
    """Return a hash of where the searches start, which is 0 if all start at their first flavor."""
    digest = 0
    for start in starts:
        digest = digest * 1_000_003 + start
    return digest


@kernel
def _attempt(q: Quotas, job: Job, view: int) -> None:
    """Search from `starts`, and move those on. The attempt ends with the first pod set that has NO_FIT."""
    queue = q.queues[job.queue]
    _assume_nothing(q, queue)
    q.obstacle_count = 0
    job.mode = FIT if job.is_covered or view == WITHOUT_LIMIT else NO_FIT
    job.borrowing = 0
    at = 0
    for pod_set in rows(job.pod_sets):
        for group in rows(queue.groups):
            choice = _choose_flavor(q, job, pod_set, q.groups[group], at, view)
            q.choices[job.first_choice + at] = choice
            _assume(q, pod_set, q.groups[group], choice)
            at += 1
        if job.mode == NO_FIT and view != WITHOUT_LIMIT:
            q.starts[at - size(queue.groups) : size(job.pod_sets) * size(queue.groups)] = 0
            return


@kernel
def _choose_flavor(q: Quotas, job: Job, pod_set: int, group: ResourceGroup, search: int, view: int) -> int:
    """Return the best flavor of a group for a pod set, or NONE. Lower the job's `mode` to that flavor's."""
    if not is_requested(q, pod_set, group):
        return NONE
    earlier_obstacles = q.obstacle_count
    best, best_mode, best_borrowing = NONE, NO_FIT, 0
    first, count = first_row(group.flavors), size(group.flavors)
    start, q.starts[search] = q.starts[search], 0
    for choice in range(first + start, first + count):
        mismatch = find_mismatch(q, pod_set, group, choice)
        if mismatch != SUITS:
            _add_obstacle(q, pod_set, choice, mismatch)
            continue
        mode, borrowing = _try_flavor(q, q.queues[job.queue], pod_set, group, choice, view)
        if mode > best_mode or (mode == best_mode != NO_FIT and borrowing < best_borrowing):
            best, best_mode, best_borrowing = choice, mode, borrowing
        if mode == FIT and (borrowing == 0 or not q.queues[job.queue].avoids_borrowing):
            q.starts[search] = (choice - first + 1) % count
            break
    if best_mode == FIT:
        q.obstacle_count = earlier_obstacles
    job.mode = min(job.mode, best_mode)
    job.borrowing = max(job.borrowing, best_borrowing)
    return best


@inline
def is_requested(q: Quotas, pod_set: int, group: ResourceGroup) -> bool:
    """Return whether a pod set needs a flavor of a group."""
    found = False
    for at in range(size(group.resources)):
        found |= request_of(q, pod_set, group, at) != NONE
    return found


@inline
def find_mismatch(q: Quotas, pod_set: int, group: ResourceGroup, choice: int) -> int:
    """Return SUITS if a pod set can use one of a group's flavors, or else why not."""
    mismatch = q.mismatches[pod_set, q.group_flavors[choice].flavor]
    if mismatch != NOT_TOPOLOGY_AWARE:
        return mismatch
    # A flavor that only counts its pods needs no Topology.
    for at in rows(group.resources):
        if q.requests[pod_set, q.group_resources[at]] != NONE and q.group_resources[at] != q.pods_resource:
            return mismatch
    return SUITS


@kernel
def _try_flavor(
    q: Quotas, queue: Queue, pod_set: int, group: ResourceGroup, choice: int, view: int
) -> tuple[int, int]:
    """Return the worst mode of a pod set's resources in one flavor, and how far those with that borrow."""
    worst, farthest = FIT, 0
    for at in range(size(group.resources)):
        request = request_of(q, pod_set, group, at)
        if request == NONE:
            continue
        row = q.group_flavors[choice].first_quota + at
        quota = q.quotas[row]
        amount = quota.assumed + request
        lender = q.quotas[usage.lender(q, row, amount)]
        left = LARGEST + MOST
        if view != WITHOUT_LIMIT:
            left = usage.available(q, row) if view == AS_IT_IS else quota.capacity
        mode = FIT
        if amount > left:
            # A job may reclaim what is lent out of its queue, or out of any cohort below the root.
            is_entitled = amount <= quota.total or lender.parent != NONE or queue.preempts_while_borrowing
            mode = PREEMPT if is_entitled and amount <= quota.capacity else NO_FIT
            obstacle = q.obstacles[_add_obstacle(q, pod_set, choice, SUITS)]
            obstacle.quota, obstacle.mode = row, mode
            obstacle.assumed, obstacle.request, obstacle.available = quota.assumed, request, left
        if mode < worst or (mode == worst and lender.height > farthest):
            worst, farthest = mode, lender.height
    return worst, farthest


@inline
def _add_obstacle(q: Quotas, pod_set: int, choice: int, mismatch: int) -> int:
    """Start a row of `obstacles`, and return it."""
    obstacle = q.obstacles[q.obstacle_count]
    obstacle.pod_set, obstacle.flavor, obstacle.mismatch = pod_set, q.group_flavors[choice].flavor, mismatch
    q.obstacle_count += 1
    return q.obstacle_count - 1
