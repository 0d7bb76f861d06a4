"""NodeResourcesFit: whether a node has room for the pod's requests, and how full it would then be.

The filter's reasons are a bit for each dense resource, and then one for each of the pod's scalar requests.
The score takes no part in equivalence classes. `bounds` calls its hooks itself.
"""

from vsched_kernels import resources
from vsched_kernels.columns.tables import (
    CPU,
    DENSE_RESOURCES,
    EPHEMERAL_STORAGE,
    MEMORY,
    NONE,
    PODS,
    first_row,
    rows,
)
from vsched_kernels.compiler import Byte, Column, Grid, Id, Record, Struct, inline, kernel, outline
from vsched_kernels.nodesets import bitsets, cached, classes, scratch
from vsched_kernels.plugins.helper import free_amounts
from vsched_kernels.plugins.registry import number, plugin_state
from vsched_kernels.state import ALL_NODES, NodeSet, State, changed_nodes, nominee_traits
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus

# The scoring strategies.
LEAST_ALLOCATED, MOST_ALLOCATED, REQUESTED_TO_CAPACITY_RATIO = range(3)

_PLUGIN = number(__name__)
# The kinds of cached node sets.
_SHORT, _TOO_SMALL = range(2)
# Asking this many nodes about a scalar resource is quicker than keeping their answers.
_FEW_NODES = 16


class ScoredResource(Record):
    """A resource that the score takes into account."""

    resource: Id  # a tag
    weight: int
    amount: int  # what the cycle's pod counts for; unused in `FitState.configured`


class WantedScalar(Record):
    """A scalar resource that the cycle's pod requests."""

    resource: Id  # a tag
    reason_bit: Id  # the index of the bit of the status that says a node has too little of it
    amount: int
    dry_run_delta: int  # how much more of it a dry run has requested on its node


class FitState(Struct):
    """The plugin's arguments, and what the cycle's pod requests."""

    strategies: Column[Id]  # by profile
    configured: Grid[ScoredResource]  # by profile: the resources to score, and then one whose tag is NONE
    curve_scores: Grid[Id]  # by profile and percent used: RequestedToCapacityRatio's score
    ignored: Grid[Byte]  # by profile and tag: whether the filter passes over that resource

    wanted: Column[int]  # by dense resource: the pod's request
    dry_run_delta: Column[int]  # by dense resource: how much more a dry run has requested on its node
    scalars: Column[WantedScalar]  # the scalar resources that it requests some of, and that are not ignored
    scalar_count: int

    strategy: int  # that of the pod's profile
    scored: Column[ScoredResource]  # the configured resources, less the scalars that the pod does not request
    scored_count: int


state = plugin_state(__name__, FitState)


@kernel
def prepare_filter(s: State) -> bool:
    """List what the pod requests."""
    own = state(s)
    requests = s.tables.requests[s.cycle.requests]
    resources.write_dense_requests(own.wanted, requests)
    own.scalar_count = 0
    for row in rows(requests.scalars):
        request = s.tables.scalar_requests[row]
        if request.amount and not own.ignored[s.cycle.profile, request.resource]:
            scalar = own.scalars[own.scalar_count]
            scalar.resource = request.resource
            scalar.reason_bit = DENSE_RESOURCES + row - first_row(requests.scalars)
            scalar.amount = request.amount
            scalar.dry_run_delta = 0
            own.scalar_count += 1
    return True


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a node for each resource of which it has less free than the pod requests."""
    own = state(s)
    status = 0
    for resource in range(DENSE_RESOURCES):
        wanted = own.wanted[resource]
        if wanted and wanted > s.resources.free[resource, node] - own.dry_run_delta[resource]:
            status |= 1 << resource
            if resource != PODS and wanted > s.resources.allocatable[resource, node]:
                status |= _oversized(s)
    for i in range(own.scalar_count):
        status |= _filter_scalar(s, i, node)
    return status


@inline
def _oversized(s: State) -> FilterStatus:
    """Return what is added to the status for a request that is larger than the node's whole allocatable."""
    return UNRESOLVABLE if s.features.oversized_request_is_unresolvable else 0


@outline
def _filter_scalar(s: State, index: int, node: int) -> FilterStatus:
    """Return a node's status for one of `FitState.scalars`."""
    scalar = state(s).scalars[index]
    if resources.is_left_to_devices(s, node, scalar.resource):
        return 0
    row = resources.scalar_row(s, node, scalar.resource)
    if row == NONE or scalar.amount > s.tables.amounts[row].amount:
        return 1 << scalar.reason_bit | _oversized(s)
    free = s.tables.amounts[row].amount - s.resources.scalar_requested[row] - scalar.dry_run_delta
    return 1 << scalar.reason_bit if scalar.amount > free else 0


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare, for each resource, the nodes with too little free and those with too little in all."""
    own = state(s)
    for resource in range(DENSE_RESOURCES):
        wanted = own.wanted[resource]
        if wanted:
            free, floors = s.resources.free[resource], s.resources.least_free[resource]
            classes.depend_on(s, scratch.nodes_below_by_block(s, free, floors, wanted))
        if resource != PODS and wanted > s.resources.least_allocatable[resource]:
            classes.depend_on(s, scratch.nodes_below(s, s.resources.allocatable[resource], wanted))
    for i in range(own.scalar_count):
        short, too_small = nodes_short_of_scalar(s, i)
        classes.depend_on(s, short)
        classes.depend_on(s, too_small)


@outline
def nodes_short_of_scalar(s: State, index: int) -> tuple[NodeSet, NodeSet]:
    """Return the nodes that fail for one of `FitState.scalars`, and those of them that are unresolvable.

    The sets are cached by resource and amount. Only a node whose pods changed can enter or leave the first.
    """
    scalar = state(s).scalars[index]
    offering = cached.tagged(s, scalar.resource)
    offering_count = bitsets.count(s, offering)
    if offering_count <= _FEW_NODES:
        short, too_small = scratch.take(s), scratch.take(s)
        _filter_all_for_scalar(s, index, offering, short, too_small)
        return short, too_small
    short = cached.lookup(s, _PLUGIN, _SHORT, scalar.resource, scalar.amount)
    short_was_hit = cached.was_hit(s)
    too_small = cached.lookup(s, _PLUGIN, _TOO_SMALL, scalar.resource, scalar.amount)
    since = cached.generation(s, short)
    if short_was_hit and cached.was_hit(s) and changed_nodes.can_catch_up(s, since, offering_count):
        for generation in range(since, s.changed_nodes.generation):
            node = changed_nodes.at(s, generation)
            if node == NONE:
                continue
            if _filter_scalar(s, index, node):
                bitsets.add(s, short, node)
            else:
                bitsets.discard(s, short, node)
    else:
        _filter_all_for_scalar(s, index, offering, short, too_small)
    cached.set_generation(s, short, s.changed_nodes.generation)
    return short, too_small


@outline
def _filter_all_for_scalar(
    s: State, index: int, offering: NodeSet, short: NodeSet, too_small: NodeSet
) -> None:
    """Fill the two sets of `nodes_short_of_scalar`.

    A node that is not `offering` the resource is in both, unless devices can stand in for it.
    """
    doubtful = offering if s.devices.backed[state(s).scalars[index].resource] else ALL_NODES
    bitsets.copy(s, short, doubtful)
    bitsets.copy(s, too_small, doubtful)
    node = bitsets.first(s, offering)
    while node != NONE:
        status = _filter_scalar(s, index, node)
        if not status:
            bitsets.discard(s, short, node)
        if not status & UNRESOLVABLE:
            bitsets.discard(s, too_small, node)
        node = bitsets.after(s, offering, node)


@kernel
def dry_run_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Add the other pod's requests to what the node has in use, or take them off."""
    own = state(s)
    requests = resources.requests_of(s, pod)
    own.dry_run_delta[CPU] += sign * requests.cpu
    own.dry_run_delta[MEMORY] += sign * requests.memory
    own.dry_run_delta[EPHEMERAL_STORAGE] += sign * requests.ephemeral_storage
    own.dry_run_delta[PODS] += sign
    for i in range(own.scalar_count):
        for row in rows(requests.scalars):
            if s.tables.scalar_requests[row].resource == own.scalars[i].resource:
                own.scalars[i].dry_run_delta += sign * s.tables.scalar_requests[row].amount


@kernel
def end_dry_run(s: State) -> None:
    """Go back to what the node really has in use."""
    own = state(s)
    for resource in range(DENSE_RESOURCES):
        own.dry_run_delta[resource] = 0
    for i in range(own.scalar_count):
        own.scalars[i].dry_run_delta = 0


@kernel
def mark_preemption_sensitive(s: State, nodes: NodeSet) -> int:
    """Mark no node: this is the resource filter, which preemption asks on every node anyway."""
    return NONE


@kernel
def nominee_traits_of_interest(s: State) -> int:
    """Return the trait of nominees with scalar requests, if the pod has any itself."""
    return nominee_traits.HAS_SCALARS if state(s).scalar_count else 0


@kernel
def refusals_are_final(s: State) -> bool:
    """Return True: a placement frees nothing."""
    return True


@kernel
def limit_copies(s: State, nodes: NodeSet, copies: Column[Id], evicting: bool) -> None:
    """Divide what each node has free by what the pod requests."""
    own = state(s)
    for resource in range(DENSE_RESOURCES):
        if own.wanted[resource]:
            free_amounts.limit_copies(s, nodes, copies, resource, own.wanted[resource], evicting)
    for scalar in own.scalars[: own.scalar_count]:
        free_amounts.limit_copies(s, nodes, copies, scalar.resource, scalar.amount, evicting)


@kernel
def placement_changes_answer(s: State) -> bool:
    """Return False. It does change for the chosen node, but `reuse_scores` has that node redone."""
    return False


@kernel
def register_events(s: State) -> None:
    """Wait for no placement: only a pod that leaves can free resources."""


@kernel
def prepare_score(s: State) -> bool:
    """List the resources to score, with the amount that the pod counts for in each."""
    own = state(s)
    requests = s.tables.requests[s.cycle.requests]
    own.strategy = own.strategies[s.cycle.profile]
    own.scored_count = 0
    for configured in own.configured[s.cycle.profile]:
        resource = configured.resource
        if resource == NONE:
            break
        if resource == CPU:
            amount = requests.scored_cpu
        elif resource == MEMORY:
            amount = requests.scored_memory
        elif resource < DENSE_RESOURCES:
            amount = resources.dense_request(requests, resource)
        else:
            row = resources.scalar_request_row(s, requests, resource)
            amount = 0 if row == NONE else s.tables.scalar_requests[row].scored
        if resource < DENSE_RESOURCES or amount:
            scored = own.scored[own.scored_count]
            scored.resource = resource
            scored.weight = configured.weight
            scored.amount = amount
            own.scored_count += 1
    return True


@kernel
def score_node(s: State, node: int) -> int:
    """Return the weighted mean of a score for each resource that the node has, with the pod on it.

    That score is the percentage left free, the percentage used, or the profile's curve at the latter.
    """
    own = state(s)
    total = weights = 0
    for i in range(own.scored_count):
        scored = own.scored[i]
        requested, allocatable = resources.nonzero_usage(s, node, scored.resource)
        if not allocatable:
            continue
        used = min(requested + scored.amount, allocatable)
        weight = scored.weight
        if own.strategy == LEAST_ALLOCATED:
            score = (allocatable - used) * 100 // allocatable
        elif own.strategy == MOST_ALLOCATED:
            score = used * 100 // allocatable
        else:
            score = curve_score(s, used * 100 // allocatable)
            # As upstream, this strategy leaves a resource that scores 0 out of the mean.
            weight = weight if score else 0
        total += score * weight
        weights += weight
    return weighted_mean(s, total, weights)


@inline
def curve_score(s: State, percent_used: int) -> int:
    """Return RequestedToCapacityRatio's score for one resource."""
    return state(s).curve_scores[s.cycle.profile, percent_used]


@inline
def weighted_mean(s: State, total: int, weights: int) -> int:
    """Return total / weights, or 0. RequestedToCapacityRatio rounds to the nearest, and the others down."""
    if not weights:
        return 0
    if state(s).strategy == REQUESTED_TO_CAPACITY_RATIO:
        return (2 * total + weights) // (2 * weights)
    return total // weights
