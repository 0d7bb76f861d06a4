"""The zone and region labels that binding copies from a node to its pod, from Kubernetes 1.35.

A pod keeps one label set wherever it goes. So the requirements on those two labels are no part of a pod
selector's `labels`. They are in its `topology`, which is run here for one pod at a time. None of this runs
until some selector has such requirements.
"""

from vsched_kernels.columns.tables import AND, NONE, NOT, OR, PUSH_EMPTY, Selector, Span, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.state import State

COPIED_KEYS = 2  # the zone and the region


@inline
def are_selected_on(s: State) -> bool:
    """Return whether any pod selector depends on the copied labels."""
    return s.topology_labels.first_selector != 0


@inline
def allow(s: State, selector: int, pod: int) -> bool:
    """Return whether a pod, with the labels that it has now, meets a pod selector's `topology`."""
    return not are_selected_on(s) or _matches(s, s.tables.pod_selectors[selector].topology, pod)


@outline
def copy_from_node(s: State, pod: int, node: int) -> None:
    """Give a pod its node's labels, unless an API server has stored it with a node and so with its labels."""
    row = s.tables.pods[pod]
    if s.nodes.row[node] == NONE or (row.node != NONE and not s.tables.shapes[row.shape].awaits_labels):
        return
    own = s.topology_labels
    for at in rows(s.tables.nodes[s.nodes.row[node]].tags):
        tag = s.tables.ids[at]
        for i in range(COPIED_KEYS):
            if s.tables.tags[tag].key == own.keys[i]:
                own.copied[pod, i] = tag


@inline
def drop(s: State, pod: int) -> None:
    """Take the copied labels off a pod that has left its node."""
    s.topology_labels.copied[pod][:] = NONE


@outline
def _matches(s: State, topology: Selector, pod: int) -> bool:
    """Run a selector on one pod. Its stack is the bits of an integer, with the top at bit 0."""
    stack = 1
    for row in rows(topology):
        op = s.tables.ops[row]
        if op.code == PUSH_EMPTY:
            stack <<= 1
        elif op.code == NOT:
            stack ^= 1
        elif op.code == AND:
            stack = stack >> 1 & (stack | ~1)
        elif op.code == OR:
            stack = stack >> 1 | stack & 1
        elif _has(s, pod, op.tag):
            stack |= 1
    return stack & 1 != 0


@kernel
def _has(s: State, pod: int, tag: int) -> bool:
    """Return whether a pod has a label, a key or a mark. A copied label replaces its own of that key."""
    own = s.topology_labels
    for i in range(COPIED_KEYS):
        copied = own.copied[pod, i]
        if copied != NONE and tag == own.unlabelled:
            return False
        if copied != NONE and (tag == own.keys[i] or s.tables.tags[tag].key == own.keys[i]):
            return tag == own.keys[i] or tag == copied
    return _is_among(s, tag, s.tables.label_sets[s.tables.pods[pod].labels])


@inline
def _is_among(s: State, tag: int, tags: Span) -> bool:
    """Return whether a tag is one of a span's, or the key of one."""
    for at in rows(tags):
        if s.tables.ids[at] == tag or s.tables.tags[s.tables.ids[at]].key == tag:
            return True
    return False
