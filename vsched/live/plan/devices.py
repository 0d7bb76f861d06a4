"""Checks the devices that a plan chose against the cluster as it is now.

The rules are the engine's. It is asked to allocate the pod's claims in a cluster of one node, in which each
request has a further selector that passes only the devices planned for it.
"""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
from msgspec.structs import replace

from vsched.cluster.devices.allocation import DeviceChoice
from vsched.cluster.packer import Packer
from vsched.config.loader import default_config
from vsched.engine.batch import Batch, Status
from vsched.engine.engine import Engine
from vsched.live.api.claims import WatchedClaim, WatchedClaimStatus
from vsched.live.api.resources import key_of, name_of
from vsched.live.cache.allocation import AllocationError, allocations_for, alternatives_of, device_choices
from vsched.live.cache.cache import SchedulerCache
from vsched.live.cache.claims import AssumedAllocation, claims_of, results_of
from vsched.live.cache.engine_sync import EngineSync
from vsched.live.cache.pools import PoolName, pool_of
from vsched.objects.devices import (
    Attribute,
    CelSelector,
    DeviceClass,
    DeviceSelector,
    DeviceTaintRule,
    ResourceSlice,
)
from vsched.objects.meta import ObjectMeta
from vsched.objects.node import Node, NodeStatus
from vsched.objects.pod import Container, Pod, PodResourceClaim, PodSpec
from vsched.objects.resource_claims import (
    FINALIZER,
    ClaimMeta,
    DeviceRequest,
    ExactRequest,
    ResourceClaim,
    ResourceClaimSpec,
)
from vsched.objects.store import Key, Store

_MARK_DOMAIN = "plan.vsched.example"  # of the attributes that say which requests a device is planned for

_Marks = dict[tuple[str, str], str]  # the name of that attribute, by claim and request

_default_config = functools.cache(default_config)


def planned_allocations(
    sync: EngineSync, key: Key, node: str, choices: list[DeviceChoice]
) -> list[AssumedAllocation]:
    """Return the allocations that give a waiting pod its planned devices, or raise AllocationError."""
    cache = sync.cache
    pod = cache.store[Pod][key]
    if problem := cache.claims.why_pod_waits(key, pod):
        raise AllocationError(problem)
    allocations = allocations_for(sync, key, node, choices)
    claims = claims_of(key, pod)
    for entry in dict.fromkeys(each.claim for each in choices if each.claim not in allocations):
        if entry not in claims:
            is_wanted = any(each.name == entry for each in pod.spec.resource_claims or ())
            raise AllocationError(
                f"its claim {entry} is not created yet" if is_wanted else f"it needs no claim {entry}"
            )
        allocation = cache.store[ResourceClaim][claims[entry]].allocation
        held = {(each.request, each.driver, each.pool, each.device) for each in results_of(allocation)}
        if allocation and held != {each[1:] for each in choices if each.claim == entry}:
            raise AllocationError(f"its claim {entry} has been given other devices")
    new_choices = [each for each in choices if each.claim in allocations]
    if new_choices and sorted(_allocate(cache, node, allocations, new_choices)) != sorted(new_choices):
        raise AllocationError(_why_not_allocated(cache, node, allocations, new_choices))
    return list(allocations.values())


def claims_held_by(cache: SchedulerCache, pods: Collection[Pod]) -> dict[Key, WatchedClaim]:
    """Return the claims that the watch shows as reserved for any of these pods."""
    found = {}
    for pod in pods:
        key = key_of(pod.metadata)
        claim_keys = list(claims_of(key, pod).values())
        if pod.status and (extended := pod.status.extended_resource_claim_status):
            claim_keys.append((key[0], extended.resource_claim_name or ""))
        for claim_key in claim_keys:
            claim = cache.claims.observed.get(claim_key)
            if claim and any(each.uid == pod.metadata.uid for each in claim.status.reserved_for or ()):
                found[claim_key] = claim
    return found


def without_consumers(claim: WatchedClaim, pods: Collection[Pod]) -> WatchedClaim:
    """Return a claim as the resourceclaim controller will leave it once these pods are gone."""
    gone = {pod.metadata.uid for pod in pods}
    left = tuple(each for each in claim.status.reserved_for or () if each.uid not in gone)
    if left or FINALIZER not in (claim.metadata.finalizers or ()):
        return replace(claim, status=replace(claim.status, reserved_for=left))
    return replace(claim, status=WatchedClaimStatus())


def _allocate(
    cache: SchedulerCache, node: str, allocations: dict[str, AssumedAllocation], choices: list[DeviceChoice]
) -> list[DeviceChoice]:
    """Return the devices that the engine gives these claims on a node, if it may take only those planned."""
    requests = dict.fromkeys((each.claim, each.request) for each in choices)
    marks = {request: f"request{number}" for number, request in enumerate(requests)}
    store = Store()
    store[DeviceClass].update(cache.store[DeviceClass])
    store[DeviceTaintRule].update(cache.store[DeviceTaintRule])
    for pool in _pools_to_search(cache, node, allocations, choices):
        for each in cache.pools.slices(pool):
            store[ResourceSlice][key_of(each.metadata)] = _marked(each, choices, marks)
            for device in each.spec.devices or ():
                for holder in cache.pools.holders[*pool, device.name]:
                    store[ResourceClaim][holder] = cache.store[ResourceClaim][holder]
    for entry, assumed in allocations.items():
        store[ResourceClaim][assumed.key] = _confined(assumed.claim, entry, marks)
    labelled = cache.store[Node]["", node].metadata
    store[Node]["", node] = Node(metadata=labelled, status=NodeStatus(allocatable={"pods": 1}))
    entries = tuple(PodResourceClaim(entry, each.key[1]) for entry, each in allocations.items())
    namespace = next(iter(allocations.values())).key[0]
    pod = Pod(
        metadata=ObjectMeta(name="planned", namespace=namespace),
        spec=PodSpec(containers=(Container(),), resource_claims=entries),
    )
    packer = Packer(store, cache.features, makes_claims=False)
    nodes = np.array(packer.nodes(store[Node]), np.int32)
    rows = np.array([packer.pod((namespace, "planned"), pod)], np.int32)
    engine = Engine(packer.catalog, _default_config(), nominate=True)
    engine.set_nodes(nodes)
    engine.add_pods(rows)
    decisions = Batch(engine, rows).run()
    return device_choices(packer.catalog, decisions)[0] if decisions.status[0] == Status.Scheduled else []


def _pools_to_search(
    cache: SchedulerCache, node: str, allocations: dict[str, AssumedAllocation], choices: list[DeviceChoice]
) -> set[PoolName]:
    """Return the pools of the planned devices and, for a request with All, all that may reach a node."""
    pools = {(each.driver, each.pool) for each in choices}
    if any(
        alternatives_of(allocations[each.claim].claim)[each.request].allocation_mode == "All"
        for each in choices
    ):
        slices = cache.store[ResourceSlice].values()
        pools.update(pool_of(each) for each in slices if each.spec.node_name in (None, "", node))
    return pools


def _marked(resource_slice: ResourceSlice, choices: list[DeviceChoice], marks: _Marks) -> ResourceSlice:
    """Return a slice in which each planned device has the marks of its requests."""
    attributes: defaultdict[str, dict[str, Attribute]] = defaultdict(dict)
    for choice in choices:
        if (choice.driver, choice.pool) == pool_of(resource_slice):
            name = f"{_MARK_DOMAIN}/{marks[choice.claim, choice.request]}"
            attributes[choice.device][name] = Attribute(bool=True)
    devices = tuple(
        replace(each, attributes=(each.attributes or {}) | attributes[each.name])
        for each in resource_slice.spec.devices or ()
    )
    return replace(resource_slice, spec=replace(resource_slice.spec, devices=devices))


def _confined(claim: ResourceClaim, entry: str, marks: _Marks) -> ResourceClaim:
    """Return a claim whose alternatives take only their planned devices. A planned All is left alone."""

    def confined(name: str, way: ExactRequest) -> ExactRequest:
        mark = marks.get((entry, name))
        if mark and way.allocation_mode == "All":
            return way
        expression = f'has(device.attributes["{_MARK_DOMAIN}"].{mark or "none"})'
        return replace(way, selectors=(DeviceSelector(CelSelector(expression)), *(way.selectors or ())))

    def requests() -> Iterator[DeviceRequest]:
        for request in claim.spec.devices.requests or ():
            ways = tuple(confined(*each) for each in request.alternatives.items())
            if request.first_available:
                yield DeviceRequest(request.name, first_available=ways)
            else:
                yield DeviceRequest(request.name, exactly=ways[0])

    spec = ResourceClaimSpec(replace(claim.spec.devices, requests=tuple(requests())))
    return ResourceClaim(
        metadata=ClaimMeta(claim.metadata.name, namespace=claim.metadata.namespace), spec=spec
    )


def _why_not_allocated(
    cache: SchedulerCache, node: str, allocations: dict[str, AssumedAllocation], choices: list[DeviceChoice]
) -> str:
    """Return the likeliest reason why the engine does not give a pod its planned devices."""
    for choice in choices:
        published = cache.pools.find((choice.driver, choice.pool), choice.device)
        is_shared = published and published.device.allow_multiple_allocations
        request = alternatives_of(allocations[choice.claim].claim)[choice.request]
        holders = cache.pools.holders[choice.driver, choice.pool, choice.device]
        if holders and not (is_shared or request.admin_access):
            return f"device {choice.name} is in use by claim {name_of(min(holders))}"
    names = ", ".join(dict.fromkeys(each.name for each in choices))
    return f"its claims can no longer be met on node {node} with {names}"
