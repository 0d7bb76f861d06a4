"""What the soak holds vsched to. It keeps its own account of the cluster, and shares no code with vsched."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from vsched.benchmark.client import Object

GANG_LABEL = "scheduling.x-k8s.io/pod-group"
POOL_LABEL = "pool"


class SeenPod(NamedTuple):
    """The fields of a pod that the checks read."""

    millicores: int
    priority: int
    pool: str
    gang: str | None
    node: str | None

    @classmethod
    def of(cls, pod: Object) -> "SeenPod":
        """Read a pod of the soak's own making."""
        spec = pod["spec"]
        cpu = spec["containers"][0]["resources"]["requests"]["cpu"]
        millicores = int(cpu[:-1]) if cpu.endswith("m") else 1000 * int(cpu)
        gang = pod["metadata"]["labels"].get(GANG_LABEL)
        pool = spec["nodeSelector"][POOL_LABEL]
        return cls(millicores, spec.get("priority", 0), pool, gang, spec.get("nodeName"))


@dataclass
class KnownNode:
    """A node that the soak has made. Its name is never used again, and its size never changes."""

    millicores: int
    pool: str
    cordoned: bool = False
    deleted: bool = False


class Ledger:
    """The pods as a watch shows them, and the nodes and PodGroups as the soak has made them.

    Threads may share it.
    """

    def __init__(self) -> None:
        self.nodes: dict[str, KnownNode] = {}
        self.minimums: dict[str, int] = {}  # by gang
        self.used = Counter[str]()  # millicores, by node
        self.events = 0
        self.bindings = 0
        self.violations: list[str] = []
        self._pods: dict[str, SeenPod] = {}
        self._lock = threading.RLock()

    def observe(self, event: str, pod: Object) -> None:
        """Take in one event of a watch of pods, and check that the pod's node is not overcommitted."""
        name = pod["metadata"]["name"]
        with self._lock:
            self.events += 1
            old = self._pods.pop(name, None)
            if old and old.node:
                self.used[old.node] -= old.millicores
            if event == "DELETED":
                return
            new = self._pods[name] = SeenPod.of(pod)
            if not new.node:
                return
            self.used[new.node] += new.millicores
            if not (old and old.node):
                self.bindings += 1
                self._check_binding(name, new.node)

    def replace(self, pods: Iterable[Object]) -> None:
        """Take in a list of all pods, after a watch has expired."""
        listed = {pod["metadata"]["name"]: pod for pod in pods}
        with self._lock:
            for name, old in list(self._pods.items()):
                if name not in listed or SeenPod.of(listed[name]) != old:
                    self.observe("DELETED", {"metadata": {"name": name}})
            for pod in listed.values():
                self.observe("MODIFIED", pod)

    def pods(self) -> dict[str, SeenPod]:
        """Return a copy of the pods, by name."""
        with self._lock:
            return dict(self._pods)

    def is_bound(self, name: str) -> bool:
        """Return whether a pod exists and has a node."""
        with self._lock:
            return name in self._pods and self._pods[name].node is not None

    def bound_members(self, gang: str) -> int:
        """Count the members of a gang that have a node."""
        return sum(pod.gang == gang and pod.node is not None for pod in self.pods().values())

    def unfinished(self) -> list[str]:
        """Describe each gang that is partly bound, and each pod or gang that waits though it has room."""
        pods = self.pods()
        bound = Counter(pod.gang for pod in pods.values() if pod.node)
        waiting = defaultdict(list)
        problems = []
        for name, pod in pods.items():
            if pod.node:
                continue
            if pod.gang and bound[pod.gang] < self.minimums[pod.gang]:
                waiting[pod.gang].append(pod)
            elif self._room_for(pod, pods.values()):
                problems.append(f"pod {name} has room and is not bound")
        for gang, minimum in self.minimums.items():
            members = waiting[gang]  # they are all alike
            if 0 < bound[gang] < minimum:
                problems.append(f"gang {gang} is partly bound: {bound[gang]} of {minimum}")
            elif members and min(len(members), self._room_for(members[0], pods.values())) >= minimum:
                problems.append(f"gang {gang} has room and is not bound")
        return problems

    def _check_binding(self, name: str, node: str) -> None:
        allocatable = self.nodes[node].millicores
        if self.used[node] > allocatable:
            self.violations.append(f"{name} overcommits {node}: {self.used[node]}m of {allocatable}m")

    def _room_for(self, pod: SeenPod, others: Iterable[SeenPod]) -> int:
        """Count the pods like this one that would fit, if they preempted all of lower priority."""
        kept = Counter[str | None]()
        for other in others:
            if other.priority >= pod.priority:
                kept[other.node] += other.millicores
        return sum(
            max(node.millicores - kept[name], 0) // pod.millicores
            for name, node in self.nodes.items()
            if node.pool == pod.pool and not (node.cordoned or node.deleted)
        )
