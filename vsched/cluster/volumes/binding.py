"""Reads from claims and volumes how large they are, and what they are or may be bound to."""

from vsched.features import Features
from vsched.objects.fields import amount
from vsched.objects.meta import Object
from vsched.objects.pod import Volume
from vsched.objects.quantity import ResourceList, units
from vsched.objects.storage import (
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from vsched.objects.store import Key
from vsched_kernels.columns.tables import NONE

# The annotation of a claim that is fully bound.
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"


def claim_key(pod: Key, volume: Volume) -> Key | None:
    """Return the claim behind a volume of a pod, or None if the volume is inline."""
    namespace, pod_name = pod
    if source := volume.persistent_volume_claim:
        return namespace, source.claim_name
    return None if volume.ephemeral is None else (namespace, f"{pod_name}-{volume.name}")


def claimant(volume: PersistentVolume) -> Key | None:
    """Return the claim that a volume's claimRef names, if it has one."""
    reference = volume.spec.claim_ref
    return (reference.namespace or "", reference.name or "") if reference else None


def is_bound(claim: PersistentVolumeClaim) -> bool:
    """Return whether a claim names a volume, and the PV controller has completed the binding."""
    return bool(claim.spec.volume_name) and BIND_COMPLETED in (claim.metadata.annotations or ())


def waits_for_consumer(storage_class: StorageClass | None) -> bool:
    """Return whether the claims of a class stay unbound until the scheduler picks a node for their pod."""
    return storage_class is not None and storage_class.volume_binding_mode == "WaitForFirstConsumer"


def is_available(volume: PersistentVolume) -> bool:
    """Return whether any claim may take a volume. One without a phase counts as Available."""
    phase = volume.status.phase if volume.status else None
    return (
        volume.spec.claim_ref is None
        and phase in ("Available", None)
        and not volume.metadata.deletion_timestamp
    )


def is_reserved_for(
    volume: PersistentVolume, claim: PersistentVolumeClaim, class_name: str, features: Features
) -> bool:
    """Return whether a claim can take a volume whose claimRef has the claim's name. Sizes are not checked."""
    reference = volume.spec.claim_ref
    return (
        reference is not None
        and reference.uid in (None, "", claim.metadata.uid)
        and not volume.metadata.deletion_timestamp
        and classes_and_mode(volume, volume.class_name, features)
        == classes_and_mode(claim, class_name, features)
    )


def classes_and_mode(
    obj: PersistentVolumeClaim | PersistentVolume, class_name: str, features: Features
) -> tuple[str, str, str]:
    """Return what a claim and its volume must have equal: storage class, volume mode and attributes class."""
    # An API server without attributes classes drops the field, also from a template's claim.
    is_kept = features.has_volume_attributes_classes or obj.metadata.resource_version
    attributes_class = obj.spec.volume_attributes_class_name if is_kept else None
    return class_name, obj.spec.volume_mode or "Filesystem", attributes_class or ""


def volume_size(volume: PersistentVolume) -> int:
    """Return a volume's capacity in bytes."""
    return _storage(volume.spec.capacity, "spec.capacity")


def claim_size(claim: PersistentVolumeClaim) -> int:
    """Return how many bytes a claim requests."""
    requests = claim.spec.resources.requests if claim.spec.resources else None
    return _storage(requests, "spec.resources.requests")


def capacity_limit(capacity: CSIStorageCapacity) -> int:
    """Return the size of the largest volume that a storage capacity can provide, or NONE if it gives none."""
    for path, limit in (("maximumVolumeSize", capacity.maximum_volume_size), ("capacity", capacity.capacity)):
        if limit is not None:
            return _bytes(amount(limit, path))
    return NONE


def capacity_total(capacity: CSIStorageCapacity) -> int:
    """Return how many bytes a storage capacity has left in all, or 0 if it does not say."""
    return 0 if capacity.capacity is None else _bytes(amount(capacity.capacity, "capacity"))


def check_sizes(obj: Object) -> None:
    """Raise the FieldError that packing a volume, a claim or a storage capacity would."""
    if isinstance(obj, PersistentVolume):
        volume_size(obj)
    elif isinstance(obj, PersistentVolumeClaim):
        claim_size(obj)
    elif isinstance(obj, CSIStorageCapacity):
        capacity_limit(obj)
        capacity_total(obj)


def _storage(resources: ResourceList | None, path: str) -> int:
    return _bytes(amount((resources or {}).get("storage", 0), f"{path}.storage"))


def _bytes(millis: int) -> int:
    return min(units(millis), 2**63 - 1)
