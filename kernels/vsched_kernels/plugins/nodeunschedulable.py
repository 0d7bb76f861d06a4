"""NodeUnschedulable: a cordoned node takes only pods that tolerate the cordon."""

from vsched_kernels.columns.tables import CORDON
from vsched_kernels.compiler import kernel
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.nodesets import classes as groups
from vsched_kernels.plugins.tainttoleration import tolerates
from vsched_kernels.state import CORDONED, State
from vsched_kernels.state.filter_status import UNRESOLVABLE


@kernel
def prepare_filter(s: State) -> bool:
    tolerations = s.tables.shapes[s.cycle.shape].tolerations
    return s.nodes.cordoned > 0 and not tolerates(s, tolerations, s.tables.taints[CORDON])


@kernel
def filter_node(s: State, node: int) -> int:
    return 1 | UNRESOLVABLE if planes.has(s, CORDONED, node) else 0


@kernel
def declare_filter(s: State) -> None:
    groups.depend_on(s, CORDONED)
