"""NodeAffinity: the pod's nodeSelector and node affinity, and the profile's addedAffinity."""

from vsched_kernels.columns.tables import NONE, Span, rows
from vsched_kernels.compiler import kernel
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import cached as masks
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins.helper import terms as probes
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import UNRESOLVABLE

ENFORCED, OWN = 1, 2


@kernel
def prefilter(s: State) -> int:
    shape = s.tables.shapes[s.cycle.shape]
    if shape.node_names:
        s.cycle.nodes = masks.selected(s, shape.node_names)
    return shape.names_conflict


@kernel
def prepare_filter(s: State) -> bool:
    added = s.profiles.profiles[s.cycle.profile].added_selector
    own = s.tables.shapes[s.cycle.shape].node_selector
    if not added and not own:
        return False
    probes.reset(s.node_affinity)
    probes.add(s.node_affinity, NONE, masks.selected(s, added), ENFORCED)
    probes.add(s.node_affinity, NONE, masks.selected(s, own), OWN)
    return True


@kernel
def filter_node(s: State, node: int) -> int:
    for probe in s.node_affinity.probes[:2]:
        if not planes.has(s, probe.plane, node):
            return probe.number | UNRESOLVABLE
    return 0


@kernel
def declare_filter(s: State) -> None:
    probes.depend_on_planes(s, s.node_affinity)


@kernel
def prepare_score(s: State) -> bool:
    added = s.profiles.profiles[s.cycle.profile].added_preferred
    own = s.tables.shapes[s.cycle.shape].preferred_nodes
    if not added and not own:
        return False
    probes.reset(s.preferred_nodes)
    _prefer(s, added)
    _prefer(s, own)
    return True


@kernel
def _prefer(s: State, terms: Span) -> None:
    for row in rows(terms):
        term = s.tables.preferred_nodes[row]
        plane = masks.selected(s, term.selector)
        probes.add(s.preferred_nodes, row, plane, term.weight)
        groups.depend_on(s, plane)


@kernel
def score_node(s: State, node: int) -> int:
    return probes.sum_at(s, s.preferred_nodes, node)


@kernel
def normalize(raw: int, low: int, high: int) -> int:
    return 100 * raw // high if high else 0
