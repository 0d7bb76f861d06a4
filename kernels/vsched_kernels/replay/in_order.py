"""The orders `fifo` and `backfill`, which start jobs in their turn until one fails.

That one is the head. Under `backfill`, which is EASY, the jobs behind it are tried too, on idle room alone.
One that would end by the head's reservation may go anywhere. Any other keeps off the nodes where it would
take room that the head needs then. `fifo` is the same with a depth of 1.
"""

from vsched_kernels.columns import sparse_bits
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.replay import attempts, avoiding, jobs, reservation, retries
from vsched_kernels.replay.state import IN_TURN, LONG_BACKFILL, SHORT_BACKFILL, Clock, Job
from vsched_kernels.state import State


@kernel
def step(s: State, c: Clock) -> bool:
    """Give the waiting jobs their turns, until one starts. Return False once the round is over."""
    while c.passed < c.depth:
        number = sparse_bits.first_from(c.waiting, c.cursor)
        if number == NONE:
            break
        job = c.jobs[number]
        changes = c.changes
        if not _is_known_to_fail(c, job):
            if c.head == NONE:
                _try_in_turn(s, c, number)
            else:
                _try_to_backfill(s, c, number)
            if c.buffer_full:
                return True
            if c.changes != changes and c.head == NONE:
                # What it evicted or made possible may be ahead of it, and must go before those behind it.
                return False
        c.cursor = number + 1
        if job.entry != NONE and jobs.holds_up_others(c, job):
            c.head = number if c.head == NONE else c.head
            c.passed += 1
        if c.changes != changes:
            return True
    return False


@inline
def _is_known_to_fail(c: Clock, job: Job) -> bool:
    if c.head == NONE:
        return retries.is_known_to_fail(c, job.job_class, IN_TURN) or jobs.has_evicted_too_often(c, job)
    if retries.is_known_to_fail(c, job.job_class, SHORT_BACKFILL):
        return True
    is_long = c.reservation.job == c.head and reservation.could_delay(c, job)
    return is_long and retries.is_known_to_fail(c, job.job_class, LONG_BACKFILL)


@outline
def _try_in_turn(s: State, c: Clock, number: int) -> None:
    job = c.jobs[number]
    if retries.is_worth_trying(s, c, job, IN_TURN):
        since = attempts.mark(s)
        attempts.attempt(s, c, job, IN_TURN)
        if _conclude(s, c, number, IN_TURN, since):
            reservation.drop(c)


@outline
def _try_to_backfill(s: State, c: Clock, number: int) -> None:
    """Start a job that is behind the head, if it fits and does not delay that."""
    job = c.jobs[number]
    if c.reservation.job != c.head and retries.is_worth_trying(s, c, job, SHORT_BACKFILL):
        reservation.make(s, c, c.head)
    if c.reservation.job != c.head:
        return
    way = LONG_BACKFILL if reservation.could_delay(c, job) else SHORT_BACKFILL
    if way == LONG_BACKFILL and c.reservation.limited_at != c.changes:
        avoiding.update_view(s, c)
    if not retries.is_worth_trying(s, c, job, way):
        return
    since = attempts.mark(s)
    if attempts.attempt(s, c, job, way) and not c.buffer_full and not reservation.is_kept(s, c, job):
        attempts.take_back(s, since)
        c.has_freed = False
        # A job of the class that ends sooner, or is tried after the next finish, may yet pass.
        if way == LONG_BACKFILL and not c.buffer_full:
            retries.note_refusal(c, job, way)
    elif _conclude(s, c, number, way, since) and not reservation.outlasts_starts(s, c):
        reservation.drop(c)


@inline
def _conclude(s: State, c: Clock, number: int, way: int, since: attempts.Mark) -> bool:
    """Act on a job's attempt, and return whether that changed anything."""
    changes = c.changes
    jobs.conclude(s, c, number, since)
    if c.changes == changes and not c.buffer_full:
        retries.note_refusal(c, c.jobs[number], way)
    return c.changes != changes
