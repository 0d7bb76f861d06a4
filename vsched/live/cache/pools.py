"""Finds a device by its name: the slice that publishes it, and the claims that hold it."""

from vsched.cluster.devices.allocation import PublishedDevice
from vsched.live.cache.index import KeyIndex
from vsched.objects.devices import ResourceSlice
from vsched.objects.resource_claims import ResourceClaim
from vsched.objects.store import Key, Store

PoolName = tuple[str, str]  # a driver, and one of its pools


def pool_of(resource_slice: ResourceSlice) -> PoolName:
    """Return the pool that a slice is part of."""
    return resource_slice.spec.driver, resource_slice.spec.pool.name


class Pools:
    """An index of a store's ResourceSlices, and of the devices in its ResourceClaims."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._slices = KeyIndex[PoolName]()
        self._devices: dict[PoolName, dict[str, PublishedDevice]] = {}  # of the pools that were asked for
        self.holders = KeyIndex[tuple[str, str, str]]()  # the claims, by driver, pool and device

    def update_claim(self, key: Key, claim: ResourceClaim | None, *, present: bool) -> None:
        """Add a claim's devices to the index, or remove them from there. Admin access holds none."""
        for each in (claim and claim.allocation and claim.allocation.devices.results) or ():
            if not each.admin_access:
                self.holders.update((each.driver, each.pool, each.device), key, present=present)

    def update_slice(self, key: Key, resource_slice: ResourceSlice, *, present: bool) -> None:
        """Add a slice to the index, or remove it from there."""
        pool = pool_of(resource_slice)
        self._slices.update(pool, key, present=present)
        self._devices.pop(pool, None)

    def slices(self, pool: PoolName) -> list[ResourceSlice]:
        """Return a pool's slices, oldest generation first."""
        found = (self._store[ResourceSlice][key] for key in sorted(self._slices[pool]))
        return sorted(found, key=lambda each: each.spec.pool.generation)

    def find(self, pool: PoolName, name: str) -> PublishedDevice | None:
        """Return a device as the newest generation that lists it has it, or None if none does."""
        if pool not in self._devices and self._slices[pool]:
            self._devices[pool] = {
                device.name: PublishedDevice(device, each.spec)
                for each in self.slices(pool)
                for device in each.spec.devices or ()
            }
        return self._devices.get(pool, {}).get(name)
