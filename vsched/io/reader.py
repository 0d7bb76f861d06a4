"""JSON text as typed objects."""

import functools
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from vsched.errors import InputError, InputWarning
from vsched.io.sources import Source
from vsched.io.yaml import yaml_to_json
from vsched.objects.base import Model
from vsched.objects.fields import field_error
from vsched.objects.meta import Object
from vsched.objects.store import KINDS, ByKind, Key, Kind, Store, describe


class _List(Model, frozen=True):
    items: list[Raw] | None
    kind: str | None = None


class _Names(Model, frozen=True):
    name: Any = None
    namespace: Any = None


class _Header(Model, frozen=True):
    kind: str | None = None
    api_version: str | None = None
    metadata: _Names | None = None
    items: Raw = Raw()


_LIST, _HEADER, _VALUES = Decoder(_List), Decoder(_Header), Decoder(Raw)
_ITEMS: "Decoder[list[Raw] | None]" = Decoder(list[Raw] | None)


def encode_objects(name: str, objects: Iterable[Mapping[str, Any]]) -> Source:
    try:
        return Source(name, msgspec.json.Encoder(enc_hook=_as_dict).encode_lines(objects))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name}: not Kubernetes objects: {error}") from None


def _as_dict(value: object) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"JSON has no form for a {type(value).__name__}")
    return dict(value)


def read_objects(source: Source, store: Store, namespace: str = "default") -> None:
    """Add a source's objects to a store, where they replace any of the same name."""
    reader = _Reader(source.name, namespace, store)
    try:
        for kind, items in _documents(source):
            reader.read(items, kind)
    except RecursionError:
        raise InputError(f"{source.name}: nested too deeply") from None
    if replaced := store.merge(source.name, reader.objects):
        more = f" and {len(replaced) - 1:,} more" if len(replaced) > 1 else ""
        warnings.warn(f"{source.name}: replaces the earlier {replaced[0]}{more}", InputWarning, stacklevel=2)


def _documents(source: Source) -> list[tuple[str | None, list[Raw]]]:
    try:
        return _split(source.data)
    except msgspec.DecodeError as error:
        problem = str(error)
    # YAML in flow style starts like JSON too. A large or cut-off text is not that.
    if len(source.data) < 1 << 20 and "truncated" not in problem:
        try:
            return _split(yaml_to_json(source.data, source.name))
        except InputError:
            pass
    raise InputError(f"{source.name}: {_json_problem(problem, source.data)}")


def _split(data: bytes) -> list[tuple[str | None, list[Raw]]]:
    """Runs of objects, each with the kind of the list that it came from."""
    try:
        lists = _LIST.decode_lines(data)
        if all(_is_list(each.kind) for each in lists):
            return [(each.kind, each.items or []) for each in lists]
    except msgspec.ValidationError:
        pass
    return [(None, _VALUES.decode_lines(data))]


def _is_list(kind: str | None) -> bool:
    return kind is None or kind.endswith("List")


def _json_problem(problem: str, data: bytes) -> str:
    text, _, offset = problem.removeprefix("JSON is malformed: ").partition(" (byte ")
    if not offset:
        return "the JSON ends too early; is the file cut off?"
    line = data.count(b"\n", 0, int(offset.rstrip(")"))) + 1
    return f"line {line}: malformed JSON: {text}"


@functools.cache
def _decoder(kind: type[Object]) -> "Decoder[Object]":
    return Decoder(kind)


class _Reader:
    def __init__(self, source: str, namespace: str, store: Store) -> None:
        self._source, self._namespace, self._store = source, namespace, store
        self._seen = 0
        self.objects: ByKind = {}

    def read(self, items: list[Raw], list_kind: str | None) -> None:
        implied = (list_kind or "").removesuffix("List") or None
        position = 0
        while position < len(items):
            self._seen += 1
            header, kind = self._identify(items[position], implied)
            if header is None or kind is None:
                position += 1
            else:
                end = self._read_run(items, position, header, kind)
                self._seen += end - position - 1
                position = end

    def _identify(self, item: Raw, implied: str | None) -> tuple[_Header | None, Kind | None]:
        """An object's kind, if scheduling reads it. A list is read here and now."""
        start = bytes(memoryview(item)[:1])
        if start == b"n":
            return None, None
        try:
            header = _Header(items=item) if start == b"[" else _HEADER.decode(item)
            if header.items and _is_list(header.kind):
                self._seen -= 1
                self.read(_ITEMS.decode(header.items) or [], header.kind)
                return None, None
        except msgspec.ValidationError as error:
            raise self._invalid(f"object {self._seen}", f"{field_error(error)}") from None
        name = header.kind or implied
        if name is None:
            raise self._invalid(f"object {self._seen}", "kind: missing; is this a Kubernetes object?")
        kind = KINDS.get(name)
        if kind and (header.api_version is None or header.api_version.rpartition("/")[0] in kind.groups):
            return header, kind
        self._store.unread[name if kind is None else f"{name} ({header.api_version})"] += 1
        return None, None

    def _read_run(self, items: list[Raw], start: int, header: _Header, kind: Kind) -> int:
        """Read objects for as long as they are of one kind. Returns where the run ends."""
        decode, found = _decoder(kind.type).decode, self.objects.setdefault(kind.type, {})
        name, version, namespaced, default = header.kind, header.api_version, kind.namespaced, self._namespace
        for position in range(start, len(items)):
            try:
                obj = decode(items[position])
            except msgspec.ValidationError as error:
                if position > start:
                    return position
                raise self._invalid(self._name(header, kind), f"{field_error(error)}") from None
            if obj.kind != name or obj.api_version != version:
                return position
            meta = obj.metadata
            key = (meta.namespace or default if namespaced else "", meta.name or "")
            if not key[1] or key in found:
                key = self._generated_key(obj, kind, key, self._seen + position - start)
            found[key] = obj
        return len(items)

    def _generated_key(self, obj: Object, kind: Kind, key: Key, number: int) -> Key:
        if key[1]:
            raise self._invalid(describe(kind.type.__name__, key), "metadata.name: appears twice")
        if not obj.metadata.generate_name:
            raise self._invalid(f"{kind.type.__name__} (object {number})", "metadata.name: missing")
        taken = self.objects[kind.type], self._store[kind.type]
        number = sum(map(len, taken))
        while any((key[0], f"{obj.metadata.generate_name}{number}") in each for each in taken):
            number += 1
        return key[0], f"{obj.metadata.generate_name}{number}"

    def _name(self, header: _Header, kind: Kind) -> str:
        names = header.metadata
        if names is None or not names.name:
            return f"{kind.type.__name__} (object {self._seen})"
        namespace = names.namespace or self._namespace if kind.namespaced else ""
        return describe(kind.type.__name__, (namespace, names.name))

    def _invalid(self, subject: str, problem: str) -> InputError:
        return InputError(f"{self._source}: {subject}: {problem}")
