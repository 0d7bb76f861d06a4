"""Set operations on node sets. One that changes a set changes the first that it is given.

A block is 64 consecutive slots, which is one word of a set.
"""

from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Column, inline, outline
from vsched_kernels.compiler.intrinsics import popcount
from vsched_kernels.state import NodeSet, State


@inline
def block_count(s: State) -> int:
    """Return how many blocks can hold a node. A set has more words than that, as padding."""
    return (s.nodes.end + 63) >> 6


@inline
def has(s: State, nodes: NodeSet, node: int) -> bool:
    """Return whether a node is in a set."""
    return (s.node_sets[nodes, node >> 6] >> (node & 63)) & 1 != 0


@inline
def add(s: State, nodes: NodeSet, node: int) -> None:
    """Put a node in a set."""
    s.node_sets[nodes, node >> 6] |= 1 << (node & 63)


@inline
def discard(s: State, nodes: NodeSet, node: int) -> None:
    """Take a node out of a set, if it is there."""
    s.node_sets[nodes, node >> 6] &= ~(1 << (node & 63))


@inline
def flip(s: State, nodes: NodeSet, node: int) -> None:
    """Put a node in a set that lacks it, or take it out of one that has it."""
    s.node_sets[nodes, node >> 6] ^= 1 << (node & 63)


@outline
def clear(s: State, nodes: NodeSet) -> None:
    """Empty a set."""
    s.node_sets[nodes][:] = 0


@outline
def copy(s: State, nodes: NodeSet, source: NodeSet) -> None:
    """Make a set equal to `source`."""
    ours, theirs = s.node_sets[nodes], s.node_sets[source]
    for word in range(len(ours)):
        ours[word] = theirs[word]


@outline
def intersect(s: State, nodes: NodeSet, other: NodeSet) -> None:
    """Keep in a set only the nodes that `other` has too."""
    ours, theirs = s.node_sets[nodes], s.node_sets[other]
    for word in range(len(ours)):
        ours[word] &= theirs[word]


@outline
def subtract(s: State, nodes: NodeSet, other: NodeSet) -> None:
    """Take the nodes of `other` out of a set."""
    subtract_bitset(s, nodes, s.node_sets[other])


@inline
def subtract_bitset(s: State, nodes: NodeSet, bitset: Column[int]) -> None:
    """Take out of a set the nodes of a bitset that is as long as a set."""
    ours = s.node_sets[nodes]
    for word in range(len(ours)):
        ours[word] &= ~bitset[word]


@outline
def add_all(s: State, nodes: NodeSet, other: NodeSet) -> None:
    """Put the nodes of `other` in a set."""
    add_bitset(s, nodes, s.node_sets[other])


@inline
def add_bitset(s: State, nodes: NodeSet, bitset: Column[int]) -> None:
    """Put in a set the nodes of a bitset that a plugin keeps for itself, and that is as long as a set."""
    ours = s.node_sets[nodes]
    for word in range(len(ours)):
        ours[word] |= bitset[word]


@outline
def count(s: State, nodes: NodeSet) -> int:
    """Return how many nodes a set has."""
    words = s.node_sets[nodes]
    total = 0
    for word in range(len(words)):
        total += popcount(words[word])
    return total


@outline
def overlap(s: State, nodes: NodeSet, other: NodeSet) -> bool:
    """Return whether two sets have a node in common."""
    for word in range(block_count(s)):
        if s.node_sets[nodes, word] & s.node_sets[other, word]:
            return True
    return False


@inline
def is_empty(s: State, nodes: NodeSet) -> bool:
    """Return whether a set has no node."""
    return first(s, nodes) == NONE


@inline
def first(s: State, nodes: NodeSet) -> int:
    """Return the node of a set with the lowest slot, or NONE."""
    return after(s, nodes, NONE)


@outline
def after(s: State, nodes: NodeSet, node: int) -> int:
    """Return the next node of a set after this one, or NONE."""
    return bits.first_from(s.node_sets[nodes], node + 1)
