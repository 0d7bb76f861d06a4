"""Remembers which nodes' pods changed most recently, so that a cached answer can redo just those nodes.

A change to a Node object is not recorded here. `cluster/nodes.py` and `cluster/taints.py` see to that.

A cache notes the generation at which it was up to date. Later it catches up like this:

    if changed_nodes.can_catch_up(s, since, limit):
        for generation in range(since, s.changed_nodes.generation):
            node = changed_nodes.at(s, generation)
            if node != NONE:
                ...  # redo the node
"""

from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline
from vsched_kernels.state import FREEABLE_IS_CURRENT, NOMINEES_ARE_CURRENT, State


@inline
def add(s: State, node: int) -> None:
    """Record that a pod came to a node or left it, which starts a new generation."""
    changed = s.changed_nodes
    changed.ring[changed.generation & (len(changed.ring) - 1)] = node
    changed.last_change[node] = changed.generation
    changed.generation += 1


@inline
def outdate_preemption(s: State, node: int) -> None:
    """Drop what preemption keeps about a node, since its pods, its nominees or their budgets have changed."""
    s.preemption.node_changed_at[node] = s.preemption.search
    bits.discard(s.node_sets[FREEABLE_IS_CURRENT], node)
    bits.discard(s.node_sets[NOMINEES_ARE_CURRENT], node)


@inline
def can_catch_up(s: State, since: int, limit: int) -> bool:
    """Return whether the ring still has every change since a generation, and they are at most `limit`."""
    return s.changed_nodes.generation - since <= min(limit, len(s.changed_nodes.ring))


@inline
def at(s: State, generation: int) -> int:
    """Return the node that changed at a generation, or NONE if it changed again and so comes up later."""
    changed = s.changed_nodes
    node = changed.ring[generation & (len(changed.ring) - 1)]
    return node if changed.last_change[node] == generation else NONE
