"""The types of node that `size` may add, and how a new node of a type is made."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from vsched.controlplane.node_lifecycle import with_current_labels
from vsched.errors import InputError
from vsched.objects.meta import ObjectMeta
from vsched.objects.node import BETA_ZONE, HOSTNAME, REGION, ZONE, Node, NodeSpec, NodeStatus
from vsched.objects.storage import CSINode
from vsched.objects.store import Key, Store
from vsched.whatif.pickling import picklable
from vsched.whatif.selection import select_nodes
from vsched.whatif.zones import zone_of

# Prefixes of the taints that tell of one node's health or removal, which a new node of its type lacks.
_TRANSIENT_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupt",
)


@dataclass(frozen=True)
class NodeType:
    """A template for new nodes. It goes with a task, so it must pickle."""

    name: str
    node: Node
    csi_node: CSINode | None  # its CSI drivers and their limits
    zones: tuple[str | None, ...]  # new nodes take these in turn
    manifest: dict[str, Any] | None  # as it was read, for plugins and extenders
    in_cluster: bool  # it is modelled on the cluster's node of this name

    def free_names(self, store: Store) -> Iterator[str]:
        """Yield names for new nodes that none of the store's nodes has."""
        names = (f"{self.name}-new-{number:04d}" for number in itertools.count(1))
        return (name for name in names if ("", name) not in store[Node])

    def new_node(self, name: str, zone: str | None) -> Node:
        """Make a node of this type, with its own hostname and zone.

        CSI drivers repeat the hostname and the zone under label keys of their own, so those change too.
        """
        labels = dict(self.node.metadata.labels or {})
        old_zone = zone_of(self.node)
        old_hostnames = {labels.get(HOSTNAME)}
        if self.in_cluster:
            old_hostnames.add(self.name)
        for key, value in labels.items():
            if value in old_hostnames and key.endswith(("hostname", "node", "nodename")):
                labels[key] = name
            elif zone and value == old_zone and "zone" in key:
                labels[key] = zone
        labels[HOSTNAME] = name
        if zone and (old_zone is None or BETA_ZONE not in labels):
            labels[ZONE] = zone
        return replace(self.node, metadata=ObjectMeta(name, labels=labels))


def node_types(store: Store, given: Store, like: list[str], zones: list[str]) -> list[NodeType]:
    """Return a type for each Node manifest of `given`, and for each node of the cluster named in `like`.

    Unless `zones` are given, a manifest that names its zone stays there, and any other type uses all zones
    of its region.
    """
    select_nodes(store, like)  # for its error about unknown names
    types = [_from_manifest(store, given, key, zones) for key in given[Node]]
    types += [_from_cluster(store, name, zones) for name in like]
    if not types:
        raise InputError("there is no type of node: give a Node manifest, or a node to be like")
    for name in like:
        if ("", name) in given[Node]:
            raise InputError(f"two types of node are named {name}")
    return types


def _from_manifest(store: Store, given: Store, key: Key, zones: list[str]) -> NodeType:
    """Make a type of a Node manifest, which must say what the node holds."""
    node = with_current_labels(given[Node][key])
    if not node.status or not (node.status.allocatable or node.status.capacity):
        raise InputError(f"{given.locate(Node, key)}: status.allocatable: missing, so it holds no pod")
    if not zones and (zone := zone_of(node)):
        zones = [zone]
    return NodeType(
        name=key[1],
        node=picklable(node),
        csi_node=picklable(given[CSINode].get(key)),
        zones=tuple(zones) or _zones_in_region(store, node),
        manifest=given.manifests.get("Node", key),
        in_cluster=False,
    )


def _from_cluster(store: Store, name: str, zones: list[str]) -> NodeType:
    """Make a type of one of the cluster's nodes."""
    node = store[Node]["", name]
    return NodeType(
        name=name,
        node=picklable(_without_state(node)),
        csi_node=picklable(store.get(CSINode, name)),
        zones=tuple(zones) or _zones_in_region(store, node),
        manifest=store.manifests.get("Node", ("", name)),
        in_cluster=True,
    )


def _zones_in_region(store: Store, node: Node) -> tuple[str | None, ...]:
    """Return a node's zone, then the other zones of its region in order of name, or (None,) if there is none.

    A node without a region gets all of the cluster's zones.
    """
    region = _region_of(node)
    neighbours = [each for each in store[Node].values() if region is None or _region_of(each) == region]
    zones = [zone_of(node), *sorted(filter(None, map(zone_of, neighbours)))]
    return tuple(dict.fromkeys(filter(None, zones))) or (None,)


def _region_of(node: Node) -> str | None:
    return (node.metadata.labels or {}).get(REGION)


def _without_state(node: Node) -> Node:
    """Return the node without its cordon, transient taints, conditions and images."""
    spec = node.spec or NodeSpec()
    status = node.status or NodeStatus()
    taints = tuple(taint for taint in spec.taints or () if not taint.key.startswith(_TRANSIENT_TAINTS))
    return replace(node, spec=NodeSpec(taints=taints), status=NodeStatus(status.allocatable, status.capacity))
