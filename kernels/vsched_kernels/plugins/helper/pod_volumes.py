"""The volumes of a pod, as the four volume plugins read them."""

from vsched_kernels.columns.tables import NONE, Span
from vsched_kernels.compiler import Id, Record, inline
from vsched_kernels.state import State


class ClaimNodes(Record):
    """A bound claim of the cycle's pod, and the nodes that one plugin allows for its volume."""

    claim: Id  # a row of `Storage.claims`
    nodes: Id  # a node set


@inline
def mounts(s: State, pod: int) -> Span:
    """Return a pod's span of `Tables.mounts`, which is empty if it has no volume that matters."""
    volumes = s.tables.pods[pod].volumes
    return 0 if volumes == NONE else s.tables.pod_volumes[volumes].mounts


@inline
def disks(s: State, pod: int) -> Span:
    """Return a pod's span of `Tables.disks`, which is empty if it has no inline disk."""
    volumes = s.tables.pods[pod].volumes
    return 0 if volumes == NONE else s.tables.pod_volumes[volumes].disks
