"""Objects that what-if questions are about, beside those of the engine's tests."""

import json

from tests.engine.builders import node, pod
from vsched.synthetic.parts import HOSTNAME, REQUIRED

ZONE = "topology.kubernetes.io/zone"


def owned(name, *args, kind="ReplicaSet", metadata=None, **options):
    """Return a pod whose controller is named as the pod is, up to its first hyphen."""
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name.partition("-")[0], "controller": True}
    return pod(name, *args, metadata={"ownerReferences": [owner], **(metadata or {})}, **options)


def zoned(name, zone, *args, labels=None, **options):
    """Return a node in a zone."""
    return node(name, *args, labels={ZONE: zone, **(labels or {})}, **options)


def workload(kind, name, cpu="1", memory="1Gi", *, spec=None, **template):
    """Return a workload whose pods have the label app=NAME. `template` goes into their spec."""
    labels = {"app": name}
    own = {"metadata": {"labels": labels}, "spec": pod(name, cpu, memory, **template)["spec"]}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": own, **(spec or {})},
    }


def deployment(name, replicas, *args, **template):
    """Return a Deployment with so many replicas."""
    return workload("Deployment", name, *args, spec={"replicas": replicas}, **template)


def apart(app, key=HOSTNAME):
    """Return the affinity that allows one pod of an app in each domain."""
    return {
        "podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]}
    }


def spread(app, key=ZONE, **fields):
    """Return the constraints that spread an app's pods evenly over domains."""
    own = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    return [own | {"labelSelector": {"matchLabels": {"app": app}}, **fields}]


def budget(name, selector, allowed=None, **spec):
    """Return a disruption budget, which has a status only if `allowed` is given."""
    status = {} if allowed is None else {"status": {"disruptionsAllowed": allowed}}
    own = {"metadata": {"name": name}, "spec": {"selector": selector, **spec}}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", **own, **status}


def storage_class(name="local", provisioner="kubernetes.io/no-provisioner"):
    """Return a StorageClass that waits for the first consumer."""
    own = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, **own}


def claim_spec(**fields):
    """Return the spec of a claim of 1Gi in the class local."""
    size = {"resources": {"requests": {"storage": "1Gi"}}}
    return {"accessModes": ["ReadWriteOnce"], "storageClassName": "local", **size, **fields}


def volume(name, value, key=HOSTNAME, **spec):
    """Return a volume of 1Gi that only the nodes with the label key=value reach."""
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
    own = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
    own |= {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}, **spec}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": own}


def bound(claim, value, key=HOSTNAME, **metadata):
    """Return a bound claim, and its volume."""
    meta = {"name": claim, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}, **metadata}
    spec = claim_spec(volumeName=f"pv-{claim}")
    return [
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": meta, "spec": spec},
        volume(f"pv-{claim}", value, key, claimRef={"namespace": "default", "name": claim}),
    ]


def write(path, objects):
    """Write objects to a file as a List, and return the path."""
    path.write_text(json.dumps({"kind": "List", "items": objects}))
    return path


def namespaced(kind, name, **spec):
    """Return a LimitRange or a ResourceQuota."""
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def quota(hard, name="team", **spec):
    return namespaced("ResourceQuota", name, hard=hard, **spec)


def limit_range(type="Container", **item):
    return namespaced("LimitRange", "bounds", limits=[{"type": type, **item}])


def priority_class(name, value, **fields):
    meta = {"metadata": {"name": name}}
    return {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", **meta, "value": value, **fields}


def dumped(name, *args, ready=True, phase="Running", metadata=None, **options):
    """Return a pod of a controller, as a dump has it."""
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
    return owned(name, *args, metadata={"resourceVersion": "1", **(metadata or {})}, status=status, **options)
