"""The sequential loop: pop a pod, run its cycle, and reserve."""

from vsched_kernels import plugins, queue
from vsched_kernels.cluster import pods as changes
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel
from vsched_kernels.scheduler import cleared_nominations as lapses
from vsched_kernels.scheduler import diagnosis as reasons
from vsched_kernels.scheduler import gangs
from vsched_kernels.scheduler import reuse_failures as twins
from vsched_kernels.scheduler import reuse_scores as streaks
from vsched_kernels.scheduler import schedule_one as cycle
from vsched_kernels.state import State
from vsched_kernels.state import callbacks as hooks

DONE, PAUSED, NEEDS_ROOM = range(3)


@inline
def has_room(s: State) -> bool:
    # One attempt can move every pod of a node twice.
    step = 4 * s.widest * (s.nodes.most_pods + s.nodes.nominees + 2)
    return (
        lists.has_room(s.counters.entries, step)
        and lists.has_room(s.queue.waiters, step)
        and s.nodes.most_pods < len(s.preemption.lower)
        and s.queue.eviction_count + s.nodes.most_pods <= len(s.queue.evictions)
        and (not s.trail.enabled or s.trail.count + step <= len(s.trail.changes))
    )


@kernel
def run(s: State, last_attempt: int) -> int:
    """Decide pods up to an attempt. When the queue is done, count the reasons of the pods left in it."""
    while not s.queue.finishing:
        if not has_room(s) or not reasons.has_room(s):
            return NEEDS_ROOM
        busy = gangs.is_busy(s)
        if s.queue.attempts >= last_attempt or (s.queue.interrupted and not busy):
            return PAUSED
        position = gangs.step(s) if busy else queue.next_position(s)
        if position == NONE:
            lapses.restore(s)
            twins.forget(s)
            s.queue.finishing, s.queue.cursor = True, 0
        elif position == gangs.BUSY:
            continue
        elif not busy and s.tables.pods[s.queue.turns[position].pod].gang != NONE:
            gangs.open_trial(s, position)
        else:
            s.queue.attempts += 1
            s.queue.turns[position].attempt = s.queue.attempts
            _attempt(s, s.queue.turns[position].pod)
            if busy:
                gangs.note_turn(s, position)
    if not reasons.record_all(s):
        return NEEDS_ROOM
    twins.forget(s)
    s.queue.finishing = False
    return DONE


@kernel
def _attempt(s: State, pod: int) -> None:
    node, scored = streaks.next_node(s, pod), True
    if node == NONE:
        node, scored = cycle.run(s, pod)
    if node == NONE:
        return
    if hooks.has(s, hooks.RESERVE) and not hooks.call(s, hooks.RESERVE, node):
        cycle.fail(s)
        return
    for i in range(s.cycle.filter_count):
        plugins.reserve(s.cycle.filters[i], s, node)
    if s.placements[pod].nominated != NONE:
        changes.nominate(s, pod, NONE)
        scored = False
    changes.place(s, pod, node)
    queue.leave(s, s.placements[pod].position)
    if scored:
        streaks.note(s)
