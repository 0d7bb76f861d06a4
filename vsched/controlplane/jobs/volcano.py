"""Reads Volcano's Job, with the defaults of its webhook. Each task is a pod set."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from vsched.controlplane.jobs.groups import apply_task_minimums
from vsched.controlplane.jobs.reading import NewPod, Reading, new_job, new_pod_set
from vsched.objects.fields import FieldError
from vsched.objects.foreign import not_modelled
from vsched.objects.jobs import PodSet
from vsched.objects.operators import VolcanoJob, VolcanoJobSpec
from vsched.objects.owners import Template
from vsched.objects.pod import ClaimSource, Volume
from vsched.objects.store import Key


def read_volcano_job(key: Key, volcano_job: VolcanoJob) -> list[Reading]:
    """Read a Volcano Job, which is always a gang."""
    spec = volcano_job.spec
    if not spec.tasks:
        raise FieldError("spec.tasks", "missing")
    pod_sets, minimums = [], {}
    for index, task in enumerate(spec.tasks):
        name, path = task.name or f"default{index}", f"spec.tasks[{index}]"
        pod_sets.append(new_pod_set(name, task.replicas, _template(spec, task.template), f"{path}.template"))
        minimums[name] = task.replicas if task.min_available is None else task.min_available
        if minimums[name] > task.replicas:
            raise FieldError(f"{path}.minAvailable", "more than its replicas")

    job = new_job("Job", key, volcano_job.metadata, pod_sets)
    job.queue, job.has_local_queue = spec.queue or "default", False
    job.minimum, job.counts_succeeded = spec.min_available or sum(minimums.values()), True
    apply_task_minimums(job, minimums)
    counts = {each.name: each.count for each in pod_sets}
    reading = Reading(job, volcano_job.metadata, partial(_new_pods, key, job.queue, counts))
    if job.minimum > job.size:
        raise FieldError("spec.minAvailable", "more than the replicas of all tasks")
    if spec.network_topology:
        job.unmodelled = not_modelled("networkTopology")
    if any(task.partition_policy for task in spec.tasks):
        job.unmodelled = not_modelled("a partitionPolicy")
    if any(task.topology_policy not in (None, "", "none") for task in spec.tasks):
        job.unmodelled = not_modelled("a topologyPolicy for NUMA nodes")
    if any(each.volume_claim and not each.volume_claim_name for each in spec.volumes):
        reading.unexpandable = not_modelled("a volumeClaim that is yet to be made")
    return [reading]


def _template(job: VolcanoJobSpec, template: Template) -> Template:
    """Return a task's template with what its pods take from the job."""
    spec = template.spec
    claims = dict.fromkeys(filter(None, (each.volume_claim_name for each in job.volumes)))
    mounted = (Volume(name=name, persistent_volume_claim=ClaimSource(name)) for name in claims)
    spec = replace(
        spec,
        scheduler_name=spec.scheduler_name or job.scheduler_name or "volcano",
        priority_class_name=spec.priority_class_name or job.priority_class_name,
        volumes=(*(spec.volumes or ()), *mounted) or None,
    )
    return replace(template, spec=spec)


def _new_pods(key: Key, queue: str, counts: dict[str, int], pod_set: PodSet) -> Iterator[NewPod]:
    labels = {
        "volcano.sh/job-name": key[1],
        "volcano.sh/job-namespace": key[0],
        "volcano.sh/queue-name": queue,
        "volcano.sh/task-spec": pod_set.name,
    }
    for index in range(counts[pod_set.name]):
        yield NewPod(f"{pod_set.name}-{index}", labels | {"volcano.sh/task-index": str(index)})
