"""Splits nodes into groups that plugins cannot tell apart, so that one node can answer for each group.

A plugin declares the planes that its answer depends on, and any nodes that need an answer of their own.
The plain scan is the same code with every node a group of its own.
"""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.state import EVERY_NODE, MOST_CELLS, SINGLES, State


@inline
def reset(s: State) -> None:
    s.groups.plane_count = 0
    s.groups.any_singles = False


@inline
def depend_on(s: State, plane: int) -> None:
    if plane != EVERY_NODE:
        s.groups.planes[s.groups.plane_count] = plane
        s.groups.plane_count += 1


@outline
def single_out(s: State, plane: int) -> None:
    if s.groups.any_singles:
        planes.merge(s, SINGLES, plane)
    else:
        planes.copy(s, SINGLES, plane)
    s.groups.any_singles = True


@outline
def partition(s: State, nodes: int) -> None:
    """Group a plane's nodes. The first `cell_count` groups have planes; the others are single nodes."""
    groups = s.groups
    if s.plain or s.cycle.nodes != EVERY_NODE:
        single_out(s, EVERY_NODE)
    planes.copy(s, groups.first_plane, nodes)
    if groups.any_singles:
        planes.drop(s, groups.first_plane, SINGLES)
    groups.cell_count = int(planes.first(s, groups.first_plane) != NONE)
    for i in range(groups.plane_count):
        if 2 * groups.cell_count > MOST_CELLS:
            single_out(s, EVERY_NODE)
            groups.cell_count = 0
        for cell in range(groups.cell_count):
            _split(s, cell, groups.planes[i])
    for cell in range(groups.cell_count):
        groups.node[cell] = planes.first(s, groups.first_plane + cell)
    groups.count = groups.cell_count
    if groups.any_singles:
        planes.keep(s, SINGLES, nodes)
        node = planes.first(s, SINGLES)
        while node != NONE:
            groups.node[groups.count] = node
            groups.count += 1
            node = planes.after(s, SINGLES, node)


@kernel
def _split(s: State, cell: int, plane: int) -> None:
    groups = s.groups
    spare = groups.first_plane + groups.cell_count
    bits, knife, inside = s.planes[groups.first_plane + cell], s.planes[plane], s.planes[spare]
    any_inside = any_outside = 0
    for word in range(len(bits)):
        inside[word] = bits[word] & knife[word]
        any_inside |= bits[word] & knife[word]
        any_outside |= bits[word] & ~knife[word]
    if any_inside and any_outside:
        planes.drop(s, groups.first_plane + cell, plane)
        groups.cell_count += 1
