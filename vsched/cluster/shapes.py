"""Packs a pod's rules into a row of `Tables.shapes`."""

from vsched.columns.catalog import Catalog
from vsched.plugins import PLUGINS, protocol
from vsched.plugins.protocol import PodRules

# A cluster can have tens of thousands of shapes, so the plugins with nothing to pack are left out.
_PACKERS = [plugin.pack_shape for plugin in PLUGINS if plugin.pack_shape is not protocol.pack_shape]


def pack_shape(catalog: Catalog, pod: PodRules) -> int:
    """Return the row for a pod's rules, which is added unless the catalog has an equal one."""
    rules = pod.rules
    fields = {
        "scheduler": catalog.schedulers(rules.scheduler_name),
        "priority": rules.priority,
        "may_preempt": rules.may_preempt,
        "gated": rules.gated,
        "unsupported": catalog.text(rules.unsupported),
        "rejected": catalog.text(rules.rejection),
    }
    for pack in _PACKERS:
        fields |= pack(catalog, pod)
    shape = catalog.shapes.intern(*catalog.shapes.values(**fields))
    if shape == len(catalog.shape_rules):
        catalog.shape_rules.append(rules)
    return shape
