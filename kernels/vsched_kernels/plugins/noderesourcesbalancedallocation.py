"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be used in equal shares.

Its score takes no part in equivalence classes. `bounds` calls these hooks itself.
"""

import math

from vsched_kernels import resources
from vsched_kernels.columns.tables import DENSE_RESOURCES, NONE
from vsched_kernels.compiler import Column, Grid, Id, Record, Struct, kernel
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.state import State


class BalancedResource(Record):
    """A resource whose use is balanced against the others."""

    resource: Id  # a tag
    amount: int  # what the cycle's pod requests of it


class BalancedAllocationState(Struct):
    """The plugin's arguments, and the resources that count for the cycle's pod."""

    configured: Grid[Id]  # by profile: the tags of its resources, and then NONE
    scored: Column[BalancedResource]  # those, less the scalar resources that the pod does not request
    scored_count: int
    fractions: Column[float]  # working space for `score_node`


state = plugin_state(__name__, BalancedAllocationState)


@kernel
def prepare_score(s: State) -> bool:
    """List the resources to balance, with the pod's request of each. Skip a pod that requests none."""
    own = state(s)
    requests = s.tables.requests[s.cycle.requests]
    own.scored_count = 0
    requests_any = False
    for resource in own.configured[s.cycle.profile]:
        if resource == NONE:
            break
        if resource < DENSE_RESOURCES:
            amount = resources.dense_request(requests, resource)
        else:
            row = resources.scalar_request_row(s, requests, resource)
            amount = 0 if row == NONE else s.tables.scalar_requests[row].amount
        requests_any |= amount != 0
        if resource < DENSE_RESOURCES or amount:
            own.scored[own.scored_count].resource = resource
            own.scored[own.scored_count].amount = amount
            own.scored_count += 1
    return requests_any or not s.features.balanced_skips_pods_without_requests


@kernel
def score_node(s: State, node: int) -> int:
    """Return 100 * (1 - the standard deviation of the used fractions), with the pod on the node.

    The result is truncated, so the floats are summed in upstream's order: one bit can change it.
    """
    own = state(s)
    fractions = own.fractions
    count = 0
    total = 0.0
    for i in range(own.scored_count):
        scored = own.scored[i]
        requested, allocatable = resources.usage(s, node, scored.resource)
        if allocatable:
            fractions[count] = min(float(requested + scored.amount) / float(allocatable), 1.0)
            total += fractions[count]
            count += 1
    deviation = 0.0
    if count == 2:
        deviation = abs((fractions[0] - fractions[1]) / 2)
    elif count > 2:
        mean = total / count
        squares = 0.0
        for i in range(count):
            squares += (fractions[i] - mean) * (fractions[i] - mean)
        deviation = math.sqrt(squares / count)
    return int((1 - deviation) * 100.0)
