"""What a `Result` keeps, for `Frames` to build its frames from when they are asked for."""

from typing import NamedTuple

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.engine.batch import Decisions
from vsched.engine.utilisation import SavedUsage


class ResultParts(NamedTuple):
    """A batch's decisions, and all that gives their numbers a meaning."""

    catalog: Catalog
    node_names: Ints  # by slot: the tag of the node's name
    decisions: Decisions
    usages: tuple[SavedUsage, SavedUsage]  # before the batch, and after it
    cluster: Cluster | None  # has the workloads; without it, they are known only from the pending pods
