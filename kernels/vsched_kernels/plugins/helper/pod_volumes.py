"""The volumes of a pod, as the four volume plugins read them."""

from vsched_kernels.columns.tables import NONE, Span
from vsched_kernels.compiler import inline
from vsched_kernels.state import State


@inline
def mounts(s: State, pod: int) -> Span:
    volumes = s.tables.pods[pod].volumes
    return 0 if volumes == NONE else s.tables.pod_volumes[volumes].mounts


@inline
def disks(s: State, pod: int) -> Span:
    volumes = s.tables.pods[pod].volumes
    return 0 if volumes == NONE else s.tables.pod_volumes[volumes].disks
