"""Simulates a scale-up: a cluster with new nodes of one type, and the pods that come with each of them."""

import contextlib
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
from vsched.objects.store import Key, ObjectError
from vsched.whatif.simulator import Simulator, concat_ids
from vsched.whatif.size.node_types import NodeType
from vsched_kernels.columns.tables import LARGEST, NONE


class NewNode(NamedTuple):
    """A node that a scale-up can add, packed with its pods."""

    name: str
    zone: str | None
    row: int  # of `Tables.nodes`
    daemon_pods: list[int]  # made from the input's DaemonSets, and still to be scheduled
    copied_pods: list[int]  # copies of DaemonSet and mirror pods that have no template, bound to the node


class ScaleUpResult(NamedTuple):
    """What came of scheduling with some new nodes."""

    simulator: Simulator  # in the state that follows
    nodes: list[NewNode]
    daemons: Decisions  # for the nodes' `daemon_pods`
    backlog: Decisions  # for the cluster's own pending pods

    @property
    def shortfall(self) -> tuple[int, int]:
        """The number of pods left unschedulable, and of running pods preempted. Less is better."""
        return int((self.backlog.status == Status.Unschedulable).sum()), len(self.backlog.evictions)


class ScaleUp:
    """Tries a cluster's backlog with different numbers of new nodes of one type."""

    def __init__(
        self, cluster: Cluster, node_type: NodeType, config: Config | None, seed: int | None
    ) -> None:
        """Prepare to add nodes. This adds to the cluster, which must be a private copy."""
        self._cluster = cluster
        self._catalog = cluster.catalog
        self._store = cluster.packer.store
        self._type = node_type
        self._config = config
        self._seed = seed
        taken = zip(self._catalog.pod_namespaces, self._catalog.pod_names, strict=True)
        self._controllers = Controllers(self._store, taken)
        self._free_names = node_type.free_names(self._store)
        self._pods_to_copy = self._find_pods_to_copy()
        self._nodes: list[NewNode] = []  # all that are packed so far; they take the type's zones in turn

    def simulate(self, counts: tuple[int, ...]) -> ScaleUpResult:
        """Schedule the backlog with `counts[i]` new nodes in zone i, after their DaemonSet pods."""
        zone_count = len(counts)
        self._pack_nodes(max(counts) * zone_count)
        added = []
        for position, node in enumerate(self._nodes):
            number_in_zone, zone = divmod(position, zone_count)
            if number_in_zone < counts[zone]:
                added.append(node)
        rows = concat_ids(self._cluster.nodes, [node.row for node in added])
        names = [self._catalog.tags.texts[tag] for tag in self._catalog.nodes.array["name"][rows].tolist()]
        daemon_pods = concat_ids([pod for node in added for pod in node.daemon_pods])
        scaled_up = replace(
            self._cluster,
            nodes=rows[sorted(range(len(rows)), key=names.__getitem__)],  # in order of name, as when loaded
            placed=concat_ids(self._cluster.placed, [pod for node in added for pod in node.copied_pods]),
            pending=concat_ids(self._cluster.pending, daemon_pods),
        )
        simulator = Simulator(scaled_up, self._config, self._seed)
        with contextlib.closing(simulator):
            daemons = simulator.schedule(daemon_pods)
            backlog = simulator.schedule(self._cluster.pending)
            return ScaleUpResult(simulator, added, daemons, backlog)

    def _pack_nodes(self, count: int) -> None:
        """Pack new nodes, with their pods, until there are `count`."""
        packer = self._cluster.packer
        zones = {}
        for position in range(len(self._nodes), count):
            zones["", next(self._free_names)] = self._type.zones[position % len(self._type.zones)]
        nodes = {key: self._make_node(key[1], zone) for key, zone in zones.items()}
        try:
            rows = dict(zip(sorted(nodes), packer.nodes(nodes), strict=True))
        except ObjectError as error:
            raise InputError(f"node type {self._type.name}: {error.problem}") from None
        for key, node in nodes.items():
            try:
                daemon_pods = packer.pods(self._controllers.daemon_pods({key: node}))
            except FieldError as error:
                raise InputError(f"node type {self._type.name}: one of its DaemonSets: {error}") from None
            copied_pods = self._copy_pods_to(key[1], node)
            self._nodes.append(NewNode(key[1], zones[key], rows[key], daemon_pods, copied_pods))

    def _make_node(self, name: str, zone: str | None) -> Node:
        """Make a node, and put its CSINode and its manifest in the store."""
        node = self._type.new_node(name, zone)
        if self._type.csi_node:
            self._store[CSINode]["", name] = self._type.csi_node
        manifest = msgspec.to_builtins(node)
        manifest["metadata"] = (self._type.manifest or {}).get("metadata", {}) | manifest["metadata"]
        self._store.manifests.of("Node")["", name] = msgspec.json.encode(manifest)
        return node

    def _find_pods_to_copy(self) -> dict[Key, int]:
        """Return one running pod of each DaemonSet that the input lacks, by the DaemonSet's key.

        A type that is modelled on a node takes only that node's pods, and its mirror pods too.
        """
        catalog = self._catalog
        infos = catalog.eviction_infos.values
        info_of_pod = np.array(catalog.pod_eviction_infos, np.int32)
        kinds = ("DaemonSet", "Node") if self._type.in_cluster else ("DaemonSet",)
        has_kind = np.array([info.kind in kinds for info in infos], bool)
        pods = self._cluster.placed
        pods = pods[has_kind[info_of_pod[pods]]]
        pods = pods[~catalog.pods.array["terminating"][pods]]
        if self._type.in_cluster:
            pods = pods[catalog.pods.array["node"][pods] == catalog.tags.node(self._type.name)]
        found = {}
        for pod in pods.tolist():
            info = infos[info_of_pod[pod]]
            daemon_set = info.controller if info.kind == "DaemonSet" else None
            key = catalog.pod_namespaces[pod], daemon_set or catalog.pod_names[pod]
            if not daemon_set or key not in self._store[DaemonSet]:
                found[key] = pod
        return found

    def _copy_pods_to(self, name: str, node: Node) -> list[int]:
        """Bind a copy of each pod that would run on a new node to that node, and return the copies."""
        catalog = self._catalog
        hosts = DaemonHosts({("", name): node})
        copies = []
        for (_, owner), pod in self._pods_to_copy.items():
            if self._type.in_cluster or hosts.eligible(self._inferred_template(pod), served=set()):
                fields = {"node": catalog.tags.node(name), "volumes": NONE, "gang": NONE, "started": LARGEST}
                copies.append(catalog.copy_pod(pod, f"{owner}-{name}", **fields))
        return copies

    def _inferred_template(self, pod: int) -> PodSpec:
        """Return what a DaemonSet's pod still shows of its template: the node selector and the tolerations.

        The controller has replaced the template's node affinity with the name of the pod's node.
        """
        rules = self._catalog.shape_rules[self._catalog.pods.array["shape"][pod]]
        return PodSpec(
            node_selector=msgspec.Raw(msgspec.json.encode(rules.node_selector)),
            tolerations=msgspec.Raw(msgspec.json.encode(rules.tolerations)),
        )
