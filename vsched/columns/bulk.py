"""Helpers that work on a whole column of Python values, with their loops run in C."""

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K")
V = TypeVar("V")


def map_cached(cache: dict[K, V], keys: Sequence[K], compute: Callable[[int], V]) -> list[V]:
    """Return the cached value of each key, and compute each missing value once.

    `compute` is given a position in `keys` that has the key, so that it can read the columns beside them.
    """
    with contextlib.suppress(KeyError):  # mostly all are there
        return list(map(cache.__getitem__, keys))
    position_by_key = dict(zip(keys, itertools.count(), strict=False))
    for key, position in position_by_key.items():
        if key not in cache:
            cache[key] = compute(position)
    return list(map(cache.__getitem__, keys))


def map_cached_in_bulk(
    cache: dict[K, V], keys: Sequence[K], compute: Callable[[list[int]], Iterable[V]]
) -> list[V]:
    """Do as `map_cached`, but give `compute` the positions for all missing values in one call."""
    with contextlib.suppress(KeyError):
        return list(map(cache.__getitem__, keys))
    missing = {key: position for position, key in enumerate(keys) if key not in cache}
    cache.update(zip(missing, compute(list(missing.values())), strict=True))
    return list(map(cache.__getitem__, keys))


def flatten(groups: Sequence[Iterable[V] | None]) -> tuple[list[V], NDArray[np.int64]]:
    """Return the items of all groups in one list, and the position of each item's group."""
    counts = np.fromiter(map(operator.length_hint, groups), np.int64, len(groups))  # 0 for None
    items: list[V] = list(itertools.chain.from_iterable(filter(None, groups)))
    return items, np.repeat(np.arange(len(groups)), counts)


def encoded_rows(rows: NDArray[Any]) -> list[bytes]:
    """Return the bytes of each row of a structured array."""
    encoded: list[bytes] = rows.view(f"V{rows.itemsize}").tolist()
    return encoded


def split_rows(rows: NDArray[Any], groups: NDArray[np.int64], group_count: int) -> list[bytes]:
    """Return the encoded rows of each group. `groups` has the group of each row, and is sorted."""
    offsets = (np.searchsorted(groups, np.arange(group_count + 1)) * rows.itemsize).tolist()
    return list(map(rows.tobytes().__getitem__, map(slice, offsets, offsets[1:])))
