"""Turns the fields that a compiled plugin gives into records, and numbers equal rows of words."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vsched.errors import ConfigError, InputError
from vsched.framework.compiled import Linked
from vsched.framework.plugin import CompiledPlugin

Fields = dict[str, NDArray[Any]]  # by name: an array with an item for each pod, or for each node
Words = NDArray[np.int64]  # a row for each pod or node

_MOST_WORDS = 4096  # of a pod's or a node's record
_KEYS = ("namespace", "name", "node")  # the frames of the records have these columns too


@dataclass(frozen=True)
class Loaded:
    """A compiled plugin with the layout of its records. It keeps alive what the kernels have addresses of."""

    plugin: CompiledPlugin
    pod_dtype: np.dtype[Any]
    node_dtype: np.dtype[Any]
    pod_start: int  # the first word of its record, among a pod's
    node_start: int  # likewise
    shared: Words
    code: Linked


@contextlib.contextmanager
def blaming(plugin: CompiledPlugin, method: str) -> Iterator[None]:
    """Turn an exception into a ConfigError that names a plugin's method. Bad input stays an InputError."""
    try:
        yield
    except MemoryError:
        raise
    except InputError as error:
        raise InputError(f"plugin {plugin.name}: {error}") from None
    except Exception as error:
        problem = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise ConfigError(f"plugin {plugin.name}: {method}: {problem}") from error


def as_fields(given: object, count: int | None) -> Fields:
    """Return what a plugin gave for so many pods or nodes as arrays of 64-bit numbers, or raise ValueError.

    A lone number stands for all of them. With a `count` of None, the fields are those of one shared record.
    """
    if not isinstance(given, Mapping):
        raise ValueError(f"it must give a dict of fields, not {type(given).__name__}")
    fields = {}
    for name, values in given.items():
        array = np.asarray(values)
        if not isinstance(name, str) or not name.isidentifier() or name in _KEYS:
            raise ValueError(f"{name!r} cannot be the name of a field")
        if array.dtype.kind not in "biuf":
            raise ValueError(f"the field {name} must be numbers, not {array.dtype}")
        if count is None:
            array = array[None]
        elif array.ndim == 0:
            array = np.broadcast_to(array, count)
        elif len(array) != count:
            raise ValueError(f"the field {name} has {len(array):,} items, and needs {count:,}")
        if 0 in array.shape[1:]:
            raise ValueError(f"the field {name} is an empty array")
        fields[name] = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
    if count is not None and dtype_of(fields).itemsize > 8 * _MOST_WORDS:
        raise ValueError(f"a record may have at most {_MOST_WORDS:,} numbers")
    return fields


def dtype_of(fields: Fields) -> np.dtype[Any]:
    """Return the type of a record with these fields. One without any gets a filler, which Numba needs."""
    fields = fields or {"_": np.zeros(0, np.int64)}
    return np.dtype([(name, each.dtype, each.shape[1:]) for name, each in fields.items()])


def as_words(fields: Fields, dtype: np.dtype[Any], count: int) -> Words:
    """Return the words of each record. Raises ValueError if the fields are not those of the `dtype`."""
    if dtype_of(fields) != dtype:
        raise ValueError(f"its fields were {_describe(dtype)}, and are now {_describe(dtype_of(fields))}")
    records = np.zeros(count, dtype)
    for name, values in fields.items():
        records[name] = values
    return records.view(np.int64).reshape(count, dtype.itemsize // 8)


def as_records(words: Words, start: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return a copy of the records that begin at one word of each row."""
    return np.array(words[:, start : start + dtype.itemsize // 8], order="C").view(dtype)[:, 0]


def _describe(dtype: np.dtype[Any]) -> str:
    return ", ".join(
        f"{name} {dtype[name].base}{list(dtype[name].shape) or ''}" for name in dtype.names or ()
    )


class Numbering:
    """Gives equal rows of words one number, from 0 on. The loops run in C."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def __call__(self, words: Words) -> NDArray[np.int64]:
        """Return the number of each row."""
        numbers = self._numbers
        rows = np.ascontiguousarray(words).view(f"V{8 * words.shape[1]}")[:, 0].tolist()
        new = list(itertools.filterfalse(numbers.__contains__, dict.fromkeys(rows)))
        numbers.update(zip(new, itertools.count(len(numbers))))
        return np.fromiter(map(numbers.__getitem__, rows), np.int64, len(rows))
