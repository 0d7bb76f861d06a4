"""Drains that follow one another, as in an upgrade. After each, its nodes come back empty."""

from collections import defaultdict
from itertools import count

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.whatif.drain.eviction import NodeDisruption
from vsched.whatif.drain.rescheduling import Rescheduling
from vsched.whatif.drain.simulation import DrainEffects, DrainSimulation
from vsched_kernels.columns.tables import NONE


class WaveSimulation(DrainSimulation):
    """A simulation in which each drain starts from what the last one left."""

    def __init__(
        self, cluster: Cluster, disruption: NodeDisruption, config: Config | None, seed: int | None
    ) -> None:
        super().__init__(cluster, disruption, config, seed)
        self._arrived: dict[int, list[int]] = defaultdict(list)  # by slot: the pods that waves have put there
        # By pod: its position in `_pods`, or a later one if it has waited for a node between waves.
        self._positions = {pod: position for position, pod in enumerate(self._pods.tolist())}
        self._later_positions = count(len(self._pods))

    def pods_on(self, slots: list[int]) -> list[int]:
        """Return the pods that are on these nodes now."""
        found = []
        for slot in slots:
            pods = {*super().pods_on([slot]), *self._arrived[slot]}
            found += [pod for pod in pods if self.hosts[pod] == slot]
        return sorted(found, key=self._positions.__getitem__)

    def drain_wave(self, names: list[str]) -> DrainEffects:
        """Drain some prepared nodes for good, uncordon them, and schedule all pods that wait for a node."""
        self._gang_counts.recount(self.simulator.engine)
        self.workloads_left_pending = {}  # since waves try them again
        self._prepare_pods(self.pods_on([self._slots[name] for name in names]))
        effects = self._sort_pods(names, explained=False)
        self._switch_nodes(effects.slots)
        self._play(names, effects)
        self._settle(effects.rescheduling, effects.leaving)
        self._switch_nodes([])
        retried = self._new_rescheduling(effects.rescheduling, explained=False)
        retried.unplaced, self._retried = self._retried, []
        retried.take_over(self.settled, effects.rescheduling)
        # As after saving and loading the cluster, the pods that have waited now come after all others.
        retried.unplaced.sort(key=self._positions.__getitem__)
        self._positions.update(zip(retried.unplaced, self._later_positions, strict=False))
        retried.run()
        self._settle(retried, [])
        self.settled = retried
        # The wave answers for the pods that those preempt.
        own = effects.rescheduling
        stranded = [pod for pod in (*retried.unplaced, *retried.withheld) if pod in retried.evicted_from]
        own.batches[:0] = retried.batches
        own.lost |= retried.lost
        own.unplaced += stranded
        effects.passes &= not (retried.lost or stranded)
        return effects

    def _settle(self, rescheduling: Rescheduling, leaving: list[int]) -> None:
        """Make the state that a rescheduling has left the one that later disruptions start from."""
        gone = list({*leaving, *rescheduling.evicted_from})
        self.evicted.update(rescheduling.evicted_from, leaving)
        self.hosts[gone] = NONE
        self._terminating.difference_update(gone)
        self.records.read(list(rescheduling.placed))
        self.budgets.count(self._note_replaced(rescheduling), gone)
        for pod, slot in rescheduling.placed.items():
            self.hosts[pod] = slot
            self._arrived[slot].append(pod)
        self.replacements.renew_volumes(list(rescheduling.placed))
