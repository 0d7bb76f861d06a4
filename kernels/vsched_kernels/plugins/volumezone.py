"""VolumeZone: a bound volume's zone and region labels must match the node's."""

from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import Column, Struct, kernel
from vsched_kernels.nodesets import bitsets, cached, classes
from vsched_kernels.plugins.helper.pod_volumes import ClaimNodes, mounts
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.state import NodeSet, State
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus

WRONG_ZONE = 1


class VolumeZoneState(Struct):
    """The claims of the cycle's pod whose volumes have a zone or a region."""

    zoned: Column[ClaimNodes]  # each with the nodes that match
    zoned_count: int


state = plugin_state(__name__, VolumeZoneState)


@kernel
def pre_filter(s: State) -> int:
    """Reject a pod with a claim whose volume, or whose storage class, cannot be found."""
    volumes = s.tables.pods[s.cycle.pod].volumes
    return NONE if volumes == NONE else s.tables.pod_volumes[volumes].zone_rejection


@kernel
def prepare_filter(s: State) -> bool:
    """Find the nodes that match the labels of each bound volume that has any."""
    own = state(s)
    own.zoned_count = 0
    for row in rows(mounts(s, s.cycle.pod)):
        mount = s.tables.mounts[row]
        if mount.claim != NONE and not mount.ephemeral and s.storage.claims[mount.claim].zone:
            own.zoned[own.zoned_count].claim = mount.claim
            own.zoned[own.zoned_count].nodes = cached.selected(s, s.storage.claims[mount.claim].zone)
            own.zoned_count += 1
    return own.zoned_count > 0


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a node that does not match every one of those volumes."""
    own = state(s)
    for zoned in own.zoned[: own.zoned_count]:
        if not bitsets.has(s, zoned.nodes, node):
            return WRONG_ZONE | UNRESOLVABLE
    return 0


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the matching nodes of each volume."""
    own = state(s)
    for zoned in own.zoned[: own.zoned_count]:
        classes.depend_on(s, zoned.nodes)


@kernel
def mark_preemption_sensitive(s: State, nodes: NodeSet) -> int:
    """Mark no node: an eviction changes no volume's zone."""
    return NONE


@kernel
def nominee_traits_of_interest(s: State) -> int:
    """Return no trait: a nominee has taken no volume yet."""
    return 0


@kernel
def placement_changes_answer(s: State) -> bool:
    """Return whether the pod has volumes, since placing it can bind a claim to a volume that has a zone."""
    return mounts(s, s.cycle.pod) != 0


@kernel
def register_events(s: State) -> None:
    """Wait for no placement: a claim that gets bound can only gain a zone."""
