"""Decodes pods so that they share their equal parts, which would otherwise take more memory than the file.

That saves time too: new memory costs as much as decoding into it, and packing knows a shared part at once.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import force_setattr, replace

from vsched.io.decoders import Decoders, PodOutline, plain
from vsched.objects.job_signs import SIGN_LABELS, are_signs
from vsched.objects.meta import Annotations, ObjectMeta
from vsched.objects.pod import Pod
from vsched.objects.rules import raw_fields

_encode = msgspec.json.Encoder().encode
# A first replica is decoded twice, and its JSON is kept. That is tried for this share of a source's bytes,
# and for as many more as the further replicas have.
_TRIAL_SHARE = 0.01
_NONE_READ = Annotations()


class PodDecoder:
    """Decodes the pods of one source after another, with the strict decoders.

    Replicas often have specs of the same text but for the node, and such a spec is decoded only once. Looking
    for them stops once a source has too few, as most dumps do, where each pod mounts a token by a name of
    its own. A pod is then decoded whole, and some of its parts are shared afterwards.
    """

    def __init__(self, decoders: Decoders) -> None:
        self._decoders = decoders
        self._running_parts: dict[bytes, tuple[Any, ...]] = {}  # the first copy of each, by its JSON
        self._node_name = functools.cache(plain(str | None).decode)  # which gives one string for each node
        self._previous_meta = ObjectMeta()
        # Whether `shows_job` holds for any pod. It costs least to find that out here.
        self.has_seen_job = False
        self.begin_source(0)

    def begin_source(self, size: int) -> None:
        """Start on another source, of so many bytes."""
        self.rules: set[bytes] = set()  # each distinct text of the pods' `raw_fields`, which is yet unchecked
        self._first_replicas: dict[bytes, tuple[Any, ...]] = {}  # their parts, by the JSON of those
        self._allowance = int(size * _TRIAL_SHARE)  # in bytes, for more keys of `_first_replicas`

    def decode(self, texts: list[msgspec.Raw]) -> list[Pod]:
        """Decode pods, up to the first text that the strict decoder refuses."""
        if self._allowance < 0:
            self._first_replicas.clear()
            return self._decode_whole(texts)
        # The loop runs for every pod, so all that it needs is in local variables.
        decode, firsts = self._decoders.of(PodOutline).decode, self._first_replicas
        node_name = self._node_name
        pods = []
        with contextlib.suppress(msgspec.ValidationError):
            for text in texts:
                outline = decode(text)
                meta = outline.metadata
                node = outline.spec.pop("nodeName", None)
                key = _encode((meta.namespace, meta.labels, meta.owner_references, outline.spec))
                first = firsts.get(key)
                if first is None:
                    pods.append(self._decode_first(text, key))
                    continue
                self._allowance += len(key)
                namespace, labels, owners, spec = first
                force_setattr(meta, "namespace", namespace)
                force_setattr(meta, "labels", labels)
                if owners:
                    force_setattr(meta, "owner_references", owners)
                if meta.annotations is not None:
                    self._share_annotations(meta, meta.annotations)
                if node is not None:
                    spec = replace(spec, node_name=node_name(bytes(node)))
                pods.append(Pod(outline.kind, outline.api_version, meta, spec, outline.status))
        return pods

    def _decode_first(self, text: msgspec.Raw, key: bytes) -> Pod:
        """Decode the whole of a pod that is like no earlier one, and keep its parts for its replicas."""
        pod: Pod = self._decoders.of(Pod).decode(text)
        self.share(pod)
        meta = pod.metadata
        spec = replace(pod.spec, node_name=None)
        self._first_replicas[key] = meta.namespace, meta.labels, meta.owner_references, spec
        self._allowance -= len(key)
        return pod

    def _decode_whole(self, texts: list[msgspec.Raw]) -> list[Pod]:
        """Do `decode` without looking for replicas."""
        pods: list[Pod] = []
        with contextlib.suppress(msgspec.ValidationError):
            # This keeps the pods before an error, which `list` would not.
            pods.extend(self._shared(map(self._decoders.of(Pod).decode, texts)))
        return pods

    def share(self, pod: Pod) -> None:
        """Swap parts of a pod for equal ones of earlier pods, and add its raw fields to `rules`."""
        next(self._shared([pod]))

    def _shared(self, pods: Iterable[Pod]) -> Iterator[Pod]:
        """Do `share` for each pod as it comes, while it is in the processor's cache, and yield it."""
        previous, previous_rules = self._previous_meta, None
        for pod in pods:
            meta, spec, status = pod.metadata, pod.spec, pod.status
            if meta.namespace == previous.namespace:
                force_setattr(meta, "namespace", previous.namespace)
            if meta.labels == previous.labels:
                force_setattr(meta, "labels", previous.labels)
            elif meta.labels and not SIGN_LABELS.isdisjoint(meta.labels):
                self.has_seen_job = True
            if spec.scheduling_gates or spec.scheduling_group:
                self.has_seen_job = True
            if meta.annotations is not None:
                self._share_annotations(meta, meta.annotations)
            if meta.owner_references and meta.owner_references == previous.owner_references:
                force_setattr(meta, "owner_references", previous.owner_references)
            if status is not None and status.conditions:
                own = spec.containers, status.conditions, status.container_statuses
                containers, conditions, statuses = self._running_parts.setdefault(_encode(own), own)
                force_setattr(spec, "containers", containers)
                force_setattr(status, "conditions", conditions)
                force_setattr(status, "container_statuses", statuses)
            rules = raw_fields(spec)
            if rules != previous_rules:
                self.rules.add(_encode(rules))
            previous = self._previous_meta = meta
            previous_rules = rules
            yield pod

    def _share_annotations(self, meta: ObjectMeta, annotations: Annotations) -> None:
        """Share one object among the pods none of whose annotations is read, which are most."""
        if annotations == _NONE_READ:
            force_setattr(meta, "annotations", _NONE_READ)
        elif are_signs(annotations):
            self.has_seen_job = True
