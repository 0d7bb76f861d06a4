"""Whose turn it is.

The queue goes round until a round changes nothing. A pod that failed would fail again unless something was
freed or a pod that it counts was placed, so until then it sleeps through its turns.
"""

from vsched_kernels import lists, planes
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.state import State
from vsched_kernels.tables import NONE


@inline
def next_position(s: State) -> int:
    """The next pod to try, or NONE when the batch is done."""
    queue = s.queue
    while True:
        recently_released = s.plain or queue.released_round >= queue.round - 1
        position = planes.next_bit(queue.waiting if recently_released else queue.awake, queue.cursor)
        if position == NONE:
            if not queue.progressed:
                return NONE
            queue.round, queue.cursor, queue.progressed = queue.round + 1, 0, False
            continue
        queue.cursor = position + 1
        turn, bit = queue.turns[position], 1 << (position & 63)
        due = s.plain or queue.awake[position >> 6] & bit or turn.attempt <= queue.released_at
        if due and turn.rest_round != queue.round:
            queue.awake[position >> 6] &= ~bit
            return position


@inline
def wake(s: State, position: int) -> None:
    s.queue.awake[position >> 6] |= s.queue.waiting[position >> 6] & 1 << (position & 63)


@inline
def leave(s: State, position: int) -> None:
    s.queue.waiting[position >> 6] &= ~(1 << (position & 63))
    s.queue.awake[position >> 6] &= ~(1 << (position & 63))
    s.queue.progressed = True


@kernel
def rejoin(s: State, position: int) -> None:
    """Put back a pod that this batch had placed. It waits for the next round."""
    s.queue.waiting[position >> 6] |= 1 << (position & 63)
    s.queue.turns[position].rest_round = s.queue.round
    wake(s, position)


@inline
def release(s: State) -> None:
    """Note that something was freed, which could help any pod."""
    queue = s.queue
    queue.released_at, queue.released_round, queue.progressed = queue.attempts, queue.round, True


@outline
def wait_for(s: State, counter: int) -> None:
    """Wake the cycle's pod when another pod that a counter counts is placed."""
    lists.append(s.queue.waiters, counter, s.placements[s.cycle.pod].position)
    s.queue.watching = True


@inline
def wake_waiters(s: State, counter: int) -> None:
    waiters = s.queue.waiters
    if waiters.total:
        for at in lists.items(waiters, counter):
            wake(s, waiters.values[at])
        lists.truncate(waiters, counter, 0)


@inline
def stay_awake(s: State) -> None:
    """Try the cycle's pod again in every round."""
    wake(s, s.placements[s.cycle.pod].position)
    s.queue.watching = True
