"""Rows: for one kind of request, the nodes with room for it and a bound on each node's resource scores.

NodeResourcesFit and BalancedAllocation depend only on the request and on a node's own pods. So a kept row
catches up by redoing just the nodes in the journal, and pods that differ in anything else share it.
"""

import math

from vsched_kernels.bounds import any_resources as gauges
from vsched_kernels.bounds import cpu_memory as estimates
from vsched_kernels.bounds import threads as team
from vsched_kernels.columns import lru
from vsched_kernels.columns.tables import DENSE_RESOURCES, NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, lowest_bit
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.plugins import FIT, noderesourcesbalancedallocation, noderesourcesfit
from vsched_kernels.state import EVERY_NODE, WITHOUT_CPU_OR_MEMORY, State
from vsched_kernels.state import changed_nodes as journal

LARGEST_BOUND = 32000
# Redoing one node costs about as much as estimating this many in a vector pass.
_NODES_PER_REDO = 48


@kernel
def prepare(s: State) -> None:
    """Get the two resource scores ready. They do not depend on which nodes are feasible."""
    rows, profile = s.rows, s.profiles.profiles[s.cycle.profile]
    if rows.prepared == s.cycle.requests << 16 | s.cycle.profile:
        return
    rows.prepared = s.cycle.requests << 16 | s.cycle.profile
    noderesourcesfit.prepare_score(s)
    rows.fit_weight = profile.fit_weight
    rows.balanced_weight = profile.balanced_weight if noderesourcesbalancedallocation.prepare_score(s) else 0
    rows.unit = 1 if profile.scores_externally else max(math.gcd(rows.fit_weight, rows.balanced_weight), 1)
    if rows.fit_weight + rows.balanced_weight + profile.compiled_weight > LARGEST_BOUND * rows.unit // 100:
        rows.unit = 0
    rows.estimable = rows.unit and estimates.prepare(s)
    rows.filters = False
    for i in range(s.cycle.filter_count):
        rows.filters |= s.cycle.filters[i] == FIT


@outline
def exact_score(s: State, node: int) -> int:
    """The weighted sum of the two resource scores."""
    total = s.rows.fit_weight * noderesourcesfit.score_node(s, node)
    if s.rows.balanced_weight:
        total += s.rows.balanced_weight * noderesourcesbalancedallocation.score_node(s, node)
    return total


@kernel
def track(s: State, node: int) -> None:
    """Note that a node's pods changed."""
    least_free = s.rows.least_free
    journal.note(s, node)
    estimates.track(s, node)
    for resource in range(DENSE_RESOURCES):
        least_free[resource, node >> 6] = min(
            least_free[resource, node >> 6], s.resources.free[resource, node]
        )


@kernel
def load(s: State) -> int:
    """Make the cycle's row current, and return the plane of the nodes with room."""
    rows, nodes = s.rows, s.nodes
    reach = nodes.end // _NODES_PER_REDO + 8 if rows.unit else len(nodes.journal)
    recent = nodes.clock - rows.last_seen[s.cycle.requests] <= 4 * reach
    rows.last_seen[s.cycle.requests] = nodes.clock
    # Requests that seldom recur share one row, which stays in the processor's cache.
    rows.current, known = len(rows.cache.slots), False
    if recent or not rows.unit:
        rows.current = lru.lookup(rows.cache, (s.cycle.requests, s.cycle.profile, 0, 0), s.cycle.serial)
        known = rows.cache.hit != 0
    if known and journal.reaches(s, rows.clocks[rows.current], reach):
        for clock in range(rows.clocks[rows.current], nodes.clock):
            node = journal.changed(s, clock)
            if node != NONE:
                _redo(s, node)
    else:
        _build(s)
    rows.clocks[rows.current] = nodes.clock
    return rows.first_plane + rows.current


@inline
def headroom(s: State) -> int:
    """How much can be added to any bound of the profile's."""
    profile = s.profiles.profiles[s.cycle.profile]
    return LARGEST_BOUND - 100 * (profile.fit_weight + profile.balanced_weight + profile.compiled_weight)


@outline
def add_external(s: State) -> None:
    """Make a copy of the row current, with the scores of external plugins added to its bounds."""
    rows, kept, brief = s.rows, s.external.narrow[s.external.slot], s.external.brief
    own, rows.current = rows.bounds[rows.current], len(rows.cache.slots) + 1
    bounds = rows.bounds[rows.current]
    for node in range(len(bounds)):
        bounds[node] = own[node] + kept[node]
    for node in range(len(bounds) if s.external.compiled else 0):
        bounds[node] += brief[node]
    highest = LARGEST_BOUND - headroom(s) + s.external.slots[s.external.slot].top
    rows.block_bounds[rows.current][: planes.blocks(s)] = highest


@inline
def is_kept(s: State) -> bool:
    """Whether it is searched often enough to be worth tightening its blocks' bounds."""
    return s.rows.current != len(s.rows.cache.slots)


@inline
def _exact_bound(s: State, node: int) -> int:
    return exact_score(s, node) // s.rows.unit if s.rows.unit else 0


@inline
def _redo(s: State, node: int) -> None:
    rows = s.rows
    bit, word = 1 << (node & 63), s.planes[rows.first_plane + rows.current, node >> 6]
    fits = not rows.filters or not noderesourcesfit.filter_node(s, node)
    s.planes[rows.first_plane + rows.current, node >> 6] = word | bit if fits else word & ~bit
    bound = estimates.of_node(s, node) if estimates.covers(s, node) else _exact_bound(s, node)
    rows.bounds[rows.current, node] = bound
    # A block's bound is only raised here. Searching lowers it when it proves too high.
    rows.block_bounds[rows.current, node >> 6] = max(rows.block_bounds[rows.current, node >> 6], bound)


@outline
def _build(s: State) -> None:
    rows, resources = s.rows, s.resources
    fits, blocks = rows.first_plane + rows.current, planes.blocks(s)
    planes.copy(s, fits, EVERY_NODE)
    if rows.filters:
        bits = s.planes[fits]
        for resource in range(DENSE_RESOURCES):
            wanted, free, least_free = (
                resources.wanted[resource],
                resources.free[resource],
                rows.least_free[resource],
            )
            for stretch in range((blocks + 63) >> 6 if wanted else 0):
                tight = ~at_least(least_free, stretch, wanted)
                while tight:
                    block = stretch << 6 | lowest_bit(tight)
                    bits[block] &= at_least(free, block, wanted)
                    tight &= tight - 1
        next_plane = s.cycle.next_plane
        for i in range(resources.scalar_count):
            planes.drop(s, fits, noderesourcesfit.short_of_scalar(s, i)[0])
            s.cycle.next_plane = next_plane
    _bound_all(s, fits)
    highest = 100 * (rows.fit_weight + rows.balanced_weight) // rows.unit if rows.unit else 0
    rows.block_bounds[rows.current][:blocks] = highest


@inline
def _bound_all(s: State, fits: int) -> None:
    rows, bounds = s.rows, s.rows.bounds[s.rows.current]
    few_fit = s.resources.scalar_count and _NODES_PER_REDO * planes.count(s, fits) <= s.nodes.end
    if few_fit or not rows.unit:
        bounds[:] = 0
        _bound_exactly(s, fits)
    elif rows.estimable:
        team.estimate(s)
        if s.nodes.without_cpu_or_memory:
            _bound_exactly(s, WITHOUT_CPU_OR_MEMORY)
    else:
        gauges.estimate(s, bounds)


@kernel
def _bound_exactly(s: State, plane: int) -> None:
    node = planes.first(s, plane)
    while node != NONE:
        s.rows.bounds[s.rows.current, node] = _exact_bound(s, node)
        node = planes.after(s, plane, node)
