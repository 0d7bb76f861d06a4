"""What plugins see of pods and nodes. Nothing here can change them."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vsched.objects.quantity import millis, native

if TYPE_CHECKING:
    from vsched.engine.external.columns import NodeColumns, PodColumns


def quantity(resource: str, amount: str | float) -> int:
    """A quantity such as "250m" in the units of `Pod.requests`. Raises ValueError."""
    return native(resource, millis(amount))


class UndeclaredError(Exception):
    """A plugin has read something that its answers, being shared, must not depend on."""


class Pod:
    """Two are equal if they stand for the same pod."""

    def __init__(self, columns: "PodColumns", row: int, reads: tuple[str, ...] | None = None) -> None:
        self._columns, self._row, self._reads = columns, row, reads

    def _get(self, field: str) -> Any:
        if self._reads is not None and field not in self._reads:
            raise UndeclaredError(f"it reads pod.{field}, which is not in its `reads`")
        return getattr(self._columns, field)(self._row)

    @property
    def namespace(self) -> str:
        return str(self._get("namespace"))

    @property
    def name(self) -> str:
        return str(self._get("name"))

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(self._get("labels"))

    @property
    def annotations(self) -> Mapping[str, str]:
        return MappingProxyType(self._get("annotations"))

    @property
    def requests(self) -> Mapping[str, int]:
        """In all, after defaulting: millicores for CPU, and whole units for the rest."""
        return MappingProxyType(self._get("requests"))

    @property
    def scored_requests(self) -> Mapping[str, int]:
        """As NodeResourcesFit scores them: a container that requests no CPU or memory counts for some."""
        return MappingProxyType(self._get("scored_requests"))

    @property
    def priority(self) -> int:
        return int(self._get("priority"))

    @property
    def node_selector(self) -> Mapping[str, str]:
        return MappingProxyType(self._get("node_selector"))

    @property
    def owner(self) -> Mapping[str, Any] | None:
        """The ownerReference of its controller."""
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


class Nodes:
    """All nodes, in the order of their names. Each array has an item for each, and is read-only."""

    def __init__(
        self,
        columns: "NodeColumns",
        changing: bool,
        feasible: NDArray[np.bool_] | None = None,
        only: int | None = None,
    ) -> None:
        self._columns, self._changing, self._feasible, self._only = columns, changing, feasible, only
        self._looked = False  # at anything that changes

    def __len__(self) -> int:
        return len(self._columns.slots)

    @property
    def names(self) -> NDArray[np.str_]:
        return self._columns.names

    def label(self, key: str) -> NDArray[np.str_]:
        """Empty where a node lacks it."""
        return self._columns.label(key)[0]

    def has_label(self, key: str) -> NDArray[np.bool_]:
        return self._columns.label(key)[1]

    def annotation(self, key: str) -> NDArray[np.str_]:
        return self._columns.annotation(key)

    def allocatable(self, resource: str) -> NDArray[np.int64]:
        return self._columns.usage(resource)[0]

    def objects(self, kind: str) -> Mapping[tuple[str, str], dict[str, Any]]:
        """The objects of a kind that vsched reads, by namespace (or "") and name. Do not change them."""
        return MappingProxyType(self._columns.objects(kind))

    def requested(self, resource: str) -> NDArray[np.int64]:
        """By the pods that each node holds now."""
        return self._now("requested").usage(resource)[1]

    def scored_requested(self, resource: str) -> NDArray[np.int64]:
        """The same, as NodeResourcesFit scores it."""
        return self._now("scored_requested").scored_usage(resource)

    def count_pods(self, namespace: str, selector: Mapping[str, Any]) -> NDArray[np.int64]:
        """Those that match a labelSelector and are not terminating."""
        return self._now("count_pods").count_pods(namespace, selector)

    def pods(self, on: NDArray[np.bool_] | None = None) -> list[tuple[Pod, int]]:
        """Every pod on a node, or on one of some nodes, with that node's index."""
        columns = self._now("pods")
        return [(Pod(columns.pod_columns, pod), node) for pod, node in columns.placed(on)]

    @property
    def asked(self) -> NDArray[np.bool_]:
        """While filtering: the nodes whose answers count. That is all, or the one that preemption tries."""
        self._now("asked")
        return np.ones(len(self), bool) if self._only is None else np.arange(len(self)) == self._only

    @property
    def feasible(self) -> NDArray[np.bool_]:
        """While scoring: the nodes that passed every filter. Only their scores count."""
        self._now("feasible")
        if self._feasible is None:
            raise UndeclaredError("it reads nodes.feasible before the filters have run")
        return self._feasible

    def _now(self, name: str) -> "NodeColumns":
        if not self._changing:
            raise UndeclaredError(f"it reads nodes.{name}, which changes, so its `reads` must be None")
        self._looked = True
        return self._columns
