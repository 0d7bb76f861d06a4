"""Puts a scenario together."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from bench.differential.controllers.real.api import manifest
from bench.differential.controllers.real.cluster import Cluster
from bench.differential.controllers.real.webhook import INJECT
from bench.differential.controllers.scenario import history, policies
from bench.differential.controllers.scenario.dice import Dice
from bench.differential.controllers.scenario.workloads import (
    NAMESPACES,
    PRIORITIES,
    autoscaler,
    random_kind,
    random_workload,
    template_of,
)
from bench.differential.generator.names import GPU, HOSTNAME, ZONE
from vsched.benchmark.client import Object

_OPTIONAL_PLUGINS = ["ExtendedResourceToleration", "PodNodeSelector"]
_SEEDS_IN_A_ROW = 10  # that have the same admission plugins, since changing them restarts the API server
_SCALABLE = ("Deployment", "ReplicaSet", "StatefulSet")
# Each change, in order, with the feature that it needs and its chance then.
_HISTORY = (
    (history.end_job_pods, "jobs", 0.6),
    (history.change_templates, "changed_templates", 1.0),
    (history.resize_pods, "resizes", 1.0),
    (history.change_priority_class, "changed_classes", 1.0),
    (history.set_limit_range, "limit_ranges", 0.7),
    (history.add_quotas, "quotas", 1.0),
    (history.spoil_pods, "unready_pods", 1.0),
    (history.scale_up, "unready_pods", 0.3),
)


@dataclass(frozen=True)
class Scenario:
    """A cluster, and the questions to ask of it."""

    seed: int
    features: frozenset[str]
    admission_plugins: list[str]
    objects: list[Object]  # that the cluster starts with
    history: list[Callable[[Cluster], None]]  # the changes before the dump
    release: list[list[Object]]  # manifests in steps; the cluster comes to rest after each
    nodes: list[str]  # to drain or to lose
    loses_nodes: bool = False


def random_scenario(seed: int, features: Collection[str] | None = None) -> Scenario:
    """Return a scenario with a release and a drain. Its features are random unless given."""
    dice = Dice(seed, features)
    if dice.has("changed_classes"):
        dice.features |= {"priorities"}
    nodes = [_node(dice, number, "ab"[number % 2], (2, 3, 4, 6)) for number in range(1, dice.randint(4, 6))]
    names = [node["metadata"]["name"] for node in nodes]
    drained = sorted(dice.sample(names, 1 + dice.chance(0.25)))
    workloads = [random_workload(dice, random_kind(dice), number) for number in range(dice.randint(3, 6))]
    objects = [*_surroundings(dice), *nodes, *workloads]
    for workload in workloads:
        template = template_of(workload)
        if dice.has("webhook", 0.5):
            template["metadata"]["labels"][INJECT] = dice.choice(("sidecar", "selector"))
        elif workload["kind"] in _SCALABLE and dice.has("node_names", 0.4):
            _pin(workload, drained[0])
        if workload["kind"] in _SCALABLE and dice.has("autoscalers", 0.3):
            objects.append(autoscaler(dice, workload))
        if dice.has("budgets", 0.55):
            objects.append(policies.budget(dice, f"budget{len(objects)}", workload))
    if dice.has("limit_ranges", 0.5):
        objects.append(policies.limit_range(dice))
    changes = [partial(change, dice) for change, feature, chance in _HISTORY if dice.has(feature, chance)]
    plugins = _OPTIONAL_PLUGINS if seed // _SEEDS_IN_A_ROW % 2 else []
    return Scenario(seed, dice.features, plugins, objects, changes, _release(dice), drained)


def loss_scenario(seed: int) -> Scenario:
    """Return a scenario in which nodes are lost: one, or a whole zone, or enough of one to stop evictions."""
    dice = Dice(seed, ("stateful_sets", "jobs", "bare_pods", "daemon_sets", "anti_affinity"))
    nodes = [_node(dice, number, "ab"[number > 5], (3, 4, 6)) for number in range(1, 9)]
    in_zone = [node["metadata"]["name"] for node in nodes[:5]]
    lost = sorted(dice.sample(in_zone, dice.choice((1, 1, 2, 2, 2, 3, 5))))
    if dice.chance(0.2):  # the brake is on already
        lost = in_zone[:1]
        for node in nodes[2:5]:
            node["status"]["conditions"][0]["status"] = "False"
    workloads = [random_workload(dice, random_kind(dice), number) for number in range(dice.randint(5, 7))]
    for workload in workloads:
        spec = template_of(workload)["spec"]
        if dice.chance(0.15):
            spec["tolerations"] = [
                {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
            ]
        if "affinity" in spec and dice.chance(0.5):
            # By zone, a pod that cannot finish terminating repels its replacement from other nodes too.
            (terms,) = spec["affinity"]["podAntiAffinity"].values()
            terms[0]["topologyKey"] = ZONE
        if workload["kind"] == "Job":
            workload["spec"]["parallelism"] = min(2, workload["spec"]["parallelism"])
    objects = [*_surroundings(dice), *nodes, *workloads]
    return Scenario(seed, dice.features, [], objects, [], [], lost, loses_nodes=True)


def _surroundings(dice: Dice) -> list[Object]:
    """Return the namespaces, the PriorityClasses and the StorageClass."""
    namespaces = [manifest("Namespace", name) for name in NAMESPACES]
    namespaces[1]["metadata"]["annotations"] = {"scheduler.alpha.kubernetes.io/node-selector": "pool=blue"}
    classes = [manifest("PriorityClass", name, value=value) for name, value in PRIORITIES.items()]
    classes[1]["globalDefault"] = dice.has("priorities", 0.2)
    storage = {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    return [*namespaces, *classes, manifest("StorageClass", "disk", **storage)]


def _node(dice: Dice, number: int, zone: str, cpus: tuple[int, ...]) -> Object:
    """Return a node that is ready."""
    name = f"n{number}"
    capacity = {"cpu": str(dice.choice(cpus)), "memory": "16Gi", "pods": "110"}
    status = {"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]}
    node = manifest("Node", name, status=status)
    pool, disk = dice.choice(("blue", "blue", "green")), dice.choice(("ssd", "hdd"))
    node["metadata"]["labels"] = {HOSTNAME: name, ZONE: zone, "pool": pool, "disk": disk}
    if number > 1 and dice.has("gpus", 0.6):
        capacity[GPU] = "2"
        if dice.chance(0.6):
            node["spec"] = {"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]}
    return node


def _pin(workload: Object, node: str) -> None:
    """Name a node in a workload's template, and make its pods such that a real kubelet would admit them."""
    small = {bound: {"cpu": "0", "memory": "256Mi"} for bound in ("requests", "limits")}
    container = {"name": "main", "image": "app:1", "resources": small}
    template_of(workload)["spec"] = {"nodeName": node, "containers": [container]}
    workload["spec"].pop("volumeClaimTemplates", None)
    workload["metadata"]["namespace"] = NAMESPACES[0]  # the other has a node selector


def _release(dice: Dice) -> list[list[Object]]:
    """Return new workloads, each as a step, with the highest priority first as in vsched's queue."""
    workloads = [random_workload(dice, random_kind(dice), 10 + each) for each in range(dice.randint(1, 3))]
    workloads.sort(key=lambda each: -PRIORITIES.get(template_of(each)["spec"].get("priorityClassName"), 0))
    steps = []
    for workload in workloads:
        steps.append([workload])
        if workload["kind"] in _SCALABLE and dice.has("autoscalers", 0.6):
            steps[-1].append(autoscaler(dice, workload))
            if dice.chance(0.6):
                del workload["spec"]["replicas"]
    return steps
