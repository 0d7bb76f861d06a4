"""Keeps, for each pod selector, a log of the nodes that its pods came to and left.

Selectors are matched against label sets, not against pods, and only once. Placing a pod then appends to the
logs of the selectors that match its label set. So nothing walks over pods, and nothing is stored for a node
that holds none of a selector's pods. `by_domain.py` adds a log up.

In this folder, `selector` is a row of `Tables.pod_selectors`.
"""

from vsched_kernels import queue
from vsched_kernels.columns import bits, label_index, lists
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets
from vsched_kernels.podcounts import topology_labels
from vsched_kernels.state import NodeSet, State

# An entry of a log is `node << NODE_SHIFT`, with these flags.
LEFT_NODE = 1  # the pod left the node
TERMINATING = 2  # the pod is terminating
NODE_SHIFT = 2

_MULTIPLIER = 0x2545F4914F6CDD1D  # odd, with well-mixed bits
_MOST_PROBES = 8


@outline
def log_pod(s: State, selector: int, pod: int, node: int, sign: int) -> None:
    """Add to a selector's log that a pod came to a node (+1) or left it (-1)."""
    placement = s.placements[pod]
    flags = (TERMINATING if placement.terminating else 0) | (LEFT_NODE if sign < 0 else 0)
    lists.append(s.pod_selectors.logs, selector, node << NODE_SHIFT | flags)
    summary = s.pod_selectors.summaries[selector]
    if sign > 0:
        summary.lowest_priority = min(summary.lowest_priority, placement.priority - LARGEST)
        queue.activate_waiters(s, selector)
        return
    summary.removals += 1
    # Each removal cancels one arrival, so by now most of the log says nothing.
    if 3 * summary.removals > lists.length(s.pod_selectors.logs, selector):
        _compact(s, selector)


@inline
def log_by_labels(s: State, pod: int, node: int, sign: int) -> None:
    """Call `log_pod` for every selector that matches a pod's labels."""
    matching = s.pod_selectors.by_label_set
    for at in lists.positions(matching, s.tables.pods[pod].labels):
        if topology_labels.allow(s, matching.values[at], pod):
            log_pod(s, matching.values[at], pod, node, sign)


@outline
def _compact(s: State, selector: int) -> None:
    """Cancel each removal in a log against an arrival, which leaves one entry for each placed pod."""
    logs = s.pod_selectors.logs
    net_pods = s.pod_selectors.net_pods
    # Without its LEFT_NODE bit, an entry tells the node and whether the pod is terminating.
    for at in lists.positions(logs, selector):
        net_pods[logs.values[at] >> 1] += -1 if logs.values[at] & LEFT_NODE else 1
    start = logs.segments[selector].start
    kept = 0
    for at in lists.positions(logs, selector):
        entry = logs.values[at]
        if not entry & LEFT_NODE and net_pods[entry >> 1]:
            net_pods[entry >> 1] -= 1
            logs.values[start + kept] = entry
            kept += 1
    lists.truncate(logs, selector, kept)
    summary = s.pod_selectors.summaries[selector]
    summary.removals = 0
    summary.rewrites += 1


@inline
def placed_count(s: State, selector: int) -> int:
    """Return how many of a selector's pods are on nodes."""
    return lists.length(s.pod_selectors.logs, selector) - 2 * s.pod_selectors.summaries[selector].removals


@outline
def matches(s: State, selector: int, pod: int) -> bool:
    """Return whether a selector matches a pod's labels."""
    matching = s.pod_selectors.by_label_set
    for at in lists.positions(matching, s.tables.pods[pod].labels):
        if matching.values[at] == selector:
            return topology_labels.allow(s, selector, pod)
    return False


@outline
def representative(s: State, label_set: int) -> int:
    """Return a label set that the same selectors match as this one. It is mostly the same for all such.

    So the pods of a StatefulSet, each with a label of its own, can share what is cached by their labels.
    """
    alike, matching = s.pod_selectors.alike, s.pod_selectors.by_label_set
    hashed = 0
    for at in lists.positions(matching, label_set):
        hashed = (hashed + matching.values[at]) * _MULTIPLIER
    for probe in range(_MOST_PROBES):
        slot = (hashed >> 32) + probe & len(alike) - 1
        if alike[slot] == NONE:
            alike[slot] = label_set
        if lists.are_equal(matching, alike[slot], label_set):
            return alike[slot]
    return label_set


@outline
def add_hosts(s: State, selector: int, nodes: NodeSet) -> None:
    """Add to `nodes` every node that holds one of a selector's pods, and perhaps some that once did."""
    logs = s.pod_selectors.logs
    for at in lists.positions(logs, selector):
        bitsets.add(s, nodes, logs.values[at] >> NODE_SHIFT)


@inline
def may_have_victims(s: State, selector: int) -> bool:
    """Return whether a selector has ever had a placed pod with a lower priority than the cycle's pod."""
    return s.pod_selectors.summaries[selector].lowest_priority + LARGEST < s.cycle.priority


@inline
def add_hosts_of_victims(s: State, selector: int, nodes: NodeSet) -> None:
    """Call `add_hosts`, unless none of the selector's pods has a lower priority than the cycle's pod."""
    if may_have_victims(s, selector):
        add_hosts(s, selector, nodes)


@kernel
def match_new_rows(s: State) -> bool:
    """Match the new label sets against all selectors, and the new selectors against all label sets.

    Return False if `by_label_set` is full. The next call resumes where this one stopped.
    """
    own = s.pod_selectors
    label_sets = len(s.tables.label_sets)
    while own.next_selector < len(s.tables.pod_selectors):
        selector = own.next_selector
        first_unmatched = own.matched_label_sets if selector < own.matched_selectors else 0
        if s.tables.pod_selectors[selector].labels != NONE and first_unmatched < label_sets:
            if not lists.can_append(own.by_label_set, label_sets - first_unmatched):
                return False
            _match(s, selector, first_unmatched)
        own.next_selector += 1
    own.matched_label_sets = label_sets
    own.matched_selectors = len(s.tables.pod_selectors)
    own.next_selector = 0
    return True


@kernel
def _match(s: State, selector: int, first_label_set: int) -> None:
    """List a selector under each label set that it matches, from `first_label_set` on."""
    own = s.pod_selectors
    tables = s.tables
    end = len(tables.label_sets)
    # The index is filled only now, since many clusters have no selector at all.
    for label_set in range(own.indexed_label_sets, end):
        label_index.post_all(own.index, tables, tables.label_sets[label_set], label_set, True)
    own.indexed_label_sets = end
    words = (end + 63) >> 6
    label_index.select(own.index, tables, tables.pod_selectors[selector].labels, first_label_set >> 6, words)
    found = own.index.stack[0][:words]
    matched = bits.first_from(found, first_label_set)
    while matched != NONE and matched < end:
        lists.append(own.by_label_set, matched, selector)
        matched = bits.first_from(found, matched + 1)
