"""The sequential loop of a batch: pop a pod, find it a node, and reserve that."""

from vsched_kernels import plugins, queue
from vsched_kernels.cluster import pods
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Column, Id, inline, kernel
from vsched_kernels.scheduler import (
    buffers,
    cleared_nominations,
    diagnosis,
    reuse_failures,
    reuse_scores,
    schedule_one,
)
from vsched_kernels.scheduler.gangs import trial
from vsched_kernels.state import State, callbacks

# Why the loop has returned.
DONE, PAUSED, BUFFER_FULL = range(3)


@kernel
def begin(s: State, sorted_pods: Column[Id]) -> int:
    """Start a batch with these pods in its queue. Return how many of them name a nominated node."""
    nominees = queue.begin(s, sorted_pods)
    s.diagnosis.length = s.failure_cache.saved = 0
    reuse_failures.forget_all(s)
    trial.begin_batch(s)
    return nominees


@kernel
def run(s: State, last_attempt: int) -> int:
    """Decide pods until the queue is done, and then count why each pod that is left has no node.

    Return DONE, or PAUSED once `last_attempt` attempts have been made or Python asks for it, or BUFFER_FULL.
    After either of those, another call goes on from where this one stopped.
    """
    while not s.queue.finishing:
        if not buffers.can_take_changes(s) or not buffers.can_take_reasons(s):
            return BUFFER_FULL
        in_gang = trial.is_busy(s)
        if s.queue.attempts >= last_attempt or (s.queue.interrupted and not in_gang):
            return PAUSED
        position = trial.step(s) if in_gang else queue.pop(s)
        if position == NONE and s.diagnosis.skipped:
            reuse_failures.forget_all(s)
            return DONE
        if position == NONE:
            cleared_nominations.restore(s)
            reuse_failures.forget_all(s)
            s.queue.finishing = True
            s.queue.cursor = 0
        elif position == trial.NO_ATTEMPT:
            continue
        elif not in_gang and s.tables.pods[s.queue.pods[position].pod].gang != NONE:
            trial.begin_trial(s, position)
        else:
            attempt(s, position)
    if not diagnosis.record_pending_pods(s):
        return BUFFER_FULL
    reuse_failures.forget_all(s)
    s.queue.finishing = False
    return DONE


@inline
def attempt(s: State, position: int) -> None:
    """Give the pod at a position an attempt, by itself or as the member that its gang's trial has come to."""
    s.queue.attempts += 1
    s.queue.pods[position].attempt = s.queue.attempts
    _schedule(s, s.queue.pods[position].pod)
    if s.gangs.on_trial != NONE:
        trial.note_attempt(s, position)


@kernel
def _schedule(s: State, pod: int) -> None:
    """Try to find a pod a node. If there is one, run Reserve, place the pod and take it out of the queue."""
    node = reuse_scores.next_node(s, pod)
    by_score = True
    if node == NONE:
        node, by_score = schedule_one.find_node(s, pod)
    if node == NONE:
        return
    if callbacks.wanted(s, callbacks.RESERVE) and not callbacks.call(s, callbacks.RESERVE, node):
        schedule_one.handle_failure(s)
        return
    for i in range(s.cycle.filter_count):
        plugins.reserve(s.cycle.filters[i], s, node)
    # A nomination that ends frees room on its node, which this cycle's classes do not know.
    was_nominated = s.placements[pod].nominated != NONE
    if was_nominated:
        pods.nominate(s, pod, NONE)
    pods.place(s, pod, node)
    queue.leave(s, s.placements[pod].position)
    if by_score and not was_nominated:
        reuse_scores.note_placement(s)


@kernel
def withdraw(s: State, pod: int) -> None:
    """Take back a placement of this batch that a plugin has refused after Reserve. The pod is not retried."""
    position = s.placements[pod].position
    pods.remove(s, pod)
    queue.requeue(s, position)
    pods.check_gang_of(s, pod)
    s.queue.pods[position].backoff_round = queue.LAST_ROUND
    s.queue.pods[position].diagnosed = True
