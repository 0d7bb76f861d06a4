"""A whole cluster: nodes, the pods that run on them, and a backlog that does not quite fit."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta

from bench.differential.generator.claims import ClaimMaker
from bench.differential.generator.config import add_storage_scoring, random_config
from bench.differential.generator.containers import resize_status
from bench.differential.generator.dice import Dice
from bench.differential.generator.names import REGION, ZONE
from bench.differential.generator.node_rules import REQUIRED
from bench.differential.generator.nodes import millicores, random_nodes
from bench.differential.generator.policies import random_budgets, random_policies, random_priority_class
from bench.differential.generator.storage import (
    Storage,
    add_allocatable_limits,
    is_scored_by_chance,
    mark_deleted,
)
from bench.differential.generator.workloads import RandomWorkload
from vsched.benchmark.client import Object


def random_cluster(
    seed: int, *, nodes: int | None = None, pods: int | None = None, features: Collection[str] | None = None
) -> tuple[list[Object], Object]:
    """Return objects as a user would write them, and a KubeSchedulerConfiguration (empty for the default).

    `pods` counts the pending pods; about as many run already. `features` takes names from FEATURES. The seed
    decides what is not given.
    """
    dice = Dice(seed, features)
    if nodes is None:
        nodes = dice.randint(130, 260) if dice.chance(0.08) else dice.randint(3, 20)
    if pods is None:
        pods = dice.randint(40, 110)
    cluster = _RandomCluster(dice, nodes, pods)
    return cluster.objects, cluster.config


class _RandomCluster:
    """Builds the `objects` and the `config` of one cluster."""

    def __init__(self, dice: Dice, num_nodes: int, num_pending: int) -> None:
        self._dice = dice
        nodes = random_nodes(dice, num_nodes)
        self._node_names = [node["metadata"]["name"] for node in nodes]
        self.config = random_config(dice, self._node_names)
        storage = Storage(dice, nodes) if dice.has("volumes") else None
        self._claims = ClaimMaker(dice, storage) if storage else None

        num_running = max(num_nodes // 2, int(num_pending * dice.uniform(0.4, 0.9)))
        capacities = [millicores(node) for node in nodes]
        demand = sum(capacities) * dice.uniform(0.7, 1.25)
        self._typical_millicores = int(min(demand / max(1, num_running + num_pending), max(capacities) * 0.6))
        self._workloads: list[RandomWorkload] = []
        self._nodes_with_victims: list[str] = []  # where a pod that was evicted earlier still terminates
        self._start_times = iter(dice.sample(range(10 * num_running + 10), num_running))

        hosts = iter(dice.choices(self._node_names, capacities, k=num_running))
        running = [
            self._running_pod(*each, next(hosts)) for each in self._replicas(num_running, running=True)
        ]
        pending = [self._pending_pod(*each) for each in self._replicas(num_pending, running=False)]
        if pending and dice.has("priorities") and dice.has("pod_affinity", 0.6):
            _follow_a_latecomer(dice, pending)
        if dice.chance(0.5):
            dice.shuffle(pending)

        self.objects = [*random_policies(dice), *nodes]
        if storage and self._claims:
            self.objects += [*storage.objects, *self._claims.objects]
        if dice.has("budgets") and dice.has("priorities"):
            self.objects += random_budgets(dice, running)
        self.objects += [obj for workload in self._workloads for obj in workload.objects]
        self.objects += [*running, *pending]
        if dice.has("volumes", 0.5):
            add_allocatable_limits(dice, nodes)
        if "profiles" in self.config and dice.has("volumes", 0.5):
            add_storage_scoring(dice, self.config)
            self.objects = [obj for obj in self.objects if not is_scored_by_chance(obj)]

    def _replicas(self, count: int, *, running: bool) -> Iterator[tuple[RandomWorkload, Object]]:
        """Yield pods with their workloads, in runs from one workload, which may have pods already."""
        dice = self._dice
        profiles = [profile["schedulerName"] for profile in self.config.get("profiles", [])]
        longest = max(5, count // 25)
        while count:
            if self._workloads and dice.chance(0.25):
                workload = dice.choice(self._workloads)
            else:
                workload = RandomWorkload(
                    dice, f"w{len(self._workloads)}", self._typical_millicores, self._node_names
                )
                self._workloads.append(workload)
            shared = {}
            if dice.has("priorities") and (priority_class := random_priority_class(dice, running)):
                shared["priorityClassName"] = priority_class
            if profiles:
                shared["schedulerName"] = dice.choice(profiles)
            for _ in range(min(count, dice.randint(1, longest))):
                count -= 1
                pod = workload.new_pod()
                pod["spec"] |= shared
                yield workload, pod

    def _running_pod(self, workload: RandomWorkload, pod: Object, node: str) -> Object:
        """Put a pod on a node. It may have finished, or be resizing or terminating."""
        dice = self._dice
        pod["spec"]["nodeName"] = node
        status = pod["status"] = {"phase": "Running", "startTime": _timestamp(next(self._start_times))}
        if dice.chance(0.04):
            status["phase"] = dice.choice(("Succeeded", "Failed", "Pending"))
            return self._mount(workload, pod)
        if dice.has("resources", 0.12):
            status |= resize_status(dice, pod["spec"])
        if dice.has("terminating", 0.15):
            pod["metadata"]["deletionTimestamp"] = "2025-06-01T00:00:00Z"
            if reason := dice.choice(
                ("PreemptionByScheduler", "PreemptionByScheduler", "EvictionByEvictionAPI", "")
            ):
                status["conditions"] = [{"type": "DisruptionTarget", "status": "True", "reason": reason}]
                self._nodes_with_victims.append(node)
        return self._mount(workload, pod)

    def _pending_pod(self, workload: RandomWorkload, pod: Object) -> Object:
        """Complete a pending pod. It may be gated, invalid, another scheduler's, deleted or nominated."""
        dice = self._dice
        if dice.chance(0.4):
            pod["metadata"]["creationTimestamp"] = _timestamp(dice.randrange(20))
        if dice.has("gates", 0.05):
            pod["spec"]["schedulingGates"] = [{"name": "example.com/quota"}]
        elif dice.has("admission", 0.02):
            pod["spec"][dice.choice(("priorityClassName", "runtimeClassName"))] = "unknown"
        elif dice.has("profiles", 0.015):
            pod["spec"]["schedulerName"] = "another-scheduler"
        elif dice.has("terminating", 0.01):
            mark_deleted(pod)
        elif dice.has("nominations", 0.15):
            node = dice.choice(
                self._nodes_with_victims
                if self._nodes_with_victims and dice.chance(0.5)
                else self._node_names
            )
            pod["status"] = {"nominatedNodeName": "n-gone" if dice.chance(0.04) else node}
        return self._mount(workload, pod)

    def _mount(self, workload: RandomWorkload, pod: Object) -> Object:
        if self._claims:
            self._claims.mount(pod, workload.name, workload.volumes)
        return pod


def _follow_a_latecomer(dice: Dice, pending: list[Object]) -> None:
    """Make some pods wait for the last in the queue. In round two they displace pods of this batch."""
    *others, latecomer = pending
    latecomer["metadata"].setdefault("labels", {})["role"] = "latecomer"
    container = {"name": "main", "image": "registry.example/app:1"}
    latecomer["spec"] = {"priorityClassName": "scavenger", "containers": [container]}
    for pod in dice.some(others, 3, 8):
        selector = {"matchLabels": {"role": "latecomer"}}
        term = {
            "labelSelector": selector,
            "namespaceSelector": {},
            "topologyKey": dice.choice((ZONE, REGION)),
        }
        pod["spec"].setdefault("affinity", {})["podAffinity"] = {REQUIRED: [term]}
        pod["spec"]["priorityClassName"] = "high"


def _timestamp(seconds: int) -> str:
    return f"{datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"
