"""The protocol of the built-in plugins. A plugin is a module with any of these functions as kernels.

Those below are what a plugin does when it leaves one out. All but `count_pod` are about `s.cycle.pod`.
"""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.state import State


def prefilter(s: State) -> int:
    """A text that says why no node will do, or NONE. It may narrow `s.cycle.nodes`."""
    return NONE


def prepare_filter(s: State) -> bool:
    """Get ready to filter. False if every node would pass."""
    return False


def filter_node(s: State, node: int) -> int:
    """A verdict."""
    return 0


def declare_filter(s: State) -> None:
    """Tell `groups` what `filter_node` depends on."""


def suppose(s: State, pod: int, node: int, sign: int) -> None:
    """Until `forget`, filter this node as if another pod had come (+1) or gone (-1)."""


def forget(s: State) -> None:
    """Drop all that was supposed."""


def involve(s: State, plane: int) -> None:
    """Add to a plane every node whose verdict could change if its pods of lower priority left."""


def watch(s: State) -> None:
    """Tell `queue` which placements could turn a failure into a pass. Nothing need be prepared."""


def reacts(s: State) -> bool:
    """Whether placing this pod could change the plugin's answer for another just like it."""
    return False


def prepare_score(s: State) -> bool:
    """Get ready to score the FEASIBLE nodes, and tell `groups` what that depends on. False to skip."""
    return False


def score_node(s: State, node: int) -> int:
    return 0


def normalize(raw: int, low: int, high: int) -> int:
    """A raw score as 0 to 100, given the range over the feasible nodes."""
    return raw


def reserve(s: State, node: int) -> None:
    """Take what the pod needs on the node that was chosen, beyond what `count_pod` counts."""


def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Account for a pod that came to a node (+1) or left it (-1)."""
