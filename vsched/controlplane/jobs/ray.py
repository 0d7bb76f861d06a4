"""Reads KubeRay's kinds. The head, each group of workers and a RayJob's submitter are the pod sets."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from vsched.controlplane.jobs.reading import NewPod, Reading, new_job, new_pod_set
from vsched.objects.jobs import PodSet
from vsched.objects.meta import Object
from vsched.objects.operators import RayCluster, RayClusterSpec, RayJob, RayService, WorkerGroup
from vsched.objects.owners import Template
from vsched.objects.pod import Container, PodSpec, Resources
from vsched.objects.store import Key

_CONTROLLER = "ray.io/kuberay-operator"
_AUTOSCALER = Resources({"cpu": "500m", "memory": "512Mi"}, {"cpu": "500m", "memory": "512Mi"})
_SUBMITTER = Resources({"cpu": "500m", "memory": "200Mi"}, {"cpu": "1", "memory": "1Gi"})


def read_ray_cluster(key: Key, cluster: RayCluster) -> list[Reading]:
    """Read a RayCluster."""
    spec = cluster.spec
    return [_read(key, cluster, spec, _cluster_sets(spec, "spec"), spec.suspend, spec.managed_by)]


def read_ray_service(key: Key, service: RayService) -> list[Reading]:
    """Read a RayService, with one cluster."""
    spec, cluster = service.spec, service.spec.ray_cluster_config
    pod_sets = _cluster_sets(cluster, "spec.rayClusterConfig")
    return [_read(key, service, cluster, pod_sets, spec.suspend or cluster.suspend, spec.managed_by)]


def read_ray_job(key: Key, ray_job: RayJob) -> list[Reading]:
    """Read a RayJob: its cluster, unless it selects one that exists, and the pod that submits its program."""
    spec, cluster = ray_job.spec, ray_job.spec.ray_cluster_spec
    pod_sets = [] if spec.cluster_selector else _cluster_sets(cluster, "spec.rayClusterSpec")
    head = cluster.head_group_spec.template.spec.containers
    submitter = Container("ray-job-submitter", head[0].image if head else None, _SUBMITTER)
    if spec.submission_mode == "K8sJobMode":
        template = spec.submitter_pod_template or Template(spec=PodSpec((submitter,)))
        pod_sets.append(new_pod_set("submitter", 1, template, "spec.submitterPodTemplate"))
    elif spec.submission_mode == "SidecarMode" and pod_sets and pod_sets[0].template:
        pod_sets[0].template = _with_container(pod_sets[0].template, submitter)
    if not pod_sets:
        return []
    reading = _read(key, ray_job, cluster, pod_sets, spec.suspend, spec.managed_by)
    if spec.cluster_selector:  # Kueue passes it over
        reading.job.has_local_queue = False
    return [reading]


def _read(
    key: Key, obj: Object, cluster: RayClusterSpec, pod_sets: list[PodSet], suspend: bool, manager: str | None
) -> Reading:
    """Make the job of any of the kinds. Its labels can ask for a gang of the head and the workers."""
    job = new_job(type(obj).__name__, key, obj.metadata, pod_sets)
    labels = obj.metadata.labels or {}
    scheduler = labels.get("ray.io/scheduler-name")
    for each in pod_sets:
        if scheduler and each.template:
            each.template = replace(each.template, spec=replace(each.template.spec, scheduler_name=scheduler))
    if scheduler == "volcano" or "ray.io/gang-scheduling-enabled" in labels:
        scales = cluster.enable_in_tree_autoscaling
        groups = (replace(each, replicas=0) if scales else each for each in cluster.worker_group_specs)
        job.minimum = min(1 + sum(map(_count_workers, groups)), job.size)
    new_pods = partial(_new_pods, key[1])
    return Reading(job, obj.metadata, new_pods, suspend, None if manager == _CONTROLLER else manager)


def _cluster_sets(spec: RayClusterSpec, path: str) -> list[PodSet]:
    head = new_pod_set("head", 1, spec.head_group_spec.template, f"{path}.headGroupSpec.template")
    if spec.enable_in_tree_autoscaling:
        autoscaler = Container("autoscaler", resources=spec.autoscaler_options.resources or _AUTOSCALER)
        head.template = _with_container(spec.head_group_spec.template, autoscaler)
    workers = (
        new_pod_set(
            each.group_name, _count_workers(each), each.template, f"{path}.workerGroupSpecs[{at}].template"
        )
        for at, each in enumerate(spec.worker_group_specs)
    )
    return [head, *workers]


def _count_workers(group: WorkerGroup) -> int:
    replicas = max(group.min_replicas, min(group.replicas, group.max_replicas))
    return 0 if group.suspend else replicas * max(group.num_of_hosts, 1)


def _with_container(template: Template, container: Container) -> Template:
    containers = (*(template.spec.containers or ()), container)
    return replace(template, spec=replace(template.spec, containers=containers))


def _new_pods(cluster: str, pod_set: PodSet) -> Iterator[NewPod]:
    labels = {"ray.io/cluster": cluster, "ray.io/is-ray-node": "yes"}
    if pod_set.name == "submitter":
        yield NewPod("submitter", {"ray.io/originated-from-cr-name": cluster})
    elif pod_set.name == "head":
        yield NewPod("head", labels | {"ray.io/node-type": "head", "ray.io/group": "headgroup"})
    else:
        labels |= {"ray.io/node-type": "worker", "ray.io/group": pod_set.name}
        yield from (NewPod(f"{pod_set.name.lower()}-worker-{at}", labels) for at in range(pod_set.count))
