"""Tallies: a counter's log summed by topology domain, for a cycle to read.

With few domains a tally is a count for each. With many it is bit-sliced: plane j holds bit j of the count
that each node sees. Either way a handful of planes tell apart the nodes that see different counts.
"""

from vsched_kernels.columns import lists, lru
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.podcounts import domains as topology
from vsched_kernels.podcounts.pod_selectors import NODE_SHIFT, REMOVED, TERMINATING
from vsched_kernels.state import EVERY_NODE, PLANES_PER_TALLY, State

# Which pods count: those on the nodes of a plane, with terminating ones only if the three numbers that
# identify the plane are NONE.
Scope = tuple[int, int, int, int]

# Summing a shorter log afresh is quicker than fetching a kept tally from memory.
_WORTH_KEEPING = 160


@inline
def of_all_pods(s: State, counter: int, key: int) -> int:
    return of(s, counter, key, (EVERY_NODE, NONE, NONE, NONE))


@outline
def of(s: State, counter: int, key: int, scope: Scope) -> int:
    """The up-to-date tally of a counter over the topology `key`. It lasts until the end of the cycle."""
    tallies, log = s.tallies, s.counters.logs[counter]
    if lists.length(s.counters.entries, counter) >= _WORTH_KEEPING and not s.plain:
        slot = lru.lookup(tallies.cache, (counter << 32 | key, scope[1], scope[2], scope[3]), s.cycle.serial)
        if not tallies.cache.hit or tallies.tallies[slot].generation != log.generation:
            _empty(s, slot, key)
    else:
        slot = blank(s, key)
    tally = tallies.tallies[slot]
    _sum(s, slot, counter, scope, 1)
    tally.generation, tally.seen = log.generation, lists.length(s.counters.entries, counter)
    return slot


@inline
def blank(s: State, key: int) -> int:
    slot = s.tallies.next_brief
    s.tallies.next_brief += 1
    _empty(s, slot, key)
    return slot


@inline
def add_counter(s: State, slot: int, counter: int, weight: int) -> None:
    """Add a counter's pods, each `weight` times, to a tally that began `blank`."""
    _sum(s, slot, counter, (EVERY_NODE, NONE, NONE, NONE), weight)


@outline
def count(s: State, slot: int, node: int) -> int:
    """The pods in a node's domain."""
    tally = s.tallies.tallies[slot]
    if topology.has_few(s, tally.topology):
        domain = s.topologies.domain[tally.topology, node]
        return 0 if domain == NONE else s.tallies.few[slot, domain]
    total = 0
    for bit in range(tally.depth):
        total |= int(planes.has(s, _plane(s, slot, bit), node)) << bit
    return total


@outline
def depend_on(s: State, slot: int) -> None:
    """Declare that an answer depends on the tally's count, and on whether a node has the key."""
    tally = s.tallies.tallies[slot]
    groups.depend_on(s, topology.with_key(s, tally.topology))
    if topology.has_few(s, tally.topology):
        counts = s.tallies.few[slot]
        for domain in range(1, s.topologies.domains[tally.topology].count):
            if counts[domain] != counts[0]:
                groups.depend_on(s, topology.members(s, tally.topology, domain))
    else:
        for bit in range(tally.depth):
            groups.depend_on(s, _plane(s, slot, bit))


@outline
def add_occupied(s: State, slot: int, plane: int) -> None:
    """Add to a plane the nodes whose domain holds a pod."""
    tally = s.tallies.tallies[slot]
    if topology.has_few(s, tally.topology):
        for domain in range(s.topologies.domains[tally.topology].count):
            if s.tallies.few[slot, domain]:
                planes.merge(s, plane, topology.members(s, tally.topology, domain))
    else:
        for bit in range(tally.depth):
            planes.merge(s, plane, _plane(s, slot, bit))


@outline
def least(s: State, slot: int, nodes: int) -> int:
    """The lowest count that any of a plane's nodes sees, or LARGEST without nodes. All must have the key."""
    tally, lowest = s.tallies.tallies[slot], LARGEST
    if topology.has_few(s, tally.topology):
        for domain in range(s.topologies.domains[tally.topology].count):
            if planes.overlap(s, nodes, topology.members(s, tally.topology, domain)):
                lowest = min(lowest, s.tallies.few[slot, domain])
    elif planes.first(s, nodes) != NONE:
        lowest, left, without = 0, planes.scratch(s), planes.scratch(s)
        planes.copy(s, left, nodes)
        for bit in range(tally.depth - 1, -1, -1):
            planes.copy(s, without, left)
            planes.drop(s, without, _plane(s, slot, bit))
            if planes.first(s, without) == NONE:
                lowest |= 1 << bit
            else:
                left, without = without, left
        s.cycle.next_plane -= 2
    return lowest


@inline
def _plane(s: State, slot: int, bit: int) -> int:
    return s.tallies.first_plane + slot * PLANES_PER_TALLY + bit


@inline
def _empty(s: State, slot: int, key: int) -> None:
    tally = s.tallies.tallies[slot]
    tally.topology, tally.depth, tally.seen, tally.total = key, 0, 0, 0
    s.tallies.few[slot][:] = 0


@outline
def _sum(s: State, slot: int, counter: int, scope: Scope, weight: int) -> None:
    tallies, tally = s.tallies, s.tallies.tallies[slot]
    segment, domains = s.counters.entries.segments[counter], s.topologies.domain[tally.topology]
    skipped = 0 if scope[1] == NONE else TERMINATING
    few, dirty = topology.has_few(s, tally.topology), 0
    for at in range(segment.start + tally.seen, segment.start + segment.length):
        entry = s.counters.entries.values[at]
        node = entry >> NODE_SHIFT
        domain = domains[node]
        if entry & skipped or domain == NONE or not planes.has(s, scope[0], node):
            continue
        change = -weight if entry & REMOVED else weight
        tally.total += change
        if few:
            tallies.few[slot, domain] += change
            continue
        if dirty == len(tallies.dirty):
            _flush(s, slot, dirty)
            dirty = 0
        if not tallies.delta[domain]:
            tallies.dirty[dirty] = node
            dirty += 1
        tallies.delta[domain] += change
    _flush(s, slot, dirty)


@kernel
def _flush(s: State, slot: int, dirty: int) -> None:
    """Move the pending changes of the domains of the first `dirty` nodes into the planes."""
    tallies, tally, topologies = s.tallies, s.tallies.tallies[slot], s.topologies
    alone = topologies.domains[tally.topology].count == s.nodes.count
    for i in range(dirty):
        node = tallies.dirty[i]
        domain = topologies.domain[tally.topology, node]
        before = 0
        for bit in range(tally.depth):
            before |= int(planes.has(s, _plane(s, slot, bit), node)) << bit
        flipped = before ^ (before + tallies.delta[domain])
        tallies.delta[domain] = 0
        bit = 0
        while flipped >> bit:
            if bit == tally.depth:
                planes.clear(s, _plane(s, slot, bit))
                tally.depth += 1
            if flipped >> bit & 1:
                member = node if alone else topologies.first_member[tally.topology, domain]
                while member != NONE:
                    s.planes[_plane(s, slot, bit), member >> 6] ^= 1 << (member & 63)
                    member = NONE if alone else topologies.next_member[tally.topology, member]
            bit += 1
