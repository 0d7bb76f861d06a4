"""Reads pods and nodes back out of the tables, for the views that plugins get and for extenders."""

from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from vsched.columns.arrays import Ints, expand
from vsched.columns.catalog import Catalog
from vsched.columns.matching import LabelMatcher
from vsched.columns.table import span_rows
from vsched.columns.tags import DENSE_RESOURCES, Space
from vsched.engine.external.errors import refuse
from vsched.objects.kinds import CUSTOM_JOBS, find_kind
from vsched.objects.meta import OwnerReference
from vsched.objects.pod import Pod as PodObject
from vsched.objects.selectors import LabelSelector
from vsched_kernels.columns.tables import NONE

if TYPE_CHECKING:
    import polars as pl

    from vsched.engine.engine import Engine

# A Kubernetes object, as decoded JSON.
Object = dict[str, Any]

# The fields of a pod's spec that a controller may add to its template's.
_SET_BY_CONTROLLERS = ("affinity", "tolerations", "volumes")


class PodColumns:
    """Reads a pod's attributes from a catalog, given its row. This is the `PodSource` behind a `Pod` view."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._labels = lru_cache(4096)(catalog.labels_of)  # by label set
        # By a controller's kind, namespace and name. They are JSON, so that each reader decodes a copy.
        self._templates: dict[tuple[str, str, str], bytes] = {}
        self._roles_by_job: dict[tuple[str, tuple[str, str]], list[tuple[str, Object]]] = {}

    def namespace(self, pod: int) -> str:
        """Return a pod's namespace."""
        return self._catalog.pod_namespaces[pod]

    def name(self, pod: int) -> str:
        """Return a pod's name, without its namespace."""
        return self._catalog.pod_names[pod]

    def labels(self, pod: int) -> dict[str, str]:
        """Return a new copy of a pod's labels."""
        return dict(self._labels(int(self._catalog.pods.array["labels"][pod])))

    def requests(self, pod: int) -> dict[str, int]:
        """Return a pod's total requests, by the name of the resource."""
        return self._catalog.requests_of(self._catalog.pods.array["requests"][pod])

    def scored_requests(self, pod: int) -> dict[str, int]:
        """Return a pod's requests as NodeResourcesFit scores them."""
        row = self._catalog.requests.array[self._catalog.pods.array["requests"][pod]]
        return self.requests(pod) | {"cpu": int(row["scored_cpu"]), "memory": int(row["scored_memory"])}

    def priority(self, pod: int) -> int:
        """Return a pod's priority."""
        return int(self._catalog.shapes.array["priority"][self._catalog.pods.array["shape"][pod]])

    def node_selector(self, pod: int) -> dict[str, str]:
        """Return a pod's nodeSelector."""
        return self._catalog.shape_rules[int(self._catalog.pods.array["shape"][pod])].node_selector

    def annotations(self, pod: int) -> dict[str, str]:
        """Return a pod's annotations, which for a pod that a workload would create are its template's."""
        if template := self._template_of_role(pod) or self._template(pod):
            return (template.get("metadata") or {}).get("annotations") or {}
        return self._catalog.manifests.metadata("Pod", self._key(pod)).annotations or {}

    def owner(self, pod: int) -> Object | None:
        """Return the ownerReference of a pod's controller, if it has one."""
        owners = self._catalog.manifests.metadata("Pod", self._key(pod)).owner_references
        return next((each for each in owners or () if each.get("controller")), None)

    def manifest(self, pod: int) -> Object:
        """Return a new copy of a pod's whole object."""
        manifest = self._catalog.manifests.get("Pod", self._key(pod))
        if manifest is None:
            manifest = self._manifest_from_row(pod)
        elif template := self._template(pod):
            spec = manifest["spec"]
            added = {field: spec[field] for field in _SET_BY_CONTROLLERS if field in spec}
            manifest["spec"] = template["spec"] | added
            manifest["metadata"]["annotations"] = self.annotations(pod)
        manifest["metadata"] |= {
            "namespace": self.namespace(pod),
            "name": self.name(pod),
            "uid": self.uid(pod),
        }
        return manifest

    def uid(self, pod: int) -> str:
        """Return a pod's UID, or its namespace and name if it has none. Extenders name victims by UID."""
        return self._catalog.pod_uids[pod] or self._catalog.pod_name(pod)

    def _key(self, pod: int) -> tuple[str, str]:
        return self.namespace(pod), self.name(pod)

    def _manifest_from_row(self, pod: int) -> Object:
        """Make up an object for a pod that has none, since it was a row of a table."""
        requests = {
            name: f"{amount}m" if name == "cpu" else str(amount)
            for name, amount in self.requests(pod).items()
            if amount
        }
        spec = {
            "containers": [{"name": "main", "resources": {"requests": requests}}],
            "priority": self.priority(pod),
            "nodeSelector": self.node_selector(pod),
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": self.labels(pod)}, "spec": spec}

    def _maker(self, pod: int) -> OwnerReference | None:
        """Return the controller of a pod that vsched has made, and that so has no manifest of its own."""
        stored = self._catalog.manifests.of("Pod").get(self._key(pod), self._catalog.pod_objects[pod])
        return stored.metadata.controller if isinstance(stored, PodObject) else None

    def _template(self, pod: int) -> Object | None:
        """Return the template of a pod that a workload would create, or None for any other pod.

        Such a pod has only the fields that built-in plugins read, and the template has the rest.
        """
        manifests = self._catalog.manifests
        owner = self._maker(pod)
        if not owner:
            return None
        key = kind, namespace, name = owner.kind or "", self.namespace(pod), owner.name or ""
        if key not in self._templates:
            workload = manifests.get(kind, (namespace, name))
            if workload is None and kind == "ReplicaSet":
                # A ReplicaSet that a Deployment would create has that one's name, a dash and a hash.
                workload = manifests.get("Deployment", (namespace, name.rpartition("-")[0]))
            spec = (workload or {}).get("spec") or {}
            self._templates[key] = msgspec.json.encode(spec.get("template"))
        template: Object | None = msgspec.json.decode(self._templates[key])
        return template

    def has_roles(self, pod: int) -> bool:
        """Return whether an operator would create a pod, for a job that has a template for each role."""
        return bool(self._roles(pod))

    def _roles(self, pod: int) -> list[tuple[str, Object]]:
        """Return the roles and the templates of the job whose operator would create a pod, if any."""
        owner = self._maker(pod)
        kind = find_kind(owner.kind or "", owner.api_version) if owner else None
        if owner is None or kind is None or kind.type not in CUSTOM_JOBS:
            return []
        key = kind.type.__name__, (self.namespace(pod), owner.name or "")
        if key not in self._roles_by_job:
            self._roles_by_job[key] = list(
                _templates((self._catalog.manifests.get(*key) or {}).get("spec"), "")
            )
        return self._roles_by_job[key]

    def _template_of_role(self, pod: int) -> Object | None:
        """Return the template of a pod that `has_roles`. Operators put the role in its labels or its name."""
        if not (roles := self._roles(pod)):
            return None
        words = [*self.labels(pod).values(), *self.name(pod).split("-")[::-1]]
        return min(roles, key=lambda each: words.index(each[0]) if each[0] in words else len(words))[1]


def _templates(value: Any, role: str) -> Iterator[tuple[str, Object]]:
    """Yield each pod template within a part of a job, after the name of its role in lower case."""
    if isinstance(value, list):
        for item in value:
            yield from _templates(item, role)
    elif isinstance(value, dict):
        if isinstance(value.get("spec"), dict) and "containers" in value["spec"]:
            yield role.lower(), value
            return
        role = str(value.get("name") or value.get("groupName") or role)
        for key, item in value.items():
            yield from _templates(item, role if key in ("spec", "template") else key.removesuffix("Template"))


class NodeColumns:
    """Reads the nodes' attributes from an engine. It is valid only while the engine has the same nodes.

    A plugin knows a node by its index in the order of names, and the engine knows it by its slot. The arrays
    that this returns are by index, and read-only.
    """

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._catalog = engine.catalog
        self._state = engine.state
        self.pod_columns = PodColumns(engine.catalog)
        self.slots: Ints = np.array(engine.state.nodes.by_name[: engine.state.nodes.count])  # by index
        # `array[by_name]` equals `array[slots]`. If the slots are in order it is a slice, which is faster.
        in_order = np.array_equal(self.slots, np.arange(len(self.slots)))
        self.by_name: Any = slice(len(self.slots)) if in_order else self.slots.astype(np.intp)

        # What has been read so far, by the arguments of the method that returned it.
        self._labels: dict[str, tuple[NDArray[np.str_], NDArray[np.bool_]]] = {}
        self._annotations: dict[str, NDArray[np.str_]] = {}
        self._objects: dict[str, dict[tuple[str, str], Object]] = {}
        self._matching_pods: dict[tuple[str, bytes], Ints] = {}  # by namespace, and a selector's JSON

    @cached_property
    def names(self) -> NDArray[np.str_]:
        """The name of each node."""
        return self._texts(self._engine.names[self.slots])

    @cached_property
    def index(self) -> dict[str, int]:
        """The index of each node, by its name."""
        return {name: index for index, name in enumerate(self.names.tolist())}

    def slot_of(self, name: str) -> int:
        """Return the slot of the node with a name."""
        return int(self.slots[self.index[name]])

    def name_of(self, slot: int) -> str:
        """Return the name of the node in a slot."""
        return str(self.names[self._state.nodes.rank[slot]])

    def manifest(self, index: int) -> Object:
        """Return a node's object. For a node from a table, one is made up of its name and labels."""
        name = str(self.names[index])
        if manifest := self.objects("Node").get(("", name)):
            return manifest
        tables = self._state.tables
        texts = self._catalog.tags.texts
        tags = tables.ids[span_rows(self._rows["tags"][index])].tolist()
        labels = {texts[key]: texts[tag] for tag in tags if (key := tables.tags["key"][tag]) != NONE}
        return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}

    def label(self, key: str) -> tuple[NDArray[np.str_], NDArray[np.bool_]]:
        """Return each node's value of a label, or "", and whether it has the label."""
        if key not in self._labels:
            tables = self._state.tables
            label_by_node = np.full(len(self.slots), NONE)
            key_tag = self._catalog.tags.find(Space.LABEL, key)
            if key_tag != NONE:
                nodes, rows = expand(self._rows["tags"])
                tags = tables.ids[rows]
                has_key = tables.tags["key"][tags] == key_tag
                label_by_node[nodes[has_key]] = tags[has_key]
            self._labels[key] = self._texts(label_by_node), _frozen(label_by_node != NONE)
        return self._labels[key]

    def annotation(self, key: str) -> NDArray[np.str_]:
        """Return each node's value of an annotation, which is empty if it has none."""
        if key not in self._annotations:
            metas = (self._catalog.manifests.metadata("Node", ("", name)) for name in self.index)
            values = [(meta.annotations or {}).get(key) or "" for meta in metas]
            self._annotations[key] = _frozen(np.array(values, str))
        return self._annotations[key]

    def cells(self, key: str) -> "pl.Series":
        """Return each node's extra column, annotation or label with a key, or null."""
        import polars as pl

        from vsched.columns.extra_cells import annotation_for, cells_of

        by_name: dict[str, str | None] = {}
        for names, structs in self._catalog.extra_columns.nodes:  # a later table's row replaces an earlier
            cells = None if structs is None else cells_of(structs, key)
            by_name |= dict.fromkeys(names) if cells is None else dict(zip(names, cells, strict=True))
        found = pl.Series(list(map(by_name.get, self.names.tolist())), dtype=pl.String)
        keys = (annotation_for(key), key) if self._catalog.manifests.of("Node") else ()
        for texts in (*map(self.annotation, keys), self.label(key)[0]):
            found = found.fill_null(pl.Series(texts, dtype=pl.String).replace("", None))
        return found

    def refuse(self, wrong: NDArray[np.bool_], problem: str) -> None:
        """Report that some nodes have bad input."""
        refuse(
            f"node {self.names[wrong][0]}", int(wrong.sum()), problem, bool(self._state.preemption.nominate)
        )

    def objects(self, kind: str) -> dict[tuple[str, str], Object]:
        """Return the objects of a kind, by namespace and name."""
        if kind not in self._objects:
            self._objects[kind] = self._catalog.manifests.all(kind)
        return self._objects[kind]

    def usage(self, resource: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return how much of a resource each node can allocate, and how much its pods request."""
        s = self._state
        tag = self._catalog.tags.find(Space.RESOURCE, resource)
        if resource in DENSE_RESOURCES:
            allocatable = s.resources.allocatable[tag][self.by_name].copy()
            return _frozen(allocatable), _frozen(allocatable - s.resources.free[tag][self.by_name])
        nodes, rows = expand(self._rows["scalars"])
        is_resource = s.tables.amounts["resource"][rows] == tag
        nodes, rows = nodes[is_resource], rows[is_resource]
        allocatable, requested = np.zeros((2, len(self.slots)), np.int64)
        allocatable[nodes] = s.tables.amounts["amount"][rows]
        requested[nodes] = s.resources.scalar_requested[rows]
        return _frozen(allocatable), _frozen(requested)

    def scored_usage(self, resource: str) -> NDArray[np.int64]:
        """Return how much of a resource each node's pods request, as NodeResourcesFit scores it."""
        if resource not in ("cpu", "memory"):
            return self.usage(resource)[1]
        by_slot = self._state.resources.nonzero_requested[DENSE_RESOURCES.index(resource)]
        return _frozen(by_slot[self.by_name].copy())

    def placed(self, on: NDArray[np.bool_] | None) -> list[tuple[int, int]]:
        """Return the row and the node's index of each pod on the nodes of a mask, or on any node."""
        s = self._state
        pods = np.flatnonzero(s.placements["node"] != NONE)
        nodes = s.nodes.rank[s.placements["node"][pods]]
        chosen = slice(None) if on is None else np.asarray(on, bool)[nodes]
        return list(zip(pods[chosen].tolist(), nodes[chosen].tolist(), strict=True))

    def count_pods(self, namespace: str, selector: Mapping[str, Any]) -> NDArray[np.int64]:
        """Count each node's pods in a namespace that match a labelSelector and are not terminating."""
        s = self._state
        placements = s.placements[self._matching(namespace, msgspec.json.encode(dict(selector)))]
        slots = placements["node"][(placements["node"] != NONE) & ~placements["terminating"]]
        return _frozen(np.bincount(slots, minlength=len(s.nodes.row))[self.by_name])

    def _matching(self, namespace: str, selector_json: bytes) -> Ints:
        """Return the pods in a namespace that a selector matches, whether or not they are placed."""
        key = namespace, selector_json
        if key not in self._matching_pods:
            matcher, namespaces, set_of_pod = self._label_sets
            matched = matcher.matching(msgspec.json.decode(selector_json, type=LabelSelector))
            in_namespace = [each for each in matched if namespaces[each] == namespace]
            self._matching_pods[key] = np.flatnonzero(np.isin(set_of_pod, in_namespace))
        return self._matching_pods[key]

    @cached_property
    def _label_sets(self) -> tuple[LabelMatcher, list[str], Ints]:
        """A matcher over the pods' distinct label sets, each set's namespace, and the set of each pod."""
        label_sets = self._state.tables.pods["labels"]
        _, first_pods, set_of_pod = np.unique(label_sets, return_index=True, return_inverse=True)
        pods = first_pods.tolist()
        matcher = LabelMatcher(list(map(self.pod_columns.labels, pods)))
        return matcher, list(map(self.pod_columns.namespace, pods)), set_of_pod

    @cached_property
    def _rows(self) -> Ints:
        """Each node's record of `Tables.nodes`."""
        return np.asarray(self._state.tables.nodes[self._state.nodes.row[self.slots]])

    def _texts(self, tags: Ints) -> NDArray[np.str_]:
        """Return the text of each tag, which is empty for NONE."""
        texts = self._catalog.tags.texts
        return _frozen(np.array(["" if tag == NONE else texts[tag] for tag in tags.tolist()], str))


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
