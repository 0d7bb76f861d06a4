"""What happens to a cluster between its first pods and the dump. Each function changes a running cluster."""

import re
from contextlib import suppress

from bench.differential.controllers.pods import is_active, node_of, owner_kind
from bench.differential.controllers.real.api import manifest
from bench.differential.controllers.real.cluster import Cluster
from bench.differential.controllers.real.webhook import INJECT
from bench.differential.controllers.scenario import policies
from bench.differential.controllers.scenario.dice import Dice
from bench.differential.controllers.scenario.workloads import NAMESPACES, PRIORITIES, random_resources
from vsched.benchmark.client import ApiError, Object

_THOUSANDTHS = {"m": 1, "": 1000, "k": 10**6, "Ki": 1000 * 2**10, "Mi": 1000 * 2**20, "Gi": 1000 * 2**30}


def end_job_pods(dice: Dice, cluster: Cluster) -> None:
    """Have some pods of Jobs succeed or fail."""
    for pod in _running(cluster):
        if owner_kind(pod) == "Job" and dice.chance(0.3):
            cluster.kubelets.end(cluster.api.get(pod), dice.choice((0, 1, 1)))


def change_templates(dice: Dice, cluster: Cluster) -> None:
    """Change templates, mostly of workloads that will not roll the change out to all their pods.

    A template that the webhook acts on stays as it is: nobody could know what the webhook makes of a new one.
    So does one that names a node, whose pods only a real kubelet would refuse.
    """
    for kind in ("Deployment", "ReplicaSet", "StatefulSet"):
        for workload in cluster.api.list(kind):
            template = workload["spec"]["template"]
            is_owned = "ownerReferences" in workload["metadata"]
            if is_owned or INJECT in template["metadata"]["labels"] or dice.chance(0.4):
                continue
            if "nodeName" in template["spec"]:
                continue
            if dice.chance(0.5):
                template["spec"]["containers"][0]["resources"] = random_resources(dice)
            else:
                template["spec"]["nodeSelector"] = {"pool": dice.choice(("blue", "green", "none"))}
            paused = {"paused": True} if kind == "Deployment" and dice.chance(0.4) else {}
            cluster.api.patch(workload, {"spec": {"template": template, **paused}})


def resize_pods(dice: Dice, cluster: Cluster) -> None:
    """Resize the CPU of some pods in place, by at most what their nodes are likely to have left."""
    for pod in _running(cluster):
        containers = pod["spec"]["containers"]
        if "cpu" not in containers[0]["resources"].get("requests", {}) or dice.chance(0.6):
            continue
        change = dice.choice((-150, -150, 100))
        for amounts in containers[0]["resources"].values():
            if "cpu" in amounts:
                amounts["cpu"] = f"{_thousandths(amounts['cpu']) + change}m"
        with suppress(ApiError):  # a LimitRange may forbid it
            resized = cluster.api.patch(pod, {"spec": {"containers": containers}}, "/resize")
            cluster.kubelets.run(resized, ready=True)


def change_priority_class(dice: Dice, cluster: Cluster) -> None:
    """Delete a PriorityClass, and perhaps make it again with another value or policy."""
    name = dice.choice(list(PRIORITIES))
    cluster.api.delete(manifest("PriorityClass", name))
    if dice.chance(0.5):
        policy = dice.choice(("PreemptLowerPriority", "Never"))
        value = dice.choice((-100, 500, 5000))
        cluster.api.create(manifest("PriorityClass", name, value=value, preemptionPolicy=policy))


def set_limit_range(dice: Dice, cluster: Cluster) -> None:
    """Add a LimitRange, or change the one that is there."""
    cluster.api.apply(policies.limit_range(dice))


def add_quotas(dice: Dice, cluster: Cluster) -> None:
    """Add ResourceQuotas that leave room for a few more pods, or for none, or are exceeded already."""
    quotas = [policies.quota(dice, name) for name in ("first", "second")[: 1 + dice.chance(0.3)]]
    for quota in quotas:
        ample = dict.fromkeys(quota["spec"]["hard"], "1Ti")
        cluster.api.create(quota | {"spec": quota["spec"] | {"hard": ample}})
    cluster.settle()
    for quota in quotas:
        used = cluster.api.get(quota)["status"]["used"]
        hard = {}
        for resource, pods in quota["spec"]["hard"].items():
            per_pod = policies.PER_POD[resource]
            amount = max(0, _thousandths(used[resource]) + pods * _thousandths(per_pod))
            hard[resource] = f"{amount // _THOUSANDTHS['Mi']}Mi" if per_pod.endswith("i") else f"{amount}m"
        cluster.api.patch(quota, {"spec": {"hard": hard}})


def spoil_pods(dice: Dice, cluster: Cluster) -> None:
    """Make some pods unready, and leave some as if their containers were still being created."""
    for pod in _running(cluster):
        if dice.chance(0.15):
            cluster.kubelets.run(cluster.api.get(pod), ready=False)
        elif dice.chance(0.08):
            cluster.kubelets.hold(cluster.api.get(pod))


def scale_up(dice: Dice, cluster: Cluster) -> None:
    """Give one workload more replicas, which a quota or an unready pod may keep from being made."""
    candidates = cluster.api.list("Deployment") + cluster.api.list("StatefulSet")
    if in_main := [each for each in candidates if each["metadata"]["namespace"] == NAMESPACES[0]]:
        workload = dice.choice(in_main)
        cluster.api.patch(workload, {"spec": {"replicas": workload["spec"]["replicas"] + 2}})


def _running(cluster: Cluster) -> list[Object]:
    return [pod for pod in cluster.pods if node_of(pod) and is_active(pod)]


def _thousandths(quantity: str) -> int:
    """Return a quantity, as the API server writes it, in thousandths."""
    number, suffix = re.split(r"(?<=\d)(?!\d)", quantity)
    return int(number) * _THOUSANDTHS[suffix]
