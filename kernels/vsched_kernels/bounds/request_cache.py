"""Caches, for each distinct resource request, the nodes with room and an upper bound on their scores.

NodeResourcesFit and NodeResourcesBalancedAllocation read only the pod's requests and the node's own amounts.
So their answers for a node stay right until a pod comes to that node or leaves it, and pods that differ in
anything but requests and profile can share them. If 3 pods were placed since a request was last seen, its
slot catches up by redoing those 3 nodes, and not all 5,000.
"""

from vsched_kernels.bounds import any_resources, cpu_memory, resource_scores
from vsched_kernels.columns import lru
from vsched_kernels.columns.tables import CPU, DENSE_RESOURCES, EPHEMERAL_STORAGE, LARGEST, MEMORY, NONE, PODS
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, lowest_bit
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.plugins import noderesourcesfit
from vsched_kernels.state import ALL_NODES, FEASIBLE, WITHOUT_CPU_OR_MEMORY, NodeSet, State, changed_nodes

# The slots that follow those of the cache, as offsets: see `RequestCache`.
_UNCACHED, _WITH_EXTERNAL = range(2)
EXTRA_SLOTS = 2

# Redoing one node costs about as much as bounding this many in a vector pass.
_NODES_PER_REDO = 48
# An exact score costs about as much as so many bounds of `any_resources.py`.
_NODES_PER_EXACT_SCORE = 24


@kernel
def refresh(s: State) -> None:
    """Drop every cached bound, since nodes have come, gone or changed. `s.cycle.number` must be new."""
    bitsets.clear(s, WITHOUT_CPU_OR_MEMORY)
    for node in range(s.nodes.end):
        if s.nodes.row[node] == NONE:
            continue
        declared = s.tables.nodes[s.nodes.row[node]]
        if not declared.cpu or not declared.memory:
            bitsets.add(s, WITHOUT_CPU_OR_MEMORY, node)
    s.cpu_memory_bounds.any_uncovered = not bitsets.is_empty(s, WITHOUT_CPU_OR_MEMORY)
    s.cpu_memory_bounds.filled[:] = False
    s.resource_scores.prepared_for = NONE
    s.request_cache.lru.valid_from = s.any_resource_bounds.lru.valid_from = s.cycle.number


@kernel
def load(s: State) -> NodeSet:
    """Make the slot for the cycle's pod current and up to date. Return the set of the nodes with room."""
    cache = s.request_cache
    now = s.changed_nodes.generation
    has_bounds = s.resource_scores.has_bounds != 0
    # Past this many changed nodes, building the slot anew is quicker than catching up.
    most_redone = s.nodes.end // _NODES_PER_REDO + 8 if has_bounds else len(s.changed_nodes.ring)
    recurs = now - cache.last_requested[s.cycle.requests] <= 4 * most_redone
    cache.last_requested[s.cycle.requests] = now
    # Requests that seldom recur all use one slot, which so stays in the processor's cache.
    cache.current = len(cache.lru.slots) + _UNCACHED
    was_hit = False
    if recurs or not has_bounds:
        cache.current = lru.lookup(cache.lru, (s.cycle.requests, s.cycle.profile, 0, 0), s.cycle.number)
        was_hit = cache.lru.hit != 0
    if was_hit and changed_nodes.can_catch_up(s, cache.generations[cache.current], most_redone):
        _catch_up(s, cache.generations[cache.current])
    else:
        _build(s)
    cache.generations[cache.current] = now
    return cache.first_set + cache.current


@inline
def prepare_search(s: State) -> None:
    """Make the current slot's bounds hold for the FEASIBLE nodes, and include the external scores."""
    if not is_searched_often(s):
        _bound_all(s, FEASIBLE)
    if s.profiles.profiles[s.cycle.profile].scores_externally:
        _add_external_scores(s)


@outline
def _add_external_scores(s: State) -> None:
    """Make current a copy of the current slot's bounds, with the external plugins' scores added."""
    cache = s.request_cache
    external = s.external
    without = cache.bounds[cache.current]
    cache.current = len(cache.lru.slots) + _WITH_EXTERNAL
    bounds = cache.bounds[cache.current]
    from_python = external.small_scores[external.slot]
    for node in range(len(bounds)):
        bounds[node] = without[node] + from_python[node]
    if external.has_compiled_scores:
        compiled = external.small_compiled_scores
        for node in range(len(bounds)):
            bounds[node] += compiled[node]
    highest_without = resource_scores.LARGEST_BOUND - resource_scores.spare_points(s)
    highest = highest_without + external.slots[external.slot].top_score
    cache.block_bounds[cache.current][: bitsets.block_count(s)] = highest


@inline
def is_searched_often(s: State) -> bool:
    """Return whether the current slot is searched often enough to be worth tightening its blocks' bounds."""
    return s.request_cache.current != len(s.request_cache.lru.slots) + _UNCACHED


@inline
def _filters(s: State) -> bool:
    """Return whether the profile has NodeResourcesFit as a filter. If not, every node has room."""
    return s.profiles.profiles[s.cycle.profile].filters_resources


@inline
def filtered_request_count(s: State) -> int:
    """Return how many of the pod's requests a node must have room for. Some of them may be 0."""
    return DENSE_RESOURCES + noderesourcesfit.state(s).scalar_count if _filters(s) else 0


@inline
def filtered_request(s: State, index: int) -> tuple[int, int]:
    """Return the resource and the amount of one of those requests."""
    fit = noderesourcesfit.state(s)
    if index < DENSE_RESOURCES:
        return index, fit.wanted[index]
    scalar = fit.scalars[index - DENSE_RESOURCES]
    return scalar.resource, scalar.amount


@inline
def _exact_bound(s: State, node: int) -> int:
    """Return a node's exact resource scores by the weights of bounds, or 0 if there are no bounds."""
    return resource_scores.exact_with_bound(s, node)[1] if s.resource_scores.has_bounds else 0


@inline
def _catch_up(s: State, since: int) -> None:
    """Redo, in the current slot, the nodes that have changed since a generation."""
    is_dense = _filters(s) and not noderesourcesfit.state(s).scalar_count
    if s.changed_nodes.generation - since > 1 and is_dense and cpu_memory.has_one_formula(s):
        _catch_up_by_formula(s, since)
        return
    for generation in range(since, s.changed_nodes.generation):
        node = changed_nodes.at(s, generation)
        if node != NONE:
            _redo_node(s, node)


@outline
def _catch_up_by_formula(s: State, since: int) -> None:
    """Do what `_redo_node` does for each changed node, in a loop without calls or unpredictable branches."""
    cache = s.request_cache
    with_room = s.node_sets[cache.first_set + cache.current]
    bounds, block_bounds = cache.bounds[cache.current], cache.block_bounds[cache.current]
    free, ring = s.resources.free, s.changed_nodes.ring
    wanted = noderesourcesfit.state(s).wanted
    # Nothing that is not requested can be lacking, even on an overfull node.
    cpu, memory = wanted[CPU] or -LARGEST, wanted[MEMORY] or -LARGEST
    storage = wanted[EPHEMERAL_STORAGE] or -LARGEST
    shares = s.cpu_memory_bounds.shares
    factors, powers, weights = cpu_memory.prepared(s)
    is_default = cpu_memory.is_default(s)
    by_change = s.features.balanced_scores_change != 0
    for generation in range(since, s.changed_nodes.generation):
        node = ring[generation & (len(ring) - 1)]
        has_room = (free[CPU, node] >= cpu) & (free[MEMORY, node] >= memory) & (free[PODS, node] > 0)
        has_room &= storage < 0 or free[EPHEMERAL_STORAGE, node] >= storage
        block, bit = node >> 6, node & 63
        with_room[block] = with_room[block] & ~(1 << bit) | has_room << bit
        if is_default:
            bound = cpu_memory.default_bound(shares, node, factors, powers, by_change)
        else:
            bound = cpu_memory.formula(shares, node, factors, powers, weights, False, by_change)
        bounds[node] = bound
        block_bounds[block] = max(block_bounds[block], bound)


@inline
def _redo_node(s: State, node: int) -> None:
    """Work out anew, in the current slot, whether one node has room and what its bound is."""
    cache = s.request_cache
    slot = cache.current
    block, bit = node >> 6, 1 << (node & 63)
    word = s.node_sets[cache.first_set + slot, block]
    has_room = not _filters(s) or not noderesourcesfit.filter_node(s, node)
    s.node_sets[cache.first_set + slot, block] = word | bit if has_room else word & ~bit
    bound = cpu_memory.bound_node(s, node) if cpu_memory.covers(s, node) else _exact_bound(s, node)
    cache.bounds[slot, node] = bound
    # A block's bound is only raised here. The search lowers it when it proves too high.
    cache.block_bounds[slot, block] = max(cache.block_bounds[slot, block], bound)


@outline
def _build(s: State) -> None:
    """Fill the current slot from nothing. One that serves a single pod is bounded in `prepare_search`."""
    cache = s.request_cache
    with_room = cache.first_set + cache.current
    bitsets.copy(s, with_room, ALL_NODES)
    if _filters(s):
        _remove_nodes_without_room(s, with_room)
    if is_searched_often(s):
        _bound_all(s, with_room)


@inline
def _remove_nodes_without_room(s: State, nodes: NodeSet) -> None:
    """Take out of a set the nodes that NodeResourcesFit's filter refuses, 64 at a time.

    A block whose fullest node has room needs no look at all, and 64 blocks are tested for that at once.
    """
    fit = noderesourcesfit.state(s)
    words = s.node_sets[nodes]
    for resource in range(DENSE_RESOURCES):
        wanted = fit.wanted[resource]
        if not wanted:
            continue
        free = s.resources.free[resource]
        least_free = s.resources.least_free[resource]
        for group in range((bitsets.block_count(s) + 63) >> 6):
            tight_blocks = ~at_least(least_free, group, wanted)
            while tight_blocks:
                block = group << 6 | lowest_bit(tight_blocks)
                tight_blocks &= tight_blocks - 1
                words[block] &= at_least(free, block, wanted)
    mark = scratch.mark(s)
    for i in range(fit.scalar_count):
        bitsets.subtract(s, nodes, noderesourcesfit.nodes_short_of_scalar(s, i)[0])
        scratch.release(s, mark)


@outline
def _bound_all(s: State, nodes: NodeSet) -> None:
    """Bound the score of some nodes with room, in the quickest way. Others may get any bound."""
    cache, scores = s.request_cache, s.resource_scores
    bounds = cache.bounds[cache.current]
    if scores.cpu_memory_only:
        cpu_memory.bound_all(s, bounds)
        if s.cpu_memory_bounds.any_uncovered:
            _set_exact_bounds(s, WITHOUT_CPU_OR_MEMORY)
    elif scores.has_bounds and _NODES_PER_EXACT_SCORE * bitsets.count(s, nodes) > s.nodes.end:
        any_resources.bound_all(s, nodes, bounds)
    else:
        bounds[:] = 0
        _set_exact_bounds(s, nodes)
    highest = 100 * (scores.fit_units + scores.balanced_units) if scores.has_bounds else 0
    cache.block_bounds[cache.current][: bitsets.block_count(s)] = highest


@kernel
def _set_exact_bounds(s: State, nodes: NodeSet) -> None:
    """Give each node of a set its exact score as its bound."""
    node = bitsets.first(s, nodes)
    while node != NONE:
        s.request_cache.bounds[s.request_cache.current, node] = _exact_bound(s, node)
        node = bitsets.after(s, nodes, node)
