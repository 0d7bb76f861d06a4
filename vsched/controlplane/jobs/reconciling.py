"""Takes a store from its objects to `store.jobs`, with the pods that those jobs may have."""

from collections import defaultdict

from msgspec.structs import replace

from vsched.controlplane.admission import Admission as AdmissionPlugins
from vsched.controlplane.expansion import expand_workloads
from vsched.controlplane.jobs import queueing
from vsched.controlplane.jobs.groups import asks_kueue_for_topology, count_members, make_whole
from vsched.controlplane.jobs.linking import Linker
from vsched.controlplane.jobs.making import make_pods, missing_pods
from vsched.controlplane.jobs.members import Position
from vsched.controlplane.jobs.pod_groups import link_pod_groups
from vsched.controlplane.jobs.reading import Reading
from vsched.controlplane.jobs.templates import Templates
from vsched.controlplane.ownership import all_pod_sets
from vsched.controlplane.queues import priority_of, with_flavors
from vsched.controlplane.workloads import Controllers
from vsched.objects.fields import FieldError
from vsched.objects.findings import Findings, listing, warn
from vsched.objects.foreign import not_modelled, unmodelled_marks
from vsched.objects.jobs import Admission
from vsched.objects.owners import Job
from vsched.objects.queues import PRIORITY_CLASS_LABEL
from vsched.objects.store import ObjectError, Store, describe

# The schedulers that make a gang of an operator's job by rules of their own.
_GROUPING_SCHEDULERS = ("kai-scheduler", "runai-scheduler")


def reconcile_jobs(
    store: Store, findings: Findings, controllers: Controllers, queued: bool, defer_quotas: bool
) -> None:
    """Do `expand_with_jobs` for a store that may have jobs."""
    new_jobs = queueing.suspend_new_jobs(store, controllers)
    expand_workloads(store, findings, controllers)
    linker = Linker(store, findings)
    try:
        templates = Templates(AdmissionPlugins(store))
    except ObjectError:  # which packing reports
        return
    for reading in linker.readings:
        _check(store, findings, templates, reading)
        queueing.note_waiting(store, reading, new_jobs)
    make_pods(store, findings, controllers, _started(store, linker.readings), also_live=False)

    readings = link_pod_groups(store, findings, linker)
    for reading in readings:
        _complete(store, templates, reading)
    readings = sorted(filter(_is_listed, readings), key=_order)
    waiting = [each for each in readings if each.job.admission is Admission.QUEUED]
    if defer_quotas:
        _start(store, findings, controllers, queueing.defer(store, waiting))
    else:
        chosen = [each for each in waiting if queued or each.is_submitted]
        made = len(store.made)
        _start(store, findings, controllers, queueing.decide(store, readings, chosen, templates.requests))
        if store.is_live and len(store.made) > made:
            warn(
                "the answer gives room to the pods of queued jobs, which do not exist: it is no plan for bind"
            )

    store.jobs = [each.job for each in readings]
    queueing.note_backlog(store.jobs, templates.requests)
    _mark_unsupported(readings)
    _note_other_queues(store)


def _check(store: Store, findings: Findings, templates: Templates, reading: Reading) -> None:
    """Note what a job has that is not modelled, and check the templates from which it is to make pods."""
    job = reading.job
    for pod_set in job.pod_sets:
        template = pod_set.template
        if template is None or not pod_set.count:
            continue
        try:
            facts = templates.facts(job.namespace, template.spec)
        except (FieldError, ObjectError) as error:
            reading.unexpandable = f"vsched cannot read its pod: {error}"
            # Where pods exist or have been made, packing reports the fault.
            makes_pods = not reading.members and (reading.new_pods or reading.is_under_kueue)
            if reading.source and makes_pods and not reading.meta.resource_version:
                findings.error(f"{store.locate(*reading.source)}: its pod: {error}")
            continue
        job.unmodelled = job.unmodelled or facts.unmodelled or unmodelled_marks(template.metadata)
        if reading.new_pods and template.spec.scheduler_name in _GROUPING_SCHEDULERS and job.size > 1:
            job.unmodelled = not_modelled(
                f"a gang that {template.spec.scheduler_name} makes by its own rules"
            )
    if reading.managed_by:
        reading.unexpandable = f"it is managedBy {reading.managed_by}, which runs it elsewhere"


def _started(store: Store, readings: list[Reading]) -> list[Reading]:
    """Return the jobs whose pods can be made without a decision, and warn of those that stay idle."""
    started = []
    idle = defaultdict(list)
    namespaces = None
    for reading in readings:
        job, source = reading.job, reading.source
        if source is None or job.admission is not Admission.ADMITTED:
            continue
        subject = describe(job.kind, (job.namespace, job.name))
        if reading.suspended and not reading.workload:
            idle["no pods are made for a job that is suspended and in no queue"].append(subject)
            continue
        if job.unmodelled or reading.unexpandable:
            continue
        if reading.stands_in and reading.meta.resource_version and not reading.members:
            namespaces = namespaces or {
                each.namespace for each in all_pod_sets(store) if each.pod.spec.node_name
            }
            if job.namespace in namespaces:  # its pods may be among those, with no sign of whose they are
                job.message = "it is admitted, and no pod of the input shows that it is this Workload's"
                idle["no pods are made for an admitted Workload, whose own may be running"].append(subject)
                continue
        if source[0] is not Job or reading.suspended:
            for each in job.pod_sets:
                if each.flavors and each.template:
                    spec = with_flavors(store, each.template.spec, each.flavors)
                    each.template = replace(each.template, spec=spec)
            started.append(reading)
    for problem, subjects in idle.items():
        warn(f"{problem}: {listing(subjects)}")
    return started


def _complete(store: Store, templates: Templates, reading: Reading) -> None:
    """Give a job its pods, its priority and, if Kueue admits or places it as a whole, its minimum."""
    job = reading.job
    count_members(job, reading.members)
    # A StatefulSet may hold back its later pods until the first are ready.
    size = len(job.pod_sets[0].pods) if job.kind == "StatefulSet" else job.size
    if job.admission is Admission.QUEUED or any(map(asks_kueue_for_topology, job.pod_sets)):
        make_whole(job, size)

    workload = reading.workload
    priority = workload.spec.priority if workload else None
    if priority is None and reading.is_under_kueue and reading.meta.labels:
        job.priority_class = reading.meta.labels.get(PRIORITY_CLASS_LABEL)
        priority = priority_of(store, reading.meta.labels) if job.priority_class else None
    if priority is None:
        specs = [each.template.spec for each in job.pod_sets if each.template]
        specs = specs or [each.pod.spec for each, _ in reading.members[:1]]
        named = next((each for each in specs if each.priority_class_name), specs[0] if specs else None)
        priority = templates.priority(named) if named else 0
    job.priority = priority


def _is_listed(reading: Reading) -> bool:
    """Tell whether a job has anything left to run, and is not just suspended."""
    job = reading.job
    if job.admission is Admission.QUEUED or any(each.pods for each in job.pod_sets):
        return True
    if reading.suspended and not reading.workload and job.has_local_queue:
        return False
    if reading.managed_by and not reading.is_under_kueue:
        return False
    return bool(job.size or reading.unexpandable)


def _order(reading: Reading) -> tuple[int, float, Position]:
    created = reading.job.created
    return -reading.job.priority, created.timestamp() if created else float("inf"), reading.position


def _start(store: Store, findings: Findings, controllers: Controllers, admitted: list[Reading]) -> None:
    """Make the pods of the jobs that have just been admitted."""
    earlier = [len(each.members) for each in admitted]
    make_pods(store, findings, controllers, admitted, also_live=True)
    for reading, count in zip(admitted, earlier, strict=True):
        for members, pod_set in reading.members[count:]:
            pod_set.pods += members.names


def _mark_unsupported(readings: list[Reading]) -> None:
    """Mark the admitted jobs that have something to place, which vsched cannot; and warn of all such."""
    by_reason = defaultdict(list)
    for reading in readings:
        job = reading.job
        if job.admission is Admission.ADMITTED and (job.unmodelled or reading.unexpandable):
            is_pending = any(each.is_active and not each.pod.spec.node_name for each, _ in reading.members)
            is_empty = not reading.members and not reading.has_children
            if is_empty or missing_pods(reading) or (is_pending and job.unmodelled):
                job.admission, job.message = Admission.UNSUPPORTED, job.unmodelled or reading.unexpandable
        if (
            job.admission is Admission.UNSUPPORTED
            and job.pod_sets
            and not any(each.pods for each in job.pod_sets)
        ):
            by_reason[job.message].append(describe(job.kind, (job.namespace, job.name)))
    for reason, subjects in by_reason.items():
        warn(f"no pods are made for {listing(subjects, 3)}: {reason}")


def _note_other_queues(store: Store) -> None:
    """Say of each job in one of Volcano's queues that this may hold it back, if the input has such queues."""
    if any(kind == "Queue" for _, kind in store.unmodelled):
        for job in store.jobs:
            if job.queue and not job.has_local_queue and not job.message:
                job.message = f"its queue {job.queue} is not Kueue's, and vsched does not model its quota"
