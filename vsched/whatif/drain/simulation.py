"""Lets something happen to nodes, schedules the pods that it displaces, and takes it all back."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.config.profile import Config
from vsched.controlplane.admission import Admission
from vsched.engine.batch import Decisions, Status
from vsched.objects.node import Node
from vsched.whatif.drain.budgets import Budgets, Strain
from vsched.whatif.drain.eviction import Event, Fate, Verdict
from vsched.whatif.drain.volumes import Claims
from vsched.whatif.simulator import Stage, joined
from vsched_kernels.columns.tables import NONE

# NumPy compares an array with an enum several times slower than with its number.
_MOVES, _LOST, _STAYS, _SCHEDULED = map(int, (Fate.MOVES, Fate.LOST, Fate.STAYS, Status.Scheduled))


@dataclass(frozen=True)
class Aftermath:
    decisions: Decisions
    stranded: Ids
    lost: Ids
    staying: Ids
    budgets: list[Strain]
    pins: list[tuple[int, str, str | None]]  # a pod, its claim and the volume
    returned: int  # pods that tolerate the change, and are put on one of the nodes again


class Rehearsal:
    def __init__(self, cluster: Cluster, event: Event, config: Config | None, seed: int | None) -> None:
        """It rewrites rows of the cluster, which must be nobody else's."""
        self.stage = stage = Stage(cluster, config, seed)
        backlog = stage.settle()
        self._event, self._claims = event, Claims(stage)
        self._budgets = Budgets(stage, backlog) if event.kind == "drain" else None
        catalog, admission = stage.catalog, Admission(stage.store)
        self._verdicts = [event.verdict(each, admission) for each in catalog.eviction_infos.values]
        self._fates = np.array([each.fate for each in self._verdicts], np.int8)[catalog.pod_eviction_infos]
        self._fates[catalog.pods.array["terminating"] & (self._fates != Fate.STAYS)] = Fate.ENDS
        self.hosts = stage.engine.node_of(np.arange(catalog.pods.count))
        self._pods = joined(cluster.placed, cluster.pending)
        self._by_host = np.argsort(self.hosts[self._pods], kind="stable")
        self._rows = stage.engine.node_rows()
        self._starts = np.searchsorted(self.hosts[self._pods[self._by_host]], range(len(self._rows) + 1))
        self._changed = np.full(len(self._rows), NONE, np.int32)  # by slot, its row after the event
        self._successors = catalog.pods.array["volumes"].copy()
        self._slots: dict[str, int] = {}  # of the nodes that are prepared
        self._to_restore: list[int] = []
        catalog.pods.array["nominated"] = NONE

    def verdict(self, pod: int) -> Verdict:
        return self._verdicts[self.stage.catalog.pod_eviction_infos[pod]]

    def prepare(self, names: list[str]) -> None:
        """Pack all that nodes will need. The engine takes in new rows best when they come together."""
        stage, fresh = self.stage, sorted({name for name in names if name not in self._slots})
        slots = stage.engine.slots_named(fresh)
        self._slots.update(zip(fresh, slots.tolist(), strict=True))
        changed = {("", name): self._event.changed(stage.store[Node]["", name]) for name in fresh}
        self._changed[slots] = stage.cluster.packer.nodes(changed)
        pods = self._pods_on(slots.tolist())
        for pod in pods[(self._successors[pods] != NONE) & (self._fates[pods] == _MOVES)].tolist():
            self._successors[pod] = self._claims.renewed(pod)

    @contextlib.contextmanager
    def after(self, names: list[str]) -> Iterator[Aftermath]:
        """For prepared nodes. Within the block, the engine is in the state that follows."""
        engine, slots = self.stage.engine, list(map(self._slots.__getitem__, names))
        # The nodes of the turn before are put back only now, in the same call.
        earlier, self._to_restore = self._to_restore, slots
        engine.retaint(joined(earlier + slots), joined(self._rows[earlier], self._changed[slots]))
        pods = self._pods_on(slots)
        fates, start = self._fates[pods], engine.mark()
        moving, lost, affected = pods[fates == _MOVES], pods[fates == _LOST], set(names)
        mounting = moving[self._successors[moving] != NONE]
        pins = [(pod, *pin) for pod in mounting.tolist() for pin in self._claims.pins(pod, affected)]
        engine.remove_pods(pods[fates != _STAYS])
        emptied = engine.mark()
        try:
            with engine.recreated(moving, self._successors[moving]):
                try:
                    made = self.stage.decide(moving)
                    stranded = made.pods[made.status != _SCHEDULED]
                    budgets = self._budgets.strained(moving, stranded, lost) if self._budgets else []
                    returned = sum(map(set(slots).__contains__, made.node.tolist()))
                    yield Aftermath(made, stranded, lost, pods[fates == _STAYS], budgets, pins, returned)
                finally:
                    # A pod must leave a node with the volumes that it came with.
                    if len(mounting):
                        engine.undo(emptied)
        finally:
            engine.undo(start)

    def _pods_on(self, slots: list[int]) -> Ids:
        """In input order."""
        parts = [self._by_host[self._starts[slot] : self._starts[slot + 1]] for slot in slots]
        return self._pods[parts[0] if len(parts) == 1 else np.sort(joined(*parts))]
