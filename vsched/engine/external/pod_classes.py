"""Sorts pods into kinds: those of one kind are equal in all that some plugins read."""

from collections.abc import Hashable

import msgspec
import numpy as np

from vsched.columns.arrays import Ints
from vsched.engine.engine import Engine
from vsched.engine.external.columns import INTERNED, PodColumns


class PodClasses:
    def __init__(self, engine: Engine) -> None:
        self._tables, self._columns = engine.state.tables, PodColumns(engine.catalog)

    def key(self, pod: int, fields: tuple[str, ...]) -> Hashable:
        return msgspec.json.encode([getattr(self._columns, field)(pod) for field in fields], order="sorted")

    def numbers(self, pods: Ints, fields: set[str], schedulers: bool) -> Ints:
        """From 0. Pods that are equal may yet get different numbers, but never the other way round."""
        rows = self._tables.pods
        parts = [rows[name][pods] for name in {INTERNED[field] for field in fields & INTERNED.keys()}]
        if schedulers:
            parts.append(self._tables.shapes["scheduler"][rows["shape"][pods]])
        if others := tuple(fields - INTERNED.keys()):
            seen: dict[Hashable, int] = {}
            parts.append(
                np.array([seen.setdefault(self.key(pod, others), len(seen)) for pod in pods.tolist()])
            )
        kinds = np.zeros(len(pods), np.int64)
        for part in parts:
            kinds = np.unique(kinds << 32 | part.astype(np.int64), return_inverse=True)[1]
        return kinds
