"""Claims, volumes, storage classes and what CSI drivers report."""

from typing import Literal

from msgspec import field

from vsched.objects.base import Model
from vsched.objects.meta import AnnotatedObject, Count, Object
from vsched.objects.quantity import Quantity, ResourceList
from vsched.objects.selectors import LabelSelector, NodeSelector

# The annotation that named a StorageClass before storageClassName, and still overrides that.
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
# The annotation of a claim that names the node that its volume is being provisioned for.
SELECTED_NODE = "volume.kubernetes.io/selected-node"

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
    """The in-tree disks that a pod's volume or a PersistentVolume may be. At most one is set."""

    aws_elastic_block_store: Disk | None = None
    gce_persistent_disk: Disk | None = None
    azure_disk: Disk | None = None
    cinder: Disk | None = None
    portworx_volume: Disk | None = None
    iscsi: Disk | None = None
    rbd: Disk | None = None


class Phase(Model, frozen=True):
    """The `status` of a claim or a volume."""

    phase: str | None = None


class ClaimResources(Model, frozen=True):
    """The storage that a claim requests."""

    requests: ResourceList | None = None


class ClaimSpec(Model, frozen=True):
    """A claim's `spec`."""

    access_modes: tuple[AccessMode, ...] | None = None
    resources: ClaimResources | None = None
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_name: str | None = None
    volume_mode: VolumeMode | None = None
    volume_attributes_class_name: str | None = None


class PersistentVolumeClaim(AnnotatedObject, frozen=True):
    """A request for storage, which is bound to one PersistentVolume."""

    spec: ClaimSpec = ClaimSpec()
    status: Phase | None = None


class ClaimReference(Model, frozen=True):
    """The claim that a volume is bound to or reserved for."""

    namespace: str | None = None
    name: str | None = None
    uid: str | None = None


class VolumeNodeAffinity(Model, frozen=True):
    """The nodes from which a volume can be reached."""

    required: NodeSelector | None = None


class CSISource(Model, frozen=True):
    """A CSI volume: its driver, and the driver's ID for it."""

    driver: str
    volume_handle: str


class VolumeSpec(VolumeSource, frozen=True):
    """A PersistentVolume's `spec`."""

    capacity: ResourceList | None = None
    access_modes: tuple[AccessMode, ...] | None = None
    claim_ref: ClaimReference | None = None
    storage_class_name: str | None = None
    volume_mode: VolumeMode | None = None
    volume_attributes_class_name: str | None = None
    node_affinity: VolumeNodeAffinity | None = None
    csi: CSISource | None = None


class PersistentVolume(AnnotatedObject, frozen=True):
    """A piece of storage that a claim can be bound to."""

    spec: VolumeSpec = VolumeSpec()
    status: Phase | None = None

    @property
    def class_name(self) -> str:
        """Return the name of the volume's StorageClass, or "" if it has none."""
        annotated = self.metadata.annotation(BETA_CLASS)
        if annotated is not None:
            return annotated
        return self.spec.storage_class_name or ""


class TopologyRequirement(Model, frozen=True):
    """A node label, and the values that it may have."""

    key: str
    values: tuple[str, ...]


class TopologyTerm(Model, frozen=True):
    """An entry of a StorageClass's `allowedTopologies`. A node must meet all its requirements."""

    match_label_expressions: tuple[TopologyRequirement, ...] | None = None


class StorageClass(AnnotatedObject, frozen=True):
    """How, when and where volumes are provisioned for claims."""

    provisioner: str | None = None
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] | None = None
    allowed_topologies: tuple[TopologyTerm, ...] | None = None


class DriverSpec(Model, frozen=True):
    """A CSIDriver's `spec`."""

    storage_capacity: bool | None = None  # whether scheduling consults its CSIStorageCapacity objects
    prevent_pod_scheduling_if_missing: bool | None = None  # whether a node needs it for a pod with its volume


class CSIDriver(Object, frozen=True):
    """A CSI driver that is installed in the cluster."""

    spec: DriverSpec | None = None


class CSIStorageCapacity(Object, frozen=True):
    """How much storage of one class can still be provisioned for some nodes."""

    storage_class_name: str | None = None
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class VolumeCount(Model, frozen=True):
    """The most volumes of one driver that a node can have attached."""

    count: Count | None = None


class NodeDriver(Model, frozen=True):
    """A CSI driver as it is installed on one node."""

    name: str
    allocatable: VolumeCount | None = None
    topology_keys: tuple[str, ...] | None = None  # the node labels by which its volumes are placed


class CSINodeSpec(Model, frozen=True):
    """A CSINode's `spec`."""

    drivers: tuple[NodeDriver, ...] | None = None


class CSINode(AnnotatedObject, frozen=True):
    """The CSI drivers of the node that has the same name."""

    spec: CSINodeSpec = CSINodeSpec()


class AttachmentSource(Model, frozen=True):
    """The volume that a VolumeAttachment attaches."""

    persistent_volume_name: str | None = None


class AttachmentSpec(Model, frozen=True):
    """A VolumeAttachment's `spec`. The `attacher` is a CSI driver's name."""

    attacher: str | None = None
    node_name: str | None = None
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(Object, frozen=True):
    """A volume's attachment to a node, which counts against the node's limit."""

    spec: AttachmentSpec = AttachmentSpec()
