"""Says how large a pod is, so that a gang's members can be tried largest first."""

from vsched_kernels import resources
from vsched_kernels.columns.tables import DENSE_RESOURCES, NONE, PODS, first_row, rows
from vsched_kernels.compiler import inline, kernel
from vsched_kernels.state import State


@kernel
def of(s: State, pod: int) -> float:
    """Return how many devices a pod claims, plus its largest request as a share of the largest node."""
    if not s.gangs.knows_most_allocatable:
        _find_most_allocatable(s)
    most = s.gangs.most_allocatable
    requests = resources.requests_of(s, pod)
    share = 0.0
    for resource in range(PODS):
        share = max(share, resources.dense_request(requests, resource) / max(most[resource], 1))
    for row in rows(requests.scalars):
        request = s.tables.scalar_requests[row]
        share = max(share, request.amount / max(most[request.resource], 1))
    return _devices(s, pod) + share


@inline
def _devices(s: State, pod: int) -> int:
    """Return how many devices the first alternatives of a pod's requests ask for. All counts as one."""
    tables = s.devices.tables
    total = 0
    if s.tables.pods[pod].claims != NONE:
        for spec in rows(s.tables.pod_claims[s.tables.pods[pod].claims].specs):
            for request in rows(tables.specs[s.tables.ids[spec]].requests):
                total += max(tables.alternatives[first_row(tables.requests[request].alternatives)].count, 1)
    return total


@kernel
def _find_most_allocatable(s: State) -> None:
    most = s.gangs.most_allocatable
    most[:] = 0
    for node in range(s.nodes.end):
        if s.nodes.row[node] == NONE:
            continue
        for resource in range(DENSE_RESOURCES):
            most[resource] = max(most[resource], s.resources.allocatable[resource, node])
        for row in rows(s.tables.nodes[s.nodes.row[node]].scalars):
            amount = s.tables.amounts[row]
            most[amount.resource] = max(most[amount.resource], amount.amount)
    s.gangs.knows_most_allocatable = True
