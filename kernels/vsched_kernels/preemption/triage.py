"""Sorts the nodes of a search by the kind of dry run that they need, and drops those that are no candidates.

On a node that a filter does not mark as sensitive to preemption, evictions cannot change that filter's
answer. So it is asked once, by class.
"""

from vsched_kernels import plugins
from vsched_kernels.compiler import inline, outline
from vsched_kernels.framework import filtering, reasons
from vsched_kernels.nodesets import bitsets, classes, scratch
from vsched_kernels.plugins.registry import RESOURCE_FILTER
from vsched_kernels.preemption import freeable, required_victims, victims
from vsched_kernels.state import ALL_NODES, HAS_NOMINEES, NodeSet, State

# Temporary sets of the nodes for BY_RESOURCES, BY_REQUIRED_VICTIMS and BY_EVERY_FILTER: see `cheapest.py`.
Sorted = tuple[NodeSet, NodeSet, NodeSet]


@outline
def sort_nodes(s: State, with_victims: NodeSet) -> Sorted:
    """Sort some nodes. On those of the first two sets, evictions can make room.

    Those of the first are all candidates, unless it was an extender that refused them. While reasons are
    counted, so are those of the second, and the nodes that are dropped have been counted.
    """
    recording = s.diagnosis.recording != 0
    nodes, required, others = scratch.copy_of(s, with_victims), scratch.empty(s), scratch.empty(s)
    any_marked = _mark(s, nodes, required, others)
    freeable.prepare(s, nodes)
    required_victims.select_slot(s)
    bitsets.add_all(s, others, HAS_NOMINEES if s.freeable.has_all_requests else ALL_NODES)
    bitsets.intersect(s, others, nodes)
    bitsets.subtract(s, nodes, others)
    # A message names each node's first failure, so the filters have their turns in order.
    for plugin in s.cycle.filters[: s.cycle.filter_count]:
        if plugin == RESOURCE_FILTER:
            _remove_nodes_without_room(s, nodes)
        elif required_victims.has_filter(s, plugin):
            _set_apart(s, required, nodes)
            filtering.remove_failing(s, plugin, nodes, recording)
            if recording:
                required_victims.remove_hopeless(s, plugin, required)
            bitsets.add_all(s, nodes, required)
        elif any_marked or recording:
            filtering.remove_failing(s, plugin, nodes, recording)
    _set_apart(s, required, nodes)
    return nodes, required, others


@inline
def _mark(s: State, nodes: NodeSet, required: NodeSet, others: NodeSet) -> bool:
    """Add the sensitive nodes to the last two sets, and return whether there are any.

    Unless reasons are counted, a filter that marks none takes the nodes that it refuses out of the first.
    """
    s.preemption.evicting_filter_count = 0
    any_marked = False
    mark = scratch.mark(s)
    marked = scratch.take(s)
    for plugin in s.cycle.filters[: s.cycle.filter_count]:
        bitsets.clear(s, marked)
        key = plugins.mark_preemption_sensitive(plugin, s, marked)
        if bitsets.overlap(s, marked, nodes):
            any_marked = True
            bitsets.add_all(s, required if required_victims.add_filter(s, plugin, key) else others, marked)
        elif plugin != RESOURCE_FILTER and not s.diagnosis.recording:
            filtering.remove_failing(s, plugin, nodes, False)
    scratch.release(s, mark)
    return any_marked


@inline
def _set_apart(s: State, part: NodeSet, nodes: NodeSet) -> None:
    """Keep in `part` only those of its nodes that are in the other set, and take them out of that."""
    bitsets.intersect(s, part, nodes)
    bitsets.subtract(s, nodes, part)


@inline
def _remove_nodes_without_room(s: State, nodes: NodeSet) -> None:
    """Take out of a set, and count, the nodes that lack room even without their lower-priority pods.

    The reason depends only on which of the pod's requests are too large, so one dry run answers for a class.
    """
    own = s.freeable
    mark = scratch.mark(s)
    with_room = freeable.nodes_with_room(s, nodes, own.free_without_all)
    if s.diagnosis.recording:
        bitsets.subtract(s, nodes, with_room)
        classes.reset(s)
        for request in own.requests[: own.request_count]:
            classes.depend_on(s, scratch.nodes_below(s, own.free_without_all[request.column], request.amount))
        classes.partition(s, nodes)
        latest = s.preemption.latest[0]
        for node_class in range(s.classes.count):
            victims.dry_run(s, s.classes.representative[node_class], True, latest)
            is_set = node_class < s.classes.set_count
            reasons.count(s, latest.status, bitsets.count(s, classes.members(s, node_class)) if is_set else 1)
    bitsets.copy(s, nodes, with_room)
    scratch.release(s, mark)
