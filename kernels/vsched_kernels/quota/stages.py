"""Admits the jobs of some queues over time: in their order, whenever quota is given back or a job arrives.

Only a tree in which something has happened is looked at, and only those of its queues in which jobs wait.
Each of those puts forward one job as its head, and `cycles.py` decides whether that is admitted.
"""

from vsched_kernels.columns.tables import NONE, Span, first_row, rows, size, span_between
from vsched_kernels.compiler import Column, Id, Record, Struct, inline, kernel
from vsched_kernels.quota import assignment, cycles, usage, waiting
from vsched_kernels.quota.tables import FIT, Quotas, Tree
from vsched_kernels.quota.waiting import NO_JOB, Waiting


class Usage(Record):
    """An amount of one quota."""

    quota: int
    amount: int


class Holding(Record):
    """The quota that a job has at the outset."""

    usages: Span
    tree: Id
    holders: Id  # how many of the workloads that make up the job have yet to end


class QueueState(Record):
    """What is known of a queue's head."""

    generation: int  # of its tree when the head was found, or NONE if it must be looked for again
    # None of its jobs comes to fit when there is less left. One with several pod sets and flavors can.
    is_monotone: bool


class TreeState(Record):
    """What has happened in a tree."""

    released: int  # its generation when quota was last given back
    has_changed: bool  # it is in `changed`


class Stage(Struct):
    """Queues and all the jobs that will ever be in them. `Tree.queues` has only those in which jobs wait."""

    q: Quotas
    waiting: Waiting
    queues: Column[QueueState]
    trees: Column[TreeState]
    changed: Column[Id]  # the trees that may admit a job
    changed_count: int
    job_of: Column[Id]  # by workload: the job that it must have admitted, or NONE
    workload_of: Column[Id]  # by job
    holding_of: Column[Id]  # by workload: what it has from the outset, or NONE
    holdings: Column[Holding]
    usages: Column[Usage]
    instant: int  # counts the times that nothing more could be admitted
    arrived: Column[int]  # by job: that count when it arrived, or NONE
    admitted: Column[int]  # likewise


@kernel
def arrive(stage: Stage, job: int) -> None:
    """Put a job into its queue."""
    q = stage.q
    row = q.jobs[job].queue
    if waiting.first(stage.waiting, row) == NO_JOB:
        tree = q.trees[q.queues[row].tree]
        end = first_row(tree.queues) + size(tree.queues)
        q.queue_order[end] = row
        tree.queues = span_between(first_row(tree.queues), end + 1)
    waiting.add(stage.waiting, q, job)
    stage.arrived[job] = stage.instant
    stage.queues[row].generation = NONE
    _mark_changed(stage, q.queues[row].tree)


@kernel
def release(stage: Stage, workload: int) -> None:
    """Give back all that a workload has."""
    q = stage.q
    job = stage.job_of[workload]
    if job != NONE and q.jobs[job].is_admitted:
        assignment.release(q, q.jobs[job])
        _mark_released(stage, q.queues[q.jobs[job].queue].tree)
    if stage.holding_of[workload] != NONE:
        holding = stage.holdings[stage.holding_of[workload]]
        stage.holding_of[workload] = NONE
        holding.holders -= 1
        if holding.holders == 0:
            for row in rows(holding.usages):
                usage.add(q, stage.usages[row].quota, -stage.usages[row].amount)
            q.trees[holding.tree].generation += 1
            _mark_released(stage, holding.tree)


@inline
def _mark_released(stage: Stage, tree: int) -> None:
    stage.trees[tree].released = stage.q.trees[tree].generation
    _mark_changed(stage, tree)


@inline
def _mark_changed(stage: Stage, tree: int) -> None:
    if not stage.trees[tree].has_changed:
        stage.trees[tree].has_changed = True
        stage.changed[stage.changed_count] = tree
        stage.changed_count += 1


@kernel
def next_admitted(stage: Stage) -> int:
    """Admit one more job and return its workload, or return NONE."""
    while stage.changed_count:
        tree = stage.changed[stage.changed_count - 1]
        job = _admit_first(stage, tree)
        if job != NONE:
            stage.admitted[job] = stage.instant
            return stage.workload_of[job]
        stage.trees[tree].has_changed = False
        stage.changed_count -= 1
    stage.instant += 1
    return NONE


@kernel
def _admit_first(stage: Stage, number: int) -> int:
    """Admit the first job of a tree that fits beside what the heads before it reserve. Return it, or NONE."""
    q = stage.q
    tree = q.trees[number]
    job = _next_fitting_head(stage, tree, NONE)
    while job != NONE:
        cycles.run_cycle(q, tree, job + 1)
        if q.jobs[job].is_admitted:
            waiting.remove(stage.waiting, q, job)
            row = q.jobs[job].queue
            stage.queues[row].generation = NONE
            if waiting.first(stage.waiting, row) == NO_JOB:
                _drop_queue(q, tree, row)
            break
        job = _next_fitting_head(stage, tree, job)
    return job


@kernel
def _next_fitting_head(stage: Stage, tree: Tree, after: int) -> int:
    """Return the first head that fits and comes after a job, or NONE. All earlier heads are then known."""
    q = stage.q
    found = NO_JOB
    for at in rows(tree.queues):
        _find_head(stage, q.queue_order[at], found)
        head = q.queues[q.queue_order[at]].head
        if after < head < found and q.jobs[head].mode == FIT:
            found = head
    return NONE if found == NO_JOB else found


@inline
def _find_head(stage: Stage, row: int, before: int) -> None:
    """Bring a queue's head and its flavors up to date. One that is not `before` a job may be left NONE."""
    q = stage.q
    queue, known = q.queues[row], stage.queues[row]
    generation = q.trees[queue.tree].generation
    has_less_left = known.generation >= stage.trees[queue.tree].released
    if known.generation == generation or (has_less_left and known.is_monotone and queue.head == NONE):
        return
    first = waiting.first(stage.waiting, row)
    if first > before:
        queue.head = NONE
    elif queue.is_strict:
        queue.head = first
        assignment.assign(q, q.jobs[first], assignment.AS_IT_IS)
    else:
        queue.head = waiting.first_to_take_turn(stage.waiting, q, row, before)
    known.generation = generation if queue.head != NONE or before == NO_JOB else NONE


@kernel
def _drop_queue(q: Quotas, tree: Tree, row: int) -> None:
    """Take a queue out of `tree.queues`."""
    last = first_row(tree.queues) + size(tree.queues) - 1
    for at in rows(tree.queues):
        if q.queue_order[at] == row:
            q.queue_order[at] = q.queue_order[last]
    tree.queues = span_between(first_row(tree.queues), last)
