"""Single bits of a bitset, which is a column of 64-bit words. Bit i is bit i % 64 of word i // 64."""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Column, inline
from vsched_kernels.compiler.intrinsics import lowest_bit


@inline
def has(bitset: Column[int], index: int) -> bool:
    """Return whether a bit is set."""
    return bitset[index >> 6] >> (index & 63) & 1 != 0


@inline
def add(bitset: Column[int], index: int) -> None:
    """Set a bit."""
    bitset[index >> 6] |= 1 << (index & 63)


@inline
def discard(bitset: Column[int], index: int) -> None:
    """Clear a bit."""
    bitset[index >> 6] &= ~(1 << (index & 63))


@inline
def flip(bitset: Column[int], index: int) -> None:
    """Set a bit that is clear, or clear one that is set."""
    bitset[index >> 6] ^= 1 << (index & 63)


@inline
def first_from(bitset: Column[int], start: int) -> int:
    """Return the first set bit at or after `start`, or NONE."""
    word = start >> 6
    if word >= len(bitset):
        return NONE
    found = bitset[word] & (-1 << (start & 63))
    while not found:
        word += 1
        if word == len(bitset):
            return NONE
        found = bitset[word]
    return (word << 6) + lowest_bit(found)
