"""NodeAffinity: the pod's nodeSelector and node affinity, and the profile's addedAffinity."""

from vsched_kernels.columns.tables import Selector, Span, rows
from vsched_kernels.compiler import Column, Record, Struct, kernel
from vsched_kernels.nodesets import bitsets, cached, classes
from vsched_kernels.plugins.helper import weighted_sets
from vsched_kernels.plugins.helper.weighted_sets import WeightedSets
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus

IGNORES_OTHER_PODS = True
# The reasons: the node does not match the profile's affinity, or the pod's own.
ENFORCED, OWN = 1, 2


class AddedAffinity(Record):
    """A profile's addedAffinity."""

    required: Selector
    preferred: Span  # of `Tables.preferred_nodes`


class NodeAffinityState(Struct):
    """The plugin's arguments, and the nodes that match for the cycle's pod."""

    added: Column[AddedAffinity]  # by profile
    enforced_nodes: int  # the node set that matches the profile's required affinity
    selected_nodes: int  # the node set that matches the pod's nodeSelector and required affinity
    preferred: WeightedSets  # the nodes that match each preferred term, of the profile and of the pod


state = plugin_state(__name__, NodeAffinityState)


@kernel
def pre_filter(s: State) -> int:
    """Narrow the nodes to those that the pod names, if it does. Reject it if its names conflict."""
    shape = s.tables.shapes[s.cycle.shape]
    if shape.node_names:
        s.cycle.nodes = cached.selected(s, shape.node_names)
    return shape.names_conflict


@kernel
def prepare_filter(s: State) -> bool:
    """Find the nodes that match the profile's required affinity, and those that match the pod's."""
    own = state(s)
    enforced = own.added[s.cycle.profile].required
    selector = s.tables.shapes[s.cycle.shape].node_selector
    if not enforced and not selector:
        return False
    own.enforced_nodes = cached.selected(s, enforced)
    own.selected_nodes = cached.selected(s, selector)
    return True


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a node that is not in both of those sets."""
    if not bitsets.has(s, state(s).enforced_nodes, node):
        return ENFORCED | UNRESOLVABLE
    return 0 if bitsets.has(s, state(s).selected_nodes, node) else OWN | UNRESOLVABLE


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the two sets of matching nodes."""
    classes.depend_on(s, state(s).enforced_nodes)
    classes.depend_on(s, state(s).selected_nodes)


@kernel
def prepare_score(s: State) -> bool:
    """Find the nodes that match each preferred term, of the profile and of the pod."""
    added_terms = state(s).added[s.cycle.profile].preferred
    pod_terms = s.tables.shapes[s.cycle.shape].preferred_nodes
    if not added_terms and not pod_terms:
        return False
    state(s).preferred.count = 0
    _add_preferred(s, added_terms)
    _add_preferred(s, pod_terms)
    return True


@kernel
def _add_preferred(s: State, terms: Span) -> None:
    for row in rows(terms):
        term = s.tables.preferred_nodes[row]
        weighted_sets.add(s, state(s).preferred, cached.selected(s, term.selector), term.weight)


@kernel
def score_node(s: State, node: int) -> int:
    """Return the sum of the weights of the preferred terms that a node matches."""
    return weighted_sets.sum_at(s, state(s).preferred, node)


@kernel
def normalize_score(s: State, raw: int, lowest: int, highest: int) -> int:
    """Return the score as a percentage of the highest."""
    return 100 * raw // highest if highest else 0


@kernel
def bound_normalized_score(s: State, lowest: int, highest: int) -> tuple[float, float]:
    """Return the line that `normalize_score` rounds down."""
    return 100 / highest if highest else 0.0, 0.0
