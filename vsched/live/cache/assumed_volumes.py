"""Works out the write that gives a claim its volume, or the node to provision one for.

The volume controller, or a provisioner, then completes the binding.
"""

from typing import NamedTuple

from msgspec.structs import replace

from vsched.live.api.resources import CLAIMS, VOLUMES, Resource
from vsched.objects.meta import Object
from vsched.objects.storage import SELECTED_NODE, ClaimReference, PersistentVolume, PersistentVolumeClaim
from vsched.objects.store import Key, Store

_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"


class VolumeChoice(NamedTuple):
    """The volume that was chosen for a claim that waits for its first consumer."""

    claim: Key
    volume: str | None  # None if one is to be provisioned


class VolumeWrite(NamedTuple):
    """A patch to a claim or a volume, with that object before and after."""

    resource: Resource
    key: Key
    observed: Object  # as the cache had it
    assumed: Object  # as the patch will leave it
    patch: dict[str, object]  # names the observed resourceVersion, so it fails on any other


def write_for(store: Store, choice: VolumeChoice, node: str) -> VolumeWrite | None:
    """Return the write that carries out a choice, or None if the objects show it already."""
    claim = store[PersistentVolumeClaim][choice.claim]
    if choice.volume is None:
        return _select_node(choice.claim, claim, node)
    return _set_claim_ref(choice.claim, claim, store[PersistentVolume]["", choice.volume])


def _select_node(key: Key, claim: PersistentVolumeClaim, node: str) -> VolumeWrite | None:
    """Return the write that tells a provisioner which node the claim's volume is for."""
    if claim.metadata.annotation(SELECTED_NODE) == node:
        return None
    annotations = {**(claim.metadata.annotations or {}), SELECTED_NODE: node}
    assumed = replace(claim, metadata=replace(claim.metadata, annotations=annotations))
    metadata = {"resourceVersion": claim.metadata.resource_version, "annotations": {SELECTED_NODE: node}}
    return VolumeWrite(CLAIMS, key, claim, assumed, {"metadata": metadata})


def _set_claim_ref(key: Key, claim: PersistentVolumeClaim, volume: PersistentVolume) -> VolumeWrite | None:
    """Return the write that gives an existing volume to the claim."""
    namespace, name = key
    reference = ClaimReference(namespace, name, claim.metadata.uid)
    if volume.spec.claim_ref == reference:
        return None
    patch: dict[str, object] = {
        "metadata": {
            "resourceVersion": volume.metadata.resource_version,
            "annotations": {} if volume.spec.claim_ref else {_BOUND_BY_CONTROLLER: "yes"},
        },
        "spec": {
            "claimRef": {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "namespace": namespace,
                "name": name,
                "uid": claim.metadata.uid,
                "resourceVersion": claim.metadata.resource_version,
            }
        },
    }
    assumed = replace(volume, spec=replace(volume.spec, claim_ref=reference))
    return VolumeWrite(VOLUMES, ("", volume.metadata.name or ""), volume, assumed, patch)
