"""Pods and their parts."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Raw, field
from msgspec.structs import force_setattr

from vsched.objects.base import Model
from vsched.objects.fields import NULL
from vsched.objects.meta import Int32, Object, Time
from vsched.objects.node import Taint, decimal
from vsched.objects.quantity import ResourceList
from vsched.objects.storage import PersistentVolumeClaim, VolumeSource

PortNumber = Annotated[int, Meta(ge=0, le=65535)]
PreemptionPolicy = Literal["PreemptLowerPriority", "Never"]
FINISHED_PHASES = ("Succeeded", "Failed")
TAINT_EVICTION = "DeletionByTaintManager"  # the reason in the condition DisruptionTarget


class Resources(Model, frozen=True):
    """The requests and limits of a container, or of a whole pod."""

    requests: ResourceList | None = None
    limits: ResourceList | None = None


class ContainerPort(Model, frozen=True):
    """A port of a container. It bears on scheduling only if it takes a port of the node."""

    container_port: PortNumber | None = None
    host_port: PortNumber | None = None
    host_ip: str | None = field(default=None, name="hostIP")
    protocol: Literal["", "TCP", "UDP", "SCTP"] | None = None


class RestartRule(Model, frozen=True):
    """An entry of a container's `restartPolicyRules`."""

    action: str | None = None


class VolumeMount(Model, frozen=True):
    """A container's mount of a volume. It bears on scheduling only if it needs a feature of the node."""

    bind_mount_options: tuple[str, ...] | None = None


class Container(Model, frozen=True):
    """A container or an init container."""

    name: str | None = None
    image: str | None = None
    resources: Resources | None = None
    ports: tuple[ContainerPort, ...] | None = None
    restart_policy: str | None = None
    restart_policy_rules: tuple[RestartRule, ...] | None = None
    volume_mounts: tuple[VolumeMount, ...] | None = None


class Toleration(Model, frozen=True):
    """A pod's permission to run on nodes that have a matching taint."""

    key: str | None = None
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] | None = None
    value: str | None = None
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: int | None = None

    def __post_init__(self) -> None:
        if not self.key and self.operator != "Exists":
            raise ValueError("a toleration without a key needs operator Exists")
        if self.value and self.operator == "Exists":
            raise ValueError("operator Exists takes no value")

    def tolerates(self, taint: Taint) -> bool:
        """Return whether this toleration matches a taint.

        The kernels have the same rule, and a test holds the two equal. This one serves the controllers, which
        run before the kernels are loaded.
        """
        return (
            (not self.key or self.key == taint.key)
            and (not self.effect or self.effect == taint.effect)
            and self._accepts(taint.value or "")
        )

    def _accepts(self, value: str) -> bool:
        if self.operator not in ("Gt", "Lt"):
            return self.operator == "Exists" or (self.value or "") == value
        number, bound = decimal(value), decimal(self.value)
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound


class ClaimSource(Model, frozen=True):
    """The claim that a pod's volume refers to."""

    claim_name: str


class Present(Model, frozen=True):
    """An object of which only the presence matters."""


class EphemeralSource(Model, frozen=True):
    """A generic ephemeral volume: a claim that is made for the pod and deleted with it."""

    volume_claim_template: PersistentVolumeClaim | None = None


class ImageSource(Model, frozen=True):
    """An image that a pod mounts as a volume."""

    reference: str | None = None


class Volume(VolumeSource, frozen=True):
    """An entry of a pod's `spec.volumes`."""

    name: str | None = None
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: Present | None = None  # only a drain reads this
    image: ImageSource | None = None


class ResourceClaimSource(Model, frozen=True):
    """The ResourceClaim that a pod uses, or the template that one is made from."""

    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class PodResourceClaim(Model, frozen=True):
    """An entry of a pod's `spec.resourceClaims`. Decoding moves up what 1.30 kept under `source`."""

    name: str
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None
    source: ResourceClaimSource | None = None

    def __post_init__(self) -> None:
        if self.source is not None:
            for name in ResourceClaimSource.__struct_fields__:
                force_setattr(self, name, getattr(self.source, name))
            force_setattr(self, "source", None)
        if bool(self.resource_claim_name) == bool(self.resource_claim_template_name):
            raise ValueError("needs exactly one of resourceClaimName and resourceClaimTemplateName")


class SchedulingGate(Model, frozen=True):
    """Something that holds a pod back from the scheduler."""

    name: str | None = None


class SchedulingGroup(Model, frozen=True):
    """The PodGroup of Kubernetes' own that a pod belongs to."""

    pod_group_name: str | None = None


class PodSpec(Model, frozen=True):
    """A pod's `spec`.

    The raw fields are the same in many pods, so each distinct text is decoded only once, into `Rules`.
    """

    containers: tuple[Container, ...] | None = None
    init_containers: tuple[Container, ...] | None = None
    resources: Resources | None = None
    overhead: ResourceList | None = None
    host_network: bool | None = None
    volumes: tuple[Volume, ...] | None = None
    node_name: str | None = None
    scheduler_name: str | None = None
    priority: Int32 | None = None
    priority_class_name: str | None = None
    preemption_policy: PreemptionPolicy | None = None
    runtime_class_name: str | None = None
    scheduling_gates: tuple[SchedulingGate, ...] | None = None
    resource_claims: tuple[PodResourceClaim, ...] | None = None
    scheduling_group: SchedulingGroup | None = None
    workload_ref: Present | None = None
    active_deadline_seconds: int | None = None  # makes the pod Terminating, in a quota's sense
    host_users: bool | None = None
    # The raw fields, which stay JSON text. `rules.RAW_TYPES` says what they hold.
    node_selector: Raw = NULL
    tolerations: Raw = NULL
    affinity: Raw = NULL
    topology_spread_constraints: Raw = NULL


class Condition(Model, frozen=True):
    """An entry of the `status.conditions` of a pod or a Job."""

    type: str | None = None
    status: str | bool | None = None  # YAML reads an unquoted True as a boolean
    reason: str | None = None


class StatusResources(Model, frozen=True):
    """The requests that a running container has in effect."""

    requests: ResourceList | None = None


class ContainerStatus(Model, frozen=True):
    """What the kubelet reports of a container's resources, which differ from the spec during a resize."""

    name: str | None = None
    resources: StatusResources | None = None
    allocated_resources: ResourceList | None = None


class MadeClaim(Model, frozen=True):
    """The ResourceClaim that was made for a pod: for the named entry, or for its extended resources."""

    name: str | None = None
    resource_claim_name: str | None = None  # None if no claim is needed


class PodStatus(Model, frozen=True):
    """A pod's `status`."""

    phase: str | None = None
    start_time: Time | None = None
    nominated_node_name: str | None = None
    conditions: tuple[Condition, ...] | None = None
    container_statuses: tuple[ContainerStatus, ...] | None = None
    init_container_statuses: tuple[ContainerStatus, ...] | None = None
    # The same for the pod as a whole, from Kubernetes 1.36.
    resources: StatusResources | None = None
    allocated_resources: ResourceList | None = None
    resource_claim_statuses: tuple[MadeClaim, ...] | None = None
    extended_resource_claim_status: MadeClaim | None = None

    def condition(self, kind: str) -> Condition | None:
        """Return the condition of one type, such as Ready, if the pod has it."""
        for condition in self.conditions or ():
            if condition.type == kind:
                return condition
        return None


class Pod(Object, frozen=True):
    """A pod, placed or pending."""

    spec: PodSpec = PodSpec()
    status: PodStatus | None = None

    @property
    def finished(self) -> bool:
        """Return whether the pod has ended, and so holds nothing on its node."""
        return self.status is not None and self.status.phase in FINISHED_PHASES

    @property
    def is_stuck_terminating(self) -> bool:
        """Return whether a taint has evicted the pod from a node whose kubelet no longer reports it ready."""
        target = (
            self.status and self.metadata.deletion_timestamp and self.status.condition("DisruptionTarget")
        )
        return bool(target and target.reason == TAINT_EVICTION and not self.is_ready)

    @property
    def is_ready(self) -> bool:
        """Return whether the pod is ready. A hand-written one without conditions is taken to be."""
        if self.status is None or not self.status.conditions:
            return not self.metadata.resource_version
        ready = self.status.condition("Ready")
        return ready is not None and str(ready.status) == "True"


class EvictionInfo(NamedTuple):
    """What a drain needs to know of a pod, and scheduling does not."""

    kind: str | None  # the kind of the pod's controller, which for a mirror pod is Node
    controller: str | None  # the controller's name
    tolerations: bytes  # JSON as it was written, with the tolerationSeconds that packing drops
    runtime_class_name: str | None
    needs_admission: bool  # no API server has applied its defaults to the pod
