"""Random releases. Each has a namespace and nodes to itself, so that many can share one control plane."""

import copy
from dataclasses import dataclass

from bench.differential.controllers.real.api import manifest
from bench.differential.controllers.scenario.dice import Dice
from bench.differential.controllers.scenario.workloads import PRIORITIES, autoscaler
from bench.differential.generator.names import HOSTNAME, ZONE
from vsched.benchmark.client import Object

POOL = "example.com/pool"  # the label of a release's nodes, which all its pods select

# The share of releases that have each feature.
FEATURES = {
    "stateful_sets": 0.5,
    "daemon_sets": 0.35,
    "priorities": 0.25,
    "quotas": 0.3,
    "autoscalers": 0.2,
    "anti_affinity": 0.3,
    "spread": 0.2,
    "host_ports": 0.2,
    "volumes": 0.2,
    "earlier_release": 0.2,
}
_NAMES = {"Deployment": "web", "StatefulSet": "db", "DaemonSet": "agent"}


@dataclass(frozen=True)
class Scenario:
    """A cluster, and a release to apply to it."""

    seed: int
    features: list[str]
    surroundings: list[Object]  # the namespace and the nodes
    history: list[list[Object]]  # manifests in steps; the cluster comes to rest after each
    release: list[Object]


def pool_of(seed: int) -> str:
    """Return the name of a scenario's namespace, which is also its nodes' value of `POOL`."""
    return f"s{seed}"


def shared_objects() -> list[Object]:
    """Return the PriorityClasses and the StorageClass, which all scenarios have."""
    classes = [manifest("PriorityClass", name, value=value) for name, value in PRIORITIES.items()]
    storage = {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    return [*classes, manifest("StorageClass", "disk", **storage)]


def random_scenario(seed: int) -> Scenario:
    """Return a cluster of 2 to 4 nodes and 1 to 3 workloads, and a release that changes or adds some."""
    dice = Dice(seed, ())
    dice.features = frozenset(name for name, share in FEATURES.items() if dice.chance(share))
    pool = pool_of(seed)
    nodes = [_node(dice, pool, number) for number in range(dice.randint(2, 4))]
    workloads = [_workload(dice, pool, number) for number in range(dice.randint(1, 3))]
    first, second = list(workloads), []
    if dice.has("earlier_release"):  # which may be stuck when the dump is taken
        workloads = [_changed(dice, workloads[0]), *workloads[1:]]
        second.append(workloads[0])
    if dice.has("quotas"):
        second.insert(0, _quota(dice, pool, workloads, len(nodes)))
    release = [_changed(dice, each) if dice.chance(0.8) else copy.deepcopy(each) for each in workloads]
    if dice.chance(0.25):
        release.append(_workload(dice, pool, len(workloads)))
    for workload in list(release):
        if workload["kind"] != "DaemonSet" and dice.has("autoscalers", 0.6):
            release.append(autoscaler(dice, workload))
            del workload["spec"]["replicas"]
    surroundings = [manifest("Namespace", pool), *nodes]
    return Scenario(seed, sorted(dice.features), surroundings, [first, second], release)


def _node(dice: Dice, pool: str, number: int) -> Object:
    name = f"{pool}n{number}"
    capacity = {"cpu": str(dice.choice((2, 3, 4))), "memory": "16Gi", "pods": "110"}
    status = {"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]}
    node = manifest("Node", name, status=status)
    disk = dice.choice(("ssd", "hdd"))
    node["metadata"]["labels"] = {HOSTNAME: name, ZONE: "ab"[number % 2], POOL: pool, "disk": disk}
    return node


def _workload(dice: Dice, pool: str, number: int) -> Object:
    """Return a workload whose name no other scenario has."""
    weights = 3, 2 * dice.has("stateful_sets"), 2 * dice.has("daemon_sets")
    (kind,) = dice.choices(list(_NAMES), weights)
    name = f"{_NAMES[kind]}{number}{pool}"
    template = {"metadata": {"labels": {"app": name}}, "spec": _pod_spec(dice, kind, name, pool)}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    if kind == "DaemonSet":
        spec["updateStrategy"] = _daemon_set_strategy(dice)
    elif kind == "Deployment":
        spec |= {"replicas": dice.randint(1, 5), "strategy": _deployment_strategy(dice)}
    else:
        spec |= _stateful_set_fields(dice)
    return manifest(kind, name, pool, spec=spec)


def _pod_spec(dice: Dice, kind: str, name: str, pool: str) -> Object:
    cpu = dice.choice((100, 250, 500) if kind == "DaemonSet" else (250, 500, 500, 1000, 1000, 1500))
    container: Object = {"name": "main", "image": "app:1", "resources": {"requests": {"cpu": f"{cpu}m"}}}
    spec: Object = {"containers": [container], "nodeSelector": {POOL: pool}}
    own = {"labelSelector": {"matchLabels": {"app": name}}}
    if dice.has("host_ports", 0.5):
        container["ports"] = [{"containerPort": 80, "hostPort": dice.randint(8000, 8999)}]
    if dice.has("priorities", 0.8):
        spec["priorityClassName"] = dice.choice(list(PRIORITIES))
    if kind != "DaemonSet" and dice.has("anti_affinity", 0.6):
        terms = [own | {"topologyKey": HOSTNAME}]
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    if kind != "DaemonSet" and dice.has("spread", 0.7):
        constraint = own | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        if kind == "Deployment" and dice.chance(0.5):
            constraint["matchLabelKeys"] = ["pod-template-hash"]
        spec["topologySpreadConstraints"] = [constraint]
    return spec


def _deployment_strategy(dice: Dice) -> Object:
    if dice.chance(0.15):
        return {"type": "Recreate"}
    if dice.chance(0.4):
        return {}
    surge = dice.choice((0, 1, 1, 2, "30%", "100%"))
    unavailable = dice.choice((0, 0, 1, 2, "40%") if surge else (1, 2, "10%", "50%"))
    return {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}


def _daemon_set_strategy(dice: Dice) -> Object:
    if dice.chance(0.1):
        return {"type": "OnDelete"}
    if dice.chance(0.35):
        return {"rollingUpdate": {"maxSurge": dice.choice((1, 2, "30%")), "maxUnavailable": 0}}
    return dice.choice(({}, {"rollingUpdate": {"maxUnavailable": dice.choice((2, "50%"))}}))


def _stateful_set_fields(dice: Dice) -> Object:
    fields: Object = {"replicas": dice.randint(1, 4)}
    fields["podManagementPolicy"] = dice.choice(("OrderedReady", "OrderedReady", "Parallel"))
    if dice.chance(0.12):
        fields["updateStrategy"] = {"type": "OnDelete"}
    elif dice.chance(0.25):
        fields["updateStrategy"] = {"rollingUpdate": {"partition": dice.randint(1, 2)}}
    if dice.has("volumes"):
        size = {"requests": {"storage": "1Gi"}}
        claim = {"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": size}
        fields["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    return fields


def _changed(dice: Dice, workload: Object) -> Object:
    """Return a workload's next version. It only adds and changes fields, so a merge patch applies it."""
    changed = copy.deepcopy(workload)
    spec = changed["spec"]
    pod = spec["template"]["spec"]
    container = pod["containers"][0]
    if dice.chance(0.85):
        container["image"] = f"app:{dice.randint(1, 9)}"
    if dice.chance(0.4):
        container["resources"]["requests"]["cpu"] = f"{dice.choice((250, 500, 1000, 1500, 2000, 5000))}m"
    if dice.chance(0.1):
        pod["nodeSelector"]["disk"] = "ssd"
    if "replicas" in spec and dice.chance(0.3):
        spec["replicas"] = dice.randint(0, 6)
    if changed["kind"] == "Deployment":
        spec["paused"] = dice.chance(0.06)
    return changed


def _quota(dice: Dice, pool: str, workloads: list[Object], nodes: int) -> Object:
    """Return a quota that holds the workloads, with little or no room for a surge."""
    pods = cpu = 0
    for workload in workloads:
        count = workload["spec"].get("replicas", nodes)
        request = workload["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"]
        pods, cpu = pods + count, cpu + count * int(request.removesuffix("m"))
    spare = dice.choice((0, 0, 1, 2))
    hard = dice.choice(({"pods": str(pods + spare)}, {"requests.cpu": f"{cpu + 750 * spare}m"}))
    return manifest("ResourceQuota", "quota", pool, spec={"hard": hard})
