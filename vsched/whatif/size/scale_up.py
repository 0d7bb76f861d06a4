"""Simulates a scale-up: a cluster with new nodes of one type, and the pods that come with each of them."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import polars as pl

from vsched.cluster.admitting import admit
from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.controlplane.workloads import Controllers
from vsched.engine.batch import Decisions, Status
from vsched.errors import InputError
from vsched.objects.fields import FieldError
from vsched.objects.meta import ObjectMeta
from vsched.objects.node import Node
from vsched.objects.store import ObjectError
from vsched.whatif.simulator import Simulator, concat_ids
from vsched.whatif.size.copied_pods import CopiedPods
from vsched.whatif.size.labels import NewLabels
from vsched.whatif.size.node_types import NodeType
from vsched.whatif.size.reasons import reasons_on_new_nodes
from vsched.whatif.size.storage import NewStorage
from vsched_kernels.columns.tables import NONE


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
        self._quotas_before = cluster.packer.admission.quotas  # without any new node's pods
        cluster.packer.admission.quotas = self._quotas_before.fork()
        self._labels = NewLabels(cluster, node_type)
        self._storage = NewStorage(cluster, node_type, self._labels)
        try:
            self._copied_pods = CopiedPods(cluster, node_type)
        except ObjectError as error:
            raise InputError(f"node type {node_type.name}: one of its static pods: {error.problem}") from None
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
        if added != self._nodes[: len(added)] and self._any_rejected(added):
            added = self._readmitted(added)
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
            backlog = simulator.schedule_pending(self._cluster.pending)
            return ScaleUpResult(simulator, added, daemons, backlog)

    def try_spare_nodes(self, result: ScaleUpResult) -> tuple[pl.Series, int]:
        """Add one more node in each zone to a result's engine, and return `reasons_on_new_nodes`."""
        zone_count = len(self._type.zones)
        used = {node.name for node in result.nodes}
        most_in_a_zone = max(Counter(node.zone for node in result.nodes).values(), default=0)
        self._pack_nodes((most_in_a_zone + 1) * zone_count)
        spares = [
            next(node for node in self._nodes[zone::zone_count] if node.name not in used)
            for zone in range(zone_count)
        ]
        daemon_pods = concat_ids(*(node.daemon_pods for node in spares))
        with contextlib.closing(result.simulator) as simulator:
            simulator.engine.set_nodes(concat_ids([node.row for node in spares]))
            simulator.engine.add_pods(concat_ids(*(node.copied_pods for node in spares), daemon_pods))
            simulator.schedule(daemon_pods)
            zones = {node.name: node.zone for node in spares}
            return reasons_on_new_nodes(simulator, result.backlog, zones)

    def warnings(self, result: ScaleUpResult) -> list[str]:
        """Say what was guessed or is missing about the new nodes, and may bear on a result."""
        new_slots = result.simulator.engine.slots_named(node.name for node in result.nodes)
        return [
            *self._refusals(result.daemons),
            *self._labels.warnings(),
            *self._copied_pods.warnings(),
            *self._storage.warnings(),
            *self._storage.overcommitted(result.backlog, new_slots),
        ]

    def _refusals(self, daemons: Decisions) -> Iterator[str]:
        """Say so if admission refuses DaemonSet pods, with its message for the first."""
        rejected = daemons.pods[daemons.status == Status.Rejected]
        if len(rejected):
            shape = self._catalog.shapes.array[self._catalog.pods.array["shape"][rejected[0]]]
            reason = self._catalog.texts.values[shape["rejected"]]
            yield f"admission refuses {len(rejected):,} of its DaemonSet pods, so they take no room: {reason}"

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
        first_new = len(self._nodes)
        for key, node in nodes.items():
            try:
                daemon_pods = packer.pods(self._controllers.daemon_pods({key: node}))
            except FieldError as error:
                raise InputError(f"node type {self._type.name}: one of its DaemonSets: {error}") from None
            copied_pods = self._copied_pods.copy_to(key[1], node)
            self._nodes.append(NewNode(key[1], zones[key], rows[key], daemon_pods, copied_pods))
        self._admit(self._nodes[first_new:])

    def _admit(self, nodes: list[NewNode]) -> None:
        """Pass some nodes' DaemonSet pods through admission, node after node."""
        pods = [pod for node in nodes for pod in node.daemon_pods]
        if pods:
            by_daemon_set = sorted(pods, key=self._catalog.pod_eviction_infos.__getitem__)
            admit(self._cluster.packer, concat_ids(pods), concat_ids(by_daemon_set))

    def _any_rejected(self, nodes: list[NewNode]) -> bool:
        shapes = self._catalog.pods.array["shape"][[pod for node in nodes for pod in node.daemon_pods]]
        return bool((self._catalog.shapes.array["rejected"][shapes] != NONE).any())

    def _readmitted(self, nodes: list[NewNode]) -> list[NewNode]:
        """Return nodes with their DaemonSet pods made anew, since nodes that are left out use no quota."""
        catalog, packer = self._catalog, self._cluster.packer

        def remade(node: NewNode) -> NewNode:
            keys = ((catalog.pod_namespaces[pod], catalog.pod_names[pod]) for pod in node.daemon_pods)
            objects = map(catalog.pod_objects.__getitem__, node.daemon_pods)
            return node._replace(daemon_pods=packer.pods(dict(zip(keys, objects, strict=True))))

        nodes = list(map(remade, nodes))
        of_all_nodes, packer.admission.quotas = packer.admission.quotas, self._quotas_before.fork()
        self._admit(nodes)
        packer.admission.quotas = of_all_nodes
        return nodes

    def _make_node(self, name: str, zone: str | None) -> Node:
        """Make a node, and put its manifest and what its CSI drivers report in the store."""
        labels = self._labels.of(name, zone)
        node = msgspec.structs.replace(self._type.node, metadata=ObjectMeta(name, labels=labels))
        self._storage.add(name, labels)
        manifest = msgspec.to_builtins(node)
        manifest["metadata"] = (self._type.manifest or {}).get("metadata", {}) | manifest["metadata"]
        self._store.manifests.of("Node")["", name] = msgspec.json.encode(manifest)
        return node
