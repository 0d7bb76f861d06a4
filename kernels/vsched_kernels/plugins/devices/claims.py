"""Allocates, reserves and releases claims, as the scheduler and the resourceclaim controller do.

A pod's claim is known by its entry: its place among the pod's. One that the controller would make from a
template has no row of its own, so that replicas share all their rows. Its allocation is kept by the pod.
"""

from vsched_kernels.columns.tables import NONE, ClaimEntry, first_row, rows, size, span_between
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.plugins.devices import usage
from vsched_kernels.plugins.registry import DEVICE_FILTER
from vsched_kernels.state import State, undo_log

# The details of logged changes to an allocation. Any other is for a pod: see `_set_reserved`.
_ALLOCATED, _RELEASED = -1, -2


@inline
def count(s: State, pod: int) -> int:
    """Return how many claims a pod has."""
    row = s.tables.pods[pod].claims
    return 0 if row == NONE else size(s.tables.pod_claims[row].entries)


@inline
def entry_of(s: State, pod: int, entry: int) -> ClaimEntry:
    """Return one of a pod's claims."""
    return s.tables.claim_entries[first_row(s.tables.pod_claims[s.tables.pods[pod].claims].entries) + entry]


@inline
def allocation_of(s: State, pod: int, entry: int) -> int:
    """Return the allocation of one of a pod's claims, or NONE."""
    claim = entry_of(s, pod, entry).claim
    return s.devices.entries[pod, entry].allocation if claim == NONE else s.devices.claims[claim].allocation


@inline
def is_reserved_for(s: State, pod: int, entry: int) -> bool:
    """Return whether a pod is in the reservedFor of one of its ResourceClaims."""
    reserved = s.devices.entries[pod, entry].reserved
    return entry_of(s, pod, entry).reserved if reserved == NONE else reserved != 0


@kernel
def take_in(s: State) -> None:
    """Have the new rows of the table of claims hold their devices. The buffers must have room for those."""
    devices = s.devices
    for claim in range(devices.known_claims, len(devices.tables.claims)):
        row = devices.tables.claims[claim]
        devices.claims[claim].reservations = row.reservations
        devices.claims[claim].allocation = NONE
        if not row.allocated:
            continue
        allocation = devices.allocations[devices.allocation_count]
        allocation.results = span_between(devices.result_count, devices.result_count + size(row.results))
        allocation.claim = claim
        allocation.pod = allocation.entry = allocation.node = NONE
        allocation.nodes = row.nodes
        allocation.score = row.score
        allocation.releasable = row.releasable
        for result in rows(row.results):
            devices.results[devices.result_count] = devices.tables.results[result]
            devices.result_count += 1
        _attach(s, devices.allocation_count, True)
        devices.allocation_count += 1
    devices.known_claims = len(devices.tables.claims)


@kernel
def allocate(s: State) -> None:
    """Give a claim the allocation that has just been written after the last of `Devices.allocations`."""
    allocation = s.devices.allocation_count
    s.devices.allocation_count += 1
    _attach(s, allocation, True)
    undo_log.log_for_plugin(s, undo_log.PLUGIN_RESERVED, DEVICE_FILTER, allocation, _ALLOCATED)


@kernel
def release(s: State, allocation: int) -> None:
    """Take an allocation from its claim, and free its devices."""
    _attach(s, allocation, False)
    undo_log.log_for_plugin(s, undo_log.PLUGIN_COUNTED, DEVICE_FILTER, allocation, _RELEASED)


@outline
def _attach(s: State, allocation: int, attached: bool) -> None:
    """Give an allocation to its claim or take it away, unless that is so already."""
    devices = s.devices
    row = devices.allocations[allocation]
    wanted = allocation if attached else NONE
    if row.claim == NONE:
        before = devices.entries[row.pod, row.entry].allocation
        devices.entries[row.pod, row.entry].allocation = wanted
    else:
        before = devices.claims[row.claim].allocation
        devices.claims[row.claim].allocation = wanted
    if before != wanted:
        usage.count_results(s, row.results, 1 if attached else -1)


@outline
def reserve_all(s: State, pod: int) -> None:
    """Reserve its ResourceClaims for a pod that has come to a node."""
    for entry in range(count(s, pod)):
        if entry_of(s, pod, entry).claim != NONE and not is_reserved_for(s, pod, entry):
            _set_reserved(s, pod, entry, True)


@outline
def unreserve_all(s: State, pod: int) -> None:
    """Take a pod that has left its node out of its claims, and release those that nobody else uses.

    In an engine that nominates, a real controller does that for running pods, and the client passes it on.
    """
    devices = s.devices
    is_live = s.preemption.nominate != 0
    for entry in range(count(s, pod)):
        claim = entry_of(s, pod, entry).claim
        if claim != NONE and (not is_live or devices.entries[pod, entry].reserved != NONE):
            unreserve(s, pod, entry)
        allocation = allocation_of(s, pod, entry)
        if allocation == NONE or (claim != NONE and devices.claims[claim].reservations):
            continue
        row = devices.allocations[allocation]
        is_unwritten = claim == NONE or (row.pod != NONE and s.placements[row.pod].position != NONE)
        if is_unwritten if is_live else row.releasable:
            release(s, allocation)


@inline
def unreserve(s: State, pod: int, entry: int) -> None:
    """Take a pod out of the reservedFor of one of its ResourceClaims, if it is there."""
    if is_reserved_for(s, pod, entry):
        _set_reserved(s, pod, entry, False)


@kernel
def _set_reserved(s: State, pod: int, entry: int, reserved: bool) -> None:
    own = s.devices.entries[pod, entry]
    undo_log.log_for_plugin(s, undo_log.PLUGIN_COUNTED, DEVICE_FILTER, pod, entry << 2 | own.reserved - NONE)
    own.reserved = reserved
    s.devices.claims[entry_of(s, pod, entry).claim].reservations += 1 if reserved else -1


@kernel
def undo(s: State, subject: int, detail: int) -> None:
    """Take back one logged change."""
    devices = s.devices
    if detail >= 0:
        entry = detail >> 2
        own = devices.entries[subject, entry]
        devices.claims[entry_of(s, subject, entry).claim].reservations -= 1 if own.reserved else -1
        own.reserved = (detail & 3) + NONE
        return
    _attach(s, subject, detail == _RELEASED)
    # Its room is used again, or else a sweep of what-if questions would fill the buffers.
    if detail == _ALLOCATED and s.undo_log.undoing and subject == devices.allocation_count - 1:
        devices.allocation_count = subject
        devices.result_count -= size(devices.allocations[subject].results)


@kernel
def forget(s: State, claim: int) -> None:
    """Free the devices of a row that a newer version of its claim has replaced. This is not logged."""
    if s.devices.claims[claim].allocation != NONE:
        _attach(s, s.devices.claims[claim].allocation, False)
