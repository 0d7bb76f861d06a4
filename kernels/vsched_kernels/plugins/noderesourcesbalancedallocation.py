"""NodeResourcesBalancedAllocation: prefers nodes whose resources would be used in equal shares.

Its score takes no part in equivalence classes. `bounds` calls these hooks itself.
"""

import math

from vsched_kernels import resources
from vsched_kernels.columns.tables import DENSE_RESOURCES, NONE
from vsched_kernels.compiler import Column, Grid, Id, Record, Struct, inline, kernel
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.state import State

NO_CHANGE = 75  # the score for a pod that leaves a node's balance as it is
_LAST_BIT = 62


class BalancedResource(Record):
    """A resource whose use is balanced against the others."""

    resource: Id  # a tag
    amount: int  # what the cycle's pod requests of it


class BalancedAllocationState(Struct):
    """The plugin's arguments, and the resources that count for the cycle's pod."""

    configured: Grid[Id]  # by profile: the tags of its resources, and then NONE
    scored: Column[BalancedResource]  # those, less the scalar resources that the pod does not request
    scored_count: int
    selection: int  # equal for two pods of a profile only if `scored` has the same resources for both
    fractions: Column[float]  # working space for `balance`


state = plugin_state(__name__, BalancedAllocationState)


@kernel
def prepare_score(s: State) -> bool:
    """List the resources to balance, with the pod's request of each. Skip a pod that requests none."""
    own = state(s)
    requests = s.tables.requests[s.cycle.requests]
    own.scored_count = own.selection = 0
    requests_any = False
    configured = own.configured[s.cycle.profile]
    for position in range(len(configured)):
        resource = configured[position]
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
            own.selection |= 1 << min(position, _LAST_BIT)
    # With more resources than bits, only pods with equal requests are known to select the same ones.
    if own.selection >> _LAST_BIT:
        own.selection = -1 - s.cycle.requests
    return requests_any or not s.features.balanced_skips_pods_without_requests


@inline
def score_node(s: State, node: int) -> int:
    """Return the node's balance with the pod on it or, in later releases, a score for the change in it."""
    with_pod = balance(s, node, 1)
    return _score_of_change(with_pod, balance(s, node, 0)) if s.features.balanced_scores_change else with_pod


@inline
def _score_of_change(with_pod: int, without_pod: int) -> int:
    """Return 75 plus half the change in balance, rounded down. Both are from 50 to 100."""
    return (NO_CHANGE * 2 + with_pod - without_pod) >> 1


@kernel
def balance(s: State, node: int, pods: int) -> int:
    """Return 100 * (1 - the standard deviation of the used fractions), with the pod (1) or without it (0).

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
            fractions[count] = fraction(requested + pods * scored.amount, allocatable)
            total += fractions[count]
            count += 1
    if count < 2:
        return 100
    if count == 2:
        return balance_of_two(fractions[0], fractions[1])
    mean = total / count
    squares = 0.0
    for i in range(count):
        squares += (fractions[i] - mean) * (fractions[i] - mean)
    return int((1 - math.sqrt(squares / count)) * 100.0)


@inline
def fraction(requested: int, allocatable: int) -> float:
    """Return the part of a node's allocatable that is requested, at most 1."""
    return min(float(requested) / float(allocatable), 1.0)


@inline
def balance_of_two(first: float, second: float) -> int:
    """Return the balance of a node that has these fractions of two resources in use."""
    return int((1 - abs((first - second) / 2)) * 100.0)
