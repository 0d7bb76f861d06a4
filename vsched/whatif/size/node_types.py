"""The types of node that `size` may add."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from vsched.cluster.volumes.binding import capacity_limit
from vsched.columns.extra_cells import node_annotations
from vsched.columns.matching import LabelMatcher
from vsched.controlplane.node_lifecycle import with_current_labels
from vsched.controlplane.zone_health import is_ready
from vsched.errors import InputError
from vsched.objects.devices import ResourceSlice, ResourceSliceSpec
from vsched.objects.fields import FieldError
from vsched.objects.findings import listing, warn
from vsched.objects.kinds import KINDS
from vsched.objects.node import BETA_REGION, REGION, Node, NodeSpec, NodeStatus
from vsched.objects.pod import Pod
from vsched.objects.storage import CSINode, CSIStorageCapacity
from vsched.objects.store import Key, Store
from vsched.whatif.pickling import picklable
from vsched.whatif.selection import select_nodes
from vsched.whatif.size.devices import own_slices
from vsched.whatif.size.taints import is_transient
from vsched.whatif.zones import zone_of


@dataclass(frozen=True)
class NodeType:
    """A template for new nodes. It goes with a task, so it must pickle."""

    name: str
    node: Node  # without what one node has only for a while, such as a cordon
    csi_node: CSINode | None  # its CSI drivers and their limits
    zones: tuple[str | None, ...]  # new nodes take these in turn
    manifest: dict[str, Any] | None  # as it was read, for plugins and extenders
    in_cluster: bool  # it is modelled on the cluster's node of this name
    capacities: tuple[CSIStorageCapacity, ...] = ()  # those that came with its manifest
    static_pods: dict[Key, Pod] = field(default_factory=dict)  # likewise
    slices: tuple[ResourceSliceSpec, ...] = ()  # with the devices that each new node has to itself

    def free_names(self, store: Store) -> Iterator[str]:
        """Yield names for new nodes that none of the store's nodes has."""
        names = (f"{self.name}-new-{number:04d}" for number in itertools.count(1))
        return (name for name in names if ("", name) not in store[Node])


def node_types(
    store: Store, given: Store, like: list[str], zones: list[str], startup_taints: Collection[str] = ()
) -> list[NodeType]:
    """Return a type for each Node manifest of `given`, and for each node of the cluster named in `like`.

    Unless `zones` are given, a manifest that names its zone stays there, and any other type uses all zones
    of its region.
    """
    select_nodes(store, like)  # for its error about unknown names
    for key, capacity in given[CSIStorageCapacity].items():
        try:
            capacity_limit(capacity)
        except FieldError as error:
            raise given.invalid(CSIStorageCapacity, key, error) from None
    types = [_from_manifest(store, given, key, zones) for key in given[Node]]
    types += [_from_cluster(store, name, zones) for name in like]
    if not types:
        raise InputError("there is no type of node: give a Node manifest, or a node to be like")
    for name in like:
        if ("", name) in given[Node]:
            raise InputError(f"two types of node are named {name}")
    return [_when_ready(each, startup_taints) for each in types]


def unused_objects(given: Store) -> Counter[str]:
    """Count, by kind, the objects among the types' manifests that belong to no type."""
    unused = given.unread + Counter({name: len(given[kind.type]) for name, kind in KINDS.items()})
    del unused["Node"], unused["CSIStorageCapacity"]
    unused["CSINode"] = len(given[CSINode].keys() - given[Node].keys()) if len(given[Node]) > 1 else 0
    unused["Pod"] -= len({key for _, name in given[Node] for key in _static_pods(given, name)})
    unused["ResourceSlice"] -= len({each for key in given[Node] for each in _given_slices(given, key)})
    return +unused


def _from_manifest(store: Store, given: Store, key: Key, zones: list[str]) -> NodeType:
    """Make a type of a Node manifest, which must say what the node holds."""
    node = with_current_labels(given[Node][key])
    if not node.status or not (node.status.allocatable or node.status.capacity):
        raise InputError(f"{given.locate(Node, key)}: status.allocatable: missing, so it holds no pod")
    if not zones and (zone := zone_of(node)):
        zones = [zone]
    csi_node = given[CSINode].get(key)
    capacities = list(given[CSIStorageCapacity].values())
    if len(given[Node]) == 1:
        # With one type there is no doubt whose these are, whatever they are named.
        csi_node = csi_node or next(iter(given[CSINode].values()), None)
    else:
        matcher = LabelMatcher([node.metadata.labels])
        capacities = [
            each for each in capacities if not each.node_topology or matcher.matching(each.node_topology)
        ]
    return NodeType(
        name=key[1],
        node=picklable(node),
        csi_node=picklable(csi_node),
        zones=tuple(zones) or _zones_of_manifest(store, node),
        manifest=given.manifests.get("Node", key),
        in_cluster=False,
        capacities=picklable(tuple(capacities)),
        static_pods={key: picklable(pod) for key, pod in _static_pods(given, key[1]).items()},
        slices=picklable(tuple(_given_slices(given, key).values())),
    )


def _given_slices(given: Store, key: Key) -> dict[Key, ResourceSliceSpec]:
    """Return the given slices of a type. A lone type also has those of a lone node of another name."""
    names = {each.spec.node_name for each in given[ResourceSlice].values()} - {None, ""}
    lone = names.pop() if len(names) == len(given[Node]) == 1 else None
    return own_slices(given[ResourceSlice], lone or key[1], given[Node][key])


def _static_pods(given: Store, type_name: str) -> dict[Key, Pod]:
    """Return the given pods that have no controller, and that name this type as their node or none."""
    return {
        key: pod
        for key, pod in given[Pod].items()
        if (pod.spec.node_name or type_name) == type_name
        and (pod.metadata.controller is None or pod.metadata.controller.kind == "Node")
        and not (pod.finished or pod.metadata.deletion_timestamp)
    }


def _manifest_of_row(store: Store, name: str) -> dict[str, Any] | None:
    """Return a manifest with just the extra columns of a node from a table, or None if it has none."""
    annotations = node_annotations(store.extra_node_columns).get(name)
    return {"metadata": {"annotations": annotations}} if annotations else None


def _from_cluster(store: Store, name: str, zones: list[str]) -> NodeType:
    """Make a type of one of the cluster's nodes, without its conditions and images."""
    node = store[Node]["", name]
    status = node.status or NodeStatus()
    kept = NodeStatus(status.allocatable, status.capacity, declared_features=status.declared_features)
    return NodeType(
        name=name,
        node=picklable(replace(node, status=kept)),
        csi_node=picklable(store.get(CSINode, name)),
        zones=tuple(zones) or _zones_in_region(store[Node].values(), node),
        manifest=store.manifests.get("Node", ("", name)) or _manifest_of_row(store, name),
        in_cluster=True,
        slices=picklable(tuple(own_slices(store[ResourceSlice], name, node).values())),
    )


def _zones_of_manifest(store: Store, node: Node) -> tuple[str | None, ...]:
    """Return the zones for a manifest that names none. Another label, such as a zone's id, may imply one."""
    implied = {label for label in (node.metadata.labels or {}).items() if "zone" in label[0].lower()}
    nodes = store[Node].values()
    agreeing = [each for each in nodes if implied <= (each.metadata.labels or {}).items()] if implied else []
    return _zones_in_region(agreeing or nodes, node)


def _zones_in_region(nodes: Collection[Node], node: Node) -> tuple[str | None, ...]:
    """Return a node's zone, then the other zones of its region in order of name, or (None,) if there is none.

    A node without a region gets all zones. One in which every node is down is left out, if any other is up.
    """
    region = _region_of(node)
    neighbours = [each for each in nodes if region is None or _region_of(each) == region]
    zones = [zone_of(node), *sorted(filter(None, map(zone_of, neighbours)))]
    zones = list(dict.fromkeys(filter(None, zones)))
    up = {zone_of(each) for each in neighbours if is_ready(each)}
    if up.intersection(zones) and (down := [str(zone) for zone in zones if zone not in up]):
        warn(f"no new node goes to a zone whose nodes are all down, unless --zone names it: {listing(down)}")
        zones = [zone for zone in zones if zone in up]
    return tuple(zones) or (None,)


def _region_of(node: Node) -> str | None:
    labels = node.metadata.labels or {}
    return labels.get(REGION) or labels.get(BETA_REGION)


def _when_ready(node_type: NodeType, startup_taints: Collection[str]) -> NodeType:
    """Return the type without its cordon and its transient taints."""
    taints = (node_type.node.spec or NodeSpec()).taints or ()
    spec = NodeSpec(taints=tuple(taint for taint in taints if not is_transient(taint, startup_taints)))
    return dataclasses.replace(node_type, node=replace(node_type.node, spec=spec))
