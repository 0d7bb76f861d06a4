"""NodePorts: two pods cannot hold one host port.

As upstream, a node's used ports are a set, not counts: of two pods that hold the same one, either frees it.
"""

from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE, Span, rows
from vsched_kernels.compiler import Grid, inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.state import State
from vsched_kernels.state import undo_log as trail


@inline
def _ports(s: State, pod: int) -> Span:
    return s.tables.containers[s.tables.pods[pod].containers].ports


@inline
def _used(s: State, port: int, node: int) -> int:
    return s.ports.used[port, node >> 6] >> (node & 63) & 1


@inline
def flip(s: State, port: int, node: int) -> None:
    s.ports.used[port, node >> 6] ^= 1 << (node & 63)
    s.ports.ever_used[port, node >> 6] |= 1 << (node & 63)


@kernel
def prepare_filter(s: State) -> bool:
    ports = s.ports
    ports.conflict_count = 0
    for row in rows(_ports(s, s.cycle.pod)):
        own = s.tables.ids[row]
        for at in lists.items(ports.groups, s.tables.ports[own].group):
            other = ports.groups.values[at]
            if other == own or s.tables.ports[own].wildcard or s.tables.ports[other].wildcard:
                conflict = ports.conflicts[ports.conflict_count]
                conflict.port, conflict.supposed, conflict.nominees = other, NONE, 0
                ports.conflict_count += 1
    return ports.conflict_count > 0


@kernel
def filter_node(s: State, node: int) -> int:
    for conflict in s.ports.conflicts[: s.ports.conflict_count]:
        used = _used(s, conflict.port, node) if conflict.supposed == NONE else conflict.supposed
        if used or conflict.nominees:
            return 1
    return 0


@kernel
def declare_filter(s: State) -> None:
    taken = planes.scratch(s)
    planes.clear(s, taken)
    _add_users(s, s.ports.used, taken)
    groups.depend_on(s, taken)


@kernel
def involve(s: State, plane: int) -> None:
    # A pod may hold a port that its node has freed, and take it again when a dry run puts it back.
    _add_users(s, s.ports.ever_used, plane)


@outline
def _add_users(s: State, users: Grid[int], plane: int) -> None:
    bits = s.planes[plane]
    for conflict in s.ports.conflicts[: s.ports.conflict_count]:
        used = users[conflict.port]
        for word in range(planes.blocks(s)):
            bits[word] |= used[word]


@kernel
def reacts(s: State) -> bool:
    return _ports(s, s.cycle.pod) != 0


@kernel
def suppose(s: State, pod: int, node: int, sign: int) -> None:
    for row in rows(_ports(s, pod)):
        for conflict in s.ports.conflicts[: s.ports.conflict_count]:
            if conflict.port != s.tables.ids[row]:
                continue
            if s.placements[pod].node == node:
                conflict.supposed = sign > 0
            else:
                conflict.nominees += sign


@kernel
def forget(s: State) -> None:
    for conflict in s.ports.conflicts[: s.ports.conflict_count]:
        conflict.supposed = NONE


@kernel
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    # Undo flips ports back one by one, since counting a pod in and out again need not restore a set.
    if s.trail.undoing:
        return
    for row in rows(_ports(s, pod)):
        port = s.tables.ids[row]
        if _used(s, port, node) != (sign > 0):
            flip(s, port, node)
            trail.note(s, trail.PORT_FLIPPED, port, node)
