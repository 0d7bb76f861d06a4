"""Random queues and Workloads, with quotas small enough that jobs compete for them."""

from typing import Any, NamedTuple

from bench.differential.generator.dice import Dice
from vsched.benchmark.client import Object
from vsched.synthetic import parts

API_VERSION = "kueue.x-k8s.io/v1beta2"

_GPU = "example.com/gpu"
_LEVELS = "example.com/block", "example.com/rack"
_TAINT = {"key": "spot", "value": "yes", "effect": "NoSchedule"}
# The share of scenarios that have each feature.
_FEATURES = {
    "cohorts": 0.85,
    "parents": 0.45,
    "limits": 0.6,
    "strict": 0.5,
    "fungibility": 0.5,
    "node_rules": 0.5,
    "gpus": 0.4,
    "pods": 0.3,
    "pod_sets": 0.5,
    "running": 0.5,
    "priorities": 0.6,
    "faults": 0.25,
    "topology": 0.15,
}


class Scenario(NamedTuple):
    """The objects of one scenario. No queue is active until the `gate` exists."""

    setup: list[Object]
    gate: Object  # a ResourceFlavor that every ClusterQueue names
    running: list[Object]  # Workloads, with their admission
    waiting: list[Object]  # Workloads


def kueue_object(kind: str, name: str, spec: Object, namespace: str | None = None) -> Object:
    """Return the manifest of one of Kueue's kinds."""
    metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
    return parts.manifest(API_VERSION, kind, metadata, spec=spec)


def random_scenario(seed: int, prefix: str) -> Scenario:
    """Return a scenario whose names start with a prefix, so that many can share a cluster."""
    return _Builder(seed, prefix).build()


class _Builder:
    def __init__(self, seed: int, prefix: str) -> None:
        chance = Dice(~seed, ())
        self._dice = Dice(
            seed, [name for name, share in _FEATURES.items() if chance.chance(share)], _FEATURES
        )
        self._prefix = prefix  # also the namespace
        self._flavors = [f"{prefix}-{name}" for name in "abc"[: self._dice.randint(1, 3)]]
        self._gpu_flavors = [f"{prefix}-gpu{number}" for number in range(2)]
        self._has_topology = self._dice.has("topology")

    def build(self) -> Scenario:
        dice = self._dice
        gate, *flavors = [self._flavor(name) for name in self._flavors]
        flavors += [kueue_object("ResourceFlavor", name, {}) for name in self._gpu_flavors]
        names = [
            f"{self._prefix}-cohort{number}"
            for number in range(dice.randint(2, 4) if dice.has("parents") else 1)
        ]
        cohorts = [
            self._cohort(name, names[:number]) for number, name in enumerate(names) if dice.has("parents")
        ]
        queues = [
            self._cluster_queue(f"{self._prefix}-q{number}", names) for number in range(dice.randint(1, 4))
        ]
        setup = [parts.namespace(self._prefix, {"team": "a"}), *self._topology([gate, *flavors])]
        setup += [*flavors, *cohorts, *queues, *map(self._local_queue, queues)]
        active = [queue for queue in queues if "stopPolicy" not in queue["spec"]]
        count = dice.randint(1, 3) if active and dice.has("running") and not self._has_topology else 0
        running = [self._running(f"old{number}", dice.choice(active)) for number in range(count)]
        waiting = [
            self._workload(f"job{number}", dice.choice(queues)) for number in range(dice.randint(4, 12))
        ]
        return Scenario(setup, gate, running, waiting)

    def _flavor(self, name: str) -> Object:
        dice = self._dice
        spec: Object = {}
        if self._has_topology and dice.chance(0.75):
            spec = {"nodeLabels": {"pool": name}, "topologyName": self._prefix}
        elif dice.has("node_rules"):
            labels = {"size": dice.choice(["1", "2", "3"]), "zone": dice.choice("xy")}
            spec["nodeLabels"] = {key: value for key, value in labels.items() if dice.chance(0.6)}
            if dice.chance(0.4):
                spec["nodeTaints"] = [
                    _TAINT | {"effect": dice.choice(["NoSchedule", "NoExecute", "PreferNoSchedule"])}
                ]
                spec["tolerations"] = [{"key": "spot", "operator": "Exists"}] if dice.chance(0.3) else []
        return kueue_object("ResourceFlavor", name, spec)

    def _topology(self, flavors: list[Object]) -> list[Object]:
        """Return a Topology, and for each flavor that has it one node with room for every job."""
        if not self._has_topology:
            return []
        objects = [
            kueue_object("Topology", self._prefix, {"levels": [{"nodeLabel": key} for key in _LEVELS]})
        ]
        room = {"cpu": "999", "memory": "999Gi", "pods": "999", _GPU: "999"}
        status = {"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        for flavor in flavors:
            if "topologyName" in flavor["spec"]:
                name = flavor["metadata"]["name"]
                metadata = {"name": name, "labels": {"pool": name, **dict.fromkeys(_LEVELS, name)}}
                objects.append(parts.manifest("v1", "Node", metadata, status=status))
        return objects

    def _group(self, resources: list[str], flavors: list[str], has_parent: bool) -> Object:
        dice = self._dice
        quotas = []
        for flavor in flavors:
            amounts = []
            for resource in resources:
                nominal = dice.randint(0, 8) + (0 if resource in ("cpu", _GPU) else 4)
                limits = {"borrowingLimit": dice.randint(0, 5), "lendingLimit": dice.randint(0, nominal)}
                given = {
                    key: limit for key, limit in limits.items() if has_parent and dice.has("limits", 0.3)
                }
                unit = "Gi" if resource == "memory" else ""
                quota = {
                    key: f"{amount}{unit}" for key, amount in ({"nominalQuota": nominal} | given).items()
                }
                amounts.append({"name": resource, **quota})
            quotas.append({"name": flavor, "resources": amounts})
        return {"coveredResources": resources, "flavors": quotas}

    def _cohort(self, name: str, earlier: list[str]) -> Object:
        dice = self._dice
        spec: Object = {"parentName": dice.choice(earlier)} if earlier else {}
        if dice.chance(0.6):
            spec["resourceGroups"] = [
                self._group(["cpu", "memory"], dice.some(self._flavors, 1, 2), bool(earlier))
            ]
        return kueue_object("Cohort", name, spec)

    def _cluster_queue(self, name: str, cohorts: list[str]) -> Object:
        dice = self._dice
        spec: Object = {"namespaceSelector": dice.choice([{}, {"matchLabels": {"team": "a"}}])}
        if has_parent := dice.has("cohorts", 0.9):
            spec["cohortName"] = dice.choice(cohorts)
        if dice.has("strict", 0.5):
            spec["queueingStrategy"] = "StrictFIFO"
        if dice.has("fungibility", 0.6):
            spec["flavorFungibility"] = {"whenCanBorrow": "TryNextFlavor"}
        flavors = [self._flavors[0], *dice.some(self._flavors[1:], 1, 2)]
        dice.shuffle(flavors)
        if dice.has("faults", 0.08):
            flavors.append(f"{self._prefix}-missing")
        resources = ["cpu", "memory", "pods"] if dice.has("pods", 0.7) else ["cpu", "memory"]
        spec["resourceGroups"] = [self._group(resources, flavors, has_parent)]
        if dice.has("gpus", 0.85):
            if self._has_topology:
                spec["resourceGroups"] = [self._group([*resources, _GPU], flavors, has_parent)]
            else:
                spec["resourceGroups"].append(
                    self._group([_GPU], dice.some(self._gpu_flavors, 1, 2), has_parent)
                )
        if dice.has("faults", 0.1):
            spec["stopPolicy"] = dice.choice(["Hold", "HoldAndDrain"])
        if dice.has("faults", 0.1):
            spec["namespaceSelector"] = dice.choice([None, {"matchLabels": {"team": "b"}}])
        return kueue_object("ClusterQueue", name, spec)

    def _local_queue(self, queue: Object) -> Object:
        name = queue["metadata"]["name"]
        spec = {"clusterQueue": name} | ({"stopPolicy": "Hold"} if self._dice.has("faults", 0.08) else {})
        return kueue_object("LocalQueue", name, spec, self._prefix)

    def _workload(self, name: str, queue: Object) -> Object:
        dice = self._dice
        count = dice.randint(2, 3) if dice.has("pod_sets", 0.4) else 1
        pod_sets = [self._pod_set(f"set{number}") for number in range(count)]
        if self._has_topology and dice.chance(0.7):
            level = dice.weighted({_LEVELS[0]: 5, _LEVELS[1]: 5, "example.com/row": 1})
            request = {dice.choice(["required", "preferred"]): level}
            if count == 2 and dice.chance(0.5):  # Kueue takes a leader and its workers as a group
                request["podSetGroupName"] = "both"
                pod_sets[0]["count"] = 1
            for pod_set in pod_sets:
                pod_set["topologyRequest"] = request
        spec = {
            "queueName": "missing" if dice.has("faults", 0.05) else queue["metadata"]["name"],
            "priority": dice.randint(0, 3) if dice.has("priorities") else 0,
            "podSets": pod_sets,
        }
        return kueue_object("Workload", name, spec, self._prefix)

    def _pod_set(self, name: str) -> Object:
        dice = self._dice
        requests = {"cpu": dice.choice(["500m", "1", "1", "2", "3"])}
        if dice.chance(0.6):
            requests["memory"] = dice.choice(["0", "512Mi", "1Gi", "2Gi"])
        limits = {_GPU: dice.choice("0112")} if dice.has("gpus", 0.5) else {}
        container = {"name": "main", "image": "app", "resources": {"requests": requests, "limits": limits}}
        spec: dict[str, Any] = {"containers": [container]}
        if dice.has("node_rules") and not self._has_topology:
            if dice.chance(0.25):
                spec["nodeSelector"] = {"zone": dice.choice("xy")}
            if dice.chance(0.5):
                spec["tolerations"] = [dice.choice([_TAINT, {"operator": "Exists"}])]
            if dice.chance(0.3):
                terms = [{"matchExpressions": self._requirements()} for _ in range(dice.randint(1, 2))]
                required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
                spec["affinity"] = {"nodeAffinity": required}
        return {"name": name, "count": dice.weighted({1: 6, 2: 3, 3: 1, 6: 0.5}), "template": {"spec": spec}}

    def _requirements(self) -> list[Object]:
        choices = [
            {"key": "size", "operator": self._dice.choice(["In", "NotIn", "Gt", "Lt"]), "values": ["2"]},
            {"key": "zone", "operator": self._dice.choice(["Exists", "DoesNotExist"])},
            {"key": "other", "operator": "Exists"},
        ]
        return self._dice.some(choices, 1, 2)

    def _running(self, name: str, queue: Object) -> Object:
        """Return a Workload that was admitted on any flavor, and perhaps beyond the present quota."""
        dice = self._dice
        count, cpu = dice.randint(1, 2), dice.randint(1, 3)
        group = queue["spec"]["resourceGroups"][0]
        flavor = dice.choice([each["name"] for each in group["flavors"] if each["name"] in self._flavors])
        usage = {"cpu": str(count * cpu)} | (
            {"pods": str(count)} if "pods" in group["coveredResources"] else {}
        )
        container = {"name": "main", "image": "app", "resources": {"requests": {"cpu": str(cpu)}}}
        pod_set = {"name": "main", "count": count, "template": {"spec": {"containers": [container]}}}
        spec = {"queueName": queue["metadata"]["name"], "priority": 0, "podSets": [pod_set]}
        assignment = {
            "name": "main",
            "count": count,
            "flavors": dict.fromkeys(usage, flavor),
            "resourceUsage": usage,
        }
        status = {
            "admission": {"clusterQueue": queue["metadata"]["name"], "podSetAssignments": [assignment]},
            "conditions": [
                {"type": kind, "status": "True", "reason": kind} for kind in ("QuotaReserved", "Admitted")
            ],
        }
        return kueue_object("Workload", name, spec, self._prefix) | {"status": status}
