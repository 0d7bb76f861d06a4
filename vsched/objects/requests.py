"""What a pod asks of a node, summed as kube-scheduler sums it. Amounts are thousandths."""

from msgspec import Struct
from msgspec.structs import replace

from vsched.objects.fields import amounts
from vsched.objects.pod import PodStatus

Amounts = dict[str, int]

CONTAINER, SIDECAR, INIT = range(3)

# What NodeResourcesFit's score takes a container to request when it names no amount.
NONZERO_DEFAULTS = {"cpu": 100, "memory": 200 * 2**20 * 1000}


class Demand(Struct, gc=False):
    """One container's requests."""

    role: int
    name: str | None
    requests: Amounts


class Demands(Struct, gc=False):
    containers: list[Demand]  # init containers first, in their order
    pod_level: Amounts
    overhead: Amounts


def is_pod_level(resource: str) -> bool:
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")


def is_scalar(resource: str) -> bool:
    """Whether the scheduler counts a resource other than CPU, memory, ephemeral storage and pods."""
    if "/" in resource:
        return "kubernetes.io/" in resource or not resource.startswith("requests.")
    return resource.startswith(("hugepages-", "attachable-volumes-"))


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource and not resource.startswith("requests.")


def aggregate(containers: list[Demand]) -> Amounts:
    """The most that a pod's containers request at one time."""
    if len(containers) == 1:
        return containers[0].requests
    running: Amounts = {}
    peak: Amounts = {}
    for each in containers:
        if each.role == INIT:
            peak = _larger(peak, _sum(running, each.requests))
        else:
            running = _sum(running, each.requests)
    return _larger(running, peak)


def totals(demands: Demands) -> tuple[Amounts, Amounts, Amounts]:
    """A pod's real requests, and those that NodeResourcesFit scores once it is placed and before."""
    containers, pod_level, overhead = demands.containers, demands.pod_level, demands.overhead
    real = scored = aggregate(containers)
    for container in containers:
        if "cpu" not in container.requests or "memory" not in container.requests:
            scored = _with_defaults(containers, NONZERO_DEFAULTS)
            break
    placed = scored
    if pod_level:
        real = real | pod_level
        absent = {name: amount for name, amount in NONZERO_DEFAULTS.items() if name not in real | overhead}
        placed = _with_defaults(containers, absent) | pod_level
    if overhead:
        return _sum(real, overhead), _sum(placed, overhead), _sum(scored, overhead)
    return real, placed, scored


def resized(demands: Demands, status: PodStatus, infeasible: bool) -> Demands:
    """A placed pod holds the most of what it asks for, what it was allocated and what it has."""
    reported = {}
    for path, statuses in (
        ("containerStatuses", status.container_statuses),
        ("initContainerStatuses", status.init_container_statuses),
    ):
        for index, each in enumerate(statuses or ()):
            if each.resources is not None:
                at = f"status.{path}[{index}]"
                reported[each.name] = _larger(
                    amounts(each.resources.requests, f"{at}.resources.requests"),
                    amounts(each.allocated_resources, f"{at}.allocatedResources"),
                )
    containers = [
        replace(each, requests=_larger({} if infeasible else each.requests, reported[each.name]))
        if each.role != INIT and each.name in reported
        else each
        for each in demands.containers
    ]
    return replace(demands, containers=containers)


def _with_defaults(containers: list[Demand], defaults: Amounts) -> Amounts:
    return aggregate([replace(each, requests=defaults | each.requests) for each in containers])


def _sum(first: Amounts, second: Amounts) -> Amounts:
    return first | {name: amount + first.get(name, 0) for name, amount in second.items()}


def _larger(first: Amounts, second: Amounts) -> Amounts:
    return first | {name: max(amount, first.get(name, 0)) for name, amount in second.items()}
