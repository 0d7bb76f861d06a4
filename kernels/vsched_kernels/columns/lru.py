"""The keys of a cache of fixed size, which evicts the least recently used.

This only maps a key to a slot number. The owner keeps the cached values in its own arrays, by that number.
"""

from vsched_kernels.compiler import Column, Record, Struct, outline

Key = tuple[int, int, int, int]

# A key is looked for in this many slots, from the one that its hash gives.
_WAYS = 4
_MULTIPLIER = 0x2545F4914F6CDD1D


class LruSlot(Record):
    """The key that holds a slot."""

    # The four integers of the key.
    a: int
    b: int
    c: int
    d: int
    last_used: int  # the number of the last cycle that looked it up, or 0 if none has
    number: int  # by which the owner knows the slot


class Lru(Struct):
    """The keys of one cache."""

    slots: Column[LruSlot]  # a power of two of them, and more than any one cycle looks up
    valid_from: int  # a slot last used before this cycle is empty, so raising this empties the cache
    numbered: int  # how many slots have a number; they get theirs in turn, so that little memory is touched
    hit: int  # whether the last lookup found its key


@outline
def lookup(lru: Lru, key: Key, cycle: int) -> int:
    """Return the number of a key's slot, and set `lru.hit`. After a miss, the caller must fill the slot.

    No other key takes the slot during this cycle, so the caller may hold on to it until the next.
    """
    a, b, c, d = key
    mask = len(lru.slots) - 1
    hashed = ((a * _MULTIPLIER + b) * _MULTIPLIER + c + d * 0x10001) * _MULTIPLIER
    home = (hashed >> 40) & mask
    oldest = home
    for way in range(len(lru.slots)):
        index = (home + way) & mask
        slot = lru.slots[index]
        if (slot.a, slot.b, slot.c, slot.d) == key and slot.last_used >= max(lru.valid_from, 1):
            slot.last_used = cycle
            lru.hit = True
            return slot.number
        if slot.last_used < lru.slots[oldest].last_used:
            oldest = index
        # If this cycle uses all the key's own slots, the search goes on to the first that it does not.
        if way + 1 >= _WAYS and lru.slots[oldest].last_used != cycle:
            break
    if lru.slots[oldest].last_used == cycle:
        raise RuntimeError("one cycle needs more cache slots than the plugins declared")
    slot = lru.slots[oldest]
    if not slot.last_used:
        slot.number = lru.numbered
        lru.numbered += 1
    slot.a, slot.b, slot.c, slot.d = key
    slot.last_used = cycle
    lru.hit = False
    return slot.number
