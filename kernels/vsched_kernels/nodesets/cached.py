"""Node sets that are worked out once and then looked up, such as the nodes that match a selector.

The cache is emptied whenever a node is added or removed, or changes in more than its taints and its cordon.
A set that depends on those, or on pods or volumes, must catch up by itself, and can note how far it has got
with `set_generation`. A set that was looked up stays put until the next cycle begins.
"""

from vsched_kernels.columns import label_index, lru
from vsched_kernels.columns.tables import NONE, Selector
from vsched_kernels.compiler import inline, outline
from vsched_kernels.nodesets import bitsets
from vsched_kernels.state import ALL_NODES, NodeSet, State

_SELECTED, _TAGGED = range(2)


@inline
def lookup(s: State, plugin: int, kind: int, subject: int, detail: int) -> NodeSet:
    """Return the set for a key, which the caller must fill unless `was_hit`.

    The plugin's number keeps its keys apart from those of others. The rest of the key is its own choice.
    """
    key = subject, kind, detail, plugin
    return s.cached_sets.first_set + lru.lookup(s.cached_sets.lru, key, s.cycle.number)


@inline
def was_hit(s: State) -> bool:
    """Return whether the latest lookup found its set already filled."""
    return s.cached_sets.lru.hit != 0


@inline
def generation(s: State, nodes: NodeSet) -> int:
    """Return what `set_generation` last noted for a cached set."""
    return s.cached_sets.generations[nodes - s.cached_sets.first_set]


@inline
def set_generation(s: State, nodes: NodeSet, current: int) -> None:
    """Note the generation of changes that a cached set is now up to date with."""
    s.cached_sets.generations[nodes - s.cached_sets.first_set] = current


@outline
def fill_from_index(s: State, nodes: NodeSet) -> None:
    """Fill a set with the result that the nodes' label index has just worked out."""
    words = s.node_sets[nodes]
    found = s.nodes.index.stack[0]
    present = s.node_sets[ALL_NODES]
    for word in range(len(words)):
        words[word] = found[word] & present[word]


@outline
def selected(s: State, selector: Selector) -> NodeSet:
    """Return the set of the nodes that a selector matches. The caller must not change it."""
    if not selector:
        return ALL_NODES
    nodes = lookup(s, NONE, _SELECTED, selector, 0)
    if not was_hit(s):
        label_index.select(s.nodes.index, s.tables, selector, 0, bitsets.block_count(s))
        fill_from_index(s, nodes)
    return nodes


@outline
def tagged(s: State, tag: int) -> NodeSet:
    """Return the set of the nodes that have a tag. The caller must not change it."""
    nodes = lookup(s, NONE, _TAGGED, tag, 0)
    if not was_hit(s):
        s.nodes.index.stack[0][:] = 0
        label_index.add_subjects(s.nodes.index, tag, 0, 0)
        fill_from_index(s, nodes)
    return nodes
