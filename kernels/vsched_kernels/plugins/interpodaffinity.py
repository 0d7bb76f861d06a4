"""InterPodAffinity: the pod's terms against placed pods, and placed pods' terms against the pod."""

from vsched_kernels import queue
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import (
    NONE,
    PREFERRED,
    REQUIRED_AFFINITY,
    REQUIRED_ANTI_AFFINITY,
    Span,
    rows,
)
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins.helper import terms as probes
from vsched_kernels.podcounts import by_domain as tallies
from vsched_kernels.podcounts import domains as topology
from vsched_kernels.podcounts import pod_selectors as counters
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import UNRESOLVABLE
from vsched_kernels.state.plugins import Probes

AFFINITY, ANTI_AFFINITY, EXISTING_ANTI_AFFINITY = 1, 2, 4

# Past this many, weighted counters are summed into one tally for each topology and sign.
_MOST_SEPARATE = 6


@inline
def _terms(s: State, pod: int) -> Span:
    return s.tables.shapes[s.tables.pods[pod].shape].terms


@inline
def _probe(s: State, to: Probes, term: int, counter: int) -> None:
    probes.add_tally(to, term, counter, tallies.of_all_pods(s, counter, s.tables.terms[term].topology))


@kernel
def prepare_filter(s: State) -> bool:
    if not len(s.tables.terms):
        return False
    return _prepare_filter(s)


@outline
def _prepare_filter(s: State) -> bool:
    shape = s.tables.shapes[s.cycle.shape]
    probes.reset(s.affinity)
    probes.reset(s.anti_affinity)
    probes.reset(s.repelling)
    for row in rows(shape.terms):
        term = s.tables.ids[row]
        if s.tables.terms[term].kind == REQUIRED_AFFINITY:
            _probe(s, s.affinity, term, shape.affinity_peers)
        elif s.tables.terms[term].kind == REQUIRED_ANTI_AFFINITY:
            _probe(s, s.anti_affinity, term, s.tables.terms[term].matching)
    s.affinity.flag = s.affinity.count > 0 and counters.selects(s, shape.affinity_peers, s.cycle.pod)
    repelled = False
    for match in lists.items(s.counters.matches, s.cycle.labels):
        for at in lists.items(s.counters.terms, s.counters.matches.values[match]):
            term = s.counters.terms.values[at]
            owners = s.tables.terms[term].owners
            if s.tables.terms[term].kind == REQUIRED_ANTI_AFFINITY and counters.population(s, owners):
                _probe(s, s.repelling, term, owners)
                repelled |= s.tallies.tallies[s.repelling.probes[s.repelling.count - 1].tally].total > 0
    # As upstream, a pod that skips the plugin is not held to the terms of nominated pods either.
    return repelled or s.affinity.count > 0 or s.anti_affinity.count > 0


@kernel
def filter_node(s: State, node: int) -> int:
    if not _satisfies_affinity(s, node):
        return AFFINITY | UNRESOLVABLE
    if _nearby(s, s.anti_affinity, node):
        return ANTI_AFFINITY
    return EXISTING_ANTI_AFFINITY if _nearby(s, s.repelling, node) else 0


@kernel
def _satisfies_affinity(s: State, node: int) -> bool:
    near, anywhere = True, 0
    for probe in s.affinity.probes[: s.affinity.count]:
        if s.topologies.domain[s.tables.terms[probe.rule].topology, node] == NONE:
            return False
        near &= tallies.count(s, probe.tally, node) + s.affinity.supposed > 0
        anywhere += s.tallies.tallies[probe.tally].total + s.affinity.supposed
    # The first of a group of pods that want each other may go anywhere.
    return near or (not anywhere and s.affinity.flag != 0)


@outline
def _nearby(s: State, counted: Probes, node: int) -> bool:
    total = counted.supposed
    for probe in counted.probes[: counted.count]:
        total += tallies.count(s, probe.tally, node)
    return total > 0


@kernel
def declare_filter(s: State) -> None:
    for i in range(s.affinity.count):
        groups.depend_on(s, topology.with_key(s, s.tables.terms[s.affinity.probes[i].rule].topology))
        _depend_on_occupied(s, s.affinity, i, i + 1)
    _depend_on_occupied(s, s.anti_affinity, 0, s.anti_affinity.count)
    _depend_on_occupied(s, s.repelling, 0, s.repelling.count)


@outline
def _depend_on_occupied(s: State, counted: Probes, start: int, stop: int) -> None:
    if start < stop:
        occupied = planes.scratch(s)
        planes.clear(s, occupied)
        for probe in counted.probes[start:stop]:
            tallies.add_occupied(s, probe.tally, occupied)
        groups.depend_on(s, occupied)


@kernel
def suppose(s: State, pod: int, node: int, sign: int) -> None:
    if s.affinity.count and counters.selects(s, s.affinity.probes[0].counter, pod):
        s.affinity.supposed += sign
    s.anti_affinity.supposed += sign * _repulsions(s, s.cycle.pod, pod, node)
    s.repelling.supposed += sign * _repulsions(s, pod, s.cycle.pod, node)


@outline
def _repulsions(s: State, owner: int, other: int, node: int) -> int:
    total = 0
    for row in rows(_terms(s, owner)):
        term = s.tables.terms[s.tables.ids[row]]
        if term.kind == REQUIRED_ANTI_AFFINITY and s.topologies.domain[term.topology, node] != NONE:
            total += counters.selects(s, term.matching, other)
    return total


@kernel
def forget(s: State) -> None:
    s.affinity.supposed = s.anti_affinity.supposed = s.repelling.supposed = 0


@kernel
def involve(s: State, plane: int) -> None:
    probes.involve(s, s.affinity, plane)
    probes.involve(s, s.anti_affinity, plane)
    probes.involve(s, s.repelling, plane)


@kernel
def reacts(s: State) -> bool:
    return _terms(s, s.cycle.pod) != 0


@kernel
def watch(s: State) -> None:
    peers = s.tables.shapes[s.cycle.shape].affinity_peers
    if peers != NONE:
        queue.wait_for(s, peers)


@kernel
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    for row in rows(_terms(s, pod)):
        counters.record(s, s.tables.terms[s.tables.ids[row]].owners, pod, node, sign)


@kernel
def prepare_score(s: State) -> bool:
    if not len(s.tables.terms):
        return False
    return _prepare_score(s)


@outline
def _prepare_score(s: State) -> bool:
    profile, scores, prefers = s.profiles.profiles[s.cycle.profile], s.affinity_scores, False
    probes.reset(scores)
    for row in rows(_terms(s, s.cycle.pod)):
        term = s.tables.terms[s.tables.ids[row]]
        if term.kind == PREFERRED:
            prefers = True
            _weigh(s, term.matching, term.topology, term.weight)
    if profile.ignore_existing_preferences and not prefers:
        return False
    for match in lists.items(s.counters.matches, s.cycle.labels):
        for at in lists.items(s.counters.terms, s.counters.matches.values[match]):
            term = s.tables.terms[s.counters.terms.values[at]]
            if term.kind == PREFERRED:
                _weigh(s, term.owners, term.topology, term.weight)
            elif term.kind == REQUIRED_AFFINITY:
                _weigh(s, term.owners, term.topology, profile.hard_pod_affinity_weight)
    counted = False
    for probe in scores.probes[: scores.count]:
        counted |= s.tallies.tallies[probe.tally].total > 0
        tallies.depend_on(s, probe.tally)
    return counted


@outline
def _weigh(s: State, counter: int, key: int, weight: int) -> None:
    """Make each of a counter's pods add a weight to the nodes in its domain."""
    scores = s.affinity_scores
    if not weight or not counters.population(s, counter):
        return
    if scores.count < _MOST_SEPARATE:
        index = probes.add_tally(scores, key, counter, tallies.of_all_pods(s, counter, key))
        scores.probes[index].number = weight
        return
    sign, index = 1 if weight > 0 else -1, _MOST_SEPARATE
    while index < scores.count and (scores.probes[index].rule != key or scores.probes[index].number != sign):
        index += 1
    if index == scores.count:
        probes.add_tally(scores, key, NONE, tallies.blank(s, key))
        scores.probes[index].number = sign
    tallies.add_counter(s, scores.probes[index].tally, counter, abs(weight))


@kernel
def score_node(s: State, node: int) -> int:
    total = 0
    for probe in s.affinity_scores.probes[: s.affinity_scores.count]:
        total += probe.number * tallies.count(s, probe.tally, node)
    return total


@kernel
def normalize(raw: int, low: int, high: int) -> int:
    return int(100.0 * (float(raw - low) / float(high - low))) if high > low else 0
