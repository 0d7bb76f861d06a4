"""What is written to give a claim its volume, or its node. The volume controller does the rest."""

from typing import NamedTuple

from msgspec.structs import replace

from vsched.cluster.volumes import claimant
from vsched.live.api.resources import CLAIMS, VOLUMES, Resource, name_of
from vsched.objects.meta import Object
from vsched.objects.storage import ClaimReference, PersistentVolume, PersistentVolumeClaim
from vsched.objects.store import Key, Store
from vsched.plugins.volumebinding import SELECTED_NODE, is_available, is_bound

_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"


class Choice(NamedTuple):
    claim: Key
    volume: str | None  # None if one is to be provisioned


class VolumeWrite(NamedTuple):
    resource: Resource
    key: Key
    observed: Object
    assumed: Object  # what the patch will make of it
    patch: dict[str, object]  # it applies only to the version that was observed


def assume(store: Store, choice: Choice, node: str) -> VolumeWrite | None:
    """None if there is nothing left to write."""
    claim = store[PersistentVolumeClaim][choice.claim]
    if choice.volume is None:
        if claim.metadata.annotation(SELECTED_NODE) == node:
            return None
        annotations = {**(claim.metadata.annotations or {}), SELECTED_NODE: node}
        pinned = replace(claim, metadata=replace(claim.metadata, annotations=annotations))
        metadata = {"resourceVersion": claim.metadata.resource_version, "annotations": {SELECTED_NODE: node}}
        return VolumeWrite(CLAIMS, choice.claim, claim, pinned, {"metadata": metadata})
    volume = store[PersistentVolume]["", choice.volume]
    (namespace, name), uid = choice.claim, claim.metadata.uid
    reference = ClaimReference(namespace, name, uid)
    if volume.spec.claim_ref == reference:
        return None
    named = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": namespace, "name": name}
    patch: dict[str, object] = {
        "metadata": {
            "resourceVersion": volume.metadata.resource_version,
            "annotations": {} if volume.spec.claim_ref else {_BOUND_BY_CONTROLLER: "yes"},
        },
        "spec": {"claimRef": named | {"uid": uid, "resourceVersion": claim.metadata.resource_version}},
    }
    taken = replace(volume, spec=replace(volume.spec, claim_ref=reference))
    return VolumeWrite(VOLUMES, ("", choice.volume), volume, taken, patch)


def staleness(store: Store, choice: Choice, node: str) -> str | None:
    """Why a choice that a plan made earlier can no longer be written."""
    claim = store[PersistentVolumeClaim].get(choice.claim)
    volume = store.get(PersistentVolume, choice.volume)
    if claim is None:
        return f"claim {choice.claim[1]} is gone"
    if claim.spec.volume_name:
        return None
    if claim.metadata.annotation(SELECTED_NODE) not in (None, None if choice.volume else node):
        return f"claim {choice.claim[1]} is being provisioned otherwise"
    if choice.volume is None or (volume and is_available(volume)):
        return None
    reference = volume.spec.claim_ref if volume and claimant(volume) == choice.claim else None
    if reference and reference.uid in (None, claim.metadata.uid):
        return None
    return f"volume {choice.volume} is no longer available"


def is_settled(store: Store, choice: Choice) -> bool:
    claim = store[PersistentVolumeClaim].get(choice.claim)
    return bool(claim and is_bound(claim) and store.get(PersistentVolume, claim.spec.volume_name))


def setback(store: Store, choice: Choice, node: str) -> str | None:
    """Why a claim will not be bound as it was chosen to be."""
    claim, name = store[PersistentVolumeClaim].get(choice.claim), name_of(choice.claim)
    if claim is None:
        return f"claim {name} is gone"
    if is_bound(claim):
        return None
    if choice.volume is None:
        # A provisioner that fails removes the annotation, to ask for another node.
        return None if claim.metadata.annotation(SELECTED_NODE) == node else f"provisioning failed for {name}"
    volume = store.get(PersistentVolume, choice.volume)
    return None if volume and claimant(volume) == choice.claim else f"{name} lost volume {choice.volume}"
