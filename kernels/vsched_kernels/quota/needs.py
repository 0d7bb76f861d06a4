"""A quick test that a job cannot get quota, which also works for many jobs at once.

A job's needs are an amount for each quota of its queue. It can only fit if each resource group has a flavor
whose quotas all have that much available. The test is exact for a job with one pod set. The least needs of
several jobs fail it only if all those jobs do.
"""

from vsched_kernels.columns.tables import LARGEST, NONE, first_row, rows, size
from vsched_kernels.compiler import Column, inline, kernel
from vsched_kernels.quota.assignment import find_mismatch, is_requested, request_of
from vsched_kernels.quota.tables import MOST, SUITS, Job, Queue, Quotas, ResourceGroup


@inline
def are_met(q: Quotas, queue: Queue, needs: Column[int], available: Column[int]) -> bool:
    """Return whether some needs pass the test, given what is available of each quota of their queue."""
    for row in rows(queue.groups):
        group = q.groups[row]
        has_flavor = False
        for choice in rows(group.flavors):
            first = q.group_flavors[choice].first_quota - first_row(queue.quotas)
            has_enough = True
            for at in range(first, first + size(group.resources)):
                has_enough &= needs[at] <= available[at]
            has_flavor |= has_enough
        if not has_flavor:
            return False
    return True


@kernel
def find(q: Quotas, job: Job, needs: Column[int]) -> None:
    """Write a job's needs. In each flavor they are its largest pod set's, and those of sets with no other."""
    queue = q.queues[job.queue]
    needs[:] = 0
    if _may_be_endless(q, job):  # it can hold up its queue without fitting, so it is always tried
        return
    for row in rows(queue.groups):
        group = q.groups[row]
        largest = _largest_pod_set(q, job, group)
        if largest == NONE:
            continue
        for choice in rows(group.flavors):
            first = q.group_flavors[choice].first_quota - first_row(queue.quotas)
            own = needs[first : first + size(group.resources)]
            if find_mismatch(q, largest, group, choice) != SUITS:
                own[:] = LARGEST
                continue
            for pod_set in rows(job.pod_sets):
                if pod_set == largest or _is_only_flavor(q, pod_set, group, choice):
                    for at in range(len(own)):
                        own[at] = min(own[at] + max(0, request_of(q, pod_set, group, at)), MOST)


@kernel
def _may_be_endless(q: Quotas, job: Job) -> bool:
    """Return whether a job's attempts could repeat for ever while one of its searches always fails.

    That takes two other searches, of several pod sets, that each have several flavors.
    """
    searches = with_choice = 0
    for pod_set in rows(job.pod_sets):
        for row in rows(q.queues[job.queue].groups):
            if is_requested(q, pod_set, q.groups[row]):
                searches += 1
                with_choice += size(q.groups[row].flavors) > 1
    return size(job.pod_sets) > 1 and with_choice > 1 and searches > 2


@kernel
def _largest_pod_set(q: Quotas, job: Job, group: ResourceGroup) -> int:
    """Return the pod set that takes the largest share of a quota in a group's first flavor, or NONE."""
    largest, most = NONE, -1.0
    first = q.group_flavors[first_row(group.flavors)].first_quota
    for pod_set in rows(job.pod_sets):
        for at in range(size(group.resources)):
            request = request_of(q, pod_set, group, at)
            share = request / (q.quotas[first + at].capacity + 1)
            if request != NONE and share > most:
                largest, most = pod_set, share
    return largest


@kernel
def _is_only_flavor(q: Quotas, pod_set: int, group: ResourceGroup, choice: int) -> bool:
    """Return whether no other flavor of a group suits a pod set."""
    others = 0
    for other in rows(group.flavors):
        others += other != choice and find_mismatch(q, pod_set, group, other) == SUITS
    return others == 0
