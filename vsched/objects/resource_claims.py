"""ResourceClaims and their templates: the devices that pods ask for, and those that they were given."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from vsched.objects.base import Model
from vsched.objects.devices import DeviceConfig, DeviceSelector
from vsched.objects.meta import AnnotatedMeta, Object
from vsched.objects.quantity import ResourceList
from vsched.objects.selectors import NodeSelector

# The scheduler adds this with an allocation. The controller clears only the allocations that have it.
FINALIZER = "resource.kubernetes.io/delete-protection"
MOST_RESULTS = 32  # devices in one allocation


class DeviceToleration(Model, frozen=True):
    """A request's permission to use devices that have a matching taint."""

    key: str | None = None
    operator: Literal["", "Equal", "Exists"] | None = None
    value: str | None = None
    effect: str | None = None
    toleration_seconds: int | None = None


class CapacityRequirements(Model, frozen=True):
    """How much of its capacities each device must give."""

    requests: ResourceList | None = None


class ExactRequest(Model, frozen=True):
    """Some devices of one class: a request's `exactly`, or with a name an entry of its `firstAvailable`."""

    name: str | None = None
    device_class_name: str | None = None
    selectors: tuple[DeviceSelector, ...] | None = None
    allocation_mode: Literal["", "ExactCount", "All"] | None = None
    count: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None  # without All, none or 0 means 1
    admin_access: bool | None = None
    tolerations: tuple[DeviceToleration, ...] | None = None
    capacity: CapacityRequirements | None = None


class DeviceRequest(ExactRequest, frozen=True):
    """An entry of a claim's `requests`. In v1beta1 it has the fields of `exactly` itself."""

    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] | None = None

    @property
    def alternatives(self) -> dict[str, ExactRequest]:
        """The ways to meet the request, in order, by the name that their results get."""
        if self.first_available:
            return {f"{self.name}/{each.name}": each for each in self.first_available}
        return {self.name or "": self.exactly or self}


class DeviceConstraint(Model, frozen=True):
    """An attribute in which the devices of some requests, or of all, must be equal or must differ."""

    requests: tuple[str, ...] | None = None
    match_attribute: str | None = None
    distinct_attribute: str | None = None


class DeviceClaim(Model, frozen=True):
    """A claim's `spec.devices`."""

    requests: tuple[DeviceRequest, ...] | None = None
    constraints: tuple[DeviceConstraint, ...] | None = None
    config: tuple[DeviceConfig, ...] | None = None


class ResourceClaimSpec(Model, frozen=True):
    """A ResourceClaim's `spec`."""

    devices: DeviceClaim = DeviceClaim()


class DeviceResult(Model, frozen=True):
    """One device of an allocation."""

    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None
    share_id: str | None = field(default=None, name="shareID")  # only if other claims may use the device too
    consumed_capacity: ResourceList | None = None
    binding_conditions: tuple[str, ...] | None = None
    binding_failure_conditions: tuple[str, ...] | None = None


class AllocatedDevices(Model, frozen=True):
    """An allocation's `devices`."""

    results: tuple[DeviceResult, ...] | None = None


class Allocation(Model, frozen=True):
    """The devices that a claim has, and the nodes that reach them. Without a selector, all do."""

    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None


class Consumer(Model, frozen=True):
    """An entry of a claim's `reservedFor`."""

    api_group: str | None = None
    resource: str | None = None
    name: str | None = None
    uid: str | None = None


class ResourceClaimStatus(Model, frozen=True):
    """A ResourceClaim's `status`."""

    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] | None = None


class ClaimMeta(AnnotatedMeta, frozen=True):
    """A ResourceClaim's `metadata`."""

    finalizers: tuple[str, ...] | None = None


class ResourceClaim(Object, frozen=True):
    """A request for devices, which one pod or several may use."""

    DEVICES_PATH: ClassVar[str] = "spec.devices"

    metadata: ClaimMeta = ClaimMeta()
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus | None = None

    @property
    def devices(self) -> DeviceClaim:
        """What the claim asks for."""
        return self.spec.devices

    @property
    def allocation(self) -> Allocation | None:
        """The claim's devices, if it has been given any."""
        return self.status.allocation if self.status else None


class ResourceClaimTemplateSpec(Model, frozen=True):
    """A ResourceClaimTemplate's `spec`."""

    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(Object, frozen=True):
    """What the controller makes a claim from, for each pod that names it."""

    DEVICES_PATH: ClassVar[str] = "spec.spec.devices"

    spec: ResourceClaimTemplateSpec = ResourceClaimTemplateSpec()

    @property
    def devices(self) -> DeviceClaim:
        """What each of its claims asks for."""
        return self.spec.spec.devices


class TemplateName(Model, frozen=True):
    """The name that a ComputeDomain's template is to have."""

    name: str


class Channel(Model, frozen=True):
    """A ComputeDomain's `spec.channel`."""

    resource_claim_template: TemplateName


class ComputeDomainSpec(Model, frozen=True):
    """A ComputeDomain's `spec`."""

    channel: Channel | None = None


class ComputeDomain(Object, frozen=True):
    """NVIDIA's set of nodes that share GPU memory. Its pods each claim a channel, through a template."""

    spec: ComputeDomainSpec = ComputeDomainSpec()
