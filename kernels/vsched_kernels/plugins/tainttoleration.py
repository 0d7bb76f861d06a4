"""TaintToleration: NoSchedule and NoExecute taints filter, and PreferNoSchedule taints lower the score."""

from vsched_kernels.columns import label_index, lists
from vsched_kernels.columns.tables import NONE, PREFER_NO_SCHEDULE, Span, Taint, rows
from vsched_kernels.compiler import Column, Id, Struct, kernel, outline
from vsched_kernels.compiler.intrinsics import lowest_bit
from vsched_kernels.nodesets import bitsets, cached, classes
from vsched_kernels.plugins.helper import weighted_sets
from vsched_kernels.plugins.helper.weighted_sets import WeightedSets
from vsched_kernels.plugins.registry import number, plugin_state
from vsched_kernels.state import NodeSet, State
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus

IGNORES_OTHER_PODS = True
UNTOLERATED_TAINT = 1

_PLUGIN = number(__name__)
# The kinds of cached node sets.
_UNTOLERATED, _SOFT_TAINT_DIGIT = range(2)


class TaintTolerationState(Struct):
    """What is known of the nodes' taints, and those that the cycle's pod does not tolerate."""

    any_hard_taint: int  # whether any node has had a NoSchedule or NoExecute taint
    most_soft_taints: int  # the most PreferNoSchedule taints that any node has had
    untolerated: int  # the node set with a hard taint that the pod does not tolerate
    # The number of soft taints that it does not tolerate on each node, in binary: a set for each digit.
    soft_taint_digits: WeightedSets
    soft_taint_counts: Column[Id]  # by node: working space for those


state = plugin_state(__name__, TaintTolerationState)


@kernel
def tolerates(s: State, tolerations: Span, taint: Taint) -> bool:
    """Return whether any of a span of tolerations tolerates a taint."""
    for row in rows(tolerations):
        toleration = s.tables.tolerations[row]
        if (
            (toleration.key == NONE or toleration.key == taint.key)
            and (toleration.effect == NONE or toleration.effect == taint.effect)
            and (toleration.value == NONE or toleration.value == taint.value)
        ):
            return True
    return False


@outline
def untolerated_nodes(s: State, tolerations: Span) -> NodeSet:
    """Return the cached set of the nodes with a NoSchedule or NoExecute taint that these do not tolerate."""
    nodes = cached.lookup(s, _PLUGIN, _UNTOLERATED, tolerations, 0)
    if not cached.was_hit(s):
        s.nodes.index.stack[0][:] = 0
        for taint in s.tables.taints:
            if taint.effect != PREFER_NO_SCHEDULE and not tolerates(s, tolerations, taint):
                label_index.add_subjects(s.nodes.index, taint.tag, 0, 0)
        cached.fill_from_index(s, nodes)
    return nodes


@kernel
def node_changed(s: State, node: int) -> None:
    """Raise the two high-water marks to cover the node's taints. The filter and the score rely on them."""
    if s.nodes.row[node] != NONE:
        own = state(s)
        declared = s.tables.nodes[s.nodes.row[node]]
        own.any_hard_taint |= declared.has_hard_taints
        own.most_soft_taints = max(own.most_soft_taints, declared.soft_taints)


@kernel
def prepare_filter(s: State) -> bool:
    """Find the nodes with a hard taint that the pod does not tolerate."""
    if not state(s).any_hard_taint:
        return False
    state(s).untolerated = untolerated_nodes(s, s.tables.shapes[s.cycle.shape].tolerations)
    return True


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a node with such a taint."""
    return UNTOLERATED_TAINT | UNRESOLVABLE if bitsets.has(s, state(s).untolerated, node) else 0


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the nodes with such a taint."""
    classes.depend_on(s, state(s).untolerated)


@kernel
def prepare_score(s: State) -> bool:
    """Find how many soft taints the pod does not tolerate on each node, as a set for each binary digit."""
    own = state(s)
    tolerations = s.tables.shapes[s.cycle.shape].tolerations
    own.soft_taint_digits.count = 0
    digit = 0
    while own.most_soft_taints >> digit:
        nodes = cached.lookup(s, _PLUGIN, _SOFT_TAINT_DIGIT, tolerations, digit)
        if not cached.was_hit(s):
            _fill_digit(s, tolerations, digit, nodes)
        weighted_sets.add(s, own.soft_taint_digits, nodes, 1 << digit)
        digit += 1
    return True


@outline
def _fill_digit(s: State, tolerations: Span, digit: int, nodes: NodeSet) -> None:
    """Fill `nodes` with those whose count of untolerated soft taints has a 1 at this binary digit."""
    counts = state(s).soft_taint_counts
    postings = s.nodes.index.postings
    counts[:] = 0
    for taint in s.tables.taints:
        if taint.effect == PREFER_NO_SCHEDULE and not tolerates(s, tolerations, taint):
            start = postings.segments[taint.tag].start
            for at in range(start, start + lists.length(postings, taint.tag), 2):
                word = postings.values[at + 1]
                while word:
                    counts[postings.values[at] << 6 | lowest_bit(word)] += 1
                    word &= word - 1
    bitsets.clear(s, nodes)
    for node in range(s.nodes.end):
        s.node_sets[nodes, node >> 6] |= (counts[node] >> digit & 1) << (node & 63)


@kernel
def score_node(s: State, node: int) -> int:
    """Return how many of a node's soft taints the pod does not tolerate. Lower is better."""
    return weighted_sets.sum_at(s, state(s).soft_taint_digits, node)


@kernel
def normalize_score(raw: int, lowest: int, highest: int) -> int:
    """Return 100 less the score as a percentage of the highest."""
    return 100 - 100 * raw // highest if highest else 100
