"""Slots for results that are worth keeping, under a fixed memory bound."""

from vsched_kernels.compiler import Column, Record, Struct, outline

Key = tuple[int, int, int, int]
_WAYS = 4


class Slot(Record):
    a: int
    b: int
    c: int
    d: int
    used: int  # the last cycle that asked for it


class Cache(Struct):
    slots: Column[Slot]  # a power of two, and more than any one cycle asks for
    valid_from: int  # a slot last used before this cycle is empty
    hit: int  # whether the last lookup found its key


@outline
def lookup(cache: Cache, key: Key, cycle: int) -> int:
    """The slot for a key. No other key takes it during this cycle."""
    a, b, c, d = key
    wrap = len(cache.slots) - 1
    mixed = ((a * 0x2545F4914F6CDD1D + b) * 0x2545F4914F6CDD1D + c + d * 0x10001) * 0x2545F4914F6CDD1D
    home = (mixed >> 40) & wrap
    oldest = home
    for way in range(_WAYS):
        index = (home + way) & wrap
        slot = cache.slots[index]
        if slot.a == a and slot.b == b and slot.c == c and slot.d == d and slot.used >= cache.valid_from:
            slot.used, cache.hit = cycle, True
            return index
        if slot.used < cache.slots[oldest].used:
            oldest = index
    while cache.slots[oldest].used == cycle:
        oldest = (oldest + 1) & wrap
    slot = cache.slots[oldest]
    slot.a, slot.b, slot.c, slot.d = key
    slot.used, cache.hit = cycle, False
    return oldest
