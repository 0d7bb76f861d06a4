"""Changes a node's taints and its cordon, which is all that a sweep changes of one node after another.

Nearly all that is cached stays, since only two things read taints: TaintToleration's node sets, which that
plugin renews itself, and the counts of a spread constraint whose nodeTaintsPolicy is Honor.
"""

from vsched_kernels import plugins, resources
from vsched_kernels.columns import label_index, lists
from vsched_kernels.columns.tables import NONE, Span, rows
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.state import State


@kernel
def retaint(s: State, node: int, row: int) -> bool:
    """Make a slot hold a row that differs from its own only in taints and cordon. No refresh is needed.

    Return False, and change nothing, if the label index is full.
    """
    old, new = s.tables.nodes[s.nodes.row[node]], s.tables.nodes[row]
    if not lists.can_append(s.nodes.index.postings, 2 * len(rows(new.tags))):
        return False
    _post_all_but_labels(s, old.tags, node, False)
    _post_all_but_labels(s, new.tags, node, True)
    s.nodes.row[node] = row
    if new.scalars != old.scalars:  # what the pods request of them is kept by their rows
        resources.recount_node(s, node)
    plugins.node_changed(s, node)
    s.cycle.number += 1  # so that the next pod reuses no scores
    if s.domain_counts.any_by_taints:
        s.domain_counts.lru.valid_from = s.cycle.number
        s.domain_counts.any_by_taints = False
    return True


@outline
def _post_all_but_labels(s: State, tags: Span, node: int, present: bool) -> None:
    """Put a node's name, taints and marks in the label index, or take them out."""
    for at in rows(tags):
        tag = s.tables.ids[at]
        if s.tables.tags[tag].key == NONE:
            label_index.post(s.nodes.index, tag, node, present)
