"""Packs pods into rows of `Tables.pods`.

This is the hot path of loading, and two things keep it quick. It works column by column: each step makes a
list with one field of every pod in a chunk, so the loops are tight or run in C. And it compiles each part of
a pod once. The fields that a part depends on are encoded as JSON, which msgspec does quickly, and that is the
key by which the replicas find the part again. A key must have every field that its part is packed from.
Replicas that share their objects are spared even the keys, by `replicas.py`.
"""

import itertools
from collections.abc import Iterator, Sequence
from datetime import datetime

import msgspec
import numpy as np

from vsched.cluster.budgets import BudgetPacker
from vsched.cluster.containers import ContainerPacker
from vsched.cluster.devices import mark_device_users
from vsched.cluster.gangs import pack_gang
from vsched.cluster.replicas import Replicas, has_replicas
from vsched.cluster.shapes import change_rules, pack_shape
from vsched.cluster.volumes.packer import VolumePacker
from vsched.columns.bulk import map_cached, map_cached_in_bulk
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import LabelSets
from vsched.controlplane.admission import Admission
from vsched.objects.base import column
from vsched.objects.gangs import group_name
from vsched.objects.meta import ObjectMeta
from vsched.objects.owners import Job
from vsched.objects.pod import FINISHED_PHASES, EvictionInfo, Pod, PodSpec, PodStatus, Volume
from vsched.objects.rules import Rules, rule_fields
from vsched.objects.store import Key, Store
from vsched.plugins import imagelocality
from vsched.plugins.helper.default_selectors import DefaultSelectors
from vsched.plugins.protocol import PodRules
from vsched_kernels.columns.tables import LARGEST, MOST_SCALARS, NONE

# What a workload's replicas have in common but for their containers: a shape, a label set, the pod selector
# for default spreading, a gang and an eviction info. A NamedTuple would be slower to make and to transpose.
_Common = tuple[int, int, int, int, int]
# Those five, and then the pod's rows of `Tables.requests` and `Tables.containers`.
_Parts = tuple[int, ...]

# Columns are twice as fast as a pod at a time, but only while the chunk stays in the processor's cache.
_CHUNK = 512
_TOO_MANY_SCALARS = f"it requests more than {MOST_SCALARS} extended resources, which is vsched's limit"
_NO_STATUS = PodStatus()
_to_json = msgspec.json.Encoder().encode
_field_values = msgspec.structs.astuple
_VOLUME_SOURCES = len(_field_values(Volume())) - 2  # scheduling reads all fields but the name and emptyDir


class PodPacker:
    """Packs pods, and remembers the parts that it has compiled."""

    def __init__(self, catalog: Catalog, store: Store, admission: Admission, volumes: VolumePacker) -> None:
        self._catalog = catalog
        self._store = store
        self._admission = admission
        self._volumes = volumes
        self.label_sets = LabelSets(catalog, store)
        self.default_selectors = DefaultSelectors(catalog, store)
        self.budgets = BudgetPacker(catalog, store)
        self.containers = ContainerPacker(catalog, admission)
        self._node_tags: dict[str | None, int] = {None: NONE, "": NONE}  # by the name of a node
        self._image_volume_rows: dict[tuple[int, tuple[str, ...]], int] = {}  # see `_with_image_volumes`

        # Each of these is keyed by the JSON of what its values depend on.
        self._common: dict[bytes, _Common] = {}
        self._shapes: dict[bytes, int] = {}
        self._labels: dict[bytes, tuple[int, int]] = {}  # what `_pack_labels` has returned
        # The rules that take values from the pod's labels, as matchLabelKeys does, each with those keys.
        self._rules_with_label_keys: dict[bytes, tuple[Rules, tuple[str, ...]]] = {}

    def pack(self, pods: dict[Key, Pod]) -> list[int]:
        """Append a row for each pod that scheduling sees, and return the rows' indices."""
        first = self._catalog.pods.count
        replicas = Replicas()
        all_keys, all_pods = iter(pods), iter(pods.values())
        while keys := list(itertools.islice(all_keys, _CHUNK)):
            keys, chunk = _seen(keys, list(itertools.islice(all_pods, _CHUNK)))
            if keys:
                self._pack_chunk(keys, chunk, replicas)
        if self.containers.too_many_scalars:
            requests = self._catalog.pods.array["requests"][first:]
            beyond = first + np.flatnonzero(np.isin(requests, list(self.containers.too_many_scalars)))
            change_rules(self._catalog, beyond, unsupported=_TOO_MANY_SCALARS)
        mark_device_users(self._catalog, self._store, np.arange(first, self._catalog.pods.count))
        return list(range(first, self._catalog.pods.count))

    def shape(self, namespace: str, pod: Pod) -> int:
        """Return a pod's row of `Tables.shapes`, without adding the pod."""
        shape, *_ = self._pack_common(namespace, pod, not pod.metadata.resource_version, None)
        return shape

    def forget_owners(self) -> None:
        """Drop the parts that depend on Services, controllers or PodGroups, since one of those changed."""
        self._labels.clear()
        self._common.clear()

    def _pack_chunk(self, keys: list[Key], pods: list[Pod], replicas: Replicas) -> None:
        """Append a row for each of these pods. Each list here is a column, with an item for each pod."""
        metas = [pod.metadata for pod in pods]
        specs = [pod.spec for pod in pods]
        statuses = [pod.status or _NO_STATUS for pod in pods]
        if has_replicas(specs):
            parts = self._pack_parts_once(keys, pods, replicas)
        else:
            parts = self._pack_parts(keys, pods)
        shapes, label_sets, default_spreads, gangs, eviction_infos, requests, shared_containers = parts

        containers = list(shared_containers)
        volumes = [
            list(filter(_has_relevant_source, spec.volumes)) if spec.volumes else None for spec in specs
        ]
        pod_volumes = [NONE] * len(pods)
        for at in itertools.compress(itertools.count(), volumes):
            relevant = volumes[at] or []
            if any(column(relevant, "image")):
                containers[at] = self._with_image_volumes(containers[at], relevant)
                relevant = [each for each in relevant if not each.image]
            if relevant:
                pod_volumes[at] = self._volumes.pack(keys[at], metas[at], relevant)

        nodes = [spec.node_name for spec in specs]
        nominated = [
            None if node else status.nominated_node_name for node, status in zip(nodes, statuses, strict=True)
        ]
        terminating = [meta.deletion_timestamp is not None for meta in metas]
        preempted = [
            is_terminating and _was_preempted(status)
            for is_terminating, status in zip(terminating, statuses, strict=True)
        ]

        # The columns are in the order of the fields of the `Pod` record.
        rows = map(
            self._catalog.pods.encode,
            shapes,
            requests,
            containers,
            label_sets,
            pod_volumes,
            default_spreads,
            gangs,
            self._tags_of_nodes(nodes),
            self._tags_of_nodes(nominated),
            terminating,
            preempted,
            _seconds([meta.creation_timestamp for meta in metas]),
            _seconds([status.start_time for status in statuses]),
        )
        namespaces = [namespace for namespace, _ in keys]
        names = [name for _, name in keys]
        uids = [meta.uid for meta in metas]
        self._catalog.add_pods(b"".join(rows), namespaces, names, uids, eviction_infos, pods)

    def _pack_parts(self, keys: list[Key], pods: list[Pod]) -> list[Sequence[int]]:
        """Return a column for each item of the pods' `_Parts`."""
        namespaces = [namespace for namespace, _ in keys]
        metas = [pod.metadata for pod in pods]
        specs = [pod.spec for pod in pods]
        needs_admission = [not meta.resource_version for meta in metas]
        marks = self._marks(keys)
        common_fields = [
            (namespace, needs, own, meta.labels, meta.owner_references, meta.annotations, rule_fields(spec))
            for namespace, needs, own, meta, spec in zip(
                namespaces, needs_admission, marks, metas, specs, strict=True
            )
        ]
        common = map_cached(
            self._common,
            _json_of_each(common_fields),
            lambda at: self._pack_common(namespaces[at], pods[at], needs_admission[at], marks[at]),
        )
        statuses = [pod.status or _NO_STATUS for pod in pods]
        requests, containers = self.containers.pack(namespaces, specs, statuses, needs_admission)
        return [*zip(*common, strict=True), requests, containers]

    def _pack_parts_once(self, keys: list[Key], pods: list[Pod], replicas: Replicas) -> list[Sequence[int]]:
        """Do `_pack_parts`, but for only one of each set of replicas."""

        def pack_new(positions: list[int]) -> Iterator[_Parts]:
            columns = self._pack_parts([keys[at] for at in positions], [pods[at] for at in positions])
            return zip(*columns, strict=True)

        identities = replicas.identities(keys, pods, self._marks(keys))
        return list(zip(*map_cached_in_bulk(replicas.parts, identities, pack_new), strict=True))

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

    def _pack_common(
        self, namespace: str, pod: Pod, needs_admission: bool, marks: list[int] | None
    ) -> _Common:
        """Pack the parts that one pod has in common with its replicas."""
        meta = pod.metadata
        gang = NONE
        unsupported = None
        if group := group_name(meta):
            gang, unsupported = pack_gang(self._catalog, self._store, (namespace, group))
        shape = self._pack_shape(
            self._with_job_group(namespace, pod), namespace, meta.labels or {}, needs_admission, unsupported
        )
        # Default constraints are only for a pod that has none of its own.
        uses_default_spread = not self._catalog.shape_rules[shape].spread
        label_set, default_spread = self._pack_labels(namespace, meta, marks, uses_default_spread)
        eviction_info = self._catalog.eviction_infos(_eviction_info(pod, needs_admission))
        return shape, label_set, default_spread, gang, eviction_info

    def _with_job_group(self, namespace: str, pod: Pod) -> PodSpec:
        """Return a pod's spec, with the schedulingGroup that the spec.scheduling of its Job implies."""
        owner = pod.metadata.controller
        if owner and owner.kind == "Job" and owner.api_version in (None, "batch/v1"):
            job = self._store[Job].get((namespace, owner.name or ""))
            if job and job.spec.scheduling:
                return msgspec.structs.replace(pod.spec, scheduling_group=job.spec.scheduling)
        return pod.spec

    def _pack_shape(
        self,
        spec: PodSpec,
        namespace: str,
        labels: dict[str, str],
        needs_admission: bool,
        unsupported: str | None,
    ) -> int:
        """Return a pod's row of `Tables.shapes`. `unsupported` says what vsched cannot model of its gang."""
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
            self._shapes[key] = pack_shape(self._catalog, PodRules(rules, namespace, labels, needs_admission))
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


def _seen(keys: list[Key], pods: list[Pod]) -> tuple[list[Key], list[Pod]]:
    """Return the pods that scheduling sees: they have not finished, nor been deleted while pending."""
    is_seen = [
        (pod.status is None or pod.status.phase not in FINISHED_PHASES)
        and (pod.metadata.deletion_timestamp is None or pod.spec.node_name)
        for pod in pods
    ]
    return list(itertools.compress(keys, is_seen)), list(itertools.compress(pods, is_seen))


def _seconds(times: list[datetime | None]) -> list[int]:
    """Return each time in seconds since 1970. A missing one counts as later than any other."""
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
