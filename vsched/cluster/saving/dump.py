"""A cluster's objects as manifests that can be edited. Only those that are edited get decoded."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from vsched.cluster.saving.changes import Json
from vsched.io.decoders import plain
from vsched.objects.base import Model
from vsched.objects.kinds import KINDS
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Provenance, Reference, Store

Text = Raw | bytes
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Json).decode
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode


class Dump:
    """The manifests of a store's objects, and of the pods that are added to it."""

    def __init__(self, store: Store) -> None:
        self._workloads = list(store.workload_positions)
        self._objects: dict[type[Object], dict[Key, Text | Json]] = {}
        self.earlier: dict[Reference, Text | None] = {}  # the first form of each object that was touched
        for name, kind in KINDS.items():
            objects = store[kind.type]
            texts: dict[Key, Any] = store.manifests.of(name) if objects else {}
            self._objects[kind.type] = {key: texts.get(key) or json_of(obj) for key, obj in objects.items()}
        if store.extra_node_columns:
            self._annotate_rows(store)

    def _annotate_rows(self, store: Store) -> None:
        """Give the nodes that were rows of tables their extra columns, as annotations."""
        from vsched.columns.extra_cells import node_annotations  # this imports Polars

        for name, annotations in node_annotations(store.extra_node_columns).items():
            if annotations and self.has(Node, ("", name)) and ("", name) not in store.manifests.of("Node"):
                manifest = self._objects[Node]["", name] = self.read(Node, ("", name))
                part(manifest, "metadata")["annotations"] = annotations

    def start_with_pods(self, pods: dict[Key, Text]) -> None:
        """Take these as the pods before any change."""
        self._objects[Pod] = dict(pods)

    def has(self, kind: type[Object], key: Key) -> bool:
        """Tell whether there is such an object now."""
        return key in self._objects[kind]

    def read(self, kind: type[Object], key: Key) -> Json:
        """Return a copy of a manifest."""
        return _decode(self.text(kind, key))

    def text(self, kind: type[Object], key: Key) -> Text:
        """Return a manifest as JSON."""
        found = self._objects[kind][key]
        return _encode(found) if isinstance(found, dict) else found

    def edit(self, kind: type[Object], key: Key) -> Json:
        """Return a manifest, to be changed in place."""
        found = self._objects[kind][key]
        return found if isinstance(found, dict) else self.put(kind, key, _decode(found))

    def put(self, kind: type[Object], key: Key, manifest: Json) -> Json:
        """Add or replace an object, and return its manifest."""
        self._touch(kind, key)
        self._objects[kind][key] = manifest
        return manifest

    def delete(self, kind: type[Object], key: Key) -> None:
        """Delete an object, if it is there."""
        self._touch(kind, key)
        self._objects[kind].pop(key, None)

    def encode(self, provenance: Provenance) -> bytes:
        """Return a List as JSON, with a line for each object."""
        items = b",\n".join(self._lines())
        return b'{"apiVersion":"v1","kind":"List","vsched":%b,"items":[\n%b\n]}\n' % (
            _encode(provenance),
            items,
        )

    def _touch(self, kind: type[Object], key: Key) -> None:
        if (kind, key) not in self.earlier:
            self.earlier[kind, key] = self.text(kind, key) if self.has(kind, key) else None

    def _lines(self) -> Iterator[bytes]:
        """Yield each object. Workloads come last and in their order, so any pods that they add do too."""
        workloads = dict.fromkeys(each for each in self._workloads if self.has(*each))
        for kind, objects in self._objects.items():
            yield from (self._line(kind, key) for key in objects if (kind, key) not in workloads)
        yield from (self._line(*each) for each in workloads)

    def _line(self, model: type[Object], key: Key) -> bytes:
        """Return an object with the kind, the name and the namespace that its source may have left out."""
        kind = KINDS[model.__name__]
        fields: Any = self._objects[model][key]
        if not isinstance(fields, dict):
            fields = _decode_fields(fields)
            fields["metadata"] = _decode_fields(fields.get("metadata", b"{}"))
        metadata = dict(fields.get("metadata") or {})
        metadata["name"] = key[1]
        if kind.namespaced:
            metadata["namespace"] = key[0] or "default"
        # Where versions differ in form, the reader tells them by that.
        header = {} if kind.beta_versions else {"apiVersion": kind.api_versions[0]}
        return msgspec.json.format(
            _encode(header | fields | {"kind": kind.name, "metadata": metadata}), indent=-1
        )


def json_of(obj: Model) -> bytes:
    """Return the fields of a struct that vsched reads, without those that the reader only learned to skip."""
    name = type(obj).__name__
    declared = next(each for each in reversed(type(obj).__mro__) if each.__name__ == name)
    return _encode(plain(declared).decode(_encode(obj)))


def manifest_of(obj: Model) -> Json:
    """Return `json_of` a struct, decoded."""
    return _decode(json_of(obj))


def part(manifest: Json, *path: str) -> Json:
    """Return the object at a path in a manifest, which is added if it is missing or null."""
    for name in path:
        if manifest.get(name) is None:
            manifest[name] = {}
        manifest = manifest[name]
    return manifest


def with_difference(value: Any, before: Any, after: Any) -> Any:
    """Change a part of a manifest as `before` was changed into `after`, and keep what neither of them has."""
    if before == after:
        return value
    if all(isinstance(each, dict) for each in (value, before, after)):
        kept = {name: own for name, own in value.items() if name in after or name not in before}
        return kept | {
            name: with_difference(value.get(name), before.get(name), new)
            for name, new in after.items()
            if new != before.get(name)
        }
    if all(isinstance(each, list) and len(each) == len(after) for each in (after, value, before)):
        return list(map(with_difference, value, before, after))
    return after
