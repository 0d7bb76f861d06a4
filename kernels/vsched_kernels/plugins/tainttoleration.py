"""TaintToleration: NoSchedule and NoExecute taints filter, and PreferNoSchedule taints lower the score."""

from vsched_kernels.columns import label_index, lists
from vsched_kernels.columns.tables import GREATER, NONE, PREFER_NO_SCHEDULE, Span, Taint, Toleration, rows
from vsched_kernels.compiler import Column, Id, Struct, inline, kernel, outline
from vsched_kernels.nodesets import bitsets, cached, classes
from vsched_kernels.plugins.helper import weighted_sets
from vsched_kernels.plugins.helper.weighted_sets import WeightedSets
from vsched_kernels.plugins.registry import number, plugin_state
from vsched_kernels.state import NodeSet, State
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus

IGNORES_OTHER_PODS = True
UNTOLERATED_TAINT = 1
# Where the message names the taint, the reason bits from here on hold its row of `Tables.taints`.
TAINT_SHIFT = 1

_PLUGIN = number(__name__)
# The kinds of cached node sets.
_UNTOLERATED, _SOFT_TAINT_DIGIT, _NAMED_TAINT_DIGIT = range(3)


class TaintTolerationState(Struct):
    """What is known of the nodes' taints, and those that the cycle's pod does not tolerate."""

    any_hard_taint: int  # whether any node has had a NoSchedule or NoExecute taint
    most_soft_taints: int  # the most PreferNoSchedule taints that any node has had
    node_changes: int  # how often a node has changed, which is the generation of the cached sets
    untolerated: int  # the node set with a hard taint that the pod does not tolerate
    # The number of soft taints that it does not tolerate on each node, in binary: a set for each digit.
    soft_taint_digits: WeightedSets
    by_node: Column[Id]  # working space: the numbers that are being split into binary digits
    taint_by_tag: Column[Id]  # the row of `Tables.taints`, or NONE; filled only if messages name taints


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
            and (toleration.comparison == NONE or _compares(toleration, taint))
        ):
            return True
    return False


@inline
def _compares(toleration: Toleration, taint: Taint) -> bool:
    """Return whether a taint's value is an integer on the side that a Gt or Lt toleration asks for."""
    if toleration.comparison == GREATER:
        return taint.numeric and taint.number > toleration.number
    return taint.numeric and taint.number < toleration.number


@inline
def _was_current(s: State, nodes: NodeSet) -> bool:
    """Return whether the set of the latest lookup is filled and up to date. If not, the caller fills it."""
    was_current = cached.was_hit(s) and cached.generation(s, nodes) == state(s).node_changes
    cached.set_generation(s, nodes, state(s).node_changes)
    return was_current


@outline
def untolerated_nodes(s: State, tolerations: Span) -> NodeSet:
    """Return the cached set of the nodes with a NoSchedule or NoExecute taint that these do not tolerate."""
    nodes = cached.lookup(s, _PLUGIN, _UNTOLERATED, tolerations, 0)
    if not _was_current(s, nodes):
        s.nodes.index.stack[0][:] = 0
        for taint in s.tables.taints:
            if taint.effect != PREFER_NO_SCHEDULE and not tolerates(s, tolerations, taint):
                label_index.add_subjects(s.nodes.index, taint.tag, 0, 0)
        cached.fill_from_index(s, nodes)
    return nodes


@kernel
def node_changed(s: State, node: int) -> None:
    """Raise the two high-water marks to cover the node's taints. The filter and the score rely on them."""
    state(s).node_changes += 1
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
    if not bitsets.has(s, state(s).untolerated, node):
        return 0
    named = _first_untolerated(s, node) if s.features.names_untolerated_taint else 0
    return UNTOLERATED_TAINT | UNRESOLVABLE | named << TAINT_SHIFT


@outline
def _first_untolerated(s: State, node: int) -> int:
    """Return the row of the first hard taint in a node's spec that the pod does not tolerate, or NONE."""
    tolerations = s.tables.shapes[s.cycle.shape].tolerations
    for at in rows(s.tables.nodes[s.nodes.row[node]].tags):
        row = state(s).taint_by_tag[s.tables.ids[at]]
        if row != NONE:
            taint = s.tables.taints[row]
            if taint.effect != PREFER_NO_SCHEDULE and not tolerates(s, tolerations, taint):
                return row
    return NONE


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the nodes with such a taint. Which taint it is matters only while reasons are counted."""
    classes.depend_on(s, state(s).untolerated)
    if s.features.names_untolerated_taint and s.diagnosis.recording:
        _depend_on_named_taint(s)


@outline
def _depend_on_named_taint(s: State) -> None:
    """Declare a set for each binary digit of the row of the taint that a node's reason names."""
    own = state(s)
    tolerations = s.tables.shapes[s.cycle.shape].tolerations
    rows_are_known = False
    digit = 0
    while len(s.tables.taints) >> digit:
        nodes = cached.lookup(s, _PLUGIN, _NAMED_TAINT_DIGIT, tolerations, digit)
        if not _was_current(s, nodes):
            if not rows_are_known:
                for node in range(s.nodes.end):
                    refused = bitsets.has(s, own.untolerated, node)
                    own.by_node[node] = _first_untolerated(s, node) if refused else 0
                rows_are_known = True
            _fill_digit(s, digit, nodes)
        classes.depend_on(s, nodes)
        digit += 1


@kernel
def prepare_score(s: State) -> bool:
    """Find how many soft taints the pod does not tolerate on each node, as a set for each binary digit."""
    own = state(s)
    tolerations = s.tables.shapes[s.cycle.shape].tolerations
    own.soft_taint_digits.count = 0
    all_were_hits = True
    digit = 0
    while own.most_soft_taints >> digit:
        nodes = cached.lookup(s, _PLUGIN, _SOFT_TAINT_DIGIT, tolerations, digit)
        all_were_hits &= _was_current(s, nodes)
        weighted_sets.add(s, own.soft_taint_digits, nodes, 1 << digit)
        digit += 1
    if not all_were_hits:
        _count_soft_taints(s, tolerations)
    return True


@outline
def _count_soft_taints(s: State, tolerations: Span) -> None:
    """Fill `soft_taint_digits` with how many of each node's soft taints these do not tolerate."""
    digits = state(s).soft_taint_digits.items[: state(s).soft_taint_digits.count]
    postings = s.nodes.index.postings
    for digit in digits:
        bitsets.clear(s, digit.nodes)
    for taint in s.tables.taints:
        if taint.effect == PREFER_NO_SCHEDULE and not tolerates(s, tolerations, taint):
            start = postings.segments[taint.tag].start
            for at in range(start, start + lists.length(postings, taint.tag), 2):
                # Add 1 to the counts of 64 nodes at once.
                block, carry = postings.values[at], postings.values[at + 1]
                for digit in digits:
                    before = s.node_sets[digit.nodes, block]
                    s.node_sets[digit.nodes, block] = before ^ carry
                    carry &= before


@outline
def _fill_digit(s: State, digit: int, nodes: NodeSet) -> None:
    """Fill `nodes` with those whose number in `by_node` has a 1 at this binary digit."""
    numbers = state(s).by_node
    bitsets.clear(s, nodes)
    for node in range(s.nodes.end):
        s.node_sets[nodes, node >> 6] |= (numbers[node] >> digit & 1) << (node & 63)


@kernel
def score_node(s: State, node: int) -> int:
    """Return how many of a node's soft taints the pod does not tolerate. Lower is better."""
    return weighted_sets.sum_at(s, state(s).soft_taint_digits, node)


@kernel
def normalize_score(s: State, raw: int, lowest: int, highest: int) -> int:
    """Return 100 less the score as a percentage of the highest."""
    return 100 - 100 * raw // highest if highest else 100


@kernel
def bound_normalized_score(s: State, lowest: int, highest: int) -> tuple[float, float]:
    """Return the line that `normalize_score` rounds up, raised to where rounding down gives the same."""
    return (-100 / highest, 101 - 1 / highest) if highest else (0.0, 100.0)
