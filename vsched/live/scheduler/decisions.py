"""Runs the engine on a batch of waiting pods, and records its decisions in the cache."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.cluster.devices.allocation import DeviceChoice
from vsched.engine import native_gangs
from vsched.engine.batch import Batch, Decisions, Status
from vsched.engine.external.reservations import Reservations
from vsched.engine.pod_messages import pod_messages, preemptor_message
from vsched.live import logs
from vsched.live.cache.allocation import (
    AllocationError,
    allocations_for,
    alternatives_of,
    backed_requests,
    device_choices,
)
from vsched.live.cache.assumed_volumes import VolumeChoice
from vsched.live.cache.cache import AssumedPod
from vsched.live.cache.claims import AssumedAllocation, claims_of
from vsched.live.cache.engine_sync import EngineSync
from vsched.objects.pod import Pod
from vsched.objects.resource_claims import ResourceClaim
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
    # Each pod that is kept from its nodes by a claim's allocation, with that claim.
    deallocations: list[tuple[Key, Key]] = field(default_factory=list)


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
    assumed_pods, without_devices = _assume_placed(sync, decisions, keys)
    victims = _victims_by_preemptor(sync, decisions)
    if victims:
        sync.budgets_spent = True
        for name in native_gangs.gang_members(sync.packer.catalog, decisions.evictions["victim"]):
            logs.warning(native_gangs.NOT_MODELLED, victim=name)
    if len(assumed_pods) == len(keys):
        return BatchResult(assumed_pods, [], victims, [])
    failures = _record_failures(sync, decisions, keys, victims)
    claim_names = sync.packer.catalog.devices.claim_names
    deallocations = [(keys[position], claim_names[claim]) for position, claim in decisions.deallocations]
    return BatchResult(
        assumed_pods, without_devices + failures, victims, _clear_lost_nominations(sync), deallocations
    )


def _assume_placed(
    sync: EngineSync, decisions: Decisions, keys: list[Key]
) -> tuple[list[AssumedPod], list[SchedulingFailure]]:
    """Assume each placed pod, in the order of placement. `keys` are those of the batch's pods.

    Return these, and the failures of those that cannot have their devices after all.
    """
    cache = sync.cache
    pods = cache.store[Pod]
    volumes = _volume_choices(sync, decisions)
    devices = device_choices(sync.packer.catalog, decisions)
    slots = decisions.node.tolist()
    placed = np.flatnonzero(decisions.status == Status.Scheduled)
    in_order = placed[np.argsort(decisions.attempt[placed], kind="stable")]
    assumed_pods, failures = [], []
    for position in in_order.tolist():
        key = keys[position]
        node = sync.engine.node_name(slots[position])
        has_claims = position in devices or pods[key].spec.resource_claims
        try:
            allocations = _allocations(sync, key, node, devices[position]) if has_claims else []
        except AllocationError as error:
            _take_back(sync, key)
            failures.append(SchedulingFailure(key, Status.Unschedulable, str(error), is_error=False))
            continue
        assumed_pods.append(cache.assume(key, node, volumes.get(position, [])))
        if has_claims:
            cache.assume_devices(assumed_pods[-1], allocations)
    return assumed_pods, failures


def _allocations(
    sync: EngineSync, key: Key, node: str, choices: list[DeviceChoice]
) -> list[AssumedAllocation]:
    """Return the allocations of a placed pod. Raise AllocationError if the engine chose from old objects."""
    allocations = allocations_for(sync, key, node, choices)
    for each in choices:
        if assumed := allocations.get(each.claim):
            class_name = alternatives_of(assumed.claim)[each.request].device_class_name
            if (each.driver, each.pool) in sync.outdated_pools or class_name in sync.outdated_classes:
                raise AllocationError(f"waiting for vsched to take in a change to device {each.name}")
    return list(allocations.values())


def _take_back(sync: EngineSync, key: Key) -> None:
    """Have the engine give up the room and the devices of a pod that it has placed."""
    cache = sync.cache
    cache.nominations.pop(key, None)
    cache.mark_pods_stale([key])
    for claim in claims_of(key, cache.store[Pod][key]).values():
        cache.mark_object_stale(ResourceClaim, claim, None)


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
    errors = decisions.filter_errors
    no_allocation = sync.cache.claims.why_no_allocation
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
        if no_allocation and status is Status.Unschedulable and backed_requests(sync, key):
            message = f"{no_allocation}. {message}"
        # A note that is a plain string is the error of a plugin or an extender.
        is_error = status is Status.Unschedulable and (
            bool(errors[position]) or isinstance(decisions.notes.get(decisions.pods[position]), str)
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
