"""Nodes, their taints and their well-known labels."""

import re
from typing import Annotated, Literal, Self, cast, get_args

from msgspec import Meta

from vsched.objects.base import Model
from vsched.objects.meta import Object
from vsched.objects.quantity import ResourceList

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
CONTROL_PLANE_LABELS = frozenset(("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"))
TOPOLOGY_LABELS = ZONE, REGION  # those that binding copies to the pod, from Kubernetes 1.35
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
# KEY[=VALUE][:EFFECT]. A taint needs the effect; a toleration in a table is written alike and may omit it.
TAINT_SYNTAX = re.compile(r"(?P<key>[\w./-]+)\s*(?:=\s*(?P<value>[\w./-]*))?(?::(?P<effect>\w+))?")
_DECIMAL = re.compile("0|-?[1-9][0-9]{0,18}")


def decimal(value: str | None) -> int | None:
    """Return a value as Gt and Lt tolerations read it: an int64 with no plus or leading zero, or None."""
    if value and _DECIMAL.fullmatch(value) and -(2**63) <= int(value) < 2**63:
        return int(value)
    return None


class Taint(Model, frozen=True):
    """A mark on a node that repels the pods that do not tolerate it."""

    key: Annotated[str, Meta(min_length=1)]
    effect: Effect
    value: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a taint as `kubectl taint` spells it, such as `gpu=yes:NoSchedule`, or raise ValueError."""
        parts = TAINT_SYNTAX.fullmatch(text)
        if parts is None or parts["effect"] is None:
            raise ValueError(f"{text[:60]!r} is not a taint; expected KEY[=VALUE]:EFFECT")
        effects = get_args(Effect)
        if parts["effect"] not in effects:
            raise ValueError(
                f"effect: {parts['effect'][:60]!r} is not one of {', '.join(effects)}; "
                "expected KEY[=VALUE]:EFFECT"
            )
        return cls(parts["key"], cast(Effect, parts["effect"]), parts["value"])

    def __str__(self) -> str:
        return f"{self.key}{'=' + self.value if self.value else ''}:{self.effect}"


# The taint that the node controller gives a cordoned node.
CORDON_TAINT = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class NodeSpec(Model, frozen=True):
    """A node's `spec`: whether it is cordoned, and its taints."""

    unschedulable: bool | None = None
    taints: tuple[Taint, ...] | None = None


class Image(Model, frozen=True):
    """A container image that a node already has."""

    names: tuple[str, ...] | None = None
    size_bytes: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None


class NodeCondition(Model, frozen=True):
    """An entry of a node's `status.conditions`, such as Ready."""

    type: str | None = None
    status: str | bool | None = None  # YAML reads an unquoted True as a boolean


class NodeInfo(Model, frozen=True):
    """A node's `status.nodeInfo`."""

    kubelet_version: str | None = None


class NodeStatus(Model, frozen=True):
    """What a node's kubelet reports."""

    allocatable: ResourceList | None = None
    capacity: ResourceList | None = None
    images: tuple[Image, ...] | None = None
    conditions: tuple[NodeCondition, ...] | None = None
    node_info: NodeInfo | None = None
    declared_features: tuple[str, ...] | None = None


class Node(Object, frozen=True):
    """A machine that pods can be placed on."""

    spec: NodeSpec | None = None
    status: NodeStatus | None = None
