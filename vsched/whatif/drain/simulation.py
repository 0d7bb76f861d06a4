"""Disrupts some nodes, schedules replacements for the pods that this evicts, and undoes it all."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.config.profile import Config
from vsched.controlplane.admission import Admission
from vsched.engine.batch import Decisions, Status
from vsched.objects.node import Node
from vsched.whatif.drain.budgets import BudgetChecker, BudgetConflict
from vsched.whatif.drain.eviction import Impact, NodeDisruption, PodImpact
from vsched.whatif.drain.volumes import PinnedClaim, ReplacementVolumes
from vsched.whatif.simulator import Simulator, concat_ids
from vsched_kernels.columns.tables import NONE

# NumPy compares an array with an enum several times slower than with its number.
_REPLACED = int(Impact.REPLACED)
_LOST = int(Impact.LOST)
_STAYS = int(Impact.STAYS)
_SCHEDULED = int(Status.Scheduled)


@dataclass(frozen=True)
class DrainEffects:
    """What disrupting some nodes does to their pods. A replacement has the row of the pod it replaces."""

    decisions: Decisions  # for the replacements
    stranded: Ids  # pods whose replacements get no node
    lost: Ids  # evicted pods that nothing replaces
    staying: Ids  # pods that are not evicted
    budgets: list[BudgetConflict]
    pinned: list[PinnedClaim]
    returned: int  # replacements that tolerate the disruption, and land on one of the nodes again


class DrainSimulation:
    """Tries one kind of disruption on any number of sets of nodes, each time from the same state.

    Call `prepare` for the nodes, then `disrupt` for each set of them.
    """

    def __init__(
        self, cluster: Cluster, disruption: NodeDisruption, config: Config | None, seed: int | None
    ) -> None:
        """Schedule the backlog, and note where every pod then is. The cluster must be a private copy."""
        self.simulator = Simulator(cluster, config, seed)
        backlog = self.simulator.schedule_backlog()
        catalog, engine = self.simulator.catalog, self.simulator.engine
        self._disruption = disruption
        self._volumes = ReplacementVolumes(self.simulator)
        # Only a drain goes through the eviction API.
        self._budgets = BudgetChecker(self.simulator, backlog) if disruption.kind == "drain" else None

        # Pods share a few distinct EvictionInfos, so the impact is worked out once for each of those.
        admission = Admission(self.simulator.store)
        self._impact_by_info = [disruption.impact(info, admission) for info in catalog.eviction_infos.values]
        kinds = np.array([impact.kind for impact in self._impact_by_info], np.int8)
        self._impacts = kinds[catalog.pod_eviction_infos]  # by pod
        self._impacts[catalog.pods.array["terminating"] & (self._impacts != _STAYS)] = Impact.TERMINATING

        self.hosts = engine.node_of(np.arange(catalog.pods.count))  # by pod, its node's slot or NONE
        self._node_rows = engine.node_rows()  # by slot, the node's row in the catalog
        self._disrupted_rows = np.full(len(self._node_rows), NONE, np.int32)  # the same, once disrupted
        self._slots: dict[str, int] = {}  # by name, for the nodes that are prepared
        self._still_disrupted: list[int] = []  # the slots of the latest call of `disrupt`

        # The pods on a slot are at the positions `_by_host[_starts[slot] : _starts[slot + 1]]` of `_pods`.
        self._pods = concat_ids(cluster.placed, cluster.pending)
        self._by_host = np.argsort(self.hosts[self._pods], kind="stable")
        self._starts = np.searchsorted(self.hosts[self._pods[self._by_host]], range(len(self._node_rows) + 1))

        # By pod, its replacement's row of `Tables.pod_volumes`, or NONE.
        self._replacement_volumes = catalog.pods.array["volumes"].copy()
        # A replacement does not inherit the nomination of a pod of the backlog.
        catalog.pods.array["nominated"] = NONE

    def impact_on(self, pod: int) -> PodImpact:
        """Return what the disruption does to a pod if it hits the pod's node."""
        return self._impact_by_info[self.simulator.catalog.pod_eviction_infos[pod]]

    def prepare(self, names: list[str]) -> None:
        """Pack the disrupted form of these nodes, and the volumes of their pods' replacements.

        Pass many nodes at once: the engine takes in new rows fastest when they come together.
        """
        simulator = self.simulator
        new = sorted({name for name in names if name not in self._slots})
        slots = simulator.engine.slots_named(new)
        self._slots.update(zip(new, slots.tolist(), strict=True))
        nodes = {("", name): self._disruption.applied_to(simulator.store[Node]["", name]) for name in new}
        self._disrupted_rows[slots] = simulator.cluster.packer.nodes(nodes)
        pods = self._pods_on(slots.tolist())
        replaced = pods[self._impacts[pods] == _REPLACED]
        for pod in self._with_volumes(replaced).tolist():
            self._replacement_volumes[pod] = self._volumes.pack_for_replacement(pod)

    @contextlib.contextmanager
    def disrupt(self, names: list[str]) -> Iterator[DrainEffects]:
        """Disrupt some prepared nodes. Within the block, the engine is in the state that follows."""
        engine = self.simulator.engine
        slots = [self._slots[name] for name in names]
        self._switch_nodes(slots)
        pods = self._pods_on(slots)
        impacts = self._impacts[pods]
        displaced = pods[impacts == _REPLACED]
        lost = pods[impacts == _LOST]
        staying = pods[impacts == _STAYS]
        with_volumes = self._with_volumes(displaced).tolist()
        pinned = self._volumes.pinned_claims(with_volumes, set(names))

        before_eviction = engine.mark()
        engine.remove_pods(pods[impacts != _STAYS])
        after_eviction = engine.mark()
        try:
            with engine.recreated(displaced, self._replacement_volumes[displaced]):
                try:
                    decisions = self.simulator.schedule(displaced)
                    stranded = decisions.pods[decisions.status != _SCHEDULED]
                    budgets = self._budgets.conflicts(displaced, stranded, lost) if self._budgets else []
                    returned = sum(map(set(slots).__contains__, decisions.node.tolist()))
                    yield DrainEffects(decisions, stranded, lost, staying, budgets, pinned, returned)
                finally:
                    # A replacement must leave its node while it still has the volumes that it came with.
                    if with_volumes:
                        engine.undo(after_eviction)
        finally:
            engine.undo(before_eviction)

    def _switch_nodes(self, slots: list[int]) -> None:
        """Taint these nodes and restore those of the previous turn, in one call for speed."""
        previous = self._still_disrupted
        self._still_disrupted = slots
        rows = concat_ids(self._node_rows[previous], self._disrupted_rows[slots])
        self.simulator.engine.retaint(concat_ids(previous + slots), rows)

    def _pods_on(self, slots: list[int]) -> Ids:
        """Return the pods on these nodes: those that ran from the start, then the backlog's."""
        parts = [self._by_host[self._starts[slot] : self._starts[slot + 1]] for slot in slots]
        return self._pods[parts[0] if len(parts) == 1 else np.sort(concat_ids(*parts))]

    def _with_volumes(self, pods: Ids) -> Ids:
        return np.asarray(pods[self._replacement_volumes[pods] != NONE])
