"""An engine on a cluster of one's own, for a question to try things on."""

import time

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.arrays import Ints
from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.engine.batch import Batch, Decisions
from vsched.engine.engine import Engine
from vsched.engine.result import Result, Seconds
from vsched.whatif.executors import stop_if_abandoned
from vsched.whatif.reservations import Accounts, keeps_account
from vsched_kernels import entries


class Stage:
    def __init__(self, cluster: Cluster, config: Config | None, seed: int | None) -> None:
        for entry in entries.SCHEDULING:
            entry.load()
        self.cluster, self.catalog, self.store = cluster, cluster.catalog, cluster.packer.store
        self.engine = Engine.of(cluster, config or default_config(), seed=seed)
        self._accounts = Accounts(self.engine) if keeps_account(self.engine.config) else None
        self.begin()

    def begin(self) -> None:
        """Take this moment for the `before` of results."""
        self._before, self._started = self.engine.read_utilisation(), time.perf_counter()

    def decide(self, pods: Ids) -> Decisions:
        stop_if_abandoned()
        if self._accounts:
            self._accounts.catch_up()
        made = Batch(self.engine, pods).run(lambda *_: stop_if_abandoned())
        if self._accounts:
            self._accounts.note(made)
        return made

    def close(self) -> None:
        """Have plugins give back all that they reserved, since none of it has happened."""
        if self._accounts:
            self._accounts.close()

    def settle(self) -> Decisions:
        """Place the backlog, as the scheduler would have before anything else happens."""
        made = self.decide(self.cluster.pending)
        self.begin()
        return made

    def result(self, made: Decisions) -> Result:
        seconds = Seconds(self.cluster.load_seconds, time.perf_counter() - self._started)
        readings = self._before, self.engine.read_utilisation()
        return Result(self.catalog, self.engine.names, made, readings, seconds)


def joined(*parts: Ints | list[int]) -> Ids:
    return np.concatenate([np.asarray(part, np.int32) for part in parts]) if parts else np.zeros(0, np.int32)
