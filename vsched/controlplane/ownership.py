"""Finds the pods of a store by their controller and by their labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from vsched.columns.matching import LabelMatcher
from vsched.objects.pod import Pod
from vsched.objects.selectors import LabelSelector
from vsched.objects.store import Key, Store

if TYPE_CHECKING:
    import polars as pl

_FEW_CELLS = 32  # fewer than this are quicker to read one by one than to gather


class Strings(Protocol):
    """Strings that can be counted and iterated over."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[str]: ...


class _ColumnSlice(Struct, gc=False):
    """Some cells of a table's column. Most are only counted, so they become strings only when read."""

    column: "pl.Series"
    rows: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[str]:
        if len(self.rows) < _FEW_CELLS:
            return map(self.column.item, self.rows.tolist())
        return iter(self.column.gather(self.rows).to_list())


class PodSet(Struct, gc=False):
    """Pods that differ only in their names and nodes: one manifest, or a table's rows of one template."""

    namespace: str
    pod: Pod  # stands for all of them
    names: Strings
    nodes: Strings  # beside `names`; meaningful only if `pod` has a nodeName


def count_pods(pod_sets: Iterable[PodSet]) -> int:
    """Count the pods in these sets."""
    return sum(len(pod_set.names) for pod_set in pod_sets)


def count_active(pod_sets: Iterable[PodSet]) -> int:
    """Count the pods that are neither finished nor being deleted."""
    return count_pods(
        each for each in pod_sets if not each.pod.finished and not each.pod.metadata.deletion_timestamp
    )


def made_pod_sets(store: Store) -> Iterator[PodSet]:
    """Yield the pods that vsched made for workloads that lacked them."""
    for pods in store.made.values():
        yield from _single_pods(pods)


def all_pod_sets(store: Store) -> Iterator[PodSet]:
    """Yield all pods of a store: those of manifests, those that vsched made, and those of tables."""
    yield from _single_pods(store[Pod])
    yield from made_pod_sets(store)
    for table in store.tables:
        names, nodes = table.rows["name"], table.rows["node"]
        templates = table.rows["template"].to_numpy()
        by_template = np.argsort(templates, kind="stable")
        starts = [0, *np.cumsum(np.bincount(templates)).tolist()]
        for template, namespace in table.firsts().select("template", "namespace").rows():
            rows = by_template[starts[template] : starts[template + 1]]
            pod = table.templates[template]
            yield PodSet(namespace, pod, _ColumnSlice(names, rows), _ColumnSlice(nodes, rows))


def _single_pods(pods: dict[Key, Pod]) -> Iterator[PodSet]:
    for (namespace, name), pod in pods.items():
        yield PodSet(namespace, pod, (name,), (pod.spec.node_name or "",))


class PodsByLabels:
    """Finds the pods that a selector matches. A namespace is indexed when it is first asked about."""

    def __init__(self, pod_sets: Iterable[PodSet]) -> None:
        self._by_namespace: dict[str, list[PodSet]] = defaultdict(list)
        # By namespace: an index of its distinct label sets, and the pods that have each.
        self._indexes: dict[str, tuple[LabelMatcher, list[list[PodSet]]]] = {}
        for pod_set in pod_sets:
            self._by_namespace[pod_set.namespace].append(pod_set)

    def matching(self, namespace: str, selector: LabelSelector | None) -> list[PodSet]:
        """Return the pods of a namespace that the selector matches. None matches no pod."""
        if namespace not in self._by_namespace:
            return []
        if namespace not in self._indexes:
            self._indexes[namespace] = self._index(namespace)
        index, members = self._indexes[namespace]
        return [pod_set for position in index.matching(selector) for pod_set in members[position]]

    def _index(self, namespace: str) -> tuple[LabelMatcher, list[list[PodSet]]]:
        by_labels: dict[object, list[PodSet]] = defaultdict(list)
        for pod_set in self._by_namespace[namespace]:
            by_labels[tuple((pod_set.pod.metadata.labels or {}).items())].append(pod_set)
        members = list(by_labels.values())
        return LabelMatcher([each[0].pod.metadata.labels for each in members]), members


class PodsByOwner:
    """Finds the pods of a controller, among those that the store had when this was made."""

    def __init__(self, store: Store) -> None:
        # By the kind and the key of the controller that the pods' ownerReferences name.
        self.owned: dict[tuple[str | None, Key], list[PodSet]] = defaultdict(list)
        self._pod_sets = list(all_pod_sets(store))
        orphans = []
        for pod_set in self._pod_sets:
            if owner := pod_set.pod.metadata.controller:
                self.owned[owner.kind, (pod_set.namespace, owner.name or "")].append(pod_set)
            else:
                orphans.append(pod_set)
        self.orphans = PodsByLabels(orphans)  # the pods that have no controller

    def of(self, kind: str, key: Key, selector: LabelSelector | None) -> list[PodSet]:
        """Return the pods that a controller owns, and the orphans that it would adopt by its selector."""
        return self.owned.get((kind, key), []) + self.orphans.matching(key[0], selector)

    @cached_property
    def keys(self) -> set[Key]:
        """The namespace and name of every pod."""
        return {(pod_set.namespace, name) for pod_set in self._pod_sets for name in pod_set.names}
