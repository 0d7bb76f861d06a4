"""Many growing lists of integers in one arena."""

from vsched_kernels.compiler import Column, Id, Record, Struct, grown, inline, outline


class Segment(Record):
    start: int
    length: Id
    capacity: Id


class Lists(Struct):
    segments: Column[Segment]
    values: Column[int]
    top: int  # the first value that no segment owns
    total: int  # of all lengths


def reserve(lists: Lists, count: int, appends: int) -> None:
    """Make room, from Python, for `count` lists and so many appends."""
    if count > len(lists.segments):
        lists.segments = grown(lists.segments, count)
    needed = lists.top + 4 * lists.total + 8 * appends
    if needed > len(lists.values):
        # Most of the bound is never used, and memory that is not touched costs nothing.
        lists.values = grown(lists.values[: lists.top], 2 * needed)


@inline
def has_room(lists: Lists, appends: int) -> bool:
    """Whether these appends fit, whichever lists they make double."""
    return lists.top + 4 * lists.total + 8 * appends <= len(lists.values)


@inline
def items(lists: Lists, index: int) -> range:
    """Where a list's items are in `lists.values`."""
    segment = lists.segments[index]
    return range(segment.start, segment.start + segment.length)


@inline
def length(lists: Lists, index: int) -> int:
    return lists.segments[index].length


@inline
def truncate(lists: Lists, index: int, kept: int) -> None:
    lists.total -= lists.segments[index].length - kept
    lists.segments[index].length = kept


@outline
def append(lists: Lists, index: int, value: int) -> None:
    segment, values = lists.segments[index], lists.values
    if segment.length == segment.capacity:
        for i in range(segment.length):
            values[lists.top + i] = values[segment.start + i]
        segment.start = lists.top
        segment.capacity = max(2, 2 * segment.capacity)
        lists.top += segment.capacity
    values[segment.start + segment.length] = value
    segment.length += 1
    lists.total += 1
