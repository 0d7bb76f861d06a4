"""PodTopologySpread: hard constraints bound the skew between domains, and soft ones prefer emptier ones."""

import math

from vsched_kernels import queue
from vsched_kernels.columns.tables import EACH_NODE, LARGEST, NO_PODS, NONE, Selector, rows
from vsched_kernels.compiler import Column, Id, Record, Struct, inline, kernel, outline
from vsched_kernels.nodesets import bitsets, cached, classes, scratch
from vsched_kernels.plugins.protocol import IGNORED_SCORE
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.plugins.tainttoleration import untolerated_nodes
from vsched_kernels.podcounts import by_domain, domains, pod_selectors
from vsched_kernels.podcounts.by_domain import Counts
from vsched_kernels.state import ALL_NODES, FEASIBLE, NodeSet, State, nominee_traits
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus

# The reasons. The bits from CONSTRAINT_SHIFT on hold the index of the hard constraint that failed.
SKEWED, MISSING_LABEL = 1, 2
CONSTRAINT_SHIFT = 2


class HardConstraint(Record):
    """A DoNotSchedule constraint of the cycle's pod, with its pods counted."""

    constraint: Id  # a row of `Tables.spread_constraints`
    pod_selector: Id  # of the pods that it spreads
    counts: Id  # see `by_domain`
    included: Id  # the node set whose pods and domains count
    self_match: Id  # 1 if the pod itself matches the selector, else 0
    min_count: int  # the lowest count of any domain, or NONE if there are fewer domains than minDomains
    dry_run_delta: int  # how many matching pods a dry run has added to the domain of its node


class SoftConstraint(Record):
    """A ScheduleAnyway constraint of the cycle's pod, with its pods counted."""

    constraint: Id  # a row of `Tables.spread_constraints`
    counts: Id  # see `by_domain`
    with_key: Id  # the node set that has its topology key
    weight: float  # of each pod: ln(domains + 2)


class SpreadState(Struct):
    """The profiles' default constraints, and what has been counted for the cycle's pod."""

    defaults: Column[Id]  # by profile: a row of `Tables.spreads`, or NONE
    hard: Column[HardConstraint]
    hard_count: int
    soft: Column[SoftConstraint]
    soft_count: int
    scorable: int  # the node set that has the keys that the soft constraints need; the rest score 0


state = plugin_state(__name__, SpreadState)


@inline
def _spread_row(s: State) -> int:
    """Return the pod's row of `Tables.spreads`, or NONE.

    A pod without constraints gets the profile's defaults, if a Service or a controller selects it.
    """
    row = s.tables.shapes[s.cycle.shape].spread
    if row != NONE or s.tables.pods[s.cycle.pod].default_spread == NONE:
        return row
    return state(s).defaults[s.cycle.profile]


@inline
def _pod_selector(s: State, constraint_row: int) -> int:
    """Return the selector of the pods that a constraint spreads. A default constraint takes the pod's."""
    selector = s.tables.spread_constraints[constraint_row].pod_selector
    return selector if selector != NONE else s.tables.pods[s.cycle.pod].default_spread


@outline
def _count_pods(s: State, constraint_row: int, keys: Selector, by_node: bool) -> tuple[Counts, NodeSet]:
    """Count a constraint's pods by domain, and return the counts with the nodes that were included.

    Those are the nodes that have the `keys` and pass the constraint's nodeAffinityPolicy and
    nodeTaintsPolicy. With `by_node`, each node is its own domain and the policies do not apply.
    """
    constraint = s.tables.spread_constraints[constraint_row]
    shape = s.tables.shapes[s.cycle.shape]
    node_selector = shape.node_selector if constraint.honor_affinity and not by_node else 0
    honor_taints = constraint.honor_taints and not by_node
    included = cached.selected(s, keys)
    if node_selector or honor_taints:
        included = scratch.copy_of(s, included)
        bitsets.intersect(s, included, cached.selected(s, node_selector))
        if honor_taints:
            bitsets.subtract(s, included, untolerated_nodes(s, shape.tolerations))
            s.domain_counts.any_by_taints = True
    included_key = node_selector, shape.tolerations if honor_taints else NONE, keys
    selector = NO_PODS if constraint.counts_no_pods else _pod_selector(s, constraint_row)
    topology = EACH_NODE if by_node else constraint.topology
    return by_domain.count_running_on(s, selector, topology, included, included_key), included


@kernel
def prepare_filter(s: State) -> bool:
    """Count the pods of each hard constraint, and find the lowest count of any domain."""
    spread_row = _spread_row(s)
    if spread_row == NONE or not s.tables.spreads[spread_row].hard:
        return False
    own = state(s)
    spread = s.tables.spreads[spread_row]
    own.hard_count = 0
    for row in rows(spread.hard):
        constraint = s.tables.spread_constraints[row]
        counts, included = _count_pods(s, row, spread.hard_keys, False)
        min_count = by_domain.minimum(s, counts, included)
        too_few_domains = min_count == LARGEST or (
            constraint.min_domains > 1
            and domains.count_among(s, constraint.topology, included) < constraint.min_domains
        )
        hard = own.hard[own.hard_count]
        hard.constraint = row
        hard.pod_selector = _pod_selector(s, row)
        hard.counts = counts
        hard.included = included
        hard.self_match = pod_selectors.matches(s, hard.pod_selector, s.cycle.pod)
        hard.min_count = NONE if too_few_domains else min_count
        hard.dry_run_delta = 0
        own.hard_count += 1
    return True


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a node that lacks a constraint's key, or whose domain would exceed the emptiest by maxSkew."""
    own = state(s)
    for i in range(own.hard_count):
        hard = own.hard[i]
        constraint = s.tables.spread_constraints[hard.constraint]
        if domains.of_node(s, constraint.topology, node) == NONE:
            return MISSING_LABEL | i << CONSTRAINT_SHIFT | UNRESOLVABLE
        count = by_domain.at_node(s, hard.counts, node)
        min_count = max(hard.min_count, 0)
        # A dry run that adds pods to the emptiest domain can raise the minimum. One that takes pods away can
        # lower it, but only to this domain's own count, and then the node passes anyway.
        if hard.dry_run_delta > 0 and count == hard.min_count:
            min_count = min(count + hard.dry_run_delta, _min_count_elsewhere(s, i, node))
        skew = count + hard.dry_run_delta + hard.self_match - min_count
        if skew > constraint.max_skew:
            return SKEWED | i << CONSTRAINT_SHIFT
    return 0


@outline
def _min_count_elsewhere(s: State, index: int, node: int) -> int:
    """Return a hard constraint's lowest count among the domains other than this node's, or LARGEST."""
    hard = state(s).hard[index]
    topology = s.tables.spread_constraints[hard.constraint].topology
    mark = scratch.mark(s)
    others = scratch.copy_of(s, hard.included)
    for at in domains.blocks(s, topology, domains.of_node(s, topology, node)):
        part = s.topologies.blocks[topology, at]
        s.node_sets[others, part.block] &= ~part.nodes
    min_count = by_domain.minimum(s, hard.counts, others)
    scratch.release(s, mark)
    return min_count


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare, for each hard constraint, the nodes that have its key and those whose domain is too full."""
    own = state(s)
    for hard in own.hard[: own.hard_count]:
        constraint = s.tables.spread_constraints[hard.constraint]
        classes.depend_on(s, domains.nodes_with_key(s, constraint.topology))
        most = max(hard.min_count, 0) + constraint.max_skew - hard.self_match
        classes.depend_on(s, by_domain.nodes_above(s, hard.counts, most))


@kernel
def dry_run_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Count the other pod in or out of the node's domain, for each hard constraint that selects it.

    As upstream, this moves the count even for a pod that was never in it, such as a terminating one.
    """
    own = state(s)
    for hard in own.hard[: own.hard_count]:
        if bitsets.has(s, hard.included, node) and pod_selectors.matches(s, hard.pod_selector, pod):
            hard.dry_run_delta += sign


@kernel
def end_dry_run(s: State) -> None:
    """Go back to the real counts."""
    own = state(s)
    for hard in own.hard[: own.hard_count]:
        hard.dry_run_delta = 0


@kernel
def mark_preemption_sensitive(s: State, nodes: NodeSet) -> int:
    """Mark the nodes that hold a pod which a hard constraint selects, and the cycle's pod might evict."""
    own = state(s)
    for hard in own.hard[: own.hard_count]:
        by_domain.add_hosts_of_victims(s, hard.pod_selector, nodes)
    return NONE


@kernel
def nominee_traits_of_interest(s: State) -> int:
    """Return the traits of the nominees that a hard constraint selects."""
    own = state(s)
    traits = 0
    for hard in own.hard[: own.hard_count]:
        traits |= nominee_traits.selected_by(hard.pod_selector)
    return traits


@kernel
def placement_changes_answer(s: State) -> bool:
    """Return whether the pod has any constraint, its own or by default."""
    return _spread_row(s) != NONE


@kernel
def register_events(s: State) -> None:
    """Wait for a pod that a hard constraint selects, since that can raise the lowest count."""
    spread_row = _spread_row(s)
    if spread_row != NONE:
        for row in rows(s.tables.spreads[spread_row].hard):
            queue.retry_on_placement(s, _pod_selector(s, row))


@kernel
def prepare_score(s: State) -> bool:
    """Count the pods of each soft constraint, and weigh it by how many domains the feasible nodes span."""
    spread_row = _spread_row(s)
    if spread_row == NONE or not s.tables.spreads[spread_row].soft:
        return False
    own = state(s)
    spread = s.tables.spreads[spread_row]
    own.scorable = cached.selected(s, spread.soft_keys)
    scored = scratch.copy_of(s, FEASIBLE)
    bitsets.intersect(s, scored, own.scorable)
    if bitsets.count(s, scored) != bitsets.count(s, FEASIBLE):
        classes.add_term(s, own.scorable, ALL_NODES, 0)
    own.soft_count = 0
    for row in rows(spread.soft):
        constraint = s.tables.spread_constraints[row]
        topology = EACH_NODE if constraint.by_hostname else constraint.topology
        soft = own.soft[own.soft_count]
        soft.constraint = row
        soft.counts = _count_pods(s, row, spread.soft_keys, constraint.by_hostname)[0]
        soft.with_key = domains.nodes_with_key(s, constraint.topology)
        soft.weight = math.log(domains.count_among(s, topology, scored) + 2)
        own.soft_count += 1
        classes.add_term(s, soft.with_key, ALL_NODES, constraint.max_skew - 1)
        by_domain.add_score_terms(s, soft.counts, soft.with_key, soft.weight)
    return True


@kernel
def score_node(s: State, node: int) -> int:
    """Return the rounded sum over constraints of count * ln(domains + 2) + maxSkew - 1. Lower is better."""
    own = state(s)
    if not bitsets.has(s, own.scorable, node):
        return IGNORED_SCORE
    score = 0.0
    for soft in own.soft[: own.soft_count]:
        if bitsets.has(s, soft.with_key, node):
            count = by_domain.at_node(s, soft.counts, node)
            score += count * soft.weight + float(s.tables.spread_constraints[soft.constraint].max_skew - 1)
    # Go rounds a half up, where Python's `round` goes to the even number.
    return int(score + 0.5)


@kernel
def normalize_score(s: State, raw: int, lowest: int, highest: int) -> int:
    """Return 100 * (highest + lowest - raw) / highest, so that the lowest raw score gets 100."""
    return 100 * (highest + lowest - raw) // highest if highest else 100


@kernel
def bound_normalized_score(s: State, lowest: int, highest: int) -> tuple[float, float]:
    """Return the line that `normalize_score` rounds down."""
    slope = -100 / highest if highest else 0.0
    return slope, 100 - slope * lowest
