"""What a placed pod counts for while it may be in the middle of an in-place resize.

A pod has three sets of amounts: those that its spec asks for, those that the kubelet has allocated, and those
that it runs with. It holds the largest. If the resize is infeasible, the spec does not count.
"""

from typing import NamedTuple

from msgspec.structs import replace

from vsched.features import Features
from vsched.objects.fields import amounts
from vsched.objects.pod import ContainerStatus, PodStatus
from vsched.objects.requests import CONTAINER, INIT, Amounts, Demand, Demands, larger


class _Report(NamedTuple):
    """What the kubelet says of a container or a pod. None stands for a field that is absent."""

    allocated: Amounts | None
    actual: Amounts | None

    def held(self, wanted: Amounts) -> Amounts:
        """Return the largest of both reports and of what the spec wants."""
        return larger(wanted, larger(self.actual or {}, self.allocated or {}))


def is_infeasible(status: PodStatus) -> bool:
    """Tell whether the kubelet has refused a pod's resize for good."""
    pending = status.condition("PodResizePending")
    return pending is not None and pending.reason == "Infeasible"


def resized(demands: Demands, status: PodStatus, features: Features) -> list[Demands]:
    """Return the forms of a placed pod's demands, of which the largest counts for each resource."""
    infeasible = is_infeasible(status)
    reports = {
        each.name: _read(each, f"status.{path}[{index}]")
        for path, statuses in (
            ("containerStatuses", status.container_statuses),
            ("initContainerStatuses", status.init_container_statuses),
        )
        for index, each in enumerate(statuses or ())
    }
    whole = _read(status, "status")
    if whole.actual is not None:
        held = whole.held({} if infeasible else demands.pod_level)
        demands = replace(demands, pod_level={name: held.get(name, 0) for name in demands.pod_level})
    if features.resize_takes_largest_sum:
        return _three_sums(demands, reports, whole, infeasible)

    containers = []
    for container in demands.containers:
        report = reports.get(container.name)
        if container.role != INIT and report and report.actual is not None:
            container = replace(container, requests=report.held({} if infeasible else container.requests))
        containers.append(container)
    return [replace(demands, containers=containers)]


def _three_sums(
    demands: Demands, reports: dict[str | None, _Report], whole: _Report, infeasible: bool
) -> list[Demands]:
    """Return the pod as it is allocated, as it runs, and unless that is infeasible as its spec has it."""
    if whole.allocated is not None and whole.actual:
        allocated, actual = (
            [Demand(CONTAINER, None, whole.allocated)],
            [Demand(CONTAINER, None, whole.actual)],
        )
    else:
        allocated, actual = [], []
        for container in demands.containers:
            report = reports.get(container.name, _Report(None, None))
            wanted = {} if infeasible else container.requests
            granted = wanted if report.allocated is None else report.allocated
            allocated.append(replace(container, requests=granted))
            actual.append(replace(container, requests=report.actual or granted))
    forms = [replace(demands, containers=allocated), replace(demands, containers=actual)]
    return forms if infeasible else [demands, *forms]


def _read(status: ContainerStatus | PodStatus, path: str) -> _Report:
    allocated = actual = None
    if status.allocated_resources is not None:
        allocated = amounts(status.allocated_resources, f"{path}.allocatedResources")
    if status.resources is not None:
        actual = amounts(status.resources.requests, f"{path}.resources.requests")
    return _Report(allocated, actual)
