"""Packs ResourceSlices into devices and counters, and lists the slices that each node reaches."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from vsched.cluster.devices.capacity import thousandths
from vsched.cluster.devices.matchers import MatcherPacker
from vsched.cluster.devices.pools import PoolView, view_pool
from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.columns.matching import LabelMatcher
from vsched.columns.tags import Tags
from vsched.objects.devices import Device, DeviceClass, DeviceTaintRule, ResourceSlice, ResourceSliceSpec
from vsched.objects.selectors import NodeSelector
from vsched.objects.store import Key, Store
from vsched_kernels.columns.devices import INCOMPLETE, INVALID, SOUND
from vsched_kernels.columns.tables import NONE

# The nodes that reach a device: the name of one, or a selector, or None for all.
_Reach = str | NodeSelector | None
_PoolName = tuple[str, str]  # its driver, and its own name


class _Run(NamedTuple):
    """Consecutive devices of one slice that the same nodes reach."""

    pool: _PoolName
    position: int  # of the slice, among the pool's
    row: int  # of `DeviceTables.slices`


class DevicePacker:
    """Packs all slices when it is made. Only new pools can be added later."""

    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog = catalog
        self._tables = catalog.devices
        self._taint_rules = store[DeviceTaintRule]
        self.matchers = MatcherPacker(catalog.devices)
        self._first_rows: dict[tuple[str, str, str], int] = {}  # by `DeviceCatalog.names`
        self._pools: dict[_PoolName, list[ResourceSliceSpec]] = {}  # their slices, in the order of names
        self._runs: dict[_Reach, list[_Run]] = defaultdict(list)
        self._with_binding_conditions: set[_PoolName] = set()
        self._faulty_everywhere: list[_PoolName] = []  # the pools that bear on nodes which reach no device
        self.add_slices(store[ResourceSlice])
        self._tables.class_selectors = {
            name: tuple(selector.cel.expression for selector in each.spec.selectors or ())
            for (_, name), each in store[DeviceClass].items()
        }

    def add_slices(self, slices: dict[Key, ResourceSlice]) -> None:
        """Pack the slices of new pools. Only the nodes that are packed afterwards reach them."""
        pools: dict[_PoolName, list[ResourceSliceSpec]] = defaultdict(list)
        for key in sorted(slices):
            spec = slices[key].spec
            pools[spec.driver, spec.pool.name].append(spec)
        for name, own in pools.items():
            self._pack_pool(name, own)
        if pools:
            self.matchers.cover_new_devices()

    def device_row(self, driver: str, pool: str, device: str) -> int:
        """Return the first row of a device. One that no slice has gets a row that no node reaches."""
        name = driver, pool, device
        if name not in self._first_rows:
            self._add_devices((driver, pool), [Device(name=device)], NONE, {})
        return self._first_rows[name]

    def pack_nodes(self, names: Sequence[str], labels: list[dict[str, str] | None]) -> list[int] | int:
        """Return `Node.device_slices` for each of some nodes, or one value for all."""
        if not self._pools:
            return 0
        runs = [[*self._runs.get(name, ()), *self._runs.get(None, ())] for name in names]
        if by_selector := [reach for reach in self._runs if isinstance(reach, NodeSelector)]:
            matcher = LabelMatcher(labels, names)
            for reach in by_selector:
                for at in matcher.select(_program(matcher.tags, reach)):
                    runs[at] += self._runs[reach]
        known: dict[tuple[_Run, ...], tuple[bool, _PoolName, list[int]]] = {}
        return [self._catalog.ids.span_of(self._slices_in_order(own, known)) for own in runs]

    def _slices_in_order(
        self, runs: list[_Run], known: dict[tuple[_Run, ...], tuple[bool, _PoolName, list[int]]]
    ) -> list[int]:
        """Return the rows that one node's search goes through. `known` has the pools of earlier nodes."""
        by_pool: dict[_PoolName, list[_Run]] = {name: [] for name in self._faulty_everywhere}
        for run in sorted(runs):
            by_pool.setdefault(run.pool, []).append(run)
        pools = []
        for name, own in by_pool.items():
            key = tuple(own) or (_Run(name, NONE, NONE),)
            if key not in known:
                known[key] = name in self._with_binding_conditions, name, self._rows_of_pool(name, own)
            pools.append(known[key])
        return [row for _, _, rows in sorted(pools) for row in rows]

    def _rows_of_pool(self, name: _PoolName, runs: list[_Run]) -> list[int]:
        """Return the rows of a pool's faults, and then those of the runs in reach that count."""
        view = self._view(name, sorted({run.position for run in runs}))
        faults = [INCOMPLETE] * view.is_incomplete + [INVALID] * view.is_invalid
        rows = [
            self._tables.slices.intern(
                0, 0, fault, self._tables.pools(name), self._catalog.text(view.duplicate), False, 0, NONE, 0
            )
            for fault in faults
        ]
        return rows + [run.row for run in runs if run.position in view.slices]

    def _view(self, name: _PoolName, reaching: list[int]) -> PoolView:
        return view_pool(self._pools[name], reaching, self._catalog.features.skips_faulty_pools)

    def _pack_pool(self, name: _PoolName, slices: list[ResourceSliceSpec]) -> None:
        """Append a pool's counters, devices and runs."""
        tables = self._tables
        self._pools[name] = slices
        first_device = tables.devices.count
        counters = self._pack_counters(slices)
        runs: list[tuple[_Reach, int]] = []  # each with its span of devices
        # The newest generation is first, so that an allocation from the input counts for its devices.
        for position in sorted(range(len(slices)), key=lambda at: -slices[at].pool.generation):
            for reach, devices in _split_by_reach(slices[position]):
                row = tables.slices.count + len(runs)
                self._runs[reach].append(_Run(name, position, row))
                runs.append((reach, self._add_devices(name, devices, row, counters[position], reach)))
        devices = tables.objects.devices[first_device:]
        independent = (
            not any(counters)
            and not any(device.allow_multiple_allocations for device in devices)
            and len({device.name for device in devices}) == len(devices)
        )
        whole_pool = None
        is_uniform = (
            len({reach for reach, _ in runs}) == 1 and len({each.pool.generation for each in slices}) == 1
        )
        if not independent or is_uniform:
            whole_pool = self._affected(
                first_device << 32 | tables.devices.count, [reach for reach, _ in runs]
            )
        for reach, span in runs:
            nodes = (
                0 if isinstance(reach, str) else self._catalog.selector(_program(self._catalog.tags, reach))
            )
            affected = whole_pool or self._affected(span, [reach])
            tables.slices.add(span, nodes, SOUND, tables.pools(name), NONE, independent, *affected)
        if any(device.binding_conditions for device in devices):
            self._with_binding_conditions.add(name)
        # Upstream shows every node the slices that have counters.
        if self._catalog.features.skips_faulty_pools and any(each.shared_counters for each in slices):
            view = self._view(name, [])
            if view.is_incomplete or view.is_invalid:
                self._faulty_everywhere.append(name)

    def _affected(self, devices: int, reaches: list[_Reach]) -> tuple[int, int, int]:
        """Return the last three fields of a `Slice`, given a span of devices and who reaches them."""
        tags = self._catalog.tags
        if len(set(reaches)) == 1 and isinstance(reaches[0], str):
            return devices, tags.node(reaches[0]), 0
        return (
            devices,
            NONE,
            self._catalog.selector(selectors.any_of(_program(tags, each) for each in reaches)),
        )

    def _pack_counters(self, slices: list[ResourceSliceSpec]) -> list[dict[tuple[str, str], int]]:
        """Return, for each slice, the rows of the counters that its devices can consume, by set and name.

        Those are its generation's. Its own come first, since a set's name was once unique only in its slice.
        """
        own = [
            {
                (each.name, name): self._tables.counters.add(thousandths(counter.value))
                for each in spec.shared_counters or ()
                for name, counter in (each.counters or {}).items()
            }
            for spec in slices
        ]
        if not any(own):
            return own
        by_generation: dict[int, dict[tuple[str, str], int]] = defaultdict(dict)
        for spec, rows in zip(slices, own, strict=True):
            by_generation[spec.pool.generation] |= rows
        return [by_generation[spec.pool.generation] | rows for spec, rows in zip(slices, own, strict=True)]

    def _add_devices(
        self,
        pool: _PoolName,
        devices: Sequence[Device],
        slice_row: int,
        counters: dict[tuple[str, str], int],
        reach: _Reach = None,
    ) -> int:
        """Append some devices of one pool, and return their span."""
        tables = self._tables
        names = [(*pool, device.name) for device in devices]
        firsts = map(self._first_rows.setdefault, names, itertools.count(tables.devices.count))
        number, is_local = tables.pools(pool), isinstance(reach, str)
        rows = [
            tables.devices.encode(
                first,
                slice_row,
                number,
                is_local or bool(device.binds_to_node),
                *(
                    self._pack_capacities(device)
                    if device.allow_multiple_allocations
                    else (False, NONE, NONE)
                ),
                self._pack_consumption(device, counters) if device.consumes_counters else 0,
            )
            for first, device in zip(firsts, devices, strict=True)
        ]
        for rule in self._taint_rules.values():
            if rule.covers_pool(*pool):
                devices = list(map(rule.applied_to, devices))
        tables.names += names
        tables.objects.extend(pool[0], devices)
        return tables.devices.extend(b"".join(rows))

    def _pack_capacities(self, device: Device) -> tuple[bool, int, int]:
        """Append a counter for each capacity of a shared device, and return its row's fields for sharing."""
        first = self._tables.counters.count
        for _, capacity in sorted((device.capacity or {}).items()):
            self._tables.counters.add(thousandths(capacity.value))
        return True, self.matchers.capacity_kind(device), first

    def _pack_consumption(self, device: Device, counters: dict[tuple[str, str], int]) -> int:
        """Return `Device.counters`. One that does not exist makes the pool invalid, and is left out."""
        return self._tables.amounts.span(
            (counters[each.counter_set, name], thousandths(counter.value))
            for each in device.consumes_counters or ()
            for name, counter in (each.counters or {}).items()
            if (each.counter_set, name) in counters
        )


def _split_by_reach(spec: ResourceSliceSpec) -> list[tuple[_Reach, Sequence[Device]]]:
    """Return a slice's devices in runs that the same nodes reach."""
    if spec.per_device_node_selection:
        return [(reach, list(run)) for reach, run in itertools.groupby(spec.devices or (), _reach_of)]
    return [(_reach_of(spec), spec.devices or ())]


def _reach_of(part: ResourceSliceSpec | Device) -> _Reach:
    """Return the nodes that reach a slice or a device. One that says nothing of that has none."""
    if part.node_name or part.all_nodes:
        return part.node_name or None
    return part.node_selector or NodeSelector()


def _program(tags: Tags, reach: _Reach) -> selectors.Program:
    """Compile the selector of the nodes that reach a device."""
    if isinstance(reach, str):
        return selectors.having(tags.node(reach))
    return selectors.node_selector(tags, reach)
