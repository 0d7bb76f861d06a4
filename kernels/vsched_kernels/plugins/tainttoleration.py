"""TaintToleration: NoSchedule and NoExecute taints filter, and PreferNoSchedule taints lower the score."""

from vsched_kernels.columns.tables import NONE, PREFER_NO_SCHEDULE, Span, rows
from vsched_kernels.compiler import Column, Id, Struct, inline, kernel, outline
from vsched_kernels.nodesets import bitsets, cached, classes
from vsched_kernels.plugins.helper import taint_counts, weighted_sets
from vsched_kernels.plugins.helper.taint_counts import TaintCounts, TaintIndex, tolerates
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

    index: TaintIndex
    hard: TaintCounts  # NoSchedule and NoExecute
    soft: TaintCounts  # PreferNoSchedule
    node_changes: int  # how often a node has changed, which is the generation of the cached sets
    untolerated: int  # the node set with a hard taint that the pod does not tolerate
    # The number of soft taints that it does not tolerate on each node, in binary: a set for each digit.
    soft_taint_digits: WeightedSets
    by_node: Column[Id]  # working space: the numbers that are being split into binary digits


state = plugin_state(__name__, TaintTolerationState)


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
        own = state(s)
        taint_counts.list_tolerated(s, own.index, own.hard, tolerations)
        taint_counts.count_untolerated(s, own.index, own.hard)
        bitsets.clear(s, nodes)
        for digit in range(own.hard.digit_count):
            bitsets.add_bitset(s, nodes, own.hard.untolerated[digit])
    return nodes


@kernel
def node_changed(s: State, node: int) -> None:
    """Count the node's taints."""
    own = state(s)
    own.node_changes += 1
    taint_counts.count_node(s, own.index, own.hard, node)
    taint_counts.count_node(s, own.index, own.soft, node)


@kernel
def prepare_filter(s: State) -> bool:
    """Find the nodes with a hard taint that the pod does not tolerate."""
    if not state(s).hard.digit_count:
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
        row = state(s).index.by_tag[s.tables.ids[at]]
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
    if not own.soft.digit_count:
        return True
    taint_counts.list_tolerated(s, own.index, own.soft, tolerations)
    # All pods that tolerate no soft taint share their sets.
    key = tolerations if own.index.tolerated_count else 0
    are_counted = False
    for digit in range(own.soft.digit_count):
        nodes = cached.lookup(s, _PLUGIN, _SOFT_TAINT_DIGIT, key, digit)
        if not _was_current(s, nodes):
            if not are_counted:
                taint_counts.count_untolerated(s, own.index, own.soft)
                are_counted = True
            bitsets.clear(s, nodes)
            bitsets.add_bitset(s, nodes, own.soft.untolerated[digit])
        weighted_sets.add(s, own.soft_taint_digits, nodes, 1 << digit)
    return True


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
