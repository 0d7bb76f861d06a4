"""VolumeBinding: bound volumes must reach the node; delayed claims need a volume or a provisioner there."""

from vsched_kernels import groups, labels, lists, masks, planes, probes, queue, trail
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.simd import lowest_bit, popcount
from vsched_kernels.mounts import mounts
from vsched_kernels.state import EVERY_NODE, State
from vsched_kernels.tables import NONE, rows
from vsched_kernels.verdicts import UNRESOLVABLE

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
        _find_candidates(s, i)


@inline
def _order(s: State, claim: int) -> int:
    return -1 if s.volumes.claims[claim].selected_node != NONE else s.volumes.claims[claim].size


@outline
def _find_candidates(s: State, index: int) -> None:
    """The volumes that a delayed claim could take, whatever the node."""
    volumes = s.volumes
    claim, bits = volumes.claims[volumes.delayed.probes[index].rule], volumes.candidates[index]
    bits[:] = 0
    if claim.selected_node != NONE:
        return
    if claim.reserved != NONE:
        bits[claim.reserved >> 6] = 1 << (claim.reserved & 63)
        return
    low, high = 0, len(s.tables.volumes)
    while low < high:
        middle = (low + high) >> 1
        if s.tables.volumes[middle].size < claim.size:
            low = middle + 1
        else:
            high = middle
    if low < len(s.tables.volumes):
        labels.select(volumes.index, s.tables, claim.wanted, low >> 6, len(volumes.free))
        for word in range(low >> 6, len(volumes.free)):
            bits[word] = volumes.index.stack[0, word] & volumes.free[word]
        bits[low >> 6] &= -1 << (low & 63)


@outline
def _choose(s: State, index: int, node: int) -> int:
    """The smallest candidate that reaches a node and that no earlier claim of the pod took, or NONE."""
    volumes, best = s.volumes, NONE
    postings, candidates = volumes.index.postings, volumes.candidates[index]
    for item in lists.items(volumes.node_pools, node):
        pool = postings.segments[s.tables.pools[volumes.node_pools.values[item]].tag]
        for at in range(pool.start, pool.start + pool.length, 2):
            word = postings.values[at]
            bits = postings.values[at + 1] & candidates[word]
            for earlier in range(index):
                if volumes.delayed.probes[earlier].number >> 6 == word:
                    bits &= ~(1 << (volumes.delayed.probes[earlier].number & 63))
            if bits:
                found = word << 6 | lowest_bit(bits)
                best = found if best == NONE else min(best, found)
                break
    return best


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
        delayed.probes[i].number = _choose(s, i, node)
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
            groups.depend_on(s, _reached(s, i))
    if not _compete(s):
        return
    if len(s.tables.pools) > _MOST_POOL_PLANES:
        groups.single_out(s, EVERY_NODE)
        return
    for pool in s.tables.pools:
        groups.depend_on(s, masks.selected(s, pool.affinity))


@kernel
def _compete(s: State) -> bool:
    candidates = s.volumes.candidates
    for i in range(1, s.volumes.delayed.count):
        for earlier in range(i):
            for word in range(len(s.volumes.free)):
                if candidates[i, word] & candidates[earlier, word]:
                    return True
    return False


@outline
def _reached(s: State, index: int) -> int:
    """A scratch plane of the nodes that some candidate of a delayed claim reaches."""
    volumes, plane = s.volumes, planes.scratch(s)
    candidates, postings, count = volumes.candidates[index], volumes.index.postings, 0
    planes.clear(s, plane)
    for word in range(len(candidates)):
        count += popcount(candidates[word])
    if count < len(s.tables.pools):
        volume = planes.next_bit(candidates, 0)
        while volume != NONE:
            _add_pool(s, s.tables.volumes[volume].pool, plane)
            volume = planes.next_bit(candidates, volume + 1)
        return plane
    for pool in range(len(s.tables.pools)):
        segment = postings.segments[s.tables.pools[pool].tag]
        # From the end, since the largest volumes are the last to be taken.
        for at in range(segment.start + segment.length - 2, segment.start - 2, -2):
            if postings.values[at + 1] & candidates[postings.values[at]]:
                _add_pool(s, pool, plane)
                break
    return plane


@inline
def _add_pool(s: State, pool: int, plane: int) -> None:
    segment, values = s.volumes.pool_nodes.segments[pool], s.volumes.pool_nodes.values
    for at in range(segment.start, segment.start + segment.length, 2):
        s.planes[plane, values[at]] |= values[at + 1]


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
        volumes.free[probe.number >> 6] &= ~(1 << (probe.number & 63))


@kernel
def unbind(s: State, index: int) -> None:
    claim, original = s.volumes.claims[index], s.tables.claims[index]
    s.volumes.free[claim.volume >> 6] |= 1 << (claim.volume & 63)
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
