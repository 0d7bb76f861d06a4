"""Reads a pod's run time and arrival from its manifest, and from those of its owners."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from vsched.controlplane.job_progress import completions_left
from vsched.controlplane.jobs.jobset import ENTRY_LABEL
from vsched.errors import InputError
from vsched.objects.kinds import find_kind
from vsched.objects.meta import Object, ObjectMeta
from vsched.objects.operators import JobSet, KubeflowJob, RayJob
from vsched.objects.owners import Job
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Store, describe
from vsched.objects.times import MOST_SECONDS, NEVER, PER_SECOND, micros_of, parse_duration

_MAX_EXEC_TIME = "kueue.x-k8s.io/max-exec-time-seconds"
# The controllers that keep their pods running: whatever an annotation says, and if nothing gives a time.
_PER_NODE = ("DaemonSet", "Node")
_SERVICES = ("ReplicaSet", "ReplicationController", "StatefulSet", "LeaderWorkerSet", "RayService")
_MOST_OWNERS = 8  # which ends a loop of them


class Source(IntEnum):
    """Where a run time comes from. A job's is the last of these that any of its pods has."""

    TERMINATING = 0  # it is being deleted, and ends at once
    COLUMN = 1
    ANNOTATION = 2
    DEFAULT = 3
    DEADLINE = 4  # an upper bound
    SERVICE = 5  # its controller keeps it running
    DAEMON = 6  # likewise, as a DaemonSet's or a static pod
    NONE = 7  # nothing gives one, so it never ends


class Times(NamedTuple):
    """What manifests say of some like pods."""

    duration: int
    source: Source
    completions: int = 0  # how many runs of that length their Job has left for all of them, if that counts
    entry: int = 0  # its place in a JobSet's replicatedJobs, each of which has its own completions
    latest_end: int = NEVER  # the deadline of a Job that has started, if the run time is only a bound
    arrival: int = NEVER  # if an annotation has it
    owner_created: int = NEVER  # of an owner that no API server has stored


class _Work(NamedTuple):
    """What a Job has left to do, or all the Jobs of one entry of a JobSet."""

    completions: int = 0
    parallelism: int = 1
    # The rest is for such an entry.
    entry: int = 0
    deadline: int | None = None
    template: tuple[tuple[str, ObjectMeta], ...] = ()  # the metadata of its Jobs, with a name for messages


def read_times(store: Store, key: Key, pod: Pod, controller_kind: str | None, default: int | None) -> Times:
    """Return a pod's times. Raises InputError for an annotation that is no time."""
    owners = list(_owners(store, key[0], pod.metadata))
    subject = describe("Pod", key)
    found = _run_time(subject, pod, controller_kind, owners, default)
    if found.source == Source.DEADLINE and owners:
        found = found._replace(latest_end=_latest_end(owners[0][1]))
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
        return Times(NEVER, Source.DAEMON)
    work = _work_of(pod, owners[0][1]) if owners else _Work()
    if (own := _annotated(subject, pod.metadata)) is not None:
        return Times(own, Source.ANNOTATION, work.completions, work.entry)
    for name, meta in [*work.template, *((name, each.metadata) for name, each in owners)]:
        if (whole := _annotated(name, meta)) is not None:
            return Times(whole, Source.ANNOTATION)

    of_owners = [seconds for _, each in owners for seconds in (_deadline(each), _max_exec_time(each))]
    whole = _shortest(work.deadline, *of_owners)
    own = _shortest(pod.spec.active_deadline_seconds, _max_exec_time(pod))
    waves = max(-(-work.completions // max(work.parallelism, 1)), 1)
    if own != NEVER and own * waves < whole:
        return Times(own, Source.DEADLINE, work.completions, work.entry)
    if whole != NEVER:
        return Times(whole, Source.DEADLINE)
    if controller_kind in _SERVICES or any(owner.kind in _SERVICES for _, owner in owners):
        return Times(NEVER, Source.SERVICE)
    if default is None:
        return Times(NEVER, Source.NONE)
    return Times(default, Source.DEFAULT, work.completions, work.entry)


def _work_of(pod: Pod, controller: Object) -> _Work:
    """Return what a pod's Job has to do. A JobSet that has no Jobs yet stands in for them."""
    if isinstance(controller, Job):
        return _Work(completions_left(controller) or 0, controller.spec.parallelism)
    for index, entry in enumerate(controller.spec.replicated_jobs if isinstance(controller, JobSet) else ()):
        if entry.name == (pod.metadata.labels or {}).get(ENTRY_LABEL):
            spec = entry.template.spec
            return _Work(
                entry.replicas * (spec.completions or 0),
                entry.replicas * spec.parallelism,
                index,
                spec.active_deadline_seconds,
                ((f"JobSet {controller.metadata.name}: {entry.name}", entry.template.metadata),),
            )
    return _Work()


def _deadline(owner: Object) -> int | None:
    """Return the seconds after which its controller stops a job, if its spec gives them."""
    if isinstance(owner, KubeflowJob):
        return owner.spec.run_policy.active_deadline_seconds
    return owner.spec.active_deadline_seconds if isinstance(owner, Job | RayJob) else None


def _latest_end(controller: Object) -> int:
    """Return when a Job that has started is stopped, or NEVER."""
    if not isinstance(controller, Job) or controller.status.start_time is None:
        return NEVER
    deadline = _shortest(controller.spec.active_deadline_seconds)
    return NEVER if deadline == NEVER else micros_of(controller.status.start_time) + deadline


def _shortest(*seconds: int | None) -> int:
    """Return the shortest of some deadlines in microseconds, or NEVER."""
    return min((each * PER_SECOND for each in seconds if each and 0 < each <= MOST_SECONDS), default=NEVER)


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
