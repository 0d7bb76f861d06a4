"""Reads attributes of many pods at once, for the `Pods` view of compiled plugins."""

import itertools
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from vsched.columns.arrays import Ints, expand
from vsched.columns.extra_cells import annotation_for, cells_of
from vsched.columns.tags import DENSE_RESOURCES, Space
from vsched.engine.external.columns import PodColumns
from vsched.engine.external.errors import refuse
from vsched.objects.meta import Annotations
from vsched.objects.pod import Pod
from vsched_kernels.columns.tables import NONE

if TYPE_CHECKING:
    from vsched.engine.engine import Engine

# The annotations that every pod's object has, with their fields.
_DECODED = dict(zip(Annotations.__struct_encode_fields__, Annotations.__struct_fields__, strict=True))
_owners = operator.attrgetter("metadata.owner_references")


class PodBatchColumns:
    """Some pods of an engine. This is the `PodsSource` behind a `Pods` view."""

    def __init__(self, engine: "Engine", rows: Ints) -> None:
        self.rows = rows
        self._catalog = engine.catalog
        self._tables = engine.state.tables
        self._is_live = bool(engine.state.preemption.nominate)

    def requests(self, resource: str) -> NDArray[np.int64]:
        """Return how much of a resource each pod requests."""
        tables = self._tables
        if resource == "pods":
            return np.ones(len(self.rows), np.int64)
        if resource in DENSE_RESOURCES:
            by_row = tables.requests[resource.replace("-", "_")]
        else:
            by_row = np.zeros(len(tables.requests), np.int64)
            owners, rows = expand(tables.requests["scalars"])
            tag = self._catalog.tags.find(Space.RESOURCE, resource)
            is_resource = tables.scalar_requests["resource"][rows] == tag
            by_row[owners[is_resource]] = tables.scalar_requests["amount"][rows[is_resource]]
        return np.asarray(by_row[tables.pods["requests"][self.rows]])

    def running(self) -> NDArray[np.bool_]:
        """Return whether each pod names its node."""
        return np.asarray(self._tables.pods["node"][self.rows] != NONE)

    def priorities(self) -> NDArray[np.int64]:
        """Return each pod's priority."""
        return np.asarray(self._tables.shapes["priority"][self._tables.pods["shape"][self.rows]], np.int64)

    def namespaces(self) -> NDArray[np.str_]:
        """Return each pod's namespace."""
        return np.array(list(map(self._catalog.pod_namespaces.__getitem__, self.rows.tolist())), str)

    def cells(self, key: str) -> pl.Series:
        """Return each pod's extra column, annotation or label with a key, or null."""
        # A copy, such as `capacity` makes, has the cells and the annotations of its model.
        originals = self._catalog.extra_columns.originals(self.rows)
        annotations = (self._annotations(originals, each) for each in (annotation_for(key), key))
        return pl.select(
            pl.coalesce(self._extra_cells(originals, key), *annotations, self._labels(key))
        ).to_series()

    def refuse(self, wrong: NDArray[np.bool_], problem: str) -> None:
        """Report that some pods have bad input."""
        refuse(f"pod {self._catalog.pod_name(self.rows[wrong][0])}", int(wrong.sum()), problem, self._is_live)

    def _extra_cells(self, pods: Ints, key: str) -> pl.Series:
        found = _nulls(len(pods))
        for rows, structs in self._catalog.extra_columns.tables:
            if (cells := cells_of(structs, key)) is not None:
                places = np.full(self._catalog.pods.count, NONE)
                places[rows] = np.arange(len(rows))
                found = found.fill_null(_gather(cells, places[pods]))
        return found

    def _labels(self, key: str) -> pl.Series:
        tables, tags = self._tables, self._catalog.tags
        key_tag = tags.find(Space.LABEL, key)
        if key_tag == NONE:
            return _nulls(len(self.rows))
        label_sets, set_of_pod = np.unique(tables.pods["labels"][self.rows], return_inverse=True)
        owners, rows = expand(tables.label_sets[label_sets])
        labels = tables.ids[rows]
        has_key = tables.tags["key"][labels] == key_tag
        places = np.full(len(label_sets), NONE)
        places[owners[has_key]] = np.arange(has_key.sum())
        values = pl.Series(list(map(tags.texts.__getitem__, labels[has_key].tolist())), dtype=pl.String)
        return _gather(values, places[set_of_pod])

    def _annotations(self, pods: Ints, key: str) -> pl.Series:
        catalog = self._catalog
        rows = pods.tolist()
        objects = list(map(catalog.pod_objects.__getitem__, rows))
        if key in _DECODED:
            return pl.Series(_follow(objects, "metadata", "annotations", _DECODED[key]), dtype=pl.String)
        manifests = catalog.manifests.of("Pod")
        if not manifests and not any(map(_owners, objects)):
            return _nulls(len(pods))
        namespaces, names = (
            map(catalog.pod_namespaces.__getitem__, rows),
            map(catalog.pod_names.__getitem__, rows),
        )
        texts: list[Any] = list(map(manifests.get, zip(namespaces, names, strict=True), objects))
        # A pod that a workload would create is an object, and not text. Its template has its annotations.
        is_made = np.fromiter(map(isinstance, texts, itertools.repeat(Pod)), bool, len(texts))
        values = np.empty(len(texts), object)
        values[~is_made] = _annotation_in_each(list(itertools.compress(texts, ~is_made)), key)
        values[is_made] = self._annotation_of_made(
            pods[is_made], list(itertools.compress(texts, is_made)), key
        )
        return pl.Series(values.tolist(), dtype=pl.String, strict=False)

    def _annotation_of_made(self, pods: Ints, objects: list[Pod], key: str) -> list[str | None]:
        """Return an annotation of some pods' templates. One pod answers for a workload that has no roles."""
        columns = PodColumns(self._catalog)
        # The pods of one workload share their ownerReferences.
        owners = np.fromiter(map(id, map(_owners, objects)), np.int64, len(pods))
        _, firsts, workloads = np.unique(owners, return_index=True, return_inverse=True)
        has_roles = np.array([columns.has_roles(pod) for pod in pods[firsts].tolist()], bool)
        asked = np.where(has_roles[workloads], pods, pods[firsts][workloads]).tolist()
        answers = {pod: columns.annotations(pod).get(key) for pod in set(asked)}
        return list(map(answers.get, asked))


def _annotation_in_each(texts: list[Any], key: str) -> list[str | float | None]:
    """Return one annotation of each of some objects, given their JSON. Nothing else is decoded."""
    annotations = msgspec.defstruct("Annotations", [("value", Any, None)], rename={"value": key})
    metadata = msgspec.defstruct("Metadata", [("annotations", annotations | None, None)])
    outline = msgspec.defstruct("Outline", [("metadata", metadata | None, None)])
    return _follow(map(msgspec.json.Decoder(outline).decode, texts), "metadata", "annotations", "value")


def _follow(objects: Iterable[Any], *path: str) -> list[Any]:
    """Return what a path of attributes leads to in each object, or None where it ends early."""
    for name in path:
        objects = map(getattr, objects, itertools.repeat(name), itertools.repeat(None))
    return list(objects)


def _nulls(count: int) -> pl.Series:
    return pl.repeat(None, count, dtype=pl.String, eager=True)


def _gather(values: pl.Series, places: Ints) -> pl.Series:
    """Return the values at some places, and null where the place is NONE."""
    return values.gather(pl.Series(places).replace(NONE, None))
