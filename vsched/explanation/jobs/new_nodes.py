"""Tries a job with more nodes like one of the cluster's. `vsched size` models new nodes more closely."""

import itertools

import numpy as np
from msgspec.structs import replace

from vsched.engine.inspection import inspect_pod
from vsched.explanation.causes import find_causes, group_by_cause
from vsched.explanation.jobs.trials import Fit, JobTrials
from vsched.objects.meta import ObjectMeta
from vsched.objects.node import HOSTNAME, Node
from vsched_kernels.columns.tables import NONE

_MOST_MODELS = 6


def model_nodes(trials: JobTrials, best: Fit) -> list[str]:
    """Return a few unlike nodes to copy: those with the job's pods, then those that a pod nearly fits."""
    engine, nodes = trials.engine, trials.cluster.packer.store[Node]
    left_out = np.setdiff1d(trials.unplaced, best.pods)
    cycle = inspect_pod(engine, int((left_out if len(left_out) else trials.unplaced)[0]))
    hosts = [*best.nodes, *map(engine.node_name, engine.node_of(trials.on_nodes).tolist())]
    causes = find_causes(cycle)
    feasible = [cycle.node_name(slot) for slot in cycle.slots if slot not in causes]
    groups = [hosts, feasible, *group_by_cause(cycle, causes)["nodes"].to_list()]
    models: dict[tuple[int, str], str] = {}
    for number, names in enumerate(groups):
        for name in names:
            status = nodes["", name].status
            models.setdefault((number, repr(status and status.allocatable)), name)
    return list(dict.fromkeys(models.values()))[:_MOST_MODELS]


class NewNodes:
    """Copies of a node, with its labels and taints, and with the pods that it has from DaemonSets."""

    def __init__(self, trials: JobTrials, name: str) -> None:
        cluster, catalog = trials.cluster, trials.cluster.catalog
        self._trials = trials
        self._name = name
        self._node = cluster.packer.store[Node]["", name]
        names = (f"{name}-new-{number:04d}" for number in itertools.count(1))
        self._free_names = (each for each in names if ("", each) not in cluster.packer.store[Node])
        on_node = cluster.placed[
            trials.engine.node_of(cluster.placed) == trials.engine.slots_named([name])[0]
        ]
        kinds = (catalog.eviction_infos.values[catalog.pod_eviction_infos[pod]].kind for pod in on_node)
        self._daemons = on_node[np.array([kind in ("DaemonSet", "Node") for kind in kinds], bool)].tolist()
        self._rows: list[int] = []

    @property
    def place(self) -> str:
        """Where the copies are, if the job asks for a topology, as in ", in its rack r1"."""
        labels = self._node.metadata.labels or {}
        key = self._trials.required_domain()[0]
        return f", in its {key} {labels[key]}" if key in labels else ""

    def run(self, count: int) -> Fit:
        """Try the job with so many copies."""
        self._pack(count - len(self._rows))
        catalog, rows = self._trials.cluster.catalog, self._rows[:count]
        daemons = [
            catalog.copy_pod(pod, node=name, volumes=NONE, claims=NONE)
            for name in catalog.nodes.array["name"][rows].tolist()
            for pod in self._daemons
        ]
        return self._trials.run(new_nodes=rows, new_pods=daemons)

    def _pack(self, count: int) -> None:
        labels = self._node.metadata.labels or {}
        own_keys = [key for key, value in labels.items() if key == HOSTNAME or value == self._name]
        nodes = {
            ("", name): replace(
                self._node, metadata=ObjectMeta(name, labels=labels | dict.fromkeys(own_keys, name))
            )
            for name in itertools.islice(self._free_names, max(count, 0))
        }
        if nodes:
            self._rows += self._trials.cluster.packer.nodes(nodes)
