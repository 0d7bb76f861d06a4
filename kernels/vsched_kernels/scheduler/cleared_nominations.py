"""Clears the nomination of a pod for which preemption finds no node, and keeps messages true all the same.

Unless the engine nominates, a round that places no pod is the last, even if nominations were cleared in it.
But each of those still held its room while the pods ahead of it had their attempts, and their messages must
show that.

Say pod a fails because pod b is nominated to the only node, and then b's nomination is cleared. In the final
state a would fit, and so would have no reason. So b's nomination is put back while a's reasons are counted,
and is cleared again once b's own have been.
"""

from vsched_kernels.cluster import pods
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.scheduler import reuse_failures
from vsched_kernels.state import State


@outline
def clear(s: State, pod: int) -> None:
    """Clear a pod's nomination.

    Unless the engine nominates or a gang is on trial, remember it for `restore`, and count it as no progress.
    """
    placement = s.placements[pod]
    node = placement.nominated
    round_progressed = s.queue.round_progressed
    pods.nominate(s, pod, NONE)
    if node != NONE and not s.preemption.nominate and s.gangs.on_trial == NONE:
        queued = s.queue.pods[placement.position]
        queued.cleared_node = node
        queued.cleared_round = s.queue.cleared_round = s.queue.round
        s.queue.round_progressed = round_progressed


@kernel
def restore(s: State) -> None:
    """Put back the nominations that were cleared in the last round, before reasons are counted."""
    if s.queue.cleared_round != s.queue.round:
        return
    for queued in s.queue.pods:
        if queued.cleared_round == s.queue.round:
            _nominate_quietly(s, queued.pod, queued.cleared_node)


@kernel
def clear_again(s: State, position: int) -> None:
    """Clear a nomination that `restore` put back, now that its pod's reasons have been counted."""
    queued = s.queue.pods[position]
    if queued.cleared_round == s.queue.round:
        queued.cleared_round = 0
        _nominate_quietly(s, queued.pod, NONE)
        reuse_failures.forget_all(s)


@outline
def _nominate_quietly(s: State, pod: int, node: int) -> None:
    """Move a nomination without logging that for undo, and without causing another round."""
    undo_enabled = s.undo_log.enabled
    s.undo_log.enabled = False
    pods.nominate(s, pod, node)
    s.undo_log.enabled = undo_enabled
    s.queue.round_progressed = False
