"""Requires or prefers that a node has, or lacks, some labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod
from vsched.framework.legacy.labels import keys


class NodeLabel(Plugin):
    """score = 100 * the share of the preferences that the node meets."""

    reads = ()
    reason = "node(s) didn't have the requested labels"

    def __init__(
        self,
        present_labels: Sequence[str] = (),
        absent_labels: Sequence[str] = (),
        present_labels_preference: Sequence[str] = (),
        absent_labels_preference: Sequence[str] = (),
    ) -> None:
        self._required = _wishes(present_labels, absent_labels, "Labels")
        self._preferred = _wishes(present_labels_preference, absent_labels_preference, "LabelsPreference")

    def filter(self, pod: Pod, nodes: Nodes) -> NDArray[np.bool_]:
        return np.equal(_met(self._required, nodes), len(self._required))

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[np.int64]:
        return 100 * _met(self._preferred, nodes) // max(len(self._preferred), 1)


def _wishes(present: Sequence[str], absent: Sequence[str], suffix: str) -> list[tuple[str, bool]]:
    present, absent = keys(present, f"present{suffix}"), keys(absent, f"absent{suffix}")
    if both := set(present) & set(absent):
        raise ValueError(f"{min(both)} is in both present{suffix} and absent{suffix}")
    return [(key, key in present) for key in (*present, *absent)]


def _met(wishes: list[tuple[str, bool]], nodes: Nodes) -> NDArray[np.int64]:
    count = np.zeros(len(nodes), np.int64)
    for key, present in wishes:
        count += nodes.has_label(key) == present
    return count
