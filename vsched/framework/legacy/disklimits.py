"""Caps the in-tree disks of one cloud on a node."""

import os
import re
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod, Unschedulable

_INSTANCE_TYPES = ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type")
_MIGRATED = "storage.alpha.kubernetes.io/migrated-plugins"
_NITRO = re.compile(r"^[cmr]5.*|t3|z1d")
_NITRO_LIMIT = 25


class _DiskLimits(Plugin):
    """The limit is the node's allocatable `resource`, else KUBE_MAX_PD_VOLS, else the cloud's default."""

    reason = "node(s) exceed max volume count"

    source: ClassVar[str]  # the field of a volume
    identifier: ClassVar[str]  # the field of the source
    provisioner: ClassVar[str]
    resource: ClassVar[str]
    limit: ClassVar[int]

    def __init__(self) -> None:
        setting = os.environ.get("KUBE_MAX_PD_VOLS", "")
        self._override = int(setting) if setting.isdecimal() else 0
        # Reading a manifest is slow, and placed pods are counted again for each pod that has a disk.
        self._known: tuple[object, dict[Pod, set[Hashable]]] = None, {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_known": (None, {})}

    def pre_filter(self, pod: Pod, nodes: Nodes) -> None:
        """Turns down a pod whose claim is missing."""
        self._disks(pod, nodes, pending=True)

    def filter(self, pod: Pod, nodes: Nodes) -> NDArray[np.bool_]:
        if not (wanted := self._disks(pod, nodes)):
            return np.ones(len(nodes), bool)
        held: dict[int, set[Hashable]] = defaultdict(set)
        if self._known[0] is not nodes.names:  # another batch
            self._known = nodes.names, {}
        known = self._known[1]
        for other, node in nodes.pods(nodes.asked):
            if other not in known:
                known[other] = self._disks(other, nodes)
            held[node] |= known[other]
        counts = np.full(len(nodes), len(wanted))
        for node, disks in held.items():
            counts[node] = len(disks | wanted)
        stated = nodes.allocatable(self.resource)
        limits = np.where(stated > 0, stated, self._override or self._default_limits(nodes))
        return np.asarray((counts <= limits) | self._migrated(nodes))

    def _default_limits(self, nodes: Nodes) -> NDArray[np.int64]:
        return np.full(len(nodes), self.limit)

    def _migrated(self, nodes: Nodes) -> NDArray[np.bool_]:
        """There NodeVolumeLimits counts the disks."""
        names = [
            name
            for (_, name), each in nodes.objects("CSINode").items()
            if self.provisioner in (each["metadata"].get("annotations") or {}).get(_MIGRATED, "").split(",")
        ]
        return np.isin(nodes.names, names)

    def _disks(self, pod: Pod, nodes: Nodes, pending: bool = False) -> set[Hashable]:
        disks: set[Hashable] = set()
        for volume in pod.manifest["spec"].get("volumes") or ():
            if inline := volume.get(self.source):
                disks.add(inline.get(self.identifier))
            elif reference := volume.get("persistentVolumeClaim"):
                key = pod.namespace, reference.get("claimName")
                if claim := nodes.objects("PersistentVolumeClaim").get(key):
                    disks |= self._claimed(key, claim.get("spec") or {}, nodes)
                elif pending:
                    raise Unschedulable(f'persistentvolumeclaim "{key[1]}" not found')
        return disks

    def _claimed(self, key: tuple[str, str], spec: dict[str, Any], nodes: Nodes) -> set[Hashable]:
        if volume := nodes.objects("PersistentVolume").get(("", spec.get("volumeName") or "")):
            source = volume["spec"].get(self.source)
            return {source.get(self.identifier)} if source else set()
        storage_class = nodes.objects("StorageClass").get(("", spec.get("storageClassName") or ""), {})
        return {key} if storage_class.get("provisioner") == self.provisioner else set()


class EBSLimits(_DiskLimits):
    source, identifier, provisioner = "awsElasticBlockStore", "volumeID", "kubernetes.io/aws-ebs"
    resource, limit = "attachable-volumes-aws-ebs", 39

    def _default_limits(self, nodes: Nodes) -> NDArray[np.int64]:
        old, new = map(nodes.label, _INSTANCE_TYPES)
        types, which = np.unique(np.where(old != "", old, new), return_inverse=True)
        return np.array([_NITRO_LIMIT if _NITRO.search(each) else self.limit for each in types.tolist()])[
            which
        ]


class GCEPDLimits(_DiskLimits):
    source, identifier, provisioner = "gcePersistentDisk", "pdName", "kubernetes.io/gce-pd"
    resource, limit = "attachable-volumes-gce-pd", 16


class AzureDiskLimits(_DiskLimits):
    source, identifier, provisioner = "azureDisk", "diskName", "kubernetes.io/azure-disk"
    resource, limit = "attachable-volumes-azure-disk", 16


class CinderLimits(_DiskLimits):
    source, identifier, provisioner = "cinder", "volumeID", "kubernetes.io/cinder"
    resource, limit = "attachable-volumes-cinder", 256
