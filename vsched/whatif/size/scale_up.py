"""Simulates a scale-up: a cluster with new nodes of one type, and the pods that come with each of them."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from vsched.cluster.admitting import admit
from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.dump import manifest_of
from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.controlplane.daemonset import served_nodes
from vsched.controlplane.ownership import PodSet
from vsched.controlplane.workloads import Controllers
from vsched.engine.batch import Decisions, Status
from vsched.errors import InputError
from vsched.objects.fields import FieldError
from vsched.objects.meta import ObjectMeta
from vsched.objects.node import Node
from vsched.objects.store import Key, ObjectError
from vsched.whatif.executors import side_by_side
from vsched.whatif.simulator import Simulator, concat_ids
from vsched.whatif.size.copied_pods import CopiedPods
from vsched.whatif.size.devices import device_warnings, slices_for
from vsched.whatif.size.labels import NewLabels
from vsched.whatif.size.node_types import NodeType
from vsched.whatif.size.reasons import reasons_on_new_nodes
from vsched.whatif.size.room import Room, has_bound
from vsched.whatif.size.storage import NewStorage
from vsched_kernels.columns.tables import NONE
from vsched_kernels.gc_pause import collector_paused

# The number of pods left unschedulable, and of running pods preempted. Less is better.
Shortfall = tuple[int, int]
Counts = tuple[int, ...]  # new nodes, by zone


class NewNode(NamedTuple):
    """A node that a scale-up can add, packed with its pods."""

    name: str
    zone: str | None
    row: int  # of `Tables.nodes`
    daemon_pods: list[int]  # made from the input's DaemonSets, and still to be scheduled
    copied_pods: list[int]  # copies of DaemonSet and mirror pods that have no template, bound to the node
    claiming_pods: list[int]  # such copies that need devices, and so are still to be scheduled

    @property
    def pending_pods(self) -> list[int]:
        """The new node's pods that are still to be scheduled."""
        return self.daemon_pods + self.claiming_pods


class ScaleUpResult(NamedTuple):
    """What came of scheduling with some new nodes."""

    simulator: Simulator  # in the state that follows
    nodes: list[NewNode]
    daemons: Decisions  # for the nodes' `pending_pods`
    backlog: Decisions  # for the cluster's own pending pods

    @property
    def shortfall(self) -> Shortfall:
        """How far the new nodes are from placing the whole backlog with no victim."""
        return int((self.backlog.status == Status.Unschedulable).sum()), len(self.backlog.evictions)


class Trial(NamedTuple):
    """What a search needs to know of a `ScaleUpResult`."""

    shortfall: Shortfall
    used: Counts  # the new nodes that got a pod of the backlog
    has_spares: bool  # every zone has empty new nodes, which the pods that are left could not use


class ScaleUp:
    """Tries a cluster's backlog with different numbers of new nodes of one type."""

    @collector_paused()
    def __init__(
        self, cluster: Cluster, node_type: NodeType, config: Config | None, seed: int | None
    ) -> None:
        """Prepare to add nodes. This adds to the cluster, which must be a private copy."""
        self._cluster = cluster
        self._catalog = cluster.catalog
        self._store = cluster.packer.store
        self._type = node_type
        self._config = config or default_config()
        self._seed = seed
        taken = zip(self._catalog.pod_namespaces, self._catalog.pod_names, strict=True)
        self._controllers = Controllers(self._store, taken)
        name_tags = self._catalog.nodes.array["name"][cluster.nodes].tolist()
        self._node_names = list(map(self._catalog.tags.texts.__getitem__, name_tags))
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
        self._objects: dict[str, Node] = {}  # the same, by name
        # The pods of the backlog that get an attempt, once that is known and if there is a bound on them.
        self._attempted = concat_ids()
        self._allocates_devices = False  # whether those must get their devices
        self._room: Room | None = None

    def simulate(self, counts: Counts) -> ScaleUpResult:
        """Schedule the backlog with `counts[i]` new nodes in zone i, after their DaemonSet pods."""
        return self._schedule(self._nodes_for(counts), explained=True)

    def trials(self, tried: list[Counts]) -> list[Trial]:
        """Schedule as `simulate` does with each of some counts, on a thread for each, without messages."""
        # Packing changes the catalog, so it comes first.
        runs = [partial(self._trial, counts, self._nodes_for(counts)) for counts in tried]
        return side_by_side(runs)

    def least_shortfall(self, total: int) -> Shortfall:
        """Return a lower bound on the shortfall with so many new nodes, once `trials` has tried none."""
        if not total or not len(self._attempted):
            return 0, 0
        if self._room is None:
            self._pack_nodes(len(self._type.zones))
            self._room = Room(self._cluster, self._attempted, self._nodes[0].row, self._allocates_devices)
        return self._room.fewest_unplaced(total), 0

    def _trial(self, counts: Counts, added: list[NewNode]) -> Trial:
        """Schedule with the new nodes that `_nodes_for` gives for some counts."""
        result = self._schedule(added, explained=False)
        engine, backlog = result.simulator.engine, result.backlog
        if not added and has_bound(result.simulator):
            self._attempted = backlog.pods[np.isin(backlog.status, (Status.Scheduled, Status.Unschedulable))]
            self._allocates_devices = engine.allocates_devices()
        slots = engine.slots(self._catalog.nodes.array["name"][[node.row for node in added]])
        by_zone = Counter(node.zone for node in compress(added, np.isin(slots, backlog.node)))
        used = tuple(by_zone[zone] for zone in self._type.zones)
        # A gang leaves nodes empty if they are too few for it. The user's plugins may do so for any reason.
        gangs = self._catalog.pods.array["gang"][backlog.pods]
        largest_gang = np.bincount(gangs[gangs != NONE]).max(initial=1)
        has_spares = not self._config.extended and bool(min(np.subtract(counts, used)) >= largest_gang)
        return Trial(result.shortfall, used, has_spares)

    def _nodes_for(self, counts: Counts) -> list[NewNode]:
        """Return the first `counts[i]` new nodes of each zone i, packed and admitted."""
        zone_count = len(counts)
        self._pack_nodes(max(counts) * zone_count)
        positions = (range(zone, count * zone_count, zone_count) for zone, count in enumerate(counts))
        added = list(map(self._nodes.__getitem__, sorted(chain.from_iterable(positions))))
        if added != self._nodes[: len(added)] and self._any_rejected(added):
            return self._readmitted(added)
        return added

    def _schedule(self, added: list[NewNode], explained: bool) -> ScaleUpResult:
        """Schedule the DaemonSet pods of some new nodes, and then the backlog, on an engine of their own."""
        rows = concat_ids(self._cluster.nodes, [node.row for node in added])
        names = self._node_names + [node.name for node in added]
        daemon_pods = concat_ids([pod for node in added for pod in node.pending_pods])
        scaled_up = replace(
            self._cluster,
            nodes=rows[sorted(range(len(rows)), key=names.__getitem__)],  # in order of name, as when loaded
            placed=concat_ids(self._cluster.placed, [pod for node in added for pod in node.copied_pods]),
            pending=concat_ids(self._cluster.pending, daemon_pods),
        )
        simulator = Simulator(scaled_up, self._config, self._seed)
        with contextlib.closing(simulator):
            daemons = simulator.schedule(daemon_pods, explained)
            backlog = simulator.schedule_pending(self._cluster.pending, explained)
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
        daemon_pods = concat_ids(*(node.pending_pods for node in spares))
        with contextlib.closing(result.simulator) as simulator:
            simulator.engine.set_nodes(concat_ids([node.row for node in spares]))
            simulator.engine.add_pods(concat_ids(*(node.copied_pods for node in spares), daemon_pods))
            simulator.schedule(daemon_pods)
            zones = {node.name: node.zone for node in spares}
            return reasons_on_new_nodes(simulator, result.backlog, zones)

    def warnings(self, result: ScaleUpResult) -> list[str]:
        """Say what was guessed or is missing about the new nodes, and may bear on a result."""
        new_slots = result.simulator.engine.slots_named(node.name for node in result.nodes)
        needs_devices = (self._catalog.pods.array["claims"][self._cluster.pending] != NONE).any()
        return [
            *self._refusals(result.daemons),
            *self._labels.warnings(),
            *self._labels.gang_warnings(self._gang_keys()),
            *self._copied_pods.warnings(),
            *self._storage.warnings(),
            *self._storage.overcommitted(result.backlog, new_slots),
            *(device_warnings(self._type.slices, self._type.in_cluster) if needs_devices else ()),
        ]

    def _gang_keys(self) -> list[str]:
        """Return the topology keys of which the pods of some pending gang must share a domain."""
        catalog = self._catalog
        rows = catalog.pods.array[self._cluster.pending]
        rows = rows[rows["gang"] != NONE]
        pod_sets = catalog.pod_sets.array[np.unique(rows["pod_set"])]
        topologies = catalog.ids.array[np.unique(pod_sets["topologies"][pod_sets["required"]]) >> 32]
        keys = {catalog.tags.texts[tag] for tag in catalog.topologies.array["key"][topologies].tolist()}
        for shape in np.unique(rows["shape"]).tolist():
            affinity = catalog.shape_rules[shape].affinity.pod_affinity
            keys.update(term.topology_key for term in (affinity and affinity.required) or ())
        return sorted(keys)

    def _refusals(self, daemons: Decisions) -> Iterator[str]:
        """Say so if admission refuses DaemonSet pods, with its message for the first."""
        rejected = daemons.pods[daemons.status == Status.Rejected]
        if len(rejected):
            shape = self._catalog.shapes.array[self._catalog.pods.array["shape"][rejected[0]]]
            reason = self._catalog.texts.values[shape["rejected"]]
            yield f"admission refuses {len(rejected):,} of its DaemonSet pods, so they take no room: {reason}"

    @collector_paused()
    def _pack_nodes(self, count: int) -> None:
        """Pack new nodes, with their pods, until there are `count`."""
        if count <= len(self._nodes):
            return
        packer = self._cluster.packer
        zones = {}
        for position in range(len(self._nodes), count):
            zones["", next(self._free_names)] = self._type.zones[position % len(self._type.zones)]
        nodes = {key: self._make_node(key[1], zone) for key, zone in zones.items()}
        packer.devices.add_slices(slices_for((name for _, name in nodes), self._type.slices))
        try:
            rows = dict(zip(sorted(nodes), packer.nodes(nodes), strict=True))
        except ObjectError as error:
            raise InputError(f"node type {self._type.name}: {error.problem}") from None
        daemon_pods, copied_pods = self._pack_daemon_pods(nodes), self._copied_pods.copy_to(nodes)
        claiming_pods = self._copied_pods.claiming(nodes)
        new = [
            NewNode(key[1], zone, rows[key], daemon_pods[key[1]], copied_pods[key[1]], claiming_pods[key[1]])
            for key, zone in zones.items()
        ]
        self._nodes += new
        self._admit(new)

    def _pack_daemon_pods(self, nodes: dict[Key, Node]) -> dict[str, list[int]]:
        """Make and pack the pods that the DaemonSets give some new nodes, and return them by node."""
        try:
            pods = self._controllers.daemon_pods(nodes)
            rows = self._cluster.packer.pods(pods)
        except FieldError as error:
            raise InputError(f"node type {self._type.name}: one of its DaemonSets: {error}") from None
        by_node: dict[str, list[int]] = {name: [] for _, name in nodes}
        for ((namespace, name), pod), row in zip(pods.items(), rows, strict=True):
            (node,) = served_nodes([PodSet(namespace, pod, (name,), (pod.spec.node_name or "",))])
            by_node[node].append(row)
        return by_node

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
        if self._config.extended:  # only plugins and extenders read it
            self._store.manifests.of("Node")["", name] = msgspec.json.encode(self._manifest(node))
        self._objects[name] = node
        return node

    def manifest_of(self, node: NewNode) -> dict[str, Any]:
        """Return a new node as a dump would have it."""
        return self._manifest(self._objects[node.name])

    def _manifest(self, node: Node) -> dict[str, Any]:
        manifest = manifest_of(node)
        manifest["metadata"] = (self._type.manifest or {}).get("metadata", {}) | manifest["metadata"]
        return manifest
