"""NodeResourcesFit: whether a node has room for the pod's requests, and how full it would then be."""

from vsched_kernels.columns.profiles import LEAST_ALLOCATED, MOST_ALLOCATED, REQUESTED_TO_CAPACITY_RATIO
from vsched_kernels.columns.tables import (
    CPU,
    DENSE_RESOURCES,
    EPHEMERAL_STORAGE,
    MEMORY,
    NONE,
    PODS,
    Requests,
    Span,
    find_amount,
    rows,
)
from vsched_kernels.compiler import Grid, inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import cached as masks
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.state import EVERY_NODE, State
from vsched_kernels.state import changed_nodes as journal
from vsched_kernels.state.filter_status import UNRESOLVABLE

# The reasons are a bit for each dense resource, then one for each of the pod's scalar requests.

# Asking this many nodes about a scalar is quicker than keeping their answers.
_FEW_NODES = 16


@inline
def scalar_row(s: State, node: int, resource: int) -> int:
    return find_amount(s.tables, s.tables.nodes[s.nodes.row[node]].scalars, resource)


@kernel
def prepare_filter(s: State) -> bool:
    resources, requests = s.resources, s.tables.requests[s.cycle.requests]
    wanted = resources.wanted
    wanted[CPU], wanted[MEMORY] = requests.cpu, requests.memory
    wanted[EPHEMERAL_STORAGE], wanted[PODS] = requests.ephemeral_storage, 1
    resources.scalar_count = 0
    for row in rows(requests.scalars):
        request = s.tables.scalar_requests[row]
        if request.amount and not s.profiles.ignored[s.cycle.profile, request.resource]:
            scalar = resources.scalars[resources.scalar_count]
            scalar.resource, scalar.amount, scalar.supposed = request.resource, request.amount, 0
            scalar.reason = DENSE_RESOURCES + row - (requests.scalars >> 32)
            resources.scalar_count += 1
    return True


@kernel
def filter_node(s: State, node: int) -> int:
    resources, verdict = s.resources, 0
    for resource in range(DENSE_RESOURCES):
        wanted = resources.wanted[resource]
        if wanted and wanted > resources.free[resource, node] - resources.supposed[resource]:
            verdict |= 1 << resource
            if resource != PODS and wanted > resources.allocatable[resource, node]:
                verdict |= UNRESOLVABLE
    for i in range(resources.scalar_count):
        verdict |= _filter_scalar(s, i, node)
    return verdict


@outline
def _filter_scalar(s: State, index: int, node: int) -> int:
    scalar = s.resources.scalars[index]
    row = scalar_row(s, node, scalar.resource)
    if row == NONE or scalar.amount > s.tables.amounts[row].amount:
        return 1 << scalar.reason | UNRESOLVABLE
    free = s.tables.amounts[row].amount - s.resources.scalar_used[row] - scalar.supposed
    return 1 << scalar.reason if scalar.amount > free else 0


@kernel
def declare_filter(s: State) -> None:
    resources = s.resources
    for resource in range(DENSE_RESOURCES):
        wanted = resources.wanted[resource]
        if wanted:
            groups.depend_on(s, planes.below(s, resources.free[resource], wanted))
        if wanted and resource != PODS:
            groups.depend_on(s, planes.below(s, resources.allocatable[resource], wanted))
    for i in range(resources.scalar_count):
        short, too_small = short_of_scalar(s, i)
        groups.depend_on(s, short)
        groups.depend_on(s, too_small)


@outline
def short_of_scalar(s: State, index: int) -> tuple[int, int]:
    """The planes of the nodes that are short of one scalar, and of those that could never do."""
    scalar = s.resources.scalars[index]
    offering = masks.tagged(s, scalar.resource)
    offered = planes.count(s, offering)
    if offered <= _FEW_NODES:
        return _survey_scalar(s, index, offering, planes.scratch(s), planes.scratch(s))
    short = masks.lookup(s, masks.SHORT, scalar.resource, scalar.amount)
    known, slot = s.masks.cache.hit, short - s.masks.first_plane
    too_small = masks.lookup(s, masks.TOO_SMALL, scalar.resource, scalar.amount)
    if known and s.masks.cache.hit and journal.reaches(s, s.masks.clocks[slot], offered):
        for clock in range(s.masks.clocks[slot], s.nodes.clock):
            node = journal.changed(s, clock)
            if node != NONE and _filter_scalar(s, index, node):
                planes.add(s, short, node)
            elif node != NONE:
                planes.discard(s, short, node)
    else:
        _survey_scalar(s, index, offering, short, too_small)
    s.masks.clocks[slot] = s.nodes.clock
    return short, too_small


@kernel
def _survey_scalar(s: State, index: int, offering: int, short: int, too_small: int) -> tuple[int, int]:
    planes.copy(s, short, EVERY_NODE)
    planes.copy(s, too_small, EVERY_NODE)
    node = planes.first(s, offering)
    while node != NONE:
        verdict = _filter_scalar(s, index, node)
        if not verdict:
            planes.discard(s, short, node)
        if not verdict & UNRESOLVABLE:
            planes.discard(s, too_small, node)
        node = planes.after(s, offering, node)
    return short, too_small


@kernel
def suppose(s: State, pod: int, node: int, sign: int) -> None:
    requests, supposed = s.tables.requests[s.tables.pods[pod].requests], s.resources.supposed
    supposed[CPU] += sign * requests.cpu
    supposed[MEMORY] += sign * requests.memory
    supposed[EPHEMERAL_STORAGE] += sign * requests.ephemeral_storage
    supposed[PODS] += sign
    for i in range(s.resources.scalar_count):
        for row in rows(requests.scalars):
            if s.tables.scalar_requests[row].resource == s.resources.scalars[i].resource:
                s.resources.scalars[i].supposed += sign * s.tables.scalar_requests[row].amount


@kernel
def forget(s: State) -> None:
    for resource in range(DENSE_RESOURCES):
        s.resources.supposed[resource] = 0
    for i in range(s.resources.scalar_count):
        s.resources.scalars[i].supposed = 0


@inline
def take(free: Grid[int], node: int, requests: Requests, sign: int) -> None:
    """Take what a pod requests of the dense resources from a node's, or give it back."""
    free[CPU, node] -= sign * requests.cpu
    free[MEMORY, node] -= sign * requests.memory
    free[EPHEMERAL_STORAGE, node] -= sign * requests.ephemeral_storage
    free[PODS, node] -= sign


@kernel
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    resources, requests = s.resources, s.tables.requests[s.tables.pods[pod].requests]
    take(resources.free, node, requests, sign)
    resources.nonzero[CPU, node] += sign * requests.nonzero_cpu
    resources.nonzero[MEMORY, node] += sign * requests.nonzero_memory
    for row in rows(requests.scalars):
        request = s.tables.scalar_requests[row]
        held = scalar_row(s, node, request.resource)
        if held != NONE:
            resources.scalar_used[held] += sign * request.amount


@outline
def request_row(s: State, scalars: Span, resource: int) -> int:
    for row in rows(scalars):
        if s.tables.scalar_requests[row].resource == resource:
            return row
    return NONE


@inline
def usage(s: State, node: int, resource: int) -> tuple[int, int]:
    """What a node's pods really request of a resource, and its allocatable."""
    if resource < DENSE_RESOURCES:
        allocatable = s.resources.allocatable[resource, node]
        return allocatable - s.resources.free[resource, node], allocatable
    return _scalar_usage(s, node, resource)


@inline
def scored_usage(s: State, node: int, resource: int) -> tuple[int, int]:
    """As `usage`, but a pod that requests no CPU or no memory counts for some."""
    used, allocatable = usage(s, node, resource)
    return s.resources.nonzero[resource, node] if resource <= MEMORY else used, allocatable


@outline
def _scalar_usage(s: State, node: int, resource: int) -> tuple[int, int]:
    row = scalar_row(s, node, resource)
    if row == NONE:
        return 0, 0
    return s.resources.scalar_used[row], s.tables.amounts[row].amount


@kernel
def prepare_score(s: State) -> bool:
    resources, requests = s.resources, s.tables.requests[s.cycle.requests]
    resources.fit_count = 0
    for row in rows(s.profiles.profiles[s.cycle.profile].fit_resources):
        item, scored = s.profiles.items[row], resources.fit[resources.fit_count]
        scored.resource, scored.weight = item.value, item.weight
        if item.value == CPU:
            scored.amount = requests.scored_cpu
        elif item.value == MEMORY:
            scored.amount = requests.scored_memory
        elif item.value == EPHEMERAL_STORAGE:
            scored.amount = requests.ephemeral_storage
        else:
            request = request_row(s, requests.scalars, item.value)
            scored.amount = 0 if request == NONE else s.tables.scalar_requests[request].scored
        resources.fit_count += item.value < DENSE_RESOURCES or scored.amount != 0
    return True


@kernel
def score_node(s: State, node: int) -> int:
    """The weighted mean, over the resources that the node has, of a score for each one's utilization."""
    profile = s.profiles.profiles[s.cycle.profile]
    total = weights = 0
    for i in range(s.resources.fit_count):
        scored = s.resources.fit[i]
        used, allocatable = scored_usage(s, node, scored.resource)
        if not allocatable:
            continue
        used = min(used + scored.amount, allocatable)
        if profile.fit_strategy == LEAST_ALLOCATED:
            score, weight = (allocatable - used) * 100 // allocatable, scored.weight
        elif profile.fit_strategy == MOST_ALLOCATED:
            score, weight = used * 100 // allocatable, scored.weight
        else:
            score, weight = shaped(s, used * 100 // allocatable, scored.weight)
        total += score * weight
        weights += weight
    return mean(s, total, weights)


@inline
def shaped(s: State, utilization: int, weight: int) -> tuple[int, int]:
    """RequestedToCapacityRatio's score for a resource, and its weight: one that scores 0 is left out."""
    score = s.profiles.items[(s.profiles.profiles[s.cycle.profile].fit_shape >> 32) + utilization].value
    return score, weight if score else 0


@inline
def mean(s: State, total: int, weights: int) -> int:
    """Only RequestedToCapacityRatio rounds to the nearest."""
    if not weights:
        return 0
    if s.profiles.profiles[s.cycle.profile].fit_strategy == REQUESTED_TO_CAPACITY_RATIO:
        return (2 * total + weights) // (2 * weights)
    return total // weights
