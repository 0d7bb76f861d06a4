"""DeviceClasses and ResourceSlices: the devices that Dynamic Resource Allocation hands out."""

import builtins
from typing import Annotated

from msgspec import Meta, Raw
from msgspec.structs import force_setattr, replace

from vsched.objects.base import Model
from vsched.objects.meta import Object
from vsched.objects.pod import Present
from vsched.objects.quantity import Quantity
from vsched.objects.selectors import NodeSelector

# Every DeviceClass stands behind the extended resource that has this prefix and its name.
IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"
LONGEST_EXPRESSION = 10 * 1024  # bytes

ShortText = Annotated[str, Meta(max_length=64)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class CelSelector(Model, frozen=True):
    """An expression in CEL about one device."""

    expression: str


class DeviceSelector(Model, frozen=True):
    """An entry of the `selectors` of a class or a request."""

    cel: CelSelector


class OpaqueConfig(Model, frozen=True):
    """Settings that only their driver reads."""

    driver: str
    parameters: Raw


class DeviceConfig(Model, frozen=True):
    """An entry of the `config` of a class or a claim. Only a claim's can name requests."""

    opaque: OpaqueConfig | None = None
    requests: tuple[str, ...] | None = None


class DeviceClassSpec(Model, frozen=True):
    """A DeviceClass's `spec`."""

    extended_resource_name: str | None = None
    selectors: tuple[DeviceSelector, ...] | None = None
    config: tuple[DeviceConfig, ...] | None = None


class DeviceClass(Object, frozen=True):
    """A sort of device that Dynamic Resource Allocation hands out."""

    spec: DeviceClassSpec = DeviceClassSpec()


class Attribute(Model, frozen=True):
    """The value of a device's attribute, in exactly one of the fields."""

    int: Int64 | None = None
    bool: builtins.bool | None = None
    string: ShortText | None = None
    version: ShortText | None = None
    # Kubernetes 1.36 has these behind a gate. They are read only to say that they are not modelled.
    ints: tuple[builtins.int, ...] | None = None
    bools: tuple[builtins.bool, ...] | None = None
    strings: tuple[str, ...] | None = None
    versions: tuple[str, ...] | None = None

    @property
    def is_list(self) -> builtins.bool:
        """Whether the value is a list."""
        return bool(self.ints or self.bools or self.strings or self.versions)


class ValidRange(Model, frozen=True):
    """The amounts of a capacity that one request may consume."""

    min: Quantity | None = None
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Model, frozen=True):
    """How a request for some of a capacity is rounded up."""

    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] | None = None
    valid_range: ValidRange | None = None


class Capacity(Model, frozen=True):
    """How much a device has of something."""

    value: Quantity
    request_policy: RequestPolicy | None = None


class Counter(Model, frozen=True):
    """An amount that the partitions of one device share, or that one of them consumes."""

    value: Quantity


class CounterSet(Model, frozen=True):
    """An entry of a slice's `sharedCounters`."""

    name: str
    counters: dict[str, Counter] | None = None


class CounterConsumption(Model, frozen=True):
    """An entry of a device's `consumesCounters`."""

    counter_set: str
    counters: dict[str, Counter] | None = None


class DeviceTaint(Model, frozen=True):
    """A taint of a device. NoSchedule and NoExecute keep requests away, and any other effect does not."""

    key: str
    effect: str
    value: str | None = None


class BasicDevice(Model, frozen=True):
    """All of a device but its name."""

    attributes: dict[str, Attribute] | None = None
    capacity: dict[str, Capacity] | None = None
    consumes_counters: tuple[CounterConsumption, ...] | None = None
    taints: tuple[DeviceTaint, ...] | None = None
    allow_multiple_allocations: bool | None = None
    binds_to_node: bool | None = None
    binding_conditions: tuple[str, ...] | None = None
    binding_failure_conditions: tuple[str, ...] | None = None
    # One of these three says which nodes reach the device, if its slice has `perDeviceNodeSelection`.
    node_name: str | None = None
    node_selector: NodeSelector | None = None
    all_nodes: bool | None = None
    node_allocatable_resource_mappings: dict[str, Present] | None = None  # behind a gate, and not modelled


class Device(BasicDevice, frozen=True, kw_only=True):
    """An entry of a slice's `devices`. What v1beta1 keeps under `basic` is moved up as it is decoded."""

    name: str
    basic: BasicDevice | None = None

    def __post_init__(self) -> None:
        if self.basic is not None:
            for field in BasicDevice.__struct_fields__:
                force_setattr(self, field, getattr(self.basic, field))
            force_setattr(self, "basic", None)


class ResourcePool(Model, frozen=True):
    """The pool that a slice is part of. It is complete when its newest generation has all its slices."""

    name: str
    resource_slice_count: Annotated[int, Meta(ge=1, le=2**63 - 1)]
    generation: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0


class ResourceSliceSpec(Model, frozen=True):
    """A ResourceSlice's `spec`."""

    driver: str
    pool: ResourcePool
    devices: tuple[Device, ...] | None = None
    shared_counters: tuple[CounterSet, ...] | None = None
    # One of these four says which nodes reach the devices.
    node_name: str | None = None
    node_selector: NodeSelector | None = None
    all_nodes: bool | None = None
    per_device_node_selection: bool | None = None


class ResourceSlice(Object, frozen=True, kw_only=True):
    """Some devices that a driver has published."""

    spec: ResourceSliceSpec


class TaintedDevices(Model, frozen=True):
    """A DeviceTaintRule's `deviceSelector`. A field that is left out matches any."""

    driver: str | None = None
    pool: str | None = None
    device: str | None = None


class DeviceTaintRuleSpec(Model, frozen=True):
    """A DeviceTaintRule's `spec`."""

    taint: DeviceTaint
    device_selector: TaintedDevices | None = None


class DeviceTaintRule(Object, frozen=True, kw_only=True):
    """A taint that an administrator puts on devices, as if their driver had."""

    spec: DeviceTaintRuleSpec

    def covers_pool(self, driver: str, pool: str) -> bool:
        """Return whether the rule can be for devices of a pool."""
        selector = self.spec.device_selector or TaintedDevices()
        return selector.driver in (None, driver) and selector.pool in (None, pool)

    def applied_to(self, device: Device) -> Device:
        """Return a device of such a pool, with the taint if the rule is for it."""
        if self.spec.device_selector and self.spec.device_selector.device not in (None, device.name):
            return device
        return replace(device, taints=(*(device.taints or ()), self.spec.taint))
