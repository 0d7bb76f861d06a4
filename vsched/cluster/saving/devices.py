"""Releases, makes, allocates and reserves the ResourceClaims of a dump."""

import uuid
from functools import cached_property

from vsched.cluster.cluster import Cluster
from vsched.cluster.devices.allocation import (
    DeviceChoice,
    PublishedDevice,
    allocation_of,
    extended_claim_spec,
)
from vsched.cluster.devices.extended import EXTENDED_CLAIM, extended_requests
from vsched.cluster.saving.changes import Changes, Json
from vsched.cluster.saving.dump import Dump, manifest_of, part
from vsched.cluster.saving.pods import PodEdits
from vsched.objects.devices import ResourceSlice
from vsched.objects.pod import Pod, PodResourceClaim, PodStatus
from vsched.objects.resource_claims import FINALIZER, ResourceClaim, ResourceClaimSpec, ResourceClaimTemplate
from vsched.objects.store import Key


class ClaimEdits:
    """Does to a dump's ResourceClaims what the scheduler and the resourceclaim controller would."""

    def __init__(self, cluster: Cluster, changes: Changes, pods: PodEdits, dump: Dump) -> None:
        self._cluster = cluster
        self._store = cluster.packer.store
        self._changes = changes
        self._pods = pods
        self._dump = dump
        self._specs = {key: claim.spec for key, claim in self._store[ResourceClaim].items()}

    def apply(self) -> None:
        """Make the changes. Call this once the pods have had theirs."""
        for key, claim in self._store[ResourceClaim].items():
            self._release(key, claim)
        for key in self._pods.new:
            self._make_like_old_claims(key)
        for key, node in self._changes.hosts.items():
            self._allocate(key, node)

    def _release(self, key: Key, claim: ResourceClaim) -> None:
        """Take the pods that have left out of a claim. One that was made for such a pod goes with it."""
        left, remains, dump = self._pods.left, self._pods.remains, self._dump
        owner = claim.metadata.controller
        if owner and owner.kind == "Pod" and (pod := (key[0], owner.name or "")) in left:
            if pod not in remains:
                dump.delete(ResourceClaim, key)
                return
            for each in dump.edit(ResourceClaim, key)["metadata"]["ownerReferences"]:
                each["name"] = remains[pod][1]
        consumers = (claim.status.reserved_for if claim.status else None) or ()
        if key in self._changes.deallocated:
            manifest = dump.edit(ResourceClaim, key)
            manifest.pop("status", None)
            meta = part(manifest, "metadata")
            meta["finalizers"] = [each for each in meta.get("finalizers") or () if each != FINALIZER]
        elif any((key[0], each.name) in left for each in consumers):
            kept = []
            for each in map(manifest_of, consumers):
                pod = key[0], each.get("name", "")
                if pod in remains:
                    kept.append(each | {"name": remains[pod][1]})
                elif pod not in left:
                    kept.append(each)
            dump.edit(ResourceClaim, key)["status"]["reservedFor"] = kept

    def _make_like_old_claims(self, key: Key) -> None:
        """Give a replacement claims like its predecessor's, if the input has no template at all."""
        old = self._pods.before(key)
        if self._store[ResourceClaimTemplate] or old is None or old.status is None:
            return
        for made in old.status.resource_claim_statuses or ():
            if claim := self._store.get(ResourceClaim, made.resource_claim_name, key[0]):
                self._make(key, made.name or "", claim.spec)

    def _allocate(self, key: Key, node: str) -> None:
        """Give the claims of a pod that got a node their devices, and reserve them for it."""
        pod, choices = self._pods.after(key), self._changes.devices.get(key, [])
        claims = {each.name: self._claim_for(key, each) for each in pod.spec.resource_claims or ()}
        if names := {each.request for each in choices if each.claim == EXTENDED_CLAIM}:
            admission, catalog = self._cluster.packer.admission, self._cluster.catalog
            containers = admission.demands(pod.spec, key[0], not pod.metadata.resource_version).containers
            requests = extended_requests(containers, catalog.devices.class_by_resource)
            spec = extended_claim_spec([each for each in requests if each.name in names])
            claims[EXTENDED_CLAIM] = self._make(key, EXTENDED_CLAIM, spec)
        for entry, claim in claims.items():
            if claim is None or not self._dump.has(ResourceClaim, claim):
                continue
            manifest = self._dump.edit(ResourceClaim, claim)
            status = part(manifest, "status")
            if status.get("allocation") is None:
                own = [each for each in choices if each.claim == entry]
                status["allocation"] = self._allocation(claim, node, own)
                meta = part(manifest, "metadata")
                meta["finalizers"] = list(dict.fromkeys([*(meta.get("finalizers") or ()), FINALIZER]))
            others = [each for each in status.get("reservedFor") or () if each.get("name") != key[1]]
            status["reservedFor"] = [*others, {"resource": "pods", **self._identity(key)}]

    def _claim_for(self, key: Key, entry: PodResourceClaim) -> Key | None:
        """Return the claim behind one of a pod's entries, which is made now if it has yet to be."""
        if entry.resource_claim_name:
            return key[0], entry.resource_claim_name
        for made in part(self._dump.edit(Pod, key), "status").get("resourceClaimStatuses") or ():
            if made["name"] == entry.name:
                return (key[0], made["resourceClaimName"]) if made.get("resourceClaimName") else None
        template = self._store.get(ResourceClaimTemplate, entry.resource_claim_template_name, key[0])
        if template:
            return self._make(key, entry.name, template.spec.spec)
        # A copy of a running pod, whose status says what that one's claim is.
        for each in (self._pods.after(key).status or PodStatus()).resource_claim_statuses or ():
            if each.name == entry.name and (
                like := self._specs.get((key[0], each.resource_claim_name or ""))
            ):
                return self._make(key, entry.name, like)
        return None

    def _make(self, pod: Key, entry: str, spec: ResourceClaimSpec) -> Key:
        """Make a claim that a pod owns, and name it in the pod's status."""
        key = pod[0], f"{pod[1]}-{entry.strip('<>')}"
        while self._dump.has(ResourceClaim, key):
            key = key[0], f"{key[1]}-1"
        owner = {"apiVersion": "v1", "kind": "Pod", **self._identity(pod), "controller": True}
        requests = spec.devices.requests or ()
        is_flat = any(each.device_class_name for each in requests)
        manifest: Json = {
            "apiVersion": f"resource.k8s.io/{'v1beta1' if is_flat else 'v1'}",
            "metadata": {"ownerReferences": [owner]},
            "spec": manifest_of(spec),
        }
        # A stored object keeps the fields that the release would drop from a manifest.
        if any(each.metadata.resource_version for each in self._store[ResourceSlice].values()):
            manifest["metadata"]["resourceVersion"] = "1"
        self._dump.put(ResourceClaim, key, manifest)
        self._specs[key] = spec
        status = part(self._dump.edit(Pod, pod), "status")
        if entry == EXTENDED_CLAIM:
            status["extendedResourceClaimStatus"] = {"resourceClaimName": key[1]}
        else:
            made = {"name": entry, "resourceClaimName": key[1]}
            status["resourceClaimStatuses"] = [*(status.get("resourceClaimStatuses") or ()), made]
        return key

    def _identity(self, pod: Key) -> Json:
        uid = part(self._dump.edit(Pod, pod), "metadata").get("uid")
        return {"name": pod[1]} | ({"uid": uid} if uid else {})

    def _allocation(self, claim: Key, node: str, choices: list[DeviceChoice]) -> Json:
        devices = [self._published[each.driver, each.pool, each.device] for each in choices]
        # The same answer is to give the same file.
        shares = (uuid.uuid5(uuid.NAMESPACE_URL, f"{claim}/{number}") for number in range(len(choices)))
        return manifest_of(allocation_of(self._specs[claim], node, choices, devices, shares))

    @cached_property
    def _published(self) -> dict[tuple[str, str, str], PublishedDevice]:
        """Each device as the newest generation of its pool has it, by its driver, its pool and its name."""
        added = [each for each in self._changes.objects.values() if isinstance(each, ResourceSlice)]
        specs = [each.spec for each in (*self._store[ResourceSlice].values(), *added)]
        return {
            (spec.driver, spec.pool.name, device.name): PublishedDevice(device, spec)
            for spec in sorted(specs, key=lambda each: each.pool.generation)
            for device in spec.devices or ()
        }
