"""Writes out the pods that were read from tables."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from vsched.cluster.saving.changes import Json
from vsched.cluster.saving.dump import manifest_of, part
from vsched.columns.catalog import Catalog
from vsched.objects.kueue import QUEUE_LABEL
from vsched.objects.meta import Annotations
from vsched.objects.times import PER_SECOND, format_seconds
from vsched_kernels.columns.tables import LARGEST, NONE


class TableRows:
    """Gives each such pod a manifest. A row with members becomes one of Kueue's pod groups."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._cells = None  # by pod: its job, queue and times
        if catalog.trace_columns.tables:
            self._cells = catalog.trace_columns.of(np.arange(catalog.pods.count))
        self._extra: dict[int, dict[str, str]] = {}  # by pod: its extra columns, as annotations
        for rows, structs in catalog.extra_columns.tables:
            from vsched.columns.extra_cells import annotations_of  # this imports Polars

            self._extra |= zip(rows.tolist(), annotations_of(structs), strict=True)

    def manifest(self, row: int) -> Json:
        """Return a pod's template, with the pod's own values."""
        catalog = self._catalog
        manifest = manifest_of(catalog.pod_objects[row])
        node, created, started = catalog.pods.array[row][["node", "created", "started"]].tolist()
        if node != NONE:
            manifest["spec"]["nodeName"] = catalog.tags.texts[node]
        if uid := catalog.pod_uids[row]:
            part(manifest, "metadata")["uid"] = uid
        if extra := self._extra.get(row):
            part(manifest, "metadata", "annotations").update(extra)
        if self._cells is not None:
            cells = self._cells.row(row, named=True)
            created = created if cells["created"] is None else cells["created"]
            if annotations := manifest_of(_annotations(cells)):
                part(manifest, "metadata", "annotations").update(annotations)
            if cells["queue"]:
                part(manifest, "metadata", "labels")[QUEUE_LABEL] = cells["queue"]
        for parent, name, seconds in (
            ("metadata", "creationTimestamp", created),
            ("status", "startTime", started),
        ):
            if seconds != LARGEST:
                part(manifest, parent)[name] = datetime.fromtimestamp(seconds, UTC)
        return manifest


def _annotations(cells: dict[str, Any]) -> Annotations:
    """Return the annotations that say what a row's cells did."""
    return Annotations(
        kueue_group=cells["job"],
        group_total=cells["job"] and str(cells["members"]),
        duration=None if cells["duration"] is None else format_seconds(cells["duration"]),
        arrival=format_seconds(cells["created"] * PER_SECOND + cells["micros"]) if cells["micros"] else None,
    )
