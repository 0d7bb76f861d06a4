"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be used in equal shares."""

import math

from vsched_kernels.columns.tables import CPU, DENSE_RESOURCES, EPHEMERAL_STORAGE, MEMORY, NONE, rows
from vsched_kernels.compiler import kernel
from vsched_kernels.plugins.noderesourcesfit import request_row, usage
from vsched_kernels.state import State


@kernel
def prepare_score(s: State) -> bool:
    resources, requests = s.resources, s.tables.requests[s.cycle.requests]
    resources.balanced_count, requests_any = 0, False
    for row in rows(s.profiles.profiles[s.cycle.profile].balanced_resources):
        resource, scored = s.profiles.items[row].value, resources.balanced[resources.balanced_count]
        scored.resource = resource
        if resource == CPU:
            scored.amount = requests.cpu
        elif resource == MEMORY:
            scored.amount = requests.memory
        elif resource == EPHEMERAL_STORAGE:
            scored.amount = requests.ephemeral_storage
        else:
            request = request_row(s, requests.scalars, resource)
            scored.amount = 0 if request == NONE else s.tables.scalar_requests[request].amount
        requests_any |= scored.amount != 0
        resources.balanced_count += resource < DENSE_RESOURCES or scored.amount != 0
    return requests_any


@kernel
def score_node(s: State, node: int) -> int:
    """100 * (1 - the standard deviation of the used fractions). It truncates, so order matters."""
    fractions, count, total = s.resources.fractions, 0, 0.0
    for i in range(s.resources.balanced_count):
        scored = s.resources.balanced[i]
        used, allocatable = usage(s, node, scored.resource)
        if allocatable:
            fractions[count] = min(float(used + scored.amount) / float(allocatable), 1.0)
            total += fractions[count]
            count += 1
    deviation = 0.0
    if count == 2:
        deviation = abs((fractions[0] - fractions[1]) / 2)
    elif count > 2:
        mean, squares = total / count, 0.0
        for i in range(count):
            squares += (fractions[i] - mean) * (fractions[i] - mean)
        deviation = math.sqrt(squares / count)
    return int((1 - deviation) * 100.0)
