"""Packs pods into rows of `Tables.pods`.

This is the hot path of loading, and two things keep it quick. It works column by column: each step makes a
list with one field of every pod in a chunk, so the loops are tight or run in C. And it compiles each part of
a pod once. The fields that a part depends on are encoded as JSON, which msgspec does quickly, and that is the
key by which the replicas find the part again. A key must have every field that its part is packed from.
Replicas that share their objects are spared even the keys, by `replicas.py`.
"""

import itertools
import struct
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from vsched.cluster.budgets import BudgetPacker
from vsched.cluster.chunk import Chunk
from vsched.cluster.containers import ContainerPacker
from vsched.cluster.devices.pod_claims import PodClaimsPacker
from vsched.cluster.replicas import Replicas, has_replicas
from vsched.cluster.shapes import change_rules, pack_shape
from vsched.cluster.volumes.packer import VolumePacker
from vsched.columns.bulk import encoded_rows, map_cached, map_cached_in_bulk
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import LabelSets
from vsched.columns.tags import Space
from vsched.controlplane.admission import Admission
from vsched.objects.base import column
from vsched.objects.foreign import SHARED_GPU_RESOURCES, shared_gpu, unmodelled_marks
from vsched.objects.job_signs import shows_job
from vsched.objects.meta import ObjectMeta
from vsched.objects.pod import EvictionInfo, Pod, PodSpec, PodStatus, Volume
from vsched.objects.rules import Rules, rule_fields
from vsched.objects.store import Key, Store
from vsched.plugins import imagelocality
from vsched.plugins.helper.default_selectors import DefaultSelectors
from vsched.plugins.protocol import PodRules
from vsched_kernels.columns import tables
from vsched_kernels.columns.tables import LARGEST, MOST_SCALARS, NONE

# The parts of a pod that its replicas have too. All but the last two are cached together, as the common ones.
_PART_NAMES = ("shape", "labels", "default_spread", "eviction_info", "requests", "containers")
_PARTS = np.dtype([(name, np.int32) for name in _PART_NAMES])
_encode_parts = struct.Struct(f"={len(_PART_NAMES)}i").pack
_PARTS_IN_ROW = [name for name in _PART_NAMES if name in (tables.Pod.dtype.names or ())]

# Columns are twice as fast as a pod at a time, but only while the chunk stays in the processor's cache.
_CHUNK = 512
_TOO_MANY_SCALARS = f"it requests more than {MOST_SCALARS} extended resources, which is vsched's limit"
_CLAIMS_BEHIND_GATE = (
    "it has resourceClaims, which Kubernetes before 1.34 drops unless a feature gate is on, "
    "and the input has no ResourceSlice to show that it is"
)
_to_json = msgspec.json.Encoder().encode
_field_values = msgspec.structs.astuple
_VOLUME_SOURCES = len(_field_values(Volume())) - 2  # scheduling reads all fields but the name and emptyDir


class PodPacker:
    """Packs pods, and remembers the parts that it has compiled."""

    def __init__(
        self,
        catalog: Catalog,
        store: Store,
        admission: Admission,
        volumes: VolumePacker,
        claims: PodClaimsPacker,
    ) -> None:
        self._catalog = catalog
        self._store = store
        self._admission = admission
        self._volumes = volumes
        self._claims = claims
        self.label_sets = LabelSets(catalog, store)
        self.default_selectors = DefaultSelectors(catalog, store)
        self.budgets = BudgetPacker(catalog, store)
        self.containers = ContainerPacker(catalog, admission)
        self.has_seen_groups = False  # whether any pod has shown a sign of a job
        self._node_tags: dict[str | None, int] = {None: NONE, "": NONE}  # by the name of a node
        self._image_volume_rows: dict[tuple[int, tuple[str, ...]], int] = {}  # see `_with_image_volumes`

        # Each of these is keyed by the JSON of what its values depend on.
        self._common: dict[bytes, bytes] = {}  # what `_pack_common` has returned
        self._shapes: dict[bytes, int] = {}
        self._topology_shapes: dict[bytes, int] = {}  # a shape with given pod affinity and spread
        self._labels: dict[bytes, tuple[int, int]] = {}  # what `_pack_labels` has returned
        # The rules that take values from the pod's labels, as matchLabelKeys does, each with those keys.
        self._rules_with_label_keys: dict[bytes, tuple[Rules, tuple[str, ...]]] = {}

    def pack(self, pods: dict[Key, Pod]) -> list[int]:
        """Append a row for each pod that scheduling sees, and return the rows' indices."""
        first = self._catalog.pods.count
        replicas = Replicas()
        all_keys, all_pods = iter(pods), iter(pods.values())
        while keys := list(itertools.islice(all_keys, _CHUNK)):
            chunk = Chunk(keys, list(itertools.islice(all_pods, _CHUNK))).seen()
            if chunk.pods:
                self._pack_chunk(chunk, replicas)
        if self.containers.too_many_scalars:
            requests = self._catalog.pods.array["requests"][first:]
            beyond = first + np.flatnonzero(np.isin(requests, list(self.containers.too_many_scalars)))
            change_rules(self._catalog, beyond, unsupported=_TOO_MANY_SCALARS)
        if shared := SHARED_GPU_RESOURCES.intersection(self._catalog.tags.known(Space.RESOURCE)):
            self._refuse_shared_gpus(first, shared)
        return list(range(first, self._catalog.pods.count))

    def shape(self, namespace: str, pod: Pod) -> int:
        """Return a pod's row of `Tables.shapes`, without adding the pod."""
        parts = self._pack_common(namespace, pod, not pod.metadata.resource_version, None)
        return int(np.frombuffer(parts, _PARTS)["shape"][0])

    def forget_owners(self) -> None:
        """Drop the parts that depend on Services or controllers, since one of those changed."""
        self._labels.clear()
        self._common.clear()

    def forget_admitted(self) -> None:
        """Drop the parts that depend on classes or LimitRanges, since one of those changed."""
        self._common.clear()
        self._shapes.clear()
        self._rules_with_label_keys.clear()
        self.containers.forget_admitted()

    def _refuse_shared_gpus(self, first: int, resources: frozenset[str]) -> None:
        """Make Unsupported the pods from the row `first` on that request one of these resources."""
        catalog = self._catalog
        requests = catalog.pods.array["requests"][first:]
        for row in np.unique(requests[catalog.requests.array["scalars"][requests] != 0]).tolist():
            if names := resources.intersection(catalog.requests_of(row)):
                change_rules(
                    catalog, first + np.flatnonzero(requests == row), unsupported=shared_gpu(min(names))
                )

    def _pack_chunk(self, chunk: Chunk, replicas: Replicas) -> None:
        """Append a row for each of these pods."""
        parts = (
            self._pack_parts_once(chunk, replicas) if has_replicas(chunk.specs) else self._pack_parts(chunk)
        )
        rows = np.zeros(len(parts), tables.Pod.dtype)
        for name in _PARTS_IN_ROW:
            rows[name] = parts[name]
        rows["gang"] = rows["pod_set"] = NONE  # `JobPacker` fills these in
        self._pack_volumes(chunk, rows)
        self._claims.pack_chunk(chunk, rows)
        self._pack_lifecycle(chunk, rows)
        names = [name for _, name in chunk.keys]
        uids = [meta.uid for meta in chunk.metas]
        eviction_infos = parts["eviction_info"].tolist()
        self._catalog.add_pods(rows.tobytes(), chunk.namespaces, names, uids, eviction_infos, chunk.pods)

    def _pack_parts(self, chunk: Chunk) -> NDArray[Any]:
        """Return the `_PARTS` of each pod."""
        namespaces, pods = chunk.namespaces, chunk.pods
        needs_admission = [not meta.resource_version for meta in chunk.metas]
        marks = self._marks(chunk.keys)
        common_fields = [
            (namespace, needs, own, meta.labels, meta.owner_references, meta.annotations, rule_fields(spec))
            for namespace, needs, own, meta, spec in zip(
                namespaces, needs_admission, marks, chunk.metas, chunk.specs, strict=True
            )
        ]
        common = map_cached(
            self._common,
            _json_of_each(common_fields),
            lambda at: self._pack_common(namespaces[at], pods[at], needs_admission[at], marks[at]),
        )
        parts = np.frombuffer(bytearray().join(common), _PARTS)
        parts["requests"], parts["containers"] = self.containers.pack(
            namespaces, chunk.specs, chunk.statuses, needs_admission
        )
        return parts

    def _pack_parts_once(self, chunk: Chunk, replicas: Replicas) -> NDArray[Any]:
        """Do `_pack_parts`, but for only one of each set of replicas."""
        encoded = map_cached_in_bulk(
            replicas.parts,
            replicas.identities(chunk, self._marks(chunk.keys)),
            lambda positions: encoded_rows(self._pack_parts(chunk.take(positions))),
        )
        return np.frombuffer(b"".join(encoded), _PARTS)

    def _pack_volumes(self, chunk: Chunk, rows: NDArray[Any]) -> None:
        """Fill in each pod's volumes, and add its image volumes to its containers."""
        rows["volumes"] = NONE
        volumes = [spec.volumes or () for spec in chunk.specs]
        for at in itertools.compress(itertools.count(), volumes):
            relevant = list(filter(_has_relevant_source, volumes[at]))
            if relevant and any(column(relevant, "image")):
                rows["containers"][at] = self._with_image_volumes(int(rows["containers"][at]), relevant)
                relevant = [each for each in relevant if not each.image]
            if relevant:
                rows["volumes"][at] = self._volumes.pack(chunk.keys[at], chunk.metas[at], relevant)

    def _pack_lifecycle(self, chunk: Chunk, rows: NDArray[Any]) -> None:
        """Fill in where each pod is or is nominated to be, its times, and whether it is going."""
        metas, statuses = chunk.metas, chunk.statuses
        nodes = [spec.node_name for spec in chunk.specs]
        rows["node"] = self._tags_of_nodes(nodes) if any(nodes) else NONE
        rows["nominated"] = NONE
        if any(nominated := [status.nominated_node_name for status in statuses]):
            unless_placed = [None if node else each for node, each in zip(nodes, nominated, strict=True)]
            rows["nominated"] = self._tags_of_nodes(unless_placed)
        for at in itertools.compress(itertools.count(), [meta.deletion_timestamp for meta in metas]):
            rows["terminating"][at] = True
            rows["preempted"][at] = _was_preempted(statuses[at])
        rows["created"] = _seconds([meta.creation_timestamp for meta in metas])
        rows["started"] = _seconds([status.start_time for status in statuses])

    def _marks(self, keys: list[Key]) -> list[list[int] | None]:
        """Return the marks that disruption budgets put on each pod."""
        pod_marks = self.budgets.pod_marks
        return list(map(pod_marks.get, keys)) if pod_marks else [None] * len(keys)

    def _with_image_volumes(self, containers: int, volumes: list[Volume]) -> int:
        """Return a pod's row of `Tables.containers`, given the row that leaves out its image volumes."""
        if not self._catalog.features.counts_image_volumes:
            return containers
        key = containers, tuple(each.image.reference or "" for each in volumes if each.image)
        if key not in self._image_volume_rows:
            self._image_volume_rows[key] = imagelocality.with_image_volumes(self._catalog, *key)
        return self._image_volume_rows[key]

    def _tags_of_nodes(self, names: list[str | None]) -> list[int]:
        """Return the tag of each node's name, or NONE where there is no name."""
        return map_cached(self._node_tags, names, lambda at: self._catalog.tags.node(names[at] or ""))

    def _pack_common(self, namespace: str, pod: Pod, needs_admission: bool, marks: list[int] | None) -> bytes:
        """Return a pod's encoded `_PARTS`, with NONE for its requests and containers."""
        meta = pod.metadata
        self.has_seen_groups = self.has_seen_groups or shows_job(pod)
        unsupported = unmodelled_marks(meta)
        if pod.spec.resource_claims and not self._catalog.features.runs_dynamic_resources:
            unsupported = unsupported or _CLAIMS_BEHIND_GATE
        shape = self._pack_shape(pod.spec, namespace, meta.labels or {}, needs_admission, unsupported)
        # Default constraints are only for a pod that has none of its own.
        uses_default_spread = not self._catalog.shape_rules[shape].spread
        label_set, default_spread = self._pack_labels(namespace, meta, marks, uses_default_spread)
        eviction_info = self._catalog.eviction_infos(_eviction_info(pod, needs_admission))
        return _encode_parts(shape, label_set, default_spread, eviction_info, NONE, NONE)

    def _pack_shape(
        self,
        spec: PodSpec,
        namespace: str,
        labels: dict[str, str],
        needs_admission: bool,
        unsupported: str | None,
    ) -> int:
        """Return a pod's row of `Tables.shapes`. `unsupported` says what else vsched cannot model of it."""
        key = _to_json((namespace, needs_admission, unsupported, rule_fields(spec)))
        if key in self._shapes:
            return self._shapes[key]
        if key in self._rules_with_label_keys:
            rules, label_keys = self._rules_with_label_keys[key]
        else:
            rules = self._admission.rules(spec, needs_admission)
            rules.unsupported = rules.unsupported or unsupported
            label_keys = rules.label_keys
        if label_keys:
            # Such rules give another shape for each set of values that pods have for those labels.
            self._rules_with_label_keys[key] = rules, label_keys
            key += _to_json([labels.get(each) for each in label_keys])
        if key not in self._shapes:
            pod = PodRules(rules, namespace, labels, needs_admission)
            if label_keys:
                self._shapes[key] = pack_shape(self._catalog, pod)
            else:
                # Admission changes neither, so a replacement takes both from the pod that it replaces.
                topology = _to_json((namespace, spec.affinity, spec.topology_spread_constraints))
                self._shapes[key] = pack_shape(self._catalog, pod, self._topology_shapes.get(topology))
                self._topology_shapes[topology] = self._shapes[key]
        return self._shapes[key]

    def _pack_labels(
        self, namespace: str, meta: ObjectMeta, marks: list[int] | None, uses_default_spread: bool
    ) -> tuple[int, int]:
        """Return a pod's label set, and the pod selector of its default spread constraints or NONE."""
        labels = meta.labels or {}
        controller = meta.controller
        key = _to_json((namespace, labels, controller, marks, uses_default_spread))
        if key not in self._labels:
            default_spread = NONE
            if uses_default_spread:
                default_spread = self.default_selectors.pod_selector(namespace, labels, controller)
            self._labels[key] = self.label_sets.pack(namespace, labels, marks or []), default_spread
        return self._labels[key]


def _json_of_each(values: Sequence[object]) -> list[bytes]:
    """Encode each value. One that equals the value before it gets the same JSON, which is quicker."""
    texts = []
    previous, text = None, b"null"
    for value in values:
        if value != previous:
            previous, text = value, _to_json(value)
        texts.append(text)
    return texts


def _seconds(times: list[datetime | None]) -> list[int] | int:
    """Return each time in seconds since 1970, or one number for all. A missing one counts as the latest."""
    if not any(times):
        return LARGEST
    return [LARGEST if time is None else int(time.timestamp()) for time in times]


def _eviction_info(pod: Pod, needs_admission: bool) -> EvictionInfo:
    """Return what a drain needs to know of a pod."""
    annotations = pod.metadata.annotations
    kind = name = None
    if annotations is not None and annotations.mirror is not None:
        kind = "Node"
    elif controller := pod.metadata.controller:
        kind, name = controller.kind, controller.name
    return EvictionInfo(kind, name, bytes(pod.spec.tolerations), pod.spec.runtime_class_name, needs_admission)


def _was_preempted(status: PodStatus) -> bool:
    """Return whether a pod's conditions say that a scheduler has preempted it."""
    found = status.condition("DisruptionTarget")
    return found is not None and found.status in ("True", True) and found.reason == "PreemptionByScheduler"


def _has_relevant_source(volume: Volume) -> bool:
    """Return whether a volume has a source that scheduling reads. A ConfigMap, say, is decoded with none."""
    absent_sources = _field_values(volume).count(None) - (volume.name is None) - (volume.empty_dir is None)
    return absent_sources < _VOLUME_SOURCES
