"""The kinds that scheduling reads: where the API server keeps them, and how they are decoded."""

from typing import Any, NamedTuple

import msgspec
from msgspec.structs import force_setattr

from vsched.controlplane.jobs import groups
from vsched.live.api.claims import WatchedClaim
from vsched.objects import owners
from vsched.objects.base import Model
from vsched.objects.devices import DeviceClass
from vsched.objects.fields import NULL, amounts
from vsched.objects.gangs import GroupProgress, NativePodGroup, PodGroup
from vsched.objects.kinds import KINDS, Use, url_path
from vsched.objects.meta import Object, ObjectMeta, Time
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.resource_claims import ResourceClaim
from vsched.objects.store import Key, Reference

# The fields of a pod's spec that stay undecoded until they are packed.
RAW_FIELDS = [field.name for field in msgspec.structs.fields(PodSpec) if field.type is msgspec.Raw]


class Resource(NamedTuple):
    """A kind as one API group serves it."""

    kind: type[Object]
    api_version: str
    plural: str
    succeeded: bool = False  # it is the pods that have succeeded, in place of those that have not ended

    def path(self, key: Key = ("", "")) -> str:
        """Return the URL path of one object or, by default, of all."""
        return url_path(self.api_version, self.plural, *key)

    @property
    def query(self) -> dict[str, str]:
        """The parameters of a list or a watch."""
        phases = (
            "status.phase=Succeeded" if self.succeeded else "status.phase!=Succeeded,status.phase!=Failed"
        )
        return {"fieldSelector": phases} if self.kind is Pod else {}


def _resources(use: Use) -> tuple[Resource, ...]:
    """Return a resource for each API group of each kind that is used in this way."""
    return tuple(
        Resource(kind.type, api_version, kind.plural)
        for kind in KINDS.values()
        if kind.use is use
        for api_version in kind.api_versions
    )


WATCHED = _resources(Use.WATCHED)
# A cluster need not serve these.
IF_SERVED = _resources(Use.CUSTOM)
POD_GROUPS = tuple(each for each in IF_SERVED if each.kind is PodGroup)
NATIVE_POD_GROUPS = tuple(each for each in IF_SERVED if each.kind is NativePodGroup)
# These matter only for what-if questions about a snapshot.
OPTIONAL = _resources(Use.SNAPSHOT)
OPTIONAL_IF_SERVED = _resources(Use.CUSTOM_SNAPSHOT)

_BY_PLURAL = {each.plural: each for each in WATCHED + IF_SERVED}
DEVICE_KINDS = tuple(_BY_PLURAL[each] for each in ("deviceclasses", "resourceslices", "resourceclaims"))
DEVICE_TAINT_RULES = _BY_PLURAL["devicetaintrules"]
RESOURCE_CLAIMS = _BY_PLURAL["resourceclaims"]
PODS = _BY_PLURAL["pods"]
SUCCEEDED_PODS = PODS._replace(succeeded=True)
CLAIMS = _BY_PLURAL["persistentvolumeclaims"]
VOLUMES = _BY_PLURAL["persistentvolumes"]


class PodMeta(ObjectMeta, frozen=True):
    """Metadata with the generation, which the API server raises when a pod's spec changes."""

    generation: int | None = None


class WatchedPod(Pod, frozen=True):
    """A pod from a live cluster, with its generation."""

    metadata: PodMeta = PodMeta()


class PodGroupCondition(Model, frozen=True):
    """An entry of `status.conditions` in one of Volcano's PodGroups."""

    type: str | None = None
    status: str | None = None
    reason: str | None = None
    message: str | None = None
    last_transition_time: Time | None = None
    transition_id: str | None = msgspec.field(default=None, name="transitionID")


class PodGroupStatus(GroupProgress, frozen=True):
    """A PodGroup's `status`, with the fields that vsched writes."""

    running: int = 0
    conditions: tuple[PodGroupCondition, ...] | None = None


class WatchedPodGroup(PodGroup, frozen=True):
    """A PodGroup from a live cluster, with its status."""

    status: PodGroupStatus = PodGroupStatus()


class OutlineSpec(Model, frozen=True):
    """The fields of a pod's spec that say where it runs, and which scheduler is to place it."""

    node_name: str | None = None
    scheduler_name: str | None = None


class Outline(Model, frozen=True):
    """The little that can be read of any object, even one that is invalid as a whole."""

    metadata: PodMeta = PodMeta()
    spec: OutlineSpec = OutlineSpec()


class _Selector(Model, frozen=True):
    """The one field of a controller's spec that a scheduler reads."""

    selector: msgspec.Raw = NULL


class _Controller(Model, frozen=True):
    """A controller without its template and its count of replicas, which a scheduler does not read."""

    metadata: msgspec.Raw
    spec: _Selector = _Selector()


_CONTROLLERS = owners.ReplicationController, owners.ReplicaSet, owners.StatefulSet
_WATCHED_TYPES: dict[type[Object], type[Object]] = {
    Pod: WatchedPod,
    PodGroup: WatchedPodGroup,
    ResourceClaim: WatchedClaim,
}
_DECODERS: dict[type[Object], msgspec.json.Decoder[Any]] = {
    each.kind: msgspec.json.Decoder(_WATCHED_TYPES.get(each.kind, each.kind)) for each in WATCHED + IF_SERVED
}
outline = msgspec.json.Decoder(Outline).decode


def decode(kind: type[Object], raw: msgspec.Raw) -> Object:
    """Decode a watched object. An invalid one raises msgspec.ValidationError or FieldError."""
    if kind in _CONTROLLERS:
        raw = msgspec.Raw(msgspec.json.encode(msgspec.json.decode(raw, type=_Controller)))
    elif kind in (DeviceClass, ResourceClaim):
        raw = raw.copy()  # a driver's settings stay a view of this
    obj: Object = _DECODERS[kind].decode(raw)
    if isinstance(obj, Pod):
        # A raw field is a view, and would keep the whole reply in memory.
        for name in RAW_FIELDS:
            view = getattr(obj.spec, name)
            if view is not NULL:
                force_setattr(obj.spec, name, view.copy())
    elif isinstance(obj, PodGroup):
        amounts(obj.spec.min_resources, "spec.minResources")  # only to check the quantities
    return obj


def key_of(metadata: ObjectMeta) -> Key:
    """Return an object's namespace and name."""
    return metadata.namespace or "", metadata.name or ""


def age_order(version: str) -> tuple[int, str]:
    """Return a key that sorts the resourceVersions of one kind, which are decimal numbers, oldest first."""
    return len(version), version


def gang_of(pod: Pod) -> Reference | None:
    """Return the gang that a pod belongs to, if any."""
    return groups.gang_of(pod.metadata.namespace or "", pod)


def succeeded_member(raw: msgspec.Raw) -> Pod | None:
    """Decode a pod that has succeeded, if it can be read and belongs to a gang."""
    try:
        pod = decode(Pod, raw)
    except msgspec.ValidationError:
        return None
    return pod if isinstance(pod, Pod) and gang_of(pod) else None


def name_of(key: Key) -> str:
    """Return "namespace/name", or the name alone if there is no namespace."""
    return f"{key[0]}/{key[1]}" if key[0] else key[1]
