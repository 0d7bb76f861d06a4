"""Small Kubernetes objects and pieces of specs, as a person would write them."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from vsched.config.schema import API_VERSION, KIND
from vsched.synthetic.workload import Object

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
RACK = "example.com/rack"
GPU = "nvidia.com/gpu"
POD_GROUP = "scheduling.x-k8s.io/pod-group"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

Labels = Mapping[str, str]


def manifest(api_version: str, kind: str, metadata: Object, **fields: Any) -> Object:
    """Return an object with these top-level fields."""
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def timestamp(seconds: int) -> str:
    """Return the time that is so many seconds into 2026, in the API's format."""
    return (datetime(2026, 1, 1) + timedelta(seconds=seconds)).isoformat() + "Z"


def node_name(index: int) -> str:
    """Return the name of a node. Names sort as their indexes do."""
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
    """Return a node, in a zone that its index decides. `resources` adds to its capacity, or overrides it."""
    name = node_name(index)
    size = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi", "pods": "110", **(resources or {})}
    metadata = {"name": name, "labels": {HOSTNAME: name, ZONE: f"zone-{index % zones}", **(labels or {})}}
    spec = {"taints": list(taints)} if taints else {}
    return manifest("v1", "Node", metadata, spec=spec, status={"allocatable": size, "capacity": size})


def pod_spec(
    app: str, millicores: int = 100, mebibytes: int = 500, *, devices: Labels | None = None, **fields: Any
) -> Object:
    """Return the spec of a pod with one container. `devices` are further resources, with limits."""
    resources: Object = {}
    if millicores or mebibytes:
        resources["requests"] = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi", **(devices or {})}
    if devices:
        resources["limits"] = dict(devices)
    container = {"name": "main", "image": f"example.com/{app}:1", "resources": resources}
    # No kubelet runs in a benchmark's control plane, so only without a grace period do victims leave.
    return {"containers": [container], "terminationGracePeriodSeconds": 0, **fields}


def pod(name: str, app: str, spec: Object, namespace: str = "default") -> Object:
    """Return a pod with the label `app`."""
    return manifest("v1", "Pod", {"name": name, "namespace": namespace, "labels": {"app": app}}, spec=spec)


def labelled(obj: Object, labels: Labels) -> Object:
    """Return a copy of an object with further labels."""
    metadata = obj["metadata"]
    return {**obj, "metadata": {**metadata, "labels": {**metadata["labels"], **labels}}}


def running(pending: Object, host: int, started: int) -> Object:
    """Return a copy of a pod that has run on the node of index `host` since the second `started`."""
    return {
        **pending,
        "spec": {**pending["spec"], "nodeName": node_name(host)},
        "status": {"phase": "Running", "startTime": timestamp(started)},
    }


def namespace(name: str, labels: Labels) -> Object:
    """Return a Namespace."""
    return manifest("v1", "Namespace", {"name": name, "labels": dict(labels)})


def priority_class(name: str, value: int) -> Object:
    """Return a PriorityClass."""
    return manifest("scheduling.k8s.io/v1", "PriorityClass", {"name": name}, value=value)


def service(app: str, namespace: str = "default") -> Object:
    """Return a Service that selects an app's pods."""
    spec = {"selector": {"app": app}, "ports": [{"port": 80}]}
    return manifest("v1", "Service", {"name": app, "namespace": namespace}, spec=spec)


def budget(app: str, allowed: int, namespace: str = "default") -> Object:
    """Return a PodDisruptionBudget that allows so many more disruptions of an app's pods."""
    return manifest(
        "policy/v1",
        "PodDisruptionBudget",
        {"name": app, "namespace": namespace},
        spec={"maxUnavailable": allowed, "selector": {"matchLabels": {"app": app}}},
        status={"disruptionsAllowed": allowed},
    )


def pod_group(name: str, members: int, **metadata: str) -> Object:
    """Return a PodGroup that needs so many members, which name it in the label POD_GROUP."""
    spec = {"minMember": members}
    return manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", {"name": name, **metadata}, spec=spec)


def spread(app: str, key: str, *, hard: bool, **fields: Any) -> Object:
    """Return a constraint that spreads an app's pods over the values of a node label."""
    return {
        "maxSkew": 1,
        "topologyKey": key,
        "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": app}},
        **fields,
    }


def together(app: str, key: str, weight: int | None = None, **fields: Any) -> Object:
    """Return affinity to an app's pods: required, or preferred if it has a weight."""
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}
    if weight is None:
        return {"podAffinity": {REQUIRED: [term]}}
    return {"podAffinity": {PREFERRED: [{"weight": weight, "podAffinityTerm": term}]}}


def apart(app: str, key: str, weight: int | None = None, **fields: Any) -> Object:
    """Return anti-affinity to an app's pods: required, or preferred if it has a weight."""
    return {"podAntiAffinity": together(app, key, weight, **fields)["podAffinity"]}


def apart_from_others(label: str, own: str, key: str, **fields: Any) -> Object:
    """Return required anti-affinity to the pods with another value of a label, as mismatchLabelKeys gives."""
    others = [{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": [own]}]
    term = {"topologyKey": key, "labelSelector": {"matchExpressions": others}, **fields}
    return {"podAntiAffinity": {REQUIRED: [term]}}


def combined(*affinities: Object) -> Object:
    """Return an affinity with all the terms of several. None may have required node affinity."""
    result: Object = {}
    for affinity in affinities:
        for kind, rules in affinity.items():
            for when, terms in rules.items():
                result.setdefault(kind, {}).setdefault(when, []).extend(terms)
    return result


def node_selector(key: str, operator: str, *values: str) -> Object:
    """Return a NodeSelector with one requirement, on a label or on metadata.name."""
    requirement = {"key": key, "operator": operator, "values": list(values)}
    kind = "matchFields" if key == "metadata.name" else "matchExpressions"
    return {"nodeSelectorTerms": [{kind: [requirement]}]}


def node_affinity(key: str, operator: str, *values: str) -> Object:
    """Return required node affinity with one requirement."""
    return {"nodeAffinity": {REQUIRED: node_selector(key, operator, *values)}}


def preferred_nodes(key: str, weights: Mapping[str, int]) -> Object:
    """Return preferred node affinity, with a weight for each of some values of a label."""
    terms = [
        {"weight": weight, "preference": node_selector(key, "In", value)["nodeSelectorTerms"][0]}
        for value, weight in weights.items()
    ]
    return {"nodeAffinity": {PREFERRED: terms}}


def configuration(**fields: Any) -> Object:
    """Return a KubeSchedulerConfiguration with these top-level fields."""
    return {"apiVersion": API_VERSION, "kind": KIND, **fields}


def profile(name: str = "default-scheduler", **args_by_plugin: Object) -> Object:
    """Return a configuration's profile that gives plugins these args."""
    listed = [{"name": plugin, "args": args} for plugin, args in args_by_plugin.items()]
    return {"schedulerName": name, "pluginConfig": listed}
