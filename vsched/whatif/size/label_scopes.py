"""Works out whether a label belongs to one node, to a zone or to a type of node.

Kubernetes does not record that, so it is read from the label's key, from its values on the cluster's nodes,
and from what uses it. A scope that rests on the last two alone is marked as inferred.
"""

import re
from enum import Enum
from functools import cached_property
from itertools import compress, repeat
from typing import NamedTuple

import numpy as np

from vsched.cluster.cluster import Cluster
from vsched.objects.base import column
from vsched.objects.node import BETA_ZONE, HOSTNAME, ZONE, Node
from vsched.objects.storage import CSINode, CSIStorageCapacity, PersistentVolume, StorageClass
from vsched.whatif.size.node_types import NodeType
from vsched.whatif.size.selector_keys import capacity_keys, volume_requirements
from vsched.whatif.zones import zone_of
from vsched_kernels.columns import tables


def _ending_in(words: str) -> re.Pattern[str]:
    """Return a pattern for the keys whose last word is one of these, as `zone` is of `aws/zone-id`."""
    return re.compile(rf"({'|'.join(words.split())})([-_.]?(id|name|number))?$", re.IGNORECASE)


_NODE_KEY = _ending_in(r"host node instance machine server worker provider serial uuid \bvm \bip")
_PLACE_KEY = _ending_in(
    r"zone \baz region location datacenter \bdc \bsite availability-domain subnet vlan rack \brow room"
)
_TYPE_KEY = _ending_in(
    r"type pool group \bset role class family generation model product size count memory cores cpu gpu "
    r"accelerator \barch \bos image version hash major minor team tenant tier dedicated workload"
)
_FLAGS = frozenset(("", "true", "false", "yes", "no", "enabled", "disabled"))
_DIGIT = re.compile(r"\d")


class Scope(Enum):
    """What a label's value goes with."""

    NODE = "node"  # each node has its own
    ZONE = "zone"  # it names the node's zone, or a place within or around that
    TYPE = "type"  # all nodes of a type have the same


class Verdict(NamedTuple):
    """A label's scope, and whether neither its key nor the nodes' names show it."""

    scope: Scope
    inferred: bool = False


class Holders(NamedTuple):
    """The nodes that have a label, as columns."""

    names: list[str]
    labels: list[dict[str, str]]
    zones: list[str | None]
    values: list[str]


class LabelScopes:
    """Finds the scopes of labels, for one type of node in one cluster."""

    def __init__(self, cluster: Cluster, node_type: NodeType) -> None:
        self._catalog = cluster.catalog
        self._store = cluster.packer.store
        self._type = node_type
        nodes = self._store[Node]
        self._names = [name for _, name in nodes]
        self.node_labels = [each or {} for each in column(column(nodes.values(), "metadata"), "labels")]
        beta_zones = map(dict.get, self.node_labels, repeat(BETA_ZONE))
        self._zones = list(map(dict.get, self.node_labels, repeat(ZONE), beta_zones))

    def holders(self, key: str) -> Holders:
        """Return the cluster's nodes that have a label."""
        has_key = list(map(dict.__contains__, self.node_labels, repeat(key)))
        labels = list(compress(self.node_labels, has_key))
        values = list(map(dict.__getitem__, labels, repeat(key)))
        return Holders(
            list(compress(self._names, has_key)), labels, list(compress(self._zones, has_key)), values
        )

    def verdict(self, key: str) -> Verdict:
        """Return the scope of a label that the type or some node has."""
        if key == HOSTNAME:
            return Verdict(Scope.NODE)
        holders = self.holders(key)
        if typed := not holders.names:
            node = self._type.node
            labels = node.metadata.labels or {}
            holders = Holders([self._type.name], [labels], [zone_of(node)], [labels[key]])
        distinct = set(holders.values)
        # Most, since a stale label on one node of many must not decide.
        is_unique = len(distinct) > 0.9 * len(holders.values) and holders.values != holders.zones
        if is_unique and self._holds_names(key, holders, typed):
            return Verdict(Scope.NODE)
        if _PLACE_KEY.search(key):
            return Verdict(Scope.ZONE)
        if _TYPE_KEY.search(key) or distinct <= _FLAGS:
            return Verdict(Scope.TYPE)
        if is_unique and _NODE_KEY.search(key) and (key.lower().endswith("id") or _are_numbered(holders)):
            return Verdict(Scope.NODE)
        if is_unique and self._tells_nodes_apart(key):
            return Verdict(Scope.NODE, inferred=True)
        if _follows_zones(holders):
            return Verdict(Scope.ZONE, inferred=holders.values != holders.zones)
        if is_unique and len(distinct) > 1 and _are_numbered(holders):
            return Verdict(Scope.NODE, inferred=True)
        return Verdict(Scope.TYPE, inferred=is_unique and len(distinct) > 2)

    def _holds_names(self, key: str, holders: Holders, typed: bool) -> bool:
        """Tell whether a label holds each node's name, and not by chance."""
        hostnames = map(dict.get, holders.labels, repeat(HOSTNAME))
        if 2 * sum(map(_is_name, holders.values, holders.names, hostnames)) <= len(holders.values):
            return False
        # A manifest or a lone node is often named after its pool, as with pool=gpu on the node gpu.
        may_be_chance = typed or _TYPE_KEY.search(key) or _PLACE_KEY.search(key)
        return bool(
            not may_be_chance
            or _NODE_KEY.search(key)
            or (len(holders.names) > 1 and _are_numbered(holders))
            or self._tells_nodes_apart(key)
        )

    def _tells_nodes_apart(self, key: str) -> bool:
        """Tell whether pods or volumes use a label as a topology key."""
        return key in self.topology_keys or key in self._storage_keys

    @cached_property
    def topology_keys(self) -> set[str]:
        """The topology keys of the pods' affinity terms and spread constraints."""
        keys = self._catalog.topologies.array["key"]
        return {self._catalog.tags.texts[tag] for tag in keys[keys != tables.NONE].tolist()}

    @cached_property
    def keys_in_use(self) -> set[str]:
        """The keys that any rule of a pod, a volume or a storage class reads."""
        catalog = self._catalog
        ops = catalog.ops.array
        tags = np.unique(ops["tag"][np.isin(ops["code"], (tables.TAG, tables.GREATER, tables.LESS))])
        keys = catalog.tag_rows.array["key"][tags]
        keys = np.unique(np.where(keys == tables.NONE, tags, keys))
        return {catalog.tags.texts[tag] for tag in keys.tolist()} | self.topology_keys

    @cached_property
    def _storage_keys(self) -> set[str]:
        """The keys by which volumes and CSI drivers may tell nodes apart."""
        store = self._store
        keys = {
            each.key for volume in store[PersistentVolume].values() for each in volume_requirements(volume)
        }
        keys.update(*map(capacity_keys, (*store[CSIStorageCapacity].values(), *self._type.capacities)))
        for csi_node in filter(None, (*store[CSINode].values(), self._type.csi_node)):
            keys.update(*(driver.topology_keys or () for driver in csi_node.spec.drivers or ()))
        # A class lists the places that new nodes join too.
        return keys - {
            requirement.key
            for storage_class in store[StorageClass].values()
            for term in storage_class.allowed_topologies or ()
            for requirement in term.match_label_expressions or ()
        }


def _is_name(value: str, name: str, hostname: str | None) -> bool:
    """Tell whether a label's value is a node's name or hostname, with or without its domain."""
    return value in (name, hostname, name.partition(".")[0]) or value.startswith(f"{name}.")


def _are_numbered(holders: Holders) -> bool:
    return all(map(_DIGIT.search, holders.values))


def _follows_zones(holders: Holders) -> bool:
    """Tell whether a label repeats the zone, or has values of which each is found in one zone only."""
    pairs = set(zip(holders.values, holders.zones, strict=True))
    if len(pairs) > len(set(holders.values)):
        return False
    if all(value == zone and not value.isdigit() for value, zone in pairs):
        return True
    zones = set(holders.zones) - {None}
    if len(zones) < 2:
        return False
    if len(pairs) == len(holders.values):
        # No two nodes share a value. Words such as ssd and hdd then say nothing, and ids may be the nodes'.
        return len(pairs) == len(zones) and _are_numbered(holders)
    return True
