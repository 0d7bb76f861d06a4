"""Reads a pod's run time and arrival from its manifest, and from those of its owners."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from vsched.controlplane.job_progress import completions_left
from vsched.errors import InputError
from vsched.objects.kinds import find_kind
from vsched.objects.meta import Object, ObjectMeta
from vsched.objects.owners import Job
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Store, describe
from vsched.objects.times import MOST_SECONDS, NEVER, PER_SECOND, micros_of, parse_duration

_MAX_EXEC_TIME = "kueue.x-k8s.io/max-exec-time-seconds"
# The controllers that keep their pods running. The first two do so whatever an annotation says.
_PER_NODE = ("DaemonSet", "Node")
_SERVICES = (
    *_PER_NODE,
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "LeaderWorkerSet",
    "RayService",
)
_MOST_OWNERS = 8  # which ends a loop of them


class Source(IntEnum):
    """Where a run time comes from. A job's is the last of these that any of its pods has."""

    TERMINATING = 0  # it is being deleted, and ends at once
    COLUMN = 1
    ANNOTATION = 2
    DEFAULT = 3
    DEADLINE = 4  # an upper bound
    SERVICE = 5  # its controller keeps it running
    NONE = 6  # nothing gives one, so it never ends


class Times(NamedTuple):
    """What manifests say of some like pods."""

    duration: int
    source: Source
    completions: int = 0  # how many runs of that length their Job has left for all of them, if that counts
    arrival: int = NEVER  # if an annotation has it
    owner_created: int = NEVER  # of an owner that no API server has stored


def read_times(store: Store, key: Key, pod: Pod, controller_kind: str | None, default: int | None) -> Times:
    """Return a pod's times. Raises InputError for an annotation that is no time."""
    owners = list(_owners(store, key[0], pod.metadata))
    subject = describe("Pod", key)
    found = _run_time(subject, pod, controller_kind, owners, default)
    annotations = pod.metadata.annotations
    if annotations and annotations.arrival is not None:
        found = found._replace(arrival=_parse(subject, "vsched/arrival", annotations.arrival))
    for _, owner in owners:
        if owner.metadata.creation_timestamp and not owner.metadata.resource_version:
            return found._replace(owner_created=micros_of(owner.metadata.creation_timestamp))
    return found


def _run_time(
    subject: str, pod: Pod, controller_kind: str | None, owners: list[tuple[str, Object]], default: int | None
) -> Times:
    """Return a pod's run time. One that is given for an owner is for all its work, not for each pod."""
    if controller_kind in _PER_NODE:
        return Times(NEVER, Source.SERVICE)
    job = next((each for _, each in owners[:1] if isinstance(each, Job)), None)
    completions = (job and completions_left(job)) or 0
    if (own := _annotated(subject, pod.metadata)) is not None:
        return Times(own, Source.ANNOTATION, completions)
    for name, owner in owners:
        if (whole := _annotated(name, owner.metadata)) is not None:
            return Times(whole, Source.ANNOTATION)

    of_job = [job and job.spec.active_deadline_seconds, *(_max_exec_time(each) for _, each in owners)]
    whole, own = (
        min((each * PER_SECOND for each in seconds if each and 0 < each <= MOST_SECONDS), default=NEVER)
        for seconds in (of_job, [pod.spec.active_deadline_seconds, _max_exec_time(pod)])
    )
    waves = -(-completions // max(job.spec.parallelism, 1)) if job and completions else 1
    if own != NEVER and own * waves < whole:
        return Times(own, Source.DEADLINE, completions)
    if whole != NEVER:
        return Times(whole, Source.DEADLINE)
    if controller_kind in _SERVICES or any(owner.kind in _SERVICES for _, owner in owners):
        return Times(NEVER, Source.SERVICE)
    return Times(NEVER, Source.NONE) if default is None else Times(default, Source.DEFAULT, completions)


def _owners(store: Store, namespace: str, meta: ObjectMeta) -> Iterator[tuple[str, Object]]:
    """Yield an object's controller, then that one's, and so on, each with its name for messages."""
    for _ in range(_MOST_OWNERS):
        owner = meta.controller
        kind = find_kind(owner.kind or "", owner.api_version) if owner else None
        found = store.get(kind.type, owner.name, namespace) if owner and kind else None
        if owner is None or kind is None or found is None:
            return
        yield store.locate(kind.type, (namespace, owner.name or "")), found
        meta = found.metadata


def _annotated(subject: str, meta: ObjectMeta) -> int | None:
    """Return the run time in an object's annotations, if any."""
    annotations = meta.annotations
    if annotations is None or isinstance(annotations, dict):
        return None
    if annotations.duration is not None:
        return _parse(subject, "vsched/duration", annotations.duration)
    if annotations.kwok_delay:
        return _parse(subject, "pod-complete.stage.kwok.x-k8s.io/delay", annotations.kwok_delay)
    return None


def _max_exec_time(obj: Object) -> int | None:
    """Return the seconds after which Kueue stops a job, if a label gives them."""
    text = (obj.metadata.labels or {}).get(_MAX_EXEC_TIME, "")
    return int(text) if text.isascii() and text.isdigit() else None


def _parse(subject: str, annotation: str, text: str) -> int:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise InputError(f"{subject}: annotation {annotation}: {error}") from None
