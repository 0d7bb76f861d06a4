"""The tables of Dynamic Resource Allocation, with the names and objects behind their numbers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vsched.cel import DeviceList
from vsched.columns.table import Table
from vsched.columns.tags import Names
from vsched.objects.resource_claims import ExactRequest
from vsched_kernels.columns import devices
from vsched_kernels.columns.tables import Amount


class Matcher(NamedTuple):
    """All that decides whether a device suits a request."""

    class_name: str
    class_selectors: tuple[str, ...]
    request: ExactRequest  # of which only the selectors, the tolerations and the capacity count

    @property
    def request_selectors(self) -> tuple[str, ...]:
        """The expressions of the request's own selectors."""
        return tuple(each.cel.expression for each in self.request.selectors or ())


class DeviceCatalog:
    """Holds `DeviceTables`, which says what each table and each grid has. It is part of a `Catalog`."""

    def __init__(self) -> None:
        self.devices = Table(devices.Device.dtype)
        self.slices = Table(devices.Slice.dtype)
        self.counters = Table(np.dtype(np.int64))
        self.amounts = Table(Amount.dtype)
        self.alternatives = Table(devices.Alternative.dtype)
        self.requests = Table(devices.Request.dtype)
        self.constraints = Table(devices.Constraint.dtype)
        self.specs = Table(devices.ClaimSpec.dtype)
        self.results = Table(devices.Result.dtype)
        self.claims = Table(devices.ResourceClaim.dtype)

        # A grid is replaced as it grows, and only when one of the tables grows too.
        self.selected: NDArray[Any] = np.zeros((0, 0), np.int64)
        self.failing: NDArray[Any] = np.zeros((0, 0), np.int64)
        self.tainted: NDArray[Any] = np.zeros((0, 0), np.int64)
        self.consumption: NDArray[Any] = np.zeros((0, 0), np.int64)
        self.attributes: NDArray[Any] = np.zeros((0, 0), np.int32)

        self.objects = DeviceList()  # by device: what its slice says of it
        self.names: list[tuple[str, str, str]] = []  # by device: its driver, its pool and its own name
        self.pools: Names[tuple[str, str]] = Names()  # their drivers and names
        self.matchers: list[Matcher] = []
        self.attribute_rows: dict[str, int] = {}  # of `attributes`, by DOMAIN/NAME, in their order
        self.class_selectors: dict[str, tuple[str, ...]] = {}  # the expressions of each DeviceClass
        self.claim_names: list[tuple[str, str]] = []  # by claim: its namespace and name
        self.class_by_resource: dict[str, str] = {}  # the class that stands behind each extended resource

    @property
    def row_count(self) -> int:
        """A number that rises whenever an engine has something new to take in."""
        return self.devices.count + self.slices.count + self.specs.count + self.claims.count

    def array(self, name: str) -> NDArray[Any]:
        """Return a table or a grid by its name in `DeviceTables`."""
        found: Table | NDArray[Any] = getattr(self, name)
        return found.array if isinstance(found, Table) else found
