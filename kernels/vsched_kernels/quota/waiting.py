"""Keeps the jobs that wait in each queue, and finds the first that fits without trying the others.

Like jobs of a queue are one kind, and only the first of a kind is ever tried. A queue's kinds are the leaves
of a k-d tree, so that kinds with similar needs are close. Each node has the first job below it, and the least
needs of the jobs below it. The search is branch and bound: it skips a node whose first job is no earlier than
the best so far, or whose needs are not met.
"""

from vsched_kernels.columns.tables import NONE, first_row, size
from vsched_kernels.compiler import Column, Id, Record, Struct, inline, kernel
from vsched_kernels.quota import assignment, needs, usage
from vsched_kernels.quota.tables import FIT, Quotas

NO_JOB = 2**31 - 1  # comes after every job
ROOT = 1  # the children of the node n are 2n and 2n + 1


class Kind(Record):
    """The like jobs of one queue."""

    heap: Id  # where its waiting jobs start in `heaps`, which has room for all its jobs
    count: Id  # how many wait
    leaf: Id  # its node


class KdTree(Record):
    """The kinds of one queue."""

    first_node: int  # in `first_jobs`
    first_need: int  # in `needs`, which has an amount for each node and each quota of the queue
    first_leaf: int  # the number of that node, which is a power of two


class Waiting(Struct):
    """The waiting jobs of all queues. A job is a row of `Quotas.jobs`, and a lower row goes first."""

    kind_of: Column[Id]  # by job
    kinds: Column[Kind]
    heaps: Column[Id]
    trees: Column[KdTree]  # by queue
    first_jobs: Column[Id]  # by node, or NO_JOB
    needs: Column[int]  # a leaf's never change, and another node's count only while it has a job
    available: Column[int]  # for the search: room for the quotas of any one queue
    stack: Column[Id]  # likewise: room for a node of each level


@inline
def first(w: Waiting, queue: int) -> int:
    """Return the first job that waits in a queue, or NO_JOB."""
    return w.first_jobs[w.trees[queue].first_node + ROOT]


@kernel
def add(w: Waiting, q: Quotas, job: int) -> None:
    """Let a job wait."""
    kind = w.kinds[w.kind_of[job]]
    heap = w.heaps[kind.heap :]
    at = kind.count
    kind.count += 1
    while at > 0 and heap[(at - 1) // 2] > job:
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = job
    if at == 0:
        _set_first(w, q, q.jobs[job].queue, kind.leaf, job)


@kernel
def remove(w: Waiting, q: Quotas, job: int) -> None:
    """Take out a job that is the first of its kind."""
    kind = w.kinds[w.kind_of[job]]
    heap = w.heaps[kind.heap :]
    kind.count -= 1
    last = heap[kind.count]
    at = 0
    while 2 * at + 1 < kind.count:
        child = 2 * at + 1
        child += child + 1 < kind.count and heap[child + 1] < heap[child]
        if heap[child] > last:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = last
    _set_first(w, q, q.jobs[job].queue, kind.leaf, heap[0] if kind.count else NO_JOB)


@kernel
def _set_first(w: Waiting, q: Quotas, queue: int, leaf: int, job: int) -> None:
    """Give a leaf another first job, and bring the nodes above it up to date."""
    tree, width = w.trees[queue], size(q.queues[queue].quotas)
    first_jobs, amounts = w.first_jobs[tree.first_node :], w.needs[tree.first_need :]
    first_jobs[leaf] = job
    node = leaf // 2
    has_changed = True
    while node >= ROOT and has_changed:
        left, right = 2 * node, 2 * node + 1
        earliest = min(first_jobs[left], first_jobs[right])
        has_changed = earliest != first_jobs[node]
        first_jobs[node] = earliest
        one = width * (right if first_jobs[left] == NO_JOB else left)
        other = width * (left if first_jobs[right] == NO_JOB else right)
        for at in range(width):
            least = min(amounts[one + at], amounts[other + at])
            has_changed |= least != amounts[width * node + at]
            amounts[width * node + at] = least
        node //= 2


@kernel
def first_to_take_turn(w: Waiting, q: Quotas, row: int, before: int) -> int:
    """Return the first of a queue's jobs `before` one that fits now or whose attempts never end, or NONE."""
    queue, tree = q.queues[row], w.trees[row]
    width = size(queue.quotas)
    for at in range(width):
        w.available[at] = usage.available(q, first_row(queue.quotas) + at)
    first_jobs, amounts = w.first_jobs[tree.first_node :], w.needs[tree.first_need :]
    best = before
    w.stack[0] = ROOT
    depth = 1
    while depth:
        depth -= 1
        node = w.stack[depth]
        if first_jobs[node] >= best or not needs.are_met(q, queue, amounts[width * node :], w.available):
            continue
        if node >= tree.first_leaf:
            job = q.jobs[first_jobs[node]]
            if assignment.assign(q, job, assignment.AS_IT_IS) == FIT or job.is_endless:
                best = first_jobs[node]
        else:
            earlier = 2 * node + (first_jobs[2 * node + 1] < first_jobs[2 * node])
            w.stack[depth], w.stack[depth + 1] = earlier ^ 1, earlier
            depth += 2
    return NONE if best == before else best
