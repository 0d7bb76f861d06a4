"""Nominations that lapse because preemption finds no node for their pods.

Offline, a round that places no pod is the last, even if nominations lapsed in it. Each of those still held
its room when the pods up to its own had their turns, so it is put back while their reasons are counted.
"""

from vsched_kernels.cluster import pods as changes
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.scheduler import reuse_failures as twins
from vsched_kernels.state import State


@outline
def lapse(s: State, pod: int) -> None:
    queue, placement, progressed = s.queue, s.placements[pod], s.queue.progressed
    node = placement.nominated
    changes.nominate(s, pod, NONE)
    if node != NONE and not s.preemption.nominate and s.gangs.open == NONE:
        turn = queue.turns[placement.position]
        turn.lapsed, turn.lapsed_round = node, queue.round
        queue.lapsed_round, queue.progressed = queue.round, progressed


@kernel
def restore(s: State) -> None:
    """Put back those of the last round."""
    for position in range(len(s.queue.turns) if s.queue.lapsed_round == s.queue.round else 0):
        turn = s.queue.turns[position]
        if turn.lapsed_round == s.queue.round:
            _nominate(s, turn.pod, turn.lapsed)


@kernel
def pass_turn(s: State, position: int) -> None:
    """A pod's reasons have been counted."""
    turn = s.queue.turns[position]
    if turn.lapsed_round == s.queue.round:
        turn.lapsed_round = 0
        _nominate(s, turn.pod, NONE)
        twins.forget(s)


@outline
def _nominate(s: State, pod: int, node: int) -> None:
    """It will be taken back, so it is neither a change to undo nor a reason for another round."""
    trailed, s.trail.enabled = s.trail.enabled, False
    changes.nominate(s, pod, node)
    s.trail.enabled, s.queue.progressed = trailed, False
