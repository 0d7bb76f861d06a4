"""Finds the node where making room for the cycle's pod costs least.

The plain scan makes a dry run with every filter on every node. Two shortcuts give the same node:

- On a node that no filter marks as sensitive to preemption, evictions can change only the resource filter's
  answer. So the other filters are asked once, by class, and the dry run asks only that one. Its result
  depends on the pod's requests and priority and on the node's own pods, so it is cached until those change.
- A node is skipped if it would lose to the best candidate even at the least that it could cost, which is the
  eviction of its least important pod alone.
"""

from vsched_kernels import plugins
from vsched_kernels.columns import lru
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Id, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import lowest_bit
from vsched_kernels.framework import filtering, reasons
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.plugins.registry import RESOURCE_FILTER
from vsched_kernels.preemption import freeable, victims
from vsched_kernels.state import ALL_NODES, HAS_NOMINEES, RESOLVABLE, NodeSet, State
from vsched_kernels.state.filter_status import (
    AWAITS_VICTIMS,
    FRAMEWORK,
    NEVER_PREEMPTS,
    NO_VICTIMS,
    NOT_ELIGIBLE_PHASE,
    NOT_HELPFUL,
    PREEMPTION_PHASE,
)
from vsched_kernels.state.preemption import Candidate


@kernel
def is_eligible(s: State) -> bool:
    """Return whether the cycle's pod may preempt: upstream's PodEligibleToPreemptOthers.

    It may not if its policy is Never, or while earlier victims are still leaving its nominated node.
    """
    s.diagnosis.phase = NOT_ELIGIBLE_PHASE
    if not s.tables.shapes[s.cycle.shape].may_preempt:
        reasons.count(s, FRAMEWORK | NEVER_PREEMPTS, 1)
        return False
    node = s.placements[s.cycle.pod].nominated
    if node == NONE or not bitsets.has(s, RESOLVABLE, node):
        return True
    pod = s.nodes.first_pod[node]
    while pod != NONE:
        if s.placements[pod].preempted and s.placements[pod].priority < s.cycle.priority:
            reasons.count(s, FRAMEWORK | AWAITS_VICTIMS, 1)
            return False
        pod = s.placements[pod].next
    return True


@outline
def find_best(s: State) -> int:
    """Return the best of the RESOLVABLE nodes to preempt on, or NONE. Count why each other node is none."""
    preemption = s.preemption
    s.diagnosis.phase = PREEMPTION_PHASE
    preemption.best_node = NONE
    preemption.search += 1
    mark = scratch.mark(s)
    resolvable = bitsets.count(s, RESOLVABLE)
    with_victims = scratch.nodes_below(s, s.nodes.lowest_priority, s.cycle.priority)
    bitsets.intersect(s, with_victims, RESOLVABLE)
    reasons.count(s, FRAMEWORK | NOT_HELPFUL, s.nodes.count - resolvable)
    reasons.count(s, FRAMEWORK | NO_VICTIMS, resolvable - bitsets.count(s, with_victims))
    if not bitsets.is_empty(s, with_victims):
        profile = s.profiles.profiles[s.cycle.profile]
        wanted = max(resolvable * profile.candidate_percentage // 100, profile.candidate_count)
        if wanted < resolvable:
            _try_until_enough(s, with_victims, wanted)
        else:
            _try_all(s, with_victims)
    scratch.release(s, mark)
    return preemption.best_node


@kernel
def _try_all(s: State, nodes: NodeSet) -> None:
    """Find the best candidate among all these nodes, asking every filter only on the sensitive ones."""
    reasons_before = s.diagnosis.length
    sensitive = scratch.copy_of(s, ALL_NODES if s.plain else HAS_NOMINEES)
    for i in range(s.cycle.filter_count):
        plugins.mark_preemption_sensitive(s.cycle.filters[i], s, sensitive)
    bitsets.intersect(s, sensitive, nodes)
    others = scratch.copy_of(s, nodes)
    bitsets.subtract(s, others, sensitive)
    if not bitsets.is_empty(s, others):
        _try_by_resources(s, others)
    _try_each(s, sensitive)
    # An external filter was assumed to pass with fewer pods wherever it passed with all of them.
    if s.external.reads_node_pods and s.preemption.best_node != NONE and not _best_holds_up(s):
        s.diagnosis.length = reasons_before
        s.preemption.best_node = NONE
        _try_each(s, nodes)


@outline
def _try_each(s: State, nodes: NodeSet) -> None:
    """Make a dry run with every filter on each node of a set that could win."""
    node = bitsets.first(s, nodes)
    while node != NONE and not s.external.failed:
        if _could_win(s, node):
            _try_node(s, node, True)
        node = bitsets.after(s, nodes, node)


@kernel
def _best_holds_up(s: State) -> bool:
    """Return whether the best node still costs the same when its dry run asks the external filters too.

    If one of them refuses the node outright, the dry run has no victims, and so differs as well.
    """
    latest = s.preemption.latest[0]
    victims.dry_run(s, s.preemption.best_node, False, latest)
    return _cost(latest) == _cost(s.preemption.best[0])


@inline
def _cost(c: Candidate) -> tuple[Id, Id, Id, int, int]:
    return c.victim_count, c.violations, c.top_priority, c.priority_sum, c.earliest_start


@outline
def _try_node(s: State, node: int, even_if_violating: bool) -> bool:
    """Make a dry run with every filter on a node, and return whether it is a candidate.

    A candidate is offered as the best, but one that violates a budget only with `even_if_violating`.
    """
    latest = s.preemption.latest[0]
    victims.dry_run(s, node, False, latest)
    if latest.status:
        reasons.count(s, latest.status, 1)
    elif latest.victim_count and (even_if_violating or not latest.violations):
        _offer(s, node, latest)
    return latest.victim_count > 0


@kernel
def _try_until_enough(s: State, nodes: NodeSet, wanted: int) -> None:
    """Try nodes in name order until `wanted` are candidates, and at least one violates no budget."""
    within_budgets = violating = 0
    for node in s.nodes.by_name[: s.nodes.count]:
        if bitsets.has(s, nodes, node) and _try_node(s, node, violating < wanted):
            if s.preemption.latest[0].violations:
                violating += 1
            else:
                within_budgets += 1
            if within_budgets and within_budgets + violating >= wanted:
                return


@kernel
def _try_by_resources(s: State, nodes: NodeSet) -> None:
    """Find the best candidate among nodes where evictions can change only the resource filter's answer.

    The nodes that prove to be no candidates may be taken out of the set.
    """
    preemption = s.preemption
    cycle = s.cycle
    slot = lru.lookup(preemption.lru, (cycle.requests, cycle.priority, cycle.profile, 0), cycle.number)
    was_hit = preemption.lru.hit
    if not was_hit:
        preemption.slot_taken_at[slot] = preemption.search
    # A message names each node's first failure, so the resource filter must have its turn among the others.
    for i in range(cycle.filter_count):
        if cycle.filters[i] != RESOURCE_FILTER:
            filtering.remove_failing(s, cycle.filters[i], nodes, s.diagnosis.recording != 0)
            continue
        freeable.remove_hopeless(s, nodes)
        if s.diagnosis.recording:
            _remove_nodes_without_room(s, slot, nodes)
    # The cached results go first. They are cheap, and a good one spares the other nodes their dry runs.
    cached = preemption.cached[slot]
    outdated = scratch.empty(s)
    for block in range(bitsets.block_count(s)):
        word = s.node_sets[nodes, block]
        while word:
            node = block << 6 | lowest_bit(word)
            word &= word - 1
            if not _is_cached(s, slot, node):
                bitsets.add(s, outdated, node)
            elif cached[node].victim_count:
                _offer(s, node, cached[node])
    node = bitsets.first(s, outdated)
    while node != NONE:
        if _could_win(s, node):
            _cache_dry_run(s, slot, node)
            if cached[node].victim_count:
                _offer(s, node, cached[node])
        node = bitsets.after(s, outdated, node)
    # New requests that fit nowhere have just cost a dry run on every node. More such pods may follow.
    if not was_hit and preemption.best_node == NONE:
        freeable.keep_for(s, cycle.priority)


@kernel
def _remove_nodes_without_room(s: State, slot: int, nodes: NodeSet) -> None:
    """Take out of a set, and count, the nodes that lack room even without their lower-priority pods."""
    node = bitsets.first(s, nodes)
    while node != NONE:
        if not _is_cached(s, slot, node):
            _cache_dry_run(s, slot, node)
        status = s.preemption.cached[slot, node].status
        if status:
            filtering.remove_node(s, node, nodes, status, True)
        node = bitsets.after(s, nodes, node)


@inline
def _is_cached(s: State, slot: int, node: int) -> bool:
    """Return whether a slot's dry run for a node was made for its present key, and since the node changed."""
    search = s.preemption.cached[slot, node].search
    return search > s.preemption.node_changed_at[node] and search >= s.preemption.slot_taken_at[slot]


@inline
def _cache_dry_run(s: State, slot: int, node: int) -> None:
    """Make a dry run on a node with the resource filter alone, and keep its result in a slot."""
    victims.dry_run(s, node, True, s.preemption.cached[slot, node])
    s.preemption.cached[slot, node].search = s.preemption.search


@kernel
def _could_win(s: State, node: int) -> bool:
    """Return whether a node would beat the best candidate if its least important pod were the only victim."""
    if s.preemption.best_node == NONE or s.plain:
        return True
    if s.nodes.unsorted[node]:
        victims.sort_pods(s, node)
    pod = s.nodes.first_pod[node]
    cheapest = s.preemption.latest[0]
    cheapest.violations = 0
    cheapest.victim_count = 1
    cheapest.top_priority = s.placements[pod].priority
    cheapest.priority_sum = cheapest.top_priority + victims.PRIORITY_OFFSET
    cheapest.earliest_start = s.tables.pods[pod].started
    return _beats_best(s, node, cheapest)


@inline
def _beats_best(s: State, node: int, candidate: Candidate) -> bool:
    """Return whether a candidate is better than the best so far: upstream's pickOneNodeForPreemption."""
    best = s.preemption.best[0]
    if candidate.violations != best.violations:
        return candidate.violations < best.violations
    if candidate.top_priority != best.top_priority:
        return candidate.top_priority < best.top_priority
    if candidate.priority_sum != best.priority_sum:
        return candidate.priority_sum < best.priority_sum
    if candidate.victim_count != best.victim_count:
        return candidate.victim_count < best.victim_count
    if candidate.earliest_start != best.earliest_start:
        return candidate.earliest_start > best.earliest_start
    return s.nodes.rank[node] < s.nodes.rank[s.preemption.best_node]


@inline
def _offer(s: State, node: int, candidate: Candidate) -> None:
    """Make a node the best so far if it is the first candidate, or beats the best."""
    if s.preemption.best_node == NONE or _beats_best(s, node, candidate):
        s.preemption.best_node = node
        s.preemption.best[0] = candidate


@kernel
def offer_with_victims(s: State, node: int, violations: int) -> None:
    """Offer a node as the best, with the victims that an extender has left in `Preemption.victims`."""
    latest = s.preemption.latest[0]
    latest.victim_count = latest.priority_sum = 0
    latest.violations = violations
    for victim in s.preemption.victims[: s.preemption.victim_count]:
        victims.add_victim(s, victim, latest)
    _offer(s, node, latest)
