"""Jobs of each kind in a line or two, and what loading makes of them."""

import warnings
from typing import NamedTuple

import vsched
from tests.engine.builders import node

QUEUE = {"kueue.x-k8s.io/queue-name": "team"}
GATE = [{"name": "kueue.x-k8s.io/admission"}]
STORED = {"resourceVersion": "1"}
KUEUE = "kueue.x-k8s.io/v1beta2"
VERSIONS = {
    "Pod": "v1",
    "Job": "batch/v1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "PodGroup": "scheduling.volcano.sh/v1beta1",
    **dict.fromkeys(("Deployment", "StatefulSet"), "apps/v1"),
    **dict.fromkeys(("RayCluster", "RayJob", "RayService"), "ray.io/v1"),
    **dict.fromkeys(
        ("Workload", "LocalQueue", "ClusterQueue", "ResourceFlavor", "WorkloadPriorityClass"), KUEUE
    ),
}
VOLCANO_JOB = "batch.volcano.sh/v1alpha1"
_CONFIG = {"profiles": [{"schedulerName": name} for name in ("default-scheduler", "volcano")]}


def manifest(kind, name="j", meta=None, version=None, status=None, **spec):
    version = version or VERSIONS.get(kind, "kubeflow.org/v1")
    metadata = {"name": name, **(meta or {})}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, "status": status or {}}


def template(cpu=1, annotations=None, labels=None, **spec):
    container = {"name": "c", "image": "i", "resources": {"requests": {"cpu": cpu}}}
    return {
        "metadata": {"annotations": annotations, "labels": labels},
        "spec": {"containers": [container], **spec},
    }


def pod(name, meta=None, phase=None, cpu=1, **spec):
    return manifest("Pod", name, meta, status={"phase": phase}, **template(cpu, **spec)["spec"])


def job(name="j", size=2, meta=None, status=None, **spec):
    spec = {"parallelism": size, "completions": size, "template": template(), **spec}
    return manifest("Job", name, meta, status=status, **spec)


def job_set(meta=None, size=2, pods=None, **spec):
    inner = {"spec": job(size=size, template=pods or template())["spec"]}
    return manifest(
        "JobSet", "j", meta, replicatedJobs=[{"name": "w", "replicas": 2, "template": inner}], **spec
    )


def workload(name="wl", meta=None, sets=None, admitted=False, **spec):
    sets = sets or {"main": 2}
    assignments = [{"name": each, "flavors": {"cpu": "spot"}} for each in sets]
    status = {
        "admission": {"clusterQueue": "all", "podSetAssignments": assignments},
        "conditions": [{"type": "Admitted", "status": "True"}],
    }
    pod_sets = [{"name": each, "count": count, "template": template()} for each, count in sets.items()]
    spec = {"podSets": pod_sets, "queueName": "team", **spec}
    return manifest("Workload", name, meta, status=status if admitted else None, **spec)


def owned_by(kind, name="j", version=None):
    version = version or VERSIONS.get(kind, "kubeflow.org/v1")
    return {"ownerReferences": [{"apiVersion": version, "kind": kind, "name": name, "controller": True}]}


def queues(cpu, **node_labels):
    flavors = [{"name": "spot", "resources": [{"name": "cpu", "nominalQuota": cpu}]}]
    groups = [{"coveredResources": ["cpu"], "flavors": flavors}]
    return [
        manifest("ResourceFlavor", "spot", nodeLabels=node_labels),
        manifest("ClusterQueue", "all", namespaceSelector={}, resourceGroups=groups),
        manifest("LocalQueue", "team", clusterQueue="all"),
    ]


def racks(*cpus):
    """Return a node with so many CPUs in each of the racks r0, r1 and so on."""
    return [node(f"n{at}", str(cpu), labels={"rack": f"r{at}"}) for at, cpu in enumerate(cpus)]


class Answer(NamedTuple):
    cluster: vsched.Cluster
    rows: dict  # of the pods, by name
    notes: str

    @property
    def jobs(self):
        return self.cluster.packer.store.jobs

    @property
    def summary(self):
        """Each job's kind, name, counts by pod set, minimum and admission."""
        return [
            (
                job.kind,
                job.name,
                {each.name: each.count for each in job.pod_sets},
                job.minimum,
                job.admission.name,
            )
            for job in self.jobs
        ]

    def column(self, name):
        return [row[name] for row in self.rows.values()]


def answer(*objects, **options):
    """Load some objects, or one file, and schedule them."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cluster = vsched.load(list(objects), **options)
    rows = vsched.schedule(cluster, vsched.load_config(_CONFIG)).placements.to_dicts()
    return Answer(
        cluster, {row["name"]: row for row in rows}, "\n".join(str(each.message) for each in caught)
    )
