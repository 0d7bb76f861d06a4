"""Spans and lists of the kernels, many at a time."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vsched_kernels.columns.lists import Lists

Ints = NDArray[Any]


def column(array: Ints, dtype: DTypeLike | None = None) -> Any:
    """An array as a kernel takes it. Its type is checked when it is passed."""
    return np.ascontiguousarray(array, dtype)


def sizes(spans: Ints) -> Ints:
    return (spans & 0xFFFFFFFF) - (spans >> 32)


def longest(spans: Ints) -> int:
    return int(sizes(spans).max(initial=0))


def expand(spans: Ints) -> tuple[Ints, Ints]:
    """For every row of every span: the span's position, and the row."""
    return _expand(spans >> 32, sizes(spans))


def flatten(lists: Lists, first: int = 0) -> tuple[Ints, Ints]:
    """For every item of the lists from `first` on: its list's position among those, and its value."""
    owners, at = _expand(lists.segments["start"][first:], lists.segments["length"][first:])
    return owners, lists.values[at]


def _expand(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - (np.cumsum(counts) - counts))[owners]
