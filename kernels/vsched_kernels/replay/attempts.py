"""Has the scheduler decide one job, as a batch of its own, and takes that back if need be.

A replay logs every change for undo, and empties the log after each step. Kernels cannot enlarge buffers. So a
step that finds one full is taken back whole, and is repeated once Python has enlarged them.
"""

from vsched_kernels import queue
from vsched_kernels.cluster import pods, undo
from vsched_kernels.columns import bits, lists
from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.replay import avoiding
from vsched_kernels.replay.state import IN_TURN, LONG_BACKFILL, Clock, Job
from vsched_kernels.scheduler import buffers, loop
from vsched_kernels.scheduler.gangs import trial
from vsched_kernels.state import State, callbacks, undo_log

# The length of the undo log, and where sampling starts.
Mark = tuple[int, int]


@inline
def mark(s: State) -> Mark:
    """Return a mark for `take_back`."""
    return s.undo_log.count, s.sampling.start


@outline
def take_back(s: State, since: Mark) -> None:
    """Undo every change since a mark."""
    while s.undo_log.count > since[0]:
        change = s.undo_log.changes[s.undo_log.count - 1]
        if change.kind == undo_log.PLACED and s.external.wants_unreserve:
            callbacks.call(s, callbacks.UNRESERVE, change.subject)
        undo.undo_last(s)
    s.sampling.start = since[1]


@inline
def keep(s: State) -> None:
    """End a step, so that it cannot be taken back."""
    s.undo_log.count = 0


@outline
def can_change(s: State, c: Clock, removals: int) -> bool:
    """Return whether the buffers can take one attempt and so many removals, and then the undoing of all.

    If not, set `Clock.buffer_full`.
    """
    entries = buffers.entries_per_step(s) + s.entries_per_pod * removals
    c.buffer_full |= not (
        buffers.can_take_changes(s)
        and buffers.can_take_reasons(s)
        and lists.can_append(s.pod_selectors.logs, 2 * entries + s.entries_per_pod * s.undo_log.count)
        and s.undo_log.count + entries <= len(s.undo_log.changes)
        and c.lost_count + removals <= len(c.lost_runs)
    )
    return not c.buffer_full


@kernel
def take_off(s: State, pod: int) -> None:
    """Take a pod off its node, if it is still on one, and have external plugins give back what it held."""
    if s.placements[pod].node != NONE:
        pods.remove(s, pod)
    if s.external.wants_unreserve:
        callbacks.call(s, callbacks.UNRESERVE, pod)


@outline
def attempt(s: State, c: Clock, job: Job, way: int) -> bool:
    """Give one attempt or trial to a job's pods that are on no node. Return whether any of them got one.

    The pods that it evicted are left in `Queue.evictions`. The caller must look at `Clock.buffer_full`.
    """
    count = _list_pods(s, c, job)
    loop.begin(s, c.batch[:count])
    s.queue.is_backfill = way != IN_TURN
    if way != IN_TURN:
        s.queue.avoided[:] = 0
    c.awaits_placement = False
    position = bits.first_from(s.queue.pending[: (count + 63) >> 6], 0)
    if position != NONE and can_change(s, c, 0):
        if job.gang == NONE:
            _attempt_pod(s, c, position, way)
        else:
            trial.begin_trial(s, position)
    while trial.is_busy(s) and can_change(s, c, 0):
        position = trial.step(s)
        if position != trial.NO_ATTEMPT:
            _attempt_pod(s, c, position, way)
    s.gangs.on_trial = NONE
    s.queue.is_backfill = False
    c.has_freed = s.queue.freed_attempt != NONE
    queue.clear(s)
    any_placed = False
    for pod in c.batch[:count]:
        any_placed |= s.placements[pod].node != NONE
    return any_placed


@outline
def would_start(s: State, c: Clock, job: Job) -> bool:
    """Return whether a job would start in its turn, and take back all that finding out has changed."""
    since = mark(s)
    starts = False
    c.has_freed = True
    # An attempt that deallocates a claim is followed by another.
    while c.has_freed and not starts and not c.buffer_full:
        starts = attempt(s, c, job, IN_TURN)
    take_back(s, since)
    return starts


@inline
def _list_pods(s: State, c: Clock, job: Job) -> int:
    """Fill `Clock.batch` with a job's pods that are on no node, and return how many there are."""
    count = 0
    for row in rows(job.pods):
        pod = c.pods[row]
        if s.placements[pod].node == NONE:
            c.batch[count] = pod
            s.tables.pods[pod].started = c.instant
            if len(c.pod_classes):
                s.external.pod_classes[count] = c.pod_classes[pod]
            count += 1
    return count


@outline
def _attempt_pod(s: State, c: Clock, position: int, way: int) -> None:
    if way == LONG_BACKFILL:
        avoiding.avoid_for(s, c, s.queue.pods[position].pod)
        # The last member's cycle avoided other nodes, so its scores cannot be reused.
        s.score_reuse.placed_cycle = NONE
    s.queue.awaits_placement = False
    loop.attempt(s, position)
    c.awaits_placement |= s.queue.awaits_placement
