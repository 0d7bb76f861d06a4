"""Packs claims, volumes and the volumes of pods."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from vsched.columns.catalog import Catalog
from vsched.controlplane.admission import Admission
from vsched.objects.fields import FieldError
from vsched.objects.meta import Object, ObjectMeta
from vsched.objects.pod import Volume
from vsched.objects.storage import CSIStorageCapacity, PersistentVolume, PersistentVolumeClaim, StorageClass
from vsched.objects.store import Key, Store
from vsched.plugins import volumebinding, volumerestrictions, volumezone
from vsched.plugins.nodevolumelimits import Attachments
from vsched_kernels.columns.tables import NONE


class _Claim(NamedTuple):
    row: int
    immediate: bool  # unbound, and not for the scheduler to bind
    zone_rejection: str | None


class _Listed(NamedTuple):
    row: int
    size: int
    volume: PersistentVolume  # as it was packed


def claim_key(pod: Key, volume: Volume) -> Key | None:
    """The claim behind a volume of a pod."""
    if source := volume.persistent_volume_claim:
        return pod[0], source.claim_name
    return None if volume.ephemeral is None else (pod[0], f"{pod[1]}-{volume.name}")


def claimant(volume: PersistentVolume) -> Key | None:
    reference = volume.spec.claim_ref
    return (reference.namespace or "", reference.name or "") if reference else None


def check_sizes(obj: Object) -> None:
    """Raise the FieldError that packing a volume, a claim or a storage capacity would."""
    if isinstance(obj, PersistentVolume):
        _volume_size(obj)
    elif isinstance(obj, PersistentVolumeClaim):
        _claim_size(obj)
    elif isinstance(obj, CSIStorageCapacity):
        volumebinding.capacity_limit(obj)


def _volume_size(volume: PersistentVolume) -> int:
    return volumebinding.size(volume.spec.capacity, "spec.capacity")


def _claim_size(claim: PersistentVolumeClaim) -> int:
    requests = claim.spec.resources.requests if claim.spec.resources else None
    return volumebinding.size(requests, "spec.resources.requests")


def _offer(volume: PersistentVolume) -> object:
    """All that a row of `Tables.volumes` is packed from, but for whose the volume is."""
    return volume.metadata.labels, volume.class_name, replace(volume.spec, claim_ref=None)


class VolumePacker:
    """Volumes that a claim could be given are packed at once, and a claim when a pod first uses it."""

    def __init__(
        self, catalog: Catalog, store: Store, admission: Admission, attachments: Attachments
    ) -> None:
        self._catalog, self._store, self._admission, self._attachments = (
            catalog,
            store,
            admission,
            attachments,
        )
        self._claims: dict[Key, _Claim] = {}
        self._listed: dict[str, _Listed] = {}
        self._reserved: dict[Key, set[str]] = defaultdict(set)  # by claim, listed volumes that have named it
        self._capacities: dict[Key, int] = {}
        self._pack_volumes()
        for key in store[CSIStorageCapacity]:
            self.update_capacity(key)

    def update_capacity(self, key: Key) -> None:
        """Pack a CSIStorageCapacity as the store has it now. Its earlier row then provides nothing."""
        if (row := self._capacities.pop(key, None)) is not None:
            self._catalog.capacities.array["limit"][row] = NONE
        if capacity := self._store[CSIStorageCapacity].get(key):
            try:
                self._capacities[key] = volumebinding.pack_capacity(self._catalog, capacity)
            except FieldError as error:
                raise self._store.invalid(CSIStorageCapacity, key, error) from None

    def forget_claim(self, key: Key) -> None:
        """Pack a claim anew for the next pod that uses it."""
        self._claims.pop(key, None)

    def update_volume(self, name: str) -> tuple[int, bool, bool]:
        """Compare a volume in the store with the table of volumes, which is sorted and so cannot grow.

        Returns its row or NONE, whether any claim may take that row, and whether only a new table could
        offer the volume as it is now.
        """
        volume, listed = self._store.get(PersistentVolume, name), self._listed.get(name)
        row = listed.row if listed else NONE
        if volume is None or not self._is_bindable(volume):
            return row, False, False
        key = claimant(volume)
        if listed and _offer(listed.volume) == _offer(volume) and (key or not listed.volume.spec.claim_ref):
            if key:
                self._reserved[key].add(name)
            return row, key is None, False
        # A claim that is being provisioned looks at no volume.
        claim = self._store[PersistentVolumeClaim].get(key) if key else None
        return row, False, not (claim and claim.metadata.annotation(volumebinding.SELECTED_NODE))

    def pack(self, pod: Key, meta: ObjectMeta, volumes: list[Volume]) -> int:
        """A row of `Tables.pod_volumes`."""
        mounts: dict[tuple[int, int, bool], None] = {}
        missing, refused, immediate, zone = [], [], [], []
        for volume in volumes:
            key, ephemeral = claim_key(pod, volume), volume.persistent_volume_claim is None
            if key is None:
                if (attachment := self._attachments.of_inline(volume)) != NONE:
                    mounts[NONE, attachment, False] = None
                continue
            found = self._store[PersistentVolumeClaim].get(key)
            if found is None:
                refused.append(volumebinding.missing(key[1], ephemeral))
                if not ephemeral:
                    missing.append(refused[-1])
                    zone.append(refused[-1])
                continue
            claim = self._claims.get(key) or self._pack_claim(key, found)
            mounts[claim.row, NONE, ephemeral] = None
            if text := volumebinding.rejection(key, found, (pod[1], meta) if ephemeral else None):
                refused.append(text)
            if claim.immediate:
                immediate.append(volumebinding.UNBOUND_IMMEDIATE)
            if claim.zone_rejection and not ephemeral:
                zone.append(claim.zone_rejection)
        catalog = self._catalog
        firsts = [
            catalog.texts(texts[0]) if texts else NONE for texts in (missing, refused + immediate, zone)
        ]
        return catalog.pod_volumes.intern(
            catalog.mounts.span(mounts), volumerestrictions.pack_disks(catalog, volumes), *firsts
        )

    def _is_bindable(self, volume: PersistentVolume) -> bool:
        key = claimant(volume)
        claim = self._store[PersistentVolumeClaim].get(key) if key else None
        open_to_some = not claim.spec.volume_name if claim else volumebinding.is_available(volume)
        return open_to_some and volumebinding.waits_for_consumer(
            self._store.get(StorageClass, volume.class_name)
        )

    def _pack_volumes(self) -> None:
        catalog, store, bindable = self._catalog, self._store, []
        for key, volume in store[PersistentVolume].items():
            if self._is_bindable(volume):
                try:
                    bindable.append((_volume_size(volume), key[1]))
                except FieldError as error:
                    raise store.invalid(PersistentVolume, key, error) from None
        for size, name in sorted(bindable):
            volume = store[PersistentVolume]["", name]
            reach = volumebinding.reach(catalog, volume, bound=False)
            tags = [catalog.tags.mark("pool", str(reach))]
            self._listed[name] = _Listed(catalog.volumes.count, size, volume)
            if claim := claimant(volume):
                self._reserved[claim].add(name)
            else:
                tags += volumebinding.offered(catalog, volume)
            pool, attachment = catalog.pools.intern(reach, tags[0]), self._attachments.of_volume(volume, name)
            catalog.volumes.add(
                size, catalog.ids.span_of(tags), pool, attachment, volumezone.pack_zone(catalog, volume)
            )
            catalog.volume_names.append(name)

    def _pack_claim(self, key: Key, claim: PersistentVolumeClaim) -> _Claim:
        catalog, store = self._catalog, self._store
        class_name = self._admission.storage_class_name(claim)
        storage_class = store.get(StorageClass, class_name)
        volume, bound = store.get(PersistentVolume, claim.spec.volume_name), volumebinding.is_bound(claim)
        delayed = not claim.spec.volume_name and volumebinding.waits_for_consumer(storage_class)
        fields = {
            "reserved": NONE,
            "capacity_class": NONE,
            "selected_node": NONE,
            "size": 0,
            "provisionable": 0,
            "wanted": 0,
        }
        if delayed and storage_class:
            fields |= self._delayed_fields(key, claim, class_name, storage_class)
        attachments = self._attachments
        row = catalog.claims.values(
            users=catalog.named_pod_selector("claim", *key),
            exclusive="ReadWriteOncePod" in (claim.spec.access_modes or ()),
            delayed=delayed,
            volume_missing=bound and volume is None,
            volume=NONE,
            attachment=attachments.of_volume(volume, key)
            if volume
            else attachments.of_unbound(key, storage_class),
            affinity=volumebinding.reach(catalog, volume, bound=True) if volume else 0,
            zone=volumezone.pack_zone(catalog, volume) if volume else 0,
            **fields,
        )
        catalog.claim_names.append(key)
        packed = _Claim(
            catalog.claims.add(*row),
            not bound and not delayed,
            volumezone.rejection(store, claim, class_name),
        )
        self._claims[key] = packed
        return packed

    def _delayed_fields(
        self, key: Key, claim: PersistentVolumeClaim, class_name: str, storage_class: StorageClass
    ) -> dict[str, int]:
        catalog = self._catalog
        try:
            size = _claim_size(claim)
        except FieldError as error:
            raise self._store.invalid(PersistentVolumeClaim, key, error) from None
        fields = {
            "size": size,
            "provisionable": volumebinding.provisioned_for(catalog, storage_class),
            "wanted": volumebinding.wanted(catalog, claim, class_name),
        }
        if size:
            fields["capacity_class"] = volumebinding.capacity_class(
                catalog, self._store, class_name, storage_class
            )
        if (selected := claim.metadata.annotation(volumebinding.SELECTED_NODE)) is not None:
            fields["selected_node"] = catalog.tags.node(selected)
        for name in sorted(self._reserved.get(key, ()), key=lambda name: self._listed[name].row):
            listed, volume = self._listed[name], self._store.get(PersistentVolume, name)
            if volume is None or claimant(volume) != key or listed.size < size:
                continue
            if volumebinding.is_reserved_for(volume, claim, class_name):
                fields.setdefault("reserved", listed.row)
        return fields
