"""Many growing lists of integers in one array, for kernels, which cannot allocate.

Each list owns a segment of the array. One that is full moves to a segment twice as large at the top, and its
old segment is not used again.
"""

import numpy as np
from numpy.typing import NDArray

from vsched_kernels.compiler import Column, Id, Record, Struct, also_python, entry, grown, inline, outline


class Segment(Record):
    """Where one list is in `Lists.values`."""

    start: int
    length: Id  # the items that it has
    capacity: Id  # the items that it can have before it must move


class Lists(Struct):
    """Lists of integers, numbered from 0."""

    segments: Column[Segment]  # by list
    values: Column[int]  # the items of all lists
    top: int  # the first index of `values` that no segment has ever owned
    total: int  # the sum of all lengths


@also_python
def _needed_size(lists: Lists, appends: int) -> int:
    """Return a size of `values` that is enough for so many more appends, whichever lists they go to."""
    # A list that grows to n items takes new segments of at most 2n, n, n/2 and so on: less than 4n in all.
    return lists.top + 4 * lists.total + 8 * appends


def ensure_capacity(lists: Lists, count: int, appends: int) -> None:
    """Grow the arrays to hold `count` lists and so many more items. Only Python can call this."""
    if count > len(lists.segments):
        lists.segments = grown(lists.segments, count)
    needed = _needed_size(lists, appends)
    if needed > len(lists.values):
        # Most of this is never used, and memory that is not touched costs nothing.
        lists.values = grown(lists.values[: lists.top], 2 * needed)


def group_rows(lists: Lists, count: int, keys: NDArray[np.int32]) -> None:
    """Keep `count` lists of a growing table's rows, with each row in the list that its key names.

    Rows that earlier calls listed are skipped. Only Python can call this.
    """
    listed = lists.total
    ensure_capacity(lists, count, len(keys) - listed)
    if len(keys) > listed:
        append_consecutive(lists, np.ascontiguousarray(keys[listed:]), listed)  # type: ignore[arg-type]


@entry
def append_consecutive(lists: Lists, indices: Column[Id], first_value: int) -> None:
    """Append `first_value` to the list `indices[0]`, the next integer to the list `indices[1]`, and so on."""
    for i in range(len(indices)):
        append(lists, indices[i], first_value + i)


@inline
def can_append(lists: Lists, appends: int) -> bool:
    """Return whether so many more appends fit."""
    return _needed_size(lists, appends) <= len(lists.values)


@inline
def positions(lists: Lists, index: int) -> range:
    """Return where a list's items are in `lists.values`."""
    segment = lists.segments[index]
    return range(segment.start, segment.start + segment.length)


@inline
def length(lists: Lists, index: int) -> int:
    """Return how many items a list has."""
    return lists.segments[index].length


@inline
def truncate(lists: Lists, index: int, kept: int) -> None:
    """Cut a list down to its first `kept` items."""
    lists.total -= lists.segments[index].length - kept
    lists.segments[index].length = kept


@outline
def append(lists: Lists, index: int, value: int) -> None:
    """Add an item to the end of a list. The caller must have checked `can_append`."""
    segment = lists.segments[index]
    values = lists.values
    if segment.length == segment.capacity:
        for i in range(segment.length):
            values[lists.top + i] = values[segment.start + i]
        segment.start = lists.top
        segment.capacity = max(2, 2 * segment.capacity)
        lists.top += segment.capacity
    values[segment.start + segment.length] = value
    segment.length += 1
    lists.total += 1


@outline
def are_equal(lists: Lists, first: int, second: int) -> bool:
    """Return whether two of the lists have the same items, in the same order."""
    one, other = lists.segments[first], lists.segments[second]
    same = one.length == other.length
    for i in range(one.length if same else 0):
        same &= lists.values[one.start + i] == lists.values[other.start + i]
    return same
