"""What the plugin API needs from whatever runs the plugins. The engine implements these protocols."""

from collections.abc import Mapping, Sized
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl


class PodSource(Protocol):
    """Reads the attributes of a pod, given its row. Each method backs the property of `Pod` of its name."""

    def namespace(self, pod: int) -> str: ...
    def name(self, pod: int) -> str: ...
    def labels(self, pod: int) -> dict[str, str]: ...
    def annotations(self, pod: int) -> dict[str, str]: ...
    def requests(self, pod: int) -> dict[str, int]: ...
    def scored_requests(self, pod: int) -> dict[str, int]: ...
    def priority(self, pod: int) -> int: ...
    def node_selector(self, pod: int) -> dict[str, str]: ...
    def owner(self, pod: int) -> dict[str, Any] | None: ...
    def manifest(self, pod: int) -> dict[str, Any]: ...


class CellSource(Protocol):
    """Reads what users have written about each of some pods or nodes."""

    def cells(self, key: str) -> "pl.Series":
        """Return the text of each one's extra column, or else annotation, or else label; or null."""

    def refuse(self, wrong: NDArray[np.bool_], problem: str) -> None:
        """Report that those of a mask have bad input."""


class PodsSource(CellSource, Protocol):
    """Reads the attributes of some pods, as arrays with an item for each."""

    @property
    def rows(self) -> Sized:
        """Something with one item for each pod."""

    def requests(self, resource: str) -> NDArray[np.int64]: ...
    def running(self) -> NDArray[np.bool_]: ...
    def priorities(self) -> NDArray[np.int64]: ...
    def namespaces(self) -> NDArray[np.str_]: ...


class NodeSource(CellSource, Protocol):
    """Reads the attributes of all nodes, as read-only arrays in the order of the nodes' names."""

    @property
    def slots(self) -> Sized:
        """Something with one item for each node."""

    @property
    def names(self) -> NDArray[np.str_]:
        """The name of each node."""

    @property
    def pod_columns(self) -> PodSource:
        """The source for the rows that `placed` returns."""

    def label(self, key: str) -> tuple[NDArray[np.str_], NDArray[np.bool_]]:
        """Return each node's value of a label, and whether it has the label."""

    def annotation(self, key: str) -> NDArray[np.str_]:
        """Return each node's value of an annotation."""

    def objects(self, kind: str) -> dict[tuple[str, str], dict[str, Any]]:
        """Return the manifests of a kind, by namespace and name."""

    def usage(self, resource: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return how much of a resource each node can allocate, and how much its pods request."""

    def scored_usage(self, resource: str) -> NDArray[np.int64]:
        """Return how much of a resource each node's pods request, as NodeResourcesFit scores it."""

    def count_pods(self, namespace: str, selector: Mapping[str, Any]) -> NDArray[np.int64]:
        """Count each node's pods that match a labelSelector and are not terminating."""

    def placed(self, on: NDArray[np.bool_] | None) -> list[tuple[int, int]]:
        """Return the row and the node's index of each pod on the nodes of a mask, or on any node."""
