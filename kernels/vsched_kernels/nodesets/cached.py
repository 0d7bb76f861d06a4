"""Planes that are computed once and cached.

Most depend only on what nodes are. REACHED and SHORT follow volumes and pods, and catch up by a journal.
"""

from vsched_kernels.columns import label_index as labels
from vsched_kernels.columns import lru
from vsched_kernels.columns.tables import Selector
from vsched_kernels.compiler import inline, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.state import EVERY_NODE, State

SELECTED, TAGGED, UNTOLERATED, SOFT_TAINTS, REACHED, SHORT, TOO_SMALL = range(7)


@inline
def lookup(s: State, kind: int, subject: int, part: int) -> int:
    """The plane for a mask. Unless `s.masks.cache.hit`, the caller must fill it."""
    return s.masks.first_plane + lru.lookup(s.masks.cache, (subject, kind, part, 0), s.cycle.serial)


@outline
def store(s: State, plane: int) -> None:
    """Fill a plane from the node index's result."""
    bits, found, every = s.planes[plane], s.nodes.index.stack[0], s.planes[EVERY_NODE]
    for word in range(len(bits)):
        bits[word] = found[word] & every[word]


@outline
def selected(s: State, selector: Selector) -> int:
    if not selector:
        return EVERY_NODE
    plane = lookup(s, SELECTED, selector, 0)
    if not s.masks.cache.hit:
        labels.select(s.nodes.index, s.tables, selector, 0, planes.blocks(s))
        store(s, plane)
    return plane


@outline
def tagged(s: State, tag: int) -> int:
    plane = lookup(s, TAGGED, tag, 0)
    if not s.masks.cache.hit:
        s.nodes.index.stack[0][:] = 0
        labels.add_tag(s.nodes.index, tag, 0, 0)
        store(s, plane)
    return plane
