"""A bitset that finds its next set bit in a few steps, however many clear bits come before that."""

from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Column, Struct, inline, outline, zeros
from vsched_kernels.compiler.intrinsics import lowest_bit


class SparseBits(Struct):
    """A bitset with two summaries. Each has a bit for every word of the one before, set unless that is 0."""

    words: Column[int]
    summary: Column[int]
    top: Column[int]


def allocate(bitset: SparseBits, length: int) -> None:
    """Make a bitset empty, with room for so many bits. Only Python can call this."""
    for field in ("words", "summary", "top"):
        # A search may start just past the last bit.
        length = length // 64 + 1
        setattr(bitset, field, zeros([length], bitset.words.dtype))


@inline
def add(bitset: SparseBits, index: int) -> None:
    """Set a bit."""
    bits.add(bitset.words, index)
    bits.add(bitset.summary, index >> 6)
    bits.add(bitset.top, index >> 12)


@inline
def discard(bitset: SparseBits, index: int) -> None:
    """Clear a bit."""
    bits.discard(bitset.words, index)
    if not bitset.words[index >> 6]:
        bits.discard(bitset.summary, index >> 6)
        if not bitset.summary[index >> 12]:
            bits.discard(bitset.top, index >> 12)


@inline
def first_from(bitset: SparseBits, start: int) -> int:
    """Return the first set bit at or after `start`, or NONE."""
    found = bitset.words[start >> 6] & (-1 << (start & 63))
    return start & -64 | lowest_bit(found) if found else _first_from_word(bitset, (start >> 6) + 1)


@outline
def _first_from_word(bitset: SparseBits, word: int) -> int:
    group = word >> 6
    found = bitset.summary[group] & (-1 << (word & 63))
    if not found:
        group = bits.first_from(bitset.top, group + 1)
        if group == NONE:
            return NONE
        found = bitset.summary[group]
    word = group << 6 | lowest_bit(found)
    return word << 6 | lowest_bit(bitset.words[word])
