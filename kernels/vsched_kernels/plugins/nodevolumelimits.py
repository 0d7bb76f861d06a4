"""NodeVolumeLimits: a node attaches only so many volumes of each CSI driver."""

from vsched_kernels import queue
from vsched_kernels.columns.tables import LARGEST, NONE, find_amount, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins.helper import terms as probes
from vsched_kernels.plugins.helper.pod_volumes import mounts
from vsched_kernels.podcounts import pod_selectors as counters
from vsched_kernels.state import State


@inline
def _attachment(s: State, row: int) -> int:
    mount = s.tables.mounts[row]
    return mount.attachment if mount.claim == NONE else s.volumes.claims[mount.claim].attachment


@outline
def _attach(s: State, pod: int) -> None:
    volumes = s.volumes
    for row in rows(mounts(s, pod)):
        attachment = _attachment(s, row)
        if attachment != NONE and volumes.seen[attachment] != volumes.seen_stamp:
            volumes.seen[attachment] = volumes.seen_stamp
            volumes.attached[s.tables.attachments[attachment].driver] += 1


@outline
def _count_attached(s: State, node: int) -> None:
    """Fill `attached` with a node's distinct volumes, and stamp those that its pods use."""
    volumes = s.volumes
    volumes.seen_stamp += 1
    volumes.attached[:] = 0
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        if not s.placements[pod].supposed:
            _attach(s, pod)
        pod = s.placements[pod].next
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        if s.placements[pod].supposed:
            _attach(s, pod)
        pod = s.placements[pod].next_nominee
    for row in rows(s.tables.nodes[s.nodes.row[node]].attachments):
        if volumes.seen[s.tables.ids[row]] != volumes.seen_stamp:
            volumes.attached[s.tables.attachments[s.tables.ids[row]].driver] += 1


@outline
def measure_headroom(s: State, node: int) -> None:
    limits = s.tables.nodes[s.nodes.row[node]].volume_limits
    for driver in range(len(s.volumes.headroom)):
        s.volumes.headroom[driver, node] = LARGEST
    if limits:
        _count_attached(s, node)
    for row in rows(limits):
        limit = s.tables.amounts[row]
        s.volumes.headroom[limit.resource, node] = limit.amount - s.volumes.attached[limit.resource]


@kernel
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    if mounts(s, pod):
        measure_headroom(s, node)


@kernel
def prepare_filter(s: State) -> bool:
    """A probe for each distinct volume, whose number is its driver."""
    own = s.volume_limits
    probes.reset(own)
    for row in rows(mounts(s, s.cycle.pod)):
        attachment = _attachment(s, row)
        for probe in own.probes[: own.count]:
            if probe.rule == attachment:
                attachment = NONE
        if attachment != NONE:
            claim = s.tables.mounts[row].claim
            index = probes.add(own, attachment, NONE, s.tables.attachments[attachment].driver)
            own.probes[index].counter = NONE if claim == NONE else s.volumes.claims[claim].users
    return own.count > 0


@kernel
def filter_node(s: State, node: int) -> int:
    volumes, own = s.volumes, s.volume_limits
    limits = s.tables.nodes[s.nodes.row[node]].volume_limits
    if not limits:
        return 0
    _count_attached(s, node)
    for probe in own.probes[: own.count]:
        limit = find_amount(s.tables, limits, probe.number)
        if limit != NONE and volumes.seen[probe.rule] != volumes.seen_stamp:
            volumes.attached[probe.number] += 1
            if volumes.attached[probe.number] > s.tables.amounts[limit].amount:
                return 1
    return 0


@outline
def _full_nodes(s: State) -> int:
    """A scratch plane of the nodes that would fail if none of the pod's volumes were there already."""
    own, full = s.volume_limits, planes.scratch(s)
    planes.clear(s, full)
    for probe in own.probes[: own.count]:
        wanted = 0
        for other in own.probes[: own.count]:
            wanted += other.number == probe.number
        planes.merge(s, full, planes.below(s, s.volumes.headroom[probe.number], wanted))
        s.cycle.next_plane -= 1
    return full


@kernel
def declare_filter(s: State) -> None:
    full, sharing = _full_nodes(s), planes.scratch(s)
    groups.depend_on(s, full)
    planes.clear(s, sharing)
    for probe in s.volume_limits.probes[: s.volume_limits.count]:
        if s.tables.attachments[probe.rule].shared:
            planes.copy(s, sharing, full)
        else:
            counters.add_hosts(s, probe.counter, sharing)
    planes.keep(s, sharing, full)
    groups.single_out(s, sharing)


@kernel
def involve(s: State, plane: int) -> None:
    planes.merge(s, plane, _full_nodes(s))


@kernel
def reacts(s: State) -> bool:
    return mounts(s, s.cycle.pod) != 0


@kernel
def watch(s: State) -> None:
    # Another pod may bring one of these volumes to a full node, where it then takes no new attachment.
    for row in rows(mounts(s, s.cycle.pod)):
        attachment, claim = _attachment(s, row), s.tables.mounts[row].claim
        if attachment != NONE and s.tables.attachments[attachment].shared:
            queue.stay_awake(s)
        elif claim != NONE:
            queue.wait_for(s, s.volumes.claims[claim].users)
