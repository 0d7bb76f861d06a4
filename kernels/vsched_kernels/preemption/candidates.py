"""Finds the node where making room for the cycle's pod costs least.

The plain scan makes a dry run with every filter on every node. These shortcuts give the same node:

- On a node that no filter marks as sensitive to preemption, evictions can change only the resource filter's
  answer. So the other filters are asked once, by class, and the dry run goes by amounts alone.
- `cheapest.py` makes a dry run only where the least that it could cost would beat the best candidate.
"""

from vsched_kernels import plugins
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Id, inline, kernel, outline
from vsched_kernels.framework import filtering, reasons
from vsched_kernels.nodesets import bitsets, classes, scratch
from vsched_kernels.plugins.registry import RESOURCE_FILTER
from vsched_kernels.preemption import cheapest, costs, freeable, required_victims, victims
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
        _try_nodes(s, with_victims, wanted if wanted < resolvable else NONE)
    scratch.release(s, mark)
    return preemption.best_node


@kernel
def _try_nodes(s: State, nodes: NodeSet, wanted: int) -> None:
    """Find the best candidate of some nodes, or of the first `wanted` candidates, unless that is NONE."""
    # A limited search counts the reasons of just the nodes that it comes to. It also takes a node for a
    # candidate without a dry run, which is wrong for one that only an extender refused.
    must_ask_each = s.diagnosis.recording or s.profiles.profiles[s.cycle.profile].callbacks
    if wanted != NONE and (s.plain or must_ask_each):
        _try_until_enough(s, nodes, wanted)
        return
    if s.plain:
        _try_each(s, nodes)
        return
    reasons_before = s.diagnosis.length
    by_resources = scratch.copy_of(s, nodes)
    sensitive, irregular = scratch.empty(s), scratch.empty(s)
    _sort_out(s, by_resources, sensitive, irregular)
    if wanted != NONE:
        _try_first(s, by_resources, sensitive, wanted)
    elif s.diagnosis.recording:
        cheapest.among(s, by_resources)
        _try_each(s, sensitive)
    else:
        cheapest.among(s, by_resources)
        cheapest.among_sensitive(s, sensitive, irregular)
    # An external filter was assumed to pass with fewer pods wherever it passed with all of them.
    if s.external.reads_node_pods and s.preemption.best_node != NONE and not _best_holds_up(s):
        s.diagnosis.length = reasons_before
        s.preemption.best_node = NONE
        _try_each(s, nodes)


@kernel
def _sort_out(s: State, nodes: NodeSet, sensitive: NodeSet, irregular: NodeSet) -> None:
    """Move the nodes that need a dry run with every filter to `sensitive`, and drop the hopeless of the rest.

    `irregular` also gets those for which `required_victims` cannot tell what the other filters ask for.
    """
    cycle = s.cycle
    s.preemption.evicting_filter_count = 0
    marked = scratch.take(s)
    for plugin in cycle.filters[: cycle.filter_count]:
        bitsets.clear(s, marked)
        key = plugins.mark_preemption_sensitive(plugin, s, marked)
        if bitsets.overlap(s, marked, nodes):
            bitsets.add_all(s, sensitive, marked)
            if not required_victims.add_filter(s, plugin, key):
                bitsets.add_all(s, irregular, marked)
        elif plugin != RESOURCE_FILTER and not s.diagnosis.recording:
            filtering.remove_failing(s, plugin, nodes, False)
    any_marked = not bitsets.is_empty(s, sensitive)
    freeable.prepare(s, nodes)
    bitsets.add_all(s, irregular, HAS_NOMINEES if s.freeable.has_all_requests else ALL_NODES)
    bitsets.add_all(s, sensitive, irregular)
    bitsets.intersect(s, sensitive, nodes)
    bitsets.subtract(s, nodes, sensitive)
    # A message names each node's first failure, so the resource filter must have its turn among the others.
    for plugin in cycle.filters[: cycle.filter_count]:
        if plugin == RESOURCE_FILTER:
            _remove_nodes_without_room(s, nodes)
        elif any_marked or s.diagnosis.recording:
            filtering.remove_failing(s, plugin, nodes, s.diagnosis.recording != 0)


@inline
def _remove_nodes_without_room(s: State, nodes: NodeSet) -> None:
    """Take out of a set, and count, the nodes that lack room even without their lower-priority pods.

    The reason depends only on which of the pod's requests are too large, so one dry run answers for a class.
    """
    own = s.freeable
    mark = scratch.mark(s)
    with_room = freeable.nodes_with_room(s, nodes, own.free_without_all)
    if s.diagnosis.recording:
        bitsets.subtract(s, nodes, with_room)
        classes.reset(s)
        for request in own.requests[: own.request_count]:
            classes.depend_on(s, scratch.nodes_below(s, own.free_without_all[request.column], request.amount))
        classes.partition(s, nodes)
        latest = s.preemption.latest[0]
        for node_class in range(s.classes.count):
            victims.dry_run(s, s.classes.representative[node_class], True, latest)
            is_set = node_class < s.classes.set_count
            reasons.count(s, latest.status, bitsets.count(s, classes.members(s, node_class)) if is_set else 1)
    bitsets.copy(s, nodes, with_room)
    scratch.release(s, mark)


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
def _try_first(s: State, by_resources: NodeSet, sensitive: NodeSet, wanted: int) -> None:
    """Do what `_try_until_enough` does, given that every node of the first set is a candidate."""
    first = scratch.empty(s)
    rank = found = 0
    while rank < s.nodes.count and found < wanted:
        node = s.nodes.by_name[rank]
        rank += 1
        # Without a branch, which would be mispredicted for every other node.
        bit = s.node_sets[by_resources, node >> 6] & 1 << (node & 63)
        s.node_sets[first, node >> 6] |= bit
        found += bit != 0
        if bitsets.has(s, sensitive, node):
            found += _try_node(s, node, True)
    cheapest.among(s, first)
    if _best_is_within_budgets(s):
        return
    within_budgets = freeable.nodes_with_room(s, by_resources, s.freeable.free_within_budgets)
    for node in s.nodes.by_name[rank : s.nodes.count]:
        if bitsets.has(s, within_budgets, node) or bitsets.has(s, sensitive, node):
            _try_node(s, node, False)
            if _best_is_within_budgets(s):
                return


@inline
def _best_is_within_budgets(s: State) -> bool:
    return s.preemption.best_node != NONE and not s.preemption.best[0].violations


@kernel
def offer_with_victims(s: State, node: int, violations: int) -> None:
    """Offer a node as the best, with the victims that an extender has left in `Preemption.victims`."""
    latest = s.preemption.latest[0]
    costs.clear(latest)
    latest.violations = violations
    for victim in s.preemption.victims[: s.preemption.victim_count]:
        victims.add_victim(s, victim, latest)
    if costs.beats_best(s, node, latest):
        s.preemption.best_node = node
        s.preemption.best[0] = latest
