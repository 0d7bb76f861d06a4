"""Sorts pods into classes. The pods of one class are equal in every field that external plugins read."""

from collections.abc import Hashable

import msgspec
import numpy as np

from vsched.columns.arrays import Ints
from vsched.engine.engine import Engine
from vsched.engine.external.columns import PodColumns

# For some fields of a `Pod` view, a column of `Tables.pods`. Pods that agree there agree in the field.
_COLUMN_OF_FIELD = {
    "namespace": "labels",
    "labels": "labels",
    "requests": "requests",
    "scored_requests": "requests",
    "priority": "shape",
    "node_selector": "shape",
}


class PodClasses:
    """Compares an engine's pods by the fields that plugins declare in `reads`."""

    def __init__(self, engine: Engine) -> None:
        self._tables = engine.state.tables
        self._columns = PodColumns(engine.catalog)

    def key(self, pod: int, fields: tuple[str, ...]) -> Hashable:
        """Return a key that two pods share exactly if they are equal in these fields."""
        return msgspec.json.encode([getattr(self._columns, field)(pod) for field in fields], order="sorted")

    def numbers(self, pods: Ints, fields: set[str], by_scheduler: bool) -> Ints:
        """Return each pod's class, numbered from 0. Optionally, pods must have the same schedulerName too.

        Pods that differ in a field never share a class. Pods that are equal may yet be in two classes,
        since whole columns are compared where that is possible, which is far quicker than `key`.
        """
        rows = self._tables.pods
        columns = {_COLUMN_OF_FIELD[field] for field in fields & _COLUMN_OF_FIELD.keys()}
        parts = [rows[name][pods] for name in columns]
        if by_scheduler:
            parts.append(self._tables.shapes["scheduler"][rows["shape"][pods]])
        other_fields = tuple(fields - _COLUMN_OF_FIELD.keys())
        if other_fields:
            seen: dict[Hashable, int] = {}
            numbers = [seen.setdefault(self.key(pod, other_fields), len(seen)) for pod in pods.tolist()]
            parts.append(np.array(numbers))
        classes = np.zeros(len(pods), np.int64)
        for part in parts:  # each splits the classes so far
            _, classes = np.unique(classes << 32 | part.astype(np.int64), return_inverse=True)
        return classes
