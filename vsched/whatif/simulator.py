"""An engine on a private copy of a cluster, on which a question tries things out."""

import time

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.arrays import Ints
from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.engine.batch import Batch, Decisions
from vsched.engine.engine import Engine
from vsched.engine.ordered_ready import decide_in_order
from vsched.engine.result import Result, Seconds
from vsched.whatif.reservations import ReservationTracker, has_reserve_plugins
from vsched.whatif.tasks import stop_if_cancelled
from vsched_kernels import entries


class Simulator:
    """Schedules batch after batch on one cluster. Between batches, a question changes `engine` itself."""

    def __init__(self, cluster: Cluster, config: Config | None, seed: int | None) -> None:
        for entry in entries.SCHEDULING:
            entry.load()
        self.cluster = cluster
        self.catalog = cluster.catalog
        self.store = cluster.packer.store
        self.engine = Engine.of(cluster, config or default_config(), seed=seed)
        self._reservations = None
        if has_reserve_plugins(self.engine.config):
            self._reservations = ReservationTracker(self.engine)
        self.reset_baseline()

    def reset_baseline(self) -> None:
        """Make later results count their seconds, and their utilisation `before`, from this moment."""
        self._utilisation_before = self.engine.read_utilisation()
        self._started = time.perf_counter()

    def schedule(self, pods: Ids, explained: bool = True) -> Decisions:
        """Schedule pods that the engine knows and has on no node, as one `Batch`."""
        stop_if_cancelled()
        if self._reservations:
            self._reservations.catch_up()
        decisions = Batch(self.engine, pods, explained=explained).run(lambda *_: stop_if_cancelled())
        if self._reservations:
            self._reservations.record(decisions)
        return decisions

    def schedule_pending(self, pods: Ids, explained: bool = True) -> Decisions:
        """Schedule the pending pods of the input, but for those that a StatefulSet would never create."""
        if not self.cluster.made_in_order:
            return self.schedule(pods, explained)
        start = self.engine.mark()

        def decide(created: Ids) -> Decisions:
            self.engine.undo(start)
            return self.schedule(created, explained)

        return decide_in_order(self.cluster, pods, decide)

    def schedule_backlog(self) -> Decisions:
        """Schedule the cluster's pending pods, and take the state that follows as the baseline."""
        decisions = self.schedule_pending(self.cluster.pending)
        self.reset_baseline()
        return decisions

    def result(self, decisions: Decisions) -> Result:
        """Wrap the latest batch's decisions in a result that compares the baseline with the present."""
        seconds = Seconds(self.cluster.load_seconds, time.perf_counter() - self._started)
        readings = self._utilisation_before, self.engine.read_utilisation()
        return Result(self.catalog, self.engine.names, decisions, readings, seconds, self.cluster)

    def close(self) -> None:
        """Have plugins give back all that they reserved, since none of it has really happened."""
        if self._reservations:
            self._reservations.close()


def concat_ids(*parts: Ints | list[int]) -> Ids:
    """Join arrays and lists of rows or slots into one array of the type that the engine takes."""
    if len(parts) == 1:
        return np.array(parts[0], np.int32)
    return np.concatenate([np.asarray(part, np.int32) for part in parts]) if parts else np.zeros(0, np.int32)
