"""Packs claims, volumes and the volumes of pods."""

from collections import defaultdict
from typing import NamedTuple

from vsched.columns.catalog import Catalog
from vsched.objects.admission import Admission
from vsched.objects.fields import FieldError
from vsched.objects.meta import ObjectMeta
from vsched.objects.pod import Volume
from vsched.objects.storage import CSIStorageCapacity, PersistentVolume, PersistentVolumeClaim, StorageClass
from vsched.objects.store import Key, Store
from vsched.plugins import volumebinding, volumerestrictions, volumezone
from vsched.plugins.nodevolumelimits import Attachments
from vsched_kernels.tables import NONE


class _Claim(NamedTuple):
    row: int
    immediate: bool  # unbound, and not for the scheduler to bind
    zone_rejection: str | None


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
        self._reserved: dict[Key, list[tuple[int, int, PersistentVolume]]] = defaultdict(list)
        self._pack_volumes()
        for key, capacity in store[CSIStorageCapacity].items():
            try:
                volumebinding.pack_capacity(catalog, capacity)
            except FieldError as error:
                raise store.invalid(CSIStorageCapacity, key, error) from None

    def pack(self, pod: Key, meta: ObjectMeta, volumes: list[Volume]) -> int:
        """A row of `Tables.pod_volumes`."""
        mounts: dict[tuple[int, int, bool], None] = {}
        missing, refused, immediate, zone = [], [], [], []
        for volume in volumes:
            source, ephemeral = volume.persistent_volume_claim, volume.persistent_volume_claim is None
            if source is None and volume.ephemeral is None:
                if (attachment := self._attachments.of_inline(volume)) != NONE:
                    mounts[NONE, attachment, False] = None
                continue
            key = pod[0], source.claim_name if source else f"{pod[1]}-{volume.name}"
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
            catalog.mounts.span(mounts), volumerestrictions.pack(catalog, volumes), *firsts
        )

    def _pack_volumes(self) -> None:
        catalog, store, bindable = self._catalog, self._store, []
        for key, volume in store[PersistentVolume].items():
            reference = volume.spec.claim_ref
            claim = reference and store.get(PersistentVolumeClaim, reference.name, reference.namespace or "")
            open_to_some = not claim.spec.volume_name if claim else volumebinding.is_available(volume)
            if open_to_some and volumebinding.waits_for_consumer(store.get(StorageClass, volume.class_name)):
                try:
                    bindable.append((volumebinding.size(volume.spec.capacity, "spec.capacity"), key[1]))
                except FieldError as error:
                    raise store.invalid(PersistentVolume, key, error) from None
        for size, name in sorted(bindable):
            volume = store[PersistentVolume]["", name]
            reach = volumebinding.reach(catalog, volume, bound=False)
            tags = [catalog.tags.mark("pool", str(reach))]
            if reference := volume.spec.claim_ref:
                claim_key = reference.namespace or "", reference.name or ""
                self._reserved[claim_key].append((catalog.volumes.count, size, volume))
            else:
                tags += volumebinding.offered(catalog, volume)
            pool, attachment = catalog.pools.intern(reach, tags[0]), self._attachments.of_volume(volume, name)
            catalog.volumes.add(
                size, catalog.ids.span_of(tags), pool, attachment, volumezone.pack(catalog, volume)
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
            "provision": 0,
            "wanted": 0,
        }
        if delayed and storage_class:
            fields |= self._delayed_fields(key, claim, class_name, storage_class)
        attachments = self._attachments
        row = catalog.claims.values(
            users=catalog.named_counter("claim", *key),
            exclusive="ReadWriteOncePod" in (claim.spec.access_modes or ()),
            delayed=delayed,
            volume_missing=bound and volume is None,
            volume=NONE,
            attachment=attachments.of_volume(volume, key)
            if volume
            else attachments.of_unbound(key, storage_class),
            affinity=volumebinding.reach(catalog, volume, bound=True) if volume else 0,
            zone=volumezone.pack(catalog, volume) if volume else 0,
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
        catalog, requests = self._catalog, claim.spec.resources.requests if claim.spec.resources else None
        try:
            size = volumebinding.size(requests, "spec.resources.requests")
        except FieldError as error:
            raise self._store.invalid(PersistentVolumeClaim, key, error) from None
        fields = {
            "size": size,
            "provision": volumebinding.provisioned_for(catalog, storage_class),
            "wanted": volumebinding.wanted(catalog, claim, class_name),
        }
        if size:
            fields["capacity_class"] = volumebinding.capacity_class(
                catalog, self._store, class_name, storage_class
            )
        if (selected := claim.metadata.annotation(volumebinding.SELECTED_NODE)) is not None:
            fields["selected_node"] = catalog.tags.node(selected)
        for row, capacity, volume in self._reserved.get(key, ()):
            if capacity >= size and volumebinding.is_reserved_for(volume, claim, class_name):
                fields.setdefault("reserved", row)
        return fields
