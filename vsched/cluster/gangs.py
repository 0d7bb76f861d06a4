"""Packs jobs. The pods of one that is a gang are tried together, which needs no configuration."""

from typing import NamedTuple

from vsched.columns.catalog import Catalog
from vsched.objects.fields import amounts
from vsched.objects.jobs import BatchJob, TopologyRequest
from vsched.objects.quantity import native
from vsched_kernels.columns.tables import LARGEST, NONE

# Volcano also lists quota names in minResources, such as count/pods and requests.cpu, which no node has.
_QUOTA_PREFIXES = ("count/", "requests.", "limits.")


class PackedJob(NamedTuple):
    """The rows that a job's pods refer to."""

    gang: int  # NONE if its pods need no trial
    pod_sets: range  # in the order of `BatchJob.pod_sets`


def pack_job(catalog: Catalog, job: BatchJob, gang: int = NONE) -> PackedJob:
    """Add a job's pod sets, and add its gang or rewrite that row. Raises FieldError for its minResources."""
    min_resources = _pack_min_resources(catalog, job) if job.min_resources else 0
    first = catalog.pod_sets.count
    leaders: dict[str, int] = {}  # by the name of a group
    for row, each in enumerate(job.pod_sets, first):
        request = each.topology
        if request is None:
            catalog.pod_sets.add(len(catalog.jobs), each.minimum, 0, False, row)
            continue
        topologies = pack_topologies(catalog, request)
        leader = leaders.setdefault(request.group, row) if request.group else row
        catalog.pod_sets.add(len(catalog.jobs), each.minimum, topologies, request.required, leader)
    catalog.jobs.append(job)
    pod_sets = range(first, catalog.pod_sets.count)
    if not _needs_trial(job):
        return PackedJob(NONE, pod_sets)
    min_members = NONE if job.minimum is None else max(job.minimum - job.succeeded, 0)
    values = min_members, min_resources, first << 32 | pod_sets.stop
    if gang == NONE:
        gang = catalog.gangs.add(*values)
        catalog.gang_names.append((job.kind, job.namespace, job.name))
    else:
        catalog.gangs.array[gang] = values
    return PackedJob(gang, pod_sets)


def pack_topologies(catalog: Catalog, request: TopologyRequest) -> int:
    """Return `PodSet.topologies` for a request."""
    keys = request.keys[:1] if request.required else request.keys
    return catalog.ids.span_of(map(catalog.topology, keys))


def _needs_trial(job: BatchJob) -> bool:
    """Return whether a job's pods could fare otherwise together than one by one.

    A PodGroup's always get one, since its minimum can change while they stay.
    """
    if job.kind == "PodGroup" or job.minimum is None or job.min_resources:
        return True
    return job.minimum > 1 or any(each.topology or each.minimum for each in job.pod_sets)


def _pack_min_resources(catalog: Catalog, job: BatchJob) -> int:
    """Return the span of `Tables.amounts` for a PodGroup's minResources."""
    rows = [
        (catalog.tags.resource(name), min(native(name, amount), LARGEST))
        for name, amount in amounts(job.min_resources, "spec.minResources").items()
        if not name.startswith(_QUOTA_PREFIXES)
    ]
    return catalog.amounts.span(sorted(rows))
