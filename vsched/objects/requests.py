"""Sum what a pod asks of a node, as kube-scheduler does. Amounts are in thousandths."""

from msgspec import Struct
from msgspec.structs import replace

from vsched.features import DEFAULT_FEATURES, Features

Amounts = dict[str, int]  # thousandths, by resource

# A container's role. A sidecar is an init container with restartPolicy Always, which goes on running.
CONTAINER, SIDECAR, INIT = range(3)

# What NodeResourcesFit's score takes a container to request when it names no amount.
NONZERO_DEFAULTS = {"cpu": 100, "memory": 200 * 2**20 * 1000}


class Demand(Struct, gc=False):
    """One container's requests."""

    role: int  # CONTAINER, SIDECAR or INIT
    name: str | None
    requests: Amounts


class Demands(Struct, gc=False):
    """All the parts of a pod's request, before they are summed."""

    containers: list[Demand]  # init containers first, in their order
    pod_level: Amounts  # spec.resources.requests
    overhead: Amounts


def is_pod_level(resource: str) -> bool:
    """Return whether `spec.resources` may set a resource for the pod as a whole."""
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")


def is_scalar(resource: str) -> bool:
    """Return whether a resource is one that the scheduler counts beside CPU, memory, storage and pods."""
    if "/" in resource:
        return "kubernetes.io/" in resource or not resource.startswith("requests.")
    return resource.startswith(("hugepages-", "attachable-volumes-"))


def is_extended(resource: str) -> bool:
    """Return whether a resource is an extended one, such as nvidia.com/gpu: named outside kubernetes.io."""
    return "/" in resource and "kubernetes.io/" not in resource and not resource.startswith("requests.")


def aggregate(containers: list[Demand]) -> Amounts:
    """Return the most that a pod's containers request at any one time."""
    if len(containers) == 1:
        return containers[0].requests
    running: Amounts = {}  # the sum of the sidecars and ordinary containers so far
    peak: Amounts = {}  # the most that an init container needs, with the sidecars that started before it
    for each in containers:
        if each.role == INIT:
            peak = larger(peak, _sum(running, each.requests))
        else:
            running = _sum(running, each.requests)
    return larger(running, peak)


def totals(demands: Demands, features: Features = DEFAULT_FEATURES) -> tuple[Amounts, Amounts, Amounts]:
    """Return a pod's requests in three forms, each with its overhead.

    The first is the real requests, which must fit. The others are for NodeResourcesFit's score, where
    NONZERO_DEFAULTS stand in for what a container leaves out: the second is what the pod counts for once it
    is on a node, and the third while it is being scored. Only the third ignores pod-level requests.
    """
    containers = demands.containers
    pod_level = demands.pod_level
    overhead = demands.overhead
    real = scored = aggregate(containers)
    for container in containers:
        if "cpu" not in container.requests or "memory" not in container.requests:
            scored = _with_defaults(containers, NONZERO_DEFAULTS)
            break
    placed = scored
    if not features.scores_placed_sidecars and len(containers) > 1:
        placed = _without_sidecars(containers)
    if pod_level:
        real = real | pod_level
        absent = {name: amount for name, amount in NONZERO_DEFAULTS.items() if name not in real | overhead}
        placed = _with_defaults(containers, absent) | pod_level
    if overhead:
        return _sum(real, overhead), _sum(placed, overhead), _sum(scored, overhead)
    return real, placed, scored


def largest_totals(alternatives: list[Demands], features: Features) -> tuple[Amounts, Amounts, Amounts]:
    """Return `totals`, with the largest amount of each resource among some forms of one pod."""
    real, placed, scored = totals(alternatives[0], features)
    for demands in alternatives[1:]:
        other_real, other_placed, other_scored = totals(demands, features)
        real, placed, scored = (
            larger(real, other_real),
            larger(placed, other_placed),
            larger(scored, other_scored),
        )
    return real, placed, scored


def _without_sidecars(containers: list[Demand]) -> Amounts:
    """Return the larger of the ordinary containers' sum and the largest step of starting the pod.

    Each ordinary container gets NONZERO_DEFAULTS, and each step gets them once.
    """
    sidecars: Amounts = {}
    peak: Amounts = {}
    for each in containers:
        if each.role != CONTAINER:
            step = _sum(sidecars, each.requests)
            peak = larger(peak, NONZERO_DEFAULTS | step)
            sidecars = step if each.role == SIDECAR else sidecars
    return larger(
        _with_defaults([each for each in containers if each.role == CONTAINER], NONZERO_DEFAULTS), peak
    )


def _with_defaults(containers: list[Demand], defaults: Amounts) -> Amounts:
    """Aggregate containers, with `defaults` for the resources that a container does not request."""
    return aggregate([replace(each, requests=defaults | each.requests) for each in containers])


def _sum(first: Amounts, second: Amounts) -> Amounts:
    return first | {name: amount + first.get(name, 0) for name, amount in second.items()}


def larger(first: Amounts, second: Amounts) -> Amounts:
    """Return the larger amount of each resource."""
    return first | {name: max(amount, first.get(name, 0)) for name, amount in second.items()}
