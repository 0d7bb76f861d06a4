"""Bounds the two resource scores in 16 bits, 16 or more nodes to an instruction, for CPU and memory alone.

A share is an amount as a part of a node's allocatable, in 256ths of a percent, so a full node is 25,600. The
share that a node has in use is kept up to date. The share that the pod adds would take a division for each
node. So the request is split into two factors: the request over a power of two just below it, which is one
number, and that power over each node's allocatable, which is kept for each power. One multiplication is left.

Why the bound is never too low. The share in use, the two factors and their product are each rounded down,
and each takes at most 1 off the sum. So the sum is at most the true share, and less than 4 below it. Then

    LeastAllocated      (25,600 - true) // 256               <=  (25,600 - sum) // 256
    MostAllocated       true // 256                          <=  (sum + 4) // 256
    BalancedAllocation  (51,200 - |true difference|) // 512  <=  (51,200 + 4 - |difference of sums|) // 512

and the weighted mean multiplies by a reciprocal that is rounded up.

From Kubernetes 1.36, BalancedAllocation scores (150 + W - O) // 2, where W is the balance above and O is the
node's balance without the pod. O does not depend on the pod, so each node's is kept exactly. The score never
falls as W rises, so the bound on W, put in W's place, bounds it.

Take a node of 4,000m with 1,000m in use, and a pod of 500m. In use is 6,399 (truly 6,400). The power is 256,
so the factors are 49,999 and 4,194 (in 65,536ths), and their product is 3,199 (truly 3,200). LeastAllocated's
bound is (25,600 - 9,598) // 256 = 62, which is the exact score. It mostly is, but no decision rests on that:
the leading node is always scored exactly.
"""

from vsched_kernels.bounds import ratio_table
from vsched_kernels.columns.tables import CPU, MEMORY
from vsched_kernels.compiler import I16, U16, Column, Grid, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import high_product, highest_bit
from vsched_kernels.nodesets import bitsets
from vsched_kernels.plugins import noderesourcesbalancedallocation, noderesourcesfit
from vsched_kernels.plugins.noderesourcesfit import LEAST_ALLOCATED, REQUESTED_TO_CAPACITY_RATIO
from vsched_kernels.state import WITHOUT_CPU_OR_MEMORY, State

# The rows of `CpuMemoryBounds.shares`. Each kind has one for CPU and then one for memory.
NONZERO = 0  # in use, as NodeResourcesFit's score counts it
REQUESTED = 2  # really in use, as NodeResourcesBalancedAllocation counts it
BALANCE = 4  # one row, not of shares: the node's exact balance, where the score goes by the change in it
POWERS = 5  # from here on, for 1, 2, 4 and so on: that amount as a part of the node, in 65,536ths
FACTORS = 4  # one for each row of NONZERO and REQUESTED
SHARE_ROWS = POWERS + 2 * 62

_FULL = 100 * 256
_SLACK = 4  # a sum of shares is less than this below the truth

# `factors`, `power_rows` and `weights` of the state as tuples, which stay in registers through a loop. The
# first two are in the order of the rows above: NONZERO's CPU and memory, and then REQUESTED's.
Factors = tuple[U16, U16, U16, U16]
PowerRows = tuple[int, int, int, int]
Weights = tuple[U16, U16, U16, U16, U16, U16, U16]
# Those of kube-scheduler's default profile: LeastAllocated, and every weight 1. 65,535 is -1 in 16 bits.
_DEFAULT_WEIGHTS = 65535, _FULL, 2, 2, 65536 // 4, 1, 1


@kernel
def note_node(s: State, node: int) -> None:
    """Bring the shares that a node has in use up to date."""
    own = s.cpu_memory_bounds
    for resource in range(MEMORY + 1):
        allocatable = s.resources.allocatable[resource, node]
        requested = allocatable - s.resources.free[resource, node]
        nonzero = s.resources.nonzero_requested[resource, node]
        requested_share = nonzero_share = _share(requested, allocatable)
        if nonzero != requested:
            nonzero_share = _share(nonzero, allocatable)
            own.nonzero_differs |= nonzero_share != requested_share
        own.shares[REQUESTED + resource, node] = requested_share
        own.shares[NONZERO + resource, node] = nonzero_share
    if s.features.balanced_scores_change:
        cpu, memory = _fraction(s, node, CPU), _fraction(s, node, MEMORY)
        own.shares[BALANCE, node] = noderesourcesbalancedallocation.balance_of_two(cpu, memory)


@inline
def _fraction(s: State, node: int, resource: int) -> float:
    """Return the part of a resource that a node has in use. For a node without it, any number will do."""
    allocatable = s.resources.allocatable[resource, node]
    requested = allocatable - s.resources.free[resource, node]
    return noderesourcesbalancedallocation.fraction(requested, max(allocatable, 1))


@inline
def _share(amount: int, allocatable: int) -> int:
    """Return an amount as a share of a node, rounded down and at most a full node."""
    return _FULL if amount >= allocatable else _rounded_down(float(amount) * _FULL / float(allocatable))


@inline
def _rounded_down(value: float) -> int:
    """Return an integer that is not above the value, even if the float itself was rounded up."""
    return int(value * (1 - 1e-14))


@kernel
def prepare(s: State) -> bool:
    """Split the pod's requests into factors and set the weights. Return False if other resources count."""
    own = s.cpu_memory_bounds
    scores = s.resource_scores
    fit = noderesourcesfit.state(s)
    for i in range(FACTORS):
        own.factors[i] = own.power_rows[i] = 0
    cpu_weight = memory_weight = 0
    if scores.fit_weight:
        for scored in fit.scored[: fit.scored_count]:
            if scored.resource == CPU and not cpu_weight:
                cpu_weight = scored.weight
            elif scored.resource == MEMORY and not memory_weight:
                memory_weight = scored.weight
            else:
                return False
            _split_request(s, NONZERO, scored.resource, scored.amount)
    if scores.balanced_weight:
        balanced = noderesourcesbalancedallocation.state(s)
        if balanced.scored_count != 2:
            return False
        first, second = balanced.scored[0], balanced.scored[1]
        if first.resource + second.resource != CPU + MEMORY:
            return False
        _split_request(s, REQUESTED, first.resource, first.amount)
        _split_request(s, REQUESTED, second.resource, second.amount)
    _set_weights(s, cpu_weight, memory_weight)
    return True


@inline
def _set_weights(s: State, cpu_weight: int, memory_weight: int) -> None:
    """Fill the `BoundWeights` from the profile's strategy and weights."""
    scores = s.resource_scores
    strategy = noderesourcesfit.state(s).strategy
    weights = s.cpu_memory_bounds.weights[0]
    weights.sign, weights.offset = (-1, _FULL) if strategy == LEAST_ALLOCATED else (1, _SLACK)
    # Doubled, so that 65,536 over their sum fits 16 bits.
    weights.cpu = 2 * cpu_weight
    weights.memory = 2 * memory_weight
    weights.reciprocal = 65535 // (2 * max(cpu_weight + memory_weight, 1)) + 1
    weights.fit = scores.fit_units
    weights.balanced = scores.balanced_units
    weights.ratio = 0
    if strategy == REQUESTED_TO_CAPACITY_RATIO and scores.fit_weight:
        weights.ratio = weights.fit
        weights.fit = 0
        ratio_table.fill(s, cpu_weight, memory_weight)


@inline
def _split_request(s: State, kind: int, resource: int, amount: int) -> None:
    """Set the two factors of the pod's NONZERO or REQUESTED amount of a resource."""
    own = s.cpu_memory_bounds
    power = highest_bit(amount | 1)
    row = POWERS + 2 * power + resource
    own.factors[kind + resource] = _rounded_down(float(amount) * _FULL / float(1 << power))
    own.power_rows[kind + resource] = row
    if not own.filled[row]:
        _fill_power(s, resource, power)


@outline
def _fill_power(s: State, resource: int, power: int) -> None:
    """Work out 2 ** power as a part of every node's allocatable.

    On a node that is smaller than that it stops at 1, which is enough for the request to fill the node.
    """
    own = s.cpu_memory_bounds
    row = POWERS + 2 * power + resource
    allocatable = s.resources.allocatable[resource]
    for node in range(s.nodes.end):
        part = 65536.0 * float(1 << power) / float(max(allocatable[node], 1))
        own.shares[row, node] = _rounded_down(min(part, 65536.0))
    own.filled[row] = True


@inline
def covers(s: State, node: int) -> bool:
    """Return whether this module's bound holds for a node. Scores leave out a resource that a node lacks."""
    return s.resource_scores.cpu_memory_only != 0 and not bitsets.has(s, WITHOUT_CPU_OR_MEMORY, node)


@inline
def prepared(s: State) -> tuple[Factors, PowerRows, Weights]:
    """Return what `prepare` has set, as tuples."""
    factors = s.cpu_memory_bounds.factors
    power_rows = s.cpu_memory_bounds.power_rows
    w = s.cpu_memory_bounds.weights[0]
    return (
        (factors[0], factors[1], factors[2], factors[3]),
        (power_rows[0], power_rows[1], power_rows[2], power_rows[3]),
        (w.sign, w.offset, w.cpu, w.memory, w.reciprocal, w.fit, w.balanced),
    )


@inline
def _share_with_pod(
    shares: Grid[U16], node: int, used_row: int, factor: U16, power_row: int, fits: bool
) -> U16:
    """Return the share of one resource that a node would have in use with the pod, at most a full node.

    If the pod is known to fit, the sum cannot overflow 16 bits, and one check is saved.
    """
    added = high_product(factor, shares[power_row, node])
    return _at_most_full(shares[used_row, node] + (added if fits else _at_most_full(added)))


@inline
def _at_most_full(share: U16) -> U16:
    return share if share < _FULL else _FULL


@inline
def _whole_percent(share: U16) -> U16:
    return share >> 8


@inline
def _half(value: U16) -> U16:
    return value >> 1


@inline
def _difference(first: U16, second: U16) -> U16:
    return max(first, second) - min(first, second)


@inline
def formula(
    shares: Grid[U16],
    node: int,
    factors: Factors,
    powers: PowerRows,
    weights: Weights,
    simple: bool,
    by_change: bool,
) -> I16:
    """Return the bound on a node's two weighted scores, without RequestedToCapacityRatio's.

    `simple` promises that the pod fits the node, and that non-zero requests equal the real ones.
    `by_change` says that BalancedAllocation scores the change in balance.
    """
    sign, offset, cpu_weight, memory_weight, reciprocal, fit_weight, balanced_weight = weights
    fit_rows = REQUESTED if simple else NONZERO
    cpu = _share_with_pod(shares, node, fit_rows + CPU, factors[0], powers[0], simple)
    memory = _share_with_pod(shares, node, fit_rows + MEMORY, factors[1], powers[1], simple)
    cpu_score = _whole_percent(offset + sign * cpu)
    memory_score = _whole_percent(offset + sign * memory)
    fit = high_product(cpu_score * cpu_weight + memory_score * memory_weight, reciprocal)

    real_cpu = _share_with_pod(shares, node, REQUESTED + CPU, factors[2], powers[2], simple)
    real_memory = _share_with_pod(shares, node, REQUESTED + MEMORY, factors[3], powers[3], simple)
    return fit * fit_weight + _balanced(shares, node, real_cpu, real_memory, by_change) * balanced_weight


@inline
def _balanced(shares: Grid[U16], node: int, cpu: U16, memory: U16, by_change: bool) -> U16:
    """Return the bound on BalancedAllocation's score, given the two shares in use, or the two left."""
    balanced = _half(_whole_percent(2 * _FULL + _SLACK - _difference(cpu, memory)))
    if by_change:
        return _half(2 * noderesourcesbalancedallocation.NO_CHANGE + balanced - shares[BALANCE, node])
    return balanced


@inline
def _step(share: U16) -> U16:
    """Return the step of `ratio_table` for a share, whose true value may be up to `_SLACK` higher."""
    return _whole_percent(share) + _whole_percent(share + _SLACK)


@inline
def _table_position(s: State, node: int, factors: Factors, powers: PowerRows) -> U16:
    """Return where a node's score under RequestedToCapacityRatio is in the profile's table."""
    shares = s.cpu_memory_bounds.shares
    cpu = _step(_share_with_pod(shares, node, NONZERO + CPU, factors[0], powers[0], False))
    memory = _step(_share_with_pod(shares, node, NONZERO + MEMORY, factors[1], powers[1], False))
    return cpu * ratio_table.STEPS + memory


@inline
def bound_node(s: State, node: int) -> I16:
    """Return the bound for one node that this module `covers`."""
    own = s.cpu_memory_bounds
    factors, powers, weights = prepared(s)
    bound = formula(own.shares, node, factors, powers, weights, False, s.features.balanced_scores_change != 0)
    ratio_weight = own.weights[0].ratio
    if ratio_weight:
        bound += ratio_weight * own.ratio_tables[s.cycle.profile, _table_position(s, node, factors, powers)]
    return bound


@inline
def _is_simple(s: State) -> bool:
    """Return whether bounds matter only where the pod fits, and both scores go by the same amounts."""
    factors, powers, _ = prepared(s)
    same_requests = (factors[0], factors[1], powers[0], powers[1]) == (
        factors[2],
        factors[3],
        powers[2],
        powers[3],
    )
    filters = s.profiles.profiles[s.cycle.profile].filters_resources
    return same_requests and filters and not s.cpu_memory_bounds.nonzero_differs


@inline
def has_one_formula(s: State) -> bool:
    """Return whether `formula` alone gives every node's bound."""
    own = s.cpu_memory_bounds
    return s.resource_scores.cpu_memory_only != 0 and not own.any_uncovered and not own.weights[0].ratio


@inline
def is_default(s: State) -> bool:
    """Return whether `default_bound` can stand for `formula` on the nodes with room, as it mostly can."""
    return prepared(s)[2] == _DEFAULT_WEIGHTS and _is_simple(s)


@inline
def default_bound(shares: Grid[U16], node: int, factors: Factors, powers: PowerRows, by_change: bool) -> I16:
    """Return what `formula` does with the default weights, in fewer instructions."""
    cpu, memory = _left(shares, node, CPU, factors, powers), _left(shares, node, MEMORY, factors, powers)
    return _half(_whole_percent(cpu) + _whole_percent(memory)) + _balanced(
        shares, node, cpu, memory, by_change
    )


@inline
def _left(shares: Grid[U16], node: int, resource: int, factors: Factors, powers: PowerRows) -> U16:
    """Return the share of one resource that a node with room for the pod would have left."""
    row = REQUESTED + resource
    return _FULL - _share_with_pod(shares, node, row, factors[row], powers[row], True)


@inline
def bound_all(s: State, bounds: Column[I16]) -> None:
    """Fill `bounds` for every node. One that lacks room, or is not covered, may get any number."""
    end = bitsets.block_count(s) << 6
    _compute(s, bounds, end)
    if s.cpu_memory_bounds.weights[0].ratio:
        _add_ratio_scores(s, bounds, end)


@outline
def _add_ratio_scores(s: State, bounds: Column[I16], end: int) -> None:
    """Add RequestedToCapacityRatio's weighted score, from its table, to the first `end` bounds."""
    own = s.cpu_memory_bounds
    factors, powers, _ = prepared(s)
    positions = own.table_positions
    table = own.ratio_tables[s.cycle.profile]
    weight = own.weights[0].ratio
    # Two loops, so that the first is vectorized.
    for node in range(end):
        positions[node] = _table_position(s, node, factors, powers)
    for node in range(end):
        bounds[node] += weight * table[positions[node]]


@outline
def _compute(s: State, bounds: Column[I16], end: int) -> None:
    """Fill the first `end` bounds, with loops that are compiled apart for each formula of the balance."""
    if s.features.balanced_scores_change:
        _fill(s, bounds, end, True)
    else:
        _fill(s, bounds, end, False)


@inline
def _fill(s: State, bounds: Column[I16], end: int, by_change: bool) -> None:
    """Fill the first `end` bounds. The three loops are one formula, with more and more folded away."""
    shares = s.cpu_memory_bounds.shares
    factors, powers, weights = prepared(s)
    if not _is_simple(s):
        for node in range(end):
            bounds[node] = formula(shares, node, factors, powers, weights, False, by_change)
    elif weights == _DEFAULT_WEIGHTS:
        for node in range(end):
            bounds[node] = default_bound(shares, node, factors, powers, by_change)
    else:
        factors = factors[2], factors[3], factors[2], factors[3]
        powers = powers[2], powers[3], powers[2], powers[3]
        for node in range(end):
            bounds[node] = formula(shares, node, factors, powers, weights, True, by_change)
