"""Seeded random clusters of thousands of nodes, as a team might really have them. They are for timing.

The small clusters draw their rules from a few shared labels, so that corner cases meet. At this size that
would leave hardly a pod a node. Here each app has its own labels, and only rules that its size allows.
"""

from bench.differential.generator.large.cluster import LargeCluster, large_cluster

__all__ = ["LargeCluster", "large_cluster"]
