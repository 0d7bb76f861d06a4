"""Sorts the nodes of a search by the kind of dry run that they need, and drops those that are no candidates.

On a node that a filter does not mark as sensitive to preemption, evictions cannot change that filter's
answer. So it is asked once, by class.
"""

from vsched_kernels import plugins
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, outline
from vsched_kernels.framework import filtering, nominees, reasons
from vsched_kernels.nodesets import bitsets, classes, scratch
from vsched_kernels.plugins.registry import RESOURCE_FILTER
from vsched_kernels.preemption import freeable, required_victims, victims
from vsched_kernels.state import ALL_NODES, NodeSet, State

# Temporary sets of the nodes for BY_RESOURCES, BY_REQUIRED_VICTIMS and BY_EVERY_FILTER: see `cheapest.py`.
Sorted = tuple[NodeSet, NodeSet, NodeSet]


@outline
def sort_nodes(s: State, with_victims: NodeSet) -> Sorted:
    """Sort some nodes. On those of the first two sets, evictions can make room.

    Those of the first are all candidates, unless it was an extender that refused them. While reasons are
    counted, so are those of the second, and the nodes that are dropped have been counted.
    """
    nodes, required, others = scratch.copy_of(s, with_victims), scratch.empty(s), scratch.empty(s)
    mark = scratch.mark(s)
    sensitive = scratch.empty(s)
    first_sensitive = _mark(s, nodes, required, sensitive)
    freeable.prepare(s, nodes)
    required_victims.select_slot(s)
    if not s.freeable.has_all_requests:
        _move(s, nodes, ALL_NODES, others)
    elif s.nodes.nominee_count:
        before_nominees = scratch.mark(s)
        _move(s, nodes, nominees.sort_nodes(s, nodes)[1], others)
        scratch.release(s, before_nominees)
    if s.diagnosis.recording:
        # A message names each node's first failure, so the filters have their turns in order.
        for plugin in s.cycle.filters[: s.cycle.filter_count]:
            if plugin == first_sensitive:
                _move(s, nodes, sensitive, others)
            _count_refused(s, plugin, nodes, required)
    else:
        bitsets.copy(s, nodes, freeable.nodes_with_room(s, nodes, s.freeable.free_without_all))
        _move(s, nodes, sensitive, others)
    _set_apart(s, required, nodes)
    scratch.release(s, mark)
    return nodes, required, others


@inline
def _mark(s: State, nodes: NodeSet, required: NodeSet, sensitive: NodeSet) -> int:
    """Add each sensitive node to one of the last two sets. Return the first filter to use the last, or NONE.

    Unless reasons are counted, each filter takes out of the first set the other nodes that it refuses.
    """
    s.preemption.required.filter_count = s.freeable.limit_amount = 0
    first_sensitive = NONE
    mark = scratch.mark(s)
    marked = scratch.take(s)
    for plugin in s.cycle.filters[: s.cycle.filter_count]:
        if plugin == RESOURCE_FILTER:
            continue
        bitsets.clear(s, marked)
        key = plugins.mark_preemption_sensitive(plugin, s, marked)
        if not bitsets.overlap(s, marked, nodes):
            if not s.diagnosis.recording:
                filtering.remove_failing(s, plugin, nodes, False)
            continue
        if not s.diagnosis.recording:
            _set_apart(s, marked, nodes)
            filtering.remove_failing(s, plugin, nodes, False)
            bitsets.add_all(s, nodes, marked)
            freeable.add_limit(s, plugin, marked)
        if required_victims.add_filter(s, plugin, key):
            bitsets.add_all(s, required, marked)
        else:
            bitsets.add_all(s, sensitive, marked)
            first_sensitive = plugin if first_sensitive == NONE else first_sensitive
    scratch.release(s, mark)
    return first_sensitive


@inline
def _count_refused(s: State, plugin: int, nodes: NodeSet, required: NodeSet) -> None:
    """Take out of a set, and count, the nodes that one filter refuses even without their lower pods."""
    if plugin == RESOURCE_FILTER:
        _count_nodes_without_room(s, nodes)
    elif required_victims.has_filter(s, plugin):
        _set_apart(s, required, nodes)
        filtering.remove_failing(s, plugin, nodes, True)
        required_victims.remove_hopeless(s, plugin, required)
        bitsets.add_all(s, nodes, required)
    else:
        filtering.remove_failing(s, plugin, nodes, True)


@outline
def _move(s: State, source: NodeSet, which: NodeSet, target: NodeSet) -> None:
    """Move those nodes of a set that are in `which` to another set."""
    for block in range(bitsets.block_count(s)):
        moved = s.node_sets[source, block] & s.node_sets[which, block]
        s.node_sets[source, block] ^= moved
        s.node_sets[target, block] |= moved


@inline
def _set_apart(s: State, part: NodeSet, nodes: NodeSet) -> None:
    """Keep in `part` only those of its nodes that are in the other set, and take them out of that."""
    bitsets.intersect(s, part, nodes)
    bitsets.subtract(s, nodes, part)


@inline
def _count_nodes_without_room(s: State, nodes: NodeSet) -> None:
    """Do what `_count_refused` does, for the resource filter.

    The reason depends only on which of the pod's requests are too large, so one dry run answers for a class.
    """
    own = s.freeable
    mark = scratch.mark(s)
    with_room = freeable.nodes_with_room(s, nodes, own.free_without_all)
    bitsets.subtract(s, nodes, with_room)
    classes.reset(s)
    for request in own.requests[: own.request_count]:
        classes.depend_on(s, scratch.nodes_below(s, own.free_without_all[request.column], request.amount))
    classes.partition(s, nodes)
    latest = s.preemption.latest[0]
    for node_class in range(s.classes.count):
        victims.dry_run(s, s.classes.representative[node_class], True, latest)
        reasons.count(s, latest.status, classes.size(s, node_class))
    bitsets.copy(s, nodes, with_room)
    scratch.release(s, mark)
