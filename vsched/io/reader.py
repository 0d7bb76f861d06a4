"""Decode JSON text into a store's objects, and report what is wrong with it.

Objects are decoded in runs of one kind, by the strict decoders of `decoders.py`. Only an object that they
refuse goes through the slow `Inspection`, which finds its faults and its unknown fields.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from vsched.errors import InputError
from vsched.io.decoders import Decoders, plain
from vsched.io.documents import Run, documents, is_list
from vsched.io.replacements import is_same_object, note_replaced
from vsched.io.sharing import Sharing
from vsched.io.sources import Source
from vsched.objects.base import Model
from vsched.objects.fields import field_error
from vsched.objects.findings import Findings, listing, warn
from vsched.objects.helm import HOOK, RELEASE_EVENTS, hook_events
from vsched.objects.kinds import KINDS, Kind
from vsched.objects.manifests import Texts, metadata_of
from vsched.objects.meta import Object
from vsched.objects.owners import WORKLOADS, Workload
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.rules import RAW_TYPES
from vsched.objects.store import ByKind, Key, Provenance, Reference, Store, describe
from vsched.objects.unmodelled import what_is_not_modelled
from vsched.validation.fields import Inspection
from vsched.validation.names import check_syntax
from vsched.validation.spelling import likely

if TYPE_CHECKING:
    from vsched.objects.podtable import PodTable


class _Names(Model, frozen=True):
    """The name and namespace of an object that may be invalid, for messages."""

    name: Any = None
    namespace: Any = None
    resource_version: Any = None


class _Header(Model, frozen=True):
    """As much of an object as tells its kind."""

    kind: str | None = None
    api_version: str | None = None
    metadata: _Names | None = None
    items: Raw = Raw()
    status: Raw = Raw()


_HEADER = Decoder(_Header)
_ITEMS: "Decoder[list[Raw] | None]" = Decoder(list[Raw] | None)
_CONFIGURATION = "KubeSchedulerConfiguration"
# Returns the fields of a PodSpec that stay JSON text. _RawFields decodes the four of them as one array.
_raw_fields = operator.attrgetter(*RAW_TYPES)
_RawFields = msgspec.defstruct("_RawFields", RAW_TYPES.items(), bases=(Model,), array_like=True)
_encode = msgspec.json.Encoder().encode


def encode_objects(name: str, objects: Iterable[object]) -> Source:
    """Turn Python mappings into a source, so that they are read as a file would be."""
    try:
        return Source(name, msgspec.json.Encoder(enc_hook=_as_dict).encode_lines(objects))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name}: not Kubernetes objects: {error}") from None


def _as_dict(value: object) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"JSON has no form for a {type(value).__name__}")
    return dict(value)


class Reader:
    """Adds the objects of sources to a store. An invalid object is reported to the findings instead."""

    def __init__(self, store: Store, namespace: str, findings: Findings) -> None:
        self.store = store
        self.namespace = namespace  # for the objects that name none
        self.findings = findings
        self._decoders = Decoders()
        self._sharing = Sharing()
        self._replaced: dict[str, list[Reference]] | None = None  # by file, while a folder is being read
        self._begin("")

    def _begin(self, source: str) -> None:
        """Reset all that is kept about the source that is being read."""
        self._source = source
        self._seen = 0  # how many objects it has had, to number them in messages
        self._objects: ByKind = {}
        self._texts: dict[type[Object], dict[Key, Raw]] = {}  # the JSON of each of them
        # Whether Helm's annotation is anywhere in its text. A dump never asks, and so is not searched.
        self._has_hooks: Callable[[], bool] = bool
        self._likely_kind: str | None = None
        self._has_configuration = False  # whether it has been found to hold a scheduler's
        self._idle_hooks: list[str] = []  # the hooks that neither an install nor an upgrade creates
        self._positions: dict[Reference, int] = {}  # for each workload, how many pods come before it
        self._pod_rules: set[bytes] = set()  # each distinct text of pods' raw fields

    def read(self, source: Source, runs: list[Run] | None = None, likely_kind: str | None = None) -> None:
        """Add the objects of a source whose format is JSON. `runs` are its `documents`, if at hand.

        `likely_kind` is for the objects of a dump that show no kind in any way.
        """
        self._begin(source.name)
        self._likely_kind = likely_kind
        self._has_hooks = functools.cache(lambda: HOOK.encode() in source.data)
        runs = documents(source) if runs is None else runs
        try:
            for run in runs:
                self._read_items(run.items, run.kind)
            self._check_pods()
            for workload in WORKLOADS:
                self._check_workloads(workload)
            self._check_syntax()
        except RecursionError:
            raise InputError(f"{source.name}: nested too deeply") from None
        if not runs:
            warn(f"{source.name}: is empty")
        if self._idle_hooks:
            hooks = listing(self._idle_hooks, 5)
            warn(f"{source.name}: passed over Helm hooks that no install or upgrade runs: {hooks}")
        texts: dict[type[Object], Texts] = {
            model: functools.partial(dict.items, own) for model, own in self._texts.items()
        }
        self.merge(source.name, self._objects, texts, provenances=[run.provenance for run in runs])
        self.store.workload_positions |= self._positions

    def merge(
        self,
        source: str,
        objects: ByKind,
        texts: Mapping[type[Object], Texts],
        table: "PodTable | None" = None,
        provenances: Sequence[Provenance] = (),
    ) -> None:
        """Put a source's objects, their manifests and its table of pods into the store.

        An object that differs from the earlier one of its name gets a warning.
        """
        store = self.store
        store.add_provenance(provenances or [Provenance()])
        replaced = store.merge(source, objects) | (store.merge_table(table) if table else {})
        earlier_texts = [store.manifests.text(kind.__name__, key) for kind, key in replaced]
        for model, own in texts.items():
            store.manifests.defer(model.__name__, own)
        changed = []
        for ((kind, key), earlier), earlier_text in zip(replaced.items(), earlier_texts, strict=True):
            text = store.manifests.text(kind.__name__, key) if kind in texts else None
            if text and earlier_text:
                is_same = is_same_object(earlier_text, text)
            else:  # a row of a table has no manifest
                is_same = earlier is not None and earlier == store[kind].get(key)
            if not is_same:
                changed.append((kind, key))
                if isinstance(earlier, Workload):
                    store.replaced_workloads.setdefault((kind, key), (earlier, earlier_text))
        if self._replaced is None:
            note_replaced(source, changed)
        elif changed:
            self._replaced.setdefault(source, []).extend(changed)

    @contextlib.contextmanager
    def one_warning_for(self, folder: str) -> Iterator[None]:
        """Give one warning for all that the sources read in this block replace."""
        by_file = self._replaced = {}
        try:
            yield
        finally:
            self._replaced = None
        subject = next(iter(by_file)) if len(by_file) == 1 else folder
        note_replaced(subject, [each for own in by_file.values() for each in own])

    def decode(self, text: bytes, model: type[Object], source: str, subject: str) -> Object | None:
        """Decode and check one object without adding it to the store. Return None if it is invalid."""
        self._source = source
        try:
            obj: Object = self._decoders.of(model).decode(text)
        except msgspec.ValidationError:
            return self._inspect(text, model, subject)
        if isinstance(obj, Pod) and not self._raw_fields_decode(_encode(_raw_fields(obj.spec))):
            return self._inspect(text, model, subject)
        return obj

    def _read_items(self, items: list[Raw], list_kind: str | None) -> None:
        """Read the items of a list. An item without a kind gets the one that `list_kind` implies."""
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
        """Return an object's header and kind, or two Nones if there is nothing to decode.

        A nested list is read here and now. An invalid object or one of another kind is reported or counted.
        """
        start = bytes(memoryview(item)[:1])
        if start == b"n" or (len(item) == len(b"{}") and start == b"{"):  # null, or an empty object
            return None, None
        try:
            header = _Header(items=item) if start == b"[" else _HEADER.decode(item)
            if header.items and is_list(header.kind):
                self._seen -= 1  # a list is not counted as an object
                self._read_items(_ITEMS.decode(header.items) or [], header.kind)
                return None, None
        except msgspec.ValidationError as error:
            self._invalid(f"object {self._seen}", f"{field_error(error)}")
            return None, None
        name = header.kind or implied or _evident_kind(header)
        if name is None and header.metadata and header.metadata.resource_version:
            name = self._likely_kind
        if name is None:
            self._invalid(f"object {self._seen}", "kind: missing; is this a Kubernetes object?")
            return None, None
        # The API server's list of its own PodGroups gives its items no apiVersion.
        if name == "PodGroup" and header.api_version is None and b'"schedulingPolicy"' in bytes(item):
            header = msgspec.structs.replace(header, api_version="scheduling.k8s.io/v1beta1")
        kind = KINDS.get(name)
        if kind and (header.api_version is None or header.api_version.rpartition("/")[0] in kind.groups):
            return header, kind
        self._pass_over(name, header, item)
        return None, None

    def _pass_over(self, name: str, header: _Header, item: Raw) -> None:
        """Count an object of a kind that is not read, and warn if it looks like a mistake."""
        subject = f"{self._source}: object {self._seen}"
        version = header.api_version
        group = (version or "").rpartition("/")[0]
        unread = self.store.unread
        not_modelled = what_is_not_modelled(name, group, bytes(item))
        if name == _CONFIGURATION or (name == "ConfigMap" and _CONFIGURATION.encode() in bytes(item)):
            if not self._has_configuration:
                warn(f"{subject}: a scheduler configuration takes effect only through --config")
            self._has_configuration = True
        elif name in KINDS:
            # The groups of custom resources have a dot.
            if "." not in group:
                self.findings.misspelt(subject, f"apiVersion: {version} has no kind {name}")
            name = f"{name} ({version})"
        elif is_list(name) and (meant := _likely_items(item)):
            self.findings.misspelt(subject, f"{meant}: unknown field; did you mean items?")
        elif name not in unread:
            known = [each for each, kind in KINDS.items() if group in kind.groups or version is None]
            if header.items:
                known = ["List", *(f"{each}List" for each in known)]
            if meant := likely(name, known):
                self.findings.misspelt(subject, f"kind: {name} is unknown; did you mean {meant}?")
        if not_modelled:
            self.store.unmodelled[not_modelled, name] += 1
        else:
            unread[name] += 1

    def _read_run(self, items: list[Raw], start: int, header: _Header, kind: Kind) -> int:
        """Read objects from `start` for as long as they are of one kind, and return where the run ends."""
        # The loop runs for every object of a dump, so all that it needs is in local variables.
        decode = self._decoders.of(kind.type).decode
        found = self._objects.setdefault(kind.type, {})
        texts = self._texts.setdefault(kind.type, {})
        has_hooks = self._has_hooks
        name, version = header.kind, header.api_version
        namespaced = kind.namespaced
        default_namespace = self.namespace
        is_pod = kind.type is Pod
        is_workload = kind.type in WORKLOADS
        last_rules = None
        for position in range(start, len(items)):
            try:
                obj = decode(items[position])
            except msgspec.ValidationError:
                if position > start:  # it may be of another kind, so it starts a run of its own
                    return position
                obj = self._inspect(items[position], kind.type, self._name(header, kind))
                if obj is None:
                    return position + 1
                decode = self._decoders.of(kind.type).decode  # it may have learned a field
            if position > start and (obj.kind != name or obj.api_version != version):
                return position
            meta = obj.metadata
            key = ((meta.namespace or default_namespace) if namespaced else "", meta.name or "")
            is_taken = key in found
            may_meet_hook = (meta.annotations is not None or is_taken) and not meta.resource_version
            if may_meet_hook and has_hooks():
                if not self._is_created(items[position], kind, key):
                    continue
                is_taken = key in found
            if is_taken or not key[1]:
                if key[1] and is_same_object(texts[key], items[position]):
                    continue
                key = self._generated_key(obj, kind, key, self._seen + position - start)
                if not key[1]:
                    continue
            found[key] = obj
            texts[key] = items[position]
            if is_pod:
                # This is cheapest now, while the pod is in the processor's cache.
                rules = _raw_fields(obj.spec)
                if rules != last_rules:
                    self._pod_rules.add(_encode(rules))
                    last_rules = rules
                if obj.status is not None:
                    self._sharing.share(obj)
            elif is_workload:
                self._positions[kind.type, key] = self.store.pods_read + len(self._objects.get(Pod, ()))
        return len(items)

    def _is_created(self, text: Raw, kind: Kind, key: Key) -> bool:
        """Return whether installing or upgrading a chart creates an object, and clear its name if so.

        Helm deletes a hook before it creates another of the same name, so two never exist together. The later
        is kept, unless the earlier is part of the release itself.
        """
        events = hook_events(metadata_of(text))
        subject = describe(kind.type.__name__, key)
        if events and not events & RELEASE_EVENTS:
            self._idle_hooks.append(subject)
            return False
        earlier = self._texts[kind.type].get(key)
        if earlier is None:
            return True
        if not hook_events(metadata_of(earlier)):
            return not events
        if _spec_of(earlier) != _spec_of(text):
            warn(f"{self._source}: {subject} is a Helm hook that appears twice; only the last is tried")
        del self._objects[kind.type][key]
        return True

    def _inspect(self, text: Raw | bytes, model: type[Object], subject: str) -> Object | None:
        """Decode an object the slow way and report all its faults. Return None if it is invalid."""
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

    def _check_pods(self) -> None:
        """Check each distinct text of the pods' raw fields, and inspect the pods that have a doubtful one."""
        doubtful = {text for text in self._pod_rules if not self._raw_fields_decode(text)}
        if not doubtful:
            return
        for key, pod in list(self._objects[Pod].items()):
            if _encode(_raw_fields(pod.spec)) in doubtful:
                self._inspect_again(Pod, key)

    def _check_workloads(self, model: type[Object]) -> None:
        """Inspect the workloads that no API server has admitted, and those with doubtful raw fields."""
        workloads = self._objects.get(model, {})
        texts = {key: _encode(_raw_fields(each.spec.template.spec)) for key, each in workloads.items()}
        doubtful = {text for text in set(texts.values()) if not self._raw_fields_decode(text)}
        for key, workload in list(workloads.items()):
            _detach(workload.spec.template.spec)
            if not workload.metadata.resource_version or texts[key] in doubtful:
                self._inspect_again(model, key)

    def _inspect_again(self, model: type[Object], key: Key) -> None:
        """Replace an object that has been read by its cleaned form, or drop it if it is invalid."""
        found = self._objects[model]
        cleaned = self._inspect(_encode(found[key]), model, describe(model.__name__, key))
        if cleaned is None:
            del found[key]
        else:
            found[key] = cleaned

    def _check_syntax(self) -> None:
        """Check the names and labels of all objects except pods, which are checked once they are packed."""
        for model, found in self._objects.items():
            if model is not Pod:
                check_syntax(model, found, functools.partial(self._locate, model), self.findings)

    def _locate(self, model: type[Object], key: Key) -> str:
        return f"{self._source}: {describe(model.__name__, key)}"

    def _raw_fields_decode(self, text: bytes) -> bool:
        """Return whether the text of a spec's raw fields is valid and has no unknown field."""
        try:
            self._decoders.of(_RawFields).decode(text)
        except msgspec.ValidationError:
            return False
        return True

    def _generated_key(self, obj: Object, kind: Kind, key: Key, number: int) -> Key:
        """Return a key for an object whose name is missing or taken, from its generateName.

        If there can be none, report the object by its `number` and return a key with an empty name.
        """
        namespace, name = key
        if name:
            self._invalid(describe(kind.type.__name__, key), "metadata.name: appears twice")
            return namespace, ""
        prefix = obj.metadata.generate_name
        if not prefix:
            self._invalid(f"{kind.type.__name__} (object {number})", "metadata.name: missing")
            return namespace, ""
        taken = self._objects[kind.type], self.store[kind.type]
        suffix = sum(map(len, taken))
        while any((namespace, f"{prefix}{suffix}") in each for each in taken):
            suffix += 1
        return namespace, f"{prefix}{suffix}"

    def _name(self, header: _Header, kind: Kind) -> str:
        """Return what a message calls an object that could not be decoded."""
        names = header.metadata
        if names is None or not names.name:
            return f"{kind.type.__name__} (object {self._seen})"
        namespace = (names.namespace or self.namespace) if kind.namespaced else ""
        return describe(kind.type.__name__, (namespace, names.name))

    def _invalid(self, subject: str, problem: str) -> None:
        self.findings.error(f"{self._source}: {subject}: {problem}")


def _detach(spec: PodSpec) -> None:
    """Copy a spec's raw fields out of the file's text, which a workload would otherwise keep in memory."""
    for field in RAW_TYPES:
        msgspec.structs.force_setattr(spec, field, getattr(spec, field).copy())


def _spec_of(text: Raw) -> Raw | None:
    fields: dict[str, Raw] = plain(dict[str, Raw]).decode(text)
    return fields.get("spec")


def _evident_kind(header: _Header) -> str | None:
    """Recognise a node or a pod by its status, since Go's clients drop the kinds of a list and its items."""
    status = msgspec.json.decode(header.status) if header.status else None
    if not isinstance(status, dict):
        return None
    if status.keys() & {"nodeInfo", "allocatable"}:
        return "Node"
    return "Pod" if "qosClass" in status else None


def _likely_items(item: Raw) -> str | None:
    """Return "items" if an object has a field that looks like a misspelling of it."""
    return likely("items", plain(dict[str, Raw]).decode(item))
