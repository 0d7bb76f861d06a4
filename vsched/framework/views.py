"""What plugins see of pods and nodes. Nothing here can change them."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vsched.framework.sources import CellSource, NodeSource, PodSource, PodsSource
from vsched.objects.quantity import millis, native

if TYPE_CHECKING:
    import polars as pl


def quantity(resource: str, amount: str | float) -> int:
    """Convert a quantity such as "250m" to the units of `Pod.requests`, or raise ValueError."""
    return native(resource, millis(amount))


class UndeclaredError(Exception):
    """A plugin has read something that its `reads` does not declare, so its answer cannot be shared."""


class Pod:
    """A read-only view of one pod. Two views are equal if they have the same namespace and name."""

    def __init__(self, columns: PodSource, row: int, reads: tuple[str, ...] | None = None) -> None:
        self._columns = columns
        self._row = row
        self._reads = reads  # the attributes that the plugin may read, or None for all

    def _get(self, field: str) -> Any:
        """Read an attribute, if the plugin has declared it."""
        if self._reads is not None and field not in self._reads:
            raise UndeclaredError(f"it reads pod.{field}, which is not in its `reads`")
        return getattr(self._columns, field)(self._row)

    @property
    def namespace(self) -> str:
        """The pod's namespace."""
        return str(self._get("namespace"))

    @property
    def name(self) -> str:
        """The pod's name, without its namespace."""
        return str(self._get("name"))

    @property
    def labels(self) -> Mapping[str, str]:
        """The pod's labels."""
        return MappingProxyType(self._get("labels"))

    @property
    def annotations(self) -> Mapping[str, str]:
        """The pod's annotations. A row of a table has none."""
        return MappingProxyType(self._get("annotations"))

    @property
    def requests(self) -> Mapping[str, int]:
        """The pod's total requests after defaulting: millicores for CPU, and whole units for the rest."""
        return MappingProxyType(self._get("requests"))

    @property
    def scored_requests(self) -> Mapping[str, int]:
        """The requests that NodeResourcesFit scores: a container without CPU or memory counts for some."""
        return MappingProxyType(self._get("scored_requests"))

    @property
    def priority(self) -> int:
        """The pod's priority, from its spec or from its PriorityClass."""
        return int(self._get("priority"))

    @property
    def node_selector(self) -> Mapping[str, str]:
        """The labels that the pod's nodeSelector demands of a node."""
        return MappingProxyType(self._get("node_selector"))

    @property
    def owner(self) -> Mapping[str, Any] | None:
        """The ownerReference of the pod's controller, if it has one."""
        found = self._get("owner")
        return None if found is None else MappingProxyType(found)

    @property
    def manifest(self) -> dict[str, Any]:
        """A copy of the whole object as it was read."""
        return dict(self._get("manifest"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pod) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"<Pod {'/'.join(self._identity)}>"

    @cached_property
    def _identity(self) -> tuple[str, str]:
        return self._columns.namespace(self._row), self._columns.name(self._row)


class _Cells:
    """Reads what users have written about each of some pods or nodes.

    A key names a table's extra column, or else an annotation, or else a label. Of several keys, the first
    that a pod or a node has counts.
    """

    _columns: CellSource

    def text(self, key: str, *other_keys: str) -> NDArray[np.str_]:
        """Return each one's value of a key, which is empty where it has none."""
        return np.array(self._cells(key, *other_keys).fill_null("").to_list(), str)

    def number(self, key: str, *other_keys: str, default: float | None = None) -> NDArray[np.float64]:
        """Return each one's value of a key. It must be a number, and without a default all need one."""
        name = " or ".join((key, *other_keys))
        cells = self._cells(key, *other_keys)
        is_given = cells.is_not_null().to_numpy()
        numbers = cells.cast(float, strict=False).to_numpy()
        is_number = np.isfinite(numbers)
        if len(wrong := cells.filter(is_given & ~is_number)):
            self.require(is_number | ~is_given, f"{name} is {wrong[0][:40]!r}, which is not a number")
        if default is None:
            self.require(is_given, f"has no {name}")
        return np.where(is_number, numbers, default or 0.0)

    def require(self, valid: ArrayLike, problem: str) -> None:
        """Raise InputError, with a name and the problem, unless all are valid. In a cluster, only warn."""
        wrong = ~np.asarray(valid, bool)
        if wrong.any():
            self._columns.refuse(wrong, problem)

    def _cells(self, key: str, *other_keys: str) -> "pl.Series":
        cells = self._columns.cells(key)
        for other in other_keys:
            cells = cells.fill_null(self._columns.cells(other))
        return cells


class Pods(_Cells):
    """A view of some pods, for a `CompiledPlugin`. Each array has an item for each pod."""

    _columns: PodsSource

    def __init__(self, columns: PodsSource) -> None:
        self._columns = columns

    def __len__(self) -> int:
        return len(self._columns.rows)

    @property
    def namespaces(self) -> NDArray[np.str_]:
        """The namespace of each pod."""
        return self._columns.namespaces()

    @property
    def priorities(self) -> NDArray[np.int64]:
        """The priority of each pod."""
        return self._columns.priorities()

    @property
    def running(self) -> NDArray[np.bool_]:
        """Whether each pod names its node, so that it is not scheduled."""
        return self._columns.running()

    def requests(self, resource: str) -> NDArray[np.int64]:
        """Return how much of a resource each pod requests, in the units of `Pod.requests`."""
        return self._columns.requests(resource)


class Nodes(_Cells):
    """A view of all nodes, in the order of their names. Each array is read-only, with an item a node."""

    _columns: NodeSource

    def __init__(
        self,
        columns: NodeSource,
        changing: bool,
        feasible: NDArray[np.bool_] | None = None,
        only: int | None = None,
    ) -> None:
        self._columns = columns
        self._changing = changing  # whether the plugin may read what changes as pods are placed
        self._looked = False  # whether it has done so, in which case preemption must ask it again
        self._feasible = feasible  # None until the filters have run
        self._only = only  # the index of the one node that preemption is trying, if any

    def __len__(self) -> int:
        return len(self._columns.slots)

    @property
    def names(self) -> NDArray[np.str_]:
        """The name of each node."""
        return self._columns.names

    def label(self, key: str) -> NDArray[np.str_]:
        """Return each node's value of a label, which is empty where the node lacks it."""
        return self._columns.label(key)[0]

    def has_label(self, key: str) -> NDArray[np.bool_]:
        """Return whether each node has a label."""
        return self._columns.label(key)[1]

    def annotation(self, key: str) -> NDArray[np.str_]:
        """Return each node's value of an annotation, which is empty where the node lacks it."""
        return self._columns.annotation(key)

    def allocatable(self, resource: str) -> NDArray[np.int64]:
        """Return each node's allocatable amount of a resource, in the units of `Pod.requests`."""
        return self._columns.usage(resource)[0]

    def objects(self, kind: str) -> Mapping[tuple[str, str], dict[str, Any]]:
        """Return the objects of a kind that vsched reads, by namespace (or "") and name. Do not edit them."""
        return MappingProxyType(self._columns.objects(kind))

    def requested(self, resource: str) -> NDArray[np.int64]:
        """Return how much of a resource is requested by the pods that each node holds now."""
        self._note_changing("requested")
        return self._columns.usage(resource)[1]

    def scored_requested(self, resource: str) -> NDArray[np.int64]:
        """Return the sum of `Pod.scored_requests` for a resource, over the pods that each node holds now."""
        self._note_changing("scored_requested")
        return self._columns.scored_usage(resource)

    def count_pods(self, namespace: str, selector: Mapping[str, Any]) -> NDArray[np.int64]:
        """Count each node's pods in a namespace that match a labelSelector and are not terminating."""
        self._note_changing("count_pods")
        return self._columns.count_pods(namespace, selector)

    def pods(self, on: NDArray[np.bool_] | None = None) -> list[tuple[Pod, int]]:
        """Return each placed pod with the index of its node. The mask `on` limits that to some nodes."""
        self._note_changing("pods")
        source = self._columns.pod_columns
        return [(Pod(source, pod), node) for pod, node in self._columns.placed(on)]

    @property
    def asked(self) -> NDArray[np.bool_]:
        """The nodes whose answers count while filtering: all of them, or the one that preemption tries."""
        self._note_changing("asked")
        return np.ones(len(self), bool) if self._only is None else np.arange(len(self)) == self._only

    @property
    def feasible(self) -> NDArray[np.bool_]:
        """The nodes that passed every filter, which is known while scoring. Only their scores count."""
        self._note_changing("feasible")
        if self._feasible is None:
            raise UndeclaredError("it reads nodes.feasible before the filters have run")
        return self._feasible

    def _note_changing(self, name: str) -> None:
        """Record that the plugin reads something that changes as pods are placed, or raise if it may not."""
        if not self._changing:
            raise UndeclaredError(f"it reads nodes.{name}, which changes, so its `reads` must be None")
        self._looked = True
