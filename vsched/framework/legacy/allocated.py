"""Two scoring strategies of NodeResourcesFit as plugins, for a profile whose Fit has another strategy."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod


class _Allocated(Plugin):
    """Scores a node by the weighted mean, over resources, of 100 * (free or requested) / allocatable."""

    prefers_full: ClassVar[bool]  # whether the requested share is scored, and not the free one

    def __init__(self, resources: Sequence[Mapping[str, Any]] = ()) -> None:
        given = {each["name"]: each.get("weight") or 1 for each in resources}
        self._weights = given or {"cpu": 1, "memory": 1}
        if not all(isinstance(weight, int) and 1 <= weight <= 100 for weight in self._weights.values()):
            raise ValueError("a resource's weight must be from 1 to 100")

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[np.int64]:
        """Score each node as it would be with the pod on it."""
        total, weights = np.zeros((2, len(nodes)), np.int64)
        requests = pod.scored_requests
        for resource, weight in self._weights.items():
            # An extended resource counts only for a pod that asks for it.
            if resource not in requests:
                continue
            allocatable = nodes.allocatable(resource)
            used = np.minimum(nodes.scored_requested(resource) + requests[resource], allocatable)
            scored = used if self.prefers_full else allocatable - used
            total += weight * (100 * scored // np.maximum(allocatable, 1))
            weights += weight * (allocatable > 0)
        return np.asarray(total // np.maximum(weights, 1))


class NodeResourcesLeastAllocated(_Allocated):
    """Prefers the emptiest nodes."""

    prefers_full = False


class NodeResourcesMostAllocated(_Allocated):
    """Prefers the fullest nodes."""

    prefers_full = True
