"""ResourceClaims as a scheduler reads them from the API server."""

import msgspec

from vsched.objects.base import Model
from vsched.objects.resource_claims import (
    AllocatedDevices,
    Allocation,
    ClaimMeta,
    DeviceResult,
    ResourceClaim,
    ResourceClaimStatus,
)

# The annotation of a claim that a scheduler has made for a pod's extended resources.
EXTENDED_RESOURCE_CLAIM = "resource.kubernetes.io/extended-resource-claim"


class DeviceCondition(Model, frozen=True):
    """An entry of a device's `conditions`."""

    type: str
    status: str
    reason: str = ""
    message: str = ""


class DeviceStatus(Model, frozen=True):
    """What a driver reports of an allocated device."""

    driver: str
    pool: str
    device: str
    conditions: tuple[DeviceCondition, ...] | None = None


class WatchedClaimStatus(ResourceClaimStatus, frozen=True):
    """A claim's `status`, with the drivers' reports."""

    devices: tuple[DeviceStatus, ...] | None = None


class WatchedClaim(ResourceClaim, frozen=True):
    """A ResourceClaim from a live cluster."""

    status: WatchedClaimStatus = WatchedClaimStatus()

    @property
    def version(self) -> str:
        """The claim's resourceVersion."""
        return self.metadata.resource_version or ""


class UnreadableClaim(WatchedClaim, frozen=True):
    """Stands in for a claim that cannot be read, so that its devices are not given to another."""

    problem: str = ""


class _Result(Model, frozen=True):
    """The fields that name an allocated device."""

    request: str
    driver: str
    pool: str
    device: str


class _Devices(Model, frozen=True):
    results: tuple[_Result, ...] = ()


class _Allocation(Model, frozen=True):
    devices: _Devices = _Devices()


class _Status(Model, frozen=True):
    allocation: _Allocation | None = None


class _Outline(Model, frozen=True):
    """What can be read of any claim that an API server has stored."""

    metadata: ClaimMeta
    status: _Status = _Status()


def unreadable_claim(raw: msgspec.Raw, problem: str) -> UnreadableClaim:
    """Return the stand-in for a claim, which has the whole of each of its devices."""
    claim = msgspec.json.decode(raw, type=_Outline)
    allocation = None
    if found := claim.status.allocation:
        results = (DeviceResult(*msgspec.structs.astuple(each)) for each in found.devices.results)
        allocation = Allocation(AllocatedDevices(tuple(results)))
    return UnreadableClaim(metadata=claim.metadata, status=WatchedClaimStatus(allocation), problem=problem)
