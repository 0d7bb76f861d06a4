"""Keep the whole text of each object, with the fields that scheduling does not read.

Few runs need it (mostly those with plugins or extenders), so nothing is decoded until it is asked for.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from vsched.objects.base import Model

Key = tuple[str, str]  # a namespace and a name


class Metadata(Model, frozen=True):
    """The annotations and owners of an object, in full."""

    annotations: dict[str, Any] | None = None
    owner_references: list[dict[str, Any]] | None = None


class _Outline(Model, frozen=True):
    """An object of which only the metadata is decoded."""

    metadata: Metadata = Metadata()


def metadata_of(text: Raw | bytes) -> Metadata:
    """Return the annotations and owners in an object's JSON."""
    return msgspec.json.decode(text, type=_Outline).metadata


# Yields objects' keys and texts. None drops an object that was replaced by one without text, such as a row
# of a table.
Texts = Callable[[], Iterable[tuple[Key, Raw | bytes | Model | None]]]


class Manifests:
    """The JSON text of a cluster's objects, by kind and key."""

    def __init__(self) -> None:
        # Both are by kind. `of` moves a kind's texts from the first to the second.
        self._deferred: dict[str, list[Texts]] = defaultdict(list)
        self._objects: dict[str, dict[Key, Raw | bytes | Model]] = defaultdict(dict)

    def defer(self, kind: str, texts: Texts) -> None:
        """Add texts that are fetched when their kind is first asked for. `texts` must be picklable."""
        self._deferred[kind].append(texts)

    def forget(self, kind: str, keys: Iterable[Key]) -> None:
        """Drop the texts of some objects."""
        listed = list(keys)
        self.defer(kind, functools.partial(zip, listed, [None] * len(listed)))

    def supply(self, kind: str, objects: Mapping[Key, Model]) -> None:
        """Add objects that vsched made itself, and that so have no text."""
        self.defer(kind, functools.partial(dict.items, dict(objects)))

    def of(self, kind: str) -> dict[Key, Raw | bytes | Model]:
        """Return a kind's texts by key, for the caller to read or edit. A supplied object stays a struct."""
        for texts in self._deferred.pop(kind, ()):
            for key, text in texts():
                if text is None:
                    self._objects[kind].pop(key, None)
                else:
                    self._objects[kind][key] = text
        return self._objects[kind]

    def get(self, kind: str, key: Key) -> dict[str, Any] | None:
        """Return one object as a dict, or None if it is unknown."""
        text = self.text(kind, key)
        return None if text is None else {"kind": kind} | msgspec.json.decode(text, type=dict[str, Any])

    def all(self, kind: str) -> dict[Key, dict[str, Any]]:
        """Return every object of a kind as a dict, by key."""
        return {key: self.get(kind, key) or {} for key in self.of(kind)}

    def metadata(self, kind: str, key: Key) -> Metadata:
        """Return an object's annotations and owners, which are empty if the object is unknown."""
        return metadata_of(self.text(kind, key) or b"{}")

    def text(self, kind: str, key: Key) -> Raw | bytes | None:
        """Return one object's JSON, or None if it is unknown."""
        found = self.of(kind).get(key)
        return msgspec.json.encode(found) if isinstance(found, Model) else found
