"""Finds the node where making room for the cycle's pod costs least.

The plain scan makes a dry run with every filter on every node. The shortcuts give the same node: `triage.py`
finds the nodes where a dry run can go by amounts, and `cheapest.py` makes one only where the least that it
could cost would beat the best candidate.
"""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Id, inline, kernel, outline
from vsched_kernels.framework import reasons
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.preemption import cheapest, costs, freeable, required_victims, triage, victims
from vsched_kernels.preemption.cheapest import BY_EVERY_FILTER, BY_REQUIRED_VICTIMS, BY_RESOURCES
from vsched_kernels.state import RESOLVABLE, NodeSet, State
from vsched_kernels.state.filter_status import (
    AWAITS_VICTIMS,
    ERROR,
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
        _try_nodes(s, with_victims, wanted if wanted < resolvable else NONE)
    scratch.release(s, mark)
    return preemption.best_node


@outline
def meets_error(s: State) -> bool:
    """Return whether a filter ends in an error in the dry run on any RESOLVABLE node. Only a claim's can."""
    if s.tables.pods[s.cycle.pod].claims == NONE:
        return False
    latest = s.preemption.latest[0]
    node = bitsets.first(s, RESOLVABLE)
    while node != NONE:
        if s.nodes.lowest_priority[node] < s.cycle.priority:
            victims.dry_run(s, node, False, latest)
            if latest.status & ERROR:
                return True
        node = bitsets.after(s, RESOLVABLE, node)
    return False


@kernel
def _try_nodes(s: State, nodes: NodeSet, wanted: int) -> None:
    """Find the best candidate of some nodes, or of the first `wanted` candidates, unless that is NONE."""
    # A limited search takes a node for a candidate without a dry run, though an extender may refuse it.
    if s.plain or (wanted != NONE and s.profiles.profiles[s.cycle.profile].callbacks):
        _try_plainly(s, nodes, wanted)
        return
    reasons_before = s.diagnosis.length
    sorted_nodes = triage.sort_nodes(s, nodes)
    if wanted == NONE or s.diagnosis.recording:
        _try_all(s, sorted_nodes)
    else:
        _try_first(s, sorted_nodes, wanted)
    if s.preemption.best_node != NONE and not _can_stand(s, wanted):
        s.diagnosis.length = reasons_before
        s.preemption.best_node = NONE
        _try_plainly(s, nodes, wanted)


@inline
def _can_stand(s: State, wanted: int) -> bool:
    """Return whether a search by shortcuts, which has found a candidate, has the plain scan's result."""
    if wanted != NONE:
        # Such a search counts the reasons of just the nodes that it comes to.
        return not s.diagnosis.recording
    # An external filter was assumed to pass with fewer pods wherever it passed with all of them.
    return not s.external.reads_node_pods or _best_holds_up(s)


@kernel
def _try_all(s: State, nodes: triage.Sorted) -> None:
    """Find the best of all nodes, with a dry run only where it could win or reasons are counted."""
    by_resources, required, others = nodes
    cheapest.among(s, by_resources, BY_RESOURCES)
    cheapest.among(s, required, BY_REQUIRED_VICTIMS)
    if s.diagnosis.recording:
        _try_each(s, others)
        return
    # The bounds count the pod itself on its nominated node.
    nominated = s.placements[s.cycle.pod].nominated
    if nominated != NONE and bitsets.has(s, others, nominated):
        bitsets.discard(s, others, nominated)
        _try_node(s, nominated, True)
    cheapest.among(s, freeable.nodes_with_room(s, others, s.freeable.free_without_all), BY_EVERY_FILTER)


@outline
def _try_plainly(s: State, nodes: NodeSet, wanted: int) -> None:
    """Do what `_try_nodes` does, with a whole dry run on each node."""
    if wanted == NONE:
        _try_each(s, nodes)
    else:
        _try_until_enough(s, nodes, wanted)


@outline
def _try_each(s: State, nodes: NodeSet) -> None:
    """Make a dry run with every filter on each node of a set."""
    node = bitsets.first(s, nodes)
    while node != NONE and not s.external.failed:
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
    elif even_if_violating or not latest.violations:
        costs.offer(s, node, latest)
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
def _try_first(s: State, nodes: triage.Sorted, wanted: int) -> None:
    """Do what `_try_until_enough` does, with a dry run only where the node could win or be no candidate."""
    by_resources, required, others = nodes
    first, first_required, first_others = scratch.empty(s), scratch.empty(s), scratch.empty(s)
    any_required = not bitsets.is_empty(s, required)
    rank = found = 0
    while rank < s.nodes.count and found < wanted:
        node = s.nodes.by_name[rank]
        rank += 1
        # Without branches, which would be mispredicted for every other node.
        block, bit = node >> 6, 1 << (node & 63)
        roomy = s.node_sets[by_resources, block] & bit
        hopeful = (
            required_victims.with_hope(s, block, s.node_sets[required, block] & bit) if any_required else 0
        )
        s.node_sets[first, block] |= roomy
        s.node_sets[first_required, block] |= hopeful
        found += roomy | hopeful != 0
        if bitsets.has(s, others, node) and victims.can_make_room(s, node):
            bitsets.add(s, first_others, node)
            found += 1
    _try_all(s, (first, first_required, first_others))
    if not costs.best_is_within_budgets(s):
        _try_until_within_budgets(s, nodes, rank)


@inline
def _try_until_within_budgets(s: State, nodes: triage.Sorted, first_rank: int) -> None:
    """Go on from a rank, in name order, and offer the first candidate that violates no budget."""
    by_resources, required, others = nodes
    bitsets.add_all(s, by_resources, required)
    bitsets.add_all(s, by_resources, others)
    within_budgets = freeable.nodes_with_room(s, by_resources, s.freeable.free_within_budgets)
    # The amounts count the pod itself on its nominated node.
    nominated = s.placements[s.cycle.pod].nominated
    if nominated != NONE and bitsets.has(s, others, nominated):
        bitsets.add(s, within_budgets, nominated)
    latest = s.preemption.latest[0]
    for node in s.nodes.by_name[first_rank : s.nodes.count]:
        if not bitsets.has(s, within_budgets, node):
            continue
        if bitsets.has(s, others, node):
            cheapest.dry_run(s, node, BY_EVERY_FILTER)
        elif not bitsets.has(s, required, node):
            cheapest.dry_run(s, node, BY_RESOURCES)
        elif required_victims.has_hope(s, node):
            cheapest.dry_run(s, node, BY_REQUIRED_VICTIMS)
        else:
            continue
        if latest.victim_count and not latest.violations:
            costs.offer(s, node, latest)
            return


@kernel
def list_best_victims(s: State) -> None:
    """Leave the best candidate's victims in `Preemption.victims`."""
    node, listed = s.preemption.best_node, s.preemption.best[0].listed
    if listed and not s.external.reads_node_pods:
        freeable.list_victims(s, node, listed)
    else:
        victims.find_victims(s, node)


@kernel
def offer_with_victims(s: State, node: int, violations: int) -> None:
    """Offer a node as the best, with the victims that an extender has left in `Preemption.victims`."""
    latest = s.preemption.latest[0]
    costs.clear(latest)
    latest.violations = violations
    for victim in s.preemption.victims[: s.preemption.victim_count]:
        victims.add_victim(s, victim, latest)
    if costs.beats_best(s, node, latest):
        costs.make_best(s, node, latest)
