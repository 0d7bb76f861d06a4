"""Splits nodes into equivalence classes, so that a plugin is asked about one node of each and not about all.

A plugin declares its inputs: node sets, such that its answer for a node depends only on which of them the
node is in. Two nodes that are in the same inputs must then get the same answer, so either can answer for
both. A node that no set describes is declared a singleton, and answers for itself.

Say a pod prefers zone a and nodes with an SSD. The inputs are those two sets, which split 5,000 nodes into
at most four classes: both, only the zone, only the SSD, and neither. The plugin scores four nodes.

A score that is a sum, with a weight for each input, declares those as terms. If there are many, the nodes
then need not be split by all of them: see `framework/total_bounds.py`.

The plain scan is the same code with every node a singleton.
"""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets
from vsched_kernels.state import ALL_NODES, SINGLETONS, NodeSet, State
from vsched_kernels.state.cycle import MOST_CLASS_SETS, ClassInput


@inline
def reset(s: State) -> None:
    """Forget the inputs and singletons that were declared."""
    s.classes.input_count = 0
    s.classes.any_singletons = False
    s.classes.only_terms = True


@inline
def depend_on(s: State, nodes: NodeSet) -> None:
    """Declare an input: the answer may differ between the nodes in this set and those outside it."""
    s.classes.only_terms = False
    if nodes != ALL_NODES:
        _add_input(s, nodes)


@inline
def add_term(s: State, nodes: NodeSet, within: NodeSet, weight: float) -> None:
    """Declare an input of a score, which adds a weight to the raw score of the nodes that are in both sets.

    The raw score must be the sum of such terms, rounded to the nearest, or else be ignored. A set that
    stands as `within`, or that says which nodes are ignored, needs a term of its own, perhaps of weight 0.
    """
    scorer = s.cycle.scorer_count
    if nodes == ALL_NODES and within == ALL_NODES:
        s.classes.constants[scorer] += weight
        return
    term = _add_input(s, nodes)
    term.within = within
    term.scorer = scorer
    term.weight = weight


@inline
def _add_input(s: State, nodes: NodeSet) -> ClassInput:
    classes = s.classes
    if classes.input_count == len(classes.inputs):
        raise RuntimeError("one cycle needs more inputs of classes than the plugins declared")
    added = classes.inputs[classes.input_count]
    added.nodes = nodes
    classes.input_count += 1
    return added


@outline
def add_singletons(s: State, nodes: NodeSet) -> None:
    """Declare that each node of a set needs an answer of its own."""
    if s.classes.any_singletons:
        bitsets.add_all(s, SINGLETONS, nodes)
    else:
        bitsets.copy(s, SINGLETONS, nodes)
    s.classes.any_singletons = True


@inline
def members(s: State, node_class: int) -> NodeSet:
    """Return the nodes of a class, which must be one of the first `Classes.set_count`."""
    return s.classes.first_set + node_class


@inline
def size(s: State, node_class: int) -> int:
    """Return how many nodes any class has."""
    return bitsets.count(s, members(s, node_class)) if node_class < s.classes.set_count else 1


@inline
def is_pointless(s: State) -> bool:
    """Return whether every node is a singleton anyway: in the plain scan, or if the pod names its nodes."""
    return s.plain != 0 or s.cycle.nodes != ALL_NODES


@outline
def partition(s: State, nodes: NodeSet) -> None:
    """Split a set of nodes into classes by what has been declared, and pick a representative of each."""
    classes = s.classes
    if is_pointless(s):
        add_singletons(s, ALL_NODES)
    bitsets.copy(s, members(s, 0), nodes)
    if classes.any_singletons:
        bitsets.subtract(s, members(s, 0), SINGLETONS)
    classes.set_count = 0 if bitsets.is_empty(s, members(s, 0)) else 1
    for i in range(classes.input_count):
        if 2 * classes.set_count > MOST_CLASS_SETS:
            # One more input could double the classes, and there would be no node sets to hold them.
            add_singletons(s, ALL_NODES)
            classes.set_count = 0
        for node_class in range(classes.set_count):
            _split(s, node_class, classes.inputs[i].nodes)
    for node_class in range(classes.set_count):
        classes.representative[node_class] = bitsets.first(s, members(s, node_class))
    classes.count = classes.set_count
    if classes.any_singletons:
        bitsets.intersect(s, SINGLETONS, nodes)
        node = bitsets.first(s, SINGLETONS)
        while node != NONE:
            classes.representative[classes.count] = node
            classes.count += 1
            node = bitsets.after(s, SINGLETONS, node)


@kernel
def _split(s: State, node_class: int, by: NodeSet) -> None:
    """Move a class's nodes that are in `by` to a new class, unless that is all of them or none."""
    whole = s.node_sets[members(s, node_class)]
    splitter = s.node_sets[by]
    inside = s.node_sets[members(s, s.classes.set_count)]
    any_inside = any_outside = 0
    for word in range(len(whole)):
        inside[word] = whole[word] & splitter[word]
        any_inside |= whole[word] & splitter[word]
        any_outside |= whole[word] & ~splitter[word]
    if any_inside and any_outside:
        bitsets.subtract(s, members(s, node_class), by)
        s.classes.set_count += 1
