"""Keeps, for each node, the pods that must be evicted whatever a preemptor requests.

Anti-affinity and host ports ask for victims that no bound by resources foresees, and a node with such pods
would have a dry run for every preemptor. But which they are depends on little of the preemptor, and changes
only with the node's own pods. With them known, the rest of the dry run goes by amounts.

Pods on other nodes can still make the node no candidate at all, so this too gives only the least it can cost.
"""

from vsched_kernels import plugins
from vsched_kernels.columns import lru
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.preemption import costs, freeable
from vsched_kernels.state import State
from vsched_kernels.state.preemption import HOPELESS, MOST_EVICTING_FILTERS, MOST_LEVELS, TOO_MANY_PODS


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


@kernel
def find_slot(s: State) -> int:
    """Return the cache's slot for the filters that were added, of which there must be one."""
    own = s.preemption
    first, last = own.evicting_filters[0], own.evicting_filters[own.evicting_filter_count - 1]
    key = first.key, last.key, first.plugin << 32 | last.plugin, s.cycle.priority
    slot = lru.lookup(own.lru, key, s.cycle.number)
    if not own.lru.hit:
        own.slot_taken_at[slot] = own.search
    return slot


@inline
def could_win(s: State, slot: int, node: int) -> bool:
    """Return whether a node could be the best candidate. It must be up to date in `freeable`."""
    own = s.preemption
    required = own.required[slot, node]
    if required.search <= own.node_changed_at[node] or required.search < own.slot_taken_at[slot]:
        required.search = own.search
        required.listed = _find(s, slot, node)
    if required.listed < 0:
        return required.listed == TOO_MANY_PODS
    if required.listed and not costs.beats_best(s, node, own.required_costs[slot, node]):
        return False
    own.latest[0] = own.required_costs[slot, node]
    freeable.dry_run(s, node, required.listed, own.latest[0])
    return own.latest[0].victim_count > 0 and costs.beats_best(s, node, own.latest[0])


@outline
def _find(s: State, slot: int, node: int) -> int:
    """Return `RequiredVictims.listed` for a node, and keep what those victims cost."""
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        if s.placements[pod].priority >= s.cycle.priority and _must_evict(s, pod, node):
            return HOPELESS
        pod = s.placements[pod].next
    if s.freeable.pod_counts[node] > MOST_LEVELS:
        return TOO_MANY_PODS
    cost = s.preemption.required_costs[slot, node]
    costs.clear(cost)
    listed = 0
    for at in range(s.freeable.pod_counts[node]):
        if _must_evict(s, s.freeable.pods[node, at].pod, node):
            listed |= 1 << at
            freeable.add_listed(s, node, at, cost)
    return listed


@outline
def _must_evict(s: State, pod: int, node: int) -> bool:
    found = False
    for each in s.preemption.evicting_filters[: s.preemption.evicting_filter_count]:
        found |= plugins.must_evict(each.plugin, s, pod, node)
    return found
