"""Compiles VolumeBinding's selectors: the volumes that suit a claim, and the nodes that suit a volume."""

from vsched.cluster.volumes.binding import classes_and_mode
from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.objects import migration
from vsched.objects.storage import (
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)


def volume_tags(catalog: Catalog, volume: PersistentVolume) -> list[int]:
    """Return the tags by which claims find an available volume."""
    labels = [catalog.tags.label(key, value) for key, value in (volume.metadata.labels or {}).items()]
    return labels + _class_and_mode_marks(catalog, volume, volume.class_name)


def wanted_volumes(catalog: Catalog, claim: PersistentVolumeClaim, class_name: str) -> int:
    """Return the selector of the volumes that have the class, modes and labels that a claim asks for."""
    parts = [selectors.having(mark) for mark in _class_and_mode_marks(catalog, claim, class_name)]
    if claim.spec.selector is not None:
        parts.append(selectors.label_selector(catalog.tags, claim.spec.selector))
    return catalog.selector(selectors.all_of(parts))


def _class_and_mode_marks(
    catalog: Catalog, obj: PersistentVolumeClaim | PersistentVolume, class_name: str
) -> list[int]:
    """Return the marks of a claim or a volume. A volume must have every mark of its claim."""
    access_modes = [catalog.tags.mark("access", mode) for mode in obj.spec.access_modes or ()]
    return [catalog.tags.mark("volume", *classes_and_mode(obj, class_name, catalog.features)), *access_modes]


def migration_marks(catalog: Catalog, node: CSINode) -> list[int]:
    """Return a mark for each in-tree volume plugin that a node has migrated to CSI."""
    plugins = node.metadata.annotation(migration.MIGRATED_PLUGINS)
    return [catalog.tags.mark("migrated", plugin) for plugin in plugins.split(",")] if plugins else []


def reachable_nodes(catalog: Catalog, volume: PersistentVolume, bound: bool) -> int:
    """Return the selector of the nodes that match a volume's node affinity.

    If the volume is in-tree and `bound`, a node that has migrated its plugin must instead match the affinity
    as it is translated for the CSI driver.
    """
    required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
    program = selectors.node_selector(catalog.tags, required, with_fields=False)
    in_tree = migration.in_tree(volume.spec) if bound and not volume.spec.csi else None
    if in_tree and (zone_key := in_tree[0].zone_key):
        migrated = selectors.having(catalog.tags.mark("migrated", in_tree[0].plugin))
        translated = migration.translated_affinity(required, volume.metadata.labels or {}, zone_key)
        reached = selectors.node_selector(catalog.tags, translated, with_fields=False)
        if_migrated = selectors.all_of([migrated, reached])
        if_not_migrated = selectors.all_of([selectors.negation(migrated), program])
        program = selectors.any_of([if_migrated, if_not_migrated])
    return catalog.selector(program)


def provisionable_nodes(catalog: Catalog, storage_class: StorageClass) -> int:
    """Return the selector of the nodes for which a storage class can provision a volume."""
    if storage_class.provisioner in (None, "", "kubernetes.io/no-provisioner"):
        return catalog.selector(selectors.NOTHING)
    if not storage_class.allowed_topologies:
        return catalog.selector(selectors.EVERYTHING)
    terms = []
    for term in storage_class.allowed_topologies:
        requirements = [
            selectors.having(*[catalog.tags.label(each.key, value) for value in each.values])
            for each in term.match_label_expressions or ()
        ]
        terms.append(selectors.all_of(requirements) if requirements else selectors.NOTHING)
    return catalog.selector(selectors.any_of(terms))
