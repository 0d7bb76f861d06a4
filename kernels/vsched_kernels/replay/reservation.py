"""Works out when the first waiting job could start, and whether a backfilled job has put that off.

That time is the earliest end of a running job at which the first would fit, if no other job started. The
search counts room, end by end. For most jobs that settles it. One that other filters could refuse, as for its
devices or its anti-affinity, gets a trial wherever there is room: the jobs that end by then are taken off
their nodes, the scheduler is asked, and all is taken back.
"""

from vsched_kernels import plugins
from vsched_kernels.cluster import pods
from vsched_kernels.columns import heap
from vsched_kernels.columns.tables import NONE, first_row, rows, size
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import lowest_bit
from vsched_kernels.framework import filtering
from vsched_kernels.nodesets import bitsets
from vsched_kernels.plugins.registry import FIRST_EXTERNAL, RESOURCE_FILTER
from vsched_kernels.replay import attempts, jobs, room
from vsched_kernels.replay.state import IDLE, NEVER, SPARE, Clock, Job
from vsched_kernels.state import State, callbacks

_CAN_REFUSE = callbacks.EXTENDER_FILTER | callbacks.EXTENDER_PREEMPT | callbacks.RESERVE


@inline
def drop(c: Clock) -> None:
    """Have the reservation worked out anew when it is next needed."""
    c.reservation.job = NONE


@outline
def make(s: State, c: Clock, number: int) -> None:
    """Make the reservation for a job. The caller must look at `Clock.buffer_full`."""
    own, job = c.reservation, c.jobs[number]
    own.job = number
    own.number += 1
    own.by_room = _room_decides(s, c, job)
    own.start = NEVER
    since = attempts.mark(s)
    has_room = _count_present(s, c, job.job_class)
    while c.finishes.count and own.start == NEVER and not c.buffer_full:
        end = heap.lowest_key(c.finishes)
        first = own.ending_count
        _end_jobs(s, c, end, not own.by_room)
        for ending in own.ending[first : own.ending_count]:
            for row in rows(c.jobs[ending].pods):
                has_room |= _count_node(s, c, job.job_class, c.runs[c.pods[row]].node, end)
        if has_room and (own.by_room or attempts.would_start(s, c, job)):
            own.start = end
    _resume_jobs(s, c, since, not own.by_room)
    if c.buffer_full:
        drop(c)


@kernel
def _room_decides(s: State, c: Clock, job: Job) -> bool:
    """Return whether a job starts wherever there is room for it, with the pods that are on nodes now."""
    if not c.classes[job.job_class].room_is_enough:
        return False
    filtering.begin_cycle(s, c.pods[first_row(job.pods)])
    if callbacks.wanted(s, _CAN_REFUSE) or not filtering.pre_filter(s):
        return False
    for plugin in s.cycle.filters[: s.cycle.filter_count]:
        if plugin != RESOURCE_FILTER and not plugins.ignores_other_pods(plugin):
            return False
    # A filter that skips the first member may yet refuse the second.
    for row in rows(s.profiles.profiles[s.cycle.profile].filters if job.gang != NONE else 0):
        plugin = s.profiles.enabled[row].plugin
        if plugin < FIRST_EXTERNAL and plugins.placement_changes_answer(plugin, s):
            return False
    return True


@kernel
def _count_present(s: State, c: Clock, number: int) -> bool:
    """List the nodes that have room for a class's pods now. Return whether they have enough."""
    own, job_class = c.reservation, c.classes[number]
    for node in own.nodes[: own.node_count]:
        own.copies[node] = 0
        room.load(c, IDLE, node)
        room.store(c, SPARE, node)
    own.node_count = own.limited_at = 0
    view = room.view_for(s, c, job_class.priority)
    room.clear_domains(s, c, job_class.group)
    has_room = not job_class.members
    for block in range(bitsets.block_count(s) if job_class.members else 0):
        nodes = room.candidates(c, job_class.group, c.needs[number], view, block)
        while nodes:
            has_room |= _count_node(s, c, number, block << 6 | lowest_bit(nodes), room.PRESENT)
            nodes &= nodes - 1
    return has_room


@outline
def _count_node(s: State, c: Clock, number: int, node: int, time: int) -> bool:
    """Count the room that a node has for a class at a time. Return whether its domain has enough then."""
    own, job_class = c.reservation, c.classes[number]
    if node == NONE or not room.is_usable(c, job_class.group, node):
        return False
    room.measure(s, c, node, job_class.priority, time)
    copies = room.copies(c, c.needs[number], job_class.members)
    if copies and not own.copies[node]:
        own.nodes[own.node_count] = node
        own.node_count += 1
    domain = room.domain_of(s, c, job_class.group, node)
    c.room.by_domain[domain] += copies - own.copies[node]
    own.copies[node] = copies
    return c.room.by_domain[domain] >= job_class.members


@kernel
def _end_jobs(s: State, c: Clock, time: int, takes_off: bool) -> None:
    """Move the jobs that end by a time to `Reservation.ending`, and perhaps take their pods off the nodes."""
    own = c.reservation
    while heap.lowest_key(c.finishes) <= time:
        number = heap.first(c.finishes)
        if takes_off and not _take_off(s, c, c.jobs[number]):
            return
        heap.discard(c.finishes, number)
        own.ending[own.ending_count] = number
        own.ending_count += 1


@kernel
def _take_off(s: State, c: Clock, job: Job) -> bool:
    """Take a job's pods off their nodes. Return False if a buffer is full."""
    if not attempts.can_change(s, c, size(job.pods)):
        return False
    for row in rows(job.pods):
        attempts.take_off(s, c.pods[row])
    return True


@kernel
def _resume_jobs(s: State, c: Clock, since: attempts.Mark, were_taken_off: bool) -> None:
    """Take back all that `_end_jobs` did since a mark."""
    own = c.reservation
    attempts.take_back(s, since)
    for number in own.ending[: own.ending_count]:
        heap.put(c.finishes, number, c.jobs[number].end)
        for row in rows(c.jobs[number].pods if were_taken_off and s.external.wants_unreserve else 0):
            # External plugins never reserved anything for a pod that ran at the outset.
            if (
                s.placements[c.pods[row]].node != NONE
                and s.tables.pods[c.pods[row]].started >= c.first_instant
            ):
                callbacks.call(s, callbacks.RESERVE_AGAIN, c.pods[row])
    own.ending_count = 0


@inline
def could_delay(c: Clock, job: Job) -> bool:
    """Return whether a job that started now would hold room that the reserved job cannot take in time."""
    preempts_below = c.classes[c.jobs[c.reservation.job].job_class].priority
    is_long = jobs.end_if_started(c, job) > c.reservation.start
    return is_long and c.classes[job.job_class].top_priority >= preempts_below


@kernel
def outlasts_starts(s: State, c: Clock) -> bool:
    """Return whether the reservation would come out the same, now that a job has been backfilled."""
    return c.reservation.by_room != 0 and _room_decides(s, c, c.jobs[c.reservation.job])


@outline
def is_kept(s: State, c: Clock, backfilled: Job) -> bool:
    """Return whether the reserved job can still start in time, with the pods that were just backfilled.

    Those have left it its room, so this is in doubt only if it needs more than room.
    """
    own, job = c.reservation, c.jobs[c.reservation.job]
    if own.start == NEVER or outlasts_starts(s, c):
        return True
    # A job that has ended leaves nothing behind but the volumes that it has bound.
    ends_in_time = jobs.end_if_started(c, backfilled) <= own.start
    if ends_in_time and not _has_volumes(s, c, backfilled):
        return True
    has_freed = c.has_freed
    since = attempts.mark(s)
    _end_jobs(s, c, own.start, True)
    if ends_in_time and attempts.can_change(s, c, size(backfilled.pods)):
        _remove_pods(s, c, backfilled)
    starts = attempts.would_start(s, c, job)
    _resume_jobs(s, c, since, True)
    # What is left of the trial must not pass for the result of the backfilled job's attempt.
    s.queue.eviction_count = 0
    c.has_freed = has_freed
    return starts


@inline
def _has_volumes(s: State, c: Clock, job: Job) -> bool:
    for row in rows(job.pods):
        if s.tables.pods[c.pods[row]].volumes != NONE:
            return True
    return False


@inline
def _remove_pods(s: State, c: Clock, job: Job) -> None:
    for row in rows(job.pods):
        if s.placements[c.pods[row]].node != NONE:
            pods.remove(s, c.pods[row])
