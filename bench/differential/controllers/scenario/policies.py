"""Random LimitRanges, ResourceQuotas and disruption budgets."""

from bench.differential.controllers.real.api import manifest
from bench.differential.controllers.scenario.dice import Dice
from bench.differential.controllers.scenario.workloads import NAMESPACES, PRIORITIES, template_of
from bench.differential.generator.names import GPU, requirement
from vsched.benchmark.client import Object

# What a quota can limit, and about what one pod takes of it.
_POD_COUNTS = {"pods": "1", "count/pods": "1"}
_COMPUTE = {
    "cpu": "500m",
    "requests.cpu": "750m",
    "limits.cpu": "1500m",
    "memory": "256Mi",
    "requests.memory": "256Mi",
    "limits.memory": "512Mi",
}
_EXTENDED = {f"requests.{GPU}": "1"}
_STORAGE = {
    "persistentvolumeclaims": "1",
    "requests.storage": "1Gi",
    "disk.storageclass.storage.k8s.io/requests.storage": "1Gi",
}
PER_POD = _POD_COUNTS | _COMPUTE | _EXTENDED | _STORAGE

_SCOPES = ("BestEffort", "NotBestEffort", "Terminating", "NotTerminating", "CrossNamespacePodAffinity")
_LIMITS = (
    {"type": "Container", "defaultRequest": {"cpu": "500m", "memory": "128Mi"}},
    {"type": "Container", "default": {"cpu": "1", "memory": "512Mi"}},
    {"type": "Container", "default": {"cpu": "2"}, "defaultRequest": {"cpu": "1500m"}},
    {"type": "Container", "max": {"cpu": "2"}},
    {"type": "Container", "max": {"memory": "1Gi"}, "min": {"memory": "200Mi"}},
    {"type": "Container", "min": {"cpu": "300m"}},
    {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}},
    {"type": "Pod", "max": {"cpu": "3"}},
    {"type": "Pod", "min": {"memory": "256Mi"}},
    {"type": "Pod", "maxLimitRequestRatio": {"memory": "2500m"}},
)


def limit_range(dice: Dice) -> Object:
    """Return the one LimitRange of the main namespace. Of several, the server takes defaults in any order."""
    by_type = {limit["type"]: limit for limit in dice.sample(_LIMITS, dice.randint(1, 2))}
    return manifest("LimitRange", "limits", NAMESPACES[0], spec={"limits": list(by_type.values())})


def quota(dice: Dice, name: str) -> Object:
    """Return a ResourceQuota whose `hard` gives each resource as a number of pods, to be made an amount."""
    spec: Object = {}
    resources = ["pods", *_COMPUTE]
    if dice.has("priorities", 0.4):
        operator = dice.choice(("In", "In", "NotIn", "Exists", "DoesNotExist"))
        values = dice.sample(list(PRIORITIES), dice.randint(1, 2)) if operator.endswith("In") else []
        expression = requirement("PriorityClass", operator, *values)
        spec["scopeSelector"] = {"matchExpressions": [{"scopeName": expression.pop("key"), **expression}]}
    elif dice.chance(0.4):
        spec["scopes"] = [dice.choice(_SCOPES)]
        if spec["scopes"] == ["BestEffort"]:
            resources = ["pods"]
    else:
        resources += [*_POD_COUNTS, *(4 * [*_EXTENDED] if dice.has("gpus") else ())]
        resources += 3 * [*_STORAGE] if dice.has("volumes") else ()
    spec["hard"] = {each: dice.choice((-1, 0, 0, 1, 2, 3, 5)) for each in dice.choices(resources, k=2)}
    return manifest("ResourceQuota", name, NAMESPACES[0], spec=spec)


def budget(dice: Dice, name: str, workload: Object) -> Object:
    """Return a disruption budget for a workload's pods, and now and then for others too."""
    labels = template_of(workload)["metadata"]["labels"]
    selectors = [{"matchLabels": {key: labels[key]}} for key in ("app", "tier")] + [{}]
    spec: Object = {"selector": dice.choices(selectors, (12, 2, 1))[0]}
    if dice.chance(0.5):
        spec["minAvailable"] = dice.choice((0, 1, 1, 2, 3, "34%", "50%", "100%"))
    else:
        spec["maxUnavailable"] = dice.choice((0, 1, 1, 1, 2, "10%", "50%"))
    if dice.chance(0.5):
        spec["unhealthyPodEvictionPolicy"] = dice.choice(("IfHealthyBudget", "AlwaysAllow"))
    return manifest("PodDisruptionBudget", name, workload["metadata"]["namespace"], spec=spec)
