"""Counts how many pods with some requests the nodes have room for.

Room is necessary for a job to start, and is far quicker to count than an attempt is to make. It is never
taken to be enough. `needs` gives a pod's requests by resource, and `priority` says that the pods below it
count as room, since the job may preempt them. `view` is one in which no node has less than by that priority.
"""

from vsched_kernels import resources
from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import Column, inline, outline
from vsched_kernels.compiler.intrinsics import at_least, block_max, lowest_bit
from vsched_kernels.nodesets import bitsets
from vsched_kernels.podcounts import domains
from vsched_kernels.replay.state import FIRST_PREEMPTING, IDLE, NO_PREEMPTION, Clock
from vsched_kernels.state import State

# Stands for the time of a measurement of the present. No pod has ended by it.
PRESENT = -LARGEST


@outline
def note_node(s: State, c: Clock, node: int) -> None:
    """Take in what a node has free, now that its pods have changed."""
    measure(s, c, node, NO_PREEMPTION, PRESENT)
    for view in range(FIRST_PREEMPTING):
        store(c, view, node)
    for index in range(len(c.room.priorities)):
        if s.nodes.lowest_priority[node] < c.room.priorities[index]:
            measure(s, c, node, c.room.priorities[index], PRESENT)
        store(c, FIRST_PREEMPTING + index, node)


@inline
def store(c: Clock, view: int, node: int) -> None:
    """Write `Room.amounts` to a view, as what a node has."""
    room = c.room
    for index in range(len(room.resources)):
        row = view * len(room.resources) + index
        room.free[row, node] = room.amounts[index]
        room.most_free[row, node >> 6] = max(room.most_free[row, node >> 6], room.amounts[index])


@inline
def load(c: Clock, view: int, node: int) -> None:
    """Set `Room.amounts` to what a node has in a view."""
    for index in range(len(c.room.resources)):
        c.room.amounts[index] = c.room.free[view * len(c.room.resources) + index, node]


@inline
def view_for(s: State, c: Clock, priority: int) -> int:
    """Return the tightest view for a job that may preempt the pods below a priority."""
    if priority <= s.nodes.lowest_priority_ever:
        return IDLE
    index = 0
    while c.room.priorities[index] < priority:
        index += 1
    return FIRST_PREEMPTING + index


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


@inline
def copies_on(s: State, c: Clock, node: int, needs: Column[int], priority: int, view: int, most: int) -> int:
    """Return for how many pods a node has room, up to `most`."""
    load(c, view, node)
    is_loose = view >= FIRST_PREEMPTING and c.room.priorities[view - FIRST_PREEMPTING] != priority
    if is_loose and copies(c, needs, 1):
        measure(s, c, node, priority, PRESENT)
    return copies(c, needs, most)


@inline
def is_usable(c: Clock, group: int, node: int) -> bool:
    """Return whether a node is in a group."""
    return bits.has(c.room.usable[group], node)


@inline
def candidates(c: Clock, group: int, needs: Column[int], view: int, block: int) -> int:
    """Return a word with those of a group's nodes in a block that have room for a pod, in a view."""
    room = c.room
    nodes = room.usable[group, block]
    for index in range(len(room.resources)):
        if nodes and needs[index]:
            row = view * len(room.resources) + index
            enough = at_least(room.free[row], block, needs[index])
            if not enough:
                room.most_free[row, block] = block_max(room.free[row], block)
            nodes &= enough
    return nodes


@inline
def candidate_blocks(s: State, c: Clock, needs: Column[int], view: int, word: int) -> int:
    """Return a word with those of 64 blocks of nodes in which any could have room for a pod, in a view."""
    room = c.room
    left = bitsets.block_count(s) - 64 * word
    blocks = -1 if left >= 64 else (1 << left) - 1
    for index in range(len(room.resources)):
        if blocks and needs[index]:
            blocks &= at_least(room.most_free[view * len(room.resources) + index], word, needs[index])
    return blocks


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
    s: State, c: Clock, group: int, needs: Column[int], members: int, priority: int, view: int
) -> bool:
    """Return whether one domain of a group has room for so many pods."""
    clear_domains(s, c, group)
    for word in range((bitsets.block_count(s) + 63) >> 6):
        blocks = candidate_blocks(s, c, needs, view, word)
        while blocks:
            block = word << 6 | lowest_bit(blocks)
            blocks &= blocks - 1
            nodes = candidates(c, group, needs, view, block)
            while nodes:
                node = block << 6 | lowest_bit(nodes)
                nodes &= nodes - 1
                domain = domain_of(s, c, group, node)
                c.room.by_domain[domain] += copies_on(s, c, node, needs, priority, view, members)
                if c.room.by_domain[domain] >= members:
                    return True
    return False
