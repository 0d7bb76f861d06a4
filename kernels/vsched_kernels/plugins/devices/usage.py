"""Counts which devices are in use, and how much of each counter and each capacity."""

from vsched_kernels.columns import bits
from vsched_kernels.columns.devices import Device
from vsched_kernels.columns.tables import NONE, Span, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.state import State


@outline
def count_results(s: State, results: Span, sign: int) -> None:
    """Take (+1) or free (-1) the devices of some of `Devices.results`. Admin access holds nothing."""
    devices = s.devices
    for row in rows(results):
        result = devices.results[row]
        if result.admin_access:
            continue
        first = devices.tables.devices[result.device].first
        device = devices.tables.devices[first]
        was_in_use = is_in_use(s, first)
        if result.shared:
            devices.sharers[first] += sign
        else:
            devices.owners[first] += sign
            if bits.has(devices.owned, first) != (devices.owners[first] > 0):
                bits.flip(devices.owned, first)
        for at in rows(result.consumed):
            amount = devices.tables.amounts[at]
            devices.consumed[device.first_capacity + amount.resource] += sign * amount.amount
        if was_in_use != is_in_use(s, first):
            consume_counters(s, device, sign)
        if device.slice != NONE:
            _note_change(s, device.slice)
    if sign < 0:
        devices.last_release = devices.generation


@inline
def is_in_use(s: State, first: int) -> bool:
    """Return whether any allocation has a device, or a share of it."""
    return s.devices.owners[first] + s.devices.sharers[first] > 0


@kernel
def consume_counters(s: State, device: Device, sign: int) -> None:
    """Take (+1) or give back (-1) what a partition consumes of its pool's counters."""
    devices = s.devices
    for row in rows(device.counters):
        amount = devices.tables.amounts[row]
        limit = devices.tables.counters[amount.resource]
        devices.overdrawn[device.pool] -= devices.consumed[amount.resource] > limit
        devices.consumed[amount.resource] += sign * amount.amount
        devices.overdrawn[device.pool] += devices.consumed[amount.resource] > limit


@inline
def _note_change(s: State, slice_row: int) -> None:
    devices = s.devices
    devices.ring[devices.generation & (len(devices.ring) - 1)] = slice_row
    devices.last_change[slice_row] = devices.generation
    devices.generation += 1


@inline
def changed_at(s: State, generation: int) -> int:
    """Return the slice that changed at a generation, or NONE if it changed again and so comes up later."""
    slice_row = s.devices.ring[generation & (len(s.devices.ring) - 1)]
    return slice_row if s.devices.last_change[slice_row] == generation else NONE
