"""Which workloads to measure, and at what sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vsched import synthetic
from vsched.errors import InputError
from vsched.io.atomic import open_output
from vsched.io.lists import write_json_list
from vsched.synthetic import cliffs, devices, jobs, plausible, scheduler_perf, standard
from vsched.synthetic.workload import Object

# The names that stand for several workloads on the command line.
GROUPS = {
    "standard": list(standard.WORKLOADS),
    "devices": list(devices.WORKLOADS),
    "jobs": list(jobs.WORKLOADS),
    "cliffs": list(cliffs.WORKLOADS),
    "plausible": list(plausible.WORKLOADS),
    "scheduler-perf": list(scheduler_perf.WORKLOADS),
    "all": list(synthetic.WORKLOADS),
}


@dataclass(frozen=True)
class Case:
    """One workload at one size."""

    workload: str
    nodes: int
    pods: int
    seed: int = 0
    kubernetes_version: str | None = None  # the release to decide as, if not the default one

    def __str__(self) -> str:
        return f"{self.workload}, {self.nodes:,} nodes, {self.pods:,} pods"

    @property
    def config(self) -> Object | None:
        """The scheduler configuration that the workload needs, if not the default one."""
        return synthetic.WORKLOADS[self.workload].config

    @property
    def has_gangs(self) -> bool:
        """Whether the workload has gangs, which kube-scheduler does not know."""
        return synthetic.WORKLOADS[self.workload].has_gangs

    @property
    def queued(self) -> bool:
        """Whether the workload's jobs wait for admission, and are to be decided."""
        return synthetic.WORKLOADS[self.workload].queued

    @property
    def tie_seed(self) -> int | None:
        """The seed to schedule with, or None if ties go by node name."""
        return self.seed if synthetic.WORKLOADS[self.workload].random_ties else None

    def objects(self) -> Iterator[Object]:
        """Generate the cluster's manifests."""
        return synthetic.generate(self.workload, self.nodes, self.pods, self.seed)

    def write(self, path: Path) -> None:
        """Write the cluster to a file, as a JSON list."""
        with open_output(path) as stream:
            write_json_list(self.objects(), stream)


def select_cases(
    names: Sequence[str],
    nodes: Sequence[int] = (),
    pods: Sequence[int] = (),
    seed: int = 0,
    kubernetes_version: str | None = None,
) -> list[Case]:
    """Return each named workload at every combination of sizes. A size not given is the workload's own."""
    workloads = [workload for name in names or ["standard"] for workload in _expand(name)]
    cases = (
        Case(workload, node_count, pod_count, seed, kubernetes_version)
        for workload in workloads
        for node_count in nodes or [synthetic.WORKLOADS[workload].nodes]
        for pod_count in pods or [synthetic.WORKLOADS[workload].pods]
    )
    return list(dict.fromkeys(cases))


def _expand(name: str) -> list[str]:
    """Return the workloads that a name stands for."""
    if name in GROUPS:
        return GROUPS[name]
    if name not in synthetic.WORKLOADS:
        raise InputError(f"unknown workload or group {name!r}; `vsched bench --list` shows them")
    return [name]
