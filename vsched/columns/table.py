"""A table that only grows."""

import itertools
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vsched_kernels.compiler import grown

_CODES = {"i8": "q", "i4": "i", "u1": "B", "b1": "?"}


def span_rows(span: int) -> slice:
    return slice(int(span) >> 32, int(span) & 0xFFFFFFFF)


class Table:
    """Rows are appended as bytes, which is several times quicker than filling a structured array."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._array: NDArray[Any] = np.zeros(0, dtype)
        self._stored = 0
        self._fresh = bytearray()
        self._rows: dict[bytes, int] = {}
        self._spans: dict[bytes, int] = {b"": 0}
        self.encode = struct.Struct(_layout(dtype)).pack
        self.count = 0

    def add(self, *values: int) -> int:
        self._fresh += self.encode(*values)
        self.count += 1
        return self.count - 1

    def intern(self, *values: int) -> int:
        """The row with these values, added unless it is there."""
        row = self.encode(*values)
        index = self._rows.setdefault(row, self.count)
        if index == self.count:
            self._fresh += row
            self.count += 1
        return index

    def intern_all(self, rows: list[bytes]) -> list[int]:
        """`intern` for each of some encoded rows."""
        known, before = self._rows, len(self._rows)
        offset, find = self.count - before, known.setdefault
        found = [find(row, len(known) + offset) for row in rows]
        self.extend(b"".join(list(itertools.islice(reversed(known), len(known) - before))[::-1]))
        return found

    def values(self, **fields: int) -> list[int]:
        """A wide row's values, given by name."""
        return [fields[name] for name in self._dtype.names or ()]

    def changed(self, row: int, **fields: int) -> tuple[int, ...]:
        """The values of a row, with some replaced."""
        own = dict(zip(self._dtype.names or (), self.array[row].tolist(), strict=True))
        return tuple(self.values(**own | fields))

    def extend(self, rows: bytes) -> int:
        """Append encoded rows and return their span."""
        start = self.count
        self._fresh += rows
        self.count += len(rows) // self._dtype.itemsize
        return start << 32 | self.count if rows else 0

    def intern_encoded(self, rows: bytes) -> int:
        """The span of these encoded rows, appended unless they are there."""
        span = self._spans.get(rows)
        if span is None:
            span = self._spans[rows] = self.extend(rows)
        return span

    def extend_each(self, runs: Sequence[bytes]) -> NDArray[np.int64]:
        """`extend` for each of some runs of encoded rows."""
        counts = np.fromiter(map(len, runs), np.int64, len(runs)) // self._dtype.itemsize
        ends = self.count + np.cumsum(counts)
        self.extend(b"".join(runs))
        return np.where(counts, (ends - counts) << 32 | ends, 0)

    def intern_each(self, runs: Sequence[bytes]) -> list[int]:
        """`intern_encoded` for each of some runs of encoded rows."""
        new = list(itertools.filterfalse(self._spans.__contains__, dict.fromkeys(runs)))
        self._spans.update(zip(new, self.extend_each(new).tolist(), strict=True))
        return list(map(self._spans.__getitem__, runs))

    def span(self, rows: Iterable[tuple[int, ...]]) -> int:
        return self.intern_encoded(b"".join(itertools.starmap(self.encode, rows)))

    def span_of(self, values: Iterable[int]) -> int:
        """For a table with one value in each row."""
        return self.intern_encoded(b"".join(map(self.encode, values)))

    @property
    def array(self) -> NDArray[Any]:
        """All rows so far. It stays valid when the table grows."""
        if self._fresh:
            self._array = grown(self._array, self.count)
            size = self._dtype.itemsize
            self._array.view(np.uint8)[self._stored * size : self.count * size] = np.frombuffer(
                self._fresh, np.uint8
            )
            self._stored, self._fresh = self.count, bytearray()
        return self._array[: self.count]


def _layout(dtype: np.dtype[Any]) -> str:
    fields = [field[:2] for field in dtype.fields.values()] if dtype.fields else [(dtype, 0)]
    layout, end = "=", 0
    for kind, offset in fields:
        layout += "x" * (offset - end) + _CODES[kind.str[1:]]
        end = offset + kind.itemsize
    return layout + "x" * (dtype.itemsize - end)
