"""Packs nodes, a field at a time. What nodes have in common is compiled once."""

from collections.abc import Iterator
from itertools import compress, count, repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from vsched.cluster.amounts import pack_allocatable
from vsched.columns.bulk import flatten, runs, shared
from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.objects.base import column
from vsched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node, NodeSpec, NodeStatus
from vsched.objects.storage import CSINode
from vsched.objects.store import Key, Store
from vsched.plugins import imagelocality
from vsched.plugins.nodevolumelimits import Attachments, migrated_plugins
from vsched_kernels.columns import tables

DENSE_FIELDS = ["cpu", "memory", "ephemeral_storage", "pods"]  # in the order of their tags

_encode = msgspec.json.Encoder().encode


class NodePacker:
    def __init__(self, catalog: Catalog, store: Store, attachments: Attachments) -> None:
        self._catalog, self._store, self._attachments = catalog, store, attachments

    def pack(self, nodes: dict[Key, Node]) -> list[int]:
        """New rows of `Tables.nodes`, in the order of names."""
        if not nodes:
            return []
        catalog, keys = self._catalog, sorted(nodes)
        listed, rows = list(map(nodes.__getitem__, keys)), np.zeros(len(keys), tables.Node.dtype)
        statuses = column(listed, "status")
        self._resources(rows, statuses)
        rows["images"] = imagelocality.pack_nodes(catalog, column(statuses, "images"))
        rows["name"] = catalog.tags.many(Space.NODE, tuple(zip(*keys, strict=True))[1])
        # Each of these is a node's tags of one sort, encoded.
        tags = zip(
            runs(rows["name"], np.arange(len(rows)), len(rows)),
            self._taints(rows, column(listed, "spec")),
            self._labels(rows, column(column(listed, "metadata"), "labels")),
            self._drivers(rows, keys),
            strict=True,
        )
        rows["tags"] = catalog.ids.intern_each(list(map(b"".join, tags)))
        first = catalog.nodes.count
        catalog.nodes.extend(rows.tobytes())
        return list(range(first, catalog.nodes.count))

    def _resources(self, rows: NDArray[Any], statuses: list[NodeStatus | None]) -> None:
        offers = zip(column(statuses, "allocatable"), column(statuses, "capacity"), strict=True)
        packed = shared(
            {},
            list(map(_encode, offers)),
            lambda at: pack_allocatable(self._catalog, statuses[at] or NodeStatus()),
        )
        *dense, scalars = zip(*packed, strict=True)
        for field, amounts in zip(DENSE_FIELDS, dense, strict=True):
            rows[field] = amounts
        rows["scalars"] = self._catalog.amounts.extend_each(scalars)

    def _taints(self, rows: NDArray[Any], specs: list[NodeSpec | None]) -> tuple[bytes, ...]:
        def pack(at: int) -> tuple[bytes, int, bool, bool]:
            spec = specs[at] or NodeSpec()
            effects = {self._catalog.taint(taint): taint.effect for taint in spec.taints or ()}
            soft = sum(effect == "PreferNoSchedule" for effect in effects.values())
            return (
                b"".join(map(self._catalog.ids.encode, effects)),
                soft,
                len(effects) > soft,
                bool(spec.unschedulable),
            )

        packed = shared({}, list(map(_encode, specs)), pack)
        tags, rows["soft_taints"], rows["has_hard_taints"], rows["unschedulable"] = zip(*packed, strict=True)
        return tags

    def _labels(self, rows: NDArray[Any], labels: list[dict[str, str]]) -> list[bytes]:
        if not all(labels):
            labels = [each or {} for each in labels]

        def values(key: str, otherwise: str) -> Iterator[str]:
            return map(dict.get, labels, repeat(key), map(dict.get, labels, repeat(otherwise), repeat("")))

        zones = list(zip(values(BETA_REGION, REGION), values(BETA_ZONE, ZONE), strict=True))
        rows["zone"] = shared({}, zones, lambda at: self._catalog.zones(zones[at]))
        pairs, owners = flatten(list(map(dict.items, labels)))
        return runs(self._catalog.tags.many_labels(pairs), owners, len(rows))

    def _drivers(self, rows: NDArray[Any], keys: list[Key]) -> list[bytes]:
        catalog, found, tags = self._catalog, self._store[CSINode], [b""] * len(rows)
        limits, attachments = rows["volume_limits"], rows["attachments"]
        for at in compress(count(), map(found.__contains__, keys)):
            limits[at], attachments[at] = self._attachments.pack_node(keys[at][1], found[keys[at]])
            for plugin in migrated_plugins(found[keys[at]]):
                tags[at] += catalog.ids.encode(catalog.tags.mark("migrated", plugin))
        return tags
