"""NodeVolumeLimits: a node attaches only so many volumes of each CSI driver."""

from collections import Counter, defaultdict

from vsched.columns.arrays import grow
from vsched.columns.catalog import Catalog
from vsched.objects import migration
from vsched.objects.pod import Volume
from vsched.objects.storage import CSINode, PersistentVolume, StorageClass, VolumeAttachment, VolumeSource
from vsched.objects.store import Key, Store
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.plugins.nodevolumelimits import TOO_MANY_VOLUMES, state
from vsched_kernels.state import State

NAME = "NodeVolumeLimits"
REASONS = {TOO_MANY_VOLUMES: "node(s) exceed max volume count"}
IDLE_WITHOUT = "pod_volumes"


class Attachments:
    """Numbers volumes as their CSI drivers count them."""

    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog, self._store = catalog, store
        self._rows: dict[tuple[str, object], int] = {}
        self._users: dict[int, object] = {}
        self._attached: dict[str | None, set[Key]] = defaultdict(set)  # VolumeAttachments, by node
        for key in store[VolumeAttachment]:
            self.update(key, None)

    def update(self, key: Key, old: VolumeAttachment | None) -> None:
        """File a VolumeAttachment as the store has it now. Its node must then be packed again."""
        if old:
            self._attached[old.spec.node_name].discard(key)
        if new := self._store[VolumeAttachment].get(key):
            self._attached[new.spec.node_name].add(key)

    def of_volume(self, volume: PersistentVolume, user: object) -> int:
        if csi := volume.spec.csi:
            return self._used(csi.driver, csi.volume_handle, user)
        return self._in_tree(volume.spec, volume.metadata.labels or {}, user)

    def of_unbound(self, claim: Key, storage_class: StorageClass | None) -> int:
        if storage_class is None or not (provisioner := storage_class.provisioner):
            return NONE
        return self._used(migration.DRIVERS.get(provisioner, provisioner), claim, claim)

    def of_inline(self, volume: Volume) -> int:
        return self._in_tree(volume, {}, None)

    def pack_node(self, name: str, found: CSINode) -> tuple[int, int]:
        """Spans of a node's limits, and of the volumes that are attached to it."""
        catalog = self._catalog
        limits = {
            catalog.drivers(driver.name): driver.allocatable.count
            for driver in found.spec.drivers or ()
            if driver.allocatable and driver.allocatable.count is not None
        }
        attached = set()
        for key in sorted(self._attached.get(name, ())):
            spec = self._store[VolumeAttachment][key].spec
            volume = self._store.get(PersistentVolume, spec.source.persistent_volume_name)
            if volume and volume.spec.csi and spec.attacher:
                attached.add(self._row(spec.attacher, volume.spec.csi.volume_handle))
        return catalog.amounts.span(sorted(limits.items())), catalog.ids.span_of(sorted(attached))

    def _in_tree(self, source: VolumeSource, labels: dict[str, str], user: object) -> int:
        found = migration.in_tree(source)
        return NONE if found is None else self._used(found[0].driver, found[0].handle(found[1], labels), user)

    def _row(self, driver: str, handle: object) -> int:
        if (driver, handle) not in self._rows:
            self._rows[driver, handle] = self._catalog.attachments.add(self._catalog.drivers(driver), False)
        return self._rows[driver, handle]

    def _used(self, driver: str, handle: object, user: object) -> int:
        """`user` is the claim through which pods reach the volume, or None if they name it themselves."""
        row = self._row(driver, handle)
        if user is None or self._users.setdefault(row, user) != user:
            self._catalog.attachments.array["shared"][row] = True
        return row


def migrated_plugins(node: CSINode) -> list[str]:
    listed = node.metadata.annotation(migration.MIGRATED_PLUGINS)
    return listed.split(",") if listed else []


def resize(s: State, sizes: Sizes) -> Needs:
    """Make room for each driver's headroom on each node, and for any pod's volumes."""
    own = state(s)
    drivers = len(sizes.catalog.drivers)
    mounts = sizes.longest("pod_volumes", "mounts")
    grow(own, "headroom", drivers, sizes.nodes, fill=LARGEST)
    grow(own, "attached", drivers)
    grow(own, "last_seen", sizes.rows("attachments"))
    grow(own, "wanted", mounts)
    # Preemption's set of full nodes is still held when the filter takes its own two.
    return Needs(scratch_sets=3, class_inputs=1, log_entries=mounts)


def explain(cycle: CycleView) -> Explainer:
    """Say, for each driver that is short, how many volumes the pod wants and how many the node can attach."""
    own = state(cycle.state)
    wanted = Counter(own.wanted["driver"][: own.wanted_count].tolist())

    def details(slot: int, bits: int) -> list[Detail]:
        found = []
        for driver, count in sorted(wanted.items()):
            headroom = own.headroom[driver, slot]
            if headroom < count:
                name = cycle.catalog.drivers.values[driver]
                found.append(Detail(f"wants {count} of {name}, {max(headroom, 0)} attachments free"))
        return found

    return details
