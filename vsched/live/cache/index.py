"""Finds objects by something other than their key."""

from collections.abc import Collection, Hashable
from typing import Generic, TypeVar

from vsched.objects.store import Key

V = TypeVar("V", bound=Hashable)


class KeyIndex(Generic[V]):
    """Maps a value, such as a node's name, to the keys of the objects that have it."""

    def __init__(self) -> None:
        self._keys: dict[V, set[Key]] = {}  # holds no empty set, so that it does not grow under churn

    def __getitem__(self, value: V) -> Collection[Key]:
        return self._keys.get(value, ())

    def update(self, value: V | None, key: Key, *, present: bool) -> None:
        """Add a key under a value if `present`, and remove it otherwise. A value of None is not indexed."""
        if value is None:
            return
        if present:
            self._keys.setdefault(value, set()).add(key)
        elif keys := self._keys.get(value):
            keys.discard(key)
            if not keys:
                del self._keys[value]
