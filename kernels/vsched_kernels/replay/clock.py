"""The loop of a replay. At each instant jobs finish, arrive and get quota, and then the queue is decided."""

from vsched_kernels.cluster import budgets
from vsched_kernels.columns import heap
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel
from vsched_kernels.quota import over_time
from vsched_kernels.replay import admitting, greedy, in_order, jobs, reservation
from vsched_kernels.replay.state import GREEDY, NEVER, Clock
from vsched_kernels.scheduler.loop import BUFFER_FULL, DONE, PAUSED
from vsched_kernels.state import State


@kernel
def run(s: State, c: Clock, last_step: int) -> int:
    """Go on until no job is left to finish or to arrive. Return as the loop of a batch does."""
    c.buffer_full = False
    while c.steps < last_step:
        if c.is_deciding:
            _decide(s, c)
        elif heap.lowest_key(c.finishes) <= c.now:
            jobs.finish(s, c, heap.first(c.finishes))
        elif _next_arrival(c) <= c.now:
            admitting.arrive(s, c, c.arrivals[c.arrived])
            c.arrived += 1
        elif not (over_time.may_admit(c.admissions) and admitting.admit_next(s, c)):
            c.is_deciding = True
            _begin_round(c)
        if c.buffer_full:
            return BUFFER_FULL
        if c.now == NEVER:
            return DONE
        c.steps += 1
    return PAUSED


@inline
def _next_arrival(c: Clock) -> int:
    return c.jobs[c.arrivals[c.arrived]].arrival if c.arrived < len(c.arrivals) else NEVER


@inline
def _begin_round(c: Clock) -> None:
    c.round += 1
    c.cursor = c.passed = 0
    c.head = NONE
    c.round_progressed = False


@inline
def _decide(s: State, c: Clock) -> None:
    """Give one job its turn, or else go on to the next round, or to the next instant."""
    if greedy.step(s, c) if c.order == GREEDY else in_order.step(s, c):
        return
    if c.round_progressed:
        _begin_round(c)
        return
    if c.budgets_spent:
        _restore_budgets(s, c)
    c.is_deciding = False
    # A job that takes no time ends now, and the queue is then decided again. So it is if a victim that cannot
    # start again has given back its quota.
    if not over_time.may_admit(c.admissions):
        c.now = min(heap.lowest_key(c.finishes), _next_arrival(c))
    c.instant += 1
    s.queue.now = c.instant
    if c.reservation.start <= c.now:
        reservation.drop(c)


@kernel
def _restore_budgets(s: State, c: Clock) -> None:
    """Let each disruption budget allow again what it did at the outset."""
    for budget in range(len(s.tables.budgets)):
        while s.preemption.allowed[budget] < s.tables.budgets[budget].allowed:
            budgets.change_allowed(s, budget, 1)
    c.budgets_spent = False
