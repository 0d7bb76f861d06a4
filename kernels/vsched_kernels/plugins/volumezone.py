"""VolumeZone: a bound volume's zone and region labels must match the node's."""

from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import kernel
from vsched_kernels.nodesets import cached as masks
from vsched_kernels.plugins.helper import terms as probes
from vsched_kernels.plugins.helper.pod_volumes import mounts
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import UNRESOLVABLE


@kernel
def prefilter(s: State) -> int:
    volumes = s.tables.pods[s.cycle.pod].volumes
    return NONE if volumes == NONE else s.tables.pod_volumes[volumes].zone_rejection


@kernel
def prepare_filter(s: State) -> bool:
    probes.reset(s.volume_zone)
    for row in rows(mounts(s, s.cycle.pod)):
        mount = s.tables.mounts[row]
        if mount.claim != NONE and not mount.ephemeral and s.volumes.claims[mount.claim].zone:
            probes.add(s.volume_zone, mount.claim, masks.selected(s, s.volumes.claims[mount.claim].zone), 0)
    return s.volume_zone.count > 0


@kernel
def filter_node(s: State, node: int) -> int:
    return 0 if probes.in_all(s, s.volume_zone, node) else 1 | UNRESOLVABLE


@kernel
def declare_filter(s: State) -> None:
    probes.depend_on_planes(s, s.volume_zone)
