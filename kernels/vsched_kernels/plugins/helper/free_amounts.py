"""Bounds how many pods with one request the nodes have room for."""

from vsched_kernels import resources
from vsched_kernels.columns.tables import DENSE_RESOURCES, NONE
from vsched_kernels.compiler import Column, Id, inline, outline
from vsched_kernels.compiler.intrinsics import lowest_bit
from vsched_kernels.nodesets import bitsets
from vsched_kernels.state import NodeSet, State

# Rounding may make a quotient too large, and must never make it too small.
_MARGIN = 1 + 2.0**-40


@outline
def limit_copies(
    s: State, nodes: NodeSet, copies: Column[Id], resource: int, amount: int, evicting: bool
) -> None:
    """Do the hook `limit_copies` for one resource."""
    per_unit = _MARGIN / amount
    for block in range(bitsets.block_count(s)):
        word = s.node_sets[nodes, block]
        if word and resource < DENSE_RESOURCES and not evicting:
            free = s.resources.free[resource][64 * block : 64 * block + 64]
            limits = copies[64 * block : 64 * block + 64]
            for at in range(64):
                limits[at] = int(min(float(limits[at]), free[at] * per_unit))
            continue
        while word:
            node = block << 6 | lowest_bit(word)
            word &= word - 1
            if not resources.is_left_to_devices(s, node, resource):
                requested, allocatable = resources.usage(s, node, resource)
                if evicting and s.nodes.lowest_priority[node] < s.cycle.priority:
                    requested -= _held_by_lower_priorities(s, node, resource)
                copies[node] = int(min(float(copies[node]), max(allocatable - requested, 0) * per_unit))


@inline
def _held_by_lower_priorities(s: State, node: int, resource: int) -> int:
    total = 0
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        if s.placements[pod].priority < s.cycle.priority:
            total += resources.request(s, resources.requests_of(s, pod), resource)
        pod = s.placements[pod].next
    return total
