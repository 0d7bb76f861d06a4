"""Measure deciding on the mixed workload with a plugin in Python, and with one in Numba."""

import argparse
import statistics
from typing import Any

import numpy as np

import vsched
from vsched import synthetic
from vsched.framework import Nodes, Plugin, Pod, compiled


class Static(Plugin):
    """A plugin in Python, with another answer for each app and many different scores."""

    reads = ("labels",)

    def filter(self, pod: Pod, nodes: Nodes) -> Any:
        return np.arange(len(nodes)) % 50 != int(pod.labels["app"].rpartition("-")[2]) % 50

    def score(self, pod: Pod, nodes: Nodes) -> Any:
        return (np.arange(len(nodes)) * 7 + int(pod.labels["app"].rpartition("-")[2])) % 101


class FewestPods(Plugin):
    """A plugin in Numba, which prefers the nodes with the fewest pods."""

    @compiled
    def score_kernel(requests: Any, allocatable: Any, free: Any, values: Any, out: Any) -> None:
        for node in range(len(out)):
            out[node] = 100.0 * free[3, node] / max(allocatable[3, node], 1)


def main() -> None:
    """Print the rate of deciding with no plugin, and with each of the two."""
    parser = argparse.ArgumentParser(prog="python -m bench.plugins", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    cluster = vsched.load(synthetic.generate("mixed", options.nodes, options.pods))
    for name, plugins in (("none", []), ("static", [Static()]), ("Numba", [FewestPods()])):
        runs = [vsched.schedule(cluster, plugins=plugins).summary for _ in range(options.repeats)]
        rate = options.pods / statistics.median(run.seconds.schedule for run in runs)
        print(f"{name:8}{rate:10,.0f} pods/s{runs[0].scheduled:10,} placed")


if __name__ == "__main__":
    main()
