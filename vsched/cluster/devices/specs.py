"""Packs what a claim asks for into a row of `DeviceTables.specs`."""

from typing import NamedTuple

import msgspec

from vsched import cel
from vsched.cluster.devices.extended import ExtendedRequest
from vsched.cluster.devices.matchers import MatcherPacker
from vsched.columns.catalog import Catalog
from vsched.objects.devices import DeviceClass
from vsched.objects.fields import FieldError
from vsched.objects.resource_claims import DeviceClaim, DeviceConstraint, DeviceRequest, ExactRequest
from vsched.objects.store import Reference, Store
from vsched_kernels.columns.devices import ALL, MOST_RESULTS
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.devices.statuses import LARGEST_SUBJECT

_to_json = msgspec.json.Encoder().encode


class PackedSpec(NamedTuple):
    """A claim's spec, packed."""

    row: int
    unsupported: str | None = None  # why no pod can have it allocated; the row then asks for nothing


class SpecPacker:
    """Packs each distinct spec once, with the DeviceClasses as they are then."""

    def __init__(self, catalog: Catalog, store: Store, matchers: MatcherPacker) -> None:
        self._catalog = catalog
        self._tables = catalog.devices
        self._store = store
        self._matchers = matchers
        self._packed: dict[bytes, PackedSpec] = {}  # by JSON

    def pack(self, claim: DeviceClaim, subject: Reference, path: str) -> PackedSpec:
        """Pack the `devices` at a path in some object. Raises ObjectError for an invalid expression."""
        key = _to_json((claim.requests, claim.constraints))
        if key not in self._packed:
            try:
                self._packed[key] = PackedSpec(self._pack(claim))
            except cel.UnsupportedExpression as error:
                self._packed[key] = self._unsupported(str(error))
            except cel.InvalidExpression:
                self._raise_for_expression(claim, subject, path)
                raise
        return self._packed[key]

    def pack_extended(self, requests: list[ExtendedRequest]) -> PackedSpec:
        """Pack the claim that the scheduler makes for a pod's extended resources."""
        if len(requests) > MOST_RESULTS:
            return self._unsupported(f"more than {MOST_RESULTS} of its containers ask for devices")
        rows = []
        for each in requests:
            request = DeviceRequest(each.name, each.class_name, count=each.devices)
            try:
                alternatives = self._pack_alternatives(request, ())
            except cel.UnsupportedExpression as error:
                return self._unsupported(str(error))
            except cel.InvalidExpression:
                self._raise_for_class(each.class_name)
                raise
            rows.append((alternatives, False, self._catalog.tags.resource(each.resource)))
        return PackedSpec(self._tables.specs.intern(self._tables.requests.span(rows), 0, NONE))

    def _unsupported(self, reason: str) -> PackedSpec:
        return PackedSpec(
            self._tables.specs.intern(0, 0, NONE), f"vsched cannot allocate its devices: {reason}"
        )

    def _pack(self, claim: DeviceClaim) -> int:
        tables = self._tables
        for request in claim.requests or ():
            for name, each in request.alternatives.items():
                if each.device_class_name not in tables.class_selectors:
                    missing = f"request {name}: device class {each.device_class_name} does not exist"
                    return tables.specs.intern(0, 0, self._catalog.texts(missing))
        constraints = claim.constraints or ()
        requests = [
            (self._pack_alternatives(each, constraints), bool(each.first_available), NONE)
            for each in claim.requests or ()
        ]
        attributes = [
            (
                self._matchers.attribute(each.match_attribute or each.distinct_attribute or ""),
                not each.match_attribute,
            )
            for each in constraints
        ]
        return tables.specs.intern(tables.requests.span(requests), tables.constraints.span(attributes), NONE)

    def _pack_alternatives(self, request: DeviceRequest, constraints: tuple[DeviceConstraint, ...]) -> int:
        """Return a request's span of alternatives."""
        rows = []
        for name, each in request.alternatives.items():
            class_name = each.device_class_name or ""
            covering = sum(
                1 << at
                for at, constraint in enumerate(constraints)
                if not constraint.requests
                or request.name in constraint.requests
                or name in constraint.requests
            )
            rows.append(
                (
                    self._catalog.texts(name),
                    self._matchers.matcher(class_name, self._tables.class_selectors[class_name], each),
                    ALL if each.allocation_mode == "All" else min(each.count or 1, LARGEST_SUBJECT),
                    bool(each.admin_access),
                    covering,
                )
            )
        return self._tables.alternatives.span(rows)

    def _raise_for_expression(self, claim: DeviceClaim, subject: Reference, path: str) -> None:
        """Raise an error that names the first invalid expression of a claim or of its classes."""
        for at, request in enumerate(claim.requests or ()):
            for position, each in enumerate(request.alternatives.values()):
                self._raise_for_class(each.device_class_name or "")
                inner = (
                    f".firstAvailable[{position}]"
                    if request.first_available
                    else ".exactly" * bool(request.exactly)
                )
                self._raise_for_selectors(each, subject, f"{path}.requests[{at}]{inner}")

    def _raise_for_class(self, name: str) -> None:
        selectors = self._store[DeviceClass]["", name].spec.selectors
        self._raise_for_selectors(ExactRequest(selectors=selectors), (DeviceClass, ("", name)), "spec")

    def _raise_for_selectors(self, request: ExactRequest, subject: Reference, path: str) -> None:
        for at, selector in enumerate(request.selectors or ()):
            try:
                self._tables.objects.select(selector.cel.expression)
            except cel.InvalidExpression as error:
                problem = FieldError(f"{path}.selectors[{at}].cel.expression", str(error))
                raise self._store.invalid(*subject, problem) from None
