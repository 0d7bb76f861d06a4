"""Asks the engine, and puts its answers in terms of names."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.columns.table import span_rows
from vsched.engine import messages
from vsched.engine.batch import Batch, Decisions, Status
from vsched.engine.external.columns import NodeColumns
from vsched.engine.external.errors import CycleError
from vsched.engine.external.extending import Extending
from vsched.engine.external.reservations import Reservations
from vsched.engine.inspection import filter_reasons
from vsched.engine.result import pod_messages
from vsched.live.cache.assumed_volumes import Choice
from vsched.live.cache.cache import Reservation
from vsched.live.cache.engine_sync import Mirror
from vsched.objects.storage import PersistentVolume, PersistentVolumeClaim
from vsched.objects.store import Key
from vsched_kernels.columns.tables import NONE


class Refusal(NamedTuple):
    key: Key
    status: Status
    message: str
    failed: bool  # by a plugin or an extender, which may recover though the cluster does not change


@dataclass
class Outcome:
    reservations: list[Reservation] = field(default_factory=list)  # in the order of placement
    refusals: list[Refusal] = field(default_factory=list)
    victims: dict[Key, list[Key]] = field(default_factory=dict)  # by preemptor
    denominated: list[Key] = field(default_factory=list)  # pods that lost their nomination


def decide(mirror: Mirror, keys: list[Key]) -> Outcome:
    """Decide waiting pods as one batch, and note reservations and nominations in the cache.

    The mirror must be current. A pod that it could not pack is left out.
    """
    return note(mirror, run_batch(mirror, mirror.pending_rows(keys)))


def run_batch(mirror: Mirror, rows: Ids, reservations: Reservations | None = None) -> Decisions:
    """The half of `decide` that calls plugins and extenders. It touches only the engine."""
    return Batch(mirror.engine, rows, nominations=False, reservations=reservations).run()


def note(mirror: Mirror, made: Decisions) -> Outcome:
    cache, outcome = mirror.cache, Outcome()
    pods, nodes, claims = list(map(mirror.key, made.pods.tolist())), made.node.tolist(), _claims(mirror, made)
    placed = np.flatnonzero(made.status == Status.Scheduled)
    for at in placed[np.argsort(made.attempt[placed], kind="stable")].tolist():
        outcome.reservations.append(cache.reserve(pods[at], mirror.node_name(nodes[at]), claims.get(at, [])))
    if len(placed) < len(pods):
        texts, which = pod_messages(mirror.packer.catalog, made)
        for at in np.flatnonzero(made.status != Status.Scheduled).tolist():
            status = Status(made.status[at])
            if status is Status.Nominated:
                node = cache.nominations[pods[at]] = mirror.node_name(nodes[at])
                message = f"waiting for pods of lower priority to leave node {node}"
            else:
                message = texts[which[at]]
            failed = status is Status.Unschedulable and isinstance(made.notes.get(made.pods[at]), str)
            outcome.refusals.append(Refusal(pods[at], status, message, failed))
    for preemptor, victim in made.evictions.tolist():
        outcome.victims.setdefault(mirror.key(preemptor), []).append(mirror.key(victim))
        mirror.spent_budgets = True
    if len(placed) < len(pods) and (nominees := [key for key in cache.nominations if key in mirror.rows]):
        slots = mirror.engine.nominated_node_of([mirror.rows[key] for key in nominees])
        outcome.denominated = [nominees[at] for at in np.flatnonzero(slots == NONE).tolist()]
        for key in outcome.denominated:
            del cache.nominations[key]
            cache.hopeful = True
    return outcome


def objections(mirror: Mirror, key: Key, node: str, only: str | None = None) -> list[str]:
    """Why a waiting pod cannot go on a node now, by all filters or by one. It changes nothing."""
    mirror.catch_up()
    return objections_to(mirror, key, mirror.pending_rows([key]), node, only)


def objections_to(mirror: Mirror, key: Key, rows: Ids, node: str, only: str | None) -> list[str]:
    """The half of `objections` that calls plugins and extenders. `rows` has the pod's row, if any."""
    engine, catalog = mirror.engine, mirror.packer.catalog
    if not len(rows):
        return [f"vsched cannot read it: {mirror.problems[key]}"]
    if node not in mirror.nodes:
        return [f"node {node} is gone"]
    rules = catalog.shape_rules[catalog.pods.array["shape"][rows[0]]]
    if rules.gated:
        return [messages.GATED]
    unsupported = catalog.shapes.array["unsupported"][catalog.pods.array["shape"][rows[0]]] != NONE
    reasons = None if unsupported else filter_reasons(engine, int(rows[0]), node, only)
    if reasons is None:
        # No node is looked at, so a batch gives the reason and places nothing.
        return pod_messages(catalog, Batch(engine, rows, nominations=False).run())[0]
    if reasons or only or not engine.config.extenders:
        return reasons
    columns = NodeColumns(engine)
    extending = Extending(engine, columns)
    try:
        passed = extending.filter(columns.pod_columns.manifest(int(rows[0])), np.array([columns.index[node]]))
    except CycleError as error:
        return [str(error)]
    return [] if passed else list(extending.reasons) or ["an extender turned the node down"]


def unplanned_claims(mirror: Mirror, key: Key, choices: list[Choice]) -> list[Key]:
    """The claims of a waiting pod that wait for a scheduler, and that these choices would not bind."""
    catalog = mirror.packer.catalog
    if (volumes := catalog.pods.array["volumes"][mirror.rows[key]]) == NONE:
        return []
    chosen, left = dict(choices), []
    for row in catalog.mounts.array["claim"][
        span_rows(catalog.pod_volumes.array["mounts"][volumes])
    ].tolist():
        if row != NONE and catalog.claims.array["delayed"][row]:
            name = catalog.claim_names[row]
            if name not in chosen or (chosen[name] and catalog.claims.array["reserved"][row] == NONE):
                left.append(name)
    return left


def _claims(mirror: Mirror, made: Decisions) -> dict[int, list[Choice]]:
    """By position in the queue."""
    cache, catalog, chosen = mirror.cache, mirror.packer.catalog, defaultdict(list)
    for at, claim, volume in zip(*(each.tolist() for each in made.claims), strict=True):
        choice = Choice(catalog.claim_names[claim], None if volume == NONE else catalog.volume_names[volume])
        chosen[at].append(choice)
        # The engine keeps a choice even if the pod was displaced. Only those of reservations are to last.
        cache.touch(PersistentVolumeClaim, choice.claim, None)
        if choice.volume:
            key = "", choice.volume
            cache.touch(PersistentVolume, key, cache.store[PersistentVolume][key])
    return chosen
