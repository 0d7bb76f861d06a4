"""The nodes whose pods changed last, so that a cached answer can catch up on just those."""

from vsched_kernels.compiler import inline
from vsched_kernels.state import State
from vsched_kernels.tables import NONE


@inline
def note(s: State, node: int) -> None:
    nodes = s.nodes
    nodes.journal[nodes.clock & (len(nodes.journal) - 1)] = node
    nodes.changed_at[node] = nodes.clock
    nodes.clock += 1


@inline
def changed(s: State, clock: int) -> int:
    """The node that changed then, or NONE if it changed again later. It reaches back `Nodes.end` at least."""
    node = s.nodes.journal[clock & (len(s.nodes.journal) - 1)]
    return node if s.nodes.changed_at[node] == clock else NONE
