"""Decides whose each PodGroup is: that of the one job that its pods belong to, or a job by itself."""

from collections import defaultdict

from vsched.controlplane.jobs.groups import (
    apply_pod_group,
    find_pod_group,
    pod_group_of,
    read_pod_group,
    sort_into_sets,
)
from vsched.controlplane.jobs.linking import Linker
from vsched.controlplane.jobs.members import Members
from vsched.controlplane.jobs.owners import owner_of
from vsched.controlplane.jobs.reading import Reading
from vsched.objects.fields import FieldError
from vsched.objects.findings import Findings
from vsched.objects.foreign import not_modelled
from vsched.objects.gangs import PodGroup
from vsched.objects.jobs import Admission
from vsched.objects.pod import Pod
from vsched.objects.store import ObjectError, Reference, Store


def link_pod_groups(store: Store, findings: Findings, linker: Linker) -> list[Reading]:
    """Return the linker's jobs, and one for each PodGroup that is not one of those. Fill `store.gangs`.

    The pods of a PodGroup that is a job by itself leave the job that they had, unless that waits.
    """
    members: dict[Reference, list[Members]] = defaultdict(list)
    claimants: dict[Reference, dict[Reading | None, None]] = defaultdict(dict)  # ordered sets
    for each in linker.loose:
        group_id = pod_group_of(each.namespace, each.pod)
        assert group_id is not None
        members[group_id].append(each)
        claimants[group_id][None] = None
    named = {reading: _names(reading) for reading in linker.readings}
    for reading, names in named.items():
        for group_id in filter(None, names):
            claimants[group_id][reading] = None

    readings = dict.fromkeys(linker.readings)
    for group_id, own in claimants.items():
        first = next(iter(own))
        try:
            if first and len(own) == len(named[first]) == 1 and _absorbs(store, linker, first, group_id):
                _absorb(store, first, group_id)
                continue
            for reading in filter(None, own):
                members[group_id] += _give_up(reading, group_id)
                if not reading.members and not reading.is_under_kueue:
                    readings.pop(reading, None)
            if members[group_id]:
                readings[_read_group(store, group_id, members[group_id])] = None
        except ObjectError as error:
            findings.error(str(error))
    for group_id in ((PodGroup, each) for each in store[PodGroup]):
        if group_id not in claimants and (empty := _without_pods(store, linker, group_id)):
            readings[empty] = None
    return list(readings)


def _names(reading: Reading) -> dict[Reference | None, None]:
    """Return the PodGroups that a job's pods name or will name, with None for a pod that names none."""
    if reading.members:
        named = [(pod_group_of(each.namespace, each.pod), each.is_made) for each, _ in reading.members]
        # A controller would put the pods that vsched has made into the group of the others.
        return {group_id: None for group_id, is_made in named if group_id or not is_made}
    templates = (each.template for each in reading.job.pod_sets)
    return {pod_group_of(reading.job.namespace, each): None for each in templates if each}


def _absorbs(store: Store, linker: Linker, reading: Reading, group_id: Reference) -> bool:
    """Tell whether a PodGroup that only one job's pods name is just that job's way to be a gang."""
    group = find_pod_group(store, group_id)
    if reading.is_under_kueue:
        return group is not None or reading.job.admission is Admission.QUEUED
    if group is None:
        return reading.new_pods is not None and bool(reading.job.minimum)
    return (
        linker.outermost(linker.ancestry.above(reading.job.namespace, group.metadata), group.metadata)
        is reading
    )


def _absorb(store: Store, reading: Reading, group_id: Reference) -> None:
    job = store.gangs[group_id] = reading.job
    if group := find_pod_group(store, group_id):
        least = job.minimum if reading.is_under_kueue else 0
        try:
            apply_pod_group(job, group)
        except FieldError as error:
            raise store.invalid(*group_id, error) from None
        job.minimum = max(job.minimum or 0, least or 0)
    elif not job.minimum:
        job.minimum = None


def _give_up(reading: Reading, group_id: Reference) -> list[Members]:
    """Take from a job the pods that name a PodGroup, and return them."""
    if reading.job.admission is not Admission.ADMITTED:
        reading.undecidable = not_modelled(f"both a queue and a part in the PodGroup {group_id[1][1]}")
        return []
    given = []
    kept = []
    for each, pod_set in reading.members:
        if pod_group_of(each.namespace, each.pod) == group_id:
            given.append(each)
            pod_set.count -= 0 if reading.is_under_kueue or not each.is_active else len(each.names)
        else:
            kept.append((each, pod_set))
    reading.members = kept
    return given


def _read_group(store: Store, group_id: Reference, members: list[Members]) -> Reading:
    job = store.gangs[group_id] = read_pod_group(store, group_id)
    first = min(members, key=lambda each: each.position)
    annotations = first.pod.metadata.annotations
    group = find_pod_group(store, group_id)
    if group and not group.api_version:  # as in a server's list
        job.counts_succeeded = bool(annotations and annotations.group_name)
    reading = Reading(job, first.pod.metadata, position=first.position)
    reading.members = sort_into_sets(job, members, by_shape=False)
    return reading


def _without_pods(store: Store, linker: Linker, group_id: Reference) -> Reading | None:
    """Return a job for a PodGroup whose owner is not in the input, and has yet to make its pods."""
    group = store[PodGroup][group_id[1]]
    owner = owner_of(group_id[1][0], group.metadata)
    if (
        not owner
        or group.status.phase not in ("Pending", "Inqueue")
        or owner[0] in (Pod.__name__, "ReplicaSet")
    ):
        return None
    if owner in linker.by_owner or owner in store.other_jobs:
        return None
    job = read_pod_group(store, group_id)
    message = f"it has no pods yet, and the input lacks its {owner[0].partition('.')[0]} {owner[2]}"
    return Reading(job, group.metadata, unexpandable=message, position=(store.pods_read, 0))
