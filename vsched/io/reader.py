"""Decode JSON text into a store's objects.

Objects are decoded in runs of one kind, by the strict decoders of `decoders.py`. Only an object that they
refuse goes through the slow `Checker`, which finds its faults and its unknown fields.
"""

import contextlib
import functools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from vsched.errors import InputError
from vsched.io.checker import Checker
from vsched.io.decoders import Decoders, plain
from vsched.io.documents import Run, documents, is_list
from vsched.io.headers import Header, OtherKinds, evident_kind, with_evident_version
from vsched.io.replacements import is_same_object, note_replaced
from vsched.io.sharing import PodDecoder
from vsched.io.sources import Source
from vsched.objects.fields import field_error
from vsched.objects.findings import Findings, listing, warn
from vsched.objects.helm import HOOK, RELEASE_EVENTS, hook_events
from vsched.objects.kinds import CUSTOM_JOBS, Kind, find_kind
from vsched.objects.manifests import Texts, metadata_of
from vsched.objects.meta import Object
from vsched.objects.owners import WORKLOADS, Workload
from vsched.objects.pod import Pod
from vsched.objects.resource_claims import ResourceClaim
from vsched.objects.store import ByKind, Key, Provenance, Reference, Store, describe

if TYPE_CHECKING:
    from vsched.io.tables.mapping import ColumnMapping
    from vsched.objects.podtable import PodTable


_CHUNK = 128  # so many decoded pods stay in the processor's cache
_HEADER = Decoder(Header)
_ITEMS: "Decoder[list[Raw] | None]" = Decoder(list[Raw] | None)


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


class _SourceTexts:
    """The JSON of a source's objects of one kind. Lists fill quicker than a dict, which few sources need."""

    def __init__(self) -> None:
        self.keys: list[Key] = []
        self.texts: list[Raw] = []  # beside `keys`
        self._by_key: dict[Key, Raw] = {}
        self._indexed = 0  # how many of `keys` that dict has taken in

    def by_key(self) -> dict[Key, Raw]:
        """Return the latest text of each key."""
        self._by_key.update(zip(self.keys[self._indexed :], self.texts[self._indexed :], strict=True))
        self._indexed = len(self.keys)
        return self._by_key


class Reader:
    """Adds the objects of sources to a store. An invalid object is reported to the findings instead."""

    def __init__(self, store: Store, namespace: str, findings: Findings, columns: Sequence[str] = ()) -> None:
        self.store = store
        self.plugin_columns = columns  # the extra columns of tables that plugins will read
        self.mappings: list[ColumnMapping] = []  # for the tables that have their own headers and units
        self.swf_sizes: dict[str, int] = {}  # by SWF file: the processors of its machine, or 0 if unknown
        self.namespace = namespace  # for the objects that name none
        self.findings = findings
        self._decoders = Decoders()
        self._pods = PodDecoder(self._decoders)
        self._replaced: dict[str, list[Reference]] | None = None  # by file, while a folder is being read
        self._begin("")

    def _begin(self, source: str) -> None:
        """Reset all that is kept about the source that is being read."""
        self._source = source
        self._checker = Checker(source, self._decoders, self.findings)
        self._other_kinds = OtherKinds(source, self.store, self.namespace, self.findings)
        self._seen = 0  # how many objects it has had, to number them in messages
        self._objects: ByKind = {}
        self._texts: dict[type[Object], _SourceTexts] = defaultdict(_SourceTexts)  # the JSON of each of them
        # Whether Helm's annotation is anywhere in its text. A dump never asks, and so is not searched.
        self._has_hooks: Callable[[], bool] = bool
        self._likely_kind: str | None = None
        self._idle_hooks: list[str] = []  # the hooks that neither an install nor an upgrade creates
        self._positions: dict[Reference, int] = {}  # for each workload, how many pods come before it

    def read(self, source: Source, runs: list[Run] | None = None, likely_kind: str | None = None) -> None:
        """Add the objects of a source whose format is JSON. `runs` are its `documents`, if at hand.

        `likely_kind` is for the objects of a dump that show no kind in any way.
        """
        self._begin(source.name)
        self._pods.begin_source(len(source.data))
        self._likely_kind = likely_kind
        self._has_hooks = functools.cache(lambda: HOOK.encode() in source.data)
        runs = documents(source) if runs is None else runs
        try:
            for run in runs:
                self._read_items(run.items, run.kind)
            self._checker.check(self._objects, self._pods.rules)
        except RecursionError:
            raise InputError(f"{source.name}: nested too deeply") from None
        if not runs:
            warn(f"{source.name}: is empty")
        if self._idle_hooks:
            hooks = listing(self._idle_hooks, 5)
            warn(f"{source.name}: passed over Helm hooks that no install or upgrade runs: {hooks}")
        texts: dict[type[Object], Texts] = {
            model: functools.partial(zip, own.keys, own.texts) for model, own in self._texts.items()
        }
        self.merge(source.name, self._objects, texts, provenances=[run.provenance for run in runs])
        self.store.workload_positions |= self._positions
        self.store.pods_show_jobs |= self._pods.has_seen_job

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
                elif isinstance(earlier, ResourceClaim):
                    store.replaced_claims.setdefault(key, earlier)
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
        return Checker(source, self._decoders, self.findings).decode(text, model, subject)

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

    def _identify(self, item: Raw, implied: str | None) -> tuple[Header | None, Kind | None]:
        """Return an object's header and kind, or two Nones if there is nothing to decode.

        A nested list is read here and now. An invalid object or one of another kind is reported or counted.
        """
        start = bytes(memoryview(item)[:1])
        if start == b"n" or (len(item) == len(b"{}") and start == b"{"):  # null, or an empty object
            return None, None
        try:
            header = Header(items=item) if start == b"[" else _HEADER.decode(item)
            if header.items and is_list(header.kind):
                self._seen -= 1  # a list is not counted as an object
                self._read_items(_ITEMS.decode(header.items) or [], header.kind)
                return None, None
        except msgspec.ValidationError as error:
            self._checker.invalid(f"object {self._seen}", f"{field_error(error)}")
            return None, None
        name = header.kind or implied or evident_kind(header)
        if name is None and header.metadata and header.metadata.resource_version:
            name = self._likely_kind
        if name is None:
            self._checker.invalid(f"object {self._seen}", "kind: missing; is this a Kubernetes object?")
            return None, None
        header = with_evident_version(name, header, item)
        if kind := find_kind(name, header.api_version):
            return header, kind
        self._other_kinds.pass_over(name, header, item, self._seen)
        return None, None

    def _read_run(self, items: list[Raw], start: int, header: Header, kind: Kind) -> int:
        """Read objects from `start` for as long as they are of one kind, and return where the run ends."""
        is_pod = kind.type is Pod
        if is_pod and (end := self._read_ordinary_pods(items, start, header)) > start:
            return end
        # For pods this is the slow way, so the quick one gets another try after a chunk.
        end = min(start + _CHUNK, len(items)) if is_pod else len(items)
        decode = self._decoders.of(kind.type).decode
        found = self._objects.setdefault(kind.type, {})
        texts = self._texts[kind.type]
        has_hooks = self._has_hooks
        name, version = header.kind, header.api_version
        namespaced = kind.namespaced
        default_namespace = self.namespace
        is_workload = kind.type in WORKLOADS or kind.type in CUSTOM_JOBS
        for position in range(start, end):
            try:
                obj = decode(items[position])
            except msgspec.ValidationError:
                if position > start:  # it may be of another kind, so it starts a run of its own
                    return position
                obj = self._checker.inspect(items[position], kind.type, self._name(header, kind))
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
                if key[1] and is_same_object(texts.by_key()[key], items[position]):
                    continue
                key = self._generated_key(obj, kind, key, self._seen + position - start)
                if not key[1]:
                    continue
            found[key] = obj
            texts.keys.append(key)
            texts.texts.append(items[position])
            if is_pod:
                self._pods.share(obj)
            elif is_workload:
                self._positions[kind.type, key] = self.store.pods_read + len(self._objects.get(Pod, ()))
        return end

    def _read_ordinary_pods(self, items: list[Raw], start: int, header: Header) -> int:
        """Read pods a chunk at a time while none needs care, and return the position of the first unread one.

        A pod needs care if the strict decoder refuses it, its name is missing or taken, or it may be a hook.
        """
        found, texts = self._objects.setdefault(Pod, {}), self._texts[Pod]
        default_namespace, kind, version = self.namespace, header.kind, header.api_version
        position, size = start, 1
        while pods := self._pods.decode(items[position : position + size]):
            metas = [pod.metadata for pod in pods if pod.kind == kind and pod.api_version == version]
            keys = [(meta.namespace or default_namespace, meta.name) for meta in metas if meta.name]
            may_be_hooks = [meta for meta in metas if meta.annotations and not meta.resource_version]
            if len(keys) < len(pods) or (may_be_hooks and self._has_hooks()):
                break
            if not _add_if_all_new(found, keys, pods):
                break
            texts.keys += keys
            texts.texts += items[position : position + len(pods)]
            position += len(pods)
            size = min(2 * size, _CHUNK)  # from 1, so that a short run wastes little
        return position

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
        earlier = self._texts[kind.type].by_key().get(key)
        if earlier is None:
            return True
        if not hook_events(metadata_of(earlier)):
            return not events
        if _spec_of(earlier) != _spec_of(text):
            warn(f"{self._source}: {subject} is a Helm hook that appears twice; only the last is tried")
        del self._objects[kind.type][key]
        return True

    def _generated_key(self, obj: Object, kind: Kind, key: Key, number: int) -> Key:
        """Return a key for an object whose name is missing or taken, from its generateName.

        If there can be none, report the object by its `number` and return a key with an empty name.
        """
        namespace, name = key
        if name:
            self._checker.invalid(describe(kind.type.__name__, key), "metadata.name: appears twice")
            return namespace, ""
        prefix = obj.metadata.generate_name
        if not prefix:
            self._checker.invalid(f"{kind.type.__name__} (object {number})", "metadata.name: missing")
            return namespace, ""
        taken = self._objects[kind.type], self.store[kind.type]
        suffix = sum(map(len, taken))
        while any((namespace, f"{prefix}{suffix}") in each for each in taken):
            suffix += 1
        return namespace, f"{prefix}{suffix}"

    def _name(self, header: Header, kind: Kind) -> str:
        """Return what a message calls an object that could not be decoded."""
        names = header.metadata
        if names is None or not names.name:
            return f"{kind.type.__name__} (object {self._seen})"
        namespace = (names.namespace or self.namespace) if kind.namespaced else ""
        return describe(kind.type.__name__, (namespace, names.name))


def _add_if_all_new(found: dict[Key, Any], keys: list[Key], pods: list[Pod]) -> bool:
    """Add pods under their keys and return True, or add none if a key is taken or comes twice."""
    # Adding first takes one look-up for each key, where testing first takes three.
    before = len(found)
    deque(map(found.setdefault, keys, pods), maxlen=0)
    if len(found) == before + len(keys):
        return True
    while len(found) > before:
        found.popitem()
    return False


def _spec_of(text: Raw) -> Raw | None:
    fields: dict[str, Raw] = plain(dict[str, Raw]).decode(text)
    return fields.get("spec")
