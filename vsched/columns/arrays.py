"""NumPy helpers for the kernels' arrays: sizing them, and reading many spans or lists at once."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vsched_kernels.columns.lists import Lists
from vsched_kernels.compiler import Struct, grown, zeros

Ints = NDArray[Any]


def column(array: Ints, dtype: DTypeLike | None = None) -> Any:
    """Return an array as a kernel takes it, which is contiguous. Its type is checked when it is passed."""
    return np.ascontiguousarray(array, dtype)


def grow(owner: Struct, fields: str, *shape: int, fill: int = 0) -> None:
    """Give each of a struct's arrays, named in `fields` with spaces between, at least this shape.

    An array keeps its content, and its new items are `fill`.
    """
    for name in fields.split():
        array = getattr(owner, name)
        if (larger := grown(array, *shape, fill=fill)) is not array:
            setattr(owner, name, larger)


def renew(owner: Struct, field: str, *shape: int) -> None:
    """Replace one of a struct's arrays with zeros of exactly this shape."""
    setattr(owner, field, zeros(shape, getattr(owner, field).dtype))


def words_for(bits: int) -> int:
    """Return how many 64-bit words a bitset needs."""
    return (bits + 63) // 64


def power_of_two(least: int) -> int:
    """Return the smallest power of two that is at least this number."""
    return 1 << max(least - 1, 0).bit_length()


def span_sizes(spans: Ints) -> Ints:
    """Return how many rows each span has."""
    return (spans & 0xFFFFFFFF) - (spans >> 32)


def expand(spans: Ints) -> tuple[Ints, Ints]:
    """Return, for every row of every span, the span's position and the row."""
    return _expand(spans >> 32, span_sizes(spans))


def list_items(lists: Lists, first: int = 0) -> tuple[Ints, Ints]:
    """Return, for every item of the lists from `first` on, its list's position among those and its value."""
    owners, at = _expand(lists.segments["start"][first:], lists.segments["length"][first:])
    return owners, lists.values[at]


def _expand(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Return, for every index of every run, the run's position and the index."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - (np.cumsum(counts) - counts))[owners]
