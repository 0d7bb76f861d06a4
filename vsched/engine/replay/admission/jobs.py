"""Finds the jobs that use or need Kueue's quotas. The like rows of a table share one object."""

from typing import NamedTuple

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.controlplane.jobs.members import MAIN
from vsched.controlplane.queues import has_queues, priority_of
from vsched.engine.replay.admission.workloads import Workloads, number_distinct
from vsched.objects.jobs import BatchJob, PodSet
from vsched.objects.kueue import QUEUE_LABEL
from vsched.objects.owners import Template
from vsched.objects.queues import PRIORITY_CLASS_LABEL
from vsched_kernels.columns.tables import NONE


class KueueJobs(NamedTuple):
    """Jobs, each known by a number. One that waits is one workload, and one that runs may be several."""

    models: list[BatchJob]  # each stands for a job that was read from objects, or for like rows of a table
    model_of: Ints  # by job
    of_workload: Ints  # the job that each workload is a part of, or NONE


def find_jobs(cluster: Cluster, workloads: Workloads) -> KueueJobs:
    """Return the jobs that name a LocalQueue, have quota or wait for it."""
    catalog = cluster.catalog
    models = [
        job
        for job in (cluster.packer.store.jobs if workloads.count else ())
        if job.was_decided or (job.has_local_queue and (job.queue or job.cluster_queue))
    ]
    number = {job: at for at, job in enumerate(models)}
    by_packed_job = np.array([number.get(job, NONE) for job in catalog.jobs] if models else [], np.int64)
    of_workload = np.full(workloads.count, NONE)
    if models:
        # The extra item is the one that NONE, for a pod of no job, indexes.
        by_pod_set = np.append(by_packed_job[catalog.pod_sets.array["job"]], NONE)
        of_workload = by_pod_set[catalog.pods.array["pod_set"][workloads.first_pod]]
    model_of = np.arange(len(models))
    if workloads.count and catalog.trace_columns.tables and has_queues(cluster.packer.store):
        rows, row_models, numbers = _rows_with_queues(cluster, workloads, np.flatnonzero(of_workload == NONE))
        of_workload[rows] = len(models) + np.arange(len(rows))
        model_of = np.concatenate([model_of, len(models) + numbers])
        models += row_models
    return KueueJobs(models, model_of, of_workload)


def _rows_with_queues(
    cluster: Cluster, workloads: Workloads, chosen: Ints
) -> tuple[Ints, list[BatchJob], Ints]:
    """Return those of some workloads that have only a cell for their queue, their models, and each one's."""
    catalog, store = cluster.catalog, cluster.packer.store
    cells = catalog.trace_columns.of(workloads.first_pod[chosen])
    objects = list(map(catalog.pod_objects.__getitem__, workloads.first_pod[chosen].tolist()))
    identities = np.fromiter(map(id, objects), np.int64, len(objects))
    label_sets = catalog.pods.array["labels"][workloads.first_pod[chosen]]
    labels = {row: catalog.labels_of(row) for row in np.flatnonzero(np.bincount(label_sets)).tolist()}
    is_labelled = np.isin(label_sets, [row for row, own in labels.items() if QUEUE_LABEL in own])
    kept = np.flatnonzero(cells["queue"].is_not_null().to_numpy() & ~is_labelled)

    cells = cells[kept].with_columns(pl.col("members").fill_null(1))
    pods = workloads.first_pod[chosen[kept]]
    is_pending = catalog.pods.array["node"][pods] == NONE
    firsts, numbers = number_distinct(
        identities[kept],
        label_sets[kept],  # which also tell the namespace
        is_pending,
        cells["queue"].rank("dense").to_numpy(),
        cells["members"].to_numpy(),
    )
    models = []
    for at, (queue, members) in zip(
        firsts.tolist(), cells[firsts].select("queue", "members").rows(), strict=True
    ):
        meta, spec = objects[kept[at]].metadata, objects[kept[at]].spec
        priority = priority_of(store, labels[label_sets[kept[at]]])
        models.append(
            BatchJob(
                "Pod" if members == 1 else "PodGroup",
                catalog.pod_namespaces[pods[at]],
                catalog.pod_names[pods[at]],
                [PodSet(MAIN, members, Template(meta, spec))],
                queue=queue,
                priority=int(workloads.priority[chosen[kept[at]]]) if priority is None else priority,
                priority_class=labels[label_sets[kept[at]]].get(PRIORITY_CLASS_LABEL),
                awaits_quota=bool(is_pending[at]),
            )
        )
    return chosen[kept], models, numbers
