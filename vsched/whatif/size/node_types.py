"""Kinds of node that could be added, and new nodes of them."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from vsched.controlplane.node_lifecycle import with_current_labels
from vsched.errors import InputError
from vsched.objects.meta import ObjectMeta
from vsched.objects.node import BETA_ZONE, HOSTNAME, REGION, ZONE, Node, NodeSpec, NodeStatus
from vsched.objects.storage import CSINode
from vsched.objects.store import Store
from vsched.whatif.selection import select_nodes
from vsched.whatif.zones import zone_of

# Taints that tell of one node's health or fate, not of its kind.
_PASSING = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupt",
)


@dataclass(frozen=True)
class NodeType:
    name: str
    node: Node
    drivers: CSINode | None
    zones: tuple[str | None, ...]
    manifest: dict[str, Any] | None  # as it was read, for plugins and extenders
    exists: bool  # it is named after a node of the cluster

    def names(self, store: Store) -> Iterator[str]:
        every = (f"{self.name}-new-{number:04d}" for number in itertools.count(1))
        return (name for name in every if ("", name) not in store[Node])

    def make(self, name: str, zone: str | None) -> Node:
        """Drivers repeat the hostname and the zone under keys of their own, which follow suit."""
        labels, old = dict(self.node.metadata.labels or {}), zone_of(self.node)
        hostnames = (self.name, labels.get(HOSTNAME)) if self.exists else (labels.get(HOSTNAME),)
        for key, value in labels.items():
            if value in hostnames and key.endswith(("hostname", "node", "nodename")):
                labels[key] = name
            elif zone and value == old and "zone" in key:
                labels[key] = zone
        labels[HOSTNAME] = name
        if zone and (old is None or BETA_ZONE not in labels):
            labels[ZONE] = zone
        return replace(self.node, metadata=ObjectMeta(name, labels=labels))


def node_types(store: Store, given: Store, like: Iterable[str], zones: list[str]) -> list[NodeType]:
    """A manifest that names its zone stays there. Other types go round the zones of their region."""
    select_nodes(store, like)  # for its error about unknown names
    found = []
    for key, node in given[Node].items():
        node = with_current_labels(node)
        if not node.status or not (node.status.allocatable or node.status.capacity):
            raise InputError(f"{given.locate(Node, key)}: status.allocatable: missing, so it holds no pod")
        own = zones or ([zone] if (zone := zone_of(node)) else _zones_near(store, node))
        found.append(
            NodeType(
                key[1], node, given[CSINode].get(key), tuple(own), given.manifests.get("Node", key), False
            )
        )
    for name in like:
        node, own = store[Node]["", name], zones or _zones_near(store, store[Node]["", name])
        manifest = store.manifests.get("Node", ("", name))
        found.append(NodeType(name, _as_new(node), store.get(CSINode, name), tuple(own), manifest, True))
    if not found:
        raise InputError("there is no type of node: give a Node manifest, or a node to be like")
    if twice := [name for name in like if ("", name) in given[Node]]:
        raise InputError(f"two types of node are named {twice[0]}")
    return found


def _zones_near(store: Store, node: Node) -> list[str | None]:
    """Its own comes first."""
    region = (node.metadata.labels or {}).get(REGION)
    near = (
        each for each in store[Node].values() if region in (None, (each.metadata.labels or {}).get(REGION))
    )
    zones = filter(None, (zone_of(node), *sorted(filter(None, map(zone_of, near)))))
    return list(dict.fromkeys(zones)) or [None]


def _as_new(node: Node) -> Node:
    spec, status = node.spec or NodeSpec(), node.status or NodeStatus()
    taints = tuple(each for each in spec.taints or () if not each.key.startswith(_PASSING))
    return replace(node, spec=NodeSpec(taints=taints), status=NodeStatus(status.allocatable, status.capacity))
