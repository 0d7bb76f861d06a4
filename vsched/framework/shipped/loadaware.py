"""LoadAware, a score plugin that goes by measured usage."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod
from vsched.framework.shipped.usage import RESOURCES, read_usage


class LoadAware(Plugin):
    """Prefer the nodes that are measured to be idle, whatever their pods request.

    score = 100 * the weighted mean over CPU and memory of 1 - (usage + the pod's request) / allocatable

    A node's usage is a percentile of its samples in `file`. A node with no sample gets 0.
    """

    reads = ("requests",)

    def __init__(
        self,
        file: str | os.PathLike[str],
        percentile: float = 95,
        cpu_weight: float = 1,
        memory_weight: float = 1,
    ) -> None:
        if not 0 <= percentile <= 100:
            raise ValueError("percentile must be from 0 to 100")
        if not (cpu_weight >= 0 and memory_weight >= 0 and 0 < cpu_weight + memory_weight < np.inf):
            raise ValueError("cpuWeight and memoryWeight cannot be negative, or both 0")
        self.weights = cpu_weight, memory_weight
        samples = read_usage(Path(file))
        names = sorted(samples)
        self._names = np.array(names)  # the nodes that have samples, sorted
        usage = [np.percentile(np.array(samples[name], float), percentile, axis=0) for name in names]
        self._usage = np.array(usage).T  # a row for each of RESOURCES, and a column for each of those nodes

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[np.float64]:
        """Score each node by the share of it that would stay idle. Raise ValueError if none has a sample."""
        columns = np.searchsorted(self._names, nodes.names).clip(max=len(self._names) - 1)
        measured = self._names[columns] == nodes.names
        if not measured.any():
            raise ValueError("its file has a sample of none of the nodes")
        idle = [
            1 - (usage[columns] + pod.requests[resource]) / np.maximum(nodes.allocatable(resource), 1)
            for resource, usage in zip(RESOURCES, self._usage, strict=True)
        ]
        mean = np.average(np.clip(idle, 0, 1), axis=0, weights=self.weights)
        return np.where(measured, np.round(100 * mean), 0)
