"""Refuses a cluster for which the engine's arrays would be too large, before any is made."""

import numpy as np

from vsched.cluster.cluster import Cluster
from vsched.errors import InputError
from vsched.objects.findings import and_more, warn
from vsched.objects.rules import MOST_TOPOLOGY_KEYS, TOO_MANY_TERMS
from vsched_kernels.columns.tables import NONE

# The engine keeps an array of all nodes for each of these.
MOST_DRIVERS = 1000
MOST_CAPACITY_CLASSES = 10_000


def check_limits(cluster: Cluster) -> None:
    """Raise InputError if a cluster is past a limit. Warn of running pods whose terms are past one."""
    catalog = cluster.catalog
    topologies = catalog.topologies.array["key"]
    counts = (
        ("topology keys", len(set(topologies.tolist()) - {NONE}), MOST_TOPOLOGY_KEYS),
        ("CSI drivers", len(catalog.drivers), MOST_DRIVERS),
        ("storage classes that report capacity", len(catalog.capacity_classes), MOST_CAPACITY_CLASSES),
    )
    for what, count, limit in counts:
        if count > limit:
            raise InputError(f"the input names {count:,} {what}; the limit is {limit:,}")
    if TOO_MANY_TERMS in catalog.texts.values:
        reasons = catalog.shapes.array["unsupported"][catalog.pods.array["shape"][cluster.placed]]
        pods = cluster.placed[np.flatnonzero(reasons == catalog.texts(TOO_MANY_TERMS))]
        if len(pods):
            which = catalog.pod_name(pods[0]) + and_more(len(pods))
            warn(f"running Pod {which}: {TOO_MANY_TERMS}, so they neither draw nor repel other pods")
