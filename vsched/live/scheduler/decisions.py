"""Runs the engine on a batch of waiting pods, and records its decisions in the cache."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.engine import native_gangs
from vsched.engine.batch import Batch, Decisions, Status
from vsched.engine.external.reservations import Reservations
from vsched.engine.pod_messages import pod_messages, preemptor_message
from vsched.live import logs
from vsched.live.cache.assumed_volumes import VolumeChoice
from vsched.live.cache.cache import AssumedPod
from vsched.live.cache.engine_sync import EngineSync
from vsched.objects.storage import PersistentVolume, PersistentVolumeClaim
from vsched.objects.store import Key
from vsched_kernels.columns.tables import NONE


class SchedulingFailure(NamedTuple):
    """Why a batch gave a pod no node."""

    key: Key
    status: Status
    message: str
    is_error: bool  # a plugin or an extender failed, and may recover though the cluster does not change


@dataclass
class BatchResult:
    """A batch's decisions, in terms of the cache's pods and not of the engine's rows."""

    assumed_pods: list[AssumedPod]  # in the order of placement
    failures: list[SchedulingFailure]
    victims: dict[Key, list[Key]]  # by preemptor
    cleared_nominations: list[Key]  # the pods that lost their nominated nodes


def schedule_batch(
    sync: EngineSync, keys: list[Key], failures: Mapping[Key, int] | None = None
) -> BatchResult:
    """Decide these waiting pods as one batch, and record the decisions in the cache.

    The engine must be current. A pod that could not be packed is left out.
    """
    return record_decisions(sync, run_batch(sync, sync.rows_to_schedule(keys), None, failures))


def run_batch(
    sync: EngineSync,
    rows: Ids,
    reservations: Reservations | None = None,
    failures: Mapping[Key, int] | None = None,
) -> Decisions:
    """Decide the pods in these rows. This changes only the engine, so it can run in another thread.

    `failures` says how often some gang members' binding cycles have failed.
    """
    by_row = {sync.pod_rows[key]: count for key, count in (failures or {}).items() if key in sync.pod_rows}
    return Batch(sync.engine, rows, nominations=False, reservations=reservations, failures=by_row).run()


def record_decisions(sync: EngineSync, decisions: Decisions) -> BatchResult:
    """Assume the pods that a batch placed, and bring the cache's nominations in line with the engine's."""
    keys = list(map(sync.pod_key, decisions.pods.tolist()))
    assumed_pods = _assume_placed(sync, decisions, keys)
    victims = _victims_by_preemptor(sync, decisions)
    if victims:
        sync.budgets_spent = True
        for name in native_gangs.gang_members(sync.packer.catalog, decisions.evictions["victim"]):
            logs.warning(native_gangs.NOT_MODELLED, victim=name)
    if len(assumed_pods) == len(keys):
        return BatchResult(assumed_pods, [], victims, [])
    failures = _record_failures(sync, decisions, keys, victims)
    return BatchResult(assumed_pods, failures, victims, _clear_lost_nominations(sync))


def _assume_placed(sync: EngineSync, decisions: Decisions, keys: list[Key]) -> list[AssumedPod]:
    """Assume each placed pod, in the order of placement. `keys` are those of the batch's pods."""
    choices = _volume_choices(sync, decisions)
    slots = decisions.node.tolist()
    placed = np.flatnonzero(decisions.status == Status.Scheduled)
    in_order = placed[np.argsort(decisions.attempt[placed], kind="stable")]
    return [
        sync.cache.assume(keys[position], sync.engine.node_name(slots[position]), choices.get(position, []))
        for position in in_order.tolist()
    ]


def _volume_choices(sync: EngineSync, decisions: Decisions) -> dict[int, list[VolumeChoice]]:
    """Return the volumes that were chosen for each pod's claims, by the pod's position in the batch.

    The engine keeps a choice even if its pod was displaced later. So each such claim and volume is marked
    stale, and only the choices that the cache assumes come back.
    """
    cache = sync.cache
    catalog = sync.packer.catalog
    choices = defaultdict(list)
    positions, claim_rows, volume_rows = (column.tolist() for column in decisions.claims)
    for position, claim_row, volume_row in zip(positions, claim_rows, volume_rows, strict=True):
        claim = catalog.claim_names[claim_row]
        volume = None if volume_row == NONE else catalog.volume_names[volume_row]
        choices[position].append(VolumeChoice(claim, volume))
        cache.mark_object_stale(PersistentVolumeClaim, claim, None)
        if volume:
            cache.mark_object_stale(PersistentVolume, ("", volume), cache.store[PersistentVolume]["", volume])
    return choices


def _victims_by_preemptor(sync: EngineSync, decisions: Decisions) -> dict[Key, list[Key]]:
    """Return each preemptor's victims, in the order in which they were chosen."""
    victims: dict[Key, list[Key]] = {}
    for preemptor, victim in decisions.evictions.tolist():
        victims.setdefault(sync.pod_key(preemptor), []).append(sync.pod_key(victim))
    return victims


def _record_failures(
    sync: EngineSync, decisions: Decisions, keys: list[Key], victims: dict[Key, list[Key]]
) -> list[SchedulingFailure]:
    """Return why each pod that was not placed has no node, and record the nominations among them."""
    texts, text_of_pod = pod_messages(sync.packer.catalog, decisions)
    failures = []
    for position in np.flatnonzero(decisions.status != Status.Scheduled).tolist():
        key = keys[position]
        status = Status(decisions.status[position])
        if status is Status.Nominated:
            node = sync.engine.node_name(int(decisions.node[position]))
            sync.cache.nominations[key] = node
            message = preemptor_message(
                sync.packer.catalog, decisions, position, node, len(victims.get(key, ()))
            )
        else:
            message = texts[text_of_pod[position]]
        # A note that is a plain string is the error of a plugin or an extender.
        is_error = status is Status.Unschedulable and isinstance(
            decisions.notes.get(decisions.pods[position]), str
        )
        failures.append(SchedulingFailure(key, status, message, is_error))
    return failures


def _clear_lost_nominations(sync: EngineSync) -> list[Key]:
    """Remove from the cache each nomination that the engine has cleared, and return those pods."""
    cache = sync.cache
    nominated = [key for key in cache.nominations if key in sync.pod_rows]
    if not nominated:
        return []
    slots = sync.engine.nominated_node_of([sync.pod_rows[key] for key in nominated])
    cleared = [nominated[index] for index in np.flatnonzero(slots == NONE).tolist()]
    for key in cleared:
        del cache.nominations[key]
        cache.retry_unschedulable = True
    return cleared
