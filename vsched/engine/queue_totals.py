"""Sums the jobs of each queue by their status, with what their pods request."""

from collections import Counter

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import expand
from vsched.columns.catalog import Catalog
from vsched.controlplane.jobs.templates import Templates
from vsched.engine.jobs import STATUSES, Members
from vsched.objects.jobs import BatchJob
from vsched.objects.quantity import native
from vsched_kernels.columns.tables import LARGEST

# A job, a resource, and an amount. A job can have billions of pods, so a sum needs more than 64 bits.
_AMOUNTS = pl.Schema({"job": pl.Int64(), "resource": pl.String(), "amount": pl.Int128()})
_KEYS = "namespace", "queue", "status"


def by_queue(cluster: Cluster, members: Members, rows: pl.DataFrame) -> pl.DataFrame:
    """Return `Result.queues`, given `Result.jobs`."""
    jobs = cluster.packer.store.jobs
    # Only Kueue's queues are in namespaces.
    is_local = pl.Series([bool(job.queue and job.has_local_queue) for job in jobs], dtype=pl.Boolean)
    rows = rows.with_columns(namespace=pl.when(is_local).then("namespace"))
    amounts = pl.concat([_of_pods(cluster.catalog, members), _of_missing_pods(cluster, jobs, members)])
    requests = (
        amounts.hstack(rows.select(_KEYS)[amounts["job"]])
        .group_by(*_KEYS, "resource")
        .agg(pl.col("amount").sum().clip(upper_bound=LARGEST).cast(pl.Int64))
        .filter(pl.col("amount") > 0)
        .sort("resource")
        .group_by(_KEYS)
        .agg(requests=pl.struct("resource", "amount"))
    )
    return (
        rows.group_by(_KEYS)
        .agg(pl.len().cast(pl.Int64).alias("jobs"), pl.col("pods", "placed").sum())
        .join(requests, on=_KEYS, how="left", nulls_equal=True)
        .with_columns(pl.col("requests").fill_null([]))
        .sort("queue", "namespace", pl.col("status").cast(pl.Enum(STATUSES)), nulls_last=True)
    )


def _of_pods(catalog: Catalog, members: Members) -> pl.DataFrame:
    """Return the `_AMOUNTS` of the pods that the jobs have."""
    requests = catalog.requests.array[catalog.pods.array["requests"][members.pods]]
    owners, at = expand(requests["scalars"])
    scalars = catalog.scalar_requests.array[at]
    # A dense resource's tag is its position.
    dense = [requests[field] for field in ("cpu", "memory", "ephemeral_storage")]
    tags = np.concatenate([np.repeat(np.arange(len(dense)), len(requests)), scalars["resource"]])
    names = {tag: catalog.tags.texts[tag] for tag in np.flatnonzero(np.bincount(tags)).tolist()}
    columns = {
        "job": np.concatenate([np.tile(members.jobs, len(dense)), members.jobs[owners]]),
        "resource": pl.Series(tags).replace_strict(names, return_dtype=pl.String),
        "amount": np.concatenate([*dense, scalars["amount"]]),
    }
    return pl.DataFrame(columns).cast(_AMOUNTS)


def _of_missing_pods(cluster: Cluster, jobs: list[BatchJob], members: Members) -> pl.DataFrame:
    """Return the `_AMOUNTS` of the pods that the jobs have yet to make, which their templates give."""
    templates = Templates(cluster.packer.admission)
    has = np.bincount(members.jobs, minlength=len(jobs)).tolist()
    amounts: Counter[tuple[int, str]] = Counter()
    for at, job in enumerate(jobs):
        for each in job.pod_sets if has[at] < job.size else ():
            if each.template and (missing := each.count - len(each.pods)):
                for resource, amount in templates.requests(job.namespace, each.template).items():
                    amounts[at, resource] += missing * native(resource, amount)
    return pl.DataFrame(
        [(*key, min(amount, LARGEST)) for key, amount in amounts.items()], _AMOUNTS, orient="row"
    )
