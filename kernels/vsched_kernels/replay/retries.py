"""Tells whether a class of jobs is worth an attempt, from how it last failed and what has happened since.

A class that lacked room still does, unless one of the nodes that pods have left since then has room for one
of its pods. One that had room and was refused even so, as for a host port or a device, waits for any pod to
leave. If a placement could help it too, it waits for any change.
"""

from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.replay import room
from vsched_kernels.replay.state import IN_TURN, LONG_BACKFILL, NO_PREEMPTION, SPARE, Clock, Failure, Job
from vsched_kernels.state import State

# Looking at this many freed nodes takes about as long as looking at all nodes, block by block.
_MOST_FREED = 8


@inline
def failure_of(c: Clock, number: int, way: int) -> Failure:
    """Return what is known against a class, for one way of trying it."""
    failure = c.failures[number, way]
    if way == LONG_BACKFILL and failure.reservation != c.reservation.number:
        failure.reservation = c.reservation.number
        failure.short_at = failure.refused_at = 0
    return failure


@inline
def is_refused(c: Clock, failure: Failure) -> bool:
    """Return whether a class was refused in spite of room, and nothing has happened that it waits for."""
    return failure.refused_at == (c.changes if failure.awaits_placement else c.room.freed_count)


@inline
def is_known_to_fail(c: Clock, number: int, way: int) -> bool:
    """Return whether a class would fail, as far as that can be told without looking at any node."""
    failure = failure_of(c, number, way)
    return failure.short_at == c.room.freed_count or is_refused(c, failure)


@outline
def is_worth_trying(s: State, c: Clock, job: Job, way: int) -> bool:
    """Return whether a job could start now. For LONG_BACKFILL, the view SPARE must be up to date."""
    failure = failure_of(c, job.job_class, way)
    if is_refused(c, failure):
        return False
    # A pod that is nominated must have its attempt, or else it would hold its room for ever.
    if _has_room(s, c, job.job_class, way) or _is_nominated(s, c, job):
        return True
    failure.short_at = c.room.freed_count
    return False


@inline
def _has_room(s: State, c: Clock, number: int, way: int) -> bool:
    job_class, needs = c.classes[number], c.needs[number]
    if not job_class.members:
        return True
    priority = job_class.priority if way == IN_TURN else NO_PREEMPTION
    view = SPARE if way == LONG_BACKFILL else room.view_for(s, c, priority)
    since = c.failures[number, way].short_at
    if since and c.room.freed_count - since <= _MOST_FREED:
        any_fits = False
        for freed in range(since, c.room.freed_count):
            node = room.freed_node(c, freed)
            if not any_fits and node != NONE and room.is_usable(c, job_class.group, node):
                any_fits = room.copies_on(s, c, node, needs, priority, view, 1) != 0
        if not any_fits or job_class.members == 1:
            return any_fits
    return room.exists(s, c, job_class.group, needs, job_class.members, priority, view)


@inline
def _is_nominated(s: State, c: Clock, job: Job) -> bool:
    if s.nodes.nominee_count:
        for row in rows(job.pods):
            if s.placements[c.pods[row]].nominated != NONE:
                return True
    return False


@kernel
def note_refusal(c: Clock, job: Job, way: int) -> None:
    """Record that a job's attempt has just failed, and has changed nothing.

    A gang waits for any change, since where its first members go can decide whether the last ones fit.
    """
    failure = failure_of(c, job.job_class, way)
    failure.awaits_placement = c.awaits_placement != 0 or job.gang != NONE or way == LONG_BACKFILL
    failure.refused_at = c.changes if failure.awaits_placement else c.room.freed_count
