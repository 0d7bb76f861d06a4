"""The kinds that scheduling reads: where the API server keeps them, and how they are decoded."""

from typing import Any, NamedTuple

import msgspec
from msgspec.structs import force_setattr

from vsched.objects import owners, policies, storage
from vsched.objects.base import Model
from vsched.objects.fields import NULL, amounts
from vsched.objects.gangs import PodGroup, group_name
from vsched.objects.meta import Object, ObjectMeta
from vsched.objects.node import Node
from vsched.objects.pod import Pod, PodSpec
from vsched.objects.store import Key

RAW_FIELDS = [field.name for field in msgspec.structs.fields(PodSpec) if field.type is msgspec.Raw]


class Resource(NamedTuple):
    kind: type[Object]
    api_version: str
    plural: str

    def path(self, key: Key = ("", "")) -> str:
        """Of one object, or without a name of all."""
        root = f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        scope = f"/namespaces/{key[0]}" if key[0] else ""
        return f"{root}{scope}/{self.plural}" + (f"/{key[1]}" if key[1] else "")

    @property
    def query(self) -> dict[str, str]:
        unfinished = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
        return unfinished if self.kind is Pod else {}


_STORAGE = "storage.k8s.io/v1"
PODS = Resource(Pod, "v1", "pods")
CLAIMS = Resource(storage.PersistentVolumeClaim, "v1", "persistentvolumeclaims")
VOLUMES = Resource(storage.PersistentVolume, "v1", "persistentvolumes")
WATCHED = (
    Resource(Node, "v1", "nodes"),
    PODS,
    CLAIMS,
    VOLUMES,
    Resource(policies.Namespace, "v1", "namespaces"),
    Resource(policies.PodDisruptionBudget, "policy/v1", "poddisruptionbudgets"),
    Resource(owners.Service, "v1", "services"),
    Resource(owners.ReplicationController, "v1", "replicationcontrollers"),
    Resource(owners.ReplicaSet, "apps/v1", "replicasets"),
    Resource(owners.StatefulSet, "apps/v1", "statefulsets"),
    Resource(storage.StorageClass, _STORAGE, "storageclasses"),
    Resource(storage.CSIDriver, _STORAGE, "csidrivers"),
    Resource(storage.CSINode, _STORAGE, "csinodes"),
    Resource(storage.CSIStorageCapacity, _STORAGE, "csistoragecapacities"),
    Resource(storage.VolumeAttachment, _STORAGE, "volumeattachments"),
)
# A cluster need not serve these. Of two with one name the later counts, as it does in files.
POD_GROUPS = (
    Resource(PodGroup, "scheduling.x-k8s.io/v1alpha1", "podgroups"),
    Resource(PodGroup, "scheduling.volcano.sh/v1beta1", "podgroups"),
)
# These matter only for the pods and nodes that someone adds to a snapshot.
OPTIONAL = (
    Resource(owners.DaemonSet, "apps/v1", "daemonsets"),
    Resource(policies.PriorityClass, "scheduling.k8s.io/v1", "priorityclasses"),
    Resource(policies.RuntimeClass, "node.k8s.io/v1", "runtimeclasses"),
    Resource(policies.LimitRange, "v1", "limitranges"),
)


class PodMeta(ObjectMeta, frozen=True):
    generation: int | None = None


class WatchedPod(Pod, frozen=True):
    metadata: PodMeta = PodMeta()


class Whereabouts(Model, frozen=True):
    node_name: str | None = None
    scheduler_name: str | None = None


class Outline(Model, frozen=True):
    """What can be read of any object."""

    metadata: PodMeta = PodMeta()
    spec: Whereabouts = Whereabouts()


class _Selector(Model, frozen=True):
    selector: msgspec.Raw = NULL


class _Controller(Model, frozen=True):
    """A scheduler reads neither its template nor its count of replicas."""

    metadata: msgspec.Raw
    spec: _Selector = _Selector()


_CONTROLLERS = owners.ReplicationController, owners.ReplicaSet, owners.StatefulSet
_DECODERS: dict[type[Object], msgspec.json.Decoder[Any]] = {
    each.kind: msgspec.json.Decoder(WatchedPod if each is PODS else each.kind)
    for each in WATCHED + POD_GROUPS
}
outline = msgspec.json.Decoder(Outline).decode


def decode(kind: type[Object], raw: msgspec.Raw) -> Object:
    """Raises msgspec.ValidationError or FieldError."""
    if kind in _CONTROLLERS:
        raw = msgspec.Raw(msgspec.json.encode(msgspec.json.decode(raw, type=_Controller)))
    obj: Object = _DECODERS[kind].decode(raw)
    if isinstance(obj, Pod):
        # A raw field is a view, and would keep the whole reply in memory.
        for name in RAW_FIELDS:
            if (view := getattr(obj.spec, name)) is not NULL:
                force_setattr(obj.spec, name, view.copy())
    elif isinstance(obj, PodGroup):
        amounts(obj.spec.min_resources, "spec.minResources")
    return obj


def key_of(metadata: ObjectMeta) -> Key:
    return metadata.namespace or "", metadata.name or ""


def gang_of(pod: Pod) -> Key | None:
    name = group_name(pod.metadata)
    return (pod.metadata.namespace or "", name) if name else None


def name_of(key: Key) -> str:
    return f"{key[0]}/{key[1]}" if key[0] else key[1]
