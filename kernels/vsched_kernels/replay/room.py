"""Counts how many pods with some requests the nodes have room for.

Room is necessary for a job to start, and is far quicker to count than an attempt is to make. It is never
taken to be enough. `needs` gives a pod's requests by resource, and `priority` says that the pods below it
count as room, since the job may preempt them.
"""

from vsched_kernels import resources
from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import Column, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, block_max, lowest_bit
from vsched_kernels.nodesets import bitsets
from vsched_kernels.podcounts import domains
from vsched_kernels.replay.state import NO_PREEMPTION, Clock
from vsched_kernels.state import State

# Stands for the time of a measurement of the present. No pod has ended by it.
PRESENT = -LARGEST


@outline
def note_node(s: State, c: Clock, node: int) -> None:
    """Take in what a node has free, now that its pods have changed."""
    room = c.room
    for index in range(len(room.resources)):
        requested, allocatable = resources.usage(s, node, room.resources[index])
        room.free[index, node] = allocatable - requested
        room.most_free[index, node >> 6] = max(room.most_free[index, node >> 6], allocatable - requested)


@inline
def note_freed(c: Clock, node: int) -> None:
    """Record that a pod has left a node, or with NONE that something else was freed."""
    c.room.freed[c.room.freed_count & (len(c.room.freed) - 1)] = node
    c.room.freed_count += 1
    c.changes += 1


@inline
def freed_node(c: Clock, number: int) -> int:
    """Return what `note_freed` was given when `Room.freed_count` had this value."""
    return c.room.freed[number & (len(c.room.freed) - 1)]


@outline
def measure(s: State, c: Clock, node: int, priority: int, time: int) -> None:
    """Set `Room.amounts` to a node's room, without the pods that are below a priority or end by a time."""
    room = c.room
    for index in range(len(room.resources)):
        requested, allocatable = resources.usage(s, node, room.resources[index])
        room.amounts[index] = allocatable - requested
    if time == PRESENT and s.nodes.lowest_priority[node] >= priority:
        return
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        if s.placements[pod].priority < priority or c.runs[pod].end <= time:
            add_requests(s, c, pod, 1)
        pod = s.placements[pod].next


@inline
def add_requests(s: State, c: Clock, pod: int, sign: int) -> None:
    """Add a pod's requests to `Room.amounts` (+1), or take them off (-1)."""
    requests = resources.requests_of(s, pod)
    for index in range(len(c.room.resources)):
        c.room.amounts[index] += sign * resources.request(s, requests, c.room.resources[index])


@inline
def copies(c: Clock, needs: Column[int], most: int) -> int:
    """Return for how many pods `Room.amounts` is enough, up to `most`."""
    for index in range(len(c.room.resources)):
        if needs[index] and needs[index] > c.room.amounts[index]:
            return 0
        if needs[index] and most > 1:
            most = min(most, c.room.amounts[index] // needs[index])
    return most


@kernel
def fits(s: State, c: Clock, node: int, needs: Column[int], priority: int) -> bool:
    """Return whether a node has room for one pod."""
    if s.nodes.lowest_priority[node] < priority:
        measure(s, c, node, priority, PRESENT)
        return copies(c, needs, 1) != 0
    for index in range(len(c.room.resources)):
        if needs[index] and needs[index] > c.room.free[index, node]:
            return False
    return True


@inline
def is_usable(c: Clock, group: int, node: int) -> bool:
    """Return whether a node is in a group."""
    return bits.has(c.room.usable[group], node)


@inline
def candidates(s: State, c: Clock, group: int, needs: Column[int], priority: int, block: int) -> int:
    """Return a word with a group's nodes in a block that have room for a pod, or have pods below it."""
    room = c.room
    nodes = room.usable[group, block]
    for index in range(len(room.resources)):
        if needs[index] and needs[index] > room.most_free[index, block]:
            nodes = 0
    for index in range(len(room.resources)):
        if nodes and needs[index]:
            enough = at_least(room.free[index], block, needs[index])
            if not enough:
                room.most_free[index, block] = block_max(room.free[index], block)
            nodes &= enough
    if priority > s.nodes.lowest_priority_ever:
        nodes |= room.usable[group, block] & ~at_least(s.nodes.lowest_priority, block, priority)
    return nodes


@inline
def clear_domains(s: State, c: Clock, group: int) -> None:
    """Zero `Room.by_domain`, for the domains of a group's topology."""
    topology = c.room.groups[group].topology
    c.room.by_domain[: 1 if topology == NONE else domains.count(s, topology)] = 0


@inline
def domain_of(s: State, c: Clock, group: int, node: int) -> int:
    """Return the domain of one of a group's nodes. Without a topology, all are in domain 0."""
    topology = c.room.groups[group].topology
    return 0 if topology == NONE else domains.of_node(s, topology, node)


@outline
def exists(
    s: State, c: Clock, group: int, needs: Column[int], members: int, priority: int, avoids: bool
) -> bool:
    """Return whether one domain of a group has room for so many pods, perhaps without the avoided nodes."""
    clear_domains(s, c, group)
    for block in range(bitsets.block_count(s)):
        nodes = candidates(s, c, group, needs, priority, block)
        if avoids:
            nodes &= ~s.queue.avoided[block]
        if nodes and members == 1 and priority == NO_PREEMPTION:
            return True
        while nodes:
            node = block << 6 | lowest_bit(nodes)
            nodes &= nodes - 1
            measure(s, c, node, priority, PRESENT)
            domain = domain_of(s, c, group, node)
            c.room.by_domain[domain] += copies(c, needs, members)
            if c.room.by_domain[domain] >= members:
                return True
    return False
