"""Matches a pod's delayed claims to free PersistentVolumes, for VolumeBinding.

A claim is named by its index in `PvMatching.delayed`. Volumes are sorted by size, so the lowest bit of a
bitset of volumes is the smallest. A pool is the volumes with one node affinity, so that reach is worked out
for each pool and not for each volume.
"""

from vsched_kernels.columns import bits, label_index, lists
from vsched_kernels.columns.label_index import LabelIndex
from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Column, Grid, Id, Record, Struct, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import lowest_bit, popcount
from vsched_kernels.nodesets import bitsets, cached, scratch
from vsched_kernels.plugins.registry import number
from vsched_kernels.state import NodeSet, State

_PLUGIN = number("volumebinding")
# With at most this many matching volumes, walking them is quicker than keeping a cached set.
_FEW_VOLUMES = 8
# Catching up on one change costs about as much as looking at this many pools afresh.
_POOLS_PER_CHANGE = 8


class DelayedClaim(Record):
    """A claim of the cycle's pod that waits for the scheduler to choose a node."""

    claim: Id  # a row of `Storage.claims`
    volume: Id  # the one that it would take on the node last matched, or NONE if one must be provisioned


class PvMatching(Struct):
    """Where the volumes are, and which of them the cycle's pod could take."""

    volume_index: LabelIndex  # which volumes have each tag
    indexed_volumes: int  # how many rows of `Tables.volumes` are in it
    nodes_by_pool: Lists  # by pool: the nodes that reach it, as pairs of a word's position and that word
    pools_by_node: Lists  # by node: the pools that it reaches
    delayed: Column[DelayedClaim]  # in the order in which they choose
    delayed_count: int
    matching: Grid[int]  # by delayed claim: a bitset of the free volumes that suit it, wherever they are


@kernel
def refresh(s: State, own: PvMatching) -> bool:
    """Index the new volumes, and work out which nodes reach each pool. Return False if the lists are full."""
    for volume in range(own.indexed_volumes, len(s.tables.volumes)):
        label_index.post_all(own.volume_index, s.tables, s.tables.volumes[volume].tags, volume, True)
        bits.add(s.storage.free_volumes, volume)
    own.indexed_volumes = len(s.tables.volumes)
    for node in range(s.nodes.end):
        lists.truncate(own.pools_by_node, node, 0)
    for pool in range(len(s.tables.pools)):
        lists.truncate(own.nodes_by_pool, pool, 0)
        if not lists.can_append(own.pools_by_node, s.nodes.end):
            return False
        if not lists.can_append(own.nodes_by_pool, 2 * s.nodes.end):
            return False
        # A new cycle number lets the cache reuse the slot of the previous pool.
        s.cycle.number += 1
        nodes = cached.selected(s, s.tables.pools[pool].affinity)
        for block in range(bitsets.block_count(s)):
            word = s.node_sets[nodes, block]
            if word:
                lists.append(own.nodes_by_pool, pool, block)
                lists.append(own.nodes_by_pool, pool, word)
            while word:
                lists.append(own.pools_by_node, block << 6 | lowest_bit(word), pool)
                word &= word - 1
    return True


@outline
def find_matching(s: State, own: PvMatching, index: int) -> None:
    """Fill a delayed claim's row of `matching` with the free volumes that suit it, whatever the node."""
    claim = s.storage.claims[own.delayed[index].claim]
    matching = own.matching[index]
    free = s.storage.free_volumes
    matching[:] = 0
    if claim.selected_node != NONE:
        return
    if claim.reserved != NONE:
        bits.add(matching, claim.reserved)
        return
    smallest = smallest_of_size(s, claim.size)
    if smallest < len(s.tables.volumes):
        label_index.select(own.volume_index, s.tables, claim.wanted, smallest >> 6, len(free))
        for word in range(smallest >> 6, len(free)):
            matching[word] = own.volume_index.stack[0, word] & free[word]
        matching[smallest >> 6] &= -1 << (smallest & 63)


@outline
def choose(s: State, own: PvMatching, index: int, node: int) -> int:
    """Return the smallest volume for a claim that a node reaches, or NONE.

    The volumes that the pod's earlier claims have chosen on this node are left out.
    """
    postings = own.volume_index.postings
    matching = own.matching[index]
    best = NONE
    for item in lists.positions(own.pools_by_node, node):
        pool = postings.segments[s.tables.pools[own.pools_by_node.values[item]].tag]
        for at in range(pool.start, pool.start + pool.length, 2):
            word = postings.values[at]
            volumes = postings.values[at + 1] & matching[word]
            for earlier in range(index):
                if own.delayed[earlier].volume >> 6 == word:
                    volumes &= ~(1 << (own.delayed[earlier].volume & 63))
            if volumes:
                smallest = word << 6 | lowest_bit(volumes)
                best = smallest if best == NONE else min(best, smallest)
                break
    return best


@kernel
def claims_compete(s: State, own: PvMatching) -> bool:
    """Return whether some volume suits two of the pod's delayed claims."""
    for index in range(1, own.delayed_count):
        for earlier in range(index):
            for word in range(len(s.storage.free_volumes)):
                if own.matching[index, word] & own.matching[earlier, word]:
                    return True
    return False


@outline
def nodes_with_match(s: State, own: PvMatching, index: int) -> NodeSet:
    """Return the set of the nodes that reach at least one volume that suits a delayed claim."""
    matching = own.matching[index]
    count = 0
    for word in range(len(matching)):
        count += popcount(matching[word])
    if count <= _FEW_VOLUMES:
        nodes = scratch.empty(s)
        volume = bits.first_from(matching, 0)
        while volume != NONE:
            _add_nodes_of_pool(s, own, s.tables.volumes[volume].pool, nodes)
            volume = bits.first_from(matching, volume + 1)
        return nodes
    # Claims with one selector and one smallest volume match the same volumes, so they share a cached set.
    # That set can change only in the pools where a volume was taken or freed, so just those are redone.
    storage = s.storage
    claim = storage.claims[own.delayed[index].claim]
    nodes = cached.lookup(s, _PLUGIN, 0, claim.wanted, smallest_of_size(s, claim.size))
    since = cached.generation(s, nodes)
    worth_catching_up = min(len(storage.changed_pools), len(s.tables.pools) // _POOLS_PER_CHANGE)
    if cached.was_hit(s) and storage.generation - since <= worth_catching_up:
        for generation in range(since, storage.generation):
            _redo_pool(s, own, storage.changed_pools[generation % len(storage.changed_pools)], index, nodes)
    else:
        bitsets.clear(s, nodes)
        for pool in range(len(s.tables.pools)):
            if _pool_has_match(s, own, pool, index):
                _add_nodes_of_pool(s, own, pool, nodes)
    cached.set_generation(s, nodes, storage.generation)
    return nodes


@inline
def flip_free(s: State, volume: int) -> None:
    """Take a free volume, or free a taken one, and record that its pool has changed."""
    storage = s.storage
    bits.flip(storage.free_volumes, volume)
    storage.changed_pools[storage.generation % len(storage.changed_pools)] = s.tables.volumes[volume].pool
    storage.generation += 1


@outline
def smallest_of_size(s: State, size: int) -> int:
    """Return the first row of `Tables.volumes` with at least this size, or the length of that table."""
    low, high = 0, len(s.tables.volumes)
    while low < high:
        middle = (low + high) >> 1
        if s.tables.volumes[middle].size < size:
            low = middle + 1
        else:
            high = middle
    return low


@outline
def _pool_has_match(s: State, own: PvMatching, pool: int, index: int) -> bool:
    """Return whether a pool has a volume that suits a delayed claim."""
    postings = own.volume_index.postings
    matching = own.matching[index]
    segment = postings.segments[s.tables.pools[pool].tag]
    # The pool's volumes are pairs of a word's position and that word. They are read from the end, since the
    # largest volumes are the last to be taken.
    for at in range(segment.start + segment.length - 2, segment.start - 2, -2):
        if postings.values[at + 1] & matching[postings.values[at]]:
            return True
    return False


@kernel
def _redo_pool(s: State, own: PvMatching, pool: int, index: int, nodes: NodeSet) -> None:
    """Bring the result of `nodes_with_match` up to date for the nodes of one pool."""
    if _pool_has_match(s, own, pool, index):
        _add_nodes_of_pool(s, own, pool, nodes)
        return
    segment = own.nodes_by_pool.segments[pool]
    pairs = own.nodes_by_pool.values
    for at in range(segment.start, segment.start + segment.length, 2):
        word = pairs[at + 1] & s.node_sets[nodes, pairs[at]]
        while word:
            node = pairs[at] << 6 | lowest_bit(word)
            word &= word - 1
            # The node stays if another of its pools has a match.
            found = False
            for item in lists.positions(own.pools_by_node, node):
                found = found or _pool_has_match(s, own, own.pools_by_node.values[item], index)
            if not found:
                bitsets.discard(s, nodes, node)


@inline
def _add_nodes_of_pool(s: State, own: PvMatching, pool: int, nodes: NodeSet) -> None:
    """Add to `nodes` those that reach a pool."""
    segment = own.nodes_by_pool.segments[pool]
    pairs = own.nodes_by_pool.values
    for at in range(segment.start, segment.start + segment.length, 2):
        s.node_sets[nodes, pairs[at]] |= pairs[at + 1]
