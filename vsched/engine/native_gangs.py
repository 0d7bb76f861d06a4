"""Finds the victims of preemption that belong to one of Kubernetes' own gangs."""

from vsched.columns.arrays import Ints
from vsched.columns.catalog import Catalog
from vsched_kernels.columns.tables import NONE

NOT_MODELLED = "vsched does not model preemption in Kubernetes' own gangs, so the real victims may differ"


def gang_members(catalog: Catalog, victims: Ints) -> list[str]:
    """Return the names of those of some pods that are in such a gang, or have a workloadRef."""
    with catalog.lock:
        pod_sets = catalog.pods.array["pod_set"][victims].tolist()
        jobs = catalog.pod_sets.array["job"]
    return [
        catalog.pod_name(pod)
        for pod, pod_set in zip(victims.tolist(), pod_sets, strict=True)
        if catalog.pod_objects[pod].spec.workload_ref
        or (pod_set != NONE and catalog.jobs[jobs[pod_set]].is_native)
    ]
