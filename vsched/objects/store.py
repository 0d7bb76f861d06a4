"""The objects of one cluster, by kind and name."""

from collections import Counter
from typing import Any, NamedTuple, TypeVar

from vsched.errors import InputError
from vsched.objects import owners, policies, storage
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.pod import Pod

K = TypeVar("K", bound=Object)

# A namespace, which is empty for a kind without one, and a name.
Key = tuple[str, str]
ByKind = dict[type[Object], dict[Key, Any]]


class Kind(NamedTuple):
    type: type[Object]
    groups: tuple[str, ...]  # other groups have kinds of the same name, such as Knative's Service
    namespaced: bool


_CORE, _APPS, _STORAGE = ("",), ("apps", "extensions"), ("storage.k8s.io",)

KINDS = {
    kind.type.__name__: kind
    for kind in (
        Kind(Node, _CORE, False),
        Kind(Pod, _CORE, True),
        Kind(policies.Namespace, _CORE, False),
        Kind(policies.PriorityClass, ("scheduling.k8s.io",), False),
        Kind(policies.RuntimeClass, ("node.k8s.io",), False),
        Kind(policies.LimitRange, _CORE, True),
        Kind(policies.PodDisruptionBudget, ("policy",), True),
        Kind(owners.Service, _CORE, True),
        Kind(owners.ReplicationController, _CORE, True),
        Kind(owners.ReplicaSet, _APPS, True),
        Kind(owners.StatefulSet, _APPS, True),
        Kind(storage.PersistentVolumeClaim, _CORE, True),
        Kind(storage.PersistentVolume, _CORE, False),
        Kind(storage.StorageClass, _STORAGE, False),
        Kind(storage.CSIDriver, _STORAGE, False),
        Kind(storage.CSINode, _STORAGE, False),
        Kind(storage.CSIStorageCapacity, _STORAGE, True),
        Kind(storage.VolumeAttachment, _STORAGE, False),
    )
}


class Store:
    """Each kind's objects are in input order."""

    def __init__(self) -> None:
        self._objects: ByKind = {kind.type: {} for kind in KINDS.values()}
        self._origins: list[tuple[str, ByKind]] = []
        self.unread: Counter[str] = Counter()  # objects of the kinds that scheduling does not read

    def __getitem__(self, kind: type[K]) -> dict[Key, K]:
        return self._objects[kind]

    def get(self, kind: type[K], name: str | None, namespace: str = "") -> K | None:
        return self._objects[kind].get((namespace, name or ""))

    def merge(self, source: str, objects: ByKind) -> list[str]:
        """Take in one source's objects. Returns the names of those that replaced earlier ones."""
        replaced: list[str] = []
        for kind, found in objects.items():
            if held := self._objects[kind]:
                replaced += [describe(kind.__name__, key) for key in found if key in held]
            held.update(found)
        self._origins.append((source, objects))
        return replaced

    def release(self, kind: type[Object]) -> None:
        """Free the objects of a kind that has been packed."""
        for objects in (self._objects, *(objects for _, objects in self._origins)):
            objects[kind] = {}

    def locate(self, kind: type[Object], key: Key) -> str:
        """An object's file and name, to start a message with."""
        sources = [f"{source}: " for source, objects in self._origins if key in objects.get(kind, ())]
        return "".join(sources[-1:]) + describe(kind.__name__, key)

    def invalid(self, kind: type[Object], key: Key, error: ValueError) -> InputError:
        return InputError(f"{self.locate(kind, key)}: {error}")


def describe(kind: str, key: Key) -> str:
    return f"{kind} {key[0]}/{key[1]}" if key[0] else f"{kind} {key[1]}"
