"""VolumeBinding: bound volumes must reach the node; delayed claims need a volume or a provisioner there."""

from vsched_kernels import queue
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import lowest_bit
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import cached as masks
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins.helper import pv_matching as candidates
from vsched_kernels.plugins.helper import terms as probes
from vsched_kernels.plugins.helper.pod_volumes import mounts
from vsched_kernels.state import EVERY_NODE, State
from vsched_kernels.state import undo_log as trail
from vsched_kernels.state.filter_status import UNRESOLVABLE

NODE_CONFLICT, BIND_CONFLICT, NOT_ENOUGH_SPACE, VOLUME_MISSING = 1, 2, 4, 8

# With more pools than this, claims that compete for volumes are matched node by node.
_MOST_POOL_PLANES = 24


@kernel
def prefilter(s: State) -> int:
    volumes = s.tables.pods[s.cycle.pod].volumes
    return NONE if volumes == NONE else s.tables.pod_volumes[volumes].binding_rejection


@kernel
def prepare_filter(s: State) -> bool:
    if not mounts(s, s.cycle.pod):
        return False
    _prepare_claims(s)
    return True


@outline
def _prepare_claims(s: State) -> None:
    """Delayed claims are listed with those being provisioned first, then by size."""
    volumes, delayed = s.volumes, s.volumes.delayed
    probes.reset(s.bound_claims)
    probes.reset(delayed)
    for row in rows(mounts(s, s.cycle.pod)):
        index = s.tables.mounts[row].claim
        if index == NONE:
            continue
        claim = volumes.claims[index]
        if not claim.delayed:
            probes.add(s.bound_claims, index, masks.selected(s, claim.affinity), 0)
            continue
        at = probes.add(delayed, index, NONE, NONE)
        while at and _order(s, delayed.probes[at - 1].rule) > _order(s, index):
            delayed.probes[at].rule = delayed.probes[at - 1].rule
            at -= 1
        delayed.probes[at].rule = index
    for i in range(delayed.count):
        candidates.find(s, i)


@inline
def _order(s: State, claim: int) -> int:
    return -1 if s.volumes.claims[claim].selected_node != NONE else s.volumes.claims[claim].size


@kernel
def filter_node(s: State, node: int) -> int:
    verdict = 0
    for probe in s.bound_claims.probes[: s.bound_claims.count]:
        if s.volumes.claims[probe.rule].volume_missing:
            verdict = VOLUME_MISSING
            break
        if not planes.has(s, probe.plane, node):
            verdict = NODE_CONFLICT
            break
    verdict |= _match_delayed(s, node)
    return verdict | UNRESOLVABLE if verdict else 0


@outline
def _match_delayed(s: State, node: int) -> int:
    """Set each delayed claim's number to its volume on this node, or to NONE if it is to be provisioned."""
    volumes, delayed = s.volumes, s.volumes.delayed
    for i in range(delayed.count):
        selected = volumes.claims[delayed.probes[i].rule].selected_node
        if selected != NONE and selected != s.tables.nodes[s.nodes.row[node]].name:
            return BIND_CONFLICT
        delayed.probes[i].number = candidates.choose(s, i, node)
    for probe in delayed.probes[: delayed.count]:
        claim = volumes.claims[probe.rule]
        if probe.number != NONE:
            continue
        if not planes.has(s, masks.selected(s, claim.provision), node):
            return BIND_CONFLICT
        if claim.capacity_class != NONE and volumes.capacity[claim.capacity_class, node] < claim.size:
            return NOT_ENOUGH_SPACE
    return 0


@kernel
def declare_filter(s: State) -> None:
    volumes, delayed = s.volumes, s.volumes.delayed
    probes.depend_on_planes(s, s.bound_claims)
    for i in range(delayed.count):
        claim = volumes.claims[delayed.probes[i].rule]
        groups.depend_on(s, masks.selected(s, claim.provision))
        if claim.capacity_class != NONE:
            groups.depend_on(s, planes.below(s, volumes.capacity[claim.capacity_class], claim.size))
        if claim.selected_node != NONE:
            groups.depend_on(s, masks.tagged(s, claim.selected_node))
        else:
            groups.depend_on(s, candidates.reached(s, i))
    if not candidates.compete(s):
        return
    if len(s.tables.pools) > _MOST_POOL_PLANES:
        groups.single_out(s, EVERY_NODE)
        return
    for pool in s.tables.pools:
        groups.depend_on(s, masks.selected(s, pool.affinity))


@kernel
def reacts(s: State) -> bool:
    return mounts(s, s.cycle.pod) != 0


@kernel
def watch(s: State) -> None:
    for row in rows(mounts(s, s.cycle.pod)):
        claim = s.tables.mounts[row].claim
        if claim != NONE and s.volumes.claims[claim].delayed:
            queue.wait_for(s, s.volumes.claims[claim].users)


@kernel
def reserve(s: State, node: int) -> None:
    volumes = s.volumes
    _match_delayed(s, node)
    for probe in volumes.delayed.probes[: volumes.delayed.count]:
        claim = volumes.claims[probe.rule]
        if probe.number == NONE:
            trail.note(s, trail.CLAIM_PINNED, probe.rule, claim.selected_node)
            claim.selected_node = s.tables.nodes[s.nodes.row[node]].name
            continue
        trail.note(s, trail.CLAIM_BOUND, probe.rule, 0)
        volume = s.tables.volumes[probe.number]
        claim.delayed, claim.volume, claim.attachment = False, probe.number, volume.attachment
        claim.affinity, claim.zone = s.tables.pools[volume.pool].affinity, volume.zone
        candidates.flip(s, probe.number)


@kernel
def undo(s: State, kind: int, index: int, selected_node: int) -> None:
    claim, original = s.volumes.claims[index], s.tables.claims[index]
    if kind == trail.CLAIM_PINNED:
        claim.selected_node = selected_node
        return
    candidates.flip(s, claim.volume)
    claim.delayed, claim.volume, claim.attachment = True, NONE, original.attachment
    claim.affinity, claim.zone = original.affinity, original.zone


@kernel
def refresh(s: State) -> bool:
    """Work out which nodes each pool and each storage capacity reaches. False if it lacks room."""
    volumes = s.volumes
    for node in range(s.nodes.end):
        lists.truncate(volumes.node_pools, node, 0)
    for pool in range(len(s.tables.pools)):
        lists.truncate(volumes.pool_nodes, pool, 0)
        if not lists.has_room(volumes.node_pools, s.nodes.end) or not lists.has_room(
            volumes.pool_nodes, 2 * s.nodes.end
        ):
            return False
        s.cycle.serial += 1
        plane = masks.selected(s, s.tables.pools[pool].affinity)
        for word in range(planes.blocks(s)):
            bits = s.planes[plane, word]
            if bits:
                lists.append(volumes.pool_nodes, pool, word)
                lists.append(volumes.pool_nodes, pool, bits)
            while bits:
                lists.append(volumes.node_pools, word << 6 | lowest_bit(bits), pool)
                bits &= bits - 1
    for kind in range(len(volumes.capacity)):
        volumes.capacity[kind][:] = NONE
    for capacity in s.tables.capacities:
        s.cycle.serial += 1
        plane, limits = masks.selected(s, capacity.topology), volumes.capacity[capacity.capacity_class]
        node = planes.first(s, plane)
        while node != NONE:
            limits[node] = max(limits[node], capacity.limit)
            node = planes.after(s, plane, node)
    return True
