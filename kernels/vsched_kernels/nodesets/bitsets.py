"""Bitsets of nodes."""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Column, inline, outline
from vsched_kernels.compiler.intrinsics import at_least, lowest_bit, popcount
from vsched_kernels.state import EVERY_NODE, State


@inline
def scratch(s: State) -> int:
    """A plane with arbitrary content that lasts until the end of the cycle."""
    s.cycle.next_plane += 1
    return s.cycle.next_plane - 1


@inline
def blocks(s: State) -> int:
    return (s.nodes.end + 63) >> 6


@inline
def has(s: State, plane: int, node: int) -> bool:
    return (s.planes[plane, node >> 6] >> (node & 63)) & 1 != 0


@inline
def add(s: State, plane: int, node: int) -> None:
    s.planes[plane, node >> 6] |= 1 << (node & 63)


@inline
def discard(s: State, plane: int, node: int) -> None:
    s.planes[plane, node >> 6] &= ~(1 << (node & 63))


@outline
def clear(s: State, plane: int) -> None:
    s.planes[plane][:] = 0


@outline
def copy(s: State, plane: int, source: int) -> None:
    bits, other = s.planes[plane], s.planes[source]
    for word in range(len(bits)):
        bits[word] = other[word]


@outline
def keep(s: State, plane: int, kept: int) -> None:
    bits, other = s.planes[plane], s.planes[kept]
    for word in range(len(bits)):
        bits[word] &= other[word]


@outline
def drop(s: State, plane: int, dropped: int) -> None:
    bits, other = s.planes[plane], s.planes[dropped]
    for word in range(len(bits)):
        bits[word] &= ~other[word]


@outline
def merge(s: State, plane: int, added: int) -> None:
    bits, other = s.planes[plane], s.planes[added]
    for word in range(len(bits)):
        bits[word] |= other[word]


@outline
def count(s: State, plane: int) -> int:
    bits, total = s.planes[plane], 0
    for word in range(len(bits)):
        total += popcount(bits[word])
    return total


@outline
def overlap(s: State, plane: int, other: int) -> bool:
    for word in range(blocks(s)):
        if s.planes[plane, word] & s.planes[other, word]:
            return True
    return False


@inline
def next_bit(bits: Column[int], start: int) -> int:
    """The first set bit at or after `start`, or NONE."""
    word = start >> 6
    if word >= len(bits):
        return NONE
    found = bits[word] & (-1 << (start & 63))
    while not found:
        word += 1
        if word == len(bits):
            return NONE
        found = bits[word]
    return (word << 6) + lowest_bit(found)


@inline
def first(s: State, plane: int) -> int:
    return after(s, plane, NONE)


@outline
def after(s: State, plane: int, node: int) -> int:
    return next_bit(s.planes[plane], node + 1)


@outline
def below(s: State, column: Column[int], value: int) -> int:
    """A scratch plane of the nodes whose item in a column is less than a value."""
    plane = scratch(s)
    bits = s.planes[plane]
    for block in range(blocks(s)):
        bits[block] = ~at_least(column, block, value) & s.planes[EVERY_NODE, block]
    bits[blocks(s) :] = 0
    return plane
