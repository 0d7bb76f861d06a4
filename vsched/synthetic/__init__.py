"""Seeded synthetic clusters of any size, as streams of Kubernetes objects."""

import random
from collections.abc import Iterator

from vsched.errors import InputError
from vsched.synthetic import cliffs, devices, jobs, plausible, realistic, scheduler_perf, standard
from vsched.synthetic.workload import Object, Workload

__all__ = ["WORKLOADS", "Workload", "generate"]

WORKLOADS: dict[str, Workload] = {
    "realistic": realistic.WORKLOAD,
    **standard.WORKLOADS,
    **devices.WORKLOADS,
    **jobs.WORKLOADS,
    **cliffs.WORKLOADS,
    **plausible.WORKLOADS,
    **scheduler_perf.WORKLOADS,
}


def generate(name: str, nodes: int, pods: int, seed: int = 0) -> Iterator[Object]:
    """Generate the objects of a workload, which are the same for the same arguments.

    `pods` counts the pending pods, unless the workload's description says otherwise. Objects share nested
    values, so copy one deeply before changing it.
    """
    if name not in WORKLOADS:
        raise InputError(f"unknown workload {name!r}; the known ones are {', '.join(WORKLOADS)}")
    if nodes < 1 or pods < 0:
        raise InputError(f"workload {name}: nodes must be at least 1 and pods at least 0")
    return WORKLOADS[name].build(random.Random(seed), nodes, pods)
