"""How many devices of each class the nodes have, and how many of those claims hold."""

from typing import NamedTuple

import numpy as np

from vsched import cel
from vsched.columns.arrays import Ints, expand
from vsched.columns.catalog import Catalog
from vsched.objects.findings import warn
from vsched_kernels.columns.tables import NONE
from vsched_kernels.state import State


class SavedDevices(NamedTuple):
    """A copy of which devices some nodes reach, and of which are in use, at one moment."""

    slots: Ints  # in the order of names
    slices: Ints  # each of those nodes' `device_slices`
    in_use: Ints  # the first rows of the devices that an allocation has, or has a share of

    @classmethod
    def of(cls, s: State, slots: Ints) -> "SavedDevices":
        """Copy that for these nodes of an engine's state."""
        in_use = np.flatnonzero(s.devices.owners + s.devices.sharers)
        return cls(slots, s.tables.nodes["device_slices"][s.nodes.row[slots]], in_use)


class ClassUsage(NamedTuple):
    """The devices of one class, with an item for each node that has any."""

    name: str
    slot: Ints  # the node's, or NONE for all the devices that several nodes reach
    devices: Ints
    before: Ints  # how many of those were in use
    after: Ints


def class_usage(catalog: Catalog, before: SavedDevices, after: SavedDevices) -> list[ClassUsage]:
    """Count the devices that the nodes of `after` reach, for each class that has any, by its name."""
    if not after.slices.any():
        return []
    with catalog.lock:
        rows, slots = _reached(catalog, after)
        firsts = catalog.devices.devices.array["first"][rows]
        members = {name: _members(catalog, name)[rows] for name in sorted(catalog.devices.class_selectors)}
    was_used, is_used = np.isin(firsts, before.in_use), np.isin(firsts, after.in_use)
    usages = []
    for name, is_member in members.items():
        hosts, host, counts = np.unique(slots[is_member], return_inverse=True, return_counts=True)
        used = (np.bincount(host[each[is_member]], minlength=len(hosts)) for each in (was_used, is_used))
        usages.append(ClassUsage(name, hosts, counts, *used))
    return [each for each in usages if len(each.slot)]


def _reached(catalog: Catalog, saved: SavedDevices) -> tuple[Ints, Ints]:
    """Return a row for each device that some node reaches, and that node's slot, or NONE for several."""
    tables = catalog.devices
    nodes, at = expand(saved.slices)
    slices, first, reaching = np.unique(catalog.ids.array[at], return_index=True, return_counts=True)
    slots = np.where(reaching == 1, saved.slots[nodes[first]], NONE)
    owners, rows = expand(tables.slices.array["devices"][slices])
    # Two generations of a pool can both list a device.
    _, distinct = np.unique(tables.devices.array["first"][rows], return_index=True)
    return rows[distinct], slots[owners[distinct]]


def _members(catalog: Catalog, class_name: str) -> Ints:
    """Return, by device, whether all selectors of a class are true of it."""
    tables = catalog.devices
    is_member = np.ones(tables.devices.count, bool)
    try:
        for expression in tables.class_selectors[class_name]:
            is_member &= tables.objects.select(expression) == cel.YES
    except (cel.UnsupportedExpression, cel.InvalidExpression) as error:
        warn(f"utilisation leaves out the devices of DeviceClass {class_name}: {error}")
        is_member[:] = False
    return is_member
