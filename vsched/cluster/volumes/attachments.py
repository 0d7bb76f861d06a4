"""Packs volumes as CSI drivers count them against a node's limit, for NodeVolumeLimits."""

from collections import defaultdict

from vsched.columns.catalog import Catalog
from vsched.objects import migration
from vsched.objects.pod import Volume
from vsched.objects.storage import CSINode, PersistentVolume, StorageClass, VolumeAttachment, VolumeSource
from vsched.objects.store import Key, Store
from vsched_kernels.columns.tables import NONE


class AttachmentPacker:
    """Gives each volume one row of `Tables.attachments`, by its driver and its handle.

    A volume's `user` is whatever pods reach it through: the key of a claim, the name of a volume that no
    claim has yet, or None if pods name it inline. A row is `shared` if it has two users or is named inline.
    """

    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog = catalog
        self._store = store
        self._rows: dict[tuple[str, object], int] = {}  # by driver and handle
        self._first_users: dict[int, object] = {}  # by row
        self._attached: dict[str | None, set[Key]] = defaultdict(set)  # by node: its VolumeAttachments
        for key in store[VolumeAttachment]:
            self.update(key, None)

    def update(self, key: Key, old: VolumeAttachment | None) -> None:
        """Take in a VolumeAttachment as the store has it now. Its node must then be packed again."""
        if old:
            self._attached[old.spec.node_name].discard(key)
        if new := self._store[VolumeAttachment].get(key):
            self._attached[new.spec.node_name].add(key)

    def of_volume(self, volume: PersistentVolume, user: object) -> int:
        """Return the row for a PersistentVolume, or NONE if no CSI driver attaches it."""
        if csi := volume.spec.csi:
            return self._use(csi.driver, csi.volume_handle, user)
        return self._of_in_tree(volume.spec, volume.metadata.labels or {}, user)

    def of_unbound(self, claim: Key, storage_class: StorageClass | None) -> int:
        """Return the row for the volume that would be provisioned for a claim, or NONE if none would be."""
        if storage_class is None or not storage_class.provisioner:
            return NONE
        driver = migration.DRIVERS.get(storage_class.provisioner, storage_class.provisioner)
        return self._use(driver, handle=claim, user=claim)

    def of_inline(self, volume: Volume) -> int:
        """Return the row for a volume in a pod's spec, or NONE if no CSI driver attaches it."""
        return self._of_in_tree(volume, {}, None)

    def pack_node(self, name: str, csi_node: CSINode) -> tuple[int, int]:
        """Return the span of a node's volume limits, and that of the volumes that are attached to it."""
        catalog = self._catalog
        limits = {
            catalog.drivers(driver.name): driver.allocatable.count
            for driver in csi_node.spec.drivers or ()
            if driver.allocatable and driver.allocatable.count is not None
        }
        attached = set()
        for key in sorted(self._attached.get(name, ())):
            spec = self._store[VolumeAttachment][key].spec
            volume = self._store.get(PersistentVolume, spec.source.persistent_volume_name)
            if volume and volume.spec.csi and spec.attacher:
                attached.add(self._row(spec.attacher, volume.spec.csi.volume_handle))
        return catalog.amounts.span(sorted(limits.items())), catalog.ids.span_of(sorted(attached))

    def _of_in_tree(self, source: VolumeSource, labels: dict[str, str], user: object) -> int:
        """Return the row for an in-tree disk, under the CSI driver that it migrates to, or NONE."""
        found = migration.in_tree(source)
        if found is None:
            return NONE
        target, disk = found
        return self._use(target.driver, target.handle(disk, labels), user)

    def _row(self, driver: str, handle: object) -> int:
        """Return a volume's row, which is added if it is new."""
        if (driver, handle) not in self._rows:
            self._rows[driver, handle] = self._catalog.attachments.add(self._catalog.drivers(driver), False)
        return self._rows[driver, handle]

    def _use(self, driver: str, handle: object, user: object) -> int:
        """Record a user of a volume, and return the volume's row."""
        row = self._row(driver, handle)
        if user is None or self._first_users.setdefault(row, user) != user:
            self._catalog.attachments.array["shared"][row] = True
        return row
