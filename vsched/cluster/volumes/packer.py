"""Packs claims, volumes, storage capacities and the volumes of pods."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from vsched.cluster.volumes import binding
from vsched.cluster.volumes.attachments import AttachmentPacker
from vsched.cluster.volumes.selectors import provisionable_nodes, reachable_nodes, volume_tags, wanted_volumes
from vsched.columns.catalog import Catalog
from vsched.columns.selectors import label_selector
from vsched.controlplane.admission import Admission
from vsched.objects.fields import FieldError
from vsched.objects.meta import ObjectMeta
from vsched.objects.pod import Volume
from vsched.objects.storage import (
    SELECTED_NODE,
    CSIDriver,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from vsched.objects.store import Key, Store
from vsched.plugins import volumebinding, volumerestrictions, volumezone
from vsched_kernels.columns.tables import NONE

# The fields of a claim's row that only a delayed claim fills in, with the values for any other.
_NOT_DELAYED = {
    "reserved": NONE,
    "storage_class": NONE,
    "capacity_class": NONE,
    "selected_node": NONE,
    "size": 0,
    "provisionable": 0,
    "wanted": 0,
}


class _PackedClaim(NamedTuple):
    """A claim that has a row, and what it means for a pod that uses it."""

    row: int  # of `Tables.claims`
    unbound_immediate: bool  # it is unbound, and not for the scheduler to bind
    zone_rejection: str | None  # why VolumeZone rejects such a pod


class _PackedVolume(NamedTuple):
    """A volume that has a row."""

    row: int  # of `Tables.volumes`
    size: int  # in bytes
    volume: PersistentVolume  # as it was when it was packed


class VolumeUpdate(NamedTuple):
    """What a change to a volume means for the table of volumes."""

    row: int  # the volume's, or NONE if it has none
    free: bool  # whether any claim may take that row now
    needs_repack: bool  # whether a claim could take the volume, but no row has it as it is now


class VolumePacker:
    """Packs the volumes that a claim could be given at once, and each claim when a pod first uses it."""

    def __init__(
        self, catalog: Catalog, store: Store, admission: Admission, attachments: AttachmentPacker
    ) -> None:
        self._catalog = catalog
        self._store = store
        self._admission = admission
        self._attachments = attachments
        self._claims: dict[Key, _PackedClaim] = {}
        self._volumes: dict[str, _PackedVolume] = {}  # by name
        # By claim: the names of the packed volumes whose claimRef has ever named it.
        self._reserved: dict[Key, set[str]] = defaultdict(set)
        self._capacity_rows: dict[Key, int] = {}  # by CSIStorageCapacity: its latest row
        self._pack_volumes()
        for key in store[CSIStorageCapacity]:
            self.update_capacity(key)

    def update_capacity(self, key: Key) -> None:
        """Pack a CSIStorageCapacity as the store has it now. Its earlier row then provides nothing."""
        catalog = self._catalog
        if key in self._capacity_rows:
            catalog.capacities.array["limit"][self._capacity_rows.pop(key)] = NONE
        capacity = self._store[CSIStorageCapacity].get(key)
        if capacity is None:
            return
        try:
            topology = catalog.selector(label_selector(catalog.tags, capacity.node_topology))
            capacity_class = catalog.capacity_classes(capacity.storage_class_name or "")
            limit, total = binding.capacity_limit(capacity), binding.capacity_total(capacity)
        except FieldError as error:
            raise self._store.invalid(CSIStorageCapacity, key, error) from None
        self._capacity_rows[key] = catalog.capacities.add(capacity_class, topology, limit, total)

    def forget_claim(self, key: Key) -> None:
        """Drop what was packed of a claim, so that it is packed anew for the next pod that uses it."""
        self._claims.pop(key, None)

    def update_volume(self, name: str) -> VolumeUpdate:
        """Compare a volume in the store with the table of volumes, which is sorted and so cannot grow."""
        volume = self._store.get(PersistentVolume, name)
        packed = self._volumes.get(name)
        row = packed.row if packed else NONE
        if volume is None or not self._is_bindable(volume):
            return VolumeUpdate(row, free=False, needs_repack=False)
        claimant = binding.claimant(volume)
        if packed and _row_still_serves(packed.volume, volume):
            if claimant:
                self._reserved[claimant].add(name)
            return VolumeUpdate(row, free=claimant is None, needs_repack=False)
        # A claim that is being provisioned looks at no volume.
        claim = self._claim_of(volume)
        is_provisioning = claim and claim.metadata.annotation(SELECTED_NODE)
        return VolumeUpdate(row, free=False, needs_repack=not is_provisioning)

    def pack(self, pod: Key, meta: ObjectMeta, volumes: list[Volume]) -> int:
        """Return the row of `Tables.pod_volumes` for a pod's volumes."""
        mounts: dict[tuple[int, int, bool], None] = {}  # an ordered set of rows of `Tables.mounts`
        # Why VolumeRestrictions, VolumeBinding and VolumeZone reject the pod. Each gives only its first.
        restrictions_rejections: list[str] = []
        binding_rejections: list[str] = []
        zone_rejections: list[str] = []
        has_unbound_immediate = False
        for volume in volumes:
            key = binding.claim_key(pod, volume)
            if key is None:
                attachment = self._attachments.of_inline(volume)
                if attachment != NONE:
                    mounts[NONE, attachment, False] = None
                continue
            ephemeral = volume.persistent_volume_claim is None
            claim = self._store[PersistentVolumeClaim].get(key)
            if claim is None:
                message = volumebinding.missing_claim(key[1], ephemeral)
                binding_rejections.append(message)
                if not ephemeral:
                    restrictions_rejections.append(message)
                    zone_rejections.append(message)
                continue
            packed = self._claims.get(key) or self._pack_claim(key, claim)
            mounts[packed.row, NONE, ephemeral] = None
            has_unbound_immediate |= packed.unbound_immediate
            if rejection := volumebinding.rejection(key, claim, (pod[1], meta) if ephemeral else None):
                binding_rejections.append(rejection)
            if packed.zone_rejection and not ephemeral:
                zone_rejections.append(packed.zone_rejection)
        if has_unbound_immediate:
            binding_rejections.append(volumebinding.UNBOUND_IMMEDIATE)

        catalog = self._catalog
        rejections = [
            catalog.texts(messages[0]) if messages else NONE
            for messages in (restrictions_rejections, binding_rejections, zone_rejections)
        ]
        return catalog.pod_volumes.intern(
            catalog.mounts.span(mounts), volumerestrictions.pack_disks(catalog, volumes), *rejections
        )

    def _claim_of(self, volume: PersistentVolume) -> PersistentVolumeClaim | None:
        """Return the claim that a volume's claimRef names, if the store has it."""
        key = binding.claimant(volume)
        return self._store[PersistentVolumeClaim].get(key) if key else None

    def _is_bindable(self, volume: PersistentVolume) -> bool:
        """Return whether the scheduler could give a volume to some claim."""
        claim = self._claim_of(volume)
        is_unbound = not claim.spec.volume_name if claim else binding.is_available(volume)
        return is_unbound and binding.waits_for_consumer(self._store.get(StorageClass, volume.class_name))

    def _pack_volumes(self) -> None:
        """Fill the table of volumes with the bindable ones, sorted by size and then by name."""
        store = self._store
        bindable = []
        for key, volume in store[PersistentVolume].items():
            if self._is_bindable(volume):
                try:
                    bindable.append((binding.volume_size(volume), key[1]))
                except FieldError as error:
                    raise store.invalid(PersistentVolume, key, error) from None
        for size, name in sorted(bindable):
            self._pack_volume(name, store[PersistentVolume]["", name], size)

    def _pack_volume(self, name: str, volume: PersistentVolume, size: int) -> None:
        """Append a volume's row. A reserved volume gets no tags by which other claims could find it."""
        catalog = self._catalog
        affinity = reachable_nodes(catalog, volume, bound=False)
        pool_tag = catalog.tags.mark("pool", str(affinity))
        tags = [pool_tag]
        if claimant := binding.claimant(volume):
            self._reserved[claimant].add(name)
        else:
            tags += volume_tags(catalog, volume)
        row = catalog.volumes.add(
            size,
            catalog.ids.span_of(tags),
            catalog.pools.intern(affinity, pool_tag),
            self._attachments.of_volume(volume, name),
            volumezone.pack_zone(catalog, volume),
        )
        catalog.volume_names.append(name)
        self._volumes[name] = _PackedVolume(row, size, volume)

    def _pack_claim(self, key: Key, claim: PersistentVolumeClaim) -> _PackedClaim:
        """Append a claim's row, and remember it for the other pods that use the claim."""
        catalog, store = self._catalog, self._store
        class_name = self._admission.storage_class_name(claim)
        storage_class = store.get(StorageClass, class_name)
        volume = store.get(PersistentVolume, claim.spec.volume_name)
        bound = binding.is_bound(claim)
        delayed = not claim.spec.volume_name and binding.waits_for_consumer(storage_class)
        delayed_fields = _NOT_DELAYED
        if delayed and storage_class:
            delayed_fields = self._delayed_fields(key, claim, class_name, storage_class)
        if volume:
            attachment = self._attachments.of_volume(volume, key)
        else:
            attachment = self._attachments.of_unbound(key, storage_class)
        values = catalog.claims.values(
            users=catalog.named_pod_selector("claim", *key),
            exclusive="ReadWriteOncePod" in (claim.spec.access_modes or ()),
            delayed=delayed,
            volume_missing=bound and volume is None,
            volume=NONE,
            attachment=attachment,
            affinity=reachable_nodes(catalog, volume, bound=True) if volume else 0,
            zone=volumezone.pack_zone(catalog, volume) if volume else 0,
            **delayed_fields,
        )
        catalog.claim_names.append(key)
        self._claims[key] = _PackedClaim(
            row=catalog.claims.add(*values),
            unbound_immediate=not bound and not delayed,
            zone_rejection=volumezone.rejection(store, claim, class_name),
        )
        return self._claims[key]

    def _delayed_fields(
        self, key: Key, claim: PersistentVolumeClaim, class_name: str, storage_class: StorageClass
    ) -> dict[str, int]:
        """Return the fields by which the scheduler finds or provisions a volume for a delayed claim."""
        catalog = self._catalog
        try:
            size = binding.claim_size(claim)
        except FieldError as error:
            raise self._store.invalid(PersistentVolumeClaim, key, error) from None
        selected_node = claim.metadata.annotation(SELECTED_NODE)
        return {
            "size": size,
            "provisionable": provisionable_nodes(catalog, storage_class),
            "wanted": wanted_volumes(catalog, claim, class_name),
            "storage_class": catalog.texts(class_name),
            "capacity_class": self._capacity_class(class_name, storage_class) if size else NONE,
            "selected_node": NONE if selected_node is None else catalog.tags.node(selected_node),
            "reserved": self._reserved_volume(key, claim, class_name, size),
        }

    def _capacity_class(self, name: str, storage_class: StorageClass) -> int:
        """Return the number of a storage class, or NONE if its CSI driver reports no capacity."""
        driver = self._store.get(CSIDriver, storage_class.provisioner)
        if driver and driver.spec and driver.spec.storage_capacity:
            return self._catalog.capacity_classes(name)
        return NONE

    def _reserved_volume(self, key: Key, claim: PersistentVolumeClaim, class_name: str, size: int) -> int:
        """Return the row of the smallest volume that is reserved for a claim and suits it, or NONE."""
        for name in sorted(self._reserved.get(key, ()), key=lambda name: self._volumes[name].row):
            packed = self._volumes[name]
            volume = self._store.get(PersistentVolume, name)
            if volume is None or binding.claimant(volume) != key or packed.size < size:
                continue
            if binding.is_reserved_for(volume, claim, class_name, self._catalog.features):
                return packed.row
        return NONE


def _row_still_serves(packed: PersistentVolume, current: PersistentVolume) -> bool:
    """Return whether the row that was packed from one version of a volume can stand for another version."""
    if packed.spec.claim_ref and not current.spec.claim_ref:
        return False  # the row lacks the tags by which claims find an available volume
    return (
        packed.metadata.labels == current.metadata.labels
        and packed.class_name == current.class_name
        and replace(packed.spec, claim_ref=None) == replace(current.spec, claim_ref=None)
    )
