"""Filters the nodes that pods are nominated to, which must pass both with and without those pods.

The plain scan asks every filter about each such node. But most nominees matter only through the room that
they hold. So what each node would have free with them is kept, and compared 64 nodes at a time. The filters
are asked only where a nominee has a trait that one of them is interested in.
"""

from vsched_kernels import plugins, resources
from vsched_kernels.bounds import request_cache
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import DENSE_RESOURCES, NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.compiler.intrinsics import at_least, lowest_bit
from vsched_kernels.framework import filtering
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.state import (
    FEASIBLE,
    HAS_NOMINEES,
    NO_NODES,
    NOMINEES_ARE_CURRENT,
    NodeSet,
    State,
    nominee_traits,
)


@outline
def remove_failing(s: State) -> None:
    """Take out of FEASIBLE, whose nodes must pass without their nominees, those that fail with them."""
    mark = scratch.mark(s)
    summed_up, to_ask = sort_nodes(s, FEASIBLE)
    bitsets.subtract(s, FEASIBLE, without_room(s, summed_up))
    remove_refused(s, to_ask, False)
    scratch.release(s, mark)


@outline
def sort_nodes(s: State, nodes: NodeSet) -> tuple[NodeSet, NodeSet]:
    """Return those of some nodes with nominees that `without_room` can test, and those to ask about.

    The sets are temporary, and may overlap. Outside the second, nominees change no filter's answer but by the
    dense resources that they hold.
    """
    summed_up = scratch.copy_of(s, nodes)
    bitsets.intersect(s, summed_up, HAS_NOMINEES)
    # A summary does not tell which reasons a node has.
    if s.plain or s.diagnosis.recording:
        return NO_NODES, summed_up
    _catch_up(s, summed_up)
    of_interest = 0
    for plugin in s.cycle.filters[: s.cycle.filter_count]:
        of_interest |= plugins.nominee_traits_of_interest(plugin, s)
    to_ask = scratch.empty(s)
    if of_interest:
        for block in range(bitsets.block_count(s)):
            if s.node_sets[summed_up, block]:
                s.node_sets[to_ask, block] = s.node_sets[summed_up, block] & _with_any(s, block, of_interest)
    # The pod does not count on its own nominated node, where the summary has it.
    nominated = s.placements[s.cycle.pod].nominated
    if nominated != NONE and bitsets.has(s, summed_up, nominated):
        bitsets.discard(s, summed_up, nominated)
        bitsets.add(s, to_ask, nominated)
    return summed_up, to_ask


@inline
def _with_any(s: State, block: int, wanted: int) -> int:
    """Return the nodes of a block whose nominees have any of some traits."""
    traits = s.nominees.traits
    nodes = 0
    for bit in range(64):
        nodes |= (traits[block << 6 | bit] & wanted != 0) << bit
    return nodes


@outline
def without_room(s: State, summed_up: NodeSet) -> NodeSet:
    """Return a temporary set of those of some nodes that lack a dense resource once their nominees come."""
    lacking = scratch.empty(s)
    nodes, found = s.node_sets[summed_up], s.node_sets[lacking]
    for index in range(min(request_cache.filtered_request_count(s), DENSE_RESOURCES)):
        resource, amount = request_cache.filtered_request(s, index)
        free = s.nominees.free[resource]
        for block in range(bitsets.block_count(s) if amount else 0):
            if nodes[block] & ~found[block]:
                found[block] |= nodes[block] & ~at_least(free, block, amount)
    return lacking


@outline
def remove_refused(s: State, to_ask: NodeSet, diagnosing: bool) -> None:
    """Take out of FEASIBLE those of some nodes that a filter refuses, with or without their nominees.

    `diagnosing` means what it does to `filtering.remove_failing`.
    """
    bitsets.intersect(s, to_ask, FEASIBLE)
    node = bitsets.first(s, to_ask)
    while node != NONE:
        status = filtering.run_all_plugins(s, node)
        if status:
            filtering.remove_node(s, node, FEASIBLE, status, diagnosing)
        node = bitsets.after(s, to_ask, node)


@inline
def _catch_up(s: State, nodes: NodeSet) -> None:
    """Bring the summaries of some nodes up to date for the cycle's pod."""
    own = s.nominees
    if own.priority != s.cycle.priority or own.pod_selectors != len(s.tables.pod_selectors):
        own.priority = s.cycle.priority
        own.pod_selectors = len(s.tables.pod_selectors)
        bitsets.clear(s, NOMINEES_ARE_CURRENT)
    for block in range(bitsets.block_count(s)):
        outdated = s.node_sets[nodes, block] & ~s.node_sets[NOMINEES_ARE_CURRENT, block]
        s.node_sets[NOMINEES_ARE_CURRENT, block] |= outdated
        while outdated:
            _sum_up(s, block << 6 | lowest_bit(outdated))
            outdated &= outdated - 1


@outline
def _sum_up(s: State, node: int) -> None:
    """Work out what a node would have free with its nominees, and their traits."""
    own = s.nominees
    for resource in range(DENSE_RESOURCES):
        own.free[resource, node] = s.resources.free[resource, node]
    own.traits[node] = 0
    pod = s.nodes.first_nominee[node]
    while pod != NONE:
        if s.placements[pod].priority >= own.priority:
            resources.take_dense(own.free, node, resources.requests_of(s, pod), 1)
            nominee_traits.add(s, node, _common_traits(s, pod))
            plugins.describe_nominee(s, pod, node)
        pod = s.placements[pod].next_nominee


@kernel
def _common_traits(s: State, pod: int) -> int:
    """Return those of a nominee's traits that are no one plugin's."""
    row = s.tables.pods[pod]
    traits = nominee_traits.ANY
    traits |= nominee_traits.HAS_SCALARS if s.tables.requests[row.requests].scalars else 0
    traits |= nominee_traits.HAS_PORTS if s.tables.containers[row.containers].ports else 0
    traits |= nominee_traits.HAS_VOLUMES if row.volumes != NONE else 0
    matching = s.pod_selectors.by_label_set
    for at in lists.positions(matching, row.labels):
        traits |= nominee_traits.selected_by(matching.values[at])
    return traits
