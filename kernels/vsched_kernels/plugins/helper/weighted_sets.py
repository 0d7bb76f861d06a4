"""A score that is a sum of weights, each of which goes to the nodes of one set."""

from vsched_kernels.compiler import Column, Id, Record, Struct, inline, outline
from vsched_kernels.nodesets import bitsets, classes
from vsched_kernels.state import ALL_NODES, NodeSet, State


class WeightedSet(Record):
    """Some nodes, and what is added to the score of each."""

    nodes: Id  # a node set
    weight: int


class WeightedSets(Struct):
    """The parts of one plugin's score for the cycle's pod."""

    items: Column[WeightedSet]
    count: int  # how many are in use


@inline
def add(s: State, sets: WeightedSets, nodes: NodeSet, weight: int) -> None:
    """Add a weight to the score of some nodes, and declare that term to `classes`."""
    item = sets.items[sets.count]
    item.nodes = nodes
    item.weight = weight
    sets.count += 1
    classes.add_term(s, nodes, ALL_NODES, weight)


@outline
def sum_at(s: State, sets: WeightedSets, node: int) -> int:
    """Return the sum of the weights of the sets that have this node."""
    total = 0
    for i in range(sets.count):
        if bitsets.has(s, sets.items[i].nodes, node):
            total += sets.items[i].weight
    return total
