"""Packs a pod's rules into a row of `Tables.shapes`."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched.objects.rules import Rules
from vsched.plugins import PLUGINS, interpodaffinity, podtopologyspread, protocol
from vsched.plugins.protocol import PodRules

# A cluster can have tens of thousands of shapes, so the plugins with nothing to pack are left out.
_PACKERS = [plugin.pack_shape for plugin in PLUGINS if plugin.pack_shape is not protocol.pack_shape]
_TOPOLOGY_PACKERS = interpodaffinity.pack_shape, podtopologyspread.pack_shape
_OTHER_PACKERS = [pack for pack in _PACKERS if pack not in _TOPOLOGY_PACKERS]


def pack_shape(catalog: Catalog, pod: PodRules, same_topology: int | None = None) -> int:
    """Return the row for a pod's rules, which is added unless the catalog has an equal one.

    Pod affinity and spread constraints are the slowest to pack. They are copied from `same_topology`, if that
    names a shape in which they are the same.
    """
    fields = _own_fields(catalog, pod.rules)
    fields["awaits_labels"] = pod.needs_admission and catalog.features.copies_topology_labels
    for pack in _PACKERS if same_topology is None else _OTHER_PACKERS:
        fields |= pack(catalog, pod)
    if same_topology is not None:
        return _intern(catalog, catalog.shapes.changed(same_topology, **fields), pod.rules)
    return _intern(catalog, catalog.shapes.values(**fields), pod.rules)


def change_rules(catalog: Catalog, pods: Ints | list[int], **changes: Any) -> None:
    """Give pods that no engine knows yet new shapes, with some fields of `Rules` that no plugin packs."""
    shapes = catalog.pods.array["shape"]
    distinct, inverse = np.unique(shapes[pods], return_inverse=True)
    changed = []
    for shape in distinct.tolist():
        rules = dataclasses.replace(catalog.shape_rules[shape], **changes)
        changed.append(_intern(catalog, catalog.shapes.changed(shape, **_own_fields(catalog, rules)), rules))
    shapes[pods] = np.array(changed)[inverse]


def _own_fields(catalog: Catalog, rules: Rules) -> dict[str, int]:
    """Return the fields of a shape that belong to no plugin."""
    return {
        "scheduler": catalog.schedulers(rules.scheduler_name),
        "priority": rules.priority,
        "may_preempt": rules.may_preempt,
        "gated": rules.gated,
        "unsupported": catalog.text(rules.unsupported),
        "rejected": catalog.text(rules.rejection),
    }


def _intern(catalog: Catalog, values: Iterable[int], rules: Rules) -> int:
    shape = catalog.shapes.intern(*values)
    if shape == len(catalog.shape_rules):
        catalog.shape_rules.append(rules)
    return shape
