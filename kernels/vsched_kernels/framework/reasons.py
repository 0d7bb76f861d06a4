"""Counts how many nodes refuse a pod for each reason. Python turns the counts into the pod's message."""

from vsched_kernels.compiler import outline
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import PHASE_SHIFT, UNRESOLVABLE, FilterStatus

_MULTIPLIER = 0x2545F4914F6CDD1D  # odd, with well-mixed bits
_MOST_PROBES = 8


@outline
def count(s: State, status: FilterStatus, nodes: int) -> None:
    """Add so many nodes to the count of a status, in the current phase. Do nothing unless recording.

    A pod can have a status for each taint of the cluster, so the count is found by a hash. If that misses
    it, the status gets a second count, and the message adds the two up.
    """
    diagnosis = s.diagnosis
    if not diagnosis.recording or not nodes:
        return
    status = status & ~UNRESOLVABLE | diagnosis.phase << PHASE_SHIFT
    slot = (status ^ status >> 32) * _MULTIPLIER >> 32
    for _ in range(_MOST_PROBES):
        slot = (slot + 1) & (len(diagnosis.positions) - 1)
        position = diagnosis.positions[slot]
        if position < diagnosis.start or position >= diagnosis.length:
            break
        if diagnosis.counts[position].status == status:
            diagnosis.counts[position].nodes += nodes
            return
    diagnosis.positions[slot] = diagnosis.length
    counted = diagnosis.counts[diagnosis.length]
    counted.status = status
    counted.nodes = nodes
    diagnosis.length += 1
