"""Temporary node sets. Each lasts until the next cycle begins, or until it is released.

A plugin declares how many it holds at once, in its `resize`. Taking more than were declared raises.
"""

from vsched_kernels.compiler import Column, inline, outline
from vsched_kernels.compiler.intrinsics import at_least
from vsched_kernels.nodesets import bitsets
from vsched_kernels.state import ALL_NODES, NodeSet, State


@inline
def take(s: State) -> NodeSet:
    """Return a temporary set with arbitrary content."""
    nodes = s.scratch.next_set
    if nodes >= s.scratch.end_set:
        raise RuntimeError("one cycle needs more scratch node sets than the plugins declared")
    s.scratch.next_set = nodes + 1
    return nodes


@inline
def empty(s: State) -> NodeSet:
    """Return a temporary set with no node."""
    nodes = take(s)
    bitsets.clear(s, nodes)
    return nodes


@inline
def copy_of(s: State, source: NodeSet) -> NodeSet:
    """Return a temporary set with the nodes of another."""
    nodes = take(s)
    bitsets.copy(s, nodes, source)
    return nodes


@outline
def nodes_below(s: State, by_node: Column[int], value: int) -> NodeSet:
    """Return a temporary set of the nodes whose item in a column is less than a value."""
    nodes = take(s)
    words = s.node_sets[nodes]
    blocks = bitsets.block_count(s)
    for block in range(blocks):
        words[block] = ~at_least(by_node, block, value) & s.node_sets[ALL_NODES, block]
    words[blocks:] = 0
    return nodes


@outline
def nodes_below_by_block(s: State, by_node: Column[int], floors: Column[int], value: int) -> NodeSet:
    """Return what `nodes_below` does, given for each block a number that none of its items is below."""
    nodes = empty(s)
    words = s.node_sets[nodes]
    for block in range(bitsets.block_count(s)):
        if floors[block] < value:
            words[block] = ~at_least(by_node, block, value) & s.node_sets[ALL_NODES, block]
    return nodes


@inline
def mark(s: State) -> int:
    """Return a mark for `release`."""
    return s.scratch.next_set


@inline
def release(s: State, since: int) -> None:
    """Give back every temporary set that was taken since a mark."""
    s.scratch.next_set = since
