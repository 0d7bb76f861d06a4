"""Interns strings and other values, so that kernels can compare them as small integers."""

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

# The names of the dense resources, in the order of their tags.
DENSE_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")
# The mark of a pod with no labels. Preemption counts such a pod against no disruption budget.
UNLABELLED = "unlabelled"
_INTEGER = re.compile(r"[+-]?0*[0-9]{1,19}")


class Names(Generic[T]):
    """Numbers values from 0, in the order in which they are first seen."""

    def __init__(self) -> None:
        self._numbers: dict[T, int] = {}
        self.values: list[T] = []  # by number

    def __call__(self, value: T) -> int:
        """Return a value's number, which is the next one if the value is new."""
        number = self._numbers.setdefault(value, len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number

    def __len__(self) -> int:
        return len(self.values)

    def __contains__(self, value: T) -> bool:
        return value in self._numbers


class Space(str, Enum):  # noqa: UP042 (StrEnum hashes in Python, which is slow)
    """What a tag's text names. A node and an image with the same name get different tags."""

    __hash__ = str.__hash__

    RESOURCE = "resource"
    LABEL = "label"  # of a node, a pod or a volume
    NAMESPACE_LABEL = "namespace label"
    NAMESPACE = "namespace"
    NODE = "node"
    IMAGE = "image"
    TAINT = "taint"  # a whole taint, with its key, value and effect
    WORD = "word"  # the key or the value of a taint or a toleration
    MARK = "mark"  # see `Tags.mark`


class Tags:
    """Gives each string of each space a tag, which is its row in a table of `Tag` records.

    A label has one tag for its key and value together, and that tag's row refers to the tag of the key.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._ids: dict[Space, dict[str | tuple[str, str], int]] = {space: {} for space in Space}
        self.texts: list[str] = []  # by tag; for a label, its value
        self.resources: dict[str, int] = {}  # the tag of each resource's name
        for name in DENSE_RESOURCES:
            self.resource(name)

    def of(self, space: Space, text: str) -> int:
        """Return the tag of a text, which is added if it is new. In a space of labels, the text is a key."""
        known = self._ids[space]
        tag = known.get(text)
        if tag is None:
            tag = known[text] = self._table.add(NONE, False, 0)
            self.texts.append(text)
        return tag

    def find(self, space: Space, text: str) -> int:
        """Return the tag of a text, or NONE if it has none yet."""
        return self._ids[space].get(text, NONE)

    def find_label(self, key: str, value: str) -> int:
        """Return the tag of a label, or NONE if it has none yet."""
        return self._ids[Space.LABEL].get((key, value), NONE)

    def known(self, space: Space) -> Collection[Any]:
        """Return all that has a tag in a space: texts, and labels as pairs of a key and a value."""
        return self._ids[space].keys()

    def label(self, key: str, value: str, space: Space = Space.LABEL) -> int:
        """Return the tag of a label, which is added if it is new."""
        known = self._ids[space]
        tag = known.get((key, value))
        if tag is None:
            number = integer(value)
            tag = known[key, value] = self._table.add(self.of(space, key), number is not None, number or 0)
            self.texts.append(value)
        return tag

    def many(self, space: Space, texts: Sequence[str]) -> NDArray[np.int32]:
        """Do `of` for a whole column of texts."""
        new = self._unknown(space, texts)
        self._add(space, new, new, repeat(NONE, len(new)))
        return np.fromiter(map(self._ids[space].__getitem__, texts), np.int32, len(texts))

    def many_labels(self, labels: Sequence[tuple[str, str]]) -> NDArray[np.int32]:
        """Do `label` for a whole column of keys and values."""
        space = Space.LABEL
        key_of, value_of = itemgetter(0), itemgetter(1)
        new = self._unknown(space, labels)
        # The few values that look like integers are parsed one by one, and the others are added in bulk.
        for numeric in compress(new, map(_INTEGER.fullmatch, map(value_of, new))):
            self.label(*numeric)
        new = self._unknown(space, new)
        key_tags = self.many(space, list(map(key_of, new)))
        self._add(space, new, map(value_of, new), key_tags.tolist())
        return np.fromiter(map(self._ids[space].__getitem__, labels), np.int32, len(labels))

    def _unknown(self, space: Space, names: Iterable[T]) -> list[T]:
        """Return the distinct texts or labels that have no tag yet, in order."""
        return list(filterfalse(self._ids[space].__contains__, dict.fromkeys(names)))

    def _add(self, space: Space, names: list[Any], texts: Iterable[str], keys: Iterable[int]) -> None:
        """Give tags to new texts or labels. No label's value may be an integer."""
        self._ids[space].update(zip(names, count(self._table.count), strict=False))
        self._table.extend(b"".join(map(self._table.encode, keys, repeat(False), repeat(0))))
        self.texts += texts

    def resource(self, name: str) -> int:
        """Return the tag of a resource's name."""
        tag = self.resources[name] = self.of(Space.RESOURCE, name)
        return tag

    def node(self, name: str) -> int:
        """Return the tag of a node's name."""
        return self.of(Space.NODE, name)

    def mark(self, *words: str) -> int:
        """Return the tag of a mark: a fact that is not a label, but that selectors can test like one."""
        return self.of(Space.MARK, "\0".join(words))


def integer(text: str) -> int | None:
    """Parse a text as Go parses an int64. Return None if it is not one."""
    if len(text) < 100 and _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None
