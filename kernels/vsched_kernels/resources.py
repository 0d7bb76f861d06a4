"""Keeps account of what the pods on each node request, as upstream's NodeInfo does."""

from vsched_kernels.columns.tables import (
    CPU,
    DENSE_RESOURCES,
    EPHEMERAL_STORAGE,
    LARGEST,
    MEMORY,
    NONE,
    PODS,
    Requests,
    find_amount,
    rows,
)
from vsched_kernels.compiler import Column, Grid, inline, kernel, outline
from vsched_kernels.state import State


@inline
def requests_of(s: State, pod: int) -> Requests:
    """Return a pod's row of `Tables.requests`."""
    return s.tables.requests[s.tables.pods[pod].requests]


@inline
def dense_request(requests: Requests, resource: int) -> int:
    """Return how much a pod requests of a dense resource. Every pod takes one of PODS."""
    if resource == CPU:
        return requests.cpu
    if resource == MEMORY:
        return requests.memory
    return requests.ephemeral_storage if resource == EPHEMERAL_STORAGE else 1


@inline
def write_dense_requests(by_resource: Column[int], requests: Requests) -> None:
    """Fill a column with how much a pod requests of each dense resource."""
    by_resource[CPU] = requests.cpu
    by_resource[MEMORY] = requests.memory
    by_resource[EPHEMERAL_STORAGE] = requests.ephemeral_storage
    by_resource[PODS] = 1


@outline
def scalar_request_row(s: State, requests: Requests, resource: int) -> int:
    """Return the row of `Tables.scalar_requests` in which a pod requests a resource, or NONE."""
    for row in rows(requests.scalars):
        if s.tables.scalar_requests[row].resource == resource:
            return row
    return NONE


@inline
def request(s: State, requests: Requests, resource: int) -> int:
    """Return how much a pod requests of any resource."""
    if resource < DENSE_RESOURCES:
        return dense_request(requests, resource)
    row = scalar_request_row(s, requests, resource)
    return 0 if row == NONE else s.tables.scalar_requests[row].amount


@inline
def scalar_row(s: State, node: int, resource: int) -> int:
    """Return the row of `Tables.amounts` with a node's allocatable of a scalar resource, or NONE."""
    return find_amount(s.tables, s.tables.nodes[s.nodes.row[node]].scalars, resource)


@inline
def is_left_to_devices(s: State, node: int, resource: int) -> bool:
    """Return whether a DeviceClass stands behind a scalar resource, and a node has none of it itself."""
    return s.devices.backed[resource] != 0 and not _scalar_usage(s, node, resource)[1]


@inline
def usage(s: State, node: int, resource: int) -> tuple[int, int]:
    """Return how much of any resource a node's pods request, and the node's allocatable."""
    if resource < DENSE_RESOURCES:
        allocatable = s.resources.allocatable[resource, node]
        return allocatable - s.resources.free[resource, node], allocatable
    return _scalar_usage(s, node, resource)


@inline
def nonzero_usage(s: State, node: int, resource: int) -> tuple[int, int]:
    """Return `usage`, but with a default amount for each container that requests no CPU or no memory."""
    requested, allocatable = usage(s, node, resource)
    if resource <= MEMORY:
        requested = s.resources.nonzero_requested[resource, node]
    return requested, allocatable


@outline
def _scalar_usage(s: State, node: int, resource: int) -> tuple[int, int]:
    row = scalar_row(s, node, resource)
    if row == NONE:
        return 0, 0
    return s.resources.scalar_requested[row], s.tables.amounts[row].amount


@inline
def take_dense(free: Grid[int], node: int, requests: Requests, sign: int) -> None:
    """Take a pod's dense requests from a node's free amounts (+1), or give them back (-1)."""
    free[CPU, node] -= sign * requests.cpu
    free[MEMORY, node] -= sign * requests.memory
    free[EPHEMERAL_STORAGE, node] -= sign * requests.ephemeral_storage
    free[PODS, node] -= sign


@kernel
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Add a pod's requests to those of a node (+1), or take them off (-1)."""
    resources = s.resources
    requests = requests_of(s, pod)
    take_dense(resources.free, node, requests, sign)
    resources.nonzero_requested[CPU, node] += sign * requests.nonzero_cpu
    resources.nonzero_requested[MEMORY, node] += sign * requests.nonzero_memory
    for row in rows(requests.scalars):
        request = s.tables.scalar_requests[row]
        node_row = scalar_row(s, node, request.resource)
        if node_row != NONE:
            resources.scalar_requested[node_row] += sign * request.amount


@kernel
def recount_node(s: State, node: int) -> None:
    """Take a node's allocatable from its row, which is new, and count its pods against that."""
    resources = s.resources
    declared = s.tables.nodes[s.nodes.row[node]]
    resources.allocatable[CPU, node] = declared.cpu
    resources.allocatable[MEMORY, node] = declared.memory
    resources.allocatable[EPHEMERAL_STORAGE, node] = declared.ephemeral_storage
    resources.allocatable[PODS, node] = declared.pods
    for resource in range(DENSE_RESOURCES):
        resources.free[resource, node] = resources.allocatable[resource, node]
    resources.nonzero_requested[CPU, node] = resources.nonzero_requested[MEMORY, node] = 0
    for row in rows(declared.scalars):
        resources.scalar_requested[row] = 0
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        count_pod(s, pod, node, 1)
        pod = s.placements[pod].next


@inline
def note_free(s: State, node: int) -> None:
    """Lower `Resources.least_free` to what a node has free now."""
    least_free = s.resources.least_free
    for resource in range(DENSE_RESOURCES):
        least_free[resource, node >> 6] = min(
            least_free[resource, node >> 6], s.resources.free[resource, node]
        )


@kernel
def refresh(s: State) -> None:
    """Work out anew the least that nodes have, and have free."""
    own = s.resources
    own.least_allocatable[:] = LARGEST
    for resource in range(DENSE_RESOURCES):
        own.least_free[resource][:] = LARGEST
    for node in range(s.nodes.end):
        if s.nodes.row[node] != NONE:
            note_free(s, node)
            for resource in range(DENSE_RESOURCES):
                own.least_allocatable[resource] = min(
                    own.least_allocatable[resource], own.allocatable[resource, node]
                )
