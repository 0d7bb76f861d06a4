"""Packs pods. Each part of a pod is compiled once, and found again by its JSON text."""

import itertools
import operator
from collections.abc import Sequence
from datetime import datetime

import msgspec

from vsched.cluster.amounts import pack_requests, pack_simple_requests
from vsched.cluster.budgets import Budgets, was_preempted
from vsched.cluster.gangs import pack_gang
from vsched.cluster.shapes import pack_shape
from vsched.cluster.volumes import VolumePacker
from vsched.columns.bulk import shared
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import LabelSets
from vsched.controlplane.admission import Admission, container_fields, demand_fields, host_ports
from vsched.objects.gangs import group_name
from vsched.objects.meta import ObjectMeta
from vsched.objects.pod import EvictionInfo, Pod, PodSpec, PodStatus, Volume
from vsched.objects.requests import resized
from vsched.objects.rules import Rules, rule_fields
from vsched.objects.store import Key, Store
from vsched.plugins import imagelocality, nodeports
from vsched.plugins.helper.default_selectors import DefaultSelectors
from vsched.plugins.protocol import PodRules
from vsched_kernels.columns.tables import LARGEST, NONE

_Report = tuple[object, object, bool]

_CHUNK = 512
_NO_STATUS = PodStatus()
_encode = msgspec.json.Encoder().encode
_identity_fields = operator.attrgetter("labels", "owner_references", "annotations")
_image_and_ports = operator.attrgetter("image", "ports")
_sources = msgspec.structs.astuple
_NO_SOURCES = len(_sources(Volume())) - 1


class PodPacker:
    def __init__(self, catalog: Catalog, store: Store, admission: Admission, volumes: VolumePacker) -> None:
        self._catalog, self._store, self._admission, self._volumes = catalog, store, admission, volumes
        self.label_sets, self.default_selectors = LabelSets(catalog, store), DefaultSelectors(catalog, store)
        self.budgets = Budgets(catalog, store)
        self._exempt = self.budgets.exempt
        self._shapes: dict[bytes, int] = {}
        self._labelled_rules: dict[bytes, tuple[Rules, tuple[str, ...]]] = {}
        self._labels: dict[bytes, tuple[int, int]] = {}
        self._identities: dict[bytes, tuple[int, ...]] = {}
        self._requests: dict[bytes, int] = {}
        self._containers: dict[bytes, tuple[int, int]] = {}
        self._sole_images: dict[object, int] = {}  # rows of `Tables.containers`, for pods with one container
        self._nodes: dict[str | None, int] = {None: NONE, "": NONE}
        self.uncounted: set[str] = set()  # the names that some pod requests and that are no resource

    def pack(self, pods: dict[Key, Pod]) -> list[int]:
        """New rows of `Tables.pods`, for those that scheduling sees."""
        first, items = self._catalog.pods.count, iter(pods.items())
        # A field at a time is twice as fast as a pod at a time, while the pods stay in the processor's cache.
        while chunk := list(itertools.islice(items, _CHUNK)):
            if seen := [item for item in chunk if _is_seen(item[1])]:
                self._pack(*zip(*seen, strict=True))
        return list(range(first, self._catalog.pods.count))

    def _pack(self, keys: Sequence[Key], pods: Sequence[Pod]) -> None:
        catalog, (namespaces, names) = self._catalog, zip(*keys, strict=True)
        metas, specs = [pod.metadata for pod in pods], [pod.spec for pod in pods]
        statuses = [pod.status or _NO_STATUS for pod in pods]
        needs_admission = [not meta.resource_version for meta in metas]
        marks = list(map(self._exempt.get, keys)) if self._exempt else [None] * len(pods)
        fields = zip(
            namespaces,
            needs_admission,
            marks,
            map(_identity_fields, metas),
            map(rule_fields, specs),
            strict=True,
        )
        identities = shared(
            self._identities,
            list(map(_encode, fields)),
            lambda at: self._identity(namespaces[at], pods[at], needs_admission[at], marks[at]),
        )
        shapes, labels, default_spreads, gangs, eviction_infos = zip(*identities, strict=True)
        requests, containers = self._pack_containers(namespaces, specs, statuses, needs_admission)
        volumes = [
            self._volumes.pack(key, meta, used)
            if spec.volumes and (used := list(filter(_matters, spec.volumes)))
            else NONE
            for key, meta, spec in zip(keys, metas, specs, strict=True)
        ]
        hosts, terminating = (
            [spec.node_name for spec in specs],
            [meta.deletion_timestamp is not None for meta in metas],
        )
        nominations = [
            None if host else each.nominated_node_name for host, each in zip(hosts, statuses, strict=True)
        ]
        rows = map(
            catalog.pods.encode,
            *(shapes, requests, containers, labels, volumes, default_spreads, gangs),
            *(self._node_tags(hosts), self._node_tags(nominations), terminating),
            [going and was_preempted(each) for going, each in zip(terminating, statuses, strict=True)],
            _seconds([meta.creation_timestamp for meta in metas]),
            _seconds([status.start_time for status in statuses]),
        )
        catalog.add_pods(b"".join(rows), namespaces, names, [meta.uid for meta in metas], eviction_infos)

    def _node_tags(self, names: list[str | None]) -> list[int]:
        return shared(self._nodes, names, lambda at: self._catalog.tags.node(names[at] or ""))

    def forget_owners(self) -> None:
        """Find the default spread selector of each pod anew, since a Service or a controller has changed."""
        self._labels.clear()
        self._identities.clear()

    def _identity(
        self, namespace: str, pod: Pod, needs_admission: bool, marks: list[int] | None
    ) -> tuple[int, ...]:
        meta, gang, unsupported = pod.metadata, NONE, None
        if group := group_name(meta):
            gang, unsupported = pack_gang(self._catalog, self._store, (namespace, group))
        shape = self._shape(pod.spec, namespace, meta.labels or {}, needs_admission, unsupported)
        # Default constraints are only for a pod that has none of its own.
        defaulted = not self._catalog.shape_rules[shape].spread
        label_set, default_spread = self._label_set(namespace, meta, marks, defaulted)
        return (
            shape,
            label_set,
            default_spread,
            gang,
            self._catalog.eviction_infos(_eviction_info(pod, needs_admission)),
        )

    def _shape(
        self,
        spec: PodSpec,
        namespace: str,
        labels: dict[str, str],
        needs_admission: bool,
        unsupported: str | None,
    ) -> int:
        text = _encode((namespace, needs_admission, unsupported, rule_fields(spec)))
        if text in self._shapes:
            return self._shapes[text]
        if text in self._labelled_rules:
            rules, keys = self._labelled_rules[text]
        else:
            rules = self._admission.rules(spec, needs_admission)
            rules.unsupported, keys = rules.unsupported or unsupported, rules.label_keys
        if keys:
            self._labelled_rules[text] = rules, keys
            text += _encode([labels.get(key) for key in keys])
        if text not in self._shapes:
            self._shapes[text] = pack_shape(
                self._catalog, PodRules(rules, namespace, labels, needs_admission)
            )
        return self._shapes[text]

    def _label_set(
        self, namespace: str, meta: ObjectMeta, marks: list[int] | None, defaulted: bool
    ) -> tuple[int, int]:
        """With it, the counter for default spread constraints."""
        labels, controller = meta.labels or {}, meta.controller
        text = _encode((namespace, labels, controller, marks, defaulted))
        if text not in self._labels:
            counter = (
                self.default_selectors.pod_selector(namespace, labels, controller) if defaulted else NONE
            )
            self._labels[text] = self.label_sets.pack(namespace, labels, marks or []), counter
        return self._labels[text]

    def _pack_containers(
        self,
        namespaces: Sequence[str],
        specs: list[PodSpec],
        statuses: list[PodStatus],
        needs_admission: list[bool],
    ) -> tuple[list[int], list[int]]:
        """Rows of `Tables.requests` and of `Tables.containers`."""
        counts_resizes = self._catalog.features.counts_resize_status
        reports = [
            _reported(each)
            if spec.node_name and (each.container_statuses or each.init_container_statuses) and counts_resizes
            else None
            for spec, each in zip(specs, statuses, strict=True)
        ]
        sole = [
            None if report else self._admission.sole_requests(spec, namespace, own)
            for spec, namespace, own, report in zip(specs, namespaces, needs_admission, reports, strict=True)
        ]
        requests = pack_simple_requests(self._catalog, sole)
        containers = [
            self._sole_images.get(_image_and_ports(spec.containers[0]), NONE)
            if row != NONE and spec.containers and not spec.host_network
            else NONE
            for spec, row in zip(specs, requests, strict=True)
        ]
        for at in [at for at, row in enumerate(containers) if row == NONE]:
            spec, report = specs[at], reports[at]
            text = _encode((namespaces[at] if needs_admission[at] else None, container_fields(spec), report))
            if text not in self._containers:
                row = self._request_row(spec, namespaces[at], needs_admission[at], statuses[at], report)
                self._containers[text] = row, self._ports_and_images(spec, needs_admission[at])
            requests[at], containers[at] = self._containers[text]
        return requests, containers

    def _request_row(
        self, spec: PodSpec, namespace: str, needs_admission: bool, status: PodStatus, report: _Report | None
    ) -> int:
        """Many containers that differ in their images request the same."""
        text = _encode((namespace if needs_admission else None, demand_fields(spec), report))
        if text not in self._requests:
            demands = self._admission.demands(spec, namespace, needs_admission)
            demands = resized(demands, status, report[2]) if report else demands
            self._requests[text] = pack_requests(self._catalog, demands, self.uncounted)
        return self._requests[text]

    def _ports_and_images(self, spec: PodSpec, needs_admission: bool) -> int:
        catalog, every = self._catalog, (spec.init_containers or ()) + (spec.containers or ())
        images = imagelocality.pack_images(catalog, tuple(each.image or "" for each in every))
        row = catalog.containers.intern(
            nodeports.pack_ports(catalog, host_ports(spec, needs_admission)), images
        )
        if len(every) == 1 and not spec.host_network:
            self._sole_images[_image_and_ports(every[0])] = row
        return row


def _is_seen(pod: Pod) -> bool:
    if pod.status is not None and pod.finished:
        return False
    return pod.metadata.deletion_timestamp is None or bool(pod.spec.node_name)


def _seconds(times: list[datetime | None]) -> list[int]:
    return [LARGEST if time is None else int(time.timestamp()) for time in times]


def _eviction_info(pod: Pod, needs_admission: bool) -> EvictionInfo:
    owner, annotations = pod.metadata.controller, pod.metadata.annotations
    mirror = annotations is not None and annotations.mirror is not None
    kind, name = ("Node", None) if mirror else (owner.kind, owner.name) if owner else (None, None)
    return EvictionInfo(kind, name, bytes(pod.spec.tolerations), pod.spec.runtime_class_name, needs_admission)


def _reported(status: PodStatus) -> _Report:
    """What the kubelet reports of a pod's resources, and whether it has refused to resize them."""
    pending = status.condition("PodResizePending")
    infeasible = pending is not None and pending.reason == "Infeasible"
    return status.container_statuses, status.init_container_statuses, infeasible


def _matters(volume: Volume) -> bool:
    """Whether it has any of the sources that scheduling reads. A ConfigMap or a token has only its name."""
    return _sources(volume).count(None) < _NO_SOURCES + (volume.name is None)
