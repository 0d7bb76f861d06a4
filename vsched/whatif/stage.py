"""An engine on a cluster of one's own, and what it decides as frames."""

import time
from dataclasses import dataclass

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.engine.batch import Batch, Decisions
from vsched.engine.engine import Engine
from vsched.engine.result import Result, Seconds, Summary
from vsched.engine.spans import Ints
from vsched.engine.usage import Reading
from vsched.objects.node import BETA_ZONE, ZONE, Node
from vsched_kernels import entries


@dataclass(frozen=True, eq=False)
class Outcome:
    """The frames of a `Result`, which unlike it can leave the machine that they were made on."""

    summary: Summary
    placements: pl.DataFrame
    utilisation: pl.DataFrame

    @classmethod
    def of(cls, result: Result) -> "Outcome":
        return cls(result.summary, result.placements, result.utilisation)


class Stage:
    def __init__(self, cluster: Cluster, config: Config | None, seed: int | None) -> None:
        for entry in entries.SCHEDULING:
            entry.load()
        self.cluster, self.catalog, self.store = cluster, cluster.catalog, cluster.packer.store
        self.engine = Engine.of(cluster, config or default_config(), seed=seed)
        self.begin()

    def begin(self) -> None:
        """Take this moment for the `before` of results."""
        self._before, self._started = Reading(self.engine.state), time.perf_counter()

    def decide(self, pods: Ids) -> Decisions:
        return Batch(self.engine, pods).run()

    def settle(self) -> Decisions:
        """Place the backlog, as the scheduler would have before anything else happens."""
        made = self.decide(self.cluster.pending)
        self.begin()
        return made

    def result(self, made: Decisions) -> Result:
        seconds = Seconds(self.cluster.load_seconds, time.perf_counter() - self._started)
        readings = self._before, Reading(self.engine.state)
        return Result(self.catalog, self.engine.names, made, readings, seconds)


def joined(*parts: Ints | list[int]) -> Ids:
    return np.concatenate([np.asarray(part, np.int32) for part in parts]) if parts else np.zeros(0, np.int32)


def requested(catalog: Catalog, row: int) -> dict[str, int]:
    """A row of `Tables.requests`, by the names of resources."""
    own = catalog.requests.array[row]
    scalars = catalog.scalar_requests.array[span_rows(own["scalars"])][["resource", "amount"]].tolist()
    dense = enumerate(own[["cpu", "memory", "ephemeral_storage"]].tolist())
    return {catalog.tags.texts[tag]: amount for tag, amount in (*dense, *scalars) if amount}


def zone_of(node: Node) -> str | None:
    labels = node.metadata.labels or {}
    return labels.get(ZONE, labels.get(BETA_ZONE))


def zones_of(cluster: Cluster) -> pl.DataFrame:
    rows = [(name, zone_of(node)) for (_, name), node in cluster.packer.store[Node].items()]
    return pl.DataFrame(rows, schema={"node": pl.String, "zone": pl.String}, orient="row")
