"""Adds, changes and removes nodes, and drops what was cached about them."""

from vsched_kernels import plugins, resources
from vsched_kernels.bounds import cpu_memory, request_cache
from vsched_kernels.columns import label_index
from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.nodesets import bitsets
from vsched_kernels.plugins.registry import FIRST_EXTERNAL
from vsched_kernels.podcounts import domains
from vsched_kernels.state import ALL_NODES, FREEABLE_IS_CURRENT, HAS_NOMINEES, NOMINEES_ARE_CURRENT, State


@kernel
def assign(s: State, node: int, row: int) -> None:
    """Make a slot hold a row of `Tables.nodes`, or with NONE no node. The slot keeps its pods.

    `refresh` must follow before the next cycle. `taints.py` has a quicker way for taints and cordons.
    """
    if s.nodes.row[node] != NONE:
        _index_node(s, node, False)
    s.nodes.row[node] = row
    if row != NONE:
        _index_node(s, node, True)
        resources.recount_node(s, node)
        cpu_memory.note_node(s, node)
    plugins.node_changed(s, node)


@outline
def _index_node(s: State, node: int, present: bool) -> None:
    """Put a node's tags, scalar resources and images in the label index, or take them out."""
    declared = s.tables.nodes[s.nodes.row[node]]
    label_index.post_all(s.nodes.index, s.tables, declared.tags, node, present)
    for amounts in (declared.scalars, declared.images):
        for row in rows(amounts):
            label_index.post(s.nodes.index, s.tables.amounts[row].resource, node, present)


@kernel
def refresh(s: State) -> bool:
    """Work out anew all that follows from the set of nodes. Return False if a plugin's buffer is full."""
    bitsets.clear(s, ALL_NODES)
    bitsets.clear(s, HAS_NOMINEES)
    for node in range(s.nodes.end):
        if s.nodes.row[node] != NONE:
            bitsets.add(s, ALL_NODES, node)
            if s.nodes.first_nominee[node] != NONE:
                bitsets.add(s, HAS_NOMINEES, node)
    s.nodes.count = bitsets.count(s, ALL_NODES)
    for topology in range(len(s.tables.topologies)):
        domains.refresh(s, topology)
    s.cycle.number += 1
    s.cached_sets.lru.valid_from = s.domain_counts.lru.valid_from = s.cycle.number
    s.gangs.knows_most_allocatable = False
    resources.refresh(s)
    request_cache.refresh(s)
    s.preemption.required.lru.valid_from = s.cycle.number
    bitsets.clear(s, FREEABLE_IS_CURRENT)
    bitsets.clear(s, NOMINEES_ARE_CURRENT)
    for plugin in range(FIRST_EXTERNAL):
        if not plugins.refresh(plugin, s):
            return False
    return True
