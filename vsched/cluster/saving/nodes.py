"""Removes nodes from a dump, with the objects that describe them alone."""

from vsched.cluster.saving.dump import Dump
from vsched.objects.devices import ResourceSlice
from vsched.objects.node import HOSTNAME, Node
from vsched.objects.storage import CSINode, CSIStorageCapacity
from vsched.objects.store import Store


def remove_nodes(store: Store, names: set[str], dump: Dump) -> None:
    """Delete Nodes, their CSINodes, their ResourceSlices and the storage capacity that is on them."""
    if not names:
        return
    hostnames = set()
    for name in names:
        hostnames.add((store[Node]["", name].metadata.labels or {}).get(HOSTNAME, name))
        dump.delete(Node, ("", name))
        dump.delete(CSINode, ("", name))
    for key, each in store[ResourceSlice].items():
        if each.spec.node_name in names:
            dump.delete(ResourceSlice, key)
    for key, capacity in store[CSIStorageCapacity].items():
        if capacity.node_topology and (capacity.node_topology.match_labels or {}).get(HOSTNAME) in hostnames:
            dump.delete(CSIStorageCapacity, key)
