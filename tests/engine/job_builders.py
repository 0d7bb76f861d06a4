"""Jobs, gangs and queues, each written in a line."""

from tests.controlplane.queues.parts import flavor, group, queue
from tests.engine.builders import node, pod
from vsched.synthetic.parts import POD_GROUP, pod_group

REQUIRED = "kueue.x-k8s.io/podset-required-topology"
PREFERRED = "kueue.x-k8s.io/podset-preferred-topology"


def template(cpu="1", annotations=None, **spec):
    container = {"name": "main", "image": "app", "resources": {"requests": {"cpu": str(cpu)}}}
    spec = {"containers": [container], "restartPolicy": "Never", **spec}
    return {"metadata": {"annotations": annotations or {}}, "spec": spec}


def job(name, pods, cpu="1", *, queue=None, suspend=False, **fields):
    metadata = {"name": name, "labels": {"kueue.x-k8s.io/queue-name": queue} if queue else {}}
    spec = {"parallelism": pods, "completions": pods, "suspend": suspend, "template": template(cpu, **fields)}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def waiting(name, pods, cpu="1", queue="team", **fields):
    return job(name, pods, cpu, queue=queue, suspend=True, **fields)


def volcano_job(name, minimum, **tasks):
    """Each task is its replicas, its minimum and its CPUs."""
    listed = [
        {"name": task, "replicas": replicas, "minAvailable": least, "template": template(cpu)}
        for task, (replicas, least, cpu) in tasks.items()
    ]
    spec = {"minAvailable": minimum, "schedulerName": "default-scheduler", "tasks": listed}
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": spec,
    }


def gang(name, minimum, hosts, cpu="1", **fields):
    """Return a PodGroup and its pods, which are on these nodes, or pending for None."""
    metadata = {"labels": {POD_GROUP: name, "app": name}}
    members = [
        pod(f"{name}-{at}", str(cpu), on=host, metadata=metadata, **fields) for at, host in enumerate(hosts)
    ]
    return [pod_group(name, minimum), *members]


def quota(cpus, name="team", **spec):
    return [flavor("f"), *queue(name, group(f=cpus), **spec)]


def racks(*sizes, cpu="4"):
    """Return racks r0, r1 and so on with so many nodes. Each two are in one block."""
    return [
        node(f"r{rack}-{at}", cpu, labels={"rack": f"r{rack}", "block": f"b{rack // 2}"})
        for rack, size in enumerate(sizes)
        for at in range(size)
    ]
