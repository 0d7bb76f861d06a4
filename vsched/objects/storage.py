"""Claims, volumes, storage classes and what CSI drivers report."""

from typing import Literal

from msgspec import field

from vsched.objects.base import Model
from vsched.objects.meta import AnnotatedObject, Count, Object
from vsched.objects.quantity import Quantity, ResourceList
from vsched.objects.selectors import LabelSelector, NodeSelector

BETA_CLASS = "volume.beta.kubernetes.io/storage-class"

AccessMode = Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]
VolumeMode = Literal["Filesystem", "Block"]


class Disk(Model, frozen=True):
    """An in-tree disk. Each type uses a few of these fields."""

    read_only: bool | None = None
    volume_id: str | None = field(default=None, name="volumeID")
    pd_name: str | None = None
    disk_uri: str | None = field(default=None, name="diskURI")
    iqn: str | None = None
    monitors: tuple[str, ...] | None = None
    pool: str | None = None
    image: str | None = None


class VolumeSource(Model, frozen=True):
    aws_elastic_block_store: Disk | None = None
    gce_persistent_disk: Disk | None = None
    azure_disk: Disk | None = None
    cinder: Disk | None = None
    portworx_volume: Disk | None = None
    iscsi: Disk | None = None
    rbd: Disk | None = None


class Phase(Model, frozen=True):
    phase: str | None = None


class ClaimResources(Model, frozen=True):
    requests: ResourceList | None = None


class ClaimSpec(Model, frozen=True):
    access_modes: tuple[AccessMode, ...] | None = None
    resources: ClaimResources | None = None
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_name: str | None = None
    volume_mode: VolumeMode | None = None
    volume_attributes_class_name: str | None = None


class PersistentVolumeClaim(AnnotatedObject, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: Phase | None = None


class ClaimReference(Model, frozen=True):
    namespace: str | None = None
    name: str | None = None
    uid: str | None = None


class VolumeNodeAffinity(Model, frozen=True):
    required: NodeSelector | None = None


class CSISource(Model, frozen=True):
    driver: str
    volume_handle: str


class VolumeSpec(VolumeSource, frozen=True):
    capacity: ResourceList | None = None
    access_modes: tuple[AccessMode, ...] | None = None
    claim_ref: ClaimReference | None = None
    storage_class_name: str | None = None
    volume_mode: VolumeMode | None = None
    volume_attributes_class_name: str | None = None
    node_affinity: VolumeNodeAffinity | None = None
    csi: CSISource | None = None


class PersistentVolume(AnnotatedObject, frozen=True):
    spec: VolumeSpec = VolumeSpec()
    status: Phase | None = None

    @property
    def class_name(self) -> str:
        annotated = self.metadata.annotation(BETA_CLASS)
        return self.spec.storage_class_name or "" if annotated is None else annotated


class TopologyRequirement(Model, frozen=True):
    key: str
    values: tuple[str, ...]


class TopologyTerm(Model, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] | None = None


class StorageClass(AnnotatedObject, frozen=True):
    provisioner: str | None = None
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] | None = None
    allowed_topologies: tuple[TopologyTerm, ...] | None = None


class DriverSpec(Model, frozen=True):
    storage_capacity: bool | None = None


class CSIDriver(Object, frozen=True):
    spec: DriverSpec | None = None


class CSIStorageCapacity(Object, frozen=True):
    storage_class_name: str | None = None
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class VolumeCount(Model, frozen=True):
    count: Count | None = None


class NodeDriver(Model, frozen=True):
    name: str
    allocatable: VolumeCount | None = None


class CSINodeSpec(Model, frozen=True):
    drivers: tuple[NodeDriver, ...] | None = None


class CSINode(AnnotatedObject, frozen=True):
    spec: CSINodeSpec = CSINodeSpec()


class AttachmentSource(Model, frozen=True):
    persistent_volume_name: str | None = None


class AttachmentSpec(Model, frozen=True):
    attacher: str | None = None
    node_name: str | None = None
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(Object, frozen=True):
    spec: AttachmentSpec = AttachmentSpec()
