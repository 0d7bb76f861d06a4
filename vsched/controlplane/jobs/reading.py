"""A job while it is being read, and what the readers of the kinds have in common."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from vsched.controlplane.jobs.members import Members, Position
from vsched.objects.affinity import PodAffinity, PodAffinityTerm
from vsched.objects.fields import FieldError
from vsched.objects.foreign import unmodelled_marks
from vsched.objects.jobs import Admission, BatchJob, PodSet, TopologyRequest
from vsched.objects.kueue import KueueWorkload, queue_of
from vsched.objects.meta import Annotations, ObjectMeta
from vsched.objects.operators import CustomJob, JobState
from vsched.objects.owners import Template
from vsched.objects.rules import read_rules
from vsched.objects.selectors import LabelRequirement, LabelSelector
from vsched.objects.store import Key, Reference

MOST_MEMBERS = 2**31 - 1
_ENDED_CONDITIONS = ("Succeeded", "Failed", "Completed", "Finished")
_ENDED_PHASES = ("Complete", "Completing", "Completed", "Failed", "ValidationFailed")
_STOPPED_PHASES = ("Aborting", "Aborted", "Terminating", "Terminated")  # of a Volcano Job


class NewPod(NamedTuple):
    """What tells a pod that an operator makes from the others of its set."""

    suffix: str  # of its name, after the job's
    labels: dict[str, str]


@dataclass(slots=True, eq=False)
class Reading:
    """A job, with what is needed to find its pods and to make those that it lacks."""

    job: BatchJob
    meta: ObjectMeta  # of the object that it was read from, or of its first pod
    new_pods: Callable[[PodSet], Iterable[NewPod]] | None = None  # None where no operator makes them
    suspended: bool = False
    managed_by: str | None = None  # the controller that runs it elsewhere
    undecidable: str | None = None  # what it has that Kueue's admission reads, and vsched does not model
    unexpandable: str | None = None  # what keeps vsched from making its pods
    # The readers leave the rest as it is.
    source: Reference | None = None  # the object, or None for a job that only its pods show
    position: Position = (0, 0)
    workload: KueueWorkload | None = None
    members: list[tuple[Members, PodSet]] = field(default_factory=list)
    has_children: bool = False  # its operator has made Jobs or RayClusters for it, which are running
    is_submitted: bool = False  # it is a manifest for one of Kueue's queues, which has yet to see it

    @property
    def stands_in(self) -> bool:
        """Whether it was read from Kueue's Workload alone."""
        return self.source is not None and self.source[0] is KueueWorkload

    @property
    def is_under_kueue(self) -> bool:
        """Whether it needs Kueue's admission, or has it."""
        job = self.job
        return bool(self.workload or (job.queue and job.has_local_queue)) or job.admission is Admission.QUEUED


def new_job(kind: str, key: Key, meta: ObjectMeta, pod_sets: list[PodSet]) -> BatchJob:
    """Start a job from an object's metadata and its pod sets. Raises FieldError."""
    job = BatchJob(kind, *key, pod_sets, queue=queue_of(meta), created=meta.creation_timestamp)
    if meta.annotations:
        job.unmodelled = unmodelled_marks(meta)
    if len(pod_sets) > 1:
        if len({each.name for each in pod_sets}) < len(pod_sets):
            raise FieldError("spec", "two of its sets of pods have one name")
        if job.size > MOST_MEMBERS:
            raise FieldError("spec", f"has more than {MOST_MEMBERS:,} pods")
    return job


def new_pod_set(name: str, count: int, template: Template, path: str) -> PodSet:
    """Make a pod set from a template, which is at `path` in its object. Raises FieldError."""
    if count and not template.spec.containers:
        raise FieldError(f"{path}.spec.containers", "a pod needs at least one container")
    if count > MOST_MEMBERS:
        raise FieldError(path, f"is for more than {MOST_MEMBERS:,} pods")
    return PodSet(name, count, template, topology=topology_of(template.annotations))


def topology_of(annotations: Annotations | None) -> TopologyRequest | None:
    """Return what Kueue's annotations on a pod or a template ask for."""
    if annotations is None or not (key := annotations.required_topology or annotations.preferred_topology):
        return None
    return TopologyRequest((key,), bool(annotations.required_topology), annotations.topology_group)


def annotated_count(text: str | None, key: str) -> int | None:
    """Return the number in the annotation `key`, or None if there is none. Raises FieldError."""
    if text is None:
        return None
    if not (text.isascii() and text.isdecimal() and len(text) <= 10 and int(text) <= MOST_MEMBERS):
        raise FieldError(f"metadata.annotations.{key}", f"{text!r:.40} is not a number of pods")
    return int(text)


def has_ended(job: CustomJob) -> bool:
    """Tell whether an operator is done with a job, or it is being deleted."""
    status = job.status
    phase = status.progress.phase if isinstance(status.progress, JobState) else status.job_deployment_status
    return (
        job.metadata.deletion_timestamp is not None
        or phase in _ENDED_PHASES + _STOPPED_PHASES
        or any(
            each.type in _ENDED_CONDITIONS and str(each.status) == "True" for each in status.conditions or ()
        )
    )


def with_exclusive_domain(template: Template, topology_key: str, label: str, anywhere: bool) -> Template:
    """Add the affinity by which the pods with one value of `label` have a domain to themselves.

    They keep away from the other such pods of their namespace or, with `anywhere`, of all namespaces.
    """
    labelled = LabelSelector(match_expressions=(LabelRequirement(label, "Exists"),))
    term = PodAffinityTerm(topology_key, labelled, namespace_selector=LabelSelector() if anywhere else None)
    affinity = read_rules(template.spec).affinity
    affinity = replace(
        affinity,
        pod_affinity=_requiring(affinity.pod_affinity, replace(term, match_label_keys=(label,))),
        pod_anti_affinity=_requiring(affinity.pod_anti_affinity, replace(term, mismatch_label_keys=(label,))),
    )
    return replace(template, spec=replace(template.spec, affinity=Raw(msgspec.json.encode(affinity))))


def _requiring(side: PodAffinity | None, term: PodAffinityTerm) -> PodAffinity:
    side = side or PodAffinity()
    return replace(side, required=(*(side.required or ()), term))
