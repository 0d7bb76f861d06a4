"""Keeps a StatefulSet's new pods off the nodes while OrderedReady would not let them be created.

All of them are made when a cluster is loaded, and are decided in one batch. If one gets no node, those after
it would never exist. So if any of those got a node, the batch is run again without them.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.arrays import Ints
from vsched.config.profile import Config
from vsched.engine.batch import Batch, Decisions, Progress, Status
from vsched.engine.engine import Engine
from vsched.engine.utilisation import SavedUsage
from vsched.objects.findings import listing, warn
from vsched.objects.store import Key, describe
from vsched_kernels.columns.tables import NONE


class _Wait(NamedTuple):
    """A StatefulSet's first new pod without a node, and the pods that wait for it."""

    stateful_set: Key
    awaited: int
    later: list[int]


class Run(NamedTuple):
    """An engine that has decided a cluster's pending pods."""

    engine: Engine
    before: SavedUsage  # its utilisation before that
    decisions: Decisions


def run_pending(cluster: Cluster, config: Config, seed: int | None, progress: Progress | None = None) -> Run:
    """Apply `decide_in_order` to a cluster's pending pods, with a new engine for each batch."""
    latest: list[Run] = []

    def decide(pods: Ids) -> Decisions:
        latest.clear()
        engine = Engine.of(cluster, config, seed=seed)
        latest.append(Run(engine, engine.read_utilisation(), Batch(engine, pods).run(progress)))
        return latest[0].decisions

    decisions = decide_in_order(cluster, cluster.pending, decide)
    return latest[0]._replace(decisions=decisions)


def decide_in_order(cluster: Cluster, pods: Ids, decide: Callable[[Ids], Decisions]) -> Decisions:
    """Decide the pending `pods`. One that is left out is Gated, with a message that says why.

    `decide` runs a batch, and must start from the same state at each call. Its last call holds.
    """
    decisions = decide(pods)
    queue = decisions.pods
    held: dict[int, _Wait] = {}  # by the awaited pod
    tried: set[int] = set()  # so that this ends, no pod is awaited twice
    while cluster.made_in_order:
        waits = list(_waits(cluster, decisions))
        if not waits and not held:
            break
        placed = set(decisions.pods[decisions.node != NONE].tolist())
        new = {
            wait.awaited: wait
            for wait in waits
            if wait.awaited not in tried and not placed.isdisjoint(wait.later)
        }
        # The room that the later pods leave can let the awaited one in after all.
        still_held = {awaited: wait for awaited, wait in held.items() if awaited not in placed}
        if not new and len(still_held) == len(held):
            break
        tried.update(new)
        held = still_held | new
        decisions = decide(pods[~np.isin(pods, [pod for wait in held.values() for pod in wait.later])])
    if not held:
        return decisions
    names = cluster.catalog.pod_names
    messages = {
        pod: f"its StatefulSet makes it only once {names[wait.awaited]} is ready"
        for wait in held.values()
        for pod in wait.later
    }
    return _with_gated(decisions, queue, messages)


def left_out(decisions: Decisions) -> Ids:
    """Return the pods that `decide_in_order` kept out of its last batch."""
    gated = decisions.pods[decisions.status == Status.Gated]
    return np.asarray(gated[np.isin(gated, list(decisions.notes))])


def note_never_created(cluster: Cluster, decisions: Decisions) -> None:
    """Warn of the pods that wait for one that got no node."""
    names = cluster.catalog.pod_names
    stuck = [
        f"{len(wait.later):,} of {describe('StatefulSet', wait.stateful_set)} after {names[wait.awaited]}"
        for wait in _waits(cluster, decisions)
    ]
    if stuck:
        warn(
            "some pods that are listed would never be created, since under OrderedReady they wait for one "
            f"that gets no node: {listing(stuck)}"
        )


def _waits(cluster: Cluster, decisions: Decisions) -> Iterator[_Wait]:
    """Yield what each StatefulSet waits for after a batch, if it has more pods to make."""
    unplaced = decisions.pods[decisions.node == NONE]
    if not len(unplaced) or not cluster.made_in_order:
        return
    rows = np.concatenate(list(cluster.made_in_order.values()))
    is_unplaced = np.isin(rows, unplaced)
    start = 0
    for key, own in cluster.made_in_order.items():
        failed = np.flatnonzero(is_unplaced[start : start + len(own) - 1])
        start += len(own)
        if len(failed):
            yield _Wait(key, int(own[failed[0]]), own[failed[0] + 1 :].tolist())


def _with_gated(decisions: Decisions, queue: Ids, messages: dict[int, str]) -> Decisions:
    """Widen decisions to a longer queue, whose other pods are Gated with these messages."""
    by_row = np.argsort(queue)
    positions = by_row[np.searchsorted(queue, decisions.pods, sorter=by_row)]

    def widened(values: Ints, for_gated: int) -> Ints:
        wide = np.full(len(queue), for_gated, values.dtype)
        wide[positions] = values
        return wide

    users, claims, volumes = decisions.claims
    return dataclasses.replace(
        decisions,
        pods=queue,
        status=widened(decisions.status, Status.Gated),
        node=widened(decisions.node, NONE),
        attempt=widened(decisions.attempt, 0),
        reasons=widened(decisions.reasons, 0),
        claims=(positions[users], claims, volumes),
        notes=decisions.notes | messages,
        devices=decisions.devices._replace(position=positions[decisions.devices.position]),
    )
