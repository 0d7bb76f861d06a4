"""Requires or prefers that a node has, or lacks, some labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod
from vsched.framework.legacy.labels import label_keys


class NodeLabel(Plugin):
    """Filters and scores nodes by which label keys they have, whatever the pod."""

    reads = ()
    reason = "node(s) didn't have the requested labels"

    def __init__(
        self,
        present_labels: Sequence[str] = (),
        absent_labels: Sequence[str] = (),
        present_labels_preference: Sequence[str] = (),
        absent_labels_preference: Sequence[str] = (),
    ) -> None:
        self._required = _conditions(present_labels, absent_labels, "Labels")
        self._preferred = _conditions(present_labels_preference, absent_labels_preference, "LabelsPreference")

    def filter(self, pod: Pod, nodes: Nodes) -> NDArray[np.bool_]:
        """Pass the nodes that meet every requirement."""
        return np.equal(_count_met(self._required, nodes), len(self._required))

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[np.int64]:
        """Score each node by the percentage of the preferences that it meets."""
        return 100 * _count_met(self._preferred, nodes) // max(len(self._preferred), 1)


def _conditions(present: Sequence[str], absent: Sequence[str], suffix: str) -> list[tuple[str, bool]]:
    """Pair each key with whether a node should have it. `suffix` completes the arguments' names."""
    present = label_keys(present, f"present{suffix}")
    absent = label_keys(absent, f"absent{suffix}")
    if both := set(present) & set(absent):
        raise ValueError(f"{min(both)} is in both present{suffix} and absent{suffix}")
    return [(key, key in present) for key in (*present, *absent)]


def _count_met(conditions: list[tuple[str, bool]], nodes: Nodes) -> NDArray[np.int64]:
    """Count the conditions that each node meets."""
    count = np.zeros(len(nodes), np.int64)
    for key, present in conditions:
        count += nodes.has_label(key) == present
    return count
