"""Objects that bear on pods from outside: namespaces, priority and runtime classes, limits and budgets."""

from bench.differential.generator.containers import DEFAULT_MIB, DEFAULT_MILLICORES
from bench.differential.generator.dice import Dice
from bench.differential.generator.names import NAMESPACES, manifest
from bench.differential.generator.pod_rules import random_selector
from bench.differential.manifests import namespace_of
from vsched.benchmark.client import Object

_PRIORITIES = {"scavenger": -5, "low": 10, "medium": 100, "patient": 500, "high": 1000}


def random_policies(dice: Dice) -> list[Object]:
    """Return the namespaces, with the LimitRanges and classes that the cluster's features need."""
    objects = []
    for name, labels in NAMESPACES.items():
        objects.append(manifest("Namespace", name))
        if labels:
            objects[-1]["metadata"]["labels"] = dict(labels)
        if dice.has("admission", 0.5):
            requests = {"cpu": f"{DEFAULT_MILLICORES}m", "memory": f"{DEFAULT_MIB}Mi"}
            limits = [{"type": "Container", "defaultRequest": requests}]
            objects.append(manifest("LimitRange", "defaults", name, spec={"limits": limits}))
    if dice.has("priorities"):
        for name, value in _PRIORITIES.items():
            objects.append(manifest("PriorityClass", name, value=value))
            if name == "patient":
                objects[-1]["preemptionPolicy"] = "Never"
            if name == "low" and dice.has("admission", 0.5):
                objects[-1]["globalDefault"] = True
    if dice.has("resources"):
        overhead = {"podFixed": {"cpu": "120m", "memory": "160Mi"}}
        objects.append(manifest("RuntimeClass", "sandbox", handler="sandbox", overhead=overhead))
        if dice.chance(0.4):
            tolerations = [{"key": "spot", "operator": "Exists"}]
            objects[-1]["scheduling"] = {"nodeSelector": {"generation": "5"}, "tolerations": tolerations}
    return objects


def random_priority_class(dice: Dice, running: bool) -> str:
    """Return the name of a class, or "" for none.

    Running pods lean low and pending pods high, so that there is much to preempt.
    """
    if running:
        return dice.weighted({"": 3, "scavenger": 2, "low": 3, "medium": 2, "high": 0.7})
    return dice.weighted(
        {"": 2, "low": 2, "medium": 3, "patient": 1, "high": 3, "system-cluster-critical": 0.3}
    )


def random_budgets(dice: Dice, running: list[Object]) -> list[Object]:
    """Return disruption budgets that mostly select running pods, and allow few disruptions."""
    budgets = []
    for number, pod in enumerate(dice.some(running, 2, 3 + len(running) // 8)):
        spec: Object = {"maxUnavailable": 1}
        if dice.chance(0.95):
            spec["selector"] = random_selector(dice, pod["metadata"].get("labels", {}))
        status: Object = {"disruptionsAllowed": dice.choice((0, 0, 1, 1, 2, 3))}
        if dice.chance(0.15):
            status["disruptedPods"] = {pod["metadata"]["name"]: "2025-06-01T00:00:00Z"}
        budgets.append(
            manifest("PodDisruptionBudget", f"budget-{number}", namespace_of(pod), spec=spec, status=status)
        )
    return budgets
