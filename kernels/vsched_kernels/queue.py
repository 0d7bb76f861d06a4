"""The queue of a batch: which pod is tried next, and when the batch is done.

The queue is gone through in rounds, until a round makes no progress. The plain scan tries every pending pod
in every round. But a pod that failed would fail again unless one of two things has happened since:

- Room was freed: a pod left a node, or a nomination was cleared. That could help any pod.
- A pod was placed that it needs, as for its affinity or its spread. Each filter names those placements in
  its `register_events`, as upstream's plugins do in EventsToRegister.

Until then the pod is not active, and is passed over.
"""

from vsched_kernels.columns import bits, lists
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Column, Id, Record, inline, kernel, outline
from vsched_kernels.state import State

# What became of a pod. Pods with one of the last four get no attempt.
SCHEDULED, UNSCHEDULABLE, NOMINATED, GATED, OTHER_SCHEDULER, UNSUPPORTED, REJECTED = range(7)

# A round that never comes.
LAST_ROUND = 2**31 - 1


class Decision(Record):
    """What a batch decided about one pod."""

    status: Id  # SCHEDULED and so on
    node: Id  # where it is placed or nominated, or NONE


@kernel
def is_sorted(s: State, pods: Column[Id]) -> bool:
    """Return whether pods are in queue order already: highest priority first, and then oldest first."""
    for i in range(1, len(pods)):
        pod, previous = pods[i], pods[i - 1]
        if s.placements[pod].priority != s.placements[previous].priority:
            if s.placements[pod].priority > s.placements[previous].priority:
                return False
        elif s.tables.pods[pod].created < s.tables.pods[previous].created:
            return False
    return True


@inline
def status_without_attempt(s: State, pod: int) -> int:
    """Return the status of a pod that is not to be scheduled at all, or NONE for any other."""
    shape = s.tables.shapes[s.tables.pods[pod].shape]
    if shape.rejected != NONE:
        return REJECTED
    if s.profiles.by_scheduler[shape.scheduler] == NONE:
        return OTHER_SCHEDULER
    if shape.gated:
        return GATED
    if shape.unsupported != NONE:
        return UNSUPPORTED
    profile = s.profiles.profiles[s.profiles.by_scheduler[shape.scheduler]]
    if s.tables.pods[pod].claims == NONE or not profile.allocates_devices:
        return NONE
    claims = s.tables.pod_claims[s.tables.pods[pod].claims]
    if claims.gated != NONE:
        return GATED
    is_scored = claims.has_extended_resources and profile.scores_backed_resources
    return UNSUPPORTED if claims.unsupported != NONE or is_scored else NONE


@kernel
def begin(s: State, pods: Column[Id]) -> int:
    """Fill the queue, which must be zeroed, with sorted pods. Return how many name a nominated node."""
    queue = s.queue
    queue.count = len(pods)
    queue.round = 1
    queue.cursor = queue.attempts = queue.eviction_count = queue.cleared_round = 0
    queue.round_progressed = queue.finishing = queue.interrupted = False
    queue.freed_attempt = queue.freed_round = NONE
    nominees = 0
    for position in range(len(pods)):
        pod = pods[position]
        queue.pods[position].pod = pod
        if status_without_attempt(s, pod) == NONE:
            s.placements[pod].position = position
            requeue(s, position)
            nominees += s.tables.pods[pod].nominated != NONE
    return nominees


@kernel
def end(s: State, decisions: Column[Decision]) -> None:
    """Write what became of the pod at each position, and take the pods out of the queue."""
    for position in range(len(decisions)):
        pod = s.queue.pods[position].pod
        placement = s.placements[pod]
        decision = decisions[position]
        decision.node = placement.node
        if placement.position == NONE:
            decision.status = status_without_attempt(s, pod)
        elif is_pending(s, position):
            decision.status = UNSCHEDULABLE
        elif placement.node == NONE:
            decision.status = NOMINATED
            decision.node = placement.nominated
        else:
            decision.status = SCHEDULED
        # To a later batch it is a running pod like any other.
        placement.position = NONE


@kernel
def clear(s: State) -> None:
    """Take the pods out of the queue and zero it, for another batch to begin without a return to Python."""
    queue = s.queue
    for queued in queue.pods[: queue.count]:
        s.placements[queued.pod].position = NONE
        queued.backoff_round = queued.cleared_round = queued.attempt = 0
        queued.in_trial = queued.diagnosed = False
    for word in range((queue.count + 63) >> 6):
        queue.pending[word] = queue.active[word] = 0
    # A waiter that is left does no harm, so they stay until going through all lists is worth its time.
    if queue.waiters.total > len(queue.waiters.segments):
        for selector in range(len(queue.waiters.segments)):
            lists.truncate(queue.waiters, selector, 0)


@inline
def pop(s: State) -> int:
    """Return the position of the next pod to try, starting a new round if needed, or NONE at the end."""
    queue = s.queue
    while True:
        # Freed room makes even pods that are not active worth a look: in that round for those after the
        # cursor, and in the next for those before it.
        look_at_all = s.plain or queue.freed_round >= queue.round - 1
        position = bits.first_from(queue.pending if look_at_all else queue.active, queue.cursor)
        if position == NONE:
            if not queue.round_progressed:
                return NONE
            queue.round += 1
            queue.cursor = 0
            queue.round_progressed = False
            continue
        queue.cursor = position + 1
        queued = queue.pods[position]
        could_pass = s.plain or bits.has(queue.active, position) or queued.attempt <= queue.freed_attempt
        if could_pass and queued.backoff_round < queue.round:
            bits.discard(queue.active, position)
            return position


@inline
def is_pending(s: State, position: int) -> bool:
    """Return whether the pod at a position still needs a node."""
    return bits.has(s.queue.pending, position)


@inline
def activate(s: State, position: int) -> None:
    """Let the pod at a position be tried when its turn next comes, if it is still pending."""
    s.queue.active[position >> 6] |= s.queue.pending[position >> 6] & 1 << (position & 63)


@inline
def leave(s: State, position: int) -> None:
    """Take out of the queue a pod that has been placed or nominated. That counts as progress."""
    bits.discard(s.queue.pending, position)
    bits.discard(s.queue.active, position)
    s.queue.round_progressed = True
    s.queue.progress += 1


@inline
def requeue(s: State, position: int) -> None:
    """Make the pod at a position pending and active."""
    bits.add(s.queue.pending, position)
    bits.add(s.queue.active, position)


@kernel
def requeue_for_next_round(s: State, position: int) -> None:
    """Put back a pod that this batch had placed and then displaced. It sits out the rest of this round."""
    s.queue.pods[position].backoff_round = s.queue.round
    requeue(s, position)


@inline
def note_room_freed(s: State) -> None:
    """Record that room was freed, which counts as progress and gives every failed pod another attempt."""
    queue = s.queue
    queue.freed_attempt = queue.attempts
    queue.freed_round = queue.round
    queue.round_progressed = True
    queue.progress += 1


@outline
def retry_on_placement(s: State, pod_selector: int) -> None:
    """Have the cycle's pod activated when a pod that a selector matches is placed."""
    lists.append(s.queue.waiters, pod_selector, s.placements[s.cycle.pod].position)
    s.queue.awaits_placement = True


@inline
def retry_every_round(s: State) -> None:
    """Keep the cycle's pod active, for a failure of which no event tells when it might pass."""
    activate(s, s.placements[s.cycle.pod].position)
    s.queue.awaits_placement = True


@inline
def activate_waiters(s: State, pod_selector: int) -> None:
    """Activate the pods that wait for a placement of a pod that a selector matches."""
    waiters = s.queue.waiters
    if waiters.total:
        for at in lists.positions(waiters, pod_selector):
            activate(s, waiters.values[at])
        lists.truncate(waiters, pod_selector, 0)
