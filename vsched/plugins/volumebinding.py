"""VolumeBinding."""

from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.columns.selectors import Program
from vsched.objects import migration
from vsched.objects.fields import amount
from vsched.objects.meta import ObjectMeta
from vsched.objects.quantity import ResourceList, units
from vsched.objects.selectors import NodeSelectorTerm
from vsched.objects.storage import (
    ClaimSpec,
    CSIDriver,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeSpec,
)
from vsched.objects.store import Key, Store
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.volumebinding import (
    BIND_CONFLICT,
    NODE_CONFLICT,
    NOT_ENOUGH_SPACE,
    VOLUME_MISSING,
)

NAME = "VolumeBinding"
REASONS = {
    NODE_CONFLICT: "node(s) didn't match PersistentVolume's node affinity",
    BIND_CONFLICT: "node(s) didn't find available persistent volumes to bind",
    NOT_ENOUGH_SPACE: "node(s) did not have enough free storage",
    VOLUME_MISSING: "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
}
UNBOUND_IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"


def is_bound(claim: PersistentVolumeClaim) -> bool:
    return bool(claim.spec.volume_name) and BIND_COMPLETED in (claim.metadata.annotations or ())


def waits_for_consumer(storage_class: StorageClass | None) -> bool:
    return storage_class is not None and storage_class.volume_binding_mode == "WaitForFirstConsumer"


def missing(name: str, ephemeral: bool) -> str:
    if ephemeral:
        return f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
    return f'persistentvolumeclaim "{name}" not found'


def rejection(key: Key, claim: PersistentVolumeClaim, owner: tuple[str, ObjectMeta] | None) -> str | None:
    """Why a pod cannot use a claim. `owner` is the pod's name and metadata, for an ephemeral volume."""
    namespace, name = key
    if claim.status and claim.status.phase == "Lost":
        volume = claim.spec.volume_name or ""
        return f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{volume}"'
    if claim.metadata.deletion_timestamp:
        return f'persistentvolumeclaim "{name}" is being deleted'
    if owner is None:
        return None
    controller, (pod, meta) = claim.metadata.controller, owner
    # A pod as typed has no UID yet.
    if controller and (
        controller.uid == meta.uid if meta.uid else (controller.kind, controller.name) == ("Pod", pod)
    ):
        return None
    return f"PVC {namespace}/{name} was not created for pod {namespace}/{pod} (pod is not owner)"


def size(resources: ResourceList | None, path: str) -> int:
    return _bytes(amount((resources or {}).get("storage", 0), f"{path}.storage"))


def _bytes(millis: int) -> int:
    return min(units(millis), 2**63 - 1)


def is_available(volume: PersistentVolume) -> bool:
    phase = volume.status.phase if volume.status else None
    return (
        volume.spec.claim_ref is None
        and phase in ("Available", None)
        and not volume.metadata.deletion_timestamp
    )


def is_reserved_for(volume: PersistentVolume, claim: PersistentVolumeClaim, class_name: str) -> bool:
    """For a volume whose claimRef has the claim's name."""
    reference = volume.spec.claim_ref
    return (
        reference is not None
        and reference.uid in (None, "", claim.metadata.uid)
        and not volume.metadata.deletion_timestamp
        and _kind(volume.spec, volume.class_name) == _kind(claim.spec, class_name)
    )


def _kind(spec: ClaimSpec | VolumeSpec, class_name: str) -> tuple[str, ...]:
    return "volume", class_name, spec.volume_mode or "Filesystem", spec.volume_attributes_class_name or ""


def _marks(catalog: Catalog, spec: ClaimSpec | VolumeSpec, class_name: str) -> list[int]:
    modes = [catalog.tags.mark("access", mode) for mode in spec.access_modes or ()]
    return [catalog.tags.mark(*_kind(spec, class_name)), *modes]


def offered(catalog: Catalog, volume: PersistentVolume) -> list[int]:
    """The tags by which claims find an available volume."""
    labels = [catalog.tags.label(key, value) for key, value in (volume.metadata.labels or {}).items()]
    return labels + _marks(catalog, volume.spec, volume.class_name)


def wanted(catalog: Catalog, claim: PersistentVolumeClaim, class_name: str) -> int:
    parts = [selectors.having(mark) for mark in _marks(catalog, claim.spec, class_name)]
    if claim.spec.selector is not None:
        parts.append(selectors.label_selector(catalog.tags, claim.spec.selector))
    return catalog.selector(selectors.all_of(parts))


def reach(catalog: Catalog, volume: PersistentVolume, bound: bool) -> int:
    """The nodes that can use a volume."""
    required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
    terms = (required.node_selector_terms or ()) if required else None
    program = _reach(catalog, terms)
    found = migration.in_tree(volume.spec) if bound and not volume.spec.csi else None
    if found and found[0].zone_key:
        migrated = selectors.having(catalog.tags.mark("migrated", found[0].plugin))
        translated = migration.translated_terms(terms, volume.metadata.labels or {}, found[0].zone_key)
        cases = [migrated, _reach(catalog, translated)], [selectors.negation(migrated), program]
        program = selectors.any_of(map(selectors.all_of, cases))
    return catalog.selector(program)


def _reach(catalog: Catalog, terms: tuple[NodeSelectorTerm, ...] | None) -> Program:
    if terms is None:
        return selectors.EVERYTHING
    return selectors.any_of(selectors.node_term(catalog.tags, term, with_fields=False) for term in terms)


def provisioned_for(catalog: Catalog, storage_class: StorageClass) -> int:
    if storage_class.provisioner in (None, "", "kubernetes.io/no-provisioner"):
        return catalog.selector(selectors.NOTHING)
    terms = [
        selectors.all_of(
            selectors.having(*[catalog.tags.label(each.key, value) for value in each.values])
            for each in term.match_label_expressions or ()
        )
        or selectors.NOTHING
        for term in storage_class.allowed_topologies or ()
    ]
    return catalog.selector(selectors.any_of(terms)) if terms else 0


def capacity_class(catalog: Catalog, store: Store, name: str, storage_class: StorageClass) -> int:
    driver = store.get(CSIDriver, storage_class.provisioner)
    return catalog.capacity_classes(name) if driver and driver.spec and driver.spec.storage_capacity else NONE


def capacity_limit(capacity: CSIStorageCapacity) -> int:
    """The largest volume that it can provide, or NONE."""
    for path, limit in (("maximumVolumeSize", capacity.maximum_volume_size), ("capacity", capacity.capacity)):
        if limit is not None:
            return _bytes(amount(limit, path))
    return NONE


def pack_capacity(catalog: Catalog, capacity: CSIStorageCapacity) -> int:
    topology = catalog.selector(selectors.label_selector(catalog.tags, capacity.node_topology))
    kind = catalog.capacity_classes(capacity.storage_class_name or "")
    return catalog.capacities.add(kind, topology, capacity_limit(capacity))
