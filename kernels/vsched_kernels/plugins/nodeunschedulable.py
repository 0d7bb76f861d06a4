"""NodeUnschedulable: a cordoned node takes only pods that tolerate the cordon."""

from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import CORDON, NONE
from vsched_kernels.compiler import Column, Struct, kernel
from vsched_kernels.nodesets import bitsets, classes, scratch
from vsched_kernels.plugins.helper.taint_counts import tolerates
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus

IGNORES_OTHER_PODS = True
CORDONED = 1


class NodeUnschedulableState(Struct):
    """The nodes with spec.unschedulable."""

    cordoned: Column[int]  # a bitset of them
    cordoned_count: int


state = plugin_state(__name__, NodeUnschedulableState)


@kernel
def node_changed(s: State, node: int) -> None:
    """Note whether the node is cordoned now."""
    own = state(s)
    row = s.nodes.row[node]
    cordoned = row != NONE and s.tables.nodes[row].unschedulable
    if cordoned != bits.has(own.cordoned, node):
        bits.flip(own.cordoned, node)
        own.cordoned_count += 1 if cordoned else -1


@kernel
def prepare_filter(s: State) -> bool:
    """Skip if no node is cordoned, or if the pod tolerates that."""
    tolerations = s.tables.shapes[s.cycle.shape].tolerations
    return state(s).cordoned_count > 0 and not tolerates(s, tolerations, s.tables.taints[CORDON])


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a cordoned node."""
    return CORDONED | UNRESOLVABLE if bits.has(state(s).cordoned, node) else 0


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the cordoned nodes."""
    cordoned = scratch.empty(s)
    bitsets.add_bitset(s, cordoned, state(s).cordoned)
    classes.depend_on(s, cordoned)
