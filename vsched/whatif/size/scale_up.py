"""A cluster with new nodes of one type, and the pods that come with each of them."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.controlplane.daemonset import DaemonHosts
from vsched.controlplane.workloads import Controllers
from vsched.engine.batch import Decisions, Status
from vsched.errors import InputError
from vsched.objects.fields import FieldError
from vsched.objects.node import Node
from vsched.objects.owners import DaemonSet
from vsched.objects.pod import PodSpec
from vsched.objects.storage import CSINode
from vsched.objects.store import ObjectError
from vsched.whatif.simulator import Stage, joined
from vsched.whatif.size.node_types import NodeType
from vsched_kernels.columns.tables import LARGEST, NONE


class NewNode(NamedTuple):
    name: str
    zone: str | None
    row: int
    daemons: list[int]  # pending pods
    residents: list[int]  # pods that are on it from the start


class Trial(NamedTuple):
    stage: Stage
    nodes: list[NewNode]
    daemons: Decisions
    backlog: Decisions

    @property
    def shortfall(self) -> tuple[int, int]:
        """Pods left without a node, and running pods that were preempted."""
        return int((self.backlog.status == Status.Unschedulable).sum()), len(self.backlog.evictions)


class Growth:
    def __init__(self, cluster: Cluster, kind: NodeType, config: Config | None, seed: int | None) -> None:
        """It adds to the cluster's store, which must be nobody else's."""
        self._cluster, self._kind, self._config, self._seed = cluster, kind, config, seed
        self._catalog, self._store = cluster.catalog, cluster.packer.store
        taken = zip(self._catalog.pod_namespaces, self._catalog.pod_names, strict=True)
        self._controllers, self._names = Controllers(self._store, taken), kind.names(self._store)
        self._models = dict(self._unowned())
        self._nodes: list[NewNode] = []  # they go round the zones

    def trial(self, counts: tuple[int, ...]) -> Trial:
        """Schedule the backlog with so many new nodes in each zone. Their daemons get there first."""
        zones = len(counts)
        self._extend(max(counts) * zones)
        added = [each for at, each in enumerate(self._nodes) if at // zones < counts[at % zones]]
        rows = joined(self._cluster.nodes, [each.row for each in added])
        names = [self._catalog.tags.texts[tag] for tag in self._catalog.nodes.array["name"][rows].tolist()]
        daemons = joined([pod for each in added for pod in each.daemons])
        grown = replace(
            self._cluster,
            nodes=rows[sorted(range(len(rows)), key=names.__getitem__)],
            placed=joined(self._cluster.placed, [pod for each in added for pod in each.residents]),
            pending=joined(self._cluster.pending, daemons),
        )
        stage = Stage(grown, self._config, self._seed)
        with contextlib.closing(stage):
            return Trial(stage, added, stage.decide(daemons), stage.decide(self._cluster.pending))

    def _extend(self, count: int) -> None:
        kind, packer = self._kind, self._cluster.packer
        zones = {
            ("", next(self._names)): kind.zones[at % len(kind.zones)] for at in range(len(self._nodes), count)
        }
        nodes = {key: self._make(key[1], zone) for key, zone in zones.items()}
        try:
            rows = dict(zip(sorted(nodes), packer.nodes(nodes), strict=True))
        except ObjectError as error:
            raise InputError(f"node type {kind.name}: {error.problem}") from None
        for key, node in nodes.items():
            try:
                daemons = packer.pods(self._controllers.daemons({key: node}))
            except FieldError as error:
                raise InputError(f"node type {kind.name}: one of its DaemonSets: {error}") from None
            self._nodes.append(NewNode(key[1], zones[key], rows[key], daemons, self._residents(key[1], node)))

    def _make(self, name: str, zone: str | None) -> Node:
        """Its drivers and its manifest go to the store."""
        kind, node = self._kind, self._kind.make(name, zone)
        if kind.drivers:
            self._store[CSINode]["", name] = kind.drivers
        manifest = msgspec.to_builtins(node)
        manifest["metadata"] = (kind.manifest or {}).get("metadata", {}) | manifest["metadata"]
        self._store.manifests.of("Node")["", name] = msgspec.json.encode(manifest)
        return node

    def _unowned(self) -> Iterator[tuple[tuple[str, str], int]]:
        """Pods to copy, for want of a template: of DaemonSets that are not in the input, and mirror pods.

        A type that is like a node takes those of that node.
        """
        catalog, pods = self._catalog, self._cluster.placed
        eviction_infos, numbers = (
            catalog.eviction_infos.values,
            np.array(catalog.pod_eviction_infos, np.int32),
        )
        kinds = ("DaemonSet", "Node") if self._kind.exists else ("DaemonSet",)
        pods = pods[np.array([each.kind in kinds for each in eviction_infos], bool)[numbers[pods]]]
        pods = pods[~catalog.pods.array["terminating"][pods]]
        if self._kind.exists:
            pods = pods[catalog.pods.array["node"][pods] == catalog.tags.node(self._kind.name)]
        for pod in pods.tolist():
            info = eviction_infos[numbers[pod]]
            owner = info.controller if info.kind == "DaemonSet" else None
            key = catalog.pod_namespaces[pod], owner or catalog.pod_names[pod]
            if not owner or key not in self._store[DaemonSet]:
                yield key, pod

    def _residents(self, name: str, node: Node) -> list[int]:
        catalog, hosts, made = self._catalog, DaemonHosts({("", name): node}), []
        for (_, owner), pod in self._models.items():
            if self._kind.exists or hosts.eligible(self._wishes(pod), set()):
                fields = {"node": catalog.tags.node(name), "volumes": NONE, "gang": NONE, "started": LARGEST}
                made.append(catalog.copy_pod(pod, f"{owner}-{name}", **fields))
        return made

    def _wishes(self, pod: int) -> PodSpec:
        """What a daemon's pod still shows of its template. Its node's name has replaced the affinity."""
        rules = self._catalog.shape_rules[self._catalog.pods.array["shape"][pod]]
        selector, tolerations = (
            msgspec.Raw(msgspec.json.encode(each)) for each in (rules.node_selector, rules.tolerations)
        )
        return PodSpec(node_selector=selector, tolerations=tolerations)
