"""Runs a queue of pending pods through the compiled loop."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints, column, expand
from vsched.engine import memory
from vsched.engine.engine import Engine
from vsched.engine.external.reservations import Reservations
from vsched.engine.external.runtime import Note, Runtime
from vsched.engine.threads import assisted
from vsched_kernels import entries, queue
from vsched_kernels.columns.tables import NONE
from vsched_kernels.scheduler.loop import DONE, NEEDS_ROOM
from vsched_kernels.state import State

# Takes the pods that have had a turn, and their total.
Progress = Callable[[int, int], None]

_SLICE_SECONDS = 0.05
_MOST_TWINS = 1 << 16


class Status(IntEnum):
    Scheduled = queue.SCHEDULED
    Unschedulable = queue.UNSCHEDULABLE
    Nominated = queue.NOMINATED  # only from an engine that nominates
    Gated = queue.GATED
    OtherScheduler = queue.OTHER_SCHEDULER
    Unsupported = queue.UNSUPPORTED
    Rejected = queue.REJECTED


@dataclass(frozen=True)
class Decisions:
    """What a batch decided. The first six arrays have an item for each pod, in queue order."""

    pods: Ids
    status: Ints
    node: Ints  # a slot, or NONE; for a Nominated pod, where it waits
    attempt: Ints  # its latest, counted from 1; 0 if it had none
    reasons: Ints  # spans of `histograms`
    histograms: Ints
    evictions: Ints  # records of (preemptor, victim), in the order made
    # For each pod's claims that the batch settled: its position, the claim, and any volume.
    claims: tuple[Ints, Ints, Ints]
    node_count: int
    gangs: Ints  # by row of `Tables.gangs`, how its last trial went
    notes: dict[int, Note]  # by pod, from plugins and extenders


class Batch:
    """Pods that an engine knows and has on no node, in the order of input.

    A caller that passes `reservations` takes over the pods that are still in them when the batch is done.
    """

    def __init__(
        self,
        engine: Engine,
        pods: Ids,
        *,
        nominations: bool = True,
        threads: int = 1,
        reservations: Reservations | None = None,
    ) -> None:
        engine.refresh()
        self._engine, self._threads, s = engine, threads, engine.state
        self._runtime = Runtime(engine, reservations) if engine.config.extended else None
        self._settles = reservations is None
        self.pods = _in_queue_order(s, pods)
        if self._runtime:
            self.pods = self._runtime.sorted(self.pods)
            self._runtime.attach(self.pods)
        self._claim_users, self._claims = _claims_of(s, self.pods)
        self._claims_before = s.volumes.claims[self._claims]
        _make_queue(s, len(pods))
        if entries.begin_batch(s, column(self.pods)) and nominations:
            named = s.tables.pods["nominated"][self.pods]
            wanted = (named != NONE) & (s.placements["position"][self.pods] != NONE)
            engine.nominate(self.pods[wanted], engine.slots(named[wanted]))

    def run(self, progress: Progress | None = None) -> Decisions:
        s, attempts, count = self._engine.state, 256, len(self.pods)
        made = column(np.empty(count, queue.Decision.dtype))
        try:
            started = time.perf_counter()
            while not self.advance(s.queue.attempts + attempts):
                if time.perf_counter() - started < _SLICE_SECONDS / 4:
                    attempts = min(4 * attempts, 1 << 30)  # a plugin can end any number of slices early
                if progress:
                    progress(s.queue.cursor if s.queue.round == 1 else count, count)
                started = time.perf_counter()
        finally:
            entries.end_batch(s, made)
            s.external.reserves = False
        turns = s.queue.turns  # the next batch gets new ones
        return Decisions(
            pods=self.pods,
            status=made["status"],
            node=made["node"],
            attempt=turns["attempt"],
            reasons=turns["reasons"],
            histograms=np.array(s.queue.reasons[: s.queue.reason_count]),
            evictions=np.array(s.queue.evictions[: s.queue.eviction_count]),
            claims=self._settled_claims(made["status"]),
            node_count=s.nodes.count,
            gangs=np.array(s.gangs.states),
            notes=self._runtime.notes(turns["attempt"]) if self._runtime else {},
        )

    def advance(self, last_attempt: int) -> bool:
        """Go on until so many attempts have been made. True if the batch is done."""
        s = self._engine.state
        while True:
            deferred = self._runtime.interrupts.deferred() if self._runtime else nullcontext()
            with deferred, assisted(s, self._threads):
                status = entries.decide(s, last_attempt)
            if status == NEEDS_ROOM:
                memory.make_room(s)
            elif not (self._runtime and self._follow_up(self._runtime, status == DONE)):
                return status == DONE

    def _follow_up(self, runtime: Runtime, done: bool) -> bool:
        """Do what plugins have left for between the loop's calls. True if the loop has more to do for it."""
        s, reservations = self._engine.state, runtime.reservations
        if runtime.interruption:
            raise runtime.interruption
        if done and self._settles:
            reservations.settle()
        if s.gangs.open != NONE or not self._settles:
            s.queue.interrupted = False
            return False
        refused, reservations.refused, s.queue.interrupted = reservations.refused, [], False
        for held in refused:
            pod = runtime.row(held.pod)
            runtime.note(pod, held.refusal or "")
            while s.placements["node"][pod] != NONE and not entries.refuse(s, pod):
                memory.make_room(s)
        return bool(refused)

    def _settled_claims(self, status: Ints) -> tuple[Ints, Ints, Ints]:
        positions, claims, before = self._claim_users, self._claims, self._claims_before
        if not len(claims):
            return positions, claims, claims
        after = self._engine.state.volumes.claims[claims]
        # A claim keeps what it was given even if its pod is displaced.
        chosen = before["delayed"] & ((status[positions] == Status.Scheduled) | (before != after))
        return positions[chosen], claims[chosen], after["volume"][chosen]


def _in_queue_order(s: State, pods: Ids) -> Ids:
    if entries.in_queue_order(s, column(pods, np.int32)):
        return pods.astype(np.int32, copy=False)
    return pods[np.lexsort((s.tables.pods["created"][pods], ~s.placements["priority"][pods]))].astype(
        np.int32
    )


def _claims_of(s: State, pods: Ids) -> tuple[Ints, Ints]:
    """For each claim of each pod: the pod's position, and the claim."""
    if not len(s.tables.claims):
        return pods[:0], pods[:0]
    volumes = s.tables.pods["volumes"][pods]
    users = np.flatnonzero(volumes != NONE)
    owners, mounts = expand(s.tables.pod_volumes["mounts"][volumes[users]])
    claims = s.tables.mounts["claim"][mounts]
    return users[owners][claims != NONE], claims[claims != NONE]


def _make_queue(s: State, count: int) -> None:
    memory.renew(s.queue, "turns", count)
    for bitset in ("waiting", "awake"):
        memory.renew(s.queue, bitset, (count + 63) // 64)
    if s.queue.waiters.total:
        s.queue.waiters.segments["length"] = s.queue.waiters.total = 0
    twins = min(_MOST_TWINS, 8 << count.bit_length())
    memory.grow(s.queue.twins, "slots", twins)
    memory.grow(s.queue, "twin_fates", twins)
    memory.make_room(s, count if len(s.tables.counters) > 1 else 0)
