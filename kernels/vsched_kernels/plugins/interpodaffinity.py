"""InterPodAffinity: the pod's terms against the placed pods, and the placed pods' terms against the pod."""

from vsched_kernels import queue
from vsched_kernels.columns import lists
from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.tables import (
    NONE,
    PREFERRED,
    REQUIRED_AFFINITY,
    REQUIRED_ANTI_AFFINITY,
    Span,
    first_row,
    rows,
)
from vsched_kernels.compiler import Column, Id, Record, Struct, inline, kernel, outline
from vsched_kernels.nodesets import classes, scratch
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.podcounts import by_domain, domains, pod_selectors, topology_labels
from vsched_kernels.state import ALL_NODES, NodeSet, State, nominee_traits
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus

# The reasons.
AFFINITY, ANTI_AFFINITY, EXISTING_ANTI_AFFINITY = 1, 2, 4

# Each separate count splits the classes further. Past this many, short logs are summed by topology and sign.
_MOST_SEPARATE_SCORES = 6


class AffinityArgs(Record):
    """A profile's arguments for the plugin."""

    hard_weight: Id  # hardPodAffinityWeight
    ignore_existing_preferences: bool  # ignorePreferredTermsOfExistingPods


class CountedTerm(Record):
    """A required term, with the pods that it has to do with counted by domain."""

    term: Id  # a row of `Tables.affinity_terms`
    pod_selector: Id  # of the pods that are counted
    counts: Id  # see `by_domain`
    sign: Id  # the term's


class CountedTerms(Struct):
    """The required terms of one sort that bear on the cycle's pod."""

    items: Column[CountedTerm]
    count: int  # how many are in use
    any_subtracted: int  # whether any of them has the sign -1
    dry_run_delta: int  # how many counted pods a dry run has added to the domains of its node


class ScoredPods(Record):
    """Pods that each add a weight to the score of the nodes in their domain."""

    topology: Id
    counts: Id  # see `by_domain`
    is_sum: bool  # whether the counts are of several terms, and have their weights in them
    weight: int  # of each pod; for a sum, 1 or -1


class Repulsion(Record):
    """What `must_evict` last answered about a pod with one label set."""

    cycle: int
    shape: Id  # that pod's
    status: Id


class InterPodAffinityState(Struct):
    """The plugin's arguments, its index of terms, and what it has counted for the cycle's pod."""

    args: Column[AffinityArgs]  # by profile
    terms_by_selector: Lists  # by pod selector: the terms that select its pods
    affinity: CountedTerms  # the pod's required affinity terms; each counts the pods that match all of them
    self_match: int  # whether the pod itself matches all of them
    anti_affinity: CountedTerms  # the pod's required anti-affinity terms; each counts the pods it selects
    existing_anti_affinity: CountedTerms  # placed pods' terms that select the pod; each counts its owners
    scored: Column[ScoredPods]
    scored_count: int
    has_keys_everywhere: int  # in preemption: whether every node has the key of every counted term
    repulsions: Column[Repulsion]  # by label set


state = plugin_state(__name__, InterPodAffinityState)


@inline
def _terms_of(s: State, pod: int) -> Span:
    """Return a pod's affinity terms of every kind, as a span of ids."""
    return s.tables.shapes[s.tables.pods[pod].shape].affinity_terms


@inline
def _count_term(s: State, terms: CountedTerms, term: int, selector: int) -> int:
    """Add a term to a list, with a selector's pods counted by the term's topology. Return their total."""
    counted = terms.items[terms.count]
    counted.term = term
    counted.pod_selector = selector
    counted.counts = by_domain.count_all(s, selector, s.tables.affinity_terms[term].topology)
    counted.sign = s.tables.affinity_terms[term].sign
    terms.any_subtracted |= counted.sign < 0
    terms.count += 1
    return counted.sign * by_domain.total(s, counted.counts)


@kernel
def prepare_filter(s: State) -> bool:
    """Count the pods for the pod's own required terms, and for placed pods' anti-affinity against it."""
    own = state(s)
    shape = s.tables.shapes[s.cycle.shape]
    own.affinity.count = own.anti_affinity.count = own.existing_anti_affinity.count = 0
    own.anti_affinity.any_subtracted = own.existing_anti_affinity.any_subtracted = False
    end_dry_run(s)
    for row in rows(shape.affinity_terms):
        term = s.tables.ids[row]
        if s.tables.affinity_terms[term].kind == REQUIRED_AFFINITY:
            _count_term(s, own.affinity, term, shape.affinity_peers)
        elif s.tables.affinity_terms[term].kind == REQUIRED_ANTI_AFFINITY:
            _count_term(s, own.anti_affinity, term, s.tables.affinity_terms[term].selected)
    own.self_match = own.affinity.count > 0 and pod_selectors.matches(s, shape.affinity_peers, s.cycle.pod)
    repelling = 0
    matching = s.pod_selectors.by_label_set
    for match in lists.positions(matching, s.cycle.labels):
        if not topology_labels.allow(s, matching.values[match], s.cycle.pod):
            continue
        for at in lists.positions(own.terms_by_selector, matching.values[match]):
            term = own.terms_by_selector.values[at]
            declared = s.tables.affinity_terms[term]
            if declared.kind == REQUIRED_ANTI_AFFINITY and pod_selectors.placed_count(s, declared.owners):
                repelling += _count_term(s, own.existing_anti_affinity, term, declared.owners)
    # As upstream, a pod that skips the plugin is not held to the terms of nominated pods either.
    return repelling > 0 or own.affinity.count > 0 or own.anti_affinity.count > 0


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a node whose domains lack a pod that this one needs, or have one that either repels."""
    own = state(s)
    if not _satisfies_affinity(s, node):
        return AFFINITY | UNRESOLVABLE
    if _any_in_domain(s, own.anti_affinity, node):
        return ANTI_AFFINITY
    return EXISTING_ANTI_AFFINITY if _any_in_domain(s, own.existing_anti_affinity, node) else 0


@kernel
def _satisfies_affinity(s: State, node: int) -> bool:
    """Return whether a node has the key of every required affinity term, and a peer in each one's domain."""
    terms = state(s).affinity
    in_every_domain = True
    anywhere = 0
    for counted in terms.items[: terms.count]:
        if domains.of_node(s, s.tables.affinity_terms[counted.term].topology, node) == NONE:
            return False
        in_every_domain &= by_domain.at_node(s, counted.counts, node) + terms.dry_run_delta > 0
        anywhere += by_domain.total(s, counted.counts) + terms.dry_run_delta
    # The first of a group of pods that need each other may go anywhere.
    return in_every_domain or (not anywhere and state(s).self_match != 0)


@outline
def _any_in_domain(s: State, terms: CountedTerms, node: int) -> bool:
    """Return whether any of the terms counts a pod in the node's domain."""
    total = terms.dry_run_delta
    for counted in terms.items[: terms.count]:
        total += counted.sign * by_domain.at_node(s, counted.counts, node)
    return total > 0


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the nodes whose domain holds a counted pod.

    Every affinity term must be met, so each has a set. One set serves all the pod's anti-affinity terms, and
    one all those of other pods.
    """
    own = state(s)
    for i in range(own.affinity.count):
        topology = s.tables.affinity_terms[own.affinity.items[i].term].topology
        classes.depend_on(s, domains.nodes_with_key(s, topology))
        _depend_on_occupied(s, own.affinity, i, i + 1)
    _depend_on_occupied(s, own.anti_affinity, 0, own.anti_affinity.count)
    _depend_on_occupied(s, own.existing_anti_affinity, 0, own.existing_anti_affinity.count)


@outline
def _depend_on_occupied(s: State, terms: CountedTerms, start: int, end: int) -> None:
    """Declare one input: the nodes in whose domain any of a range of terms counts a pod."""
    if start == end:
        return
    occupied = scratch.empty(s)
    if terms.any_subtracted:
        for topology in range(len(s.tables.topologies)):
            _add_occupied_on_balance(s, terms, topology, occupied)
    else:
        for counted in terms.items[start:end]:
            by_domain.add_occupied(s, counted.counts, occupied)
    classes.depend_on(s, occupied)


@inline
def _add_occupied_on_balance(s: State, terms: CountedTerms, topology: int, nodes: NodeSet) -> None:
    """Add to `nodes` those in whose domain the terms of one topology count more pods than they subtract."""
    balance = NONE
    for sign in (1, -1):
        for counted in terms.items[: terms.count]:
            if counted.sign == sign and s.tables.affinity_terms[counted.term].topology == topology:
                if balance == NONE:
                    balance = by_domain.zeroes(s, topology)
                by_domain.add_counts(s, balance, counted.counts, sign)
    if balance != NONE:
        by_domain.add_occupied(s, balance, nodes)
        by_domain.release_latest(s)


@kernel
def dry_run_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Count the other pod in or out of the node's domains, for each term that has to do with it."""
    own = state(s)
    if own.affinity.count and pod_selectors.matches(s, own.affinity.items[0].pod_selector, pod):
        own.affinity.dry_run_delta += sign
    own.anti_affinity.dry_run_delta += sign * _anti_affinity_matches(s, s.cycle.pod, pod, node)
    own.existing_anti_affinity.dry_run_delta += sign * _anti_affinity_matches(s, pod, s.cycle.pod, node)


@outline
def _anti_affinity_matches(s: State, owner: int, other: int, node: int) -> int:
    """Count the required anti-affinity terms of `owner` that select `other`, and whose key a node has."""
    total = 0
    for row in rows(_terms_of(s, owner)):
        term = s.tables.affinity_terms[s.tables.ids[row]]
        if term.kind == REQUIRED_ANTI_AFFINITY and domains.of_node(s, term.topology, node) != NONE:
            total += term.sign * pod_selectors.matches(s, term.selected, other)
    return total


@kernel
def end_dry_run(s: State) -> None:
    """Go back to the real counts."""
    own = state(s)
    own.affinity.dry_run_delta = 0
    own.anti_affinity.dry_run_delta = 0
    own.existing_anti_affinity.dry_run_delta = 0


@kernel
def mark_preemption_sensitive(s: State, nodes: NodeSet) -> int:
    """Mark the nodes that hold a counted pod which the cycle's pod might evict.

    Under anti-affinity by hostname, only a node's own pods bear on its answer. The pod's labels matter to
    that only if some placed pod's term selects it.
    """
    own = state(s)
    own.has_keys_everywhere = True
    _mark_hosts(s, own.affinity, nodes)
    is_local = _mark_hosts(s, own.anti_affinity, nodes) & _mark_hosts(s, own.existing_anti_affinity, nodes)
    terms = first_row(_terms_of(s, s.cycle.pod)) if own.anti_affinity.count else NONE
    labels = pod_selectors.representative(s, s.cycle.labels) if own.existing_anti_affinity.count else NONE
    return terms + 1 << 31 | labels + 1 if is_local and not own.affinity.count else NONE


@outline
def _mark_hosts(s: State, terms: CountedTerms, nodes: NodeSet) -> bool:
    """Mark the hosts of some terms' pods. Return whether all domains of those terms are single nodes."""
    single_nodes = True
    for counted in terms.items[: terms.count]:
        by_domain.add_hosts_of_victims(s, counted.pod_selector, nodes)
        topology = s.tables.affinity_terms[counted.term].topology
        single_nodes &= domains.are_single_nodes(s, topology)
        state(s).has_keys_everywhere &= domains.nodes_with_key(s, topology) == ALL_NODES
    return single_nodes


@kernel
def must_evict(s: State, pod: int, node: int) -> FilterStatus:
    """Refuse the node for a pod that the cycle's pod repels, or that repels it.

    All replicas of a workload get one answer, unless their nodes' labels bear on it.
    """
    own = state(s)
    if not own.has_keys_everywhere or topology_labels.are_selected_on(s):
        return _repulsion(s, pod, node)
    row = s.tables.pods[pod]
    known = own.repulsions[row.labels]
    if known.cycle != s.cycle.number or known.shape != row.shape:
        known.cycle = s.cycle.number
        known.shape = row.shape
        known.status = _repulsion(s, pod, node)
    return known.status


@outline
def _repulsion(s: State, pod: int, node: int) -> FilterStatus:
    if _anti_affinity_matches(s, s.cycle.pod, pod, node):
        return ANTI_AFFINITY
    is_repelled = state(s).existing_anti_affinity.count and _anti_affinity_matches(s, pod, s.cycle.pod, node)
    return EXISTING_ANTI_AFFINITY if is_repelled else 0


@kernel
def describe_nominee(s: State, pod: int, node: int) -> None:
    """Give a nominee a trait for each set of pods that it repels."""
    for row in rows(_terms_of(s, pod)):
        term = s.tables.affinity_terms[s.tables.ids[row]]
        if term.kind == REQUIRED_ANTI_AFFINITY:
            nominee_traits.add(s, node, nominee_traits.repelling(term.selected))


@kernel
def nominee_traits_of_interest(s: State) -> int:
    """Return the traits of the nominees that the pod needs or repels, or that repel it."""
    own = state(s)
    traits = nominee_traits.selected_by(own.affinity.items[0].pod_selector) if own.affinity.count else 0
    for counted in own.anti_affinity.items[: own.anti_affinity.count]:
        traits |= nominee_traits.selected_by(counted.pod_selector)
    matching = s.pod_selectors.by_label_set
    for match in lists.positions(matching, s.cycle.labels):
        traits |= nominee_traits.repelling(matching.values[match])
    return traits


@kernel
def refusals_are_final(s: State) -> bool:
    """Return whether the pod needs no other, or else may be the first of its peers."""
    return not state(s).affinity.count or (state(s).self_match != 0 and not _has_peers(s))


@inline
def _has_peers(s: State) -> bool:
    return pod_selectors.placed_count(s, s.tables.shapes[s.cycle.shape].affinity_peers) > 0


@kernel
def limit_copies(s: State, nodes: NodeSet, copies: Column[Id], evicting: bool) -> None:
    """Allow one pod on a node, if such pods keep each other off the nodes that they are on."""
    terms = state(s).anti_affinity
    repelling = 0
    for counted in terms.items[: terms.count]:
        is_on_all_nodes = (
            domains.nodes_with_key(s, s.tables.affinity_terms[counted.term].topology) == ALL_NODES
        )
        if is_on_all_nodes and pod_selectors.matches(s, counted.pod_selector, s.cycle.pod):
            repelling += counted.sign
    if repelling > 0:
        for node in range(s.nodes.end):
            copies[node] = min(copies[node], 1)


@kernel
def placement_changes_answer(s: State) -> bool:
    """Return whether the pod has any term of its own.

    A placed pod's term against this pod counts the pods that have the term, and placing this one adds none.
    """
    return _terms_of(s, s.cycle.pod) != 0


@kernel
def register_events(s: State) -> None:
    """Wait for a pod that satisfies the required affinity. No placement can help against anti-affinity."""
    peers = s.tables.shapes[s.cycle.shape].affinity_peers
    if peers != NONE:
        queue.retry_on_placement(s, peers)


@kernel
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Log the pod among the owners of each of its terms."""
    for row in rows(_terms_of(s, pod)):
        pod_selectors.log_pod(s, s.tables.affinity_terms[s.tables.ids[row]].owners, pod, node, sign)


@kernel
def prepare_score(s: State) -> bool:
    """Count the pods that the pod's preferred terms select, and the owners of the terms that select it."""
    own = state(s)
    args = own.args[s.cycle.profile]
    own.scored_count = 0
    counted = 0
    has_preferences = False
    for row in rows(_terms_of(s, s.cycle.pod)):
        term = s.tables.affinity_terms[s.tables.ids[row]]
        if term.kind == PREFERRED:
            has_preferences = True
            counted += term.sign * _add_score(s, term.selected, term.topology, term.sign * term.weight)
    if args.ignore_existing_preferences and not has_preferences:
        return False
    matching = s.pod_selectors.by_label_set
    for match in lists.positions(matching, s.cycle.labels):
        if not topology_labels.allow(s, matching.values[match], s.cycle.pod):
            continue
        for at in lists.positions(own.terms_by_selector, matching.values[match]):
            term = s.tables.affinity_terms[own.terms_by_selector.values[at]]
            if term.kind == PREFERRED:
                counted += term.sign * _add_score(s, term.owners, term.topology, term.sign * term.weight)
            elif term.kind == REQUIRED_AFFINITY:
                counted += _add_score(s, term.owners, term.topology, args.hard_weight)
    if not counted:
        return False
    for scored in own.scored[: own.scored_count]:
        with_key = domains.nodes_with_key(s, scored.topology)
        classes.add_term(s, with_key, ALL_NODES, 0)
        by_domain.add_score_terms(s, scored.counts, with_key, scored.weight)
    return True


@outline
def _add_score(s: State, selector: int, topology: int, weight: int) -> int:
    """Make each of a selector's pods add a weight to the score of the nodes in its domain.

    Return how many such pods there are.
    """
    own = state(s)
    if not weight or not pod_selectors.placed_count(s, selector):
        return 0
    if own.scored_count < _MOST_SEPARATE_SCORES or by_domain.is_cached(s, selector):
        counts = by_domain.count_all(s, selector, topology)
        _append_scored(s, topology, counts, weight, False)
        return by_domain.total(s, counts)
    # Counts cannot be negative, so each topology has one sum for positive weights and one for negative.
    sign = 1 if weight > 0 else -1
    counts = NONE
    for scored in own.scored[: own.scored_count]:
        if scored.is_sum and scored.topology == topology and scored.weight == sign:
            counts = scored.counts
    if counts == NONE:
        counts = by_domain.zeroes(s, topology)
        _append_scored(s, topology, counts, sign, True)
    before = by_domain.total(s, counts)
    by_domain.add_weighted(s, counts, selector, abs(weight))
    return (by_domain.total(s, counts) - before) // abs(weight)


@inline
def _append_scored(s: State, topology: int, counts: int, weight: int, is_sum: bool) -> None:
    own = state(s)
    scored = own.scored[own.scored_count]
    scored.topology = topology
    scored.counts = counts
    scored.weight = weight
    scored.is_sum = is_sum
    own.scored_count += 1


@kernel
def score_node(s: State, node: int) -> int:
    """Return the sum of the weights of the counted pods in the node's domains."""
    own = state(s)
    total = 0
    for scored in own.scored[: own.scored_count]:
        total += scored.weight * by_domain.at_node(s, scored.counts, node)
    return total


@kernel
def normalize_score(s: State, raw: int, lowest: int, highest: int) -> int:
    """Return 100 * (raw - lowest) / (highest - lowest), in floats as upstream."""
    return int(100.0 * (float(raw - lowest) / float(highest - lowest))) if highest > lowest else 0


@kernel
def bound_normalized_score(s: State, lowest: int, highest: int) -> tuple[float, float]:
    """Return the line that `normalize_score` rounds down."""
    slope = 100 / (highest - lowest) if highest > lowest else 0.0
    return slope, -slope * lowest
