"""Packs a table of pods: each template once, and its other rows as copies."""

from collections.abc import Callable

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.objects.pod import Pod
from vsched.objects.podtable import KEY, PodTable
from vsched.objects.policies import PodDisruptionBudget
from vsched.objects.store import Key, Store
from vsched_kernels.columns.tables import LARGEST, NONE


def with_own_templates(table: PodTable, store: Store) -> PodTable:
    """Gives one to each pod whose name matters: it has an ephemeral volume, or a budget lists it."""
    listed = [
        f"{namespace}/{name}"
        for (namespace, _), budget in store[PodDisruptionBudget].items()
        for name in (budget.status and budget.status.disrupted_pods) or ()
    ]
    ephemeral = [
        n for n, pod in enumerate(table.templates) if any(v.ephemeral for v in pod.spec.volumes or ())
    ]
    if not listed and not ephemeral:
        return table
    own = pl.col("template").is_in(ephemeral) | pl.concat_str(KEY, separator="/").is_in(listed)
    added = [
        replace(table.templates[number], metadata=replace(table.templates[number].metadata, uid=uid))
        for number, uid in table.rows.filter(own).select("template", "uid").rows()
    ]
    numbers = pl.when(own).then(own.cum_sum().cast(pl.Int64) + len(table.templates) - 1).otherwise("template")
    return PodTable(table.source, table.templates + added, table.rows.with_columns(template=numbers))


def pack_table(
    catalog: Catalog, table: PodTable, pack: Callable[[dict[Key, Pod]], list[int]]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The new rows of `Tables.pods` of those that scheduling sees, and their positions."""
    firsts = table.firsts()
    numbers = dict(zip(firsts.select(KEY).rows(), firsts["template"].to_list(), strict=True))
    packed = pack({key: table.templates[number] for key, number in numbers.items()})
    models = np.full(len(table.templates), NONE)
    models[[numbers[catalog.pod_namespaces[row], catalog.pod_names[row]] for row in packed]] = packed

    rows, ids = table.rows, models[table.rows["template"].to_numpy()]
    if len(packed) < len(numbers):
        rows, ids = rows.filter(ids != NONE), ids[ids != NONE]
    # The first pod of each template has its row already, and the others get copies of it.
    first = rows["template"].is_first_distinct()
    copied = ids[~first.to_numpy()]
    for row, uid in zip(packed, rows["uid"].filter(first).to_list(), strict=True):
        catalog.pod_uids[row] = uid
    ids[~first.to_numpy()] = catalog.pods.count + np.arange(len(copied))
    catalog.copy_pods(copied, rows["name"].filter(~first).to_list(), rows["uid"].filter(~first).to_list())

    hosts = rows["node"].drop_nulls().unique(maintain_order=True)
    tags, own = catalog.tags.many(Space.NODE, hosts.to_list()), catalog.pods.array
    own["node"][ids] = (
        rows["node"].replace_strict(hosts, tags, default=NONE, return_dtype=pl.Int32).to_numpy()
    )
    for name in ("created", "started"):
        own[name][ids] = rows[name].fill_null(LARGEST).to_numpy()
    return ids.astype(np.int32), rows["position"].to_numpy()
