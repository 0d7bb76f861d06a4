"""What the API server would refuse in a ResourceSlice. Each check yields "PATH: PROBLEM" for each fault."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import add, attrgetter

import msgspec
from msgspec.structs import astuple

from vsched.objects.base import column
from vsched.objects.devices import Attribute, Capacity, Counter, Device, ResourceSliceSpec
from vsched.objects.quantity import millis
from vsched.objects.selectors import NodeSelector
from vsched.objects.semver import parse_semver
from vsched.validation.checks import Faults, at_most, bad_quantity, one_of, repeated, under
from vsched.validation.names import DNS_LABEL, NAME

_MOST_DEVICES = 128
_MOST_VALUES = 32  # attributes and capacities of one device
_LONGEST_DOMAIN = 63
_IDENTIFIER = re.compile("[A-Za-z_][A-Za-z0-9_]{0,31}")
_TAINT_EFFECTS = "None", "NoSchedule", "NoExecute"
_place = attrgetter("node_name", "node_selector", "all_nodes")


def slice_faults(specs: Sequence[ResourceSliceSpec]) -> Faults:
    """Check the specs of slices. A part that many share is checked once, and its path names no slice."""
    for driver in set(column(specs, "driver")):
        yield from under("spec.driver", bad_domain(driver))
    pools = "/".join(column(column(specs, "pool"), "name"))
    if not NAME.allows(pools.split("/")):
        yield f"spec.pool.name: {NAME.text}, or several such with '/' between them"
    for spec in specs:
        yield from _spec_faults(spec)
    devices = list(chain.from_iterable(filter(None, column(specs, "devices"))))
    if any(_device_faults(devices)):
        for spec in specs:
            for index, device in enumerate(spec.devices or ()):
                yield from (f"spec.devices[{index}]{fault}" for fault in _device_faults([device]))


def bad_domain(domain: str) -> str | None:
    """Return what is wrong with a driver's name or an attribute's domain, if anything."""
    if len(domain) <= _LONGEST_DOMAIN and NAME.allows([domain.lower()]):
        return None
    return f"{domain[:80]!r} is not a domain of up to {_LONGEST_DOMAIN} characters, such as gpu.example.com"


def bad_qualified_name(name: str) -> str | None:
    """Return what is wrong with the name of an attribute or a capacity, if anything."""
    domain, slash, identifier = name.rpartition("/")
    if not _IDENTIFIER.fullmatch(identifier):
        return "a name is an optional domain and '/', and up to 32 letters, digits and '_', no digit first"
    return bad_domain(domain) if slash else None


def _spec_faults(spec: ResourceSliceSpec) -> Faults:
    """Check all of one slice that is not in a single device."""
    devices = spec.devices or ()
    if sum(map(bool, (*_place(spec), spec.per_device_node_selection))) != 1:
        yield "spec: needs exactly one of nodeName, nodeSelector, allNodes and perDeviceNodeSelection"
    if spec.node_selector:
        yield from under("spec.nodeSelector", _bad_selector(spec.node_selector))
    if len(devices) > _MOST_DEVICES or len({device.name for device in devices}) < len(devices):
        yield from at_most(_MOST_DEVICES, devices, "spec.devices")
        yield from repeated(column(devices, "name"), "spec.devices")
    if spec.per_device_node_selection or any(map(any, map(_place, devices))):
        for index, device in enumerate(devices):
            if sum(map(bool, _place(device))) != bool(spec.per_device_node_selection):
                yield (
                    f"spec.devices[{index}]: needs exactly one of nodeName, nodeSelector and allNodes "
                    "if the slice has perDeviceNodeSelection, and otherwise none"
                )
    if spec.shared_counters:
        yield from repeated(column(spec.shared_counters, "name"), "spec.sharedCounters")
        for index, counter_set in enumerate(spec.shared_counters):
            yield from _counter_faults(counter_set.counters, f"spec.sharedCounters[{index}]")


def _device_faults(devices: Sequence[Device]) -> Faults:
    """Check devices in bulk, and each distinct value once. A path is that below a device."""
    if not DNS_LABEL.allows(set(column(devices, "name"))):
        yield f".name: {DNS_LABEL.text}"
    attributes = [each or {} for each in column(devices, "attributes")]
    capacities = [each or {} for each in column(devices, "capacity")]
    if max(map(add, map(len, attributes), map(len, capacities)), default=0) > _MOST_VALUES:
        yield f": has more than {_MOST_VALUES} attributes and capacities"
    for field, maps in (("attributes", attributes), ("capacity", capacities)):
        for name in sorted(set[str]().union(*maps)):
            yield from under(f".{field}.{name}", bad_qualified_name(name))
        values = list(chain.from_iterable(map(dict.values, maps)))
        for value in _doubtful(values) if field == "attributes" else set(values):
            if fault := _bad_attribute(value) if isinstance(value, Attribute) else _bad_capacity(value):
                yield next(f".{field}.{name}{fault}" for each in maps for name in each if each[name] == value)
    for selector in filter(None, column(devices, "node_selector")):
        yield from under(".nodeSelector", _bad_selector(selector))
    for taints in set(filter(None, column(devices, "taints"))):
        for index, taint in enumerate(taints):
            yield from one_of(_TAINT_EFFECTS, taint.effect, f".taints[{index}].effect")
    for consumptions in filter(None, column(devices, "consumes_counters")):
        for index, consumption in enumerate(consumptions):
            yield from _counter_faults(consumption.counters, f".consumesCounters[{index}]")


def _doubtful(attributes: list[Attribute]) -> Iterable[Attribute]:
    """Return the distinct attributes that may be invalid. Searching JSON is quicker than hashing."""
    text = msgspec.json.encode(attributes)
    if b"{}" in text or b',"' in text:  # one may have no field, or several
        return set(attributes)
    return (Attribute(version=each) for each in set(map(attrgetter("version"), attributes)) - {None})


def _bad_attribute(attribute: Attribute) -> str | None:
    values = astuple(attribute)
    if values.count(None) != len(values) - 1:
        return ": needs exactly one of int, bool, string and version"
    if attribute.version is not None:
        try:
            parse_semver(attribute.version)
        except ValueError:
            return f".version: {attribute.version!r} is not a semantic version, such as 8.0.0"
    return None


def _bad_capacity(capacity: Capacity) -> str | None:
    quantities = {".value": capacity.value}
    if policy := capacity.request_policy:
        quantities |= {
            f".requestPolicy.validValues[{at}]": each for at, each in enumerate(policy.valid_values or ())
        }
        if policy.default is not None:
            quantities[".requestPolicy.default"] = policy.default
        for name in ("min", "max", "step"):
            if (bound := getattr(policy.valid_range, name, None)) is not None:
                quantities[f".requestPolicy.validRange.{name}"] = bound
    for path, quantity in quantities.items():
        if problem := bad_quantity(quantity):
            return f"{path}: {problem}"
    if policy and (limits := policy.valid_range):
        if limits.min is None:
            return ".requestPolicy.validRange.min: missing"
        if limits.step is not None and not millis(limits.step):
            return ".requestPolicy.validRange.step: is 0"
    return None


def _bad_selector(selector: NodeSelector) -> str | None:
    return None if len(selector.node_selector_terms or ()) == 1 else "needs exactly one of nodeSelectorTerms"


def _counter_faults(counters: dict[str, Counter] | None, path: str) -> Faults:
    for name, counter in (counters or {}).items():
        if problem := bad_quantity(counter.value):
            yield f"{path}.counters.{name}.value: {problem}"
