"""Works out which devices suit each request, by its selectors, tolerations and capacity requests."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from vsched import cel
from vsched.cluster.devices.capacity import consumed
from vsched.columns.arrays import words_for
from vsched.columns.devices import DeviceCatalog, Matcher
from vsched.objects.devices import Device, DeviceTaint
from vsched.objects.resource_claims import DeviceToleration, ExactRequest
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import grown

_to_json = msgspec.json.Encoder().encode
_BARRING_EFFECTS = ("NoSchedule", "NoExecute")


class MatcherPacker:
    """Keeps the grids of a `DeviceCatalog` filled for all its matchers, attributes and published devices."""

    def __init__(self, tables: DeviceCatalog) -> None:
        self._tables = tables
        self._numbers: dict[bytes, int] = {}  # by the JSON of a matcher
        self._attributes = tables.attribute_rows
        self._kinds: dict[bytes, int] = {}  # by the JSON of a device's capacities
        self._device_of_kind: list[Device] = []
        self._covered = 0  # how many devices the grids are filled for
        self._tainted: list[int] = []  # those of them that have taints
        self._shared: list[int] = []  # and those that allow multiple allocations

    def matcher(self, class_name: str, class_selectors: tuple[str, ...], request: ExactRequest) -> int:
        """Return the number of a request's matcher. Raises the errors of `vsched.cel`."""
        key = _to_json((class_name, request.selectors, request.tolerations, request.capacity))
        if key not in self._numbers:
            matcher = Matcher(class_name, class_selectors, request)
            self._fill(len(self._tables.matchers), matcher, 0)
            self._numbers[key] = len(self._tables.matchers)
            self._tables.matchers.append(matcher)
        return self._numbers[key]

    def attribute(self, name: str) -> int:
        """Return the row of `DeviceTables.attributes` for a fully qualified name."""
        if name not in self._attributes:
            self._fill_attribute(len(self._attributes), name, 0)
            self._attributes[name] = len(self._attributes)
        return self._attributes[name]

    def capacity_kind(self, device: Device) -> int:
        """Return a number that is equal for devices with the same capacities and policies."""
        kind = self._kinds.setdefault(_to_json(device.capacity), len(self._kinds))
        if kind == len(self._device_of_kind):
            self._device_of_kind.append(device)
        return kind

    def cover_new_devices(self) -> None:
        """Fill the grids for the devices that have been added."""
        devices = self._tables.objects.devices
        start = self._covered
        self._tainted += [row for row in range(start, len(devices)) if devices[row].taints]
        self._shared += [row for row in range(start, len(devices)) if devices[row].allow_multiple_allocations]
        self._covered = len(devices)
        for number, matcher in enumerate(self._tables.matchers):
            self._fill(number, matcher, start // 64 * 64)
        for name, row in self._attributes.items():
            self._fill_attribute(row, name, start)

    def _fill_attribute(self, row: int, name: str, start: int) -> None:
        tables = self._tables
        values = tables.objects.attribute(name, start)
        tables.attributes = grown(tables.attributes, row + 1, start + len(values), fill=NONE)
        tables.attributes[row, start : start + len(values)] = values

    def _fill(self, number: int, matcher: Matcher, start: int) -> None:
        """Fill one matcher's rows from a device on, which must be the first of a word."""
        tables = self._tables
        devices = tables.objects.devices
        verdicts = np.full(len(devices) - start, cel.YES, np.uint8)
        for expression in matcher.class_selectors + matcher.request_selectors:
            verdicts = np.where(verdicts == cel.YES, tables.objects.select(expression, start), verdicts)
        selected = verdicts == cel.YES
        sized = range(start, len(devices)) if matcher.request.capacity else self._shared
        self._fill_consumption(
            number, matcher.request, [row for row in sized if row >= start], selected, start
        )
        tainted = np.zeros(len(verdicts), bool)
        for row in self._tainted:
            if row >= start:
                tainted[row - start] = not _tolerates_all(matcher.request, devices[row])
        for name, flags in ("selected", selected), ("failing", verdicts == cel.FAILS), ("tainted", tainted):
            grid = grown(getattr(tables, name), number + 1, words_for(len(devices)))
            packed = np.packbits(flags, bitorder="little")
            grid[number].view(np.uint8)[start // 8 : start // 8 + len(packed)] = packed
            setattr(tables, name, grid)

    def _fill_consumption(
        self, number: int, request: ExactRequest, rows: list[int], selected: NDArray[np.bool_], start: int
    ) -> None:
        """Note what a request consumes of some devices, and unselect those that cannot serve it."""
        tables = self._tables
        kinds = [self.capacity_kind(tables.objects.devices[row]) for row in rows]
        tables.consumption = grown(tables.consumption, number + 1, len(self._kinds))
        serves = np.zeros(len(self._kinds), bool)
        for kind in set(kinds):
            if (amounts := consumed(request, self._device_of_kind[kind])) is not None:
                serves[kind] = True
                tables.consumption[number, kind] = tables.amounts.span(enumerate(amounts.values()))
        selected[np.array(rows, np.intp) - start] &= serves[np.array(kinds, np.intp)]


def _tolerates_all(request: ExactRequest, device: Device) -> bool:
    """Return whether no taint of a device keeps a request off it."""
    return all(
        any(_tolerates(toleration, taint) for toleration in request.tolerations or ())
        for taint in device.taints or ()
        if taint.effect in _BARRING_EFFECTS
    )


def _tolerates(toleration: DeviceToleration, taint: DeviceTaint) -> bool:
    return (
        (not toleration.effect or toleration.effect == taint.effect)
        and (not toleration.key or toleration.key == taint.key)
        and (toleration.operator == "Exists" or (toleration.value or "") == (taint.value or ""))
    )
