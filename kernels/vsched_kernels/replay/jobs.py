"""What happens to a job: it joins the queue, starts, and finishes or is preempted."""

from vsched_kernels.cluster import pods
from vsched_kernels.columns import heap, sparse_bits
from vsched_kernels.columns.tables import NONE, rows, size
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.quota import over_time
from vsched_kernels.replay import attempts, room
from vsched_kernels.replay.state import CANNOT_START, NEVER, STARTS, Clock, Job
from vsched_kernels.state import State

# Gangs with members of several priorities could evict each other for ever, and so could a pod that its
# victims' room turns out not to suit. So at one instant only so many of a job's attempts may evict.
_MOST_EVICTING_ATTEMPTS = 8


@outline
def requeue(s: State, c: Clock, number: int) -> None:
    """Put a job in the queue if it has pods on no node, in the class that fits those; or else take it out."""
    job = c.jobs[number]
    _dequeue(c, number)
    placed = 0
    for row in rows(job.pods):
        placed += s.placements[c.pods[row]].node != NONE
    choice = c.choices[job.first_choice + job.choice]
    entry = choice.rest if placed else choice.whole
    if placed == size(job.pods) or job.awaits_quota or job.has_finished or job.arrival > c.now:
        return
    if c.classes[c.entry_classes[entry]].outlook == CANNOT_START:
        release_quota(c, job)
        return
    job.entry = entry
    job.job_class = c.entry_classes[entry]
    sparse_bits.add(c.waiting, number)
    sparse_bits.add(c.waiting_entries, entry)
    sparse_bits.add(c.active, number)


@inline
def release_quota(c: Clock, job: Job) -> None:
    """Give back any quota that a job has."""
    if job.workload != NONE:
        over_time.release(c.admissions, job.workload)


@inline
def _dequeue(c: Clock, number: int) -> None:
    job = c.jobs[number]
    if job.entry != NONE:
        sparse_bits.discard(c.waiting, number)
        sparse_bits.discard(c.waiting_entries, job.entry)
        sparse_bits.discard(c.active, number)
        job.entry = NONE


@inline
def holds_up_others(c: Clock, job: Job) -> bool:
    """Return whether a waiting job keeps those behind it from starting, under fifo and backfill."""
    return c.classes[job.job_class].outlook == STARTS


@inline
def has_evicted_too_often(c: Clock, job: Job) -> bool:
    """Return whether a job must wait for the next instant."""
    return job.evicting_instant == c.instant and job.evicting_attempts >= _MOST_EVICTING_ATTEMPTS


@inline
def end_if_started(c: Clock, job: Job) -> int:
    """Return when pods of a job that were placed now would end."""
    return job.end if job.is_running else min(c.now + job.duration, NEVER) if job.duration < NEVER else NEVER


@outline
def conclude(s: State, c: Clock, number: int, since: attempts.Mark) -> None:
    """Act on a job's attempt: start what it placed, and stop the jobs that it evicted.

    If a buffer is full, take the attempt back instead.
    """
    evictions = s.queue.evictions[: s.queue.eviction_count]
    removals = 0
    for eviction in evictions:
        removals += size(c.jobs[c.job_of[eviction.victim]].pods)
    if c.buffer_full or not attempts.can_change(s, c, removals):
        attempts.take_back(s, since)
        return
    job = c.jobs[number]
    has_progressed = len(evictions) > 0 or c.has_freed != 0
    if c.has_freed:
        room.note_freed(c, NONE)
    for eviction in evictions:
        _lose_run(s, c, eviction.victim)
    has_progressed |= _start(s, c, number)
    for eviction in evictions:
        _preempt(s, c, c.job_of[eviction.victim])
    if len(evictions):
        job.evicting_attempts = 1 + (job.evicting_attempts if job.evicting_instant == c.instant else 0)
        job.evicting_instant = c.instant
        c.budgets_spent = True
    c.round_progressed |= has_progressed
    attempts.keep(s)


@inline
def _start(s: State, c: Clock, number: int) -> bool:
    """Begin the runs of a job's pods that have just been placed. Return whether there are any."""
    job = c.jobs[number]
    any_placed = False
    for row in rows(job.pods):
        pod = c.pods[row]
        if s.placements[pod].node != NONE and c.runs[pod].start == NEVER:
            any_placed = True
            c.runs[pod].start = c.now
            c.runs[pod].node = s.placements[pod].node
            room.note_node(s, c, s.placements[pod].node)
    if any_placed:
        c.changes += 1
        run_until(s, c, number, end_if_started(c, job))
        requeue(s, c, number)
    return any_placed


@kernel
def run_until(s: State, c: Clock, number: int, end: int) -> None:
    """Have a job, and those of its pods that are on nodes, run until a time."""
    job = c.jobs[number]
    job.is_running = True
    job.end = end
    if end != NEVER:
        heap.put(c.finishes, number, end)
    for row in rows(job.pods):
        if s.placements[c.pods[row]].node != NONE:
            c.runs[c.pods[row]].end = end


@outline
def _lose_run(s: State, c: Clock, pod: int) -> None:
    """End a pod's run before its time. One that began at this instant never ran, and is not recorded."""
    run = c.runs[pod]
    _leave(s, c, pod)
    if s.tables.pods[pod].started == c.instant:
        c.jobs[c.job_of[pod]].displaced_round = c.round
    else:
        run.end = c.now
        c.lost_runs[c.lost_count] = run
        c.lost_count += 1
    run.start = run.end = NEVER
    run.node = NONE


@inline
def _leave(s: State, c: Clock, pod: int) -> None:
    attempts.take_off(s, pod)
    room.note_node(s, c, c.runs[pod].node)
    room.note_freed(c, c.runs[pod].node)


@kernel
def _preempt(s: State, c: Clock, number: int) -> None:
    """Queue a job again that has lost a pod. Unless it is a gang that keeps its minimum, it loses all."""
    job = c.jobs[number]
    if job.gang == NONE or pods.is_below_minimum(s, job.gang) or not s.gangs.states[job.gang].members:
        for row in rows(job.pods):
            if s.placements[c.pods[row]].node != NONE:
                _lose_run(s, c, c.pods[row])
        job.is_running = False
        heap.discard(c.finishes, number)
    requeue(s, c, number)


@kernel
def finish(s: State, c: Clock, number: int) -> None:
    """End a job whose time is up, unless a buffer is full. Any of its pods that still wait never start."""
    job = c.jobs[number]
    if not attempts.can_change(s, c, size(job.pods)):
        return
    for row in rows(job.pods):
        if s.placements[c.pods[row]].node != NONE:
            _leave(s, c, c.pods[row])
    job.is_running = False
    heap.discard(c.finishes, number)
    _dequeue(c, number)
    job.has_finished = True
    release_quota(c, job)
    c.finished += 1
    attempts.keep(s)
