"""Nodes."""

from typing import Annotated, Literal

from msgspec import Meta

from vsched.objects.base import Model
from vsched.objects.meta import Object
from vsched.objects.quantity import ResourceList

HOSTNAME = "kubernetes.io/hostname"
ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
BETA_ZONE, BETA_REGION = "failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"


class Taint(Model, frozen=True):
    key: Annotated[str, Meta(min_length=1)]
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str | None = None

    def __str__(self) -> str:
        return f"{self.key}{'=' + self.value if self.value else ''}:{self.effect}"


class NodeSpec(Model, frozen=True):
    unschedulable: bool | None = None
    taints: tuple[Taint, ...] | None = None


class Image(Model, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: Annotated[int, Meta(ge=-(2**50), le=2**50)] | None = None


class NodeCondition(Model, frozen=True):
    type: str | None = None
    status: str | bool | None = None


class NodeInfo(Model, frozen=True):
    kubelet_version: str | None = None


class NodeStatus(Model, frozen=True):
    allocatable: ResourceList | None = None
    capacity: ResourceList | None = None
    images: tuple[Image, ...] | None = None
    conditions: tuple[NodeCondition, ...] | None = None
    node_info: NodeInfo | None = None


class Node(Object, frozen=True):
    spec: NodeSpec | None = None
    status: NodeStatus | None = None
