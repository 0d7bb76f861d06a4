"""Works out the allocations that give a pod's ResourceClaims the devices that were chosen for them."""

import random
import uuid
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec

from vsched.cluster.devices.allocation import DeviceChoice, allocation_of, extended_claim_spec
from vsched.cluster.devices.extended import EXTENDED_CLAIM, ExtendedRequest, extended_requests
from vsched.columns.catalog import Catalog
from vsched.engine.batch import Decisions
from vsched.errors import VschedError
from vsched.live.api.claims import EXTENDED_RESOURCE_CLAIM
from vsched.live.api.resources import key_of, name_of
from vsched.live.cache.cache import SchedulerCache
from vsched.live.cache.claims import AssumedAllocation, claims_of
from vsched.live.cache.engine_sync import EngineSync
from vsched.objects.devices import DeviceClass
from vsched.objects.meta import OwnerReference
from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.quantity import millis
from vsched.objects.resource_claims import (
    Allocation,
    ClaimMeta,
    ExactRequest,
    ResourceClaim,
)
from vsched.objects.store import Key, Store

# The API server ends a generated name so, after at most 58 characters of its prefix.
_SUFFIX_CHARACTERS, _SUFFIX_LENGTH, _LONGEST_PREFIX = "bcdfghjklmnpqrstvwxz2456789", 5, 58


class AllocationError(VschedError):
    """Some choices of devices cannot be carried out."""


def device_choices(catalog: Catalog, decisions: Decisions) -> dict[int, list[DeviceChoice]]:
    """Return the devices of each pod that a batch placed, by the pod's position."""
    choices = defaultdict(list)
    texts = catalog.texts.values
    for position, claim, request, device in zip(*(each.tolist() for each in decisions.devices), strict=True):
        choices[position].append(DeviceChoice(texts[claim], texts[request], *catalog.devices.names[device]))
    return choices


def allocations_for(
    sync: EngineSync, key: Key, node: str, choices: Sequence[DeviceChoice]
) -> dict[str, AssumedAllocation]:
    """Return an allocation for each claim of a pod that needs one on a node, by the pod's own name for it.

    Raises AllocationError if a claim would be left without its devices.
    """
    cache = sync.cache
    pod = cache.store[Pod][key]
    unallocated = {}
    for entry, claim_key in claims_of(key, pod).items():
        claim = cache.store[ResourceClaim].get(claim_key)
        if claim is None:
            raise AllocationError(f'could not find ResourceClaim "{name_of(claim_key)}"')
        if claim.allocation is None:
            unallocated[entry] = claim_key, claim
    if extended := _extended_requests_on(sync, key, node):
        claim = _extended_claim(key, pod, extended)
        unallocated[EXTENDED_CLAIM] = key_of(claim.metadata), claim
    if unallocated and (problem := cache.claims.why_no_allocation):
        raise AllocationError(problem)
    allocations = {}
    for entry, (claim_key, claim) in unallocated.items():
        own = [each for each in choices if each.claim == entry]
        if claim.spec.devices.requests and not own:
            raise AllocationError(f"no devices were chosen for its claim {entry}")
        allocation, manifest = _allocation(cache, claim, node, own)
        mappings = _request_mappings(extended) if entry == EXTENDED_CLAIM else None
        allocations[entry] = AssumedAllocation(claim_key, claim, allocation, manifest, mappings)
    return allocations


def alternatives_of(claim: ResourceClaim) -> dict[str, ExactRequest]:
    """Return the ways to meet all of a claim's requests, by the name that their results get."""
    return {
        name: way for each in claim.spec.devices.requests or () for name, way in each.alternatives.items()
    }


def backed_requests(sync: EngineSync, key: Key) -> list[ExtendedRequest]:
    """Return a pod's requests for the extended resources that a DeviceClass stands behind."""
    classes = sync.packer.catalog.devices.class_by_resource
    if not classes:
        return []
    demands = sync.packer.admission.demands(sync.cache.store[Pod][key].spec, key[0], False)
    return extended_requests(demands.containers, classes)


def _extended_requests_on(sync: EngineSync, key: Key, node: str) -> list[ExtendedRequest]:
    """Return those of a pod's `backed_requests` that a node can meet only with devices."""
    status = sync.cache.store[Node]["", node].status
    allocatable = (status and status.allocatable) or {}
    return [each for each in backed_requests(sync, key) if not millis(allocatable.get(each.resource, 0))]


def _request_mappings(requests: list[ExtendedRequest]) -> list[dict[str, str]]:
    """Return the entries of a pod's status that tell the kubelet which container gets which devices."""
    return [
        {"containerName": container, "resourceName": each.resource, "requestName": each.name}
        for each in requests
        for container in each.containers
    ]


def _extended_claim(key: Key, pod: Pod, extended: list[ExtendedRequest]) -> ResourceClaim:
    """Return the claim that a scheduler creates for a pod's extended resources."""
    namespace, name = key
    # The name is chosen here, so that a request to create the claim can be repeated or checked on.
    suffix = "".join(random.choices(_SUFFIX_CHARACTERS, k=_SUFFIX_LENGTH))
    metadata = ClaimMeta(
        name=f"{name}-extended-resources-"[:_LONGEST_PREFIX] + suffix,
        namespace=namespace,
        owner_references=(OwnerReference("v1", "Pod", name, pod.metadata.uid, controller=True),),
        annotations={EXTENDED_RESOURCE_CLAIM: "true"},
    )
    return ResourceClaim(metadata=metadata, spec=extended_claim_spec(extended))


def _allocation(
    cache: SchedulerCache, claim: ResourceClaim, node: str, choices: list[DeviceChoice]
) -> tuple[Allocation, dict[str, Any]]:
    """Return a claim's allocation as scheduling reads it, and as it is written."""
    alternatives = alternatives_of(claim)
    devices = []
    for choice in choices:
        if choice.request not in alternatives:
            raise AllocationError(f"its claim {choice.claim} has no request {choice.request}")
        published = cache.pools.find((choice.driver, choice.pool), choice.device)
        if published is None:
            raise AllocationError(f"device {choice.name} is no longer published")
        devices.append(published)
    allocation = allocation_of(claim.spec, node, choices, devices, (uuid.uuid4() for _ in choices))
    manifest = msgspec.to_builtins(allocation)
    for result in manifest.setdefault("devices", {}).get("results", ()):
        if tolerations := alternatives[result["request"]].tolerations:
            result["tolerations"] = tolerations
    if config := _config(cache.store, claim, {each.request for each in choices}):
        manifest["devices"]["config"] = config
    return allocation, manifest


def _config(store: Store, claim: ResourceClaim, chosen: set[str]) -> list[dict[str, object]]:
    """Return the drivers' settings for the chosen alternatives: their classes' first, then the claim's."""
    requests = claim.spec.devices.requests or ()
    requests_by_class = defaultdict(list)
    for name, alternative in alternatives_of(claim).items():
        if name in chosen:
            requests_by_class[alternative.device_class_name].append(name)
    entries: list[dict[str, object]] = []
    for class_name, names in requests_by_class.items():
        device_class = store.get(DeviceClass, class_name)
        if device_class is None:
            raise AllocationError(f"request {names[0]}: device class {class_name} does not exist")
        for config in device_class.spec.config or ():
            entries.append({"source": "FromClass", "requests": names, "opaque": config.opaque})
    for config in claim.spec.devices.config or ():
        entry: dict[str, object] = {"source": "FromClaim", "opaque": config.opaque}
        if not config.requests:
            entries.append(entry)
            continue
        # As upstream, an entry is repeated for each request that it names.
        for request in requests:
            if {request.name, *chosen.intersection(request.alternatives)}.intersection(config.requests):
                entries.append(entry | {"requests": config.requests})
    return entries
