"""Small manifests for tests, and shortcuts for loading and scheduling them."""

import warnings

import vsched
from vsched.io.reader import Reader, encode_objects
from vsched.loading import snapshot
from vsched.objects.findings import Findings


def manifest(kind, name, version="v1", meta=None, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(meta or {})}, **fields}


def node(name, labels=None, taints=None, cpu="4", **status):
    status = {"allocatable": {"cpu": cpu, "memory": "8Gi", "pods": "110"}, **status}
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    return manifest("Node", name, meta={"labels": labels}, spec={"taints": taints or []}, status=status)


def pod_spec(cpu="100m", **fields):
    return {
        "containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}],
        **fields,
    }


def pod(name, meta=None, status=None, **spec):
    return manifest("Pod", name, meta=meta, spec=pod_spec(**spec), status=status or {})


def owned(kind, name, **labels):
    """Return the metadata of a pod that has a controller and these labels."""
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "u", "controller": True}
    return {"ownerReferences": [owner], "labels": labels}


def workload(kind, name, pod=None, meta=None, **spec):
    """Return a workload whose pods have the label app=NAME."""
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(**(pod or {}))}
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
        return manifest(kind, name, "batch/v1", meta, spec={"template": template, **spec})
    old = kind == "ReplicationController"
    spec = {"selector": labels if old else {"matchLabels": labels}, "template": template, **spec}
    return manifest(kind, name, "v1" if old else "apps/v1", meta, spec=spec)


def autoscaler(name, least, most, kind="Deployment", version="v2"):
    """Return a HorizontalPodAutoscaler for the workload of the same name."""
    target = {"apiVersion": "apps/v1", "kind": kind, "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return manifest("HorizontalPodAutoscaler", name, f"autoscaling/{version}", spec=spec)


def claim_template(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return {"metadata": {"name": name}, "spec": spec}


def read_objects(objects, store):
    """Add objects to a store as they are written, without what the controllers would add."""
    findings = Findings()
    if objects:
        Reader(store, "default", findings).read(encode_objects("test", objects))
    findings.report()


def load(*sources, **options):
    """Return the cluster, and the texts of the warnings that loading it gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cluster = vsched.load(*sources, **options)
    return cluster, [str(each.message) for each in caught]


def converted(folder, *sources):
    """Write the sources as a Parquet snapshot, and return its path."""
    with warnings.catch_warnings(action="ignore"):
        data, _ = snapshot(sources, "default", False)
    (folder / "converted.parquet").write_bytes(data)
    return folder / "converted.parquet"


def pending(*sources, **options):
    """Return the names of the pending pods."""
    cluster, _ = load(*sources, **options)
    return [cluster.catalog.pod_names[row] for row in cluster.pending]


def decisions(*sources, **options):
    """Schedule the sources, and return the frame of placements."""
    return vsched.schedule(load(*sources, **options)[0]).placements


def placed(*sources, **options):
    """Schedule the sources, and return each pending pod's node by its name."""
    return dict(decisions(*sources, **options).select("name", "node").rows())
