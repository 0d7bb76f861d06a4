"""Two strategies of NodeResourcesFit as plugins, for a profile that has given its own to a third."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod


class _Allocated(Plugin):
    """score = the weighted mean over the resources of 100 * (free, or requested) / allocatable."""

    packs: ClassVar[bool]

    def __init__(self, resources: Sequence[Mapping[str, Any]] = ()) -> None:
        self._weights = {each["name"]: each.get("weight") or 1 for each in resources} or {
            "cpu": 1,
            "memory": 1,
        }
        if not all(isinstance(weight, int) and 1 <= weight <= 100 for weight in self._weights.values()):
            raise ValueError("a resource's weight must be from 1 to 100")

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[np.int64]:
        total, weights = np.zeros((2, len(nodes)), np.int64)
        requests = pod.scored_requests
        for resource, weight in self._weights.items():
            # An extended resource counts only for a pod that asks for it.
            if resource in requests:
                allocatable = nodes.allocatable(resource)
                used = np.minimum(nodes.scored_requested(resource) + requests[resource], allocatable)
                total += weight * (
                    100 * (used if self.packs else allocatable - used) // np.maximum(allocatable, 1)
                )
                weights += weight * (allocatable > 0)
        return np.asarray(total // np.maximum(weights, 1))


class NodeResourcesLeastAllocated(_Allocated):
    packs = False


class NodeResourcesMostAllocated(_Allocated):
    packs = True
