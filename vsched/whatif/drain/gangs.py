"""Finds the gangs that a disruption leaves below their minimum."""

from collections.abc import Iterable

import numpy as np

from vsched.engine.broken_gangs import short_gangs
from vsched.engine.engine import Engine
from vsched.engine.messages import describe_gang
from vsched.whatif.simulator import concat_ids
from vsched_kernels.columns.tables import NONE


class GangCounts:
    """How many members each gang has on nodes before a disruption."""

    def __init__(self, engine: Engine) -> None:
        self._catalog = catalog = engine.catalog
        self._by_gang, self._by_pod_set = engine.gang_members()
        # Copies, since a pod's row is rewritten while it stands for its replacement.
        self._gangs = catalog.pods.array["gang"].copy()
        self._pod_sets = catalog.pods.array["pod_set"].copy()

    def recount(self, engine: Engine) -> None:
        """Start from the engine's present state, after a disruption that was not taken back."""
        self._by_gang, self._by_pod_set = engine.gang_members()

    def broken_by(self, gone: Iterable[int]) -> list[str]:
        """Name the gangs that are short without some pods."""
        if not len(self._by_gang):
            return []
        pods = concat_ids(list(set(gone)))
        pods = pods[self._gangs[pods] != NONE]
        if not len(pods):
            return []
        by_gang, by_pod_set = self._by_gang.copy(), self._by_pod_set.copy()
        np.subtract.at(by_gang, self._gangs[pods], 1)
        np.subtract.at(by_pod_set, self._pod_sets[pods], 1)
        short = short_gangs(self._catalog, self._gangs[pods], by_gang, by_pod_set)
        return [describe_gang(self._catalog, gang) for gang in short.tolist()]
