"""Reads a plan, which is the JSON or YAML output of `vsched schedule`."""

from typing import Literal

import msgspec

from vsched.engine.batch import Status
from vsched.errors import InputError
from vsched.io.sources import read_sources
from vsched.objects.fields import field_error
from vsched.objects.store import Key


class PlannedVolume(msgspec.Struct):
    """The volume that a plan chose for a claim in its pod's namespace."""

    claim: str
    volume: str | None = None  # None if one is to be provisioned


class PlannedDevice(msgspec.Struct):
    """A device that a plan chose for a request of a pod's claim."""

    claim: str  # the pod's own name for it
    request: str
    driver: str
    pool: str
    device: str


class PlannedPod(msgspec.Struct):
    """What a plan decided for one pod."""

    namespace: str
    name: str
    status: str
    uid: str | None = None  # None if the plan's input had none; then any pod of the name will do
    node: str | None = None
    step: int | None = None  # its place in the order in which the pods were placed
    victims: list[str] = []  # each as namespace/name
    victim_uids: list[str | None] = msgspec.field(default_factory=list, name="victimUIDs")
    volumes: list[PlannedVolume] = []
    devices: list[PlannedDevice] = []

    @property
    def key(self) -> Key:
        """The pod's namespace and name."""
        return self.namespace, self.name


class _Plan(msgspec.Struct, rename="camel"):
    """The fields of a plan that applying it needs."""

    format_version: Literal[1]
    pods: list[PlannedPod]


def read_plan(path: str) -> list[PlannedPod]:
    """Return the pods that a plan places, in the order in which it placed them. Raise InputError if bad."""
    sources = list(read_sources(path))
    not_a_plan = f"{path}: not a plan from `vsched schedule -o json` or `-o yaml`"
    if len(sources) != 1:
        raise InputError(not_a_plan)
    try:
        plan = msgspec.json.decode(sources[0].data, type=_Plan)
    except msgspec.ValidationError as error:
        raise InputError(f"{not_a_plan}: {field_error(error)}") from None
    except (msgspec.DecodeError, RecursionError):
        raise InputError(not_a_plan) from None
    for pod in plan.pods:
        if pod.status not in Status.__members__:
            raise InputError(
                f"{path}: {pod.namespace}/{pod.name} has the status {pod.status!r}, which is not one of "
                f"{', '.join(Status.__members__)}"
            )
    placed = [pod for pod in plan.pods if pod.status == Status.Scheduled.name]
    seen = set()
    for pod in placed:
        if not pod.node or len(pod.victims) != len(pod.victim_uids) or pod.key in seen:
            raise InputError(
                f"{path}: {pod.namespace}/{pod.name} needs one row, a node and each victim's UID"
            )
        seen.add(pod.key)
    return sorted(placed, key=lambda pod: pod.step or 0)
