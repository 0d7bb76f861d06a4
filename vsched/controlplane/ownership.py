"""Which pods a store has, by controller and by label."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from vsched.columns.matching import Labelled
from vsched.objects.pod import Pod
from vsched.objects.selectors import LabelSelector
from vsched.objects.store import Key, Store

if TYPE_CHECKING:
    import polars as pl

_FEW = 32  # cells, that are quicker to take one by one


class Cells(Protocol):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[str]: ...


class _Picked(Struct, gc=False):
    """Some cells of a table. Most are only counted, so they become strings when they are read."""

    column: "pl.Series"
    rows: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[str]:
        if len(self.rows) < _FEW:
            return map(self.column.item, self.rows.tolist())
        return iter(self.column.gather(self.rows).to_list())


class Group(Struct, gc=False):
    """Pods that differ only in their names and nodes."""

    namespace: str
    pod: Pod
    names: Cells
    nodes: Cells  # only if the pod has a nodeName


def active(groups: Iterable[Group]) -> int:
    """How many are neither finished nor being deleted."""
    return sum(
        len(each.names)
        for each in groups
        if not each.pod.finished and not each.pod.metadata.deletion_timestamp
    )


def groups_of(store: Store) -> Iterator[Group]:
    for pods in (store[Pod], *store.made.values()):
        for (namespace, name), pod in pods.items():
            yield Group(namespace, pod, (name,), (pod.spec.node_name or "",))
    for table in store.tables:
        numbers, names, nodes = table.rows["template"].to_numpy(), table.rows["name"], table.rows["node"]
        order, counts = np.argsort(numbers, kind="stable"), np.bincount(numbers)
        bounds = [0, *np.cumsum(counts).tolist()]
        for number, namespace in table.firsts().select("template", "namespace").rows():
            rows = order[bounds[number] : bounds[number + 1]]
            yield Group(namespace, table.templates[number], _Picked(names, rows), _Picked(nodes, rows))


class ByLabels:
    """A namespace is indexed when it is first asked about."""

    def __init__(self, groups: Iterable[Group]) -> None:
        self._groups: dict[str, list[Group]] = defaultdict(list)
        self._indexes: dict[str, tuple[Labelled, list[list[Group]]]] = {}
        for group in groups:
            self._groups[group.namespace].append(group)

    def matching(self, namespace: str, selector: LabelSelector | None) -> list[Group]:
        if namespace not in self._groups:
            return []
        if namespace not in self._indexes:
            alike: dict[object, list[Group]] = defaultdict(list)
            for group in self._groups[namespace]:
                alike[tuple((group.pod.metadata.labels or {}).items())].append(group)
            sets = list(alike.values())
            self._indexes[namespace] = Labelled([each[0].pod.metadata.labels for each in sets]), sets
        index, sets = self._indexes[namespace]
        return [group for position in index.matching(selector) for group in sets[position]]


class Census:
    """The pods that a store had when this was made."""

    def __init__(self, store: Store) -> None:
        self.owned: dict[tuple[str | None, Key], list[Group]] = defaultdict(list)  # by kind and key
        self._groups, orphans = list(groups_of(store)), []
        for group in self._groups:
            if owner := group.pod.metadata.controller:
                self.owned[owner.kind, (group.namespace, owner.name or "")].append(group)
            else:
                orphans.append(group)
        self._orphans = ByLabels(orphans)

    def of(self, kind: str, key: Key, selector: LabelSelector | None) -> list[Group]:
        """A controller's pods. It adopts those that have none and match its selector."""
        return self.owned.get((kind, key), []) + self._orphans.matching(key[0], selector)

    @cached_property
    def keys(self) -> set[Key]:
        return {(group.namespace, name) for group in self._groups for name in group.names}
