"""Brings the claims, volumes and attachments of a dump up to date with its pods."""

from collections.abc import Iterator

from vsched.cluster.saving.changes import Changes
from vsched.cluster.saving.dump import Dump, manifest_of, part
from vsched.cluster.saving.pods import PodEdits
from vsched.cluster.volumes.binding import BIND_COMPLETED, claim_key
from vsched.controlplane.templates import claims_for
from vsched.objects.owners import StatefulSet
from vsched.objects.pod import Pod
from vsched.objects.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim, VolumeAttachment
from vsched.objects.store import Key, Store


def update_volumes(store: Store, changes: Changes, pods: PodEdits, dump: Dump) -> None:
    """Delete and make the claims of ephemeral volumes, detach volumes, and bind claims."""
    _detach(store, changes, pods, dump)
    for key in sorted(pods.left):
        for claim in _claims_of(key, pods.before(key), ephemeral=True):
            if dump.has(PersistentVolumeClaim, claim) and pods.remains.get(key) != key:
                _pass_on(dump, claim, key, pods.remains.get(key))
    for key in pods.new:
        pod = pods.after(key)
        owner = pod.metadata.controller
        maker = store.get(StatefulSet, owner.name, key[0]) if owner and owner.kind == "StatefulSet" else None
        for claim, made in claims_for(key, pod, maker):
            if not dump.has(PersistentVolumeClaim, claim):
                dump.put(PersistentVolumeClaim, claim, manifest_of(made))
        # A snapshot's pod may lack the claim's template, so the old claim stands in.
        for claim in _claims_of(key, pod, ephemeral=True):
            if not dump.has(PersistentVolumeClaim, claim) and (
                old := store[PersistentVolumeClaim].get(claim)
            ):
                owners = [{"apiVersion": "v1", "kind": "Pod", "name": key[1], "controller": True}]
                spec = manifest_of(old.spec)
                spec.pop("volumeName", None)
                dump.put(
                    PersistentVolumeClaim, claim, {"metadata": {"ownerReferences": owners}, "spec": spec}
                )
    for claim, node in changes.selected_nodes.items():
        if dump.has(PersistentVolumeClaim, claim):
            part(dump.edit(PersistentVolumeClaim, claim), "metadata", "annotations")[SELECTED_NODE] = node
    for claim, volume in changes.volumes.items():
        if dump.has(PersistentVolumeClaim, claim):
            _bind(dump, claim, volume)


def _claims_of(key: Key, pod: Pod | None, ephemeral: bool = False) -> Iterator[Key]:
    """Yield a pod's claims, or only those of its ephemeral volumes."""
    for volume in (pod.spec.volumes if pod else None) or ():
        if (volume.ephemeral or not ephemeral) and (claim := claim_key(key, volume)):
            yield claim


def _detach(store: Store, changes: Changes, pods: PodEdits, dump: Dump) -> None:
    """Delete the attachments to removed nodes, and those of the volumes of pods that have ended."""
    if not store[VolumeAttachment]:
        return
    claims = store[PersistentVolumeClaim]
    unused = {
        (pods.node_before(key), claims[claim].spec.volume_name)
        for key in pods.left - pods.remains.keys()
        for claim in _claims_of(key, pods.before(key))
        if claim in claims
    }
    for key, attachment in store[VolumeAttachment].items():
        node, volume = attachment.spec.node_name, attachment.spec.source.persistent_volume_name
        if node in changes.removed_nodes or (node, volume) in unused:
            dump.delete(VolumeAttachment, key)


def _pass_on(dump: Dump, claim: Key, pod: Key, heir: Key | None) -> None:
    """Give an ephemeral volume's claim to the pod's terminating self, or else delete it with its volume."""
    manifest = dump.read(PersistentVolumeClaim, claim)
    dump.delete(PersistentVolumeClaim, claim)
    volume = "", part(manifest, "spec").get("volumeName") or ""
    if heir:
        renamed = claim[0], heir[1] + claim[1].removeprefix(pod[1])
        for owner in part(manifest, "metadata").get("ownerReferences") or ():
            owner["name"] = heir[1]
        dump.put(PersistentVolumeClaim, renamed, manifest)
        if dump.has(PersistentVolume, volume):
            _bind(dump, renamed, volume[1])
    elif dump.has(PersistentVolume, volume):
        released = dump.edit(PersistentVolume, volume)
        if part(released, "spec").get("persistentVolumeReclaimPolicy") == "Delete":
            dump.delete(PersistentVolume, volume)
        else:
            part(released, "status")["phase"] = "Released"
            # Without a UID, it would be reserved for the next claim of that name.
            reference = part(released, "spec", "claimRef")
            reference |= {"namespace": claim[0], "name": claim[1], "uid": reference.get("uid") or "deleted"}


def _bind(dump: Dump, claim: Key, volume: str) -> None:
    """Bind a claim and a volume to each other, as the PV controller does."""
    of_claim, of_volume = dump.edit(PersistentVolumeClaim, claim), dump.edit(PersistentVolume, ("", volume))
    part(of_claim, "spec")["volumeName"] = volume
    part(of_claim, "metadata", "annotations")[BIND_COMPLETED] = "yes"
    reference = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": claim[0], "name": claim[1]}
    uid = of_claim["metadata"].get("uid")
    part(of_volume, "spec")["claimRef"] = reference | ({"uid": uid} if uid else {})
    for manifest in (of_claim, of_volume):
        part(manifest, "status")["phase"] = "Bound"
