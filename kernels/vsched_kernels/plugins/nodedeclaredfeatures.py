"""NodeDeclaredFeatures: a node must declare each feature of the kubelet that the pod needs."""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Struct, kernel
from vsched_kernels.nodesets import bitsets, cached, classes
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus

IGNORES_OTHER_PODS = True
LACKS_FEATURES = 1


class NodeDeclaredFeaturesState(Struct):
    """The nodes that will do for the cycle's pod."""

    declaring: int  # the node set that declares all that it needs


state = plugin_state(__name__, NodeDeclaredFeaturesState)


@kernel
def prepare_filter(s: State) -> bool:
    """Find the nodes that declare the pod's features. Skip a pod that needs none."""
    row = s.tables.containers[s.tables.pods[s.cycle.pod].containers].required_features
    if row == NONE:
        return False
    state(s).declaring = cached.selected(s, s.tables.required_features[row])
    return True


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse any other node."""
    return 0 if bitsets.has(s, state(s).declaring, node) else LACKS_FEATURES | UNRESOLVABLE


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the nodes that have the features."""
    classes.depend_on(s, state(s).declaring)
