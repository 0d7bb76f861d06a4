"""Packs nodes into rows of `Tables.nodes`.

This is on the hot path of loading, so it works column by column and not node by node. Each step takes one
field of all nodes as a list, and fills whole columns of the new rows through `map`, `zip` and NumPy, whose
loops run in C. Nodes mostly have their resources and taints in common. Those parts are keyed by their JSON,
which msgspec encodes quickly, and `map_cached` runs Python only once for each distinct one.
"""

from collections.abc import Iterator
from itertools import compress, count, repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from vsched.cluster.amounts import pack_allocatable
from vsched.cluster.devices.slices import DevicePacker
from vsched.cluster.volumes.attachments import AttachmentPacker
from vsched.cluster.volumes.selectors import migration_marks
from vsched.columns.bulk import flatten, map_cached, split_rows
from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.objects.base import column
from vsched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node, NodeSpec, NodeStatus
from vsched.objects.storage import CSINode
from vsched.objects.store import Key, Store
from vsched.plugins import imagelocality, nodedeclaredfeatures
from vsched_kernels.columns import tables

# The fields of a node's row that hold the dense resources, in the order of their tags.
DENSE_FIELDS = ["cpu", "memory", "ephemeral_storage", "pods"]

_to_json = msgspec.json.Encoder().encode


def _resource_keys(statuses: list[NodeStatus | None]) -> list[bytes]:
    """Return a key for each node, which is equal for nodes that have the same resources."""
    return list(
        map(_to_json, zip(column(statuses, "allocatable"), column(statuses, "capacity"), strict=True))
    )


class NodePacker:
    """Packs nodes, each with what its CSINode says and the devices that it reaches."""

    def __init__(
        self, catalog: Catalog, store: Store, attachments: AttachmentPacker, devices: DevicePacker
    ) -> None:
        self._catalog = catalog
        self._store = store
        self._attachments = attachments
        self._devices = devices

    def pack(self, nodes: dict[Key, Node]) -> list[int]:
        """Append a row for each node, in the order of their names, and return the rows' indices."""
        if not nodes:
            return []
        catalog = self._catalog
        keys = sorted(nodes)
        _, names = zip(*keys, strict=True)
        objects = list(map(nodes.__getitem__, keys))
        statuses = column(objects, "status")
        labels = column(column(objects, "metadata"), "labels")

        rows = np.zeros(len(keys), tables.Node.dtype)
        self._pack_resources(rows, statuses)
        rows["images"] = imagelocality.pack_node_images(catalog, column(statuses, "images"))
        rows["name"] = catalog.tags.many(Space.NODE, names)
        rows["device_slices"] = self._devices.pack_nodes(names, labels)

        # Each of these has, for each node, some of its tags as encoded rows of `ids`.
        name_tags = split_rows(rows["name"], np.arange(len(rows)), len(rows))
        taint_tags = self._pack_taints(rows, column(objects, "spec"))
        label_tags = self._pack_labels(rows, labels)
        csi_tags = self._pack_csi_nodes(rows, keys, statuses)
        feature_tags = nodedeclaredfeatures.pack_node_features(catalog, column(statuses, "declared_features"))
        tags = zip(name_tags, taint_tags, label_tags, csi_tags, feature_tags, strict=True)
        rows["tags"] = catalog.ids.intern_each(list(map(b"".join, tags)))

        first = catalog.nodes.count
        catalog.nodes.extend(rows.tobytes())
        return list(range(first, catalog.nodes.count))

    def _pack_resources(self, rows: NDArray[Any], statuses: list[NodeStatus | None]) -> None:
        """Fill in what each node can allocate."""
        packed = map_cached(
            {},
            _resource_keys(statuses),
            lambda at: pack_allocatable(self._catalog, statuses[at] or NodeStatus()),
        )
        *dense, scalars = zip(*packed, strict=True)
        for field, amounts in zip(DENSE_FIELDS, dense, strict=True):
            rows[field] = amounts
        # These are not interned, since an engine keeps what a node's pods request of a scalar by its row.
        rows["scalars"] = self._catalog.amounts.extend_each(scalars)

    def _pack_taints(self, rows: NDArray[Any], specs: list[NodeSpec | None]) -> tuple[bytes, ...]:
        """Fill in which nodes are cordoned, and return the encoded tags of each node's distinct taints."""

        def pack_spec(at: int) -> tuple[bytes, bool]:
            spec = specs[at] or NodeSpec()
            distinct = dict.fromkeys(map(self._catalog.taint, spec.taints or ()))
            return b"".join(map(self._catalog.ids.encode, distinct)), bool(spec.unschedulable)

        packed = map_cached({}, list(map(_to_json, specs)), pack_spec)
        tags, rows["unschedulable"] = zip(*packed, strict=True)
        return tags

    def _pack_labels(self, rows: NDArray[Any], labels: list[dict[str, str]]) -> list[bytes]:
        """Fill in each node's zone, and return each node's encoded label tags."""
        if not all(labels):
            labels = [each or {} for each in labels]

        def values(key: str, fallback_key: str) -> Iterator[str]:
            """Iterate over `each.get(key, each.get(fallback_key, ""))` for each node's labels."""
            fallbacks = map(dict.get, labels, repeat(fallback_key), repeat(""))
            return map(dict.get, labels, repeat(key), fallbacks)

        zones = list(zip(values(BETA_REGION, REGION), values(BETA_ZONE, ZONE), strict=True))
        rows["zone"] = map_cached({}, zones, lambda at: self._catalog.zones(zones[at]))
        pairs, node_of_pair = flatten(list(map(dict.items, labels)))
        return split_rows(self._catalog.tags.many_labels(pairs), node_of_pair, len(rows))

    def _pack_csi_nodes(
        self, rows: NDArray[Any], keys: list[Key], statuses: list[NodeStatus | None]
    ) -> list[bytes]:
        """Fill in volume limits and attachments, and return each node's encoded marks of what CSI it has."""
        catalog, packer = self._catalog, self._attachments
        csi_nodes = self._store[CSINode]
        limits, attachments = rows["volume_limits"], rows["attachments"]
        tags = [b""] * len(rows)
        own_limits: list[dict[str, int]] = [{}] * len(rows)
        if catalog.features.reads_allocatable_volume_limits:
            own_limits = map_cached(
                {},
                _resource_keys(statuses),
                lambda at: packer.allocatable_limits(statuses[at] or NodeStatus()),
            )
            for at in compress(count(), own_limits):
                limits[at] = packer.pack_limits(own_limits[at], None)
        rows["has_csi_node"] = has_csi_node = list(map(csi_nodes.__contains__, keys))
        for at in compress(count(), has_csi_node):
            csi_node = csi_nodes[keys[at]]
            limits[at] = packer.pack_limits(own_limits[at], csi_node)
            attachments[at] = packer.pack_attached(keys[at][1])
            for mark in migration_marks(catalog, csi_node) + packer.driver_marks(csi_node):
                tags[at] += catalog.ids.encode(mark)
        return tags
