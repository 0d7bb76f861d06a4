"""Interned strings."""

import re
from collections.abc import Collection, Iterable, Sequence
from enum import Enum
from itertools import compress, count, filterfalse, repeat
from operator import itemgetter
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from vsched.columns.table import Table
from vsched_kernels.columns.tables import NONE

T = TypeVar("T")

DENSE_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")
_INTEGER = re.compile(r"[+-]?0*[0-9]{1,19}")


class Names(Generic[T]):
    """Numbers values from 0, in the order in which they are first seen."""

    def __init__(self) -> None:
        self._numbers: dict[T, int] = {}
        self.values: list[T] = []

    def __call__(self, value: T) -> int:
        number = self._numbers.setdefault(value, len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number

    def __len__(self) -> int:
        return len(self.values)


class Space(str, Enum):  # noqa: UP042 (StrEnum hashes in Python, which is slow)
    """Keeps apart tags that have the same text."""

    __hash__ = str.__hash__

    RESOURCE = "resource"
    LABEL = "label"
    NAMESPACE_LABEL = "namespace label"
    NAMESPACE = "namespace"
    NODE = "node"
    IMAGE = "image"
    TAINT = "taint"
    WORD = "word"
    MARK = "mark"


class Tags:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._ids: dict[Space, dict[str | tuple[str, str], int]] = {space: {} for space in Space}
        self.texts: list[str] = []  # of a label, its value
        self.resources: dict[str, int] = {}
        for name in DENSE_RESOURCES:
            self.resource(name)

    def of(self, space: Space, text: str) -> int:
        """In a space of labels, this is the tag of a key."""
        known = self._ids[space]
        tag = known.get(text)
        if tag is None:
            tag = known[text] = self._table.add(NONE, False, 0)
            self.texts.append(text)
        return tag

    def find(self, space: Space, text: str) -> int:
        return self._ids[space].get(text, NONE)

    def known(self, space: Space) -> Collection[Any]:
        """Each text of a space so far, and each label as its key and value."""
        return self._ids[space].keys()

    def label(self, key: str, value: str, space: Space = Space.LABEL) -> int:
        known = self._ids[space]
        tag = known.get((key, value))
        if tag is None:
            number = integer(value)
            tag = known[key, value] = self._table.add(self.of(space, key), number is not None, number or 0)
            self.texts.append(value)
        return tag

    def many(self, space: Space, texts: Sequence[str]) -> NDArray[np.int32]:
        """`of` for a whole column."""
        new = self._unknown(space, texts)
        self._add(space, new, new, repeat(NONE, len(new)))
        return np.fromiter(map(self._ids[space].__getitem__, texts), np.int32, len(texts))

    def many_labels(self, labels: Sequence[tuple[str, str]]) -> NDArray[np.int32]:
        """`label` for a whole column."""
        space, key, value = Space.LABEL, itemgetter(0), itemgetter(1)
        new = self._unknown(space, labels)
        for numeric in compress(new, map(_INTEGER.fullmatch, map(value, new))):
            self.label(*numeric)
        new = self._unknown(space, new)
        self._add(space, new, map(value, new), self.many(space, list(map(key, new))).tolist())
        return np.fromiter(map(self._ids[space].__getitem__, labels), np.int32, len(labels))

    def _unknown(self, space: Space, names: Iterable[T]) -> list[T]:
        return list(filterfalse(self._ids[space].__contains__, dict.fromkeys(names)))

    def _add(self, space: Space, names: list[Any], texts: Iterable[str], keys: Iterable[int]) -> None:
        """Tags that are no numbers."""
        self._ids[space].update(zip(names, count(self._table.count), strict=False))
        self._table.extend(b"".join(map(self._table.encode, keys, repeat(False), repeat(0))))
        self.texts += texts

    def resource(self, name: str) -> int:
        tag = self.resources[name] = self.of(Space.RESOURCE, name)
        return tag

    def node(self, name: str) -> int:
        return self.of(Space.NODE, name)

    def mark(self, *words: str) -> int:
        """A tag for a fact that is no label."""
        return self.of(Space.MARK, "\0".join(words))


def integer(text: str) -> int | None:
    """As Go parses an int64."""
    if len(text) < 100 and _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None
