"""Spans and lists of the kernels, many at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vsched_kernels.lists import Lists

Ints = NDArray[Any]


def sizes(spans: Ints) -> Ints:
    return (spans & 0xFFFFFFFF) - (spans >> 32)


def longest(spans: Ints) -> int:
    return int(sizes(spans).max(initial=0))


def expand(spans: Ints) -> tuple[Ints, Ints]:
    """For every row of every span: the span's position, and the row."""
    return _expand(spans >> 32, sizes(spans))


def flatten(lists: Lists) -> tuple[Ints, Ints]:
    """For every item of every list: the list's index, and the value."""
    owners, at = _expand(lists.segments["start"], lists.segments["length"])
    return owners, lists.values[at]


def _expand(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - (np.cumsum(counts) - counts))[owners]
