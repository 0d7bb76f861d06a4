"""All devices of a cluster, and the verdicts of an expression on them: one evaluation for each kind."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import count, repeat
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from vsched.cel.errors import UnsupportedExpression, unsupported_list
from vsched.cel.program import compiled
from vsched.cel.reads import OWN_DOMAIN, Path, Reads
from vsched.objects.devices import Attribute, Device

NO, YES, FAILS = range(3)

_MOST_COST = 10**9  # of all the evaluations of one call
_DRIVER, _SHARING = ("driver",), ("sharing",)

Codes = NDArray[np.int32]


class _Column:
    """One value of every device. Its code is the index of the first device that has an equal value."""

    def __init__(self) -> None:
        self.code_of: dict[Hashable, int] = {None: -1}
        self.codes: Codes = np.empty(0, np.int32)
        self._strings_merged = self.codes

    def extend(self, values: Iterable[Hashable]) -> None:
        """Add the values of the next devices."""
        codes = map(self.code_of.setdefault, values, count(len(self.codes)))
        self.codes = np.concatenate([self.codes, np.fromiter(codes, np.int32)])

    def apart_from(self, texts: set[str]) -> Codes:
        """Return the codes, with a single one for all the strings that are not among `texts`."""
        if len(self._strings_merged) < len(self.codes):
            strings = [code for value, code in self.code_of.items() if getattr(value, "string", None)]
            self._strings_merged = np.where(np.isin(self.codes, strings), np.int32(-2), self.codes)
        kept = [self.code_of.get(Attribute(string=text), -1) for text in texts]
        return np.where(np.isin(self.codes, kept), self.codes, self._strings_merged)


class DeviceList:
    """Devices with their drivers. It is plain data, which can be copied and pickled."""

    def __init__(self) -> None:
        self.drivers: list[str] = []
        self.devices: list[Device] = []
        self._columns: dict[Path, _Column] = {}

    def extend(self, driver: str, devices: Sequence[Device]) -> None:
        """Add the devices of one slice."""
        self.drivers += [driver] * len(devices)
        self.devices += devices

    def select(self, expression: str, start: int = 0) -> NDArray[np.uint8]:
        """Return NO, YES or FAILS for each device from `start` on.

        Raises InvalidExpression or UnsupportedExpression, even if there is no device.
        """
        program = compiled(expression)
        kinds, examples = _kinds([codes[start:] for codes in self._distinctions(program.reads)])
        if program.cost * len(examples) > _MOST_COST:
            raise UnsupportedExpression(f"it could take too long to evaluate for {len(examples):,} devices")
        results = [program.evaluate(self.drivers[at], self.devices[at]) for at in (examples + start).tolist()]
        return np.array([FAILS if isinstance(each, str) else each for each in results], np.uint8)[kinds]

    def error(self, expression: str, index: int) -> str:
        """Return upstream's text after "CEL runtime error: ", for a device on which an expression FAILS."""
        return str(compiled(expression).evaluate(self.drivers[index], self.devices[index]))

    def attribute(self, name: str, start: int = 0) -> Codes:
        """Return a code for the attribute DOMAIN/NAME of each device from `start` on, or -1 if it has none.

        Two codes, also of different calls, are equal exactly if the types and the values are. Raises
        UnsupportedExpression if any is a list.
        """
        domain, _, bare_name = name.partition("/")
        column = self._column(("attributes", domain, bare_name))
        if any(isinstance(value, Attribute) and value.is_list for value in column.code_of):
            raise unsupported_list(name)
        return column.codes[start:].copy()

    def _distinctions(self, reads: Reads) -> Iterator[Codes]:
        """Yield codes for each thing by which an expression can tell devices apart."""
        yield self._column(_DRIVER).codes
        if reads.sharing:
            yield self._column(_SHARING).codes
        for field in reads.whole_fields:
            yield self._column((field,)).codes
        for path, texts in reads.values.items():
            yield self._column(path).codes if texts is None else self._column(path).apart_from(texts)

    def _column(self, path: Path) -> _Column:
        """Return a column, brought up to date with the devices that were added since its last use."""
        column = self._columns.setdefault(path, _Column())
        if len(column.codes) < len(self.devices):
            column.extend(self._values(path, len(column.codes)))
        return column

    def _values(self, path: Path, start: int) -> Iterable[Hashable]:
        """Return one value of each device from `start` on. The loops over a single value run in C."""
        drivers, devices = self.drivers[start:], self.devices[start:]
        if path == _DRIVER:
            return drivers
        if path == _SHARING:
            return map(attrgetter("allow_multiple_allocations"), devices)
        maps = [each or {} for each in map(attrgetter(path[0]), devices)]
        if len(path) == 1:
            return map(frozenset, map(dict.items, maps))
        _, domain, name = path
        if domain == OWN_DOMAIN:
            full_names: Iterable[str] = map(str.__add__, drivers, repeat(f"/{name}"))
            bare_names: Iterable[str | None] = repeat(name)
        else:
            full_names, bare_names = repeat(f"{domain}/{name}"), map({domain: name}.get, drivers)
        return map(dict.get, maps, full_names, map(dict.get, maps, bare_names))


def _kinds(columns: list[Codes]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Number the distinct rows of some columns. Return each row's number, and one row for each number."""
    size = len(columns[0])
    kinds, examples = np.zeros(size, np.intp), np.zeros(min(size, 1), np.intp)
    for codes in columns:
        if (codes != codes[examples][kinds]).any():
            pairs = (codes.astype(np.intp) + 2) * len(examples) + kinds
            distinct = np.unique(pairs)
            kinds, examples = np.searchsorted(distinct, pairs), np.empty(len(distinct), np.intp)
            examples[kinds] = np.arange(size)
    return kinds, examples
