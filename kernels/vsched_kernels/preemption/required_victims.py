"""Keeps, for each node, the pods that must be evicted whatever a preemptor requests.

Anti-affinity and host ports ask for victims that no bound by resources foresees, and a node with such pods
would have a dry run for every preemptor. But which they are depends on little of the preemptor, and changes
only with the node's own pods. With them known, the rest of the dry run goes by amounts.

A node must be up to date in `freeable` before it is asked about here.
"""

from vsched_kernels import plugins
from vsched_kernels.columns import lru
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.framework import reasons
from vsched_kernels.nodesets import bitsets
from vsched_kernels.preemption import costs, freeable, victims
from vsched_kernels.state import NodeSet, State
from vsched_kernels.state.filter_status import PLUGIN_SHIFT, FilterStatus
from vsched_kernels.state.preemption import MOST_EVICTING_FILTERS, MOST_LEVELS, RequiredVictims


@inline
def add_filter(s: State, plugin: int, key: int) -> bool:
    """Let this search go by a filter's `must_evict`, if it has a key and there is room. Return whether so."""
    own = s.preemption
    if key == NONE or own.evicting_filter_count == MOST_EVICTING_FILTERS:
        return False
    own.evicting_filters[own.evicting_filter_count].plugin = plugin
    own.evicting_filters[own.evicting_filter_count].key = key
    own.evicting_filter_count += 1
    return True


@inline
def has_filter(s: State, plugin: int) -> bool:
    """Return whether a filter was added."""
    found = False
    for each in s.preemption.evicting_filters[: s.preemption.evicting_filter_count]:
        found |= each.plugin == plugin
    return found


@kernel
def select_slot(s: State) -> None:
    """Make the cache's slot for the filters that were added current, if any were."""
    own = s.preemption
    if not own.evicting_filter_count:
        return
    first, last = own.evicting_filters[0], own.evicting_filters[own.evicting_filter_count - 1]
    key = first.key, last.key, first.plugin << 32 | last.plugin, s.cycle.priority
    own.slot = lru.lookup(own.lru, key, s.cycle.number)
    if not own.lru.hit:
        own.slot_taken_at[own.slot] = own.search


@inline
def of(s: State, node: int) -> RequiredVictims:
    """Return a node's required victims, from the cache if they are there."""
    own = s.preemption
    required = own.required[own.slot, node]
    if required.search <= own.node_changed_at[node] or required.search < own.slot_taken_at[own.slot]:
        required.search = own.search
        required.status = _lasting_status(s, node)
        required.listed = 0 if required.status else _list(s, node)
    return required


@outline
def remove_hopeless(s: State, plugin: int, nodes: NodeSet) -> None:
    """Take out of a set, and count, the nodes that one filter refuses even without their lower pods."""
    node = bitsets.first(s, nodes)
    while node != NONE:
        status = of(s, node).status
        if status and status >> PLUGIN_SHIFT == plugin:
            reasons.count(s, status, 1)
            bitsets.discard(s, nodes, node)
        node = bitsets.after(s, nodes, node)


@inline
def dry_run(s: State, node: int) -> bool:
    """Put in `Preemption.latest` the cost that `victims.dry_run` gives, where evictions can make room.

    Return False instead if the node is no candidate, or if its required victims alone lose to the best.
    """
    latest = s.preemption.latest
    required = of(s, node)
    if required.status:
        return False
    if required.listed == NONE:
        victims.dry_run(s, node, False, latest[0])
        return True
    alone = s.preemption.required_costs[s.preemption.slot, node]
    if required.listed and not costs.beats_best(s, node, alone):
        return False
    latest[0] = alone
    return freeable.dry_run(s, node, required.listed, latest[0])


@outline
def _lasting_status(s: State, node: int) -> FilterStatus:
    """Return `RequiredVictims.status` for a node."""
    for each in s.preemption.evicting_filters[: s.preemption.evicting_filter_count]:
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
    """Return `RequiredVictims.listed` for a node, and keep what those victims cost."""
    own = s.preemption
    if s.freeable.pod_counts[node] > MOST_LEVELS:
        return NONE
    cost = own.required_costs[own.slot, node]
    costs.clear(cost)
    listed = 0
    for at in range(s.freeable.pod_counts[node]):
        for each in own.evicting_filters[: own.evicting_filter_count]:
            if plugins.must_evict(each.plugin, s, s.freeable.pods[node, at].pod, node):
                listed |= 1 << at
                freeable.add_listed(s, node, at, cost)
                break
    return listed
