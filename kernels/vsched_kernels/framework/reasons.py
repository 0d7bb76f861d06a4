"""Counts how many nodes refuse a pod for each reason. Python turns the counts into the pod's message."""

from vsched_kernels.compiler import outline
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import PHASE_SHIFT, UNRESOLVABLE, FilterStatus


@outline
def count(s: State, status: FilterStatus, nodes: int) -> None:
    """Add so many nodes to the count of a status, in the current phase. Do nothing unless recording."""
    diagnosis = s.diagnosis
    if not diagnosis.recording or not nodes:
        return
    status = status & ~UNRESOLVABLE | diagnosis.phase << PHASE_SHIFT
    for counted in diagnosis.counts[diagnosis.start : diagnosis.length]:
        if counted.status == status:
            counted.nodes += nodes
            return
    counted = diagnosis.counts[diagnosis.length]
    counted.status = status
    counted.nodes = nodes
    diagnosis.length += 1
