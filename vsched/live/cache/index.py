"""Finds objects by something other than their key."""

from collections.abc import Collection, Hashable
from typing import Generic, TypeVar

from vsched.objects.store import Key

K = TypeVar("K", bound=Hashable)


class Index(Generic[K]):
    """Sets of keys. An empty one takes no memory."""

    def __init__(self) -> None:
        self._sets: dict[K, set[Key]] = {}

    def __getitem__(self, under: K) -> Collection[Key]:
        return self._sets.get(under, ())

    def file(self, under: K | None, key: Key, present: bool) -> None:
        if under is None:
            return
        if present:
            self._sets.setdefault(under, set()).add(key)
        elif found := self._sets.get(under):
            found.discard(key)
            if not found:
                del self._sets[under]
