"""Turns the devices that were chosen for a claim into the allocation that its status gets."""

import uuid
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vsched.cluster.devices.capacity import consumed
from vsched.cluster.devices.extended import ExtendedRequest
from vsched.objects.devices import Device, ResourceSliceSpec
from vsched.objects.quantity import format_quantity
from vsched.objects.resource_claims import (
    AllocatedDevices,
    Allocation,
    DeviceClaim,
    DeviceRequest,
    DeviceResult,
    ExactRequest,
    ResourceClaimSpec,
)
from vsched.objects.selectors import NodeSelector, NodeSelectorTerm, only_node


class DeviceChoice(NamedTuple):
    """A device that was chosen for a request of a pod's claim."""

    claim: str  # the pod's own name for it
    request: str  # REQUEST, or REQUEST/ALTERNATIVE
    driver: str
    pool: str
    device: str

    @property
    def name(self) -> str:
        """The device's whole name."""
        return f"{self.driver}/{self.pool}/{self.device}"


class PublishedDevice(NamedTuple):
    """A device, and the slice that lists it."""

    device: Device
    slice: ResourceSliceSpec


def allocation_of(
    spec: ResourceClaimSpec,
    node: str,
    choices: Sequence[DeviceChoice],
    devices: Sequence[PublishedDevice],
    shares: Iterable[uuid.UUID],
) -> Allocation:
    """Return a claim's allocation on a node. Each choice has its device, and an ID in case that is shared."""
    ways = {name: way for each in spec.devices.requests or () for name, way in each.alternatives.items()}
    results = map(_result, choices, [ways[each.request] for each in choices], devices, shares)
    return Allocation(AllocatedDevices(tuple(results) or None), _node_selector(devices, node))


def extended_claim_spec(extended: list[ExtendedRequest]) -> ResourceClaimSpec:
    """Return the spec of the claim that a scheduler creates for a pod's extended resources."""
    requests = tuple(
        DeviceRequest(
            each.name,
            exactly=ExactRequest(
                device_class_name=each.class_name, allocation_mode="ExactCount", count=each.devices
            ),
        )
        for each in extended
    )
    return ResourceClaimSpec(DeviceClaim(requests))


def _result(
    choice: DeviceChoice, request: ExactRequest, published: PublishedDevice, share: uuid.UUID
) -> DeviceResult:
    """Return the entry of an allocation for one device."""
    device = published.device
    amounts = (device.allow_multiple_allocations and consumed(request, device)) or {}
    return DeviceResult(
        *choice[1:],
        admin_access=request.admin_access or None,
        share_id=str(share) if device.allow_multiple_allocations else None,
        # A capacity may well be in bytes, so it gets a binary suffix where that is shorter.
        consumed_capacity={name: format_quantity("memory", each) for name, each in amounts.items()} or None,
        binding_conditions=device.binding_conditions or None,
        binding_failure_conditions=device.binding_failure_conditions or None,
    )


def _node_selector(devices: Iterable[PublishedDevice], node: str) -> NodeSelector | None:
    """Return the selector of the nodes that reach all these devices, or None if every node does."""
    terms: list[NodeSelectorTerm] = []
    for device, spec in devices:
        reach = device if spec.per_device_node_selection else spec
        if reach.node_name or device.binds_to_node:
            return only_node(node)
        terms += (reach.node_selector and reach.node_selector.node_selector_terms) or ()
    expressions = tuple(dict.fromkeys(each for term in terms for each in term.match_expressions or ()))
    fields = tuple(dict.fromkeys(each for term in terms for each in term.match_fields or ()))
    if not (expressions or fields):
        return None
    return NodeSelector((NodeSelectorTerm(expressions or None, fields or None),))
