"""JSON text as typed objects."""

import functools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from vsched.errors import InputError
from vsched.io.decoders import Decoders, plain
from vsched.io.documents import documents, is_list
from vsched.io.sharing import Sharing
from vsched.io.sources import Source
from vsched.objects.base import Model
from vsched.objects.fields import field_error
from vsched.objects.findings import Findings, and_more, warn
from vsched.objects.kinds import KINDS, Kind
from vsched.objects.meta import Object
from vsched.objects.owners import WORKLOADS
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.rules import RAW_TYPES
from vsched.objects.store import ByKind, Key, Reference, Store, describe
from vsched.validation.fields import Inspection
from vsched.validation.names import check_syntax
from vsched.validation.spelling import likely


class _Names(Model, frozen=True):
    name: Any = None
    namespace: Any = None


class _Header(Model, frozen=True):
    kind: str | None = None
    api_version: str | None = None
    metadata: _Names | None = None
    items: Raw = Raw()
    status: Raw = Raw()


_HEADER = Decoder(_Header)
_ITEMS: "Decoder[list[Raw] | None]" = Decoder(list[Raw] | None)
_CONFIGURATION = "KubeSchedulerConfiguration"
_raw_fields = operator.attrgetter(*RAW_TYPES)
_RawFields = msgspec.defstruct("_RawFields", RAW_TYPES.items(), bases=(Model,), array_like=True)
_encode = msgspec.json.Encoder().encode


def encode_objects(name: str, objects: Iterable[object]) -> Source:
    try:
        return Source(name, msgspec.json.Encoder(enc_hook=_as_dict).encode_lines(objects))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name}: not Kubernetes objects: {error}") from None


def _as_dict(value: object) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"JSON has no form for a {type(value).__name__}")
    return dict(value)


def note_replaced(source: str, replaced: list[str]) -> None:
    if replaced:
        warn(f"{source}: replaces the earlier {replaced[0]}{and_more(len(replaced))}")


class Reader:
    """Adds sources' objects to a store. An invalid object goes to the findings instead."""

    def __init__(self, store: Store, namespace: str, findings: Findings) -> None:
        self.store, self.namespace, self.findings = store, namespace, findings
        self._decoders = Decoders()
        self._source, self._seen, self._sharing = "", 0, Sharing()
        self._objects: ByKind = {}
        self._texts: dict[type[Object], list[Raw]] = {}  # beside `_objects`, unless there are errors
        self._positions: dict[Reference, int] = {}
        self._pod_rules: set[bytes] = set()  # each distinct text of pods' raw fields

    def read(self, source: Source) -> None:
        self._source, self._seen = source.name, 0
        self._objects, self._texts, self._positions, self._pod_rules = {}, {}, {}, set()
        try:
            runs = documents(source)
            for kind, items in runs:
                self._read_items(items, kind)
            self._check_specs()
            self._check_syntax()
        except RecursionError:
            raise InputError(f"{source.name}: nested too deeply") from None
        if not runs:
            warn(f"{source.name}: is empty")
        note_replaced(source.name, self.store.merge(source.name, self._objects))
        self.store.workload_positions |= self._positions
        for model, texts in self._texts.items():
            self.store.manifests.defer(
                model.__name__, functools.partial(zip, list(self._objects[model]), texts)
            )

    def decode(self, text: bytes, model: type[Object], source: str, subject: str) -> Object | None:
        """One object that is not for the store. None if it is invalid."""
        self._source = source
        try:
            obj: Object = self._decoders.of(model).decode(text)
        except msgspec.ValidationError:
            return self._inspect(text, model, subject)
        if isinstance(obj, Pod) and not self._raw_fields_decode(_encode(_raw_fields(obj.spec))):
            return self._inspect(text, model, subject)
        return obj

    def _read_items(self, items: list[Raw], list_kind: str | None) -> None:
        implied = (list_kind or "").removesuffix("List") or None
        position = 0
        while position < len(items):
            self._seen += 1
            header, kind = self._identify(items[position], implied)
            if header is None or kind is None:
                position += 1
            else:
                end = self._read_run(items, position, header, kind)
                self._texts.setdefault(kind.type, []).extend(items[position:end])
                self._seen += end - position - 1
                position = end

    def _identify(self, item: Raw, implied: str | None) -> tuple[_Header | None, Kind | None]:
        """An object's kind, if scheduling reads it. A list is read here and now."""
        start = bytes(memoryview(item)[:1])
        if start == b"n" or (len(item) == len(b"{}") and start == b"{"):
            return None, None
        try:
            header = _Header(items=item) if start == b"[" else _HEADER.decode(item)
            if header.items and is_list(header.kind):
                self._seen -= 1
                self._read_items(_ITEMS.decode(header.items) or [], header.kind)
                return None, None
        except msgspec.ValidationError as error:
            self._invalid(f"object {self._seen}", f"{field_error(error)}")
            return None, None
        name = header.kind or implied or _evident_kind(header)
        if name is None:
            self._invalid(f"object {self._seen}", "kind: missing; is this a Kubernetes object?")
            return None, None
        kind = KINDS.get(name)
        if kind and (header.api_version is None or header.api_version.rpartition("/")[0] in kind.groups):
            return header, kind
        self._pass_over(name, header, item)
        return None, None

    def _pass_over(self, name: str, header: _Header, item: Raw) -> None:
        subject, version = f"{self._source}: object {self._seen}", header.api_version
        group, unread = (version or "").rpartition("/")[0], self.store.unread
        if name == _CONFIGURATION or (name == "ConfigMap" and _CONFIGURATION.encode() in bytes(item)):
            warn(f"{subject}: a scheduler configuration takes effect only through --config")
        elif name in KINDS:
            # The groups of custom resources have a dot.
            if "." not in group:
                self.findings.misspelt(subject, f"apiVersion: {version} has no kind {name}")
            name = f"{name} ({version})"
        elif is_list(name) and (meant := _likely_items(item)):
            self.findings.misspelt(subject, f"{meant}: unknown field; did you mean items?")
        elif name not in unread:
            known = [each for each, kind in KINDS.items() if group in kind.groups]
            if meant := likely(name, ["List", *(f"{each}List" for each in known)] if header.items else known):
                self.findings.misspelt(subject, f"kind: {name} is unknown; did you mean {meant}?")
        unread[name] += 1

    def _read_run(self, items: list[Raw], start: int, header: _Header, kind: Kind) -> int:
        """Read objects for as long as they are of one kind. Returns where the run ends."""
        decode, found = self._decoders.of(kind.type).decode, self._objects.setdefault(kind.type, {})
        name, version, namespaced, default = header.kind, header.api_version, kind.namespaced, self.namespace
        is_pod, is_workload, last_rules = kind.type is Pod, kind.type in WORKLOADS, None
        for position in range(start, len(items)):
            try:
                obj = decode(items[position])
            except msgspec.ValidationError:
                if position > start:
                    return position
                obj = self._inspect(items[position], kind.type, self._name(header, kind))
                if obj is None:
                    return position + 1
                decode = self._decoders.of(kind.type).decode
            if position > start and (obj.kind != name or obj.api_version != version):
                return position
            meta = obj.metadata
            key = (meta.namespace or default if namespaced else "", meta.name or "")
            if not key[1] or key in found:
                key = self._generated_key(obj, kind, key, self._seen + position - start)
                if not key[1]:
                    continue
            found[key] = obj
            if is_pod:
                # This is cheapest now, while the pod is in the processor's cache.
                if (rules := _raw_fields(obj.spec)) != last_rules:
                    self._pod_rules.add(_encode(last_rules := rules))
                if obj.status is not None:
                    self._sharing.share(obj)
            elif is_workload:
                self._positions[kind.type, key] = self.store.pods_read + len(self._objects.get(Pod, ()))
        return len(items)

    def _inspect(self, text: Raw | bytes, model: type[Object], subject: str) -> Object | None:
        try:
            found = Inspection(msgspec.json.decode(text), model)
        except msgspec.DecodeError as error:  # a number out of range
            self._invalid(subject, str(error))
            return None
        for field in found.unknown:
            if not field.problem or self.findings.misspelt(f"{self._source}: {subject}", field.problem):
                self._decoders.learn(field)
        for problem in found.errors:
            self._invalid(subject, problem)
        return None if found.errors else plain(model).decode(_encode(found.cleaned))

    def _check_specs(self) -> None:
        """Check the raw fields of pod specs, once for each distinct text, and all of a typed workload."""
        for model in (Pod, *WORKLOADS):
            found = self._objects.get(model, {})
            spec = operator.attrgetter("spec" if model is Pod else "spec.template.spec")
            texts = (
                self._pod_rules
                if model is Pod
                else set(map(_encode, map(_raw_fields, map(spec, found.values()))))
            )
            bad = {text for text in texts if not self._raw_fields_decode(text)}
            if model is Pod and not bad:
                continue
            for key, obj in list(found.items()):
                if model is not Pod:
                    _detach(spec(obj))
                typed = model is not Pod and not obj.metadata.resource_version
                if typed or _encode(_raw_fields(spec(obj))) in bad:
                    found[key] = self._inspect(_encode(obj), model, describe(model.__name__, key))
                    if found[key] is None:
                        del found[key]

    def _check_syntax(self) -> None:
        """Pods are too many for this, and are checked once they are packed."""
        for model, found in self._objects.items():
            if model is not Pod:
                check_syntax(model, found, functools.partial(self._locate, model), self.findings)

    def _locate(self, model: type[Object], key: Key) -> str:
        return f"{self._source}: {describe(model.__name__, key)}"

    def _raw_fields_decode(self, text: bytes) -> bool:
        try:
            self._decoders.of(_RawFields).decode(text)
        except msgspec.ValidationError:
            return False
        return True

    def _generated_key(self, obj: Object, kind: Kind, key: Key, number: int) -> Key:
        """Its name is empty if there can be none."""
        if key[1]:
            self._invalid(describe(kind.type.__name__, key), "metadata.name: appears twice")
            return key[0], ""
        if not obj.metadata.generate_name:
            self._invalid(f"{kind.type.__name__} (object {number})", "metadata.name: missing")
            return key
        taken = self._objects[kind.type], self.store[kind.type]
        number = sum(map(len, taken))
        while any((key[0], f"{obj.metadata.generate_name}{number}") in each for each in taken):
            number += 1
        return key[0], f"{obj.metadata.generate_name}{number}"

    def _name(self, header: _Header, kind: Kind) -> str:
        names = header.metadata
        if names is None or not names.name:
            return f"{kind.type.__name__} (object {self._seen})"
        namespace = names.namespace or self.namespace if kind.namespaced else ""
        return describe(kind.type.__name__, (namespace, names.name))

    def _invalid(self, subject: str, problem: str) -> None:
        self.findings.error(f"{self._source}: {subject}: {problem}")


def _detach(spec: PodSpec) -> None:
    """A workload outlives loading, and its raw fields would keep the whole file in memory."""
    for field in RAW_TYPES:
        msgspec.structs.force_setattr(spec, field, getattr(spec, field).copy())


def _evident_kind(header: _Header) -> str | None:
    """Go's clients drop the kind of a list and of its items. What a kubelet reports gives it away."""
    status = msgspec.json.decode(header.status) if header.status else None
    if isinstance(status, dict) and status.keys() & {"nodeInfo", "allocatable"}:
        return "Node"
    return "Pod" if isinstance(status, dict) and "qosClass" in status else None


def _likely_items(item: Raw) -> str | None:
    return likely("items", plain(dict[str, Raw]).decode(item))
