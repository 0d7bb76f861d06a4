"""NodeVolumeLimits: a node attaches only so many volumes of each CSI driver, and may need the driver."""

from vsched_kernels import queue
from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import LARGEST, NONE, find_amount, rows, size
from vsched_kernels.compiler import Column, Grid, Id, Record, Struct, inline, kernel, outline
from vsched_kernels.nodesets import bitsets, cached, classes, scratch
from vsched_kernels.plugins.helper.pod_volumes import mounts
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.podcounts import pod_selectors
from vsched_kernels.state import ALL_NODES, NodeSet, State, nominee_traits
from vsched_kernels.state.filter_status import FilterStatus

# The reasons. A missing driver's number follows, at DRIVER_SHIFT.
TOO_MANY_VOLUMES, DRIVER_MISSING = 1, 2
DRIVER_SHIFT = 2
# Nearly every pod has no more volumes than this.
_FEW_VOLUMES = 4


class WantedVolume(Record):
    """A distinct volume that the cycle's pod needs attached."""

    attachment: Id  # a row of `Tables.attachments`
    driver: Id
    users: Id  # the pod selector of the pods that mount its claim, or NONE for an inline volume
    hosts: Id  # a node set: those that have its driver, if that must be installed, or else all


class VolumeLimitsState(Struct):
    """How many more volumes each node can attach, and those that the cycle's pod needs."""

    headroom: Grid[int]  # by driver and node: its limit less what is attached, or LARGEST without a limit
    sharing: Column[int]  # a bitset: the nodes with a limit where a volume is mounted more than once
    wanted: Column[WantedVolume]
    wanted_count: int
    # The results of `_count_attached`, for one node.
    attached: Column[int]  # by driver: how many distinct volumes are attached
    last_seen: Column[int]  # by attachment: equal to `stamp` if one of the node's pods uses it
    any_shared: int  # whether a volume came up more than once
    stamp: int  # rises with each count, so that `last_seen` need not be cleared


state = plugin_state(__name__, VolumeLimitsState)


@inline
def _attachment_of(s: State, mount_row: int) -> int:
    """Return the row of `Tables.attachments` for a mount, or NONE if no CSI driver counts its volume."""
    mount = s.tables.mounts[mount_row]
    return mount.attachment if mount.claim == NONE else s.storage.claims[mount.claim].attachment


@inline
def _counts_on(s: State, attachment: int, node: int) -> bool:
    """Return whether a volume counts against a node's limit. An in-tree one needs a CSINode to."""
    return not s.tables.attachments[attachment].in_tree or s.tables.nodes[s.nodes.row[node]].has_csi_node


@outline
def _count_volumes_of(s: State, pod: int, node: int) -> None:
    """Add to `attached` those of a pod's volumes that this count has not seen yet."""
    own = state(s)
    for row in rows(mounts(s, pod)):
        attachment = _attachment_of(s, row)
        if attachment == NONE or not _counts_on(s, attachment, node):
            continue
        if own.last_seen[attachment] == own.stamp:
            own.any_shared = True
        else:
            own.last_seen[attachment] = own.stamp
            own.attached[s.tables.attachments[attachment].driver] += 1


@outline
def _count_attached(s: State, node: int) -> None:
    """Count a node's distinct volumes by driver: those of its pods, and of its VolumeAttachments.

    The pods count where a dry run has them, so the plugin needs no `dry_run_pod`.
    """
    own = state(s)
    own.stamp += 1
    own.attached[:] = 0
    own.any_shared = False
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        if not s.placements[pod].moved_by_dry_run:
            _count_volumes_of(s, pod, node)
        pod = s.placements[pod].next
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        if s.placements[pod].moved_by_dry_run:
            _count_volumes_of(s, pod, node)
        pod = s.placements[pod].next_nominee
    for row in rows(s.tables.nodes[s.nodes.row[node]].attachments):
        attachment = s.tables.ids[row]
        if own.last_seen[attachment] != own.stamp:
            own.attached[s.tables.attachments[attachment].driver] += 1


@outline
def _measure_headroom(s: State, node: int) -> None:
    """Work out anew how many more volumes of each driver a node can attach."""
    own = state(s)
    limits = s.tables.nodes[s.nodes.row[node]].volume_limits
    for driver in range(len(own.headroom)):
        own.headroom[driver, node] = LARGEST
    bits.discard(own.sharing, node)
    if limits:
        _count_attached(s, node)
        if own.any_shared:
            bits.add(own.sharing, node)
    for row in rows(limits):
        limit = s.tables.amounts[row]
        own.headroom[limit.resource, node] = limit.amount - own.attached[limit.resource]


@kernel
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Measure the node's headroom again, if the pod has volumes."""
    if mounts(s, pod):
        _measure_headroom(s, node)


@kernel
def node_changed(s: State, node: int) -> None:
    """Measure the node's headroom against its new limits."""
    if s.nodes.row[node] != NONE:
        _measure_headroom(s, node)


@kernel
def prepare_filter(s: State) -> bool:
    """List the distinct volumes that the pod needs attached."""
    own = state(s)
    own.wanted_count = 0
    for row in rows(mounts(s, s.cycle.pod)):
        attachment = _attachment_of(s, row)
        is_new = attachment != NONE
        for earlier in own.wanted[: own.wanted_count]:
            is_new &= earlier.attachment != attachment
        if is_new:
            claim = s.tables.mounts[row].claim
            wanted = own.wanted[own.wanted_count]
            wanted.attachment = attachment
            wanted.driver = s.tables.attachments[attachment].driver
            wanted.users = NONE if claim == NONE else s.storage.claims[claim].users
            wanted.hosts = cached.selected(s, s.tables.attachments[attachment].hosts)
            own.wanted_count += 1
    return own.wanted_count > 0


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a node that lacks a driver, or on which the pod's new volumes would take one past its limit."""
    own = state(s)
    for wanted in own.wanted[: own.wanted_count]:
        if not bitsets.has(s, wanted.hosts, node):
            return DRIVER_MISSING | wanted.driver << DRIVER_SHIFT
    limits = s.tables.nodes[s.nodes.row[node]].volume_limits
    if not limits:
        return 0
    _count_attached(s, node)
    for wanted in own.wanted[: own.wanted_count]:
        limit = find_amount(s.tables, limits, wanted.driver)
        is_new = own.last_seen[wanted.attachment] != own.stamp
        if limit != NONE and is_new and _counts_on(s, wanted.attachment, node):
            own.attached[wanted.driver] += 1
            if own.attached[wanted.driver] > s.tables.amounts[limit].amount:
                return TOO_MANY_VOLUMES
    return 0


@outline
def _full_nodes(s: State) -> NodeSet:
    """Return a temporary set of the nodes that would fail if none of the pod's volumes were there yet."""
    own = state(s)
    full = scratch.empty(s)
    mark = scratch.mark(s)
    for wanted in own.wanted[: own.wanted_count]:
        of_driver = 0
        for other in own.wanted[: own.wanted_count]:
            of_driver += other.driver == wanted.driver
        bitsets.add_all(s, full, scratch.nodes_below(s, own.headroom[wanted.driver], of_driver))
        scratch.release(s, mark)
    return full


@inline
def _may_be_free(s: State, wanted: WantedVolume) -> bool:
    """Return whether a volume might not count against a node's limit, even where its claim has no user."""
    attachment = s.tables.attachments[wanted.attachment]
    return attachment.shared or (attachment.in_tree and s.features.reads_allocatable_volume_limits != 0)


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the nodes with each driver, and the full nodes.

    A full node is a singleton if it may have a volume of the pod's already, or may not count one.
    """
    own = state(s)
    full = _full_nodes(s)
    classes.depend_on(s, full)
    may_have_volume = scratch.empty(s)
    for wanted in own.wanted[: own.wanted_count]:
        classes.depend_on(s, wanted.hosts)
        if _may_be_free(s, wanted):
            bitsets.copy(s, may_have_volume, full)
        else:
            pod_selectors.add_hosts(s, wanted.users, may_have_volume)
    bitsets.intersect(s, may_have_volume, full)
    classes.add_singletons(s, may_have_volume)


@kernel
def mark_preemption_sensitive(s: State, nodes: NodeSet) -> int:
    """Mark the full nodes, and those that lack a driver. The others pass whichever pods stay."""
    own = state(s)
    bitsets.add_all(s, nodes, _full_nodes(s))
    for wanted in own.wanted[: own.wanted_count]:
        if wanted.hosts != ALL_NODES:
            mark = scratch.mark(s)
            lacking = scratch.copy_of(s, ALL_NODES)
            bitsets.subtract(s, lacking, wanted.hosts)
            bitsets.add_all(s, nodes, lacking)
            scratch.release(s, mark)
    return NONE


@kernel
def limit_as_resource(s: State, marked: NodeSet) -> tuple[int, int]:
    """Return the driver and the number of the pod's volumes, if they have one driver and count on any node.

    A node stays marked if it lacks the driver, or if its pods share a volume, which only the last frees.
    """
    own = state(s)
    driver = own.wanted[0].driver
    for wanted in own.wanted[: own.wanted_count]:
        if wanted.driver != driver or _may_be_free(s, wanted) or pod_selectors.placed_count(s, wanted.users):
            return NONE, 0
    for block in range(bitsets.block_count(s)):
        adding_up = ~own.sharing[block]
        for wanted in own.wanted[: own.wanted_count]:
            adding_up &= s.node_sets[wanted.hosts, block]
        s.node_sets[marked, block] &= ~adding_up
    return driver, own.wanted_count


@kernel
def left_of_limit(s: State, limit: int, node: int) -> int:
    """Return a node's headroom for a driver."""
    return state(s).headroom[limit, node]


@kernel
def freed_of_limit(s: State, limit: int, pod: int, node: int) -> int:
    """Count a pod's volumes of a driver. One with a VolumeAttachment stays attached without the pod."""
    freed = 0
    for row in rows(mounts(s, pod)):
        attachment = _attachment_of(s, row)
        if attachment != NONE and s.tables.attachments[attachment].driver == limit:
            is_freed = _counts_on(s, attachment, node)
            for attached in rows(s.tables.nodes[s.nodes.row[node]].attachments):
                is_freed &= s.tables.ids[attached] != attachment
            freed += is_freed
    return freed


@kernel
def nominee_traits_of_interest(s: State) -> int:
    """Return the trait of nominees with volumes, or for a pod with few, of those that near a node's limit."""
    has_few = state(s).wanted_count <= _FEW_VOLUMES
    return nominee_traits.NEARS_VOLUME_LIMIT if has_few else nominee_traits.HAS_VOLUMES


@kernel
def describe_nominee(s: State, pod: int, node: int) -> None:
    """Note whether the volumes of all a node's nominees could leave it too little headroom for a few more."""
    if not mounts(s, pod):
        return
    needed = _FEW_VOLUMES
    nominee = s.nodes.first_nominee[node]
    while nominee != NONE:
        needed += size(mounts(s, nominee))
        nominee = s.placements[nominee].next_nominee
    for driver in range(len(state(s).headroom)):
        if state(s).headroom[driver, node] < needed:
            nominee_traits.add(s, node, nominee_traits.NEARS_VOLUME_LIMIT)


@kernel
def placement_changes_answer(s: State) -> bool:
    """Return whether the pod has volumes."""
    return mounts(s, s.cycle.pod) != 0


@kernel
def register_events(s: State) -> None:
    """Wait for a pod that brings one of these volumes to a node, where it then needs no new attachment."""
    for row in rows(mounts(s, s.cycle.pod)):
        attachment = _attachment_of(s, row)
        claim = s.tables.mounts[row].claim
        if attachment != NONE and s.tables.attachments[attachment].shared:
            queue.retry_every_round(s)
        elif claim != NONE:
            queue.retry_on_placement(s, s.storage.claims[claim].users)
