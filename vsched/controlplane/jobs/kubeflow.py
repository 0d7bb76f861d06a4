"""Reads Kubeflow's training jobs. Each role is a pod set."""

from collections.abc import Iterator
from functools import partial

from vsched.controlplane.jobs.reading import NewPod, Reading, new_job, new_pod_set
from vsched.objects.fields import FieldError, amounts
from vsched.objects.jobs import PodSet
from vsched.objects.operators import KubeflowJob, MPIJob
from vsched.objects.store import Key

_PREFIX = "training.kubeflow.org/"
_CONTROLLERS = (None, "kubeflow.org/training-operator", "kubeflow.org/mpi-operator")
_ORDER = ("launcher", "chief", "master", "ps", "worker", "evaluator")  # of the roles, as Kueue has them


def read_training_job(key: Key, training: KubeflowJob) -> list[Reading]:
    """Read a training job. It is a gang if it has a schedulingPolicy, or its pods go to Volcano."""
    path = f"spec.{training.prefix}ReplicaSpecs"
    if not training.roles:
        raise FieldError(path, "missing")
    pod_sets = []
    for role, spec in training.roles.items():
        name = role.lower()
        if name not in _ORDER:
            raise FieldError(f"{path}.{role:.60}", "not one of Kubeflow's roles, such as Master and Worker")
        default = 0 if isinstance(training, MPIJob) and name == "worker" else 1
        count = default if spec.replicas is None else spec.replicas
        pod_sets.append(new_pod_set(name, count, spec.template, f"{path}.{role}.template"))
    pod_sets.sort(key=lambda each: _ORDER.index(each.name))

    job = new_job(type(training).__name__, key, training.metadata, pod_sets)
    run = training.spec.run_policy
    counts = {each.name: each.count for each in pod_sets}
    reading = Reading(job, training.metadata, partial(_new_pods, job.kind, key[1], counts), run.suspend)
    if run.managed_by not in _CONTROLLERS:
        reading.managed_by = run.managed_by
    policy = run.scheduling_policy
    if policy or any(each.spec.scheduler_name == "volcano" for each in training.templates()):
        job.minimum = job.size
    if policy:
        amounts(policy.min_resources, "spec.runPolicy.schedulingPolicy.minResources")
        job.minimum = job.minimum if policy.min_available is None else policy.min_available
        job.min_resources = policy.min_resources
        if policy.queue and not job.queue:
            job.queue, job.has_local_queue = policy.queue, False
    return [reading]


def _new_pods(kind: str, name: str, counts: dict[str, int], pod_set: PodSet) -> Iterator[NewPod]:
    role = pod_set.name
    labels = {
        f"{_PREFIX}operator-name": "mpi-operator" if kind == "MPIJob" else f"{kind.lower()}-controller",
        f"{_PREFIX}job-name": name,
        f"{_PREFIX}replica-type": role,
    }
    if kind == "MPIJob":
        labels[f"{_PREFIX}job-role"] = role
    elif role in ("master", "chief"):
        labels[f"{_PREFIX}job-role"] = "master"
    for index in range(counts[role]):
        suffix = role if role == "launcher" and not index else f"{role}-{index}"
        yield NewPod(suffix, labels | {f"{_PREFIX}replica-index": str(index)})
