"""The objects of one cluster, by kind and name."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from vsched.errors import InputError
from vsched.objects import gangs, owners, policies, storage
from vsched.objects.manifests import Manifests
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.pod import Pod

if TYPE_CHECKING:
    from vsched.objects.podtable import PodTable

K = TypeVar("K", bound=Object)

# A namespace, which is empty for a kind without one, and a name.
Key = tuple[str, str]
ByKind = dict[type[Object], dict[Key, Any]]
Reference = tuple[type[Object], Key]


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
# A cluster need not serve PodGroups. The others stand, in files, for the pods that they would make.
FILE_KINDS = KINDS | {
    kind.type.__name__: kind
    for kind in (
        Kind(gangs.PodGroup, gangs.GROUPS, True),
        Kind(owners.Deployment, _APPS, True),
        Kind(owners.DaemonSet, _APPS, True),
        Kind(owners.Job, ("batch", "extensions"), True),
    )
}


class ObjectError(InputError):
    """An object of a store is invalid."""

    subject: Reference
    problem: str  # the message without the file and the object


class Store:
    """Each kind's objects are in input order. Beside `store[Pod]`, pods are in `tables` and in `made`."""

    def __init__(self) -> None:
        self._objects: ByKind = {kind.type: {} for kind in FILE_KINDS.values()}
        self._origins: list[tuple[str, ByKind]] = []
        self.manifests = Manifests()
        self.unread: Counter[str] = Counter()  # objects of the kinds that scheduling does not read
        self.tables: list[PodTable] = []
        self.made: dict[Reference, dict[Key, Pod]] = {}  # by workload
        # A position is the number of pods that the input has before an object.
        self.pods_read = 0
        self.pod_positions: list[int] = []  # beside `store[Pod]`
        self.workload_positions: dict[Reference, int] = {}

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
        added = len(self[Pod]) - len(self.pod_positions)
        self.pod_positions += range(self.pods_read, self.pods_read + added)
        self.pods_read += len(objects.get(Pod, ()))
        if self.tables and objects.get(Pod):
            replaced += self._drop_rows(objects[Pod])
        return replaced

    def merge_table(self, table: "PodTable") -> list[str]:
        """As `merge`. The table's positions count from 0, and are moved past the pods so far."""
        replaced = []
        if self.pods_read:
            keys = set(zip(table.rows["namespace"].to_list(), table.rows["name"].to_list(), strict=True))
            replaced, pods = self._drop_rows(keys), self[Pod]
            self.manifests.forget("Pod", keys)
            kept = [key not in keys for key in pods]
            self.pod_positions = list(itertools.compress(self.pod_positions, kept))
            for key in sorted(keys & pods.keys()):
                replaced.append(describe("Pod", key))
                del pods[key]
        table.rows = table.rows.with_columns(table.rows["position"] + self.pods_read)
        if len(table.rows):
            self.pods_read = table.rows["position"][-1] + 1
        self.tables.append(table)
        return replaced

    def _drop_rows(self, keys: Iterable[Key]) -> list[str]:
        names, dropped = list(map("/".join, keys)), []
        for table in self.tables:
            own = table.rows["namespace"] + "/" + table.rows["name"]
            gone = own.is_in(names)
            dropped += ("Pod " + own.filter(gone)).to_list()
            table.rows = table.rows.filter(~gone)
        return dropped

    def every_pod(self) -> Iterator[Pod]:
        """Those of a table are stood for by their templates."""
        made = (pods.values() for pods in self.made.values())
        return itertools.chain(self[Pod].values(), *(table.templates for table in self.tables), *made)

    def release(self, kind: type[Object]) -> None:
        """Free the objects of a kind that has been packed."""
        for pods in self.made.values() if kind is Pod else ():
            self.manifests.supply("Pod", pods)
        for objects in (self._objects, *(objects for _, objects in self._origins)):
            objects[kind] = {}
        if kind is Pod:
            self.tables, self.made, self.pod_positions = [], {}, []

    def locate(self, kind: type[Object], key: Key) -> str:
        """An object's file and name, to start a message with."""
        if kind is Pod:
            for workload, pods in self.made.items():
                if key in pods:
                    return f"{self.locate(*workload)}: its pod"
            for table in self.tables:
                if ((table.rows["namespace"] == key[0]) & (table.rows["name"] == key[1])).any():
                    return f"{table.source}: {describe('Pod', key)}"
        sources = [f"{source}: " for source, objects in self._origins if key in objects.get(kind, ())]
        return "".join(sources[-1:]) + describe(kind.__name__, key)

    def invalid(self, kind: type[Object], key: Key, error: ValueError | str) -> ObjectError:
        invalid = ObjectError(f"{self.locate(kind, key)}: {error}")
        invalid.subject, invalid.problem = (kind, key), str(error)
        return invalid


def describe(kind: str, key: Key) -> str:
    return f"{kind} {key[0]}/{key[1]}" if key[0] else f"{kind} {key[1]}"
