"""Reads the zones of nodes from their labels."""

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.objects.node import BETA_ZONE, ZONE, Node


def zone_of(node: Node) -> str | None:
    """Return a node's zone, from the current label or else the deprecated one."""
    labels = node.metadata.labels or {}
    return labels.get(ZONE, labels.get(BETA_ZONE))


def zones_of(cluster: Cluster) -> pl.DataFrame:
    """Return a frame with a row for each `node` of the cluster, and its `zone`."""
    rows = [(name, zone_of(node)) for (_, name), node in cluster.packer.store[Node].items()]
    return pl.DataFrame(rows, schema={"node": pl.String, "zone": pl.String}, orient="row")
