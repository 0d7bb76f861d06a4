"""Objects whole, as they were read. Only plugins and extenders ask for them, so nothing is decoded before."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from vsched.objects.base import Model

Key = tuple[str, str]


class Metadata(Model, frozen=True):
    annotations: dict[str, Any] | None = None
    owner_references: list[dict[str, Any]] | None = None


class _Outline(Model, frozen=True):
    metadata: Metadata = Metadata()


# An object's text, or None if it has been replaced by one that has none, as a row of a table.
Texts = Callable[[], Iterable[tuple[Key, Raw | bytes | Model | None]]]


class Manifests:
    def __init__(self) -> None:
        self._deferred: dict[str, list[Texts]] = defaultdict(list)
        self._objects: dict[str, dict[Key, Raw | bytes | Model]] = defaultdict(dict)

    def defer(self, kind: str, texts: Texts) -> None:
        """`texts` is called when the kind is first asked for. It must pickle."""
        self._deferred[kind].append(texts)

    def forget(self, kind: str, keys: Iterable[Key]) -> None:
        listed = list(keys)
        self.defer(kind, functools.partial(zip, listed, [None] * len(listed)))

    def supply(self, kind: str, objects: Mapping[Key, Model]) -> None:
        """Objects that were made, not read."""
        self.defer(kind, functools.partial(dict.items, dict(objects)))

    def of(self, kind: str) -> dict[Key, Raw | bytes | Model]:
        """Each as its text, or as a typed object if it never had one. The caller may change this."""
        for texts in self._deferred.pop(kind, ()):
            for key, text in texts():
                if text is None:
                    self._objects[kind].pop(key, None)
                else:
                    self._objects[kind][key] = text
        return self._objects[kind]

    def get(self, kind: str, key: Key) -> dict[str, Any] | None:
        text = self.text(kind, key)
        return None if text is None else {"kind": kind} | msgspec.json.decode(text, type=dict[str, Any])

    def all(self, kind: str) -> dict[Key, dict[str, Any]]:
        return {key: self.get(kind, key) or {} for key in self.of(kind)}

    def metadata(self, kind: str, key: Key) -> Metadata:
        return msgspec.json.decode(self.text(kind, key) or b"{}", type=_Outline).metadata

    def text(self, kind: str, key: Key) -> Raw | bytes | None:
        found = self.of(kind).get(key)
        return msgspec.json.encode(found) if isinstance(found, Model) else found
