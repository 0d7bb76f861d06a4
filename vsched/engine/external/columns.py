"""Reads an engine's tables back into what plugins ask for."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from vsched.columns.arrays import Ints, expand
from vsched.columns.catalog import Catalog
from vsched.columns.matching import Labelled
from vsched.columns.table import span_rows
from vsched.columns.tags import DENSE_RESOURCES, Space
from vsched.engine.engine import Engine
from vsched.objects.pod import Pod as PodObject
from vsched.objects.selectors import LabelSelector
from vsched_kernels.columns.tables import NONE

Object = dict[str, Any]

# The column of `Tables.pods` that is equal in pods that are equal in a field. Others are read pod by pod.
INTERNED = {
    "namespace": "labels",
    "labels": "labels",
    "requests": "requests",
    "scored_requests": "requests",
    "priority": "shape",
    "node_selector": "shape",
}
_SET_BY_CONTROLLERS = ("affinity", "tolerations", "volumes")


class PodColumns:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._labels = lru_cache(4096)(catalog.labels_of)
        self._templates: dict[tuple[str, str, str], bytes] = {}

    def namespace(self, pod: int) -> str:
        return self._catalog.pod_namespaces[pod]

    def name(self, pod: int) -> str:
        return self._catalog.pod_names[pod]

    def labels(self, pod: int) -> dict[str, str]:
        return dict(self._labels(int(self._catalog.pods.array["labels"][pod])))

    def requests(self, pod: int) -> dict[str, int]:
        return self._catalog.requests_of(self._catalog.pods.array["requests"][pod])

    def scored_requests(self, pod: int) -> dict[str, int]:
        row = self._catalog.requests.array[self._catalog.pods.array["requests"][pod]]
        return self.requests(pod) | {"cpu": int(row["scored_cpu"]), "memory": int(row["scored_memory"])}

    def priority(self, pod: int) -> int:
        return int(self._catalog.shapes.array["priority"][self._catalog.pods.array["shape"][pod]])

    def node_selector(self, pod: int) -> dict[str, str]:
        return self._catalog.shape_rules[int(self._catalog.pods.array["shape"][pod])].node_selector

    def annotations(self, pod: int) -> dict[str, str]:
        if template := self._template(pod):
            return (template.get("metadata") or {}).get("annotations") or {}
        return (
            self._catalog.manifests.metadata("Pod", (self.namespace(pod), self.name(pod))).annotations or {}
        )

    def _template(self, pod: int) -> Object | None:
        """Of a pod made from a workload. The pod itself kept only the fields that built-in plugins read."""
        manifests, namespace = self._catalog.manifests, self.namespace(pod)
        made = manifests.of("Pod").get((namespace, self.name(pod)))
        if not isinstance(made, PodObject) or not (owner := made.metadata.controller):
            return None
        kind, name = owner.kind or "", owner.name or ""
        if (key := (kind, namespace, name)) not in self._templates:
            workload = manifests.get(kind, (namespace, name))
            if workload is None and kind == "ReplicaSet":
                workload = manifests.get("Deployment", (namespace, name.rpartition("-")[0]))
            self._templates[key] = msgspec.json.encode(((workload or {}).get("spec") or {}).get("template"))
        template: Object | None = msgspec.json.decode(self._templates[key])
        return template

    def owner(self, pod: int) -> Object | None:
        owners = self._catalog.manifests.metadata(
            "Pod", (self.namespace(pod), self.name(pod))
        ).owner_references
        return next((each for each in owners or () if each.get("controller")), None)

    def manifest(self, pod: int) -> Object:
        """One that came from a table is made up of what the table said."""
        found = self._catalog.manifests.get("Pod", (self.namespace(pod), self.name(pod)))
        if found is None:
            requests = {
                name: f"{amount}m" if name == "cpu" else str(amount)
                for name, amount in self.requests(pod).items()
                if amount
            }
            container = {"name": "main", "resources": {"requests": requests}}
            spec = {
                "containers": [container],
                "priority": self.priority(pod),
                "nodeSelector": self.node_selector(pod),
            }
            found = {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"labels": self.labels(pod)},
                "spec": spec,
            }
        elif template := self._template(pod):
            added = {field: found["spec"][field] for field in _SET_BY_CONTROLLERS if field in found["spec"]}
            found["spec"] = template["spec"] | added
            found["metadata"]["annotations"] = self.annotations(pod)
        # Extenders name victims by UID, so a pod as typed needs one.
        found["metadata"] |= {"namespace": self.namespace(pod), "name": self.name(pod), "uid": self.uid(pod)}
        return found

    def uid(self, pod: int) -> str:
        return self._catalog.pod_uids[pod] or self._catalog.pod_name(pod)


class NodeColumns:
    """Holds as long as the engine has the same nodes."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._catalog, self._state = engine, engine.catalog, engine.state
        self.pod_columns = PodColumns(engine.catalog)
        self.slots: Ints = np.array(engine.state.nodes.by_name[: engine.state.nodes.count])
        # Indexes as `slots` does, but mostly much faster.
        in_order = np.array_equal(self.slots, np.arange(len(self.slots)))
        self.by_name: Any = slice(len(self.slots)) if in_order else self.slots.astype(np.intp)
        self._labels: dict[str, tuple[NDArray[np.str_], NDArray[np.bool_]]] = {}
        self._annotations: dict[str, NDArray[np.str_]] = {}
        self._objects: dict[str, dict[tuple[str, str], Object]] = {}
        self._selected: dict[tuple[str, bytes], Ints] = {}

    @cached_property
    def names(self) -> NDArray[np.str_]:
        return self._texts(self._engine.names[self.slots])

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names.tolist())}

    def manifest(self, index: int) -> Object:
        name = str(self.names[index])
        if found := self.objects("Node").get(("", name)):
            return found
        tables, texts = self._state.tables, self._catalog.tags.texts
        tags = tables.ids[span_rows(self._rows["tags"][index])].tolist()
        labels = {texts[key]: texts[tag] for tag in tags if (key := tables.tags["key"][tag]) != NONE}
        return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}

    def label(self, key: str) -> tuple[NDArray[np.str_], NDArray[np.bool_]]:
        if key not in self._labels:
            (owners, rows), tables = expand(self._rows["tags"]), self._state.tables
            wanted, tags = self._catalog.tags.find(Space.LABEL, key), np.full(len(self.slots), NONE)
            own = (tables.tags["key"][tables.ids[rows]] == wanted) & (wanted != NONE)
            tags[owners[own]] = tables.ids[rows[own]]
            self._labels[key] = self._texts(tags), _frozen(tags != NONE)
        return self._labels[key]

    def annotation(self, key: str) -> NDArray[np.str_]:
        if key not in self._annotations:
            each = (self._catalog.manifests.metadata("Node", ("", name)).annotations for name in self.index)
            self._annotations[key] = _frozen(np.array([(found or {}).get(key) or "" for found in each], str))
        return self._annotations[key]

    def objects(self, kind: str) -> dict[tuple[str, str], Object]:
        if kind not in self._objects:
            self._objects[kind] = self._catalog.manifests.all(kind)
        return self._objects[kind]

    def usage(self, resource: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Allocatable, and requested."""
        s, tag = self._state, self._catalog.tags.find(Space.RESOURCE, resource)
        if resource in DENSE_RESOURCES:
            allocatable = s.resources.allocatable[tag][self.by_name].copy()
            return _frozen(allocatable), _frozen(allocatable - s.resources.free[tag][self.by_name])
        owners, rows = expand(self._rows["scalars"])
        own, found = s.tables.amounts["resource"][rows] == tag, np.zeros((2, len(self.slots)), np.int64)
        found[:, owners[own]] = s.tables.amounts["amount"][rows[own]], s.resources.scalar_requested[rows[own]]
        return _frozen(found[0]), _frozen(found[1])

    def scored_usage(self, resource: str) -> NDArray[np.int64]:
        if resource not in ("cpu", "memory"):
            return self.usage(resource)[1]
        return _frozen(
            self._state.resources.nonzero_requested[DENSE_RESOURCES.index(resource)][self.by_name].copy()
        )

    def placed(self, on: NDArray[np.bool_] | None) -> list[tuple[int, int]]:
        s = self._state
        pods = np.flatnonzero(s.placements["node"] != NONE)
        nodes = s.nodes.rank[s.placements["node"][pods]]
        chosen = slice(None) if on is None else np.asarray(on, bool)[nodes]
        return list(zip(pods[chosen].tolist(), nodes[chosen].tolist(), strict=True))

    def count_pods(self, namespace: str, selector: Mapping[str, Any]) -> NDArray[np.int64]:
        s, key = self._state, (namespace, msgspec.json.encode(dict(selector)))
        if key not in self._selected:
            namespaces, labelled = self._label_sets
            matched = labelled.matching(msgspec.json.decode(key[1], type=LabelSelector))
            sets = [index for index in matched if namespaces[index] == namespace]
            self._selected[key] = np.flatnonzero(np.isin(self._set_numbers[1], sets))
        pods = s.placements[self._selected[key]]
        hosts = pods["node"][(pods["node"] != NONE) & ~pods["terminating"]]
        return _frozen(np.bincount(hosts, minlength=len(s.nodes.row))[self.by_name])

    @cached_property
    def _set_numbers(self) -> tuple[Ints, Ints]:
        """A pod of each label set, and each pod's position among those."""
        return np.unique(self._state.tables.pods["labels"], return_index=True, return_inverse=True)[1:]

    @cached_property
    def _label_sets(self) -> tuple[list[str], Labelled]:
        pods = self._set_numbers[0].tolist()
        return list(map(self.pod_columns.namespace, pods)), Labelled(list(map(self.pod_columns.labels, pods)))

    @cached_property
    def _rows(self) -> Ints:
        return np.asarray(self._state.tables.nodes[self._state.nodes.row[self.slots]])

    def _texts(self, tags: Ints) -> NDArray[np.str_]:
        texts = self._catalog.tags.texts
        return _frozen(np.array(["" if tag == NONE else texts[tag] for tag in tags.tolist()], str))


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
