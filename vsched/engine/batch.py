"""Runs a queue of pending pods through the compiled loop."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.engine import memory
from vsched.engine.engine import Engine
from vsched.engine.spans import Ints, column, expand
from vsched_kernels import entries
from vsched_kernels.loop import DONE, NEEDS_ROOM
from vsched_kernels.state import State
from vsched_kernels.tables import NONE

# Takes the pods that have had a turn, and their total.
Progress = Callable[[int, int], None]

_SLICE_SECONDS = 0.05
_MOST_TWINS = 1 << 16


class Status(IntEnum):
    Scheduled = 0
    Unschedulable = 1
    Gated = 2
    OtherScheduler = 3
    Unsupported = 4
    Rejected = 5
    Nominated = 6  # only from an engine that nominates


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


class Batch:
    """Pods that an engine knows and has on no node, in the order of input."""

    def __init__(self, engine: Engine, pods: Ids, *, nominations: bool = True) -> None:
        engine.refresh()
        self._engine, s = engine, engine.state
        self.pods = _in_queue_order(s, pods)
        self._status = _statuses(s, s.tables.pods["shape"][self.pods])
        self._tried = self._status == Status.Unschedulable
        self._queue = queue = self.pods[self._tried]
        self._claim_users, self._claims = _claims_of(s, self.pods)
        self._claims_before = s.volumes.claims[self._claims]
        _open_queue(s, queue)
        if nominations and len(nominees := queue[s.tables.pods["nominated"][queue] != NONE]):
            engine.nominate(nominees, engine.slots(s.tables.pods["nominated"][nominees]))

    def run(self, progress: Progress | None = None) -> Decisions:
        s, attempts = self._engine.state, 256
        try:
            while True:
                started = time.perf_counter()
                if self.advance(s.queue.attempts + attempts):
                    return self._decisions()
                attempts = attempts * 4 if time.perf_counter() - started < _SLICE_SECONDS / 4 else attempts
                if progress:
                    progress(s.queue.cursor if s.queue.round == 1 else len(self._queue), len(self._queue))
        finally:
            # In a later batch, these are pods like any other.
            s.placements["position"][self._queue] = NONE

    def advance(self, last_attempt: int) -> bool:
        """Go on until so many attempts have been made. True if the batch is done."""
        s = self._engine.state
        while (status := entries.decide(s, last_attempt)) == NEEDS_ROOM:
            memory.make_room(s)
        return status == DONE

    def _decisions(self) -> Decisions:
        s, status = self._engine.state, self._status
        node = s.placements["node"][self.pods]
        status[node != NONE] = Status.Scheduled
        attempt, reasons = np.zeros((2, len(self.pods)), np.int64)
        attempt[self._tried], reasons[self._tried] = s.queue.turns["attempt"], s.queue.turns["reasons"]
        claims = self._settled_claims(node != NONE)
        if s.preemption.nominate:
            waits = (
                (status == Status.Unschedulable)
                & (reasons == 0)
                & (s.placements["nominated"][self.pods] != NONE)
            )
            status[waits], node[waits] = Status.Nominated, s.placements["nominated"][self.pods[waits]]
        histograms, evictions = (
            s.queue.reasons[: s.queue.reason_count],
            s.queue.evictions[: s.queue.eviction_count],
        )
        return Decisions(
            self.pods,
            status,
            node,
            attempt,
            reasons,
            histograms.copy(),
            evictions.copy(),
            claims,
            s.nodes.count,
        )

    def _settled_claims(self, scheduled: Ints) -> tuple[Ints, Ints, Ints]:
        positions, claims, before = self._claim_users, self._claims, self._claims_before
        after = self._engine.state.volumes.claims[claims]
        # A claim keeps what it was given even if its pod is displaced.
        chosen = before["delayed"] & (scheduled[positions] | (before != after))
        return positions[chosen], claims[chosen], after["volume"][chosen]


def _in_queue_order(s: State, pods: Ids) -> Ids:
    for keys, sign in ((s.tables.pods["created"], 1), (s.placements["priority"], -1)):
        wanted = np.multiply(keys[pods], sign, dtype=np.int64)
        if (wanted[1:] < wanted[:-1]).any():
            pods = pods[np.argsort(wanted, kind="stable")]
    return pods


def _statuses(s: State, shapes: Ints) -> Ints:
    """Unschedulable stands for a pod that gets a turn."""
    first = shapes.min(initial=len(s.tables.shapes))
    rows = s.tables.shapes[first : shapes.max(initial=0) + 1]
    held_back = {
        Status.Rejected: rows["rejected"] != NONE,
        Status.OtherScheduler: s.profiles.by_scheduler[rows["scheduler"]] == NONE,
        Status.Gated: rows["gated"],
        Status.Unsupported: rows["unsupported"] != NONE,
    }
    by_shape = np.select(list(held_back.values()), list(held_back), Status.Unschedulable).astype(np.uint8)
    return np.asarray(by_shape.take(shapes - first))


def _claims_of(s: State, pods: Ids) -> tuple[Ints, Ints]:
    """For each claim of each pod: the pod's position, and the claim."""
    volumes = s.tables.pods["volumes"][pods if len(s.tables.claims) else pods[:0]]
    users = np.flatnonzero(volumes != NONE)
    owners, mounts = expand(s.tables.pod_volumes["mounts"][volumes[users]])
    claims = s.tables.mounts["claim"][mounts]
    return users[owners][claims != NONE], claims[claims != NONE]


def _open_queue(s: State, pods: Ids) -> None:
    queue, count = s.queue, len(pods)
    memory.renew(queue, "turns", count)
    queue.turns["pod"], s.placements["position"][pods] = pods, np.arange(count, dtype=np.int32)
    queue.waiting = column(
        np.packbits(np.arange(count + -count % 64) < count, bitorder="little").view(np.int64)
    )
    queue.awake = queue.waiting.copy()
    if queue.waiters.total:
        queue.waiters.segments["length"] = queue.waiters.total = 0
    queue.cursor = queue.attempts = queue.progressed = queue.recording = 0
    queue.failure_count = queue.eviction_count = queue.reason_count = 0
    queue.round, queue.released_round, queue.released_at = 1, NONE, NONE
    twins = min(_MOST_TWINS, 8 << count.bit_length())
    memory.grow(queue.twins, "slots", twins)
    memory.grow(queue, "twin_fates", twins)
    s.cycle.serial += 1
    queue.twins.valid_from = s.cycle.serial
    memory.make_room(s, count if len(s.tables.counters) > 1 else 0)
