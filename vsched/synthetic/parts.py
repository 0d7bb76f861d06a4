"""Small Kubernetes objects and pieces of specs, as a person would type them."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from vsched.synthetic.workload import Object

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

Labels = Mapping[str, str]


def manifest(api_version: str, kind: str, metadata: Object, **fields: Any) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def timestamp(seconds: int) -> str:
    return (datetime(2026, 1, 1) + timedelta(seconds=seconds)).isoformat() + "Z"


def node_name(index: int) -> str:
    return f"node-{index:06d}"


def node(
    index: int,
    millicores: int = 4000,
    mebibytes: int = 32768,
    *,
    zones: int = 3,
    labels: Labels | None = None,
    taints: Sequence[Object] = (),
    resources: Labels | None = None,
) -> Object:
    name = node_name(index)
    size = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi", "pods": "110", **(resources or {})}
    metadata = {"name": name, "labels": {HOSTNAME: name, ZONE: f"zone-{index % zones}", **(labels or {})}}
    spec = {"taints": list(taints)} if taints else {}
    return manifest("v1", "Node", metadata, spec=spec, status={"allocatable": size, "capacity": size})


def pod_spec(
    app: str, millicores: int = 100, mebibytes: int = 500, *, devices: Labels | None = None, **fields: Any
) -> Object:
    resources: Object = {}
    if millicores or mebibytes:
        resources["requests"] = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi", **(devices or {})}
    if devices:
        resources["limits"] = dict(devices)
    container = {"name": "main", "image": f"example.com/{app}:1", "resources": resources}
    # No kubelet runs in a benchmark's control plane, so only without a grace period do victims leave.
    return {"containers": [container], "terminationGracePeriodSeconds": 0, **fields}


def pod(name: str, app: str, spec: Object, namespace: str = "default") -> Object:
    return manifest("v1", "Pod", {"name": name, "namespace": namespace, "labels": {"app": app}}, spec=spec)


def running(pending: Object, host: int, started: int) -> Object:
    return {
        **pending,
        "spec": {**pending["spec"], "nodeName": node_name(host)},
        "status": {"phase": "Running", "startTime": timestamp(started)},
    }


def namespace(name: str, labels: Labels) -> Object:
    return manifest("v1", "Namespace", {"name": name, "labels": dict(labels)})


def priority_class(name: str, value: int) -> Object:
    return manifest("scheduling.k8s.io/v1", "PriorityClass", {"name": name}, value=value)


def spread(app: str, key: str, *, hard: bool, **fields: Any) -> Object:
    return {
        "maxSkew": 1,
        "topologyKey": key,
        "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": app}},
        **fields,
    }


def together(app: str, key: str, weight: int | None = None, **fields: Any) -> Object:
    """Affinity to an app's pods: required, or preferred if it has a weight."""
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}
    rule = (
        {REQUIRED: [term]} if weight is None else {PREFERRED: [{"weight": weight, "podAffinityTerm": term}]}
    )
    return {"podAffinity": rule}


def apart(app: str, key: str, weight: int | None = None, **fields: Any) -> Object:
    return {"podAntiAffinity": together(app, key, weight, **fields)["podAffinity"]}


def node_selector(key: str, operator: str, *values: str) -> Object:
    requirement = {"key": key, "operator": operator, "values": list(values)}
    kind = "matchFields" if key == "metadata.name" else "matchExpressions"
    return {"nodeSelectorTerms": [{kind: [requirement]}]}


def node_affinity(key: str, operator: str, *values: str) -> Object:
    return {"nodeAffinity": {REQUIRED: node_selector(key, operator, *values)}}
