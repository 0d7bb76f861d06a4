"""A binary heap of numbered items, in which any item can be given another key or be taken out."""

from vsched_kernels.columns.tables import LARGEST
from vsched_kernels.compiler import Column, Id, Record, Struct, inline, outline, zeros


class HeapEntry(Record):
    """An item with its key."""

    key: int
    item: int


class Heap(Struct):
    """Items, with the lowest key first."""

    entries: Column[HeapEntry]  # from index 1 on; the children of i are 2i and 2i + 1
    count: int
    index: Column[Id]  # by item: where it is in `entries`, or 0


def allocate(heap: Heap, items: int) -> None:
    """Make a heap empty, with room for the items below this number. Only Python can call this."""
    heap.entries = zeros([items + 1], HeapEntry.dtype)
    heap.index = zeros([items], heap.index.dtype)
    heap.count = 0


@inline
def lowest_key(heap: Heap) -> int:
    """Return the lowest key, or LARGEST if the heap is empty."""
    return heap.entries[1].key if heap.count else LARGEST


@inline
def first(heap: Heap) -> int:
    """Return an item with the lowest key. The heap must not be empty."""
    return heap.entries[1].item


@outline
def put(heap: Heap, item: int, key: int) -> None:
    """Add an item, or give it another key."""
    at = heap.index[item]
    if not at:
        heap.count += 1
        at = heap.count
    _settle(heap, at, item, key)


@outline
def discard(heap: Heap, item: int) -> None:
    """Take an item out, if it is there."""
    at = heap.index[item]
    if at:
        heap.index[item] = 0
        last = heap.entries[heap.count]
        heap.count -= 1
        if at <= heap.count:
            _settle(heap, at, last.item, last.key)


@inline
def _settle(heap: Heap, at: int, item: int, key: int) -> None:
    """Move a vacant entry up or down to where a key belongs, and write the item there."""
    entries = heap.entries
    while at > 1 and entries[at >> 1].key > key:
        _write(heap, at, entries[at >> 1].item, entries[at >> 1].key)
        at >>= 1
    while 2 * at <= heap.count:
        child = 2 * at
        child += child < heap.count and entries[child + 1].key < entries[child].key
        if entries[child].key >= key:
            break
        _write(heap, at, entries[child].item, entries[child].key)
        at = child
    _write(heap, at, item, key)


@inline
def _write(heap: Heap, at: int, item: int, key: int) -> None:
    heap.entries[at].key = key
    heap.entries[at].item = item
    heap.index[item] = at
