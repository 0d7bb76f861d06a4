"""Packs nodes."""

from vsched.columns.catalog import Catalog
from vsched.objects.fields import amounts
from vsched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node, NodeSpec, NodeStatus
from vsched.objects.storage import CSINode
from vsched.objects.store import Store
from vsched.plugins import imagelocality, noderesourcesfit
from vsched.plugins.nodevolumelimits import Attachments, migrated_plugins


def pack_node(catalog: Catalog, store: Store, attachments: Attachments, name: str, node: Node) -> int:
    """A new row of `Tables.nodes`."""
    spec, status, labels = node.spec or NodeSpec(), node.status or NodeStatus(), node.metadata.labels or {}
    path, resources = (
        ("allocatable", status.allocatable) if status.allocatable else ("capacity", status.capacity)
    )
    dense, scalars = noderesourcesfit.pack_node(
        catalog, amounts(resources, f"status.{path}"), f"status.{path}"
    )
    taints = {catalog.taint(taint): taint.effect for taint in spec.taints or ()}
    tags = [
        catalog.tags.node(name),
        *taints,
        *(catalog.tags.label(key, value) for key, value in labels.items()),
    ]
    tags += [catalog.tags.mark("migrated", plugin) for plugin in migrated_plugins(store.get(CSINode, name))]
    zone = labels.get(BETA_REGION, labels.get(REGION, "")), labels.get(BETA_ZONE, labels.get(ZONE, ""))
    return catalog.nodes.add(
        *dense,
        scalars,
        imagelocality.pack_node(catalog, status.images or ()),
        catalog.ids.span_of(tags),
        *attachments.pack_node(name),
        tags[0],
        catalog.zones(zone),
        sum(effect == "PreferNoSchedule" for effect in taints.values()),
        bool(spec.unschedulable),
    )
