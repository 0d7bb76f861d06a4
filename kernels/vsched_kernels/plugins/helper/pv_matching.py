"""The static volumes that a pod's delayed claims could take, and the nodes that those reach.

A claim is named by its index in `Volumes.delayed`.
"""

from vsched_kernels.columns import label_index as labels
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import lowest_bit, popcount
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import cached as masks
from vsched_kernels.state import State

_FEW = 8


@outline
def find(s: State, index: int) -> None:
    """The volumes that a delayed claim could take, whatever the node."""
    volumes = s.volumes
    claim, bits = volumes.claims[volumes.delayed.probes[index].rule], volumes.candidates[index]
    bits[:] = 0
    if claim.selected_node != NONE:
        return
    if claim.reserved != NONE:
        bits[claim.reserved >> 6] = 1 << (claim.reserved & 63)
        return
    low = _smallest_fitting(s, claim.size)
    if low < len(s.tables.volumes):
        labels.select(volumes.index, s.tables, claim.wanted, low >> 6, len(volumes.free))
        for word in range(low >> 6, len(volumes.free)):
            bits[word] = volumes.index.stack[0, word] & volumes.free[word]
        bits[low >> 6] &= -1 << (low & 63)


@outline
def choose(s: State, index: int, node: int) -> int:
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
def compete(s: State) -> bool:
    """Whether two of the claims have a candidate in common."""
    candidates = s.volumes.candidates
    for i in range(1, s.volumes.delayed.count):
        for earlier in range(i):
            for word in range(len(s.volumes.free)):
                if candidates[i, word] & candidates[earlier, word]:
                    return True
    return False


@outline
def reached(s: State, index: int) -> int:
    """The plane of the nodes that some candidate of a delayed claim reaches."""
    volumes, candidates, count = s.volumes, s.volumes.candidates[index], 0
    claim = volumes.claims[volumes.delayed.probes[index].rule]
    for word in range(len(candidates)):
        count += popcount(candidates[word])
    if count <= _FEW:
        plane, volume = planes.scratch(s), planes.next_bit(candidates, 0)
        planes.clear(s, plane)
        while volume != NONE:
            _add_pool(s, s.tables.volumes[volume].pool, plane)
            volume = planes.next_bit(candidates, volume + 1)
        return plane
    # Claims that want the same share a plane, which catches up on the volumes taken or freed since.
    plane = masks.lookup(s, masks.REACHED, claim.wanted, _smallest_fitting(s, claim.size))
    slot = plane - s.masks.first_plane
    behind = volumes.clock - s.masks.clocks[slot]
    if not s.masks.cache.hit or behind > min(len(volumes.journal), len(s.tables.pools) // _FEW):
        planes.clear(s, plane)
        for pool in range(len(s.tables.pools)):
            if _in_pool(s, pool, index):
                _add_pool(s, pool, plane)
    else:
        for clock in range(volumes.clock - behind, volumes.clock):
            _revisit(s, volumes.journal[clock % len(volumes.journal)], index, plane)
    s.masks.clocks[slot] = volumes.clock
    return plane


@inline
def flip(s: State, volume: int) -> None:
    """Take a free volume, or free a taken one."""
    volumes = s.volumes
    volumes.free[volume >> 6] ^= 1 << (volume & 63)
    volumes.journal[volumes.clock % len(volumes.journal)] = s.tables.volumes[volume].pool
    volumes.clock += 1


@outline
def _smallest_fitting(s: State, size: int) -> int:
    low, high = 0, len(s.tables.volumes)
    while low < high:
        middle = (low + high) >> 1
        if s.tables.volumes[middle].size < size:
            low = middle + 1
        else:
            high = middle
    return low


@outline
def _in_pool(s: State, pool: int, index: int) -> bool:
    postings, candidates = s.volumes.index.postings, s.volumes.candidates[index]
    segment = postings.segments[s.tables.pools[pool].tag]
    # From the end, since the largest volumes are the last to be taken.
    for at in range(segment.start + segment.length - 2, segment.start - 2, -2):
        if postings.values[at + 1] & candidates[postings.values[at]]:
            return True
    return False


@kernel
def _revisit(s: State, pool: int, index: int, plane: int) -> None:
    if _in_pool(s, pool, index):
        _add_pool(s, pool, plane)
        return
    segment, values, pools = (
        s.volumes.pool_nodes.segments[pool],
        s.volumes.pool_nodes.values,
        s.volumes.node_pools,
    )
    for at in range(segment.start, segment.start + segment.length, 2):
        bits = values[at + 1] & s.planes[plane, values[at]]
        while bits:
            node, found = values[at] << 6 | lowest_bit(bits), False
            bits &= bits - 1
            for item in lists.items(pools, node):
                found = found or _in_pool(s, pools.values[item], index)
            if not found:
                planes.discard(s, plane, node)


@inline
def _add_pool(s: State, pool: int, plane: int) -> None:
    segment, values = s.volumes.pool_nodes.segments[pool], s.volumes.pool_nodes.values
    for at in range(segment.start, segment.start + segment.length, 2):
        s.planes[plane, values[at]] |= values[at + 1]
