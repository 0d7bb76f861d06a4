"""Packs pods. Each part of a pod is compiled once, and found again by its JSON text."""

import operator

import msgspec

from vsched.cluster.shapes import pack_shape
from vsched.cluster.volumes import VolumePacker
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import LabelSets
from vsched.objects.admission import Admission, container_fields, host_ports
from vsched.objects.gangs import group_name
from vsched.objects.meta import ObjectMeta
from vsched.objects.pod import Pod, PodSpec, PodStatus, Tenure, Volume
from vsched.objects.requests import resized
from vsched.objects.rules import Rules, rule_fields
from vsched.objects.store import Key, Store
from vsched.plugins import coscheduling, defaultpreemption, imagelocality, nodeports, noderesourcesfit
from vsched.plugins.podtopologyspread import DefaultSelectors
from vsched_kernels.tables import LARGEST, NONE

_NO_STATUS = PodStatus()
_encode = msgspec.json.Encoder().encode
_identity_fields = operator.attrgetter("labels", "owner_references", "annotations")
_image_and_ports = operator.attrgetter("image", "ports", "restart_policy")
_sources = msgspec.structs.astuple
_NO_SOURCES = len(_sources(Volume())) - 1


class PodPacker:
    def __init__(self, catalog: Catalog, store: Store, admission: Admission, volumes: VolumePacker) -> None:
        self._catalog, self._store, self._admission, self._volumes = catalog, store, admission, volumes
        self.label_sets, self.default_selectors = LabelSets(catalog, store), DefaultSelectors(catalog, store)
        self.budgets = defaultpreemption.Budgets(catalog, store)
        self._exempt = self.budgets.exempt
        self._shapes: dict[bytes, int] = {}
        self._labelled_rules: dict[bytes, tuple[Rules, tuple[str, ...]]] = {}
        self._labels: dict[bytes, tuple[int, int]] = {}
        self._identities: dict[bytes, tuple[int, ...]] = {}
        self._containers: dict[bytes, tuple[int, int]] = {}
        self._images: dict[object, int] = {}
        self.uncounted: set[str] = set()  # the names that some pod requests and that are no resource

    def pack(self, key: Key, pod: Pod) -> int:
        """A new row of `Tables.pods`, or NONE for a pod that scheduling does not see."""
        meta, spec, status, catalog = pod.metadata, pod.spec, pod.status or _NO_STATUS, self._catalog
        terminating, node = meta.deletion_timestamp is not None, spec.node_name
        if status.phase in ("Succeeded", "Failed") or (terminating and not node):
            return NONE
        (namespace, name), typed = key, not meta.resource_version

        marks = self._exempt.get(key) if self._exempt else None
        text = _encode((namespace, typed, marks, _identity_fields(meta), rule_fields(spec)))
        identity = self._identities.get(text)
        if identity is None:
            identity = self._identities[text] = self._identity(namespace, pod, typed, marks)
        shape, labels, default_spread, gang, tenure = identity

        if node and (status.container_statuses or status.init_container_statuses):
            requests, containers = self._pack_containers(namespace, spec, typed, status)
        elif (sole := self._admission.sole_requests(spec, namespace)) and (
            plain := noderesourcesfit.pack_plain(catalog, sole)
        ) is not None:
            requests, containers = plain, self._ports_and_images(spec, typed)
        else:
            requests, containers = self._pack_containers(namespace, spec, typed, None)

        volumes = list(filter(_matters, spec.volumes)) if spec.volumes else None
        created, started, nominated = meta.creation_timestamp, status.start_time, status.nominated_node_name
        row = catalog.pods.add(
            shape,
            requests,
            containers,
            labels,
            self._volumes.pack(key, meta, volumes) if volumes else NONE,
            default_spread,
            gang,
            catalog.tags.node(node) if node else NONE,
            catalog.tags.node(nominated) if nominated and not node else NONE,
            terminating,
            terminating and defaultpreemption.was_preempted(status),
            LARGEST if created is None else int(created.timestamp()),
            LARGEST if started is None else int(started.timestamp()),
        )
        catalog.pod_namespaces.append(namespace)
        catalog.pod_names.append(name)
        catalog.pod_uids.append(meta.uid)
        catalog.pod_tenures.append(tenure)
        return row

    def forget_owners(self) -> None:
        """Find the default spread selector of each pod anew, since a Service or a controller has changed."""
        self._labels.clear()
        self._identities.clear()

    def _identity(self, namespace: str, pod: Pod, typed: bool, marks: list[int] | None) -> tuple[int, ...]:
        meta, gang, unsupported = pod.metadata, NONE, None
        if group := group_name(meta):
            gang, unsupported = coscheduling.pack(self._catalog, self._store, (namespace, group))
        shape = self._shape(pod.spec, namespace, meta.labels or {}, typed, unsupported)
        return (
            shape,
            *self._label_set(namespace, meta, marks),
            gang,
            self._catalog.tenures(_tenure(pod, typed)),
        )

    def _shape(
        self, spec: PodSpec, namespace: str, labels: dict[str, str], typed: bool, unsupported: str | None
    ) -> int:
        text = _encode((namespace, typed, unsupported, rule_fields(spec)))
        if text in self._shapes:
            return self._shapes[text]
        if text in self._labelled_rules:
            rules, keys = self._labelled_rules[text]
        else:
            rules = self._admission.rules(spec, typed)
            rules.unsupported, keys = rules.unsupported or unsupported, rules.label_keys
        if keys:
            self._labelled_rules[text] = rules, keys
            text += _encode([labels.get(key) for key in keys])
        if text not in self._shapes:
            self._shapes[text] = pack_shape(self._catalog, rules, namespace, labels, typed)
        return self._shapes[text]

    def _label_set(self, namespace: str, meta: ObjectMeta, marks: list[int] | None) -> tuple[int, int]:
        """With it, the counter for default spread constraints."""
        labels, controller = meta.labels or {}, meta.controller
        text = _encode((namespace, labels, controller, marks))
        if text not in self._labels:
            default_spread = self.default_selectors.counter(namespace, labels, controller)
            self._labels[text] = self.label_sets.pack(namespace, labels, marks or []), default_spread
        return self._labels[text]

    def _pack_containers(
        self, namespace: str, spec: PodSpec, typed: bool, status: PodStatus | None
    ) -> tuple[int, int]:
        """`status` is for a placed pod whose kubelet reports what it holds."""
        reported = _reported(status) if status else None
        text = _encode((namespace if typed else None, container_fields(spec), reported))
        packed = self._containers.get(text)
        if packed is None:
            demands = self._admission.demands(spec, namespace, typed)
            if status and reported:
                demands = resized(demands, status, reported[2])
            requests = noderesourcesfit.pack(self._catalog, demands, self.uncounted)
            packed = self._containers[text] = requests, self._ports_and_images(spec, typed)
        return packed

    def _ports_and_images(self, spec: PodSpec, typed: bool) -> int:
        catalog, inits, mains = self._catalog, spec.init_containers or (), spec.containers or ()
        key = spec.host_network and typed, len(inits), *map(_image_and_ports, inits + mains)
        row = self._images.get(key)
        if row is None:
            ports = nodeports.pack(catalog, host_ports(spec, typed))
            images = imagelocality.pack(catalog, tuple(each.image or "" for each in inits + mains))
            row = self._images[key] = catalog.containers.intern(ports, images)
        return row


def _tenure(pod: Pod, typed: bool) -> Tenure:
    owner, annotations = pod.metadata.controller, pod.metadata.annotations
    mirror = annotations is not None and annotations.mirror is not None
    kind, name = ("Node", None) if mirror else (owner.kind, owner.name) if owner else (None, None)
    return Tenure(kind, name, bytes(pod.spec.tolerations), pod.spec.runtime_class_name, typed)


def _reported(status: PodStatus) -> tuple[object, object, bool]:
    """What the kubelet reports of a pod's resources, and whether it has refused to resize them."""
    pending = status.condition("PodResizePending")
    infeasible = pending is not None and pending.reason == "Infeasible"
    return status.container_statuses, status.init_container_statuses, infeasible


def _matters(volume: Volume) -> bool:
    """Whether it has any of the sources that scheduling reads. A ConfigMap or a token has only its name."""
    return _sources(volume).count(None) < _NO_SOURCES + (volume.name is None)
