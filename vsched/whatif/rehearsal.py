"""Lets something happen to nodes, schedules the pods that it displaces, and takes it all back."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.config.profile import Config
from vsched.engine.batch import Decisions, Status
from vsched.engine.spans import Ints
from vsched.objects.admission import Admission
from vsched.objects.node import Node
from vsched.whatif.budgets import Budgets, Strain
from vsched.whatif.claims import Claims
from vsched.whatif.eviction import Event, Fate, Verdict
from vsched.whatif.stage import Stage, joined
from vsched_kernels.tables import LARGEST, NONE


@dataclass(frozen=True)
class Aftermath:
    pods: Ids  # all that were on the nodes, in input order
    fates: Ints
    decisions: Decisions
    budgets: list[Strain]
    pins: list[tuple[int, str, str | None]]  # a pod, its claim and the volume
    returned: int  # pods that tolerate the change, and are put on one of the nodes again


class Rehearsal:
    def __init__(self, cluster: Cluster, event: Event, config: Config | None, seed: int | None) -> None:
        """It rewrites rows of the cluster, which must be nobody else's."""
        self.stage = stage = Stage(cluster, config, seed)
        self.backlog = stage.settle()
        self._event, self._claims = event, Claims(stage)
        self._budgets = Budgets(stage, self.backlog) if event.kind == "drain" else None
        catalog, state, admission = stage.catalog, stage.engine.state, Admission(stage.store)
        self._verdicts = [event.verdict(each, admission) for each in catalog.tenures.values]
        self._fates = np.array([each.fate for each in self._verdicts], np.int8)[catalog.pod_tenures]
        self._fates[catalog.pods.array["terminating"] & (self._fates != Fate.STAYS)] = Fate.ENDS
        self.hosts = state.placements["node"][: catalog.pods.count].copy()
        self._pods = joined(cluster.placed, cluster.pending)
        self._by_host = np.argsort(self.hosts[self._pods], kind="stable")
        self._starts = np.searchsorted(self.hosts[self._pods[self._by_host]], range(state.nodes.end + 1))
        self._rows: Ids = np.array(state.nodes.row)
        self._changed = np.full(len(self._rows), NONE, np.int32)  # by slot, its row after the event
        self._successors = catalog.pods.array["volumes"].copy()
        self._to_restore = joined()

    def verdict(self, pod: int) -> Verdict:
        return self._verdicts[self.stage.catalog.pod_tenures[pod]]

    def prepare(self, names: list[str]) -> None:
        """Pack all that nodes will need. The engine takes in new rows best when they come together."""
        stage, slots = self.stage, self.stage.engine.slots_named(names)
        fresh, pods = self._changed[slots] == NONE, self._pods_on(slots[self._changed[slots] == NONE])
        for name, slot, wanted in zip(names, slots.tolist(), fresh.tolist(), strict=True):
            if wanted:
                changed = self._event.changed(stage.store[Node]["", name])
                self._changed[slot] = stage.cluster.packer.node(name, changed)
        for pod in pods[(self._successors[pods] != NONE) & (self._fates[pods] == Fate.MOVES)].tolist():
            self._successors[pod] = self._claims.renewed(pod)

    @contextlib.contextmanager
    def after(self, names: list[str]) -> Iterator[Aftermath]:
        """For prepared nodes. Within the block, the engine is in the state that follows."""
        engine = self.stage.engine
        slots = engine.slots_named(names)
        # The nodes of the turn before are put back only now, which saves the engine a refresh.
        hosts = set(slots.tolist())
        earlier = [slot for slot in self._to_restore.tolist() if slot not in hosts]
        engine.set_nodes(joined(self._rows[earlier], self._changed[slots]))
        self._to_restore = slots
        pods = self._pods_on(slots)
        fates, start = self._fates[pods], engine.mark()
        moving, affected = pods[fates == Fate.MOVES], set(names)
        pins = [
            (pod, *pin)
            for pod in moving[self._successors[moving] != NONE].tolist()
            for pin in self._claims.pins(pod, affected)
        ]
        engine.remove_pods(pods[fates != Fate.STAYS])
        # A successor is the same row, so that a seed breaks its ties alike however a sweep is cut up.
        rows, emptied = engine.state.tables.pods, engine.mark()
        own = rows[moving]
        rows["started"][moving], rows["volumes"][moving] = LARGEST, self._successors[moving]
        rows["nominated"][moving] = NONE
        try:
            made, lost = self.stage.decide(moving), pods[fates == Fate.LOST]
            unreplaced = joined(made.pods[made.status != Status.Scheduled], lost)
            budgets = self._budgets.strained(joined(moving, lost), unreplaced) if self._budgets else []
            yield Aftermath(
                pods, fates, made, budgets, pins, sum(map(hosts.__contains__, made.node.tolist()))
            )
        finally:
            engine.undo(emptied)
            rows[moving] = own
            engine.undo(start)

    def _pods_on(self, slots: Ids) -> Ids:
        parts = [self._by_host[self._starts[slot] : self._starts[slot + 1]] for slot in slots.tolist()]
        return self._pods[np.sort(joined(*parts))]
