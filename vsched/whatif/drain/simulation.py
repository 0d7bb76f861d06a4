"""Disrupts some nodes, has the pods that this evicts replaced, and undoes it all."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.cluster.missing_kinds import enforcing_pod_security
from vsched.config.profile import Config
from vsched.controlplane.eviction import Readiness
from vsched.controlplane.quota import is_exceeded
from vsched.controlplane.zone_health import ZoneHealth
from vsched.engine.batch import Status
from vsched.objects.node import Node
from vsched.whatif.drain.budgets import BudgetChecker, BudgetConflict
from vsched.whatif.drain.eviction import Impact, NodeDisruption
from vsched.whatif.drain.pods import PodRecords
from vsched.whatif.drain.replacements import PackedReplacements
from vsched.whatif.drain.rescheduling import Rescheduling
from vsched.whatif.drain.volumes import PinnedClaim
from vsched.whatif.simulator import Simulator, concat_ids
from vsched_kernels.columns.tables import NONE

_BACK_ON_LOST_NODE = "its replacement tolerates a lost node, and goes there"
_NO_NODE_BEFORE = "its replacement finds no node while the lost ones count"


@dataclass
class DrainEffects:
    """What disrupting some nodes does to pods."""

    slots: list[int]  # of the nodes
    rescheduling: Rescheduling  # has the pods that are moved, stranded or lost
    evicted: list[int] = field(default_factory=list)  # the running pods that the disruption itself evicts
    staying: list[int] = field(default_factory=list)
    empty_dir: list[int] = field(default_factory=list)  # pods for which kubectl needs --delete-emptydir-data
    # By pod: why it moves only once its Node is deleted.
    waiting: dict[int, str] = field(default_factory=dict)
    slowed: list[str] = field(default_factory=list)  # lost nodes that the node controller is slow to empty
    budgets: list[BudgetConflict] = field(default_factory=list)
    pinned: list[PinnedClaim] = field(default_factory=list)
    # Pods whose replacements land on one of the nodes again.
    returned: list[int] = field(default_factory=list)
    passes: bool = True  # all work goes on elsewhere, and nothing holds the disruption up

    @property
    def stranded(self) -> list[int]:
        """The pods whose replacements get no node, or are never created."""
        return [*self.rescheduling.unplaced, *self.rescheduling.withheld]


class DrainSimulation:
    """Tries one kind of disruption on any number of sets of nodes, each time from the same state.

    Call `prepare` for the nodes, then `disrupt` for each set of them.
    """

    def __init__(
        self, cluster: Cluster, disruption: NodeDisruption, config: Config | None, seed: int | None
    ) -> None:
        """Schedule the backlog, and note where every pod then is. The cluster must be a private copy."""
        self.simulator = Simulator(cluster, config, seed)
        catalog, engine = self.simulator.catalog, self.simulator.engine
        self.disruption = disruption
        self.records = PodRecords(cluster, disruption)
        self.replacements = PackedReplacements(self.simulator, self.records)
        self._backlog, self.budgets = self._settle_backlog()
        self.namespaces_with_pod_security = enforcing_pod_security(self.simulator.store)
        self._zones = ZoneHealth(self.simulator.store) if disruption.kind == "lose" else None

        self._pods = concat_ids(cluster.placed, cluster.pending)
        self.hosts = np.full(catalog.pods.count, NONE, np.int32)  # by pod, its node's slot or NONE
        self.hosts[self._pods] = engine.node_of(self._pods)
        self._terminating = set(np.flatnonzero(catalog.pods.array["terminating"]).tolist())
        self._node_rows = engine.node_rows()  # by slot, the node's row in the catalog
        self._disrupted_rows = np.full(len(self._node_rows), NONE, np.int32)  # the same, once disrupted
        self._slots: dict[str, int] = {}  # by name, for the nodes that are prepared
        self._still_disrupted: list[int] = []  # the slots of the latest call of `disrupt`
        # By pod: the row of the terminating pod that it leaves on a lost node.
        self._remains: dict[int, int] = {}

        # The pods on a slot are at the positions `_by_host[_starts[slot] : _starts[slot + 1]]` of `_pods`.
        self._by_host = np.argsort(self.hosts[self._pods], kind="stable")
        self._starts = np.searchsorted(self.hosts[self._pods[self._by_host]], range(len(self._node_rows) + 1))

    def prepare(self, names: list[str]) -> None:
        """Pack the disrupted form of these nodes, and the replacements of their pods.

        Pass many nodes at once: the engine takes in new rows fastest when they come together.
        """
        simulator = self.simulator
        new = sorted({name for name in names if name not in self._slots})
        slots = simulator.engine.slots_named(new)
        self._slots.update(zip(new, slots.tolist(), strict=True))
        nodes = {("", name): self.disruption.applied_to(simulator.store[Node]["", name]) for name in new}
        self._disrupted_rows[slots] = simulator.cluster.packer.nodes(nodes)
        pods = self.pods_on(slots.tolist()).tolist()
        self.records.read(pods)
        traits = self.records.traits
        leaving = [pod for pod in pods if traits[pod].impact.kind is not Impact.STAYS]
        replaced = [pod for pod in leaving if traits[pod].impact.kind is not Impact.LOST]
        self.replacements.prepare(replaced, self.hosts[replaced].tolist())
        if self._zones:
            self._pack_remains(leaving)

    @contextlib.contextmanager
    def disrupt(self, names: list[str]) -> Iterator[DrainEffects]:
        """Disrupt some prepared nodes. Within the block, the engine is in the state that follows."""
        engine = self.simulator.engine
        slots = [self._slots[name] for name in names]
        self._switch_nodes(slots)
        rescheduling = self._new_rescheduling(self._backlog)
        effects = DrainEffects(slots, rescheduling)
        pods = self.pods_on(slots).tolist()
        traits = self.records.traits
        effects.staying = [pod for pod in pods if traits[pod].impact.kind is Impact.STAYS]
        leaving = [pod for pod in pods if traits[pod].impact.kind is not Impact.STAYS]
        effects.evicted = [pod for pod in leaving if pod not in self._terminating]
        # A pod that is being deleted has its replacement already, unless its controller waits for it to go.
        displaced = [
            pod
            for pod in leaving
            if pod not in self._terminating
            or (traits[pod].impact.waits_until_gone and not self._is_unwanted(pod))
        ]
        if self.disruption.kind == "drain":
            effects.empty_dir = [pod for pod in leaving if traits[pod].has_empty_dir]
        movable = [pod for pod in displaced if traits[pod].impact.kind is not Impact.LOST]
        effects.pinned = self.replacements.volumes.pinned_claims(movable, set(names))

        start = engine.mark()
        try:
            if self._zones:
                self._lose(names, displaced, effects)
            else:
                engine.remove_pods(concat_ids(leaving))
                rescheduling.release_quota(leaving)
                self._replace(displaced, rescheduling)
            self._judge(effects)
            yield effects
        finally:
            rescheduling.undo()
            engine.undo(start)

    def pods_on(self, slots: list[int]) -> Ids:
        """Return the pods on these nodes: those that ran from the start, then the backlog's."""
        parts = [self._by_host[self._starts[slot] : self._starts[slot + 1]] for slot in slots]
        return self._pods[parts[0] if len(parts) == 1 else np.sort(concat_ids(*parts))]

    @cached_property
    def namespaces_over_quota(self) -> set[str]:
        """The namespaces in which a quota refuses a pod of the backlog."""
        catalog, pending = self.simulator.catalog, self.simulator.cluster.pending
        shapes = [shape for shape, rules in enumerate(catalog.shape_rules) if is_exceeded(rules.rejection)]
        refused = pending[np.isin(catalog.pods.array["shape"][pending], shapes)]
        return set(map(catalog.pod_namespaces.__getitem__, refused.tolist()))

    @cached_property
    def workloads_left_pending(self) -> dict[str, None]:
        """The workloads whose pods in the backlog got no node, but could get one once other pods leave."""
        catalog, pending = self.simulator.catalog, self.simulator.cluster.pending
        unplaced = pending[self.hosts[pending] == NONE]
        shapes = catalog.pods.array["shape"][unplaced]
        # Only these can use the room on the disrupted nodes, or are kept off other nodes by the pods there.
        helped = [
            shape
            for shape in np.unique(shapes).tolist()
            if not (rules := catalog.shape_rules[shape]).rejection
            and (rules.terms or rules.spread or self.disruption.is_tolerated_by(rules.tolerations))
        ]
        pods = unplaced[np.isin(shapes, helped)].tolist()
        self.records.read(pods)
        return {each.workload: None for each in dict.fromkeys(map(self.records.traits.__getitem__, pods))}

    def _settle_backlog(self) -> tuple[Rescheduling, BudgetChecker]:
        """Schedule the backlog and replace its victims, for good. Return that, and the budgets afterwards."""
        decisions = self.simulator.schedule_pending(self.simulator.cluster.pending)
        settled = self._new_rescheduling(None)
        if len(decisions.evictions):
            settled.replace_victims(decisions)
            settled.run()
        for pod, charge in settled.charges.items():
            self.records.note_replaced(pod, charge)
        self.simulator.reset_baseline()

        placed = decisions.pods[decisions.status == Status.Scheduled].tolist()
        traits = self.records.traits
        placed += [pod for pod in settled.placed if traits[pod].readiness is Readiness.READY]
        return settled, BudgetChecker(self.simulator, self.records, placed, list(settled.evicted_from))

    def _new_rescheduling(self, after: Rescheduling | None) -> Rescheduling:
        return Rescheduling(self.simulator, self.records, self.replacements, self.disruption.recreate, after)

    def _replace(self, pods: list[int], rescheduling: Rescheduling) -> None:
        """Have the controllers replace pods that the disruption has taken off their nodes."""
        traits = self.records.traits
        for pod in pods:
            if traits[pod].impact.kind is Impact.LOST:
                rescheduling.evicted_from[pod] = int(self.hosts[pod])
                rescheduling.lost[pod] = traits[pod].impact.reason or ""
        # This also leaves out the pods that went when their Job failed.
        pods = [pod for pod in pods if pod not in rescheduling.lost]
        rescheduling.replace(pods, self.hosts[pods].tolist(), has_exit_codes=self._zones is None)
        rescheduling.run()

    def _lose(self, names: list[str], displaced: list[int], effects: DrainEffects) -> None:
        """Play the node controller's evictions from unreachable nodes, and then perhaps delete the Nodes.

        No kubelet ends an evicted pod there, so it stays as a terminating pod until its Node is deleted.
        """
        assert self._zones is not None
        engine, rescheduling, traits = self.simulator.engine, effects.rescheduling, self.records.traits
        brake = self._zones.brake_on(names)
        effects.slowed = brake.slowed
        stopped = {self._slots[name]: reason for name, reason in brake.stopped.items()}
        evicted = []
        for pod, host in zip(displaced, self.hosts[displaced].tolist(), strict=True):
            impact = traits[pod].impact
            if (host in stopped or impact.kind is Impact.TOLERATES) and not self._is_unwanted(pod):
                effects.waiting[pod] = stopped.get(host) or impact.reason or ""
            else:
                evicted.append(pod)
        untouched = list(effects.waiting)
        effects.waiting |= {
            pod: traits[pod].impact.reason or ""
            for pod in evicted
            if traits[pod].impact.waits_until_gone and not self._is_unwanted(pod)
        }
        engine.remove_pods(concat_ids(evicted))
        engine.place(concat_ids([self._remains[pod] for pod in evicted]), self.hosts[evicted])
        rescheduling.release_quota(evicted, objects_remain=True)
        self._replace([pod for pod in evicted if pod not in effects.waiting], rescheduling)

        waiting = list(effects.waiting)
        lost_slots = set(effects.slots)
        stuck = [pod for pod, slot in rescheduling.placed.items() if slot in lost_slots]
        effects.waiting |= dict.fromkeys(stuck, _BACK_ON_LOST_NODE)
        for pod in stuck:
            del rescheduling.placed[pod]
        if self.disruption.delete_nodes:
            stranded = effects.stranded
            engine.remove_nodes(concat_ids(effects.slots))
            rescheduling.release_objects(evicted)
            rescheduling.release_quota(untouched + stuck + effects.staying)
            self._replace(waiting + stuck, rescheduling)
            effects.waiting |= {pod: _NO_NODE_BEFORE for pod in stranded if pod in rescheduling.placed}
        effects.waiting = {pod: why for pod, why in effects.waiting.items() if pod not in rescheduling.lost}

    def _is_unwanted(self, pod: int) -> bool:
        """Tell whether a pod's controller would not replace it, so that it has nothing to wait for."""
        new = self.replacements.new_pods.get(pod)
        return new is not None and new.reason is not None

    def _judge(self, effects: DrainEffects) -> None:
        """Ask the budgets, and decide whether the disruption passes."""
        rescheduling = effects.rescheduling
        if self.disruption.kind == "drain":  # nothing else goes through the eviction API
            effects.budgets = self.budgets.conflicts(effects.evicted, rescheduling.placed)
        slots = set(effects.slots)
        effects.returned = [pod for pod, slot in rescheduling.placed.items() if slot in slots]
        effects.passes = not (
            effects.stranded
            or rescheduling.lost
            or (effects.waiting and not self.disruption.delete_nodes)
            or any(each.blocks for each in effects.budgets)
            # A pod that its template binds to the node can never leave it.
            or any(self.replacements.new_pods[pod].node_name for pod in effects.returned)
        )

    def _pack_remains(self, pods: list[int]) -> None:
        """Add a terminating copy of each pod, which still repels other pods and holds its claims."""
        catalog = self.simulator.catalog
        remains = np.arange(catalog.pods.count, catalog.pods.count + len(pods), dtype=np.int32)
        catalog.copy_pods(
            np.array(pods, np.int64), [catalog.pod_names[pod] for pod in pods], [None] * len(pods)
        )
        catalog.pods.array["terminating"][remains] = True
        catalog.pods.array["node"][remains] = NONE
        self.simulator.engine.add_pods(remains)
        self._remains.update(zip(pods, remains.tolist(), strict=True))

    def _switch_nodes(self, slots: list[int]) -> None:
        """Taint these nodes and restore those of the previous turn, in one call for speed."""
        previous = self._still_disrupted
        self._still_disrupted = slots
        rows = concat_ids(self._node_rows[previous], self._disrupted_rows[slots])
        self.simulator.engine.retaint(concat_ids(previous + slots), rows)
