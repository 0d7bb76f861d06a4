"""Keeps, for each node, the pods that must be evicted whatever a preemptor requests.

Anti-affinity and host ports ask for victims that no bound by resources foresees, and a node with such pods
would have a dry run for every preemptor. But which they are depends on little of the preemptor, and changes
only with the node's own pods. With them known, the rest of the dry run goes by amounts.

A node must be up to date in `freeable` before it is asked about here.
"""

from vsched_kernels import plugins
from vsched_kernels.columns import bits, lru
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, equal_to, lowest_bit, popcount
from vsched_kernels.framework import reasons
from vsched_kernels.nodesets import bitsets
from vsched_kernels.preemption import costs, freeable, victims
from vsched_kernels.state import NodeSet, State
from vsched_kernels.state.filter_status import PLUGIN_SHIFT, FilterStatus
from vsched_kernels.state.preemption import MOST_EVICTING_FILTERS, MOST_LEVELS, Candidate


@inline
def add_filter(s: State, plugin: int, key: int) -> bool:
    """Let this search go by a filter's `must_evict`, if it has a key and there is room. Return whether so."""
    own = s.preemption.required
    if key == NONE or own.filter_count == MOST_EVICTING_FILTERS:
        return False
    own.filters[own.filter_count].plugin = plugin
    own.filters[own.filter_count].key = key
    own.filter_count += 1
    return True


@inline
def has_filter(s: State, plugin: int) -> bool:
    """Return whether a filter was added."""
    own = s.preemption.required
    found = False
    for each in own.filters[: own.filter_count]:
        found |= each.plugin == plugin
    return found


@kernel
def select_slot(s: State) -> None:
    """Make the cache's slot for the filters that were added current, and drop its nodes that have changed."""
    own = s.preemption.required
    if not own.filter_count:
        return
    first, last = own.filters[0], own.filters[own.filter_count - 1]
    key = first.key, last.key, first.plugin << 32 | last.plugin, s.cycle.priority
    own.slot = lru.lookup(own.lru, key, s.cycle.number)
    known = own.known[own.slot]
    if not own.lru.hit:
        known[:] = 0
    for block in range(bitsets.block_count(s)):
        if known[block]:
            known[block] &= ~at_least(s.preemption.node_changed_at, block, own.last_search[own.slot])
        own.hopeless[own.slot, block] &= known[block]
    own.last_search[own.slot] = s.preemption.search


@inline
def with_hope(s: State, block: int, nodes: int) -> int:
    """Return those of some nodes of a block that no pod rules out for good. Fill the cache for each."""
    own = s.preemption.required
    unknown = nodes & ~own.known[own.slot, block]
    own.known[own.slot, block] |= unknown
    while unknown:
        _work_out(s, block << 6 | lowest_bit(unknown))
        unknown &= unknown - 1
    return nodes & ~own.hopeless[own.slot, block]


@inline
def has_hope(s: State, node: int) -> bool:
    """Do what `with_hope` does, for one node."""
    return with_hope(s, node >> 6, 1 << (node & 63)) != 0


@outline
def remove_hopeless(s: State, plugin: int, nodes: NodeSet) -> None:
    """Take out of a set, and count, the nodes that one filter refuses even without their lower pods."""
    statuses, words = s.preemption.required.statuses[s.preemption.required.slot], s.node_sets[nodes]
    for block in range(bitsets.block_count(s)):
        hopeless = words[block] ^ with_hope(s, block, words[block])
        while hopeless:
            status = statuses[block << 6 | lowest_bit(hopeless)]
            alike = hopeless & equal_to(statuses, block, status)
            hopeless ^= alike
            if status >> PLUGIN_SHIFT == plugin:
                reasons.count(s, status, popcount(alike))
                words[block] ^= alike


@inline
def dry_run(s: State, node: int, result: Candidate) -> None:
    """Fill in the cost that `victims.dry_run` gives, for a node with hope where evictions can make room."""
    listed = s.preemption.required.listed[s.preemption.required.slot, node]
    if listed == NONE or not freeable.dry_run(s, node, listed, result):
        victims.dry_run(s, node, False, result)


@outline
def _work_out(s: State, node: int) -> None:
    """Fill the current slot for a node."""
    own = s.preemption.required
    own.statuses[own.slot, node] = status = _lasting_status(s, node)
    if status:
        bits.add(own.hopeless[own.slot], node)
        return
    own.listed[own.slot, node] = listed = _list(s, node)
    high = low = 0
    if listed > 0:
        cost = s.preemption.latest[0]
        freeable.price(s, node, listed, cost)
        high, low = costs.packed(cost, MOST_LEVELS)
    own.high[own.slot, node] = high
    own.low[own.slot, node] = low


@outline
def _lasting_status(s: State, node: int) -> FilterStatus:
    """Return a node's item of `RequiredVictims.statuses`."""
    own = s.preemption.required
    for each in own.filters[: own.filter_count]:
        lowest = 0
        pod = s.nodes.first_pod[node]
        while pod != NONE:
            if s.placements[pod].priority >= s.cycle.priority:
                status = plugins.must_evict(each.plugin, s, pod, node)
                lowest = min(lowest, status) if lowest and status else lowest | status
            pod = s.placements[pod].next
        if lowest:
            return lowest | each.plugin << PLUGIN_SHIFT
    return 0


@outline
def _list(s: State, node: int) -> int:
    """Return a node's item of `RequiredVictims.listed`."""
    own = s.preemption.required
    if s.freeable.pod_counts[node] > MOST_LEVELS:
        return NONE
    listed = 0
    for at in range(s.freeable.pod_counts[node]):
        for each in own.filters[: own.filter_count]:
            if plugins.must_evict(each.plugin, s, s.freeable.pods[at, node].pod, node):
                listed |= 1 << at
                break
    return listed
