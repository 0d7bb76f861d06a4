"""Packs ResourceClaims, each with the devices that it holds."""

from vsched.cluster.devices.capacity import thousandths
from vsched.cluster.devices.slices import DevicePacker
from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.objects.resource_claims import FINALIZER, Allocation, DeviceResult, ResourceClaim
from vsched.objects.selectors import NodeSelector
from vsched.objects.store import Key, Store
from vsched_kernels.columns.devices import MOST_ALTERNATIVES
from vsched_kernels.columns.tables import NONE


class ClaimPacker:
    """Packs every allocated claim when it is made, and any other when a pod first uses it."""

    def __init__(self, catalog: Catalog, store: Store, devices: DevicePacker) -> None:
        self._catalog = catalog
        self._tables = catalog.devices
        self._store = store
        self._devices = devices
        self._rows: dict[Key, int] = {}
        self._selectors: dict[NodeSelector | None, int] = {}
        for key, claim in store[ResourceClaim].items():
            if claim.allocation:
                self.row(key)

    def row(self, key: Key) -> int:
        """Return the row of a claim that the store has."""
        if key not in self._rows:
            self._rows[key] = self._pack(key, self._store[ResourceClaim][key])
        return self._rows[key]

    def update(self, key: Key) -> int:
        """Take in a change to a claim. Return its old row, for `Engine.forget_claims`, or NONE.

        The pods that use it must be packed again.
        """
        old_row = self._rows.pop(key, NONE)
        claim = self._store[ResourceClaim].get(key)
        if claim and claim.allocation:
            self.row(key)
        return old_row

    def _pack(self, key: Key, claim: ResourceClaim) -> int:
        tables = self._tables
        reservations = len(claim.status.reserved_for or ()) if claim.status else 0
        allocation = claim.allocation or Allocation()
        results = allocation.devices.results or ()
        if allocation.node_selector not in self._selectors:
            program = selectors.node_selector(self._catalog.tags, allocation.node_selector)
            self._selectors[allocation.node_selector] = self._catalog.selector(program)
        # A claim that was made for a pod is deleted with it.
        owner = claim.metadata.controller
        releasable = FINALIZER in (claim.metadata.finalizers or ()) or bool(owner and owner.kind == "Pod")
        row = tables.claims.add(
            reservations,
            claim.allocation is not None,
            tables.results.extend(b"".join(map(self._encode_result, results))),
            self._selectors[allocation.node_selector],
            _score(claim, results),
            releasable,
        )
        tables.claim_names.append(key)
        return row

    def _encode_result(self, result: DeviceResult) -> bytes:
        tables = self._tables
        row = self._devices.device_row(result.driver, result.pool, result.device)
        device = tables.objects.devices[row]
        consumed = 0
        if result.share_id and result.consumed_capacity and device.allow_multiple_allocations:
            consumed = tables.amounts.span(
                (at, thousandths(result.consumed_capacity[name]))
                for at, name in enumerate(sorted(device.capacity or ()))
                if name in result.consumed_capacity
            )
        request = self._catalog.texts(result.request)
        return tables.results.encode(row, request, bool(result.admin_access), bool(result.share_id), consumed)


def _score(claim: ResourceClaim, results: tuple[DeviceResult, ...]) -> int:
    """Return what the alternatives that a claim was given add to the raw score of DynamicResources."""
    return sum(
        MOST_ALTERNATIVES - position
        for request in claim.spec.devices.requests or ()
        if request.first_available
        for position, name in enumerate(request.alternatives)
        if any(result.request == name for result in results)
    )
