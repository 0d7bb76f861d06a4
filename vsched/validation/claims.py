"""What the API server would refuse in a claim or a DeviceClass. Each check yields "PATH: PROBLEM"."""

from collections.abc import Iterator

from vsched.objects.base import column
from vsched.objects.devices import LONGEST_EXPRESSION, DeviceSelector
from vsched.objects.quantity import ResourceList
from vsched.objects.resource_claims import (
    MOST_RESULTS,
    Allocation,
    DeviceClaim,
    DeviceConstraint,
    DeviceRequest,
    ExactRequest,
)
from vsched.validation.checks import Faults, at_most, bad_quantity, repeated, under
from vsched.validation.names import DNS_LABEL, NAME
from vsched.validation.slices import bad_qualified_name

_MOST_ITEMS = 32  # of requests, constraints or selectors
_MOST_ALTERNATIVES = 8
_WRAPPED_VERSIONS = "resource.k8s.io/v1", "resource.k8s.io/v1beta2"  # those whose requests have `exactly`


def claim_faults(claim: DeviceClaim, path: str, api_version: str | None) -> Faults:
    """Check the `spec.devices` of a claim, or that of a template's claims."""
    requests = claim.requests or ()
    yield from at_most(_MOST_ITEMS, requests, f"{path}.requests")
    yield from repeated(column(requests, "name"), f"{path}.requests")
    for index, request in enumerate(requests):
        yield from _request_faults(request, f"{path}.requests[{index}]", api_version)
    for own_path, exact in exact_requests(claim, path):
        yield from _exact_faults(exact, own_path)
    names = {name for request in requests for name in (request.name, *request.alternatives)}
    yield from at_most(_MOST_ITEMS, claim.constraints, f"{path}.constraints")
    for index, constraint in enumerate(claim.constraints or ()):
        yield from _constraint_faults(constraint, f"{path}.constraints[{index}]")
    for field in ("constraints", "config"):
        for index, named in enumerate(column(getattr(claim, field) or (), "requests")):
            for name in sorted(set(named or ()) - names):
                yield f"{path}.{field}[{index}].requests: the claim has no request {name!r:.80}"


def exact_requests(claim: DeviceClaim, path: str) -> Iterator[tuple[str, ExactRequest]]:
    """Yield the path and the content of each way to meet each request."""
    for index, request in enumerate(claim.requests or ()):
        own = f"{path}.requests[{index}]"
        if request.first_available:
            yield from (
                (f"{own}.firstAvailable[{at}]", each) for at, each in enumerate(request.first_available)
            )
        else:
            yield (f"{own}.exactly", request.exactly) if request.exactly else (own, request)


def selector_faults(selectors: tuple[DeviceSelector, ...] | None, path: str) -> Faults:
    """Check the selectors of a class or a request, without compiling them."""
    yield from at_most(_MOST_ITEMS, selectors, f"{path}.selectors")
    for index, selector in enumerate(selectors or ()):
        if len(selector.cel.expression.encode()) > LONGEST_EXPRESSION:
            yield f"{path}.selectors[{index}].cel.expression: is longer than {LONGEST_EXPRESSION:,} bytes"


def allocation_faults(allocation: Allocation) -> Faults:
    """Check a claim's `status.allocation`."""
    path, results = "status.allocation.devices.results", allocation.devices.results or ()
    yield from at_most(MOST_RESULTS, results, path)
    for index, result in enumerate(results):
        if result.consumed_capacity:
            yield from _amount_faults(result.consumed_capacity, f"{path}[{index}].consumedCapacity")


def _request_faults(request: DeviceRequest, path: str, api_version: str | None) -> Faults:
    """Check a request's name and form."""
    yield from _name_faults(request.name, path)
    alternatives = request.first_available or ()
    is_flat = any(getattr(request, field) for field in ExactRequest.__struct_fields__ if field != "name")
    if bool(request.exactly) + bool(alternatives) + is_flat > 1:
        yield f"{path}: has more than one of exactly, firstAvailable and fields that belong in those"
    elif api_version in _WRAPPED_VERSIONS and not request.exactly and not alternatives:
        yield f"{path}: needs exactly or firstAvailable, in {api_version}"
    elif api_version and api_version not in _WRAPPED_VERSIONS and request.exactly:
        yield f"{path}.exactly: in {api_version}, its fields belong in the request itself"
    yield from at_most(_MOST_ALTERNATIVES, alternatives, f"{path}.firstAvailable")
    yield from repeated(column(alternatives, "name"), f"{path}.firstAvailable")
    for index, alternative in enumerate(alternatives):
        yield from _name_faults(alternative.name, f"{path}.firstAvailable[{index}]")
        if alternative.admin_access:
            yield f"{path}.firstAvailable[{index}].adminAccess: an alternative cannot have it"


def _name_faults(name: str | None, path: str) -> Faults:
    if not name or not DNS_LABEL.allows([name]):
        yield f"{path}.name: {DNS_LABEL.text if name else 'missing'}"


def _exact_faults(request: ExactRequest, path: str) -> Faults:
    if not request.device_class_name or not NAME.allows([request.device_class_name]):
        yield f"{path}.deviceClassName: {NAME.text if request.device_class_name else 'missing'}"
    if request.count and request.allocation_mode == "All":
        yield f"{path}.count: allocationMode All takes no count"
    yield from selector_faults(request.selectors, path)
    for index, toleration in enumerate(request.tolerations or ()):
        if toleration.value and toleration.operator == "Exists":
            yield f"{path}.tolerations[{index}]: operator Exists takes no value"
    if request.capacity and request.capacity.requests:
        yield from _amount_faults(request.capacity.requests, f"{path}.capacity.requests")


def _constraint_faults(constraint: DeviceConstraint, path: str) -> Faults:
    name = constraint.match_attribute or constraint.distinct_attribute
    if not name or (constraint.match_attribute and constraint.distinct_attribute):
        yield f"{path}: needs exactly one of matchAttribute and distinctAttribute"
    else:
        field = "matchAttribute" if constraint.match_attribute else "distinctAttribute"
        problem = (
            bad_qualified_name(name) if "/" in name else f"needs a domain, as in gpu.example.com/{name:.32}"
        )
        yield from under(f"{path}.{field}", problem)


def _amount_faults(amounts: ResourceList, path: str) -> Faults:
    for name, quantity in amounts.items():
        yield from under(f"{path}.{name}", bad_quantity(quantity))
