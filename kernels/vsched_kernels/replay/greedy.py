"""The order `greedy`, which is kube-scheduler's: each waiting job that fits starts, in queue order.

Trying every waiting job at every instant would give the same starts. But only active jobs are looked at. A
job is active when it joins the queue, and when the one before it in its class has started. Once a job fails,
its whole class sleeps until something happens that could help it.

A node that a pod has left wakes one class: the one with the first job that it could help. The node then
watches that job, and wakes the next class only after the job has had its turn, if any room is left.
"""

from vsched_kernels.columns import heap, sparse_bits
from vsched_kernels.columns.sparse_bits import SparseBits
from vsched_kernels.columns.tables import NONE, first_row, size
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.replay import attempts, jobs, retries, room, sleepers
from vsched_kernels.replay.state import IN_TURN, Clock
from vsched_kernels.state import State


@kernel
def step(s: State, c: Clock) -> bool:
    """Give the next active job its turn. Return False if this round has none left."""
    _wake_for_changes(s, c)
    number = sparse_bits.first_from(c.active, c.cursor)
    if number == NONE:
        if not c.round_progressed:
            c.sleepers.settled_freed = c.room.freed_count
        return False
    _take_turn(s, c, number)
    if not c.buffer_full:
        c.cursor = number + 1
    return True


@inline
def _take_turn(s: State, c: Clock, number: int) -> None:
    """Try a job if that is worth it, and then activate the next of its class or put the class to sleep."""
    job = c.jobs[number]
    job_class, entry = job.job_class, job.entry
    if job.displaced_round == c.round or jobs.has_evicted_too_often(c, job):
        _activate_from(c, job_class, entry + 1)
        return
    if sleepers.has(c, job_class):
        _note_settled(c, job_class)
    if retries.is_worth_trying(s, c, job, IN_TURN):
        changes = c.changes
        since = attempts.mark(s)
        attempts.attempt(s, c, job, IN_TURN)
        jobs.conclude(s, c, number, since)
        if c.buffer_full:
            return
        if c.changes != changes:
            sleepers.discard(c, job_class)
            _activate_from(c, job_class, entry + 1)
            return
        retries.note_refusal(c, job, IN_TURN)
    sparse_bits.discard(c.active, number)
    _sleep(c, job_class)


@inline
def _note_settled(c: Clock, job_class: int) -> None:
    """Note of a class in its tree that it had no room when the last instant ended, or it would have woken."""
    failure = c.failures[job_class, IN_TURN]
    failure.short_at = max(failure.short_at, c.sleepers.settled_freed)


@inline
def _sleep(c: Clock, job_class: int) -> None:
    failure = c.failures[job_class, IN_TURN]
    if retries.is_refused(c, failure):
        sleepers.discard(c, job_class)
        sparse_bits.add(
            c.sleepers.until_changed if failure.awaits_placement else c.sleepers.until_freed, job_class
        )
    else:
        sleepers.add(c, job_class, _first_waiting(c, job_class, first_row(c.classes[job_class].entries)))


@inline
def _first_waiting(c: Clock, job_class: int, entry: int) -> int:
    """Return the first job that waits in a class, from an entry on, or NONE."""
    found = sparse_bits.first_from(c.waiting_entries, entry)
    return c.entries[found] if found != NONE and c.entry_classes[found] == job_class else NONE


@kernel
def _activate_from(c: Clock, job_class: int, entry: int) -> int:
    """Activate the first job that waits in a class, from an entry on. Return it, or NONE."""
    number = _first_waiting(c, job_class, entry)
    if number != NONE:
        sparse_bits.add(c.active, number)
    return number


@outline
def _wake(c: Clock, job_class: int) -> int:
    """Activate a class's first job, and the first that this round has yet to reach. Return the former."""
    low = first_row(c.classes[job_class].entries)
    high = low + size(c.classes[job_class].entries)
    number = _activate_from(c, job_class, low)
    if number != NONE and number < c.cursor:
        while low < high:
            middle = (low + high) >> 1
            if c.entries[middle] < c.cursor:
                low = middle + 1
            else:
                high = middle
        _activate_from(c, job_class, low)
    return number


@inline
def _wake_for_changes(s: State, c: Clock) -> None:
    """Wake the classes that what has happened since the last call could help."""
    own = c.sleepers
    if own.seen_changes != c.changes:
        own.seen_changes = c.changes
        _wake_all(c, own.until_changed)
    if own.seen_freed != c.room.freed_count:
        _wake_all(c, own.until_freed)
    while own.seen_freed < c.room.freed_count:
        node = room.freed_node(c, own.seen_freed)
        own.seen_freed += 1
        if node != NONE:
            heap.put(own.watchers, node, NONE)
    while own.watchers.count and not _has_turn_before(c, heap.lowest_key(own.watchers)):
        _wake_for_node(s, c, heap.first(own.watchers))


@inline
def _has_turn_before(c: Clock, watched: int) -> bool:
    """Return whether this round has yet to look at a job, or at an active one before it."""
    return watched >= c.cursor and 0 <= sparse_bits.first_from(c.active, c.cursor) <= watched


@kernel
def _wake_all(c: Clock, classes: SparseBits) -> None:
    job_class = sparse_bits.first_from(classes, 0)
    while job_class != NONE:
        sparse_bits.discard(classes, job_class)
        _wake(c, job_class)
        job_class = sparse_bits.first_from(classes, job_class)


@inline
def _wake_for_node(s: State, c: Clock, node: int) -> None:
    """Wake the first class that a node could help, and have it watch that job. Without one, it is done."""
    job_class = sleepers.first_helped(s, c, node)
    if job_class == NONE:
        heap.discard(c.sleepers.watchers, node)
        return
    _note_settled(c, job_class)
    sleepers.discard(c, job_class)
    heap.put(c.sleepers.watchers, node, _wake(c, job_class))
