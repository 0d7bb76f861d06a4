"""Plays the controllers and the scheduler, step by step, until nothing moves.

In a step every controller syncs once, and then one batch decides all pending pods. A pod that gets a node is
ready at the next step. A deleted pod keeps its room and its quota until the end of the step, as it would
during its grace period.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints
from vsched.controlplane.rolling import daemonsets, deployments, replicasets, statefulsets
from vsched.controlplane.rolling.state import Changes, Flags, Pods, sum_by
from vsched.engine.batch import Decisions, Progress
from vsched.whatif.rollout.bystanders import Victims
from vsched.whatif.rollout.plan import Controller, Plan
from vsched.whatif.rollout.supply import Supply
from vsched.whatif.simulator import Simulator, concat_ids
from vsched_kernels.columns.tables import NONE


class Timing(NamedTuple):
    """One way to settle what a real cluster leaves to chance."""

    backwards: bool = False  # the last workload goes first, and ties among pods and nodes go the other way
    ends_at_once: bool = False  # a deleted pod is gone before the scheduler looks again
    turns: int = 1  # the workloads start in so many groups, each once those before it have come to rest
    seed: int | None = None  # draws the first two anew for each step, and which workloads sit it out


class Refused(NamedTuple):
    """The pods that admission has refused a controller in its latest sync."""

    model: Ints
    revision: Ints
    messages: list[str]


class Play:
    """One run of a rollout, which changes the simulator's engine."""

    def __init__(
        self, simulator: Simulator, supply: Supply, plan: Plan, victims: Victims, timing: Timing
    ) -> None:
        self._simulator, self._engine, self._supply = simulator, simulator.engine, supply
        self._timing = timing  # of the present step
        self._random = None if timing.seed is None else np.random.default_rng(timing.seed)
        self.plan, self.victims, self.timing = plan, victims, timing
        self.replicas = plan.replicas
        self.pods = {each: Pods._make(map(np.copy, pods)) for each, pods in plan.pods.items()}
        self.refused: dict[Controller, Refused] = {}
        self.backlog = plan.backlog
        self.batches: list[Decisions] = []
        self.evictions: list[Ints] = []  # each batch's, but for those of pods that were being deleted
        self.is_contested = False  # some pod had to wait for room or for quota, or has preempted
        size = len(plan.subjects)
        self.has_moved: Flags = np.zeros(size, bool)  # by workload: a pod was created or deleted
        self.fewest_available = self.count(lambda pods: pods.is_available)
        self._has_started: Flags = np.zeros(size, bool)
        self._acts = self._has_started  # by workload: its controller syncs in this step
        self._controllers = np.array([each.controller.value for each in plan.subjects])
        self._due: set[Controller] = set()  # those whose pods have changed since their latest sync

    def run(self, progress: Progress | None = None) -> None:
        """Play to the end. `progress` gets how many pods are up to date, and how many are wanted."""
        workloads = self.plan.workloads
        order = np.arange(len(self.plan.subjects))
        for turn in np.array_split(order[::-1] if self._timing.backwards else order, self._timing.turns):
            self._has_started[turn] = True
            self._due = {each.controller for each in self.plan.subjects}
            while self._random_step() or self._step(self._has_started):
                if progress:
                    done = self.count(
                        lambda pods: pods.is_ready & (pods.revision == workloads.new[pods.owner])
                    )
                    progress(int(np.minimum(done, workloads.desired).sum()), int(workloads.desired.sum()))

    def count(self, which: Callable[[Pods], Flags]) -> Ints:
        """Count some pods of each workload."""
        size = len(self.plan.subjects)
        return functools.reduce(
            np.add, (sum_by(pods.owner, which(pods), size) for pods in self.pods.values())
        )

    def pending(self) -> Ids:
        """Return all pods that wait for a node, in the order in which they reach the scheduler."""
        tables = [pods.take(np.flatnonzero(pods.node == NONE)) for pods in self.pods.values()]
        own, owner = concat_ids(*(each.row for each in tables)), concat_ids(*(each.owner for each in tables))
        order = self._controllers[owner] * len(self._controllers) + owner
        own = own[np.argsort(-order if self._timing.backwards else order, kind="stable")]
        return concat_ids(self.backlog, self.victims.unplaced, own)

    def _random_step(self) -> bool:
        """Play a step with a random timing, if there is a seed. Return whether anything has moved."""
        if self._random is None:
            return False
        backwards, ends_at_once = (self._random.random(2) < 0.5).tolist()
        self._timing = self._timing._replace(backwards=backwards, ends_at_once=ends_at_once)
        for pods in self.pods.values():
            pods.tie[:] = self._random.permutation(len(pods.row))
        has_moved = self._step(self._has_started & (self._random.random(len(self._has_started)) < 0.5))
        self._due = {each.controller for each in self.plan.subjects}
        return has_moved

    def _step(self, acts: Flags) -> bool:
        """Play one step, in which some workloads' controllers act. Return whether anything has moved."""
        self._acts = acts
        due, self._due = self._due | self.refused.keys(), set()
        order = sorted(due, key=lambda each: each.value, reverse=self._timing.backwards)
        wanted = {controller: self._sync(controller) for controller in order}
        for controller, changes in wanted.items():
            self._delete(controller, changes.deleted)
        for controller, changes in wanted.items():
            self._create(controller, changes)
        has_moved = self.victims.create()
        if self._timing.ends_at_once:
            self._end_terminating()
        if len(queue := self.pending()):
            has_moved |= self._schedule(queue)
        self._end_terminating()
        return has_moved or bool(self._due)

    def _sync(self, controller: Controller) -> Changes:
        """Return what a controller wants for the workloads that act."""
        plan, pods, backwards = self.plan, self.pods[controller], self._timing.backwards
        if controller is Controller.STATEFUL_SET:
            changes = statefulsets.sync(plan.workloads, plan.places[controller], pods)
        elif controller is Controller.DAEMON_SET:
            changes = daemonsets.sync(plan.workloads, plan.places[controller], pods, backwards)
        else:
            is_own = (self._controllers == controller.value) & self._acts
            scaled = deployments.scale_replica_sets(plan.workloads, plan.owner, self.replicas, pods)
            scaled = np.where(is_own[plan.owner], scaled, self.replicas)
            if (scaled != self.replicas).any():
                self._due.add(controller)
            self.replicas = scaled
            changes = replicasets.sync(scaled, pods, backwards)
        created = np.flatnonzero(self._acts[plan.owner[changes.revision]])
        deleted = changes.deleted[self._acts[pods.owner[changes.deleted]]]
        return Changes(deleted, changes.revision[created], changes.place[created])

    def _delete(self, controller: Controller, deleted: Ints) -> None:
        """Delete some pods. One without a node is gone at once."""
        pods = self.pods[controller]
        pods.is_terminating[deleted] = True
        self.has_moved[pods.owner[deleted]] = True
        self._remove(controller, pods.is_terminating & (pods.node == NONE))
        if len(deleted):
            pods = self.pods[controller]
            if not self._timing.ends_at_once:
                self._engine.terminate(concat_ids(pods.row[pods.is_terminating]))
            self._note_available()

    def _create(self, controller: Controller, changes: Changes) -> None:
        """Create the pods that admission lets in."""
        self.refused.pop(controller, None)
        if not len(changes.revision):
            return
        plan, revision, place = self.plan, changes.revision, changes.place
        numbers = place if controller is Controller.REPLICA_SET else plan.places[controller].number[place]
        models = self._supply.models(plan.source[revision], numbers)
        charges, messages = self._admit(models)
        is_admitted = np.ones(len(models), bool)
        if messages:
            refused = sorted(messages)
            is_admitted[refused] = False
            self.refused[controller] = Refused(
                models[refused], revision[refused], [messages[at] for at in refused]
            )
            self.is_contested = True
        if not is_admitted.any():
            return
        revision, count = revision[is_admitted], int(is_admitted.sum())
        new = Pods(
            row=self._supply.create(models[is_admitted], plan.source[revision]),
            owner=plan.owner[revision],
            revision=revision,
            place=place[is_admitted],
            node=np.full(count, NONE, np.int32),
            is_ready=np.zeros(count, bool),
            is_terminating=np.zeros(count, bool),
            deletion_cost=np.zeros(count, np.int64),
            age=np.zeros(count, np.int64),
            tie=np.zeros(count, np.int64),
            charge=charges[is_admitted],
        )
        self.pods[controller] = self.pods[controller].joined(new)
        self.has_moved[new.owner] = True
        self._due.add(controller)

    def _admit(self, models: Ints) -> tuple[Ints, dict[int, str]]:
        """Count new pods against the quotas. Return their charges, and by position why some are refused."""
        supply = self._supply
        charges = np.zeros(len(models), np.int32)
        messages: dict[int, str] = {}
        if not supply.charge_of and not supply.rejections:
            return charges, messages
        starts = np.flatnonzero(np.diff(models, prepend=NONE)).tolist()
        runs = list(zip(starts, [*starts[1:], len(models)], models[starts].tolist(), strict=True))
        for start, end, model in runs[::-1] if self._timing.backwards else runs:
            charges[start:end] = number = supply.charge_of.get(model, 0)
            admitted, message = 0, supply.rejections.get(model)
            if not message:
                admitted, message = self.victims.quotas.admit(supply.charges[number], end - start)
            messages |= dict.fromkeys(range(start + admitted, end), message or "")
        return charges, messages

    def _schedule(self, queue: Ids) -> bool:
        """Decide the pending pods, and return whether any got a node."""
        decisions = self._simulator.schedule(queue, explained=False)
        self.batches.append(decisions)
        self.victims.note_decisions(decisions)
        self.backlog = self.backlog[self._engine.node_of(self.backlog) == NONE]
        for controller, pods in self.pods.items():
            waiting = np.flatnonzero(pods.node == NONE)
            pods.node[waiting] = nodes = self._engine.node_of(pods.row[waiting])
            pods.is_ready[waiting] = nodes != NONE
            self.is_contested |= bool((nodes == NONE).any())
            if (nodes != NONE).any():
                self._due.add(controller)
        if len(decisions.evictions):
            self._replace_victims(decisions)
        return bool((decisions.node != NONE).any())

    def _replace_victims(self, decisions: Decisions) -> None:
        """Tell the controllers of the pods that a batch has preempted."""
        self.is_contested = True
        evictions = decisions.evictions
        is_own = np.isin(evictions["victim"], concat_ids(*(pods.row for pods in self.pods.values())))
        ending = concat_ids(*(pods.row[pods.is_terminating] for pods in self.pods.values()))
        self.evictions.append(evictions[~np.isin(evictions["victim"], ending)])
        for controller, pods in self.pods.items():
            self._remove(controller, np.isin(pods.row, evictions["victim"]))
        self._note_available()
        self.victims.replace_victims(dataclasses.replace(decisions, evictions=evictions[~is_own]))

    def _end_terminating(self) -> None:
        """Let the deleted pods go."""
        for controller, pods in self.pods.items():
            self._engine.remove_pods(concat_ids(pods.row[pods.is_terminating]))
            self._remove(controller, pods.is_terminating)

    def _remove(self, controller: Controller, is_gone: Flags) -> None:
        """Forget some pods that are on no node of the engine, and give back their quota."""
        if not is_gone.any():
            return
        pods = self.pods[controller]
        numbers, counts = np.unique(pods.charge[is_gone], return_counts=True)
        for number, count in zip(numbers.tolist(), counts.tolist(), strict=True):
            self.victims.quotas.count(self._supply.charges[number], -count)
        self.pods[controller] = pods.take(np.flatnonzero(~is_gone))
        self._due.add(controller)

    def _note_available(self) -> None:
        self.fewest_available = np.minimum(self.fewest_available, self.count(lambda pods: pods.is_available))
