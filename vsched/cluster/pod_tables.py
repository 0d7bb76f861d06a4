"""Packs a table of pods: each template once, and its other rows as copies."""

from collections.abc import Callable

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.objects.pod import Pod
from vsched.objects.podtable import EXTRA, KEY, PACKED, PodTable
from vsched.objects.policies import PodDisruptionBudget
from vsched.objects.store import Key, Store
from vsched_kernels.columns.tables import LARGEST, NONE


def with_own_templates(table: PodTable, store: Store) -> PodTable:
    """Return the table with a template of its own for each pod whose name affects how it is packed.

    Such a pod has an ephemeral volume, whose claim is named after it, or a ResourceClaim that exists and may
    name it, or a budget lists it as disrupted.
    """
    disrupted = [
        f"{namespace}/{name}"
        for (namespace, _), budget in store[PodDisruptionBudget].items()
        if budget.status
        for name in budget.status.disrupted_pods or ()
    ]
    named = [number for number, pod in enumerate(table.templates) if _claims_may_name(pod)]
    if not disrupted and not named:
        return table
    needs_own = pl.col("template").is_in(named) | pl.concat_str(KEY, separator="/").is_in(disrupted)
    added = []
    for number, uid in table.rows.filter(needs_own).select("template", "uid").rows():
        template = table.templates[number]
        added.append(replace(template, metadata=replace(template.metadata, uid=uid)))
    added_number = needs_own.cum_sum().cast(pl.Int64) + len(table.templates) - 1
    rows = table.rows.with_columns(template=pl.when(needs_own).then(added_number).otherwise("template"))
    return PodTable(table.source, table.templates + added, rows)


def _claims_may_name(pod: Pod) -> bool:
    return bool(
        any(volume.ephemeral for volume in pod.spec.volumes or ())
        or any(entry.resource_claim_name for entry in pod.spec.resource_claims or ())
        or (pod.status and (pod.status.resource_claim_statuses or pod.status.extended_resource_claim_status))
    )


def pack_table(
    catalog: Catalog, table: PodTable, pack: Callable[[dict[Key, Pod]], list[int]]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Pack the pods that scheduling sees. Return their rows of `Tables.pods`, and their input positions."""
    # Pack each template under the name of its first pod.
    firsts = table.firsts()
    template_by_key = dict(zip(firsts.select(KEY).rows(), firsts["template"].to_list(), strict=True))
    packed = pack({key: table.templates[number] for key, number in template_by_key.items()})
    packed_templates = [
        template_by_key[catalog.pod_namespaces[pod], catalog.pod_names[pod]] for pod in packed
    ]
    pod_by_template = np.full(len(table.templates), NONE)
    pod_by_template[packed_templates] = packed

    frame = table.rows
    pods = pod_by_template[frame["template"].to_numpy()]
    if len(packed) < len(template_by_key):
        frame = frame.filter(pods != NONE)
        pods = pods[pods != NONE]

    # The first pod of each template has its row now, and the others get copies of that.
    is_first = frame["template"].is_first_distinct()
    for pod, uid in zip(packed, frame["uid"].filter(is_first).to_list(), strict=True):
        catalog.pod_uids[pod] = uid
    is_copy = ~is_first.to_numpy()
    models = pods[is_copy]
    pods[is_copy] = catalog.pods.count + np.arange(len(models))
    names, uids = (frame[field].filter(~is_first).to_list() for field in ("name", "uid"))
    catalog.copy_pods(models, names, uids, are_input=True)
    if EXTRA in frame:
        catalog.extra_columns.tables.append((pods, frame[EXTRA]))
    if table.trace_columns():
        cells = [
            frame[name] if name in frame else pl.lit(None, kind).alias(name) for name, kind in PACKED.items()
        ]
        catalog.trace_columns.tables.append((pods, frame.select(cells)))

    _fill_in_columns(catalog, pods, frame)
    return pods.astype(np.int32), frame["position"].to_numpy()


def _fill_in_columns(catalog: Catalog, pods: NDArray[np.int64], frame: pl.DataFrame) -> None:
    """Write each pod's own node and times, which a template lacks, into its new row."""
    node_names = frame["node"].drop_nulls().unique(maintain_order=True)
    node_tags = catalog.tags.many(Space.NODE, node_names.to_list())
    nodes = frame["node"].replace_strict(node_names, node_tags, default=NONE, return_dtype=pl.Int32)
    rows = catalog.pods.array
    rows["node"][pods] = nodes.to_numpy()
    for field in ("created", "started"):
        rows[field][pods] = frame[field].fill_null(LARGEST).to_numpy()
