"""Work on a whole column, with Python run once for each distinct value at most."""

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K")
V = TypeVar("V")


def shared(known: dict[K, V], keys: Sequence[K], make: Callable[[int], V]) -> list[V]:
    """The value of each key. One that is not known yet is made from a position that has it."""
    for key, at in dict(zip(keys, itertools.count(), strict=False)).items():
        if key not in known:
            known[key] = make(at)
    return list(map(known.__getitem__, keys))


def flatten(groups: Sequence[Iterable[V] | None]) -> tuple[list[V], NDArray[np.int64]]:
    """The items of all groups, and the position of each one's group."""
    counts = np.fromiter(map(operator.length_hint, groups), np.int64, len(groups))
    items: list[V] = list(itertools.chain.from_iterable(filter(None, groups)))
    return items, np.repeat(np.arange(len(groups)), counts)


def runs(rows: NDArray[Any], groups: NDArray[np.int64], count: int) -> list[bytes]:
    """The encoded rows of each of so many groups. `groups` runs beside the rows, and is sorted."""
    bounds = (np.searchsorted(groups, np.arange(count + 1)) * rows.itemsize).tolist()
    return list(map(rows.tobytes().__getitem__, map(slice, bounds, bounds[1:])))
