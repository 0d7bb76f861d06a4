"""The nodes whose pods changed last, so that a cached answer can catch up on just those."""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline
from vsched_kernels.state import State


@inline
def note(s: State, node: int) -> None:
    nodes = s.nodes
    nodes.journal[nodes.clock & (len(nodes.journal) - 1)] = node
    nodes.changed_at[node] = nodes.clock
    nodes.clock += 1


@inline
def reaches(s: State, since: int, most: int) -> bool:
    """Whether it has all changes since then, and they are no more than it is worth catching up on."""
    return s.nodes.clock - since <= min(most, len(s.nodes.journal))


@inline
def changed(s: State, clock: int) -> int:
    """The node that changed then, or NONE if it changed again later."""
    node = s.nodes.journal[clock & (len(s.nodes.journal) - 1)]
    return node if s.nodes.changed_at[node] == clock else NONE
