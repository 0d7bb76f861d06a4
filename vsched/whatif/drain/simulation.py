"""Disrupts some nodes, has the pods that this evicts replaced, and undoes it all."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.cluster.missing_kinds import enforcing_pod_security
from vsched.config.profile import Config
from vsched.controlplane.claim_admission import limited_namespaces
from vsched.controlplane.eviction import Readiness
from vsched.controlplane.quota import is_exceeded
from vsched.controlplane.zone_health import ZoneHealth
from vsched.engine.batch import Status
from vsched.engine.engine import Mark
from vsched.objects.node import Node
from vsched.whatif.drain.budgets import BudgetChecker, BudgetConflict
from vsched.whatif.drain.claims import may_gain_devices
from vsched.whatif.drain.eviction import Impact, NodeDisruption
from vsched.whatif.drain.gangs import GangCounts
from vsched.whatif.drain.pods import PodRecords
from vsched.whatif.drain.replacements import PackedReplacements
from vsched.whatif.drain.rescheduling import Rescheduling
from vsched.whatif.drain.volumes import PinnedClaim
from vsched.whatif.simulator import Simulator, concat_ids
from vsched_kernels.columns.tables import NONE

# Looking up a member of an enum is slow, and these are compared for every pod.
_STAYS, _LOST = Impact.STAYS, Impact.LOST

_BACK_ON_LOST_NODE = "its replacement tolerates a lost node, and goes there"
_NO_NODE_BEFORE = "its replacement finds no node while the lost ones count"


@dataclass
class DrainEffects:
    """What disrupting some nodes does to pods."""

    slots: list[int]  # of the nodes
    rescheduling: Rescheduling  # has the pods that are moved, stranded or lost
    staying: list[int]
    leaving: list[int]  # all other pods on the nodes
    evicted: list[int]  # those of them that are not being deleted already
    displaced: list[int]  # those of them that leave a gap: the evicted, and some that are being deleted
    movable: list[int]  # those displaced pods that have a controller to ask for a replacement
    empty_dir: list[int]  # pods for which kubectl needs --delete-emptydir-data
    pinned: list[PinnedClaim]
    # By pod: why it moves only once its Node is deleted.
    waiting: dict[int, str] = field(default_factory=dict)
    slowed: list[str] = field(default_factory=list)  # lost nodes that the node controller is slow to empty
    budgets: list[BudgetConflict] = field(default_factory=list)
    # Pods whose replacements land on one of the nodes again.
    returned: list[int] = field(default_factory=list)
    passes: bool = True  # all work goes on elsewhere, and nothing holds the disruption up

    @property
    def stranded(self) -> list[int]:
        """The pods whose replacements get no node, or are never created."""
        return [*self.rescheduling.unplaced, *self.rescheduling.withheld]


class DrainSimulation:
    """Tries one kind of disruption on any number of sets of nodes, each time from the same state.

    Call `prepare` for the nodes, then `disrupt` or `effects_of` for each set of them.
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
        self.evicted: set[int] = set()  # the pods that have left a node for good, replaced or not
        self._retried: list[int] = []  # the pods of the backlog that got no node, and could get one
        # The latest rescheduling that is not to be undone.
        self.settled, self.budgets = self._settle_backlog()
        self._gang_counts = GangCounts(engine)
        self.namespaces_with_pod_security = enforcing_pod_security(self.simulator.store)
        self.namespaces_limiting_claims = limited_namespaces(cluster.packer.admission.quotas)
        self._zones = ZoneHealth(self.simulator.store) if disruption.kind == "lose" else None

        self._pods = concat_ids(cluster.placed, cluster.pending)
        self.hosts = np.full(catalog.pods.count, NONE, np.int32)  # by pod, its node's slot or NONE
        self.hosts[self._pods] = engine.node_of(self._pods)
        self._terminating = set(np.flatnonzero(catalog.pods.array["terminating"]).tolist())
        self._node_rows: list[int] = engine.node_rows().tolist()  # by slot, the node's row in the catalog
        self._disrupted_rows: dict[int, int] = {}  # the same, once disrupted
        self._unpacked: list[str] = []  # the prepared nodes that have no such row yet
        self._slots: dict[str, int] = {}  # by name, for the nodes that are prepared
        self._still_disrupted: list[int] = []  # the slots that were disrupted last
        # By pod: the row of the terminating pod that it leaves on a lost node.
        self.remains: dict[int, int] = {}
        self._heirs: tuple[Ids, Ids] | None = None  # the remains that now have pods' claims, and those pods

        # The pods on a slot are at the positions `_by_host[_starts[slot] : _starts[slot + 1]]` of `_pods`.
        self._by_host = np.argsort(self.hosts[self._pods], kind="stable")
        by_host = self._pods[self._by_host]
        self._pods_by_host: list[int] = by_host.tolist()
        slots = np.arange(len(self._node_rows) + 1)
        self._starts: list[int] = np.searchsorted(self.hosts[by_host], slots).tolist()

    def prepare(self, names: list[str]) -> None:
        """Read the pods on these nodes, and pack their replacements.

        Pass many nodes at once: the engine takes in new rows fastest when they come together.
        """
        simulator = self.simulator
        new = sorted({name for name in names if name not in self._slots})
        slots = simulator.engine.slots_named(new)
        self._slots.update(zip(new, slots.tolist(), strict=True))
        self._unpacked += new
        self._prepare_pods(self.pods_on(slots.tolist()))

    def _prepare_pods(self, pods: list[int]) -> None:
        self.records.read(pods)
        traits = self.records.traits
        leaving = [pod for pod in pods if traits[pod].impact.kind is not _STAYS]
        replaced = [pod for pod in leaving if traits[pod].impact.kind is not _LOST]
        self.replacements.prepare(replaced, self.hosts[replaced].tolist())
        if self._zones:
            self._pack_remains(leaving)

    @contextlib.contextmanager
    def disrupt(self, names: list[str], explained: bool = True) -> Iterator[DrainEffects]:
        """Disrupt some prepared nodes. Within the block, the engine is in the state that follows."""
        effects = self._sort_pods(names, explained)
        start = self._switch_nodes(effects.slots)
        try:
            self._play(names, effects)
            yield effects
        finally:
            self._undo(start)

    def effects_of(self, names: list[str]) -> DrainEffects:
        """Return what `disrupt` yields, but without the scheduler's messages or the state that follows."""
        effects = self._sort_pods(names, explained=False)
        if not effects.movable and not self._zones:  # so there is nothing to ask the scheduler
            self._note_lost(effects.displaced, effects.rescheduling)
            self._judge(effects)
            return effects
        start = self._switch_nodes(effects.slots)
        try:
            self._play(names, effects)
        finally:
            self._undo(start)
        return effects

    def broken_gangs(self, effects: DrainEffects) -> list[str]:
        """Name the gangs that a disruption leaves with too few members on working nodes."""
        rescheduling = effects.rescheduling
        waiting = (pod for pod in effects.waiting if pod not in rescheduling.placed)
        on_lost_nodes = (effects.staying, effects.returned) if self.disruption.kind == "lose" else ()
        return self._gang_counts.broken_by(
            chain(rescheduling.lost, effects.stranded, waiting, *on_lost_nodes)
        )

    def pods_on(self, slots: list[int]) -> list[int]:
        """Return the pods on these nodes: those that ran from the start, then the backlog's."""
        starts = self._starts
        if len(slots) == 1:
            return self._pods_by_host[starts[slots[0]] : starts[slots[0] + 1]]
        parts = [self._by_host[starts[slot] : starts[slot + 1]] for slot in slots]
        pods: list[int] = self._pods[np.sort(concat_ids(*parts))].tolist()
        return pods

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
        is_tried = catalog.shapes.array["rejected"][shapes] == NONE
        is_helped = np.isin(shapes, helped) | (is_tried & may_gain_devices(catalog, unplaced))
        return dict.fromkeys(self.records.workloads_of(unplaced[is_helped].tolist()))

    def _settle_backlog(self) -> tuple[Rescheduling, BudgetChecker]:
        """Schedule the backlog and replace its victims, for good. Return that, and the budgets afterwards."""
        decisions = self.simulator.schedule_pending(self.simulator.cluster.pending, explained=False)
        settled = self._new_rescheduling(None, explained=False)
        if len(decisions.evictions):
            settled.replace_victims(decisions)
            settled.run()
        self.evicted.update(settled.evicted_from)
        self._retried = decisions.pods[decisions.status == Status.Unschedulable].tolist()
        self.simulator.reset_baseline()

        placed = decisions.pods[decisions.status == Status.Scheduled].tolist()
        placed += self._note_replaced(settled)
        return settled, BudgetChecker(self.simulator, self.records, placed, list(settled.evicted_from))

    def _note_replaced(self, rescheduling: Rescheduling) -> list[int]:
        """Take the rows of replaced pods to be their replacements for good. Return the ready ones."""
        for pod, charge in rescheduling.charges.items():
            self.records.note_replaced(pod, charge)
        traits = self.records.traits
        return [pod for pod in rescheduling.placed if traits[pod].readiness is Readiness.READY]

    def _new_rescheduling(self, after: Rescheduling | None, explained: bool) -> Rescheduling:
        recreate = self.disruption.recreate
        return Rescheduling(self.simulator, self.records, self.replacements, recreate, after, explained)

    def _sort_pods(self, names: list[str], explained: bool, pods: list[int] | None = None) -> DrainEffects:
        """Return the effects of a disruption as far as they follow from the pods on the nodes."""
        slots = [self._slots[name] for name in names]
        traits, is_drain = self.records.traits, self.disruption.kind == "drain"
        staying, leaving, evicted, displaced, movable, empty_dir = [], [], [], [], [], []
        for pod in self.pods_on(slots) if pods is None else pods:
            impact = traits[pod].impact
            if impact.kind is _STAYS:
                staying.append(pod)
                continue
            leaving.append(pod)
            if is_drain and traits[pod].has_empty_dir:
                empty_dir.append(pod)
            if pod not in self._terminating:
                evicted.append(pod)
            elif not impact.waits_until_gone or self._is_unwanted(pod):
                continue  # it has its replacement already, or is to have none
            displaced.append(pod)
            if impact.kind is not _LOST:
                movable.append(pod)
        pinned = self.replacements.volumes.pinned_claims(movable, names)
        rescheduling = self._new_rescheduling(self.settled, explained)
        return DrainEffects(
            slots, rescheduling, staying, leaving, evicted, displaced, movable, empty_dir, pinned
        )

    def _play(self, names: list[str], effects: DrainEffects) -> None:
        """Take the pods off the disrupted nodes, and play the controllers and the scheduler."""
        if self._zones:
            self._lose(names, effects)
        else:
            self.simulator.engine.remove_pods(concat_ids(effects.leaving))
            effects.rescheduling.release_quota(effects.leaving)
            self._replace(effects.displaced, effects.rescheduling)
        self._judge(effects)

    def _undo(self, start: Mark) -> None:
        """Take back what `_play` has done."""
        engine = self.simulator.engine
        # Taints stay for `_switch_nodes`, which takes them off much faster.
        engine.undo(start if self._zones else start._replace(node_changes=engine.mark().node_changes))
        if self._heirs:
            engine.pass_claims(*self._heirs)
            self._heirs = None

    def _note_lost(self, pods: list[int], rescheduling: Rescheduling) -> None:
        """Record which of some evicted pods have no controller that would replace them."""
        traits = self.records.traits
        for pod in pods:
            if traits[pod].impact.kind is _LOST:
                rescheduling.evicted_from[pod] = self.hosts.item(pod)
                rescheduling.lost[pod] = traits[pod].impact.reason or ""

    def _replace(self, pods: list[int], rescheduling: Rescheduling) -> None:
        """Have the controllers replace pods that the disruption has taken off their nodes."""
        self._note_lost(pods, rescheduling)
        # This also leaves out the pods that went when their Job failed.
        pods = [pod for pod in pods if pod not in rescheduling.lost]
        rescheduling.replace(pods, self.hosts[pods].tolist(), has_exit_codes=self._zones is None)
        rescheduling.run()

    def _lose(self, names: list[str], effects: DrainEffects) -> None:
        """Play the node controller's evictions from unreachable nodes, and then perhaps delete the Nodes.

        No kubelet ends an evicted pod there, so it stays as a terminating pod until its Node is deleted.
        """
        assert self._zones is not None
        engine, rescheduling, traits = self.simulator.engine, effects.rescheduling, self.records.traits
        brake = self._zones.brake_on(names)
        effects.slowed = brake.slowed
        stopped = {self._slots[name]: reason for name, reason in brake.stopped.items()}
        evicted = []
        for pod, host in zip(effects.displaced, self.hosts[effects.displaced].tolist(), strict=True):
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
        gone, remains = concat_ids(evicted), concat_ids([self.remains[pod] for pod in evicted])
        engine.pass_claims(gone, remains)
        self._heirs = remains, gone
        engine.remove_pods(gone)
        engine.place(remains, self.hosts[evicted])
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
            engine.refresh()  # no batch may follow, and the utilisation is to leave them out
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
        self.remains.update(zip(pods, remains.tolist(), strict=True))

    def _pack_nodes(self) -> None:
        """Pack the disrupted form of the prepared nodes."""
        names, self._unpacked = sorted(self._unpacked), []
        stored = self.simulator.store[Node]
        nodes = {("", name): self.disruption.applied_to(stored["", name]) for name in names}
        rows = self.simulator.cluster.packer.nodes(nodes)
        self._disrupted_rows.update(zip(map(self._slots.__getitem__, names), rows, strict=True))

    def _switch_nodes(self, slots: list[int]) -> Mark:
        """Taint these nodes and restore those of the previous turn, in one call for speed. Return a mark."""
        if self._unpacked:
            self._pack_nodes()
        both = set(slots).intersection(self._still_disrupted)
        previous = [slot for slot in self._still_disrupted if slot not in both]
        self._still_disrupted = list(slots)
        slots = [slot for slot in slots if slot not in both]
        rows = [self._node_rows[slot] for slot in previous] + [self._disrupted_rows[slot] for slot in slots]
        self.simulator.engine.retaint(concat_ids(previous + slots), concat_ids(rows))
        return self.simulator.engine.mark()
