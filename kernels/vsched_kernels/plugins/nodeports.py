"""NodePorts: two pods on one node cannot hold the same host port.

As upstream, a node's used ports are a set and not counts. If two pods hold one port, as pods that bypass the
scheduler can, the first to leave frees it.
"""

from vsched_kernels.columns import bits, lists
from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.tables import NONE, Span, first_row, rows
from vsched_kernels.compiler import Column, Grid, Id, Record, Struct, inline, kernel, outline
from vsched_kernels.nodesets import bitsets, classes, scratch
from vsched_kernels.plugins.registry import number, plugin_state
from vsched_kernels.state import NodeSet, State, nominee_traits, undo_log
from vsched_kernels.state.filter_status import FilterStatus

PORT_IN_USE = 1

_PLUGIN = number(__name__)


class ConflictingPort(Record):
    """A port that must be free on a node for the cycle's pod to go there."""

    port: Id  # a row of `Tables.ports`
    used_in_dry_run: Id  # 1 or 0 once a dry run has put back or taken off a pod that holds it; else NONE
    nominees: Id  # how many nominated pods that hold it a dry run has added


class NodePortsState(Struct):
    """Which ports are in use where, and which of them matter to the cycle's pod."""

    used: Grid[int]  # by port: a bitset of the nodes where it is in use
    ever_used: Grid[int]  # by port: a bitset of the nodes where it has ever been in use
    ports_by_group: Lists  # by `Port.group`: its ports
    conflicting: Column[ConflictingPort]
    conflicting_count: int


state = plugin_state(__name__, NodePortsState)


@inline
def _ports_of(s: State, pod: int) -> Span:
    """Return a pod's host ports, as a span of ids."""
    return s.tables.containers[s.tables.pods[pod].containers].ports


@kernel
def prepare_filter(s: State) -> bool:
    """List the ports that conflict with the pod's: the same protocol and number, and a shared address."""
    own = state(s)
    own.conflicting_count = 0
    for row in rows(_ports_of(s, s.cycle.pod)):
        wanted = s.tables.ids[row]
        for at in lists.positions(own.ports_by_group, s.tables.ports[wanted].group):
            other = own.ports_by_group.values[at]
            if other == wanted or s.tables.ports[wanted].wildcard or s.tables.ports[other].wildcard:
                conflict = own.conflicting[own.conflicting_count]
                conflict.port = other
                conflict.used_in_dry_run = NONE
                conflict.nominees = 0
                own.conflicting_count += 1
    return own.conflicting_count > 0


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a node on which any conflicting port is in use."""
    own = state(s)
    for conflict in own.conflicting[: own.conflicting_count]:
        if conflict.used_in_dry_run == NONE:
            used = bits.has(own.used[conflict.port], node)
        else:
            used = conflict.used_in_dry_run != 0
        if used or conflict.nominees:
            return PORT_IN_USE
    return 0


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the nodes on which any conflicting port is in use."""
    taken = scratch.empty(s)
    _add_nodes_using(s, state(s).used, taken)
    classes.depend_on(s, taken)


@kernel
def refusals_are_final(s: State) -> bool:
    """Return True: a placement frees no port."""
    return True


@kernel
def limit_copies(s: State, nodes: NodeSet, copies: Column[Id], evicting: bool) -> None:
    """Allow one pod on a node, since a second would need the same ports."""
    for node in range(s.nodes.end):
        copies[node] = min(copies[node], 1)


@kernel
def mark_preemption_sensitive(s: State, nodes: NodeSet) -> int:
    """Mark the nodes on which a conflicting port has ever been in use.

    A pod may hold a port that its node has freed, and take it again when a dry run puts the pod back.
    """
    _add_nodes_using(s, state(s).ever_used, nodes)
    return first_row(_ports_of(s, s.cycle.pod))


@kernel
def must_evict(s: State, pod: int, node: int) -> FilterStatus:
    """Refuse the node for a pod that holds a conflicting port, unless that can be free all the same."""
    own = state(s)
    for conflict in own.conflicting[: own.conflicting_count]:
        if not _holds(s, pod, conflict.port):
            continue
        if s.placements[pod].priority < s.cycle.priority:
            return PORT_IN_USE
        is_freed = not bits.has(own.used[conflict.port], node)
        other = s.nodes.first_pod[node]
        while other != NONE:
            is_freed |= s.placements[other].priority < s.cycle.priority and _holds(s, other, conflict.port)
            other = s.placements[other].next
        if not is_freed:
            return PORT_IN_USE
    return 0


@kernel
def _holds(s: State, pod: int, port: int) -> bool:
    found = False
    for row in rows(_ports_of(s, pod)):
        found |= s.tables.ids[row] == port
    return found


@kernel
def nominee_traits_of_interest(s: State) -> int:
    """Return the trait of nominees with host ports."""
    return nominee_traits.HAS_PORTS


@outline
def _add_nodes_using(s: State, by_port: Grid[int], nodes: NodeSet) -> None:
    """Add to `nodes` the bitset of each conflicting port."""
    own = state(s)
    for conflict in own.conflicting[: own.conflicting_count]:
        bitsets.add_bitset(s, nodes, by_port[conflict.port])


@kernel
def placement_changes_answer(s: State) -> bool:
    """Return whether the pod has host ports."""
    return _ports_of(s, s.cycle.pod) != 0


@kernel
def dry_run_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Take or free each conflicting port that the other pod holds."""
    own = state(s)
    for row in rows(_ports_of(s, pod)):
        for conflict in own.conflicting[: own.conflicting_count]:
            if conflict.port != s.tables.ids[row]:
                continue
            if s.placements[pod].node == node:
                conflict.used_in_dry_run = sign > 0
            else:
                conflict.nominees += sign


@kernel
def end_dry_run(s: State) -> None:
    """Go back to the ports that are really in use."""
    own = state(s)
    for conflict in own.conflicting[: own.conflicting_count]:
        conflict.used_in_dry_run = NONE


@kernel
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Mark the pod's ports as used or as free on the node, and log each one that changes."""
    # Adding to a set and removing again need not restore it, so undo goes by the log alone.
    if not _ports_of(s, pod) or s.undo_log.undoing:
        return
    for row in rows(_ports_of(s, pod)):
        port = s.tables.ids[row]
        if bits.has(state(s).used[port], node) != (sign > 0):
            _flip(s, port, node)
            undo_log.log_for_plugin(s, undo_log.PLUGIN_COUNTED, _PLUGIN, port, node)


@kernel
def undo(s: State, port: int, node: int) -> None:
    """Flip a port on a node back."""
    _flip(s, port, node)


@inline
def _flip(s: State, port: int, node: int) -> None:
    bits.flip(state(s).used[port], node)
    bits.add(state(s).ever_used[port], node)


@kernel
def register_events(s: State) -> None:
    """Wait for no placement: only a pod that leaves can free a port."""
