"""Runs a queue of pending pods through the compiled loop."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints, column, expand
from vsched.engine import devices, memory, native_gangs
from vsched.engine.devices import NO_DEVICES, GivenDevices
from vsched.engine.engine import Engine
from vsched.engine.external.callbacks import needs_python
from vsched.engine.external.reservations import Reservations
from vsched.engine.external.runtime import Note, Runtime
from vsched.engine.queue_order import in_queue_order, with_failing_members_last
from vsched.objects.findings import listing, warn
from vsched_kernels import entries, queue
from vsched_kernels.columns.tables import NONE
from vsched_kernels.scheduler.loop import BUFFER_FULL, DONE
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import ERROR

# Takes how many pods have had an attempt, and their total.
Progress = Callable[[int, int], None]

# The loop returns to Python about this often, for progress and for Ctrl-C.
_SLICE_SECONDS = 0.05
_NO_CLAIMS: tuple[Ints, Ints] = np.zeros(0, np.int32), np.zeros(0, np.int32)


class Status(IntEnum):
    """What became of a pending pod."""

    Scheduled = queue.SCHEDULED
    Unschedulable = queue.UNSCHEDULABLE
    Nominated = queue.NOMINATED  # only from an engine that nominates
    Gated = queue.GATED
    OtherScheduler = queue.OTHER_SCHEDULER
    Unsupported = queue.UNSUPPORTED
    Rejected = queue.REJECTED


@dataclass(frozen=True)
class Decisions:
    """What a batch decided. The first five arrays have an item for each pod, in queue order."""

    pods: Ids
    status: Ints
    node: Ints  # a slot, or NONE; for a Nominated pod, where it waits
    attempt: Ints  # the number of its latest, from 1; or 0 if it had none
    reasons: Ints  # spans of `reason_counts`
    reason_counts: Ints  # records of a filter's status, and how many nodes had it
    evictions: Ints  # records of a preemptor and a victim, in the order in which they were made
    # For each claim that the batch bound or selected a node for: the position of a pod that uses it, the
    # claim, and its volume or NONE.
    claims: tuple[Ints, Ints, Ints]
    node_count: int
    gangs: Ints  # by row of `Tables.gangs`: the record of how its latest trial went
    notes: dict[int, Note]  # by pod: what plugins and extenders have to add to its message
    devices: GivenDevices = NO_DEVICES  # those of the pods that were placed
    # By row of `Tables.pod_sets`, for those of gangs: how many of its pods are on nodes.
    pod_set_members: Ints = field(default_factory=lambda: np.zeros(0, np.int32))

    @property
    def deallocations(self) -> list[tuple[int, int]]:
        """The claims that a client which nominates must deallocate, each after the position of its pod."""
        return devices.deallocations(self.reasons, self.reason_counts)

    @property
    def filter_errors(self) -> Ints:
        """A flag for each pod: whether its latest attempt ended in an error from a built-in filter."""
        errors_before = np.append(0, np.cumsum(self.reason_counts["status"] & ERROR != 0))
        return np.asarray(errors_before[self.reasons & 0xFFFFFFFF] > errors_before[self.reasons >> 32])


class Batch:
    """Schedules pods that an engine knows and has on no node. They are given in the order of the input.

    With `nominations`, a pod's status.nominatedNodeName counts. A caller that passes `reservations` takes
    over the pods that are still in them when the batch is done, and runs their binding cycles itself.
    `failures` says how often some gang members' binding cycles have failed, so that spares are tried first.
    Without `explained`, the decisions are the same, but have no messages, claims or devices.
    """

    def __init__(
        self,
        engine: Engine,
        pods: Ids,
        *,
        nominations: bool = True,
        reservations: Reservations | None = None,
        failures: Mapping[int, int] | None = None,
        explained: bool = True,
    ) -> None:
        engine.refresh()
        self._engine = engine
        s = self._state = engine.state
        self._runtime = Runtime(engine, reservations) if needs_python(engine.config) else None
        self._explained = explained
        self._runs_binding_cycles = reservations is None
        self.pods = in_queue_order(s, pods)
        if self._runtime:
            self.pods = self._runtime.sort_queue(self.pods)
        if failures:
            self.pods = with_failing_members_last(s, self.pods, failures)
        if self._runtime:
            self._runtime.prepare(self.pods)
        # Counting reasons calls the user's plugins, whose later answers may depend on that.
        s.diagnosis.skipped = not explained and not self._runtime
        self._claim_users, self._claims = _claims_of(s, self.pods) if explained else _NO_CLAIMS
        self._claims_before = s.storage.claims.take(self._claims)
        memory.resize_for_batch(s, len(pods))
        if entries.begin_batch(s, column(self.pods)) and nominations:
            names = s.tables.pods["nominated"][self.pods]
            nominated = (names != NONE) & (s.placements["position"][self.pods] != NONE)
            engine.nominate(self.pods[nominated], engine.slots(names[nominated]))

    def run(self, progress: Progress | None = None) -> Decisions:
        """Decide every pod, and call `progress` now and then. The placements stay in the engine."""
        s = self._state
        count = len(self.pods)
        decided = column(np.empty(count, queue.Decision.dtype))
        attempts_per_slice = 256
        try:
            started = time.perf_counter()
            while not self.advance(s.queue.attempts + attempts_per_slice):
                if time.perf_counter() - started < _SLICE_SECONDS / 4:
                    # There is a cap, since a plugin can end any number of slices early.
                    attempts_per_slice = min(4 * attempts_per_slice, 1 << 30)
                if progress:
                    progress(s.queue.cursor if s.queue.round == 1 else count, count)
                started = time.perf_counter()
        finally:
            entries.end_batch(s, decided)
        if s.queue.eviction_count and not self._engine.warned_of_gangs:
            self._warn_of_gangs()
        queued = s.queue.pods  # no copy is needed, since the next batch gets a new array
        return Decisions(
            pods=self.pods,
            status=decided["status"],
            node=decided["node"],
            attempt=queued["attempt"],
            reasons=queued["reasons"],
            reason_counts=s.diagnosis.counts[: s.diagnosis.length].copy(),
            evictions=s.queue.evictions[: s.queue.eviction_count].copy(),
            claims=self._decided_claims(decided["status"]),
            node_count=s.nodes.count,
            gangs=s.gangs.states.copy(),
            notes=self._runtime.notes(queued["attempt"]) if self._runtime else {},
            devices=devices.given_devices(s, self.pods, decided["status"] == Status.Scheduled)
            if self._explained
            else NO_DEVICES,
            pod_set_members=s.gangs.pod_sets["members"].copy(),
        )

    def _warn_of_gangs(self) -> None:
        """Warn if a victim is in one of Kubernetes' own gangs. One warning serves all an engine's batches."""
        queue = self._state.queue
        victims = queue.evictions["victim"][: queue.eviction_count]
        if names := native_gangs.gang_members(self._engine.catalog, victims):
            self._engine.warned_of_gangs = True
            warn(f"{native_gangs.NOT_MODELLED}: {listing(names, 3)} would be preempted")

    def advance(self, last_attempt: int) -> bool:
        """Go on until so many attempts have been made in all. Return whether the batch is done."""
        if self._runtime is None:
            return self._run_loop(last_attempt)
        while True:
            with self._runtime.serving():
                done = self._run_loop(last_attempt)
            if not self._withdraw_refused(self._runtime, done):
                return done

    def stop_before(self, attempt: int) -> None:
        """Bring the engine to the state in which an attempt begins. The batch cannot go on from there."""
        s, engine = self._state, self._engine
        self.advance(attempt - 1)
        if not len(s.tables.gangs):
            return
        # A trial may undo a try and choose a domain before its next attempt, so make that and take it back.
        mark = engine.mark()
        self.advance(attempt)
        if s.gangs.on_trial != NONE:
            group: Any = s.gangs.groups[s.gangs.group]
            earlier = s.gangs.members["position"][group["start"] : s.gangs.cursor - 1]
            if attempt - 1 not in s.queue.pods["attempt"][earlier]:
                mark = mark._replace(
                    changes=int(group["undo_count"]), sampling_start=int(group["sampling_start"])
                )
        engine.undo(mark)

    def _run_loop(self, last_attempt: int) -> bool:
        """Call the compiled loop, with larger buffers each time that it asks. Return whether it is done."""
        while (reason := entries.decide(self._state, last_attempt)) == BUFFER_FULL:
            memory.grow_buffers(self._state)
        self._engine.check_plugins()
        return reason == DONE

    def _withdraw_refused(self, runtime: Runtime, done: bool) -> bool:
        """Take back the pods that Permit or PreBind has refused. Return whether there were any."""
        s = self._state
        reservations = runtime.reservations
        if done and self._runs_binding_cycles:
            reservations.finish_offline()
        s.queue.interrupted = False
        if s.gangs.on_trial != NONE or not self._runs_binding_cycles or not reservations.refused:
            return False
        refused, reservations.refused = reservations.refused, []
        with runtime.serving():
            for reservation in refused:
                pod = runtime.row(reservation.pod)
                runtime.note(pod, reservation.refusal or "")
                while s.placements["node"][pod] != NONE and not entries.withdraw(s, pod):
                    memory.grow_buffers(s)
        return True

    def _decided_claims(self, status: Ints) -> tuple[Ints, Ints, Ints]:
        """Return `Decisions.claims`."""
        positions, claims = self._claim_users, self._claims
        if not len(claims):
            return positions, claims, claims
        before, after = self._claims_before, self._state.storage.claims[claims]
        # A claim keeps what it was given even if its pod is displaced.
        decided = before["delayed"] & ((status[positions] == Status.Scheduled) | (before != after))
        return positions[decided], claims[decided], after["volume"][decided]


def _claims_of(s: State, pods: Ids) -> tuple[Ints, Ints]:
    """Return, for each claim of each pod, the pod's position and the claim."""
    if not len(s.tables.claims):
        return _NO_CLAIMS
    volumes = s.tables.pods["volumes"][pods]
    users = np.flatnonzero(volumes != NONE)
    owners, mounts = expand(s.tables.pod_volumes["mounts"][volumes[users]])
    claims = s.tables.mounts["claim"][mounts]
    return users[owners][claims != NONE], claims[claims != NONE]
