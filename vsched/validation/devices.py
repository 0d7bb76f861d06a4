"""Checks the four kinds of Dynamic Resource Allocation. The packer takes only objects that have passed."""

from collections.abc import Iterator

import msgspec

from vsched.cel import InvalidExpression, UnsupportedExpression
from vsched.cel.program import compiled
from vsched.features import Features
from vsched.objects.base import column
from vsched.objects.devices import DeviceClass, DeviceSelector, ResourceSlice, ResourceSliceSpec
from vsched.objects.findings import Findings
from vsched.objects.kinds import DEVICE_KINDS
from vsched.objects.meta import Object
from vsched.objects.resource_claims import ResourceClaim, ResourceClaimTemplate
from vsched.objects.store import Store
from vsched.validation.checks import Faults
from vsched.validation.claims import allocation_faults, claim_faults, exact_requests, selector_faults
from vsched.validation.slices import slice_faults

_CHUNK = 64  # so many slices stay in the processor's cache
_encode = msgspec.json.Encoder().encode


def faults(obj: Object) -> list[str]:
    """Return "PATH: PROBLEM" for each fault of a slice, class, claim or template. It compiles no selector."""
    return [*_spec_faults(obj), *_status_faults(obj)]


def check_devices(store: Store, findings: Findings, features: Features) -> None:
    """Report each invalid slice, class, claim and template of a store, and take it out.

    If there is any claim or template, this also compiles the selectors that no API server has accepted.
    """
    compiles = bool(store[ResourceClaim] or store[ResourceClaimTemplate])
    for kind in DEVICE_KINDS:
        objects = store[kind]
        if kind is ResourceSlice and _are_valid(column(objects.values(), "spec")):
            continue
        # The claims that were made from one template have equal specs.
        by_spec: dict[bytes, list[str]] = {}
        for key, obj in list(objects.items()):
            is_new = not obj.metadata.resource_version
            text = _encode((obj.spec, obj.api_version, is_new))
            if text not in by_spec:
                by_spec[text] = list(_spec_faults(obj))
                if compiles and is_new and not by_spec[text]:
                    by_spec[text] += _expression_faults(obj, features)
            if problems := [*by_spec[text], *_status_faults(obj)]:
                for problem in problems:
                    findings.error(f"{store.locate(kind, key)}: {problem}")
                del objects[key]


def _are_valid(specs: list[ResourceSliceSpec]) -> bool:
    return not any(any(slice_faults(specs[at : at + _CHUNK])) for at in range(0, len(specs), _CHUNK))


def _spec_faults(obj: Object) -> Faults:
    if isinstance(obj, ResourceSlice):
        yield from slice_faults([obj.spec])
    elif isinstance(obj, DeviceClass):
        yield from selector_faults(obj.spec.selectors, "spec")
    elif isinstance(obj, ResourceClaim | ResourceClaimTemplate):
        yield from claim_faults(obj.devices, obj.DEVICES_PATH, obj.api_version)


def _status_faults(obj: Object) -> Faults:
    if isinstance(obj, ResourceClaim) and obj.allocation:
        yield from allocation_faults(obj.allocation)


def _selectors(obj: Object) -> Iterator[tuple[str, tuple[DeviceSelector, ...] | None]]:
    """Yield each list of selectors in an object, after the path of what holds it."""
    if isinstance(obj, DeviceClass):
        yield "spec", obj.spec.selectors
    elif isinstance(obj, ResourceClaim | ResourceClaimTemplate):
        yield from ((path, each.selectors) for path, each in exact_requests(obj.devices, obj.DEVICES_PATH))


def _expression_faults(obj: Object, features: Features) -> Faults:
    for path, selectors in _selectors(obj):
        for index, selector in enumerate(selectors or ()):
            field = f"{path}.selectors[{index}].cel.expression"
            try:
                if compiled(selector.cel.expression).reads.sharing and not features.has_consumable_capacity:
                    yield f"{field}: Kubernetes {features.version} has device.allowMultipleAllocations off"
            except InvalidExpression as error:
                yield f"{field}: {error}"
            except UnsupportedExpression:
                pass  # the pods that use it will say so
