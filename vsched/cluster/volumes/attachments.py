"""Packs volumes as CSI drivers count them against a node's limit, for NodeVolumeLimits."""

import hashlib
from collections import defaultdict
from functools import cached_property

from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.objects import migration
from vsched.objects.node import NodeStatus
from vsched.objects.pod import Volume
from vsched.objects.quantity import wholes
from vsched.objects.storage import (
    CSIDriver,
    CSINode,
    PersistentVolume,
    StorageClass,
    VolumeAttachment,
    VolumeSource,
)
from vsched.objects.store import Key, Store
from vsched_kernels.columns.tables import NONE

# A node's allocatable resource of this name, followed by a driver's, is a limit on that driver's volumes.
_LIMIT_PREFIX = "attachable-volumes-csi-"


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
        # The drivers that a node must have installed to take a pod with one of their volumes.
        self._required = {
            name
            for (_, name), driver in store[CSIDriver].items()
            if driver.spec and driver.spec.prevent_pod_scheduling_if_missing
        }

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
        migrated_to = migration.DRIVERS.get(storage_class.provisioner)
        driver = migrated_to or storage_class.provisioner
        return self._use(driver, handle=claim, user=claim, in_tree=migrated_to is not None)

    def of_inline(self, volume: Volume) -> int:
        """Return the row for a volume in a pod's spec, or NONE if no CSI driver attaches it."""
        return self._of_in_tree(volume, {}, None)

    def allocatable_limits(self, status: NodeStatus) -> dict[str, int]:
        """Return the limits that are among a node's resources, by driver."""
        return {
            self._driver_of_limit(resource.removeprefix(_LIMIT_PREFIX)): wholes(count)
            for resource, count in (status.allocatable or status.capacity or {}).items()
            if resource.startswith(_LIMIT_PREFIX)
        }

    def pack_limits(self, allocatable_limits: dict[str, int], csi_node: CSINode | None) -> int:
        """Return the span of a node's volume limits. Those of its CSINode replace the others."""
        limits = allocatable_limits | {
            driver.name: driver.allocatable.count
            for driver in (csi_node.spec.drivers or () if csi_node else ())
            if driver.allocatable and driver.allocatable.count is not None
        }
        catalog = self._catalog
        return catalog.amounts.span(sorted((catalog.drivers(name), count) for name, count in limits.items()))

    def driver_marks(self, csi_node: CSINode) -> list[int]:
        """Return the marks by which `Attachment.hosts` selects a node that has this CSINode."""
        if not self._required:
            return []
        tags = self._catalog.tags
        installed = self._required.intersection(driver.name for driver in csi_node.spec.drivers or ())
        return [tags.mark("CSINode"), *(tags.mark("driver", name) for name in sorted(installed))]

    def pack_attached(self, name: str) -> int:
        """Return the span of the volumes that VolumeAttachments have on a node, if those count."""
        if not self._catalog.features.counts_volume_attachments:
            return 0
        attached = set()
        for key in sorted(self._attached.get(name, ())):
            spec = self._store[VolumeAttachment][key].spec
            volume = self._store.get(PersistentVolume, spec.source.persistent_volume_name)
            if volume and volume.spec.csi and spec.attacher:
                attached.add(self._row(spec.attacher, volume.spec.csi.volume_handle, in_tree=False))
        return self._catalog.ids.span_of(sorted(attached))

    def _driver_of_limit(self, suffix: str) -> str:
        """Return the driver that the end of a limit's name stands for. A long name is shortened there."""
        return self._long_drivers.get(suffix, suffix) if len(suffix) == 39 else suffix

    @cached_property
    def _long_drivers(self) -> dict[str, str]:
        """The drivers whose names have 40 characters or more, by the 39 that stand for each in a limit."""
        store = self._store
        names = {name for _, name in store[CSIDriver]}
        names.update(each.provisioner or "" for each in store[StorageClass].values())
        names.update(each.spec.csi.driver for each in store[PersistentVolume].values() if each.spec.csi)
        return {
            name[:23] + hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()[:16]: name
            for name in names
            if len(name) >= 40
        }

    def _of_in_tree(self, source: VolumeSource, labels: dict[str, str], user: object) -> int:
        """Return the row for an in-tree disk, under the CSI driver that it migrates to, or NONE."""
        found = migration.in_tree(source)
        if found is None:
            return NONE
        target, disk = found
        return self._use(target.driver, target.handle(disk, labels), user, in_tree=True)

    def _row(self, driver: str, handle: object, in_tree: bool) -> int:
        """Return a volume's row, which is added if it is new."""
        if (driver, handle) not in self._rows:
            catalog = self._catalog
            hosts = self._hosts(driver, in_tree) if driver in self._required else 0
            self._rows[driver, handle] = catalog.attachments.add(
                catalog.drivers(driver), False, in_tree, hosts
            )
        return self._rows[driver, handle]

    def _hosts(self, driver: str, in_tree: bool) -> int:
        """Return the selector of the nodes that have a driver, or that need none for an in-tree volume."""
        tags = self._catalog.tags
        installed = selectors.having(tags.mark("driver", driver))
        not_migrated = selectors.negation(selectors.having(tags.mark("CSINode")))
        return self._catalog.selector(selectors.any_of([installed, not_migrated]) if in_tree else installed)

    def _use(self, driver: str, handle: object, user: object, in_tree: bool = False) -> int:
        """Record a user of a volume, and return the volume's row."""
        row = self._row(driver, handle, in_tree)
        if user is None or self._first_users.setdefault(row, user) != user:
            self._catalog.attachments.array["shared"][row] = True
        return row
