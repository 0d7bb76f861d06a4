"""Objects whole, as they were read. Only plugins and extenders ask for them, so nothing is decoded before."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw

from vsched.objects.base import Model

Key = tuple[str, str]


class Metadata(Model, frozen=True):
    name: str | None = None
    namespace: str | None = None
    annotations: dict[str, Any] | None = None
    owner_references: list[dict[str, Any]] | None = None


class _Outline(Model, frozen=True):
    metadata: Metadata = Metadata()


class Manifests:
    def __init__(self) -> None:
        self.snapshots: list[str] = []  # files whose objects are not here
        self._unindexed: dict[str, list[tuple[list[Raw], str | None]]] = defaultdict(list)
        self._objects: dict[str, dict[Key, Raw | bytes | Model]] = defaultdict(dict)

    def extend(self, kind: str, texts: list[Raw], namespace: str | None) -> None:
        """`namespace` is for those that name none; None for a kind without namespaces."""
        self._unindexed[kind].append((texts, namespace))

    def supply(self, kind: str, objects: Mapping[Key, Model]) -> None:
        """Objects that were made, not read."""
        self._objects[kind].update(objects)

    def of(self, kind: str) -> dict[Key, Raw | bytes | Model]:
        """Each as its text, or as a typed object if it never had one. The caller may change this."""
        for texts, namespace in self._unindexed.pop(kind, ()):
            for text in texts:
                meta = msgspec.json.decode(text, type=_Outline).metadata
                self._objects[kind][meta.namespace or namespace if namespace else "", meta.name or ""] = text
        return self._objects[kind]

    def get(self, kind: str, key: Key) -> dict[str, Any] | None:
        text = self._text(kind, key)
        return None if text is None else {"kind": kind} | msgspec.json.decode(text, type=dict[str, Any])

    def all(self, kind: str) -> dict[Key, dict[str, Any]]:
        return {key: self.get(kind, key) or {} for key in self.of(kind)}

    def metadata(self, kind: str, key: Key) -> Metadata:
        return msgspec.json.decode(self._text(kind, key) or b"{}", type=_Outline).metadata

    def _text(self, kind: str, key: Key) -> Raw | bytes | None:
        found = self.of(kind).get(key)
        return msgspec.json.encode(found) if isinstance(found, Model) else found
