"""Evicts the victims that a dry run has found: upstream's prepareCandidate."""

from vsched_kernels import queue
from vsched_kernels.cluster import budgets, pods
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.podcounts import topology_labels
from vsched_kernels.state import State, undo_log


@outline
def evict_victims(s: State, node: int) -> bool:
    """Evict the pods in `Preemption.victims` from a node, and clear its nominations of lower priority.

    Return whether the room is there now. In an engine that nominates, it comes only when victims are removed.
    """
    preemption = s.preemption
    room_is_there = True
    for victim in preemption.victims[: preemption.victim_count]:
        placement = s.placements[victim]
        if placement.position != NONE:
            # This batch placed it, so it never ran. It is not reported as evicted, and spends no budget.
            pods.remove(s, victim)
            queue.requeue_for_next_round(s, placement.position)
            continue
        eviction = s.queue.evictions[s.queue.eviction_count]
        eviction.preemptor = s.cycle.pod
        eviction.victim = victim
        s.queue.eviction_count += 1
        never_ran = s.queue.now != 0 and s.tables.pods[victim].started == s.queue.now
        if not never_ran and not (preemption.nominate and placement.terminating):
            _spend_budgets(s, victim)
        if preemption.nominate:
            room_is_there = False
            if not placement.terminating:
                pods.mark_preempted(s, victim)
        else:
            pods.remove(s, victim)
    for victim in preemption.victims[: preemption.victim_count]:
        pods.check_gang_of(s, victim)
    _clear_lower_nominations(s, node)
    return room_is_there


@inline
def _clear_lower_nominations(s: State, node: int) -> None:
    """Clear the nominations to a node of the pods with a lower priority than the cycle's pod."""
    nominee = s.nodes.first_nominee[node]
    while nominee != NONE:
        following = s.placements[nominee].next_nominee
        if s.placements[nominee].priority < s.cycle.priority:
            pods.nominate(s, nominee, NONE)
        nominee = following


@kernel
def _spend_budgets(s: State, victim: int) -> None:
    """Take one allowed disruption, down to 0, from each budget that counts a victim."""
    preemption = s.preemption
    selectors = s.pod_selectors.by_label_set
    by_selector = preemption.budgets_by_selector
    for match in lists.positions(selectors, s.tables.pods[victim].labels):
        selector = selectors.values[match]
        if not topology_labels.allow(s, selector, victim):
            continue
        for item in lists.positions(by_selector, selector):
            budget = by_selector.values[item]
            if preemption.allowed[budget] > 0:
                budgets.change_allowed(s, budget, -1)
                undo_log.log(s, undo_log.BUDGET_SPENT, budget, 0)
