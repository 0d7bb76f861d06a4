"""Interned strings."""

import re
from enum import Enum
from typing import Generic, TypeVar

from vsched.columns.table import Table
from vsched_kernels.tables import NONE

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
        self._ids: dict[tuple[Space, str] | tuple[Space, str, str], int] = {}
        self.texts: list[str] = []  # of a label, its value
        self.resources: dict[str, int] = {}
        for name in DENSE_RESOURCES:
            self.resource(name)

    def of(self, space: Space, text: str) -> int:
        """In a space of labels, this is the tag of a key."""
        tag = self._ids.get((space, text))
        if tag is None:
            tag = self._ids[space, text] = self._table.add(NONE, False, 0)
            self.texts.append(text)
        return tag

    def find(self, space: Space, text: str) -> int:
        return self._ids.get((space, text), NONE)

    def label(self, key: str, value: str, space: Space = Space.LABEL) -> int:
        tag = self._ids.get((space, key, value))
        if tag is None:
            number = integer(value)
            tag = self._table.add(self.of(space, key), number is not None, number or 0)
            self._ids[space, key, value] = tag
            self.texts.append(value)
        return tag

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
