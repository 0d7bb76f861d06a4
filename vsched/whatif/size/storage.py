"""Gives new nodes what their CSI drivers would report: limits on attached volumes, and storage capacity."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from vsched.cluster.cluster import Cluster
from vsched.cluster.volumes import binding
from vsched.columns.arrays import Ints, expand
from vsched.columns.matching import LabelMatcher
from vsched.engine.batch import Decisions
from vsched.errors import InputError
from vsched.objects.fields import FieldError, amount
from vsched.objects.node import HOSTNAME, INSTANCE_TYPE, Node
from vsched.objects.quantity import format_amount, units
from vsched.objects.selectors import LabelSelector
from vsched.objects.storage import (
    CSINode,
    CSINodeSpec,
    CSIStorageCapacity,
    NodeDriver,
    PersistentVolume,
    StorageClass,
)
from vsched.whatif.size.labels import NewLabels
from vsched.whatif.size.node_types import NodeType
from vsched.whatif.size.selector_keys import capacity_keys, volume_requirements
from vsched_kernels.columns.tables import NONE


class NewStorage:
    """The CSINode and the CSIStorageCapacity objects of one type's new nodes."""

    def __init__(self, cluster: Cluster, node_type: NodeType, labels: NewLabels) -> None:
        """Work out what each node gets, and add the type's capacities that nodes share to the cluster."""
        self._cluster = cluster
        self._catalog = cluster.catalog
        self._store = cluster.packer.store
        self._type = node_type
        self._labels = labels
        self._warnings: list[str] = []
        self._unlimited: list[str] = []  # the drivers whose limits nothing in the input shows
        self._claims, attachments = self._backlog_volumes()
        drivers = np.unique(self._catalog.attachments.array["driver"][attachments])
        self._csi_node = self._with_limits([self._catalog.drivers.values[each] for each in drivers.tolist()])

        for number, capacity in enumerate(node_type.capacities):
            if not self._is_per_node(capacity):
                self._add_capacity(f"{node_type.name}-{number}", capacity)
        classes = np.unique(self._catalog.claims.array["capacity_class"][self._claims])
        self._classes = [self._catalog.capacity_classes.values[each] for each in classes[classes != NONE]]
        found = map(self._capacity_of_a_node, self._classes)
        self._capacities = [capacity for capacity in found if capacity]

    def add(self, name: str, labels: dict[str, str]) -> None:
        """Put a new node's objects in the store. Call this before the node is packed."""
        if self._csi_node:
            self._store[CSINode]["", name] = self._csi_node
        for number, capacity in enumerate(self._capacities):
            topology = LabelSelector({HOSTNAME: labels[HOSTNAME]})
            self._add_capacity(f"{name}-{number}", replace(capacity, node_topology=topology))

    def warnings(self) -> Iterator[str]:
        """Say what was guessed or is missing, of what the backlog's volumes need."""
        yield from self._warnings
        per_node = {capacity.storage_class_name for capacity in self._capacities}
        for name in self._classes:
            if name not in per_node and (zones := self._zones_without_capacity(name)):
                where = f" in zone {', '.join(filter(None, zones))}" if any(zones) else ""
                yield (
                    f"no CSIStorageCapacity of class {name} covers new nodes{where}, so they get no "
                    "volume of it; put one in the --node-type file"
                )
        for name in self._local_classes():
            yield f"class {name} has no provisioner, and new nodes are given no local volumes of it"

    def overcommitted(self, decisions: Decisions, new_slots: Ints) -> Iterator[str]:
        """Say where a schedule gives new nodes more volumes than they may be able to hold."""
        if len(new_slots):
            for name in self._unlimited:
                yield f"no CSINode gives its attach limit for {name}, so it has none"
        positions, claims, volumes = decisions.claims
        rows, nodes = self._catalog.claims.array[claims], decisions.node[positions]
        to_provision = np.isin(nodes, new_slots) & (volumes == NONE)
        for capacity in self._capacities:
            name = capacity.storage_class_name or ""
            chosen = to_provision & (rows["capacity_class"] == self._catalog.capacity_classes(name))
            _, first = np.unique(claims[chosen], return_index=True)
            asked = int(np.bincount(nodes[chosen][first], rows["size"][chosen][first]).max(initial=0))
            if capacity.capacity is not None and asked > (has := _bytes(capacity.capacity)):
                yield (
                    f"the pods on a new node claim {format_amount('memory', asked)} of class {name}, and "
                    f"it has {format_amount('memory', has)}; the scheduler checks each claim alone, so more "
                    "nodes may be needed"
                )

    def _backlog_volumes(self) -> tuple[Ints, Ints]:
        """Return the rows of the pending pods' claims, and those of all that they would attach."""
        catalog = self._catalog
        volumes = np.unique(catalog.pods.array["volumes"][self._cluster.pending])
        _, rows = expand(catalog.pod_volumes.array["mounts"][volumes[volumes != NONE]])
        mounts = catalog.mounts.array[rows]
        claims = mounts["claim"][mounts["claim"] != NONE]
        attachments = np.concatenate([mounts["attachment"], catalog.claims.array["attachment"][claims]])
        return claims, attachments[attachments != NONE]

    def _with_limits(self, needed: list[str]) -> CSINode | None:
        """Return the type's CSINode, with each needed driver that it lacks as the cluster's nodes have it."""
        csi_node = self._type.csi_node
        drivers = csi_node.spec.drivers or () if csi_node else ()
        if csi_node and not self._type.in_cluster:
            return csi_node
        listed = {driver.name for driver in drivers}
        for name in needed:
            if name in listed or name == "kubernetes.io/no-provisioner":
                continue
            limits = self._limits(name)
            if limits:
                count, _, source, driver = min(limits, key=lambda each: each[:2])
                drivers = (*drivers, driver)
                csi_node = replace(csi_node or source, spec=CSINodeSpec(drivers))
                self._warnings.append(
                    f"no CSINode gives its attach limit for {name}, so it is taken to be {count}, as on node "
                    f"{source.metadata.name}"
                )
            elif not self._store[CSINode]:
                self._unlimited.append(name)
        return csi_node

    def _limits(self, driver_name: str) -> list[tuple[int, str, CSINode, NodeDriver]]:
        """Return a driver's limit on each node, or on those of the type's instance type if there are any."""
        limits = [
            (driver.allocatable.count, name, csi_node, driver)
            for (_, name), csi_node in self._store[CSINode].items()
            for driver in csi_node.spec.drivers or ()
            if driver.name == driver_name and driver.allocatable and driver.allocatable.count is not None
        ]
        return [each for each in limits if each[1] in self._same_instance_type] or limits

    @cached_property
    def _same_instance_type(self) -> set[str]:
        """The names of the nodes that have the type's instance type."""
        own = _labels_of(self._type.node).get(INSTANCE_TYPE)
        nodes = self._store[Node].items() if own else ()
        return {name for (_, name), node in nodes if _labels_of(node).get(INSTANCE_TYPE) == own}

    def _is_per_node(self, capacity: CSIStorageCapacity) -> bool:
        """Tell whether a capacity is that of one node. One that was typed without a topology counts too."""
        return not capacity_keys(capacity).isdisjoint(self._labels.own_keys) or capacity.node_topology is None

    def _capacity_of_a_node(self, class_name: str) -> CSIStorageCapacity | None:
        """Return what a new node has of a class whose storage is on each node, or else None."""
        given = [each for each in self._type.capacities if each.storage_class_name == class_name]
        if given:
            return next(filter(self._is_per_node, given), None)
        reported = [
            each
            for each in self._store[CSIStorageCapacity].values()
            if each.storage_class_name == class_name and each.node_topology and self._is_per_node(each)
        ]
        if not reported:
            return None
        if self._type.in_cluster:
            model = LabelMatcher([self._type.node.metadata.labels])
            own = [each for each in reported if model.matching(each.node_topology)]
            return self._when_empty(max(own, key=binding.capacity_limit)) if own else None
        smallest = min(map(self._when_empty, reported), key=binding.capacity_limit)
        size = format_amount("memory", max(0, binding.capacity_limit(smallest)))
        self._warnings.append(
            f"no CSIStorageCapacity gives its storage of class {class_name}, so it is taken to be {size}, "
            "the least that a node has"
        )
        return smallest

    def _when_empty(self, capacity: CSIStorageCapacity) -> CSIStorageCapacity:
        """Return a node's capacity as it was before its volumes were made. Drivers report what is left."""
        selected = (capacity.node_topology or LabelSelector()).match_labels or {}
        used = max(
            (
                self._local_bytes.get((capacity.storage_class_name or "", *label), 0)
                for label in selected.items()
            ),
            default=0,
        )
        if not used:
            return capacity
        left, largest = capacity.capacity, capacity.maximum_volume_size
        # A largest size below what is left is the driver's own bound, which an empty node has too.
        if largest is not None and (left is None or _bytes(largest) >= _bytes(left)):
            largest = str(_bytes(largest) + used)
        total = None if left is None else str(_bytes(left) + used)
        return replace(capacity, capacity=total, maximum_volume_size=largest)

    @cached_property
    def _local_bytes(self) -> dict[tuple[str, str, str], int]:
        """The size of the volumes that are on one node, by their class and the label that names the node."""
        sizes: dict[tuple[str, str, str], int] = {}
        for key, volume in self._store[PersistentVolume].items():
            for each in volume_requirements(volume):
                if each.key in self._labels.own_keys and each.operator == "In" and each.values:
                    place = volume.class_name, each.key, each.values[0]
                    try:
                        sizes[place] = sizes.get(place, 0) + binding.volume_size(volume)
                    except FieldError as error:
                        raise self._store.invalid(PersistentVolume, key, error) from None
        return sizes

    def _zones_without_capacity(self, class_name: str) -> list[str | None]:
        """Return the type's zones in which no capacity of a class covers a new node."""
        zones = self._type.zones
        nodes = LabelMatcher([self._labels.of("", zone) for zone in zones])
        covered = {
            position
            for each in self._store[CSIStorageCapacity].values()
            if each.storage_class_name == class_name and not self._is_per_node(each)
            for position in nodes.matching(each.node_topology)
        }
        return [zone for position, zone in enumerate(zones) if position not in covered]

    def _local_classes(self) -> list[str]:
        """Return the classes of volumes that someone makes on each node, if a pending claim awaits one."""
        if not self._catalog.claims.array["delayed"][self._claims].any():
            return []
        classes = self._store[StorageClass].items()
        static = {name for (_, name), each in classes if each.provisioner == "kubernetes.io/no-provisioner"}
        return sorted(static & {name for name, _, _ in self._local_bytes}) if static else []

    def _add_capacity(self, name: str, capacity: CSIStorageCapacity) -> None:
        # No object that was read has an empty namespace, so this replaces none.
        self._store[CSIStorageCapacity]["", name] = capacity
        self._cluster.packer.volumes.update_capacity(("", name))


def _labels_of(node: Node) -> dict[str, str]:
    return node.metadata.labels or {}


def _bytes(quantity: str | float) -> int:
    try:
        return units(amount(quantity, "capacity"))
    except FieldError as error:
        raise InputError(f"CSIStorageCapacity: {error}") from None
