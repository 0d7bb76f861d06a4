"""Reads which node labels a volume or a storage capacity depends on."""

from vsched.objects.selectors import LabelSelector, NodeRequirement
from vsched.objects.storage import CSIStorageCapacity, PersistentVolume


def volume_requirements(volume: PersistentVolume) -> list[NodeRequirement]:
    """Return the requirements on labels in all terms of a volume's node affinity."""
    required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
    terms = required.node_selector_terms if required else None
    return [each for term in terms or () for each in term.match_expressions or ()]


def capacity_keys(capacity: CSIStorageCapacity) -> set[str]:
    """Return the keys in a storage capacity's nodeTopology."""
    selector = capacity.node_topology or LabelSelector()
    return {*(selector.match_labels or ()), *(each.key for each in selector.match_expressions or ())}
