"""A quick upper bound on the two resource scores, in 16 bits, sixteen or more nodes to an instruction.

It covers every strategy, and BalancedAllocation, over CPU and memory. It is mostly the exact score, but no
decision rests on that: the leading node is always scored exactly.

A share of a node is counted in 256ths of a percent, rounded down. A request's share is the product of two
factors: the request over a power of two just below it, and that power over the node's allocatable.
"""

from vsched_kernels.bounds import ratio_table as ratios
from vsched_kernels.columns.profiles import LEAST_ALLOCATED, REQUESTED_TO_CAPACITY_RATIO
from vsched_kernels.columns.tables import CPU, MEMORY
from vsched_kernels.compiler import I16, U16, Column, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import high_product, highest_bit
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.state import WITHOUT_CPU_OR_MEMORY, State

# Rows of `Rows.shares`, each for CPU and then memory: in use as scored, really in use, and from POWERS on
# each power of two's share of the node, in 65,536ths.
NONZERO, REQUESTED, POWERS = 0, 2, 4
SHARE_ROWS = POWERS + 2 * 62

_FULL = 100 * 256
# A sum of shares is short of the truth by less than this, after four roundings.
_SLACK = 4

# `Rows.factors`, `Rows.powers` and `Rows.weights` as values, which stay in registers through a loop.
Requests = tuple[U16, U16, U16, U16]
Powers = tuple[int, int, int, int]
Weights = tuple[U16, U16, U16, U16, U16, U16, U16]
# Those of kube-scheduler's default profile: LeastAllocated, and every weight 1.
_DEFAULT_WEIGHTS = 65535, _FULL, 2, 2, 65536 // 4, 1, 1


@kernel
def track(s: State, node: int) -> None:
    """Bring a node's shares in use up to date."""
    resources = s.resources
    for resource in range(MEMORY + 1):
        allocatable, nonzero = resources.allocatable[resource, node], resources.nonzero[resource, node]
        requested = allocatable - resources.free[resource, node]
        share = scored = _share(requested, allocatable)
        if nonzero != requested:
            scored = _share(nonzero, allocatable)
            s.rows.defaulted |= scored != share
        s.rows.shares[REQUESTED + resource, node], s.rows.shares[NONZERO + resource, node] = share, scored


@inline
def _share(amount: int, whole: int) -> int:
    return _FULL if amount >= whole else _rounded_down(float(amount) * _FULL / float(whole))


@inline
def _rounded_down(value: float) -> int:
    """Never above the value as it would be without a float's rounding."""
    return int(value * (1 - 1e-14))


@kernel
def prepare(s: State) -> bool:
    """Whether the cycle's scores can be estimated."""
    rows, resources, weights = s.rows, s.resources, s.rows.weights[0]
    strategy, cpu, memory = s.profiles.profiles[s.cycle.profile].fit_strategy, 0, 0
    for use in range(POWERS):
        rows.factors[use] = rows.powers[use] = 0
    for scored in resources.fit[: resources.fit_count if rows.fit_weight else 0]:
        if scored.resource == CPU and not cpu:
            cpu = scored.weight
        elif scored.resource == MEMORY and not memory:
            memory = scored.weight
        else:
            return False
        _split(s, NONZERO, scored.resource, scored.amount)
    if rows.balanced_weight:
        first, second = resources.balanced[0], resources.balanced[1]
        if resources.balanced_count != 2 or first.resource + second.resource != CPU + MEMORY:
            return False
        _split(s, REQUESTED, first.resource, first.amount)
        _split(s, REQUESTED, second.resource, second.amount)
    weights.sign, weights.offset = (-1, _FULL) if strategy == LEAST_ALLOCATED else (1, _SLACK)
    # Doubled, so that 65,536 over their sum fits 16 bits.
    weights.cpu, weights.memory, weights.mean = 2 * cpu, 2 * memory, 65535 // (2 * max(cpu + memory, 1)) + 1
    weights.fit, weights.balanced = rows.fit_weight // rows.unit, rows.balanced_weight // rows.unit
    weights.ratio = 0
    if strategy == REQUESTED_TO_CAPACITY_RATIO and rows.fit_weight:
        weights.ratio, weights.fit = weights.fit, 0
        ratios.fill(s, cpu, memory)
    return True


@inline
def _split(s: State, use: int, resource: int, amount: int) -> None:
    power = highest_bit(amount | 1)
    row = POWERS + 2 * power + resource
    s.rows.factors[use + resource] = _rounded_down(float(amount) * _FULL / float(1 << power))
    s.rows.powers[use + resource] = row
    if not s.rows.filled[row]:
        _fill_power(s, resource, power)


@outline
def _fill_power(s: State, resource: int, power: int) -> None:
    """It saturates on a node smaller than the power, which the request would fill anyway."""
    row, allocatable = POWERS + 2 * power + resource, s.resources.allocatable[resource]
    for node in range(s.nodes.end):
        share = 65536.0 * float(1 << power) / float(max(allocatable[node], 1))
        s.rows.shares[row, node] = _rounded_down(min(share, 65536.0))
    s.rows.filled[row] = True


@inline
def covers(s: State, node: int) -> bool:
    return s.rows.estimable != 0 and not planes.has(s, WITHOUT_CPU_OR_MEMORY, node)


@inline
def _terms(s: State) -> tuple[Requests, Powers, Weights]:
    f, p, w = s.rows.factors, s.rows.powers, s.rows.weights[0]
    weights = w.sign, w.offset, w.cpu, w.memory, w.mean, w.fit, w.balanced
    return (f[0], f[1], f[2], f[3]), (p[0], p[1], p[2], p[3]), weights


@inline
def _used(s: State, node: int, use: int, amount: U16, power: int, fits: bool) -> U16:
    """If the pod `fits`, the sum cannot overflow."""
    used, added = s.rows.shares[use, node], high_product(amount, s.rows.shares[power, node])
    return _capped(used + (added if fits else _capped(added)))


@inline
def _capped(share: U16) -> U16:
    return share if share < _FULL else _FULL


@inline
def _points(share: U16) -> U16:
    return share >> 8


@inline
def _distance(first: U16, second: U16) -> U16:
    return max(first, second) - min(first, second)


@inline
def _bound(s: State, node: int, amounts: Requests, powers: Powers, weights: Weights, plain: bool) -> I16:
    """A `plain` pod fits the node, and both are scored on what is really requested."""
    use = REQUESTED if plain else NONZERO
    sign, offset, cpu_weight, memory_weight, mean, fit_weight, balanced_weight = weights
    cpu = _points(offset + sign * _used(s, node, use + CPU, amounts[0], powers[0], plain))
    memory = _points(offset + sign * _used(s, node, use + MEMORY, amounts[1], powers[1], plain))
    fit = high_product(cpu * cpu_weight + memory * memory_weight, mean)
    cpu = _used(s, node, REQUESTED + CPU, amounts[2], powers[2], plain)
    memory = _used(s, node, REQUESTED + MEMORY, amounts[3], powers[3], plain)
    balanced = _points(2 * _FULL + _SLACK - _distance(cpu, memory)) >> 1
    return fit * fit_weight + balanced * balanced_weight


@inline
def _step(share: U16) -> U16:
    return _points(share) + _points(share + _SLACK)


@inline
def _steps(s: State, node: int, amounts: Requests, powers: Powers) -> U16:
    """The node's place in the table of `ratios`."""
    cpu = _step(_used(s, node, NONZERO + CPU, amounts[0], powers[0], False))
    return cpu * ratios.STEPS + _step(_used(s, node, NONZERO + MEMORY, amounts[1], powers[1], False))


@inline
def of_node(s: State, node: int) -> I16:
    amounts, powers, weights = _terms(s)
    bound, weight = _bound(s, node, amounts, powers, weights, False), s.rows.weights[0].ratio
    if weight:
        bound += weight * s.rows.ratios[s.cycle.profile, _steps(s, node, amounts, powers)]
    return bound


@inline
def of_nodes(s: State, bounds: Column[I16], start: int, stop: int) -> None:
    _compute(s, bounds, start, stop)
    if s.rows.weights[0].ratio:
        _look_up(s, bounds, start, stop)


@outline
def _look_up(s: State, bounds: Column[I16], start: int, stop: int) -> None:
    amounts, powers, _ = _terms(s)
    steps, table, weight = s.rows.steps, s.rows.ratios[s.cycle.profile], s.rows.weights[0].ratio
    # Apart, so that the first loop is vectorized.
    for node in range(start, stop):
        steps[node] = _steps(s, node, amounts, powers)
    for node in range(start, stop):
        bounds[node] += weight * table[steps[node]]


@outline
def _compute(s: State, bounds: Column[I16], start: int, stop: int) -> None:
    amounts, powers, weights = _terms(s)
    same = (
        amounts[0] == amounts[2]
        and amounts[1] == amounts[3]
        and powers[0] == powers[2]
        and powers[1] == powers[3]
    )
    if s.rows.defaulted or not same or not s.rows.filters:
        for node in range(start, stop):
            bounds[node] = _bound(s, node, amounts, powers, weights, False)
        return
    # Both scores start from the same shares, and written so the compiler works them out once.
    amounts = amounts[2], amounts[3], amounts[2], amounts[3]
    powers = powers[2], powers[3], powers[2], powers[3]
    # The bound of a node that is far too small may be any number, and is never asked for.
    if weights == _DEFAULT_WEIGHTS:
        # As constants they need no multiplications.
        for node in range(start, stop):
            bounds[node] = _bound(s, node, amounts, powers, _DEFAULT_WEIGHTS, True)
    else:
        for node in range(start, stop):
            bounds[node] = _bound(s, node, amounts, powers, weights, True)
