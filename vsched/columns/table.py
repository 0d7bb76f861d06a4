"""A growing table of fixed-size rows, in which equal rows and equal runs of rows can be stored once."""

import itertools
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vsched_kernels.compiler import grown

# The `struct` module's code for each NumPy type that a row can hold.
_CODES = {"i8": "q", "i4": "i", "u1": "B", "b1": "?"}


def span_rows(span: int) -> slice:
    """Return the slice of a table that a span refers to."""
    return slice(int(span) >> 32, int(span) & 0xFFFFFFFF)


class Table:
    """A structured array that rows are appended to.

    A new row is encoded as bytes, which is several times quicker than filling in a structured array. It joins
    the array when `array` is next read. Interning finds only what was interned before, and not what `add` or
    `extend` appended, so an interned row must never be rewritten.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._array: NDArray[Any] = np.zeros(0, dtype)
        self._stored = 0  # how many rows `_array` holds; the rest of it is spare room
        self._fresh = bytearray()  # the encoded rows after those
        self._rows: dict[bytes, int] = {}  # the index of each interned row
        self._spans: dict[bytes, int] = {b"": 0}  # the span of each interned run
        self.encode = struct.Struct(_struct_format(dtype)).pack  # turns a row's values into its bytes
        self.count = 0

    def add(self, *values: int) -> int:
        """Append a row, and return its index."""
        self._fresh += self.encode(*values)
        self.count += 1
        return self.count - 1

    def intern(self, *values: int) -> int:
        """Return the index of the row with these values, which is appended if it is new."""
        row = self.encode(*values)
        index = self._rows.setdefault(row, self.count)
        if index == self.count:
            self._fresh += row
            self.count += 1
        return index

    def intern_all(self, rows: list[bytes]) -> list[int]:
        """Do `intern` for many encoded rows at once."""
        known = self._rows
        known_before = len(known)
        # A new row's index grows in step with the dict, so the loop needs no test and no count of its own.
        offset = self.count - known_before
        find = known.setdefault
        indices = [find(row, len(known) + offset) for row in rows]
        if len(known) - known_before < len(rows):  # some were known, or came twice
            rows = list(itertools.islice(reversed(known), len(known) - known_before))[::-1]
        self.extend(b"".join(rows))
        return indices

    def values(self, **fields: int) -> list[int]:
        """Return a row's values in the order of its fields, given them by name."""
        return [fields[name] for name in self._dtype.names or ()]

    def changed(self, row: int, **fields: int) -> tuple[int, ...]:
        """Return the values of a row with some fields replaced. The row stays as it is."""
        own = dict(zip(self._dtype.names or (), self.array[row].tolist(), strict=True))
        return tuple(self.values(**own | fields))

    def extend(self, rows: bytes) -> int:
        """Append encoded rows and return their span."""
        start = self.count
        self._fresh += rows
        self.count += len(rows) // self._dtype.itemsize
        return start << 32 | self.count if rows else 0

    def intern_encoded(self, rows: bytes) -> int:
        """Return the span of a run of encoded rows, which is appended if it is new."""
        span = self._spans.get(rows)
        if span is None:
            span = self._spans[rows] = self.extend(rows)
        return span

    def extend_each(self, runs: Sequence[bytes]) -> NDArray[np.int64]:
        """Append many runs of encoded rows, and return the span of each."""
        counts = np.fromiter(map(len, runs), np.int64, len(runs)) // self._dtype.itemsize
        ends = self.count + np.cumsum(counts)
        self.extend(b"".join(runs))
        return np.where(counts, (ends - counts) << 32 | ends, 0)

    def intern_each(self, runs: Sequence[bytes]) -> list[int]:
        """Do `intern_encoded` for many runs of encoded rows at once."""
        new = list(itertools.filterfalse(self._spans.__contains__, dict.fromkeys(runs)))
        self._spans.update(zip(new, self.extend_each(new).tolist(), strict=True))
        return list(map(self._spans.__getitem__, runs))

    def span(self, rows: Iterable[tuple[int, ...]]) -> int:
        """Intern a run of rows, each given as a tuple of values, and return its span."""
        return self.intern_encoded(b"".join(itertools.starmap(self.encode, rows)))

    def span_of(self, values: Iterable[int]) -> int:
        """Intern a run of rows in a table of single values, and return its span."""
        return self.intern_encoded(b"".join(map(self.encode, values)))

    @property
    def array(self) -> NDArray[Any]:
        """A view of all rows so far. It stays readable when the table grows, but may miss later writes."""
        if self._fresh:
            if self._stored:
                self._array = grown(self._array, self.count)
                size = self._dtype.itemsize
                as_bytes = self._array.view(np.uint8)
                as_bytes[self._stored * size : self.count * size] = np.frombuffer(self._fresh, np.uint8)
            else:  # the first rows are most of them, and need no copy
                self._array = np.frombuffer(self._fresh, self._dtype)
            self._stored = self.count
            self._fresh = bytearray()
        return self._array[: self.count]


def _struct_format(dtype: np.dtype[Any]) -> str:
    """Return the `struct` format that lays out a row as NumPy does, with the same padding."""
    fields = [field[:2] for field in dtype.fields.values()] if dtype.fields else [(dtype, 0)]
    codes = "="
    end = 0
    for field_type, offset in fields:
        codes += "x" * (offset - end) + _CODES[field_type.str[1:]]
        end = offset + field_type.itemsize
    return codes + "x" * (dtype.itemsize - end)
