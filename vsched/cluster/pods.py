"""Packs pods. Each part of a pod is compiled once, and found again by its JSON text."""

import msgspec

from vsched.cluster.shapes import pack_shape
from vsched.cluster.volumes import VolumePacker
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import LabelSets
from vsched.objects.admission import Admission, container_fields, host_ports
from vsched.objects.meta import ObjectMeta
from vsched.objects.pod import Pod, PodSpec, PodStatus, Volume
from vsched.objects.requests import resized
from vsched.objects.rules import Rules, rule_fields
from vsched.objects.store import Key, Store
from vsched.plugins import defaultpreemption, imagelocality, nodeports, noderesourcesfit
from vsched.plugins.podtopologyspread import DefaultSelectors
from vsched_kernels.tables import LARGEST, NONE

_NO_STATUS = PodStatus()
_encode = msgspec.json.Encoder().encode
_sources = msgspec.structs.astuple
_NO_SOURCES = len(_sources(Volume())) - 1


class PodPacker:
    def __init__(self, catalog: Catalog, store: Store, admission: Admission, volumes: VolumePacker) -> None:
        self._catalog, self._admission, self._volumes = catalog, admission, volumes
        self._label_sets, self._default_selectors = LabelSets(catalog, store), DefaultSelectors(catalog, store)
        self._exempt = defaultpreemption.pack_budgets(catalog, store)
        self._shapes: dict[bytes, int] = {}
        self._labelled_rules: dict[bytes, tuple[Rules, tuple[str, ...]]] = {}
        self._containers: dict[bytes, tuple[int, int]] = {}
        self._images: dict[tuple[str, ...], int] = {}
        self._labels: dict[bytes, tuple[int, int]] = {}
        # The names that some pod requests and that are no resource, each with one such pod.
        self.uncounted: dict[str, Key] = {}

    def pack(self, key: Key, pod: Pod) -> int:
        """A new row of `Tables.pods`, or NONE for a pod that scheduling does not see."""
        meta, spec, status, catalog = pod.metadata, pod.spec, pod.status or _NO_STATUS, self._catalog
        terminating, node = meta.deletion_timestamp is not None, spec.node_name
        if status.phase in ("Succeeded", "Failed") or (terminating and not node):
            return NONE
        namespace, typed = key[0], not meta.resource_version

        text = _encode((namespace, typed, rule_fields(spec)))
        shape = self._shapes.get(text)
        if shape is None:
            shape = self._shape(text, spec, namespace, meta.labels or {}, typed)

        reported = _reported(status) if node and (status.container_statuses or status.init_container_statuses) else None
        text = _encode((namespace if typed else None, container_fields(spec), reported))
        containers = self._containers.get(text)
        if containers is None:
            containers = self._containers[text] = self._pack_containers(key, spec, typed, status, reported)

        marks = self._exempt.get(key) if self._exempt else None
        text = _encode((namespace, meta.labels, meta.owner_references, marks))
        labels = self._labels.get(text)
        if labels is None:
            labels = self._labels[text] = self._pack_labels(namespace, meta, marks or [])

        volumes = [each for each in spec.volumes if _matters(each)] if spec.volumes else None
        created, started, nominated = meta.creation_timestamp, status.start_time, status.nominated_node_name
        row = catalog.pods.add(
            shape,
            containers[0],
            containers[1],
            labels[0],
            self._volumes.pack(key, meta, volumes) if volumes else NONE,
            labels[1],
            catalog.tags.node(node) if node else NONE,
            catalog.tags.node(nominated) if nominated and not node else NONE,
            terminating,
            terminating and defaultpreemption.was_preempted(status),
            LARGEST if created is None else int(created.timestamp()),
            LARGEST if started is None else int(started.timestamp()),
        )
        catalog.pod_namespaces.append(namespace)
        catalog.pod_names.append(key[1])
        catalog.pod_uids.append(meta.uid)
        return row

    def _shape(self, text: bytes, spec: PodSpec, namespace: str, labels: dict[str, str], typed: bool) -> int:
        if text in self._labelled_rules:
            rules, keys = self._labelled_rules[text]
        else:
            rules = self._admission.rules(spec, typed)
            keys = rules.label_keys
        if keys:
            self._labelled_rules[text] = rules, keys
            text += _encode([labels.get(key) for key in keys])
        if text not in self._shapes:
            self._shapes[text] = pack_shape(self._catalog, rules, namespace, labels, typed)
        return self._shapes[text]

    def _pack_containers(
        self, key: Key, spec: PodSpec, typed: bool, status: PodStatus, reported: tuple[object, object, bool] | None
    ) -> tuple[int, int]:
        catalog, demands = self._catalog, self._admission.demands(spec, key[0], typed)
        if reported:
            demands = resized(demands, status, reported[2])
        for name in noderesourcesfit.uncounted(demands):
            self.uncounted.setdefault(name, key)
        names = tuple([each.image or "" for each in (spec.init_containers or ()) + (spec.containers or ())])
        images = self._images.get(names)
        if images is None:
            images = self._images[names] = imagelocality.pack(catalog, names)
        ports = host_ports(spec, typed)
        containers = catalog.containers.intern(nodeports.pack(catalog, ports) if ports else 0, images)
        return noderesourcesfit.pack(catalog, demands), containers

    def _pack_labels(self, namespace: str, meta: ObjectMeta, marks: list[int]) -> tuple[int, int]:
        labels = meta.labels or {}
        default_spread = self._default_selectors.counter(namespace, labels, meta.controller)
        return self._label_sets.pack(namespace, labels, marks), default_spread


def _reported(status: PodStatus) -> tuple[object, object, bool]:
    """What the kubelet reports of a pod's resources, and whether it has refused to resize them."""
    pending = status.condition("PodResizePending")
    infeasible = pending is not None and pending.reason == "Infeasible"
    return status.container_statuses, status.init_container_statuses, infeasible


def _matters(volume: Volume) -> bool:
    """Whether it has any of the sources that scheduling reads. A ConfigMap or a token has only its name."""
    return _sources(volume).count(None) < _NO_SOURCES + (volume.name is None)
