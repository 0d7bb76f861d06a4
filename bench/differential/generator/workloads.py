"""Workloads: pods that are alike, and the controller and Service that select them."""

import copy

from bench.differential.generator.claims import plan_volumes
from bench.differential.generator.containers import random_containers
from bench.differential.generator.dice import Dice
from bench.differential.generator.names import POD_LABELS, manifest, requirement
from bench.differential.generator.node_rules import (
    random_node_affinity,
    random_node_selector,
    random_tolerations,
)
from bench.differential.generator.pod_rules import random_pod_affinity, random_spread
from vsched.benchmark.client import Object
from vsched.objects.kinds import KINDS


class RandomWorkload:
    """A random pod template, perhaps with a controller and a Service."""

    def __init__(self, dice: Dice, name: str, typical_millicores: int, node_names: list[str]) -> None:
        self._dice = dice
        self._replicas = 0
        self.name = name
        self.namespace = dice.weighted({"default": 5, "shop": 2, "lab": 1.0})
        self.labels = {
            key: dice.choice(POD_LABELS[key])
            for key, share in (("app", 0.95), ("tier", 0.7))
            if dice.chance(share)
        }
        self.spec = random_containers(dice, typical_millicores) | self._rules(node_names)
        self.volumes = plan_volumes(dice) if dice.has("volumes", 0.6) else []
        self.objects: list[Object] = []  # its controller and its Service, if it has them
        self._owner: Object | None = None  # the ownerReference of its pods
        if self.labels and dice.has("default_spread", 0.6):
            self._add_controller()
        if self.labels and dice.has("default_spread", 0.3):
            selector = {key: self.labels[key] for key in dice.some(list(self.labels), 0, 2)}
            spec = {
                "clusterIP": "None",
                "ports": [{"port": 80}],
                **({"selector": selector} if selector else {}),
            }
            self.objects.append(manifest("Service", name, self.namespace, spec=spec))

    def new_pod(self) -> Object:
        """Return another replica, without its volumes."""
        pod = manifest("Pod", f"{self.name}-{self._replicas}", self.namespace, spec=copy.deepcopy(self.spec))
        self._replicas += 1
        if self.labels:
            pod["metadata"]["labels"] = {**self.labels, "revision": self._dice.weighted({"r1": 3, "r2": 1.0})}
        if self._owner:
            pod["metadata"]["ownerReferences"] = [dict(self._owner)]
        return pod

    def _rules(self, node_names: list[str]) -> Object:
        """Return the fields of the pod spec that constrain placement."""
        dice = self._dice
        spec: Object = {}
        if dice.has("resources", 0.1):
            spec["runtimeClassName"] = "sandbox"
        if dice.has("taints", 0.55):
            spec["tolerations"] = random_tolerations(dice)
        if dice.has("node_affinity", 0.15):
            spec["nodeSelector"] = random_node_selector(dice)
        if dice.has("node_affinity", 0.5):
            spec["affinity"] = {"nodeAffinity": random_node_affinity(dice, node_names)}
        if dice.has("pod_affinity", 0.45):
            spec["affinity"] = spec.get("affinity", {}) | random_pod_affinity(dice, self.labels)
        if dice.has("spread", 0.45):
            spec["topologySpreadConstraints"] = random_spread(dice, self.labels)
        return spec

    def _add_controller(self) -> None:
        """Give the pods an owner, which is mostly in the cluster too."""
        dice = self._dice
        kind = dice.weighted({"ReplicaSet": 3, "StatefulSet": 2, "ReplicationController": 1.5, "Job": 0.5})
        version = KINDS[kind].api_versions[0]
        self._owner = {"apiVersion": version, "kind": kind, "name": self.name, "uid": f"uid-{self.name}"}
        self._owner["controller"] = dice.chance(0.93)
        if kind == "Job" or dice.chance(0.1):
            return
        selector: Object = {"matchLabels": dict(self.labels)}
        if kind == "ReplicationController":
            selector = dict(self.labels)
        elif dice.chance(0.3):
            selector = {
                "matchExpressions": [requirement(key, "In", value) for key, value in self.labels.items()]
            }
        template = {
            "metadata": {"labels": dict(self.labels)},
            "spec": {"containers": [{"name": "main", "image": "registry.example/app:1"}]},
        }
        # No replicas: the pods are given one by one, and vsched is to make no more from the template.
        spec = {"replicas": 0, "selector": selector, "template": template}
        self.objects.append(manifest(kind, self.name, self.namespace, spec=spec))
        self.objects[-1]["metadata"]["uid"] = self._owner["uid"]
