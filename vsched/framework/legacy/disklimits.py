"""Plugins that limit how many of one cloud's in-tree disks a node attaches."""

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
# The instance types of AWS's Nitro system, which attach fewer disks.
_NITRO = re.compile(r"^[cmr]5.*|t3|z1d")
_NITRO_LIMIT = 25


class _DiskLimits(Plugin):
    """Turns down the nodes where a pod's disks would exceed the limit.

    The limit is the node's allocatable `resource`, or else KUBE_MAX_PD_VOLS, or else the cloud's default.
    """

    reason = "node(s) exceed max volume count"

    source: ClassVar[str]  # the field of a volume that describes such a disk
    identifier: ClassVar[str]  # the field of that source that names the disk
    provisioner: ClassVar[str]  # the in-tree provisioner, as a StorageClass names it
    resource: ClassVar[str]  # the allocatable resource by which a node states its limit
    limit: ClassVar[int]  # the cloud's default

    def __init__(self) -> None:
        setting = os.environ.get("KUBE_MAX_PD_VOLS", "")
        self._override = int(setting) if setting.isdecimal() else 0
        # Reading a manifest is slow, and placed pods are counted again for each pod that has a disk.
        self._cached_disks: dict[Pod, set[Hashable]] = {}
        self._cached_for: object = None  # the `nodes.names` of the batch that the cache belongs to

    def __getstate__(self) -> dict[str, Any]:
        """Leave the cache out of a pickle."""
        return super().__getstate__() | {"_cached_disks": {}, "_cached_for": None}

    def pre_filter(self, pod: Pod, nodes: Nodes) -> None:
        """Turn down a pod whose claim is missing."""
        self._disks(pod, nodes, claims_must_exist=True)

    def filter(self, pod: Pod, nodes: Nodes) -> NDArray[np.bool_]:
        """Pass the nodes that have room for the pod's disks. A disk that pods share counts once."""
        wanted = self._disks(pod, nodes)
        if not wanted:
            return np.ones(len(nodes), bool)
        counts = np.full(len(nodes), len(wanted))
        for node, disks in self._attached(nodes).items():
            counts[node] = len(disks | wanted)
        stated = nodes.allocatable(self.resource)
        limits = np.where(stated > 0, stated, self._override or self._default_limits(nodes))
        return np.asarray((counts <= limits) | self._migrated(nodes))

    def _attached(self, nodes: Nodes) -> dict[int, set[Hashable]]:
        """Return the disks in use on each node that is asked about, by the node's index."""
        if self._cached_for is not nodes.names:
            self._cached_for = nodes.names
            self._cached_disks = {}
        cache = self._cached_disks
        attached: dict[int, set[Hashable]] = defaultdict(set)
        for pod, node in nodes.pods(nodes.asked):
            if pod not in cache:
                cache[pod] = self._disks(pod, nodes)
            attached[node] |= cache[pod]
        return attached

    def _default_limits(self, nodes: Nodes) -> NDArray[np.int64]:
        return np.full(len(nodes), self.limit)

    def _migrated(self, nodes: Nodes) -> NDArray[np.bool_]:
        """Return which nodes have moved these disks to a CSI driver, where NodeVolumeLimits counts them."""
        names = [
            name
            for (_, name), each in nodes.objects("CSINode").items()
            if self.provisioner in (each["metadata"].get("annotations") or {}).get(_MIGRATED, "").split(",")
        ]
        return np.isin(nodes.names, names)

    def _disks(self, pod: Pod, nodes: Nodes, claims_must_exist: bool = False) -> set[Hashable]:
        """Return an identifier for each of this cloud's disks that a pod uses, inline or through a claim."""
        disks: set[Hashable] = set()
        for volume in pod.manifest["spec"].get("volumes") or ():
            if inline := volume.get(self.source):
                disks.add(inline.get(self.identifier))
            elif reference := volume.get("persistentVolumeClaim"):
                key = pod.namespace, reference.get("claimName")
                if claim := nodes.objects("PersistentVolumeClaim").get(key):
                    disks |= self._claimed(key, claim.get("spec") or {}, nodes)
                elif claims_must_exist:
                    raise Unschedulable(f'persistentvolumeclaim "{key[1]}" not found')
        return disks

    def _claimed(self, key: tuple[str, str], spec: dict[str, Any], nodes: Nodes) -> set[Hashable]:
        """Return a claim's disk, if it is this cloud's. The claim's key stands for one not yet made."""
        if volume := nodes.objects("PersistentVolume").get(("", spec.get("volumeName") or "")):
            source = volume["spec"].get(self.source)
            return {source.get(self.identifier)} if source else set()
        storage_class = nodes.objects("StorageClass").get(("", spec.get("storageClassName") or ""), {})
        return {key} if storage_class.get("provisioner") == self.provisioner else set()


class EBSLimits(_DiskLimits):
    """Limits a node's AWS Elastic Block Store volumes."""

    source = "awsElasticBlockStore"
    identifier = "volumeID"
    provisioner = "kubernetes.io/aws-ebs"
    resource = "attachable-volumes-aws-ebs"
    limit = 39

    def _default_limits(self, nodes: Nodes) -> NDArray[np.int64]:
        """Return the limit of each node's instance type."""
        old, new = map(nodes.label, _INSTANCE_TYPES)
        types, type_of_node = np.unique(np.where(old != "", old, new), return_inverse=True)
        limits = np.array([_NITRO_LIMIT if _NITRO.search(each) else self.limit for each in types.tolist()])
        return limits[type_of_node]


class GCEPDLimits(_DiskLimits):
    """Limits a node's GCE persistent disks."""

    source = "gcePersistentDisk"
    identifier = "pdName"
    provisioner = "kubernetes.io/gce-pd"
    resource = "attachable-volumes-gce-pd"
    limit = 16


class AzureDiskLimits(_DiskLimits):
    """Limits a node's Azure disks."""

    source = "azureDisk"
    identifier = "diskName"
    provisioner = "kubernetes.io/azure-disk"
    resource = "attachable-volumes-azure-disk"
    limit = 16


class CinderLimits(_DiskLimits):
    """Limits a node's OpenStack Cinder volumes."""

    source = "cinder"
    identifier = "volumeID"
    provisioner = "kubernetes.io/cinder"
    resource = "attachable-volumes-cinder"
    limit = 256
