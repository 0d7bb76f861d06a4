"""Whose turn it is.

The queue goes round until a round moves no pod. A pod that failed would fail again unless something was
freed or a pod that it counts was placed, so until then it sleeps through its turns.
"""

from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Column, Id, Record, inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.state import State

# What became of a pod. The last four get no turn.
SCHEDULED, UNSCHEDULABLE, NOMINATED, GATED, OTHER_SCHEDULER, UNSUPPORTED, REJECTED = range(7)

# A round that never comes.
FOREVER = 2**31 - 1


class Decision(Record):
    status: Id
    node: Id  # where it is placed or nominated, or NONE


@kernel
def in_order(s: State, pods: Column[Id]) -> bool:
    for i in range(1, len(pods)):
        ours, theirs = s.placements[pods[i]].priority, s.placements[pods[i - 1]].priority
        if ours > theirs or (
            ours == theirs and s.tables.pods[pods[i]].created < s.tables.pods[pods[i - 1]].created
        ):
            return False
    return True


@inline
def _held_back(s: State, pod: int) -> int:
    shape = s.tables.shapes[s.tables.pods[pod].shape]
    if shape.rejected != NONE:
        return REJECTED
    if s.profiles.by_scheduler[shape.scheduler] == NONE:
        return OTHER_SCHEDULER
    return GATED if shape.gated else UNSUPPORTED if shape.unsupported != NONE else NONE


@kernel
def begin(s: State, pods: Column[Id]) -> int:
    """Give the pods their turns, in arrays that are zeroed. Returns how many name a nominated node."""
    queue, nominees = s.queue, 0
    queue.cursor = queue.attempts = queue.progressed = queue.finishing = queue.interrupted = 0
    queue.failure_count = queue.eviction_count = queue.reason_count = queue.lapsed_round = 0
    queue.round, queue.released_round, queue.released_at = 1, NONE, NONE
    s.cycle.serial += 1
    queue.twins.valid_from = s.cycle.serial
    for position in range(len(pods)):
        queue.turns[position].pod = pods[position]
        if _held_back(s, pods[position]) == NONE:
            s.placements[pods[position]].position = position
            queue.waiting[position >> 6] |= 1 << (position & 63)
            wake(s, position)
            nominees += s.tables.pods[pods[position]].nominated != NONE
    return nominees


@kernel
def end(s: State, decisions: Column[Decision]) -> None:
    for position in range(len(decisions)):
        turn, decision = s.queue.turns[position], decisions[position]
        placement = s.placements[turn.pod]
        decision.node = placement.node
        if placement.position == NONE:
            decision.status = _held_back(s, turn.pod)
        elif is_waiting(s, position):
            decision.status = UNSCHEDULABLE
        elif placement.node == NONE:
            decision.status, decision.node = NOMINATED, placement.nominated
        else:
            decision.status = SCHEDULED
        # In a later batch, it is a pod like any other.
        placement.position = NONE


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
        if due and turn.rest_round < queue.round:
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
    s.queue.progress += 1


@inline
def is_waiting(s: State, position: int) -> bool:
    return s.queue.waiting[position >> 6] >> (position & 63) & 1 != 0


@inline
def requeue(s: State, position: int) -> None:
    s.queue.waiting[position >> 6] |= 1 << (position & 63)
    wake(s, position)


@kernel
def rejoin(s: State, position: int) -> None:
    """Put back a pod that this batch had placed. It waits for the next round."""
    s.queue.turns[position].rest_round = s.queue.round
    requeue(s, position)


@outline
def shake_gang(s: State, pod: int) -> None:
    """A pod has lost its node. If that takes its gang below its minimum, the loop withdraws the rest."""
    gangs, gang = s.gangs, s.tables.pods[pod].gang
    if gang == NONE or gangs.states[gang].batch != gangs.batch:
        return
    state = gangs.states[gang]
    if state.members < s.tables.gangs[gang].min_members and not state.shaken and gang != gangs.open:
        state.shaken, state.next_withdrawn = True, state.first
        gangs.shaken[gangs.shaken_count] = gang
        gangs.shaken_count += 1


@inline
def release(s: State) -> None:
    """Note that something was freed, which could help any pod."""
    queue = s.queue
    queue.released_at, queue.released_round, queue.progressed = queue.attempts, queue.round, True
    queue.progress += 1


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
