"""Tells which jobs wait for Kueue to admit them, and has the quotas decide those that are to be decided."""

from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from vsched.controlplane import job_progress
from vsched.controlplane.jobs import kueue
from vsched.controlplane.jobs.reading import Reading
from vsched.controlplane.queues import admit, admit_reserved, with_flavors
from vsched.controlplane.workloads import Controllers
from vsched.objects.findings import listing, warn
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.kueue import queue_of
from vsched.objects.meta import ObjectMeta
from vsched.objects.owners import Job, Template
from vsched.objects.pod import PodSpec
from vsched.objects.queues import LocalQueue
from vsched.objects.requests import Amounts, is_extended
from vsched.objects.store import Key, Store, describe

RequestsOf = Callable[[str, Template], Amounts]


def suspend_new_jobs(store: Store, controllers: Controllers) -> set[Key]:
    """Suspend the manifests of Jobs that go to a queue, as Kueue's webhook does, and return their keys."""
    jobs = store[Job]
    suspended = set()
    for key, job in jobs.items():
        meta = job.metadata
        if (
            job.spec.suspend
            or meta.resource_version
            or not (queue_of(meta) or _default_queue(store, key[0], meta))
        ):
            continue
        is_inner = meta.controller is not None and meta.controller.kind != "CronJob"
        if not (is_inner or job_progress.has_ended(job) or controllers.pods_of(key, job)):
            jobs[key] = replace(job, spec=replace(job.spec, suspend=True))
            suspended.add(key)
    return suspended


def _default_queue(store: Store, namespace: str, meta: ObjectMeta) -> str | None:
    """Return the queue that Kueue's webhook gives a new job that names none."""
    has_one = not meta.resource_version and (namespace, "default") in store[LocalQueue]
    return "default" if has_one else None


def note_waiting(store: Store, reading: Reading, new_jobs: set[Key]) -> None:
    """Mark a job as QUEUED if it waits for admission, or will once it is submitted."""
    job, source = reading.job, reading.source
    is_job = source is not None and source[0] is Job
    if not job.queue and job.has_local_queue and (is_job or reading.new_pods) and not reading.stands_in:
        job.queue = _default_queue(store, job.namespace, reading.meta)
    if reading.workload:
        waits = not kueue.is_admitted(reading.workload)
    elif any(each.is_active and kueue.awaits_admission(each.pod.spec) for each, _ in reading.members):
        waits = True
    elif not reading.is_under_kueue:
        waits = False
    elif is_job:
        waits = reading.suspended
        reading.is_submitted = (job.namespace, job.name) in new_jobs
    else:
        # Kueue holds back the pods of a StatefulSet or a Deployment, and not the object.
        is_stored = reading.new_pods is not None and reading.meta.resource_version
        has_begun = is_stored or reading.has_children or any(each.exists for each, _ in reading.members)
        reading.is_submitted = not reading.suspended and not has_begun
        waits = reading.suspended or reading.is_submitted
    if waits:
        job.admission = Admission.QUEUED
        job.message = f"it waits for admission{f' to the queue {job.queue}' if job.queue else ''}"


def decide(
    store: Store, readings: list[Reading], chosen: list[Reading], requests_of: RequestsOf
) -> list[Reading]:
    """Admit or refuse the chosen jobs, which are in order. Return those admitted, with their pods ungated."""
    if waiting := _screen(chosen):
        admit(store, [each.job for each in readings if each.is_under_kueue], waiting, requests_of)
    admitted = [each for each in chosen if each.job.admission is Admission.ADMITTED]
    _release_pods(store, admitted)
    return admitted


def defer(store: Store, chosen: list[Reading]) -> list[Reading]:
    """Leave it to a replay to admit the chosen jobs. Return those that are to have their pods meanwhile.

    One that Kueue would not even try is among them, so that the answer has it. Its pods stay gated.
    """
    waiting = _screen(chosen)
    with_reservation = admit_reserved(store, waiting)
    for job in waiting:
        job.admission, job.awaits_quota = Admission.ADMITTED, job not in with_reservation
    _release_pods(store, [each for each in chosen if each.job.admission is Admission.ADMITTED])
    return [each for each in chosen if each.job.admission is not Admission.UNSUPPORTED]


def _screen(chosen: list[Reading]) -> list[BatchJob]:
    """Decide the jobs that cannot ask for quota, and return the others."""
    waiting = []
    for reading in chosen:
        job = reading.job
        job.was_decided, job.message = True, None
        if reason := job.unmodelled or reading.undecidable or reading.unexpandable:
            job.admission, job.message = Admission.UNSUPPORTED, reason
        elif reason := _why_held(reading):
            job.admission, job.message = Admission.REFUSED, reason
        else:
            waiting.append(job)
    return waiting


def _why_held(reading: Reading) -> str | None:
    """Return why Kueue would not even try a job."""
    job, annotations = reading.job, reading.meta.annotations
    if reading.workload and not reading.workload.spec.active:
        return "its Workload is deactivated"
    if annotations and annotations.gated_by:
        return f"its admission is gated by {annotations.gated_by}"
    if job.minimum is None:
        return "its pods name a PodGroup that is not in the input"
    has = job.size + job.succeeded
    if job.kind == "PodGroup" and has < job.minimum:
        return f"the pod group has {has:,} of its {job.minimum:,} pods, and Kueue waits for all of them"
    return None


def _release_pods(store: Store, admitted: list[Reading]) -> None:
    """Take Kueue's gates off the pending pods of some jobs, and give them their flavors."""
    changed: dict[Key, PodSpec] = {}
    for reading in admitted:
        for members, pod_set in reading.members:
            pod = members.pod
            if members.is_active and not pod.spec.node_name:
                spec = kueue.without_gates(pod.spec)
                spec = with_flavors(store, spec, pod_set.flavors) if pod_set.flavors else spec
                if spec is not pod.spec:
                    keys = ((members.namespace, name) for name in members.names)
                    changed |= dict.fromkeys(keys, spec)
    if changed:
        store.replace_specs(changed)


def note_backlog(jobs: list[BatchJob], requests_of: RequestsOf) -> None:
    """Warn of the jobs that wait for admission and were not decided, with the devices that they request."""
    waiting = [each for each in jobs if each.admission is Admission.QUEUED]
    if not waiting:
        return
    pods = 0
    devices: Counter[str] = Counter()
    for job in waiting:
        for pod_set in job.pod_sets:
            pods += pod_set.count
            requests = requests_of(job.namespace, pod_set.template) if pod_set.template else {}
            for name, amount in requests.items():
                devices[name] += amount * pod_set.count
    parts = [f"{pods:,} pod{'s' * (pods != 1)}"]
    parts += [
        f"{amount // 1000:,} {name}" for name, amount in devices.items() if amount and is_extended(name)
    ]
    names = listing([describe(each.kind, (each.namespace, each.name)) for each in waiting], 3)
    count = "1 job waits" if len(waiting) == 1 else f"{len(waiting):,} jobs wait"
    warn(f"{count} for admission, with {listing(parts, 4)}; --queued decides such jobs too: {names}")
