"""PodTopologySpread: hard constraints bound the skew between domains; soft ones prefer emptier domains."""

import math

from vsched_kernels import queue
from vsched_kernels.columns.tables import EACH_NODE, LARGEST, NOBODY, NONE, Selector, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import cached as masks
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins.helper import terms as probes
from vsched_kernels.plugins.tainttoleration import untolerated
from vsched_kernels.podcounts import by_domain as tallies
from vsched_kernels.podcounts import domains as topology
from vsched_kernels.podcounts import pod_selectors as counters
from vsched_kernels.state import EVERY_NODE, FEASIBLE, State
from vsched_kernels.state.filter_status import IGNORED, UNRESOLVABLE
from vsched_kernels.state.plugins import Probes

# The bits above these tell which constraint failed.
SKEWED, MISSING_LABEL = 1, 2
CONSTRAINT_SHIFT = 2


@inline
def _constraints(s: State) -> int:
    """The pod's own constraints, else the profile's defaults if anything selects the pod, else NONE."""
    own = s.tables.shapes[s.cycle.shape].spread
    if own != NONE or s.tables.pods[s.cycle.pod].default_spread == NONE:
        return own
    return s.profiles.profiles[s.cycle.profile].default_spread


@inline
def _matching(s: State, row: int) -> int:
    own = s.tables.constraint[row].matching
    return own if own != NONE else s.tables.pods[s.cycle.pod].default_spread


@outline
def _add_probe(s: State, to: Probes, row: int, keys: Selector, by_node: bool) -> int:
    """Tally a constraint's pods, on the nodes that have the keys and pass its inclusion policies."""
    constraint, shape = s.tables.constraint[row], s.tables.shapes[s.cycle.shape]
    selector = shape.node_selector if constraint.honor_affinity and not by_node else 0
    honor_taints = constraint.honor_taints and not by_node
    included = masks.selected(s, keys)
    if selector or honor_taints:
        keyed, included = included, planes.scratch(s)
        planes.copy(s, included, masks.selected(s, selector))
        planes.keep(s, included, keyed)
        if honor_taints:
            planes.drop(s, included, untolerated(s, shape.tolerations))
    scope = included, selector, shape.tolerations if honor_taints else NONE, keys
    counter = _matching(s, row)
    counted = NOBODY if constraint.counts_nobody else counter
    tally = tallies.of(s, counted, EACH_NODE if by_node else constraint.topology, scope)
    index = probes.add_tally(to, row, counter, tally)
    to.probes[index].plane = included
    return index


@kernel
def prepare_filter(s: State) -> bool:
    found = _constraints(s)
    if found == NONE or not s.tables.constraints[found].hard:
        return False
    probes.reset(s.hard_spread)
    for row in rows(s.tables.constraints[found].hard):
        probe = s.hard_spread.probes[
            _add_probe(s, s.hard_spread, row, s.tables.constraints[found].hard_keys, False)
        ]
        constraint = s.tables.constraint[row]
        # The number is the lowest count of any domain, or NONE if there are too few domains to have one.
        probe.number = tallies.least(s, probe.tally, probe.plane)
        if probe.number == LARGEST or (
            constraint.min_domains > 1
            and topology.domains_among(s, constraint.topology, probe.plane) < constraint.min_domains
        ):
            probe.number = NONE
        probe.weight = counters.selects(s, probe.counter, s.cycle.pod)
    return True


@kernel
def filter_node(s: State, node: int) -> int:
    for i in range(s.hard_spread.count):
        probe = s.hard_spread.probes[i]
        constraint = s.tables.constraint[probe.rule]
        if s.topologies.domain[constraint.topology, node] == NONE:
            return MISSING_LABEL | i << CONSTRAINT_SHIFT | UNRESOLVABLE
        count, least = tallies.count(s, probe.tally, node), max(probe.number, 0)
        # Supposing fewer pods can lower the minimum, but only to this node's count, which passes anyway.
        if probe.supposed > 0 and count == probe.number:
            least = min(count + probe.supposed, _least_elsewhere(s, i, node))
        if count + probe.supposed + int(probe.weight) - least > constraint.max_skew:
            return SKEWED | i << CONSTRAINT_SHIFT
    return 0


@outline
def _least_elsewhere(s: State, index: int, node: int) -> int:
    probe, others = s.hard_spread.probes[index], planes.scratch(s)
    key = s.tables.constraint[probe.rule].topology
    planes.copy(s, others, probe.plane)
    member = s.topologies.first_member[key, s.topologies.domain[key, node]]
    while member != NONE:
        planes.discard(s, others, member)
        member = s.topologies.next_member[key, member]
    least = tallies.least(s, probe.tally, others)
    s.cycle.next_plane -= 1
    return least


@kernel
def declare_filter(s: State) -> None:
    for i in range(s.hard_spread.count):
        tallies.depend_on(s, s.hard_spread.probes[i].tally)


@kernel
def suppose(s: State, pod: int, node: int, sign: int) -> None:
    """As upstream, this moves the count even for a pod that it never held, such as a terminating one."""
    for probe in s.hard_spread.probes[: s.hard_spread.count]:
        if planes.has(s, probe.plane, node) and counters.selects(s, probe.counter, pod):
            probe.supposed += sign


@kernel
def forget(s: State) -> None:
    probes.forget(s.hard_spread)


@kernel
def involve(s: State, plane: int) -> None:
    probes.involve(s, s.hard_spread, plane)


@kernel
def reacts(s: State) -> bool:
    return _constraints(s) != NONE


@kernel
def watch(s: State) -> None:
    found = _constraints(s)
    if found != NONE:
        for row in rows(s.tables.constraints[found].hard):
            queue.wait_for(s, _matching(s, row))


@kernel
def prepare_score(s: State) -> bool:
    found = _constraints(s)
    if found == NONE or not s.tables.constraints[found].soft:
        return False
    soft, constraints = s.soft_spread, s.tables.constraints[found]
    probes.reset(soft)
    # Nodes without every key are ignored, except under the system's default constraints.
    soft.plane, scored = masks.selected(s, constraints.soft_keys), planes.scratch(s)
    planes.copy(s, scored, FEASIBLE)
    planes.keep(s, scored, soft.plane)
    if planes.count(s, scored) != planes.count(s, FEASIBLE):
        groups.depend_on(s, soft.plane)
    for row in rows(constraints.soft):
        constraint = s.tables.constraint[row]
        probe = soft.probes[_add_probe(s, soft, row, constraints.soft_keys, constraint.hostname)]
        domains = topology.domains_among(s, EACH_NODE if constraint.hostname else constraint.topology, scored)
        probe.weight = math.log(domains + 2)
        probe.plane = topology.with_key(s, constraint.topology)
        if constraint.hostname and probe.plane != EVERY_NODE:
            groups.depend_on(s, probe.plane)
        tallies.depend_on(s, probe.tally)
    return True


@kernel
def score_node(s: State, node: int) -> int:
    """round(sum of count * ln(domains + 2) + maxSkew - 1), so that lower is better."""
    if not planes.has(s, s.soft_spread.plane, node):
        return IGNORED
    score = 0.0
    for probe in s.soft_spread.probes[: s.soft_spread.count]:
        if planes.has(s, probe.plane, node):
            count = tallies.count(s, probe.tally, node)
            score += count * probe.weight + float(s.tables.constraint[probe.rule].max_skew - 1)
    return int(score + 0.5)


@kernel
def normalize(raw: int, low: int, high: int) -> int:
    return 100 * (high + low - raw) // high if high else 100
