"""Random workloads. Each has a name without a hyphen, which its pods also have as the label `app`."""

from bench.differential.controllers.real.api import manifest
from bench.differential.controllers.real.kubelets import EXIT_CODE
from bench.differential.controllers.scenario.dice import Dice
from bench.differential.generator.names import GPU, HOSTNAME
from vsched.benchmark.client import Object

NAMESPACES = ("shop", "lab")
PRIORITIES = {"low": -10, "mid": 100, "high": 1000}

_NAMES = {
    "Deployment": "web",
    "ReplicaSet": "set",
    "StatefulSet": "db",
    "DaemonSet": "agent",
    "Job": "job",
    "Pod": "pod",
}
_FAILURE_RULES = (
    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
    {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget"}]},
    {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [137, 143]}},
    {"action": "Count", "onExitCodes": {"operator": "NotIn", "values": [42]}},
    {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}},
    {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [1]}},
)


def template_of(workload: Object) -> Object:
    """Return a workload's template. A bare pod is its own."""
    return workload if workload["kind"] == "Pod" else workload["spec"]["template"]


def random_kind(dice: Dice) -> str:
    """Pick the kind of a workload."""
    weights = {
        "Deployment": 3,
        "ReplicaSet": 1,
        "StatefulSet": 3 * dice.has("stateful_sets"),
        "DaemonSet": 1.5 * dice.has("daemon_sets"),
        "Job": 3 * dice.has("jobs"),
        "Pod": 2 * dice.has("bare_pods"),
    }
    return dice.choices(list(weights), list(weights.values()))[0]


def random_workload(dice: Dice, kind: str, number: int) -> Object:
    """Return a workload of a kind, or a bare pod."""
    name = f"{_NAMES[kind]}{number}"
    namespace = NAMESPACES[dice.chance(0.2)]
    metadata = {"labels": {"app": name, "tier": dice.choice(("front", "back"))}}
    template = {"metadata": metadata, "spec": _pod_spec(dice, kind, name)}
    if kind == "Pod":
        pod = manifest(kind, name, namespace, spec=template["spec"])
        pod["metadata"] |= metadata
        return pod
    if kind == "Job":
        return manifest(kind, name, namespace, spec=_job_spec(dice, template))
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    if kind != "DaemonSet":
        spec["replicas"] = dice.randint(1, 4)
    if kind == "StatefulSet":
        spec |= _stateful_set_fields(dice)
    return manifest(kind, name, namespace, spec=spec)


def random_resources(dice: Dice) -> Object:
    """Return a container's requests and limits."""
    cpu, memory = dice.choice((250, 500, 500, 1000, 1000, 1500)), dice.choice((128, 256, 512))
    requests = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
    factor = dice.choice((1, 2, 3))
    limits = {"cpu": f"{cpu * factor}m", "memory": f"{memory * factor}Mi"}
    choices = [{"requests": requests, "limits": limits}, {"requests": requests}, {"limits": requests}, {}]
    return dice.choices(choices, (6, 2, 1, 1))[0]


def autoscaler(dice: Dice, workload: Object) -> Object:
    """Return a HorizontalPodAutoscaler. With no metrics, it only keeps its target within its bounds."""
    metadata = workload["metadata"]
    target = {"apiVersion": workload["apiVersion"], "kind": workload["kind"], "name": metadata["name"]}
    spec = {"scaleTargetRef": target, "minReplicas": dice.randint(1, 5), "maxReplicas": 8}
    return manifest("HorizontalPodAutoscaler", metadata["name"], metadata["namespace"], spec=spec)


def _pod_spec(dice: Dice, kind: str, name: str) -> Object:
    """Return the spec of a workload's pods."""
    resources = random_resources(dice)
    if kind == "DaemonSet":
        resources = {bound: {"cpu": "200m", "memory": "128Mi"} for bound in ("requests", "limits")}
    spec: Object = {"containers": [{"name": "main", "image": "app:1", "resources": resources}]}
    if dice.chance(0.12):
        spec["initContainers"] = [{"name": "init", "image": "app:1", "resources": random_resources(dice)}]
        if dice.chance(0.5):
            spec["initContainers"][0]["restartPolicy"] = "Always"
    if kind != "DaemonSet" and dice.has("gpus", 0.35):
        resources["limits"] = resources.get("limits", {}) | {GPU: "1"}
        if dice.chance(0.5):
            spec["tolerations"] = [{"key": GPU, "operator": "Exists"}]
    elif dice.chance(0.05):
        spec["tolerations"] = [{"operator": "Exists"}]
    if dice.chance(0.15):
        spec["nodeSelector"] = {"pool": dice.choice(("blue", "green"))}
    if dice.has("priorities", 0.7):
        spec["priorityClassName"] = dice.choice(list(PRIORITIES))
    if dice.has("empty_dirs", 0.35):
        spec["volumes"] = [{"name": "scratch", "emptyDir": dice.choice(({}, {"medium": "Memory"}))}]
    if kind != "DaemonSet" and dice.has("anti_affinity", 0.4):
        term = {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": HOSTNAME}
        if dice.chance(0.3):
            term["namespaces"] = list(NAMESPACES)
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    if kind in ("Job", "Pod") and dice.chance(0.35):
        spec["activeDeadlineSeconds"] = 86_400
    return spec


def _stateful_set_fields(dice: Dice) -> Object:
    """Return a StatefulSet's own fields."""
    fields: Object = {"podManagementPolicy": dice.choice(("OrderedReady", "Parallel"))}
    if dice.chance(0.35):
        fields["updateStrategy"] = {"type": "OnDelete"}
    elif dice.chance(0.5):
        fields["updateStrategy"] = {"rollingUpdate": {"partition": dice.randint(1, 3)}}
    if dice.has("volumes", 0.7):
        claim = {
            "storageClassName": "disk",
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": dice.choice(("1Gi", "2Gi"))}},
        }
        fields["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    return fields


def _job_spec(dice: Dice, template: Object) -> Object:
    """Return the spec of a Job with this template."""
    template["spec"]["restartPolicy"] = "Never"
    template["metadata"]["annotations"] = {EXIT_CODE: dice.choice(("143", "137"))}
    parallelism = dice.randint(1, 3)
    spec: Object = {"template": template, "parallelism": parallelism}
    if dice.chance(0.8):
        spec["completions"] = parallelism + dice.randint(0, 2)
        if dice.chance(0.5):
            spec["completionMode"] = "Indexed"
    if "completionMode" in spec and dice.chance(0.6):
        spec["backoffLimitPerIndex"] = dice.randint(0, 1)
        if dice.chance(0.3):
            spec["maxFailedIndexes"] = dice.randint(0, 1)
    elif dice.chance(0.7):
        spec["backoffLimit"] = dice.randint(0, 2)
    if dice.chance(0.4):
        spec["podFailurePolicy"] = {"rules": dice.sample(_FAILURE_RULES, dice.randint(1, 2))}
    elif dice.chance(0.3):
        spec["podReplacementPolicy"] = "Failed"
    if dice.chance(0.08):
        spec["managedBy"] = "example.com/elsewhere"
    return spec
