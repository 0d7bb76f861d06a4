"""The hooks of a built-in plugin. A plugin is a module that defines any of them, as kernels.

Each function below gives a hook's signature, says what it must do, and is what runs for a plugin that leaves
it out. The hooks for filtering and scoring are about the cycle's pod, `s.cycle.pod`.

The shortcuts trust what a plugin declares. A filter that reads only the pod and the Node object needs
`prepare_filter`, `filter_node` and `declare_filter_inputs`. One that reads other pods also needs the hooks
for preemption and for shortcuts.
"""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.nodesets import classes
from vsched_kernels.state import ALL_NODES, NodeSet, State
from vsched_kernels.state.filter_status import FilterStatus

# A raw score that takes no part in normalization, and ends as 0.
IGNORED_SCORE = -(2**62)

# Filtering.


def pre_filter(s: State) -> int:
    """Return a text that says why no node will do, or NONE. This is the part of PreFilter that can reject.

    It may also narrow the nodes to consider, by setting `s.cycle.nodes`.
    """
    return NONE


def prepare_filter(s: State) -> bool:
    """Work out what `filter_node` needs for this pod. Return False to skip, if every node would pass.

    After False, no other hook of the filter is called in this cycle but `register_events` and
    `placement_changes_answer`.
    """
    return True


def filter_node(s: State, node: int) -> FilterStatus:
    """Return 0 if the pod may go on a node, or else a bit for each reason why not.

    Add UNRESOLVABLE if evicting pods from the node could not help.
    """
    return 0


def declare_filter_inputs(s: State) -> None:
    """Tell `classes` all that `filter_node` depends on, so that one node can answer for many.

    Without this hook, `filter_node` is asked about every node: always right, but slow.
    """
    classes.add_singletons(s, ALL_NODES)


# Preemption, and pods that are nominated to a node.


def dry_run_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Make `filter_node` answer as if another pod had come to a node (+1) or left it (-1).

    These are upstream's AddPod and RemovePod. Until the dry run ends, only this node is asked about.
    """


def end_dry_run(s: State) -> None:
    """Take back the effect of every call of `dry_run_pod`."""


def mark_preemption_sensitive(s: State, nodes: NodeSet) -> None:
    """Add to `nodes` those where evicting lower-priority pods could change this filter's answer.

    Preemption's dry run asks every filter on these. On the others it asks only the resource filter.
    """


# Shortcuts across pods. These two must not rely on `prepare_filter` having run.


def register_events(s: State) -> None:
    """Tell `queue` which placements of other pods could let this pod pass, now that it has failed.

    A pod that leaves a node need not be registered: that gives every failed pod another attempt.
    """


def placement_changes_answer(s: State) -> bool:
    """Return whether placing this pod could change the plugin's filter or score for an identical pod."""
    return False


# Scoring.


def prepare_score(s: State) -> bool:
    """Work out what `score_node` needs, and tell `classes` all that it depends on. Return False to skip.

    FEASIBLE holds the nodes that are to be scored.
    """
    return False


def score_node(s: State, node: int) -> int:
    """Return a node's raw score, or IGNORED_SCORE."""
    return 0


def normalize_score(raw: int, lowest: int, highest: int) -> int:
    """Return a raw score as 0 to 100, given the lowest and the highest raw score of the feasible nodes."""
    return raw


# Changes to the cluster.


def reserve(s: State, node: int) -> None:
    """Take what the cycle's pod needs on the node that was chosen, beyond what `count_pod` counts.

    Log each change as `undo_log.PLUGIN_RESERVED`. It is called only if `prepare_filter` returned True.
    """


def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Account for any pod that came to a node (+1) or left it (-1).

    Undo calls it with the opposite sign. A change which that would not reverse must be logged as
    `undo_log.PLUGIN_COUNTED`.
    """


def undo(s: State, subject: int, detail: int) -> None:
    """Take back one change that the plugin logged. For those of `reserve`, this is upstream's Unreserve."""


def node_changed(s: State, node: int) -> None:
    """Account for a slot that has a new row of `Tables.nodes`, or NONE. Its pods are still on it."""


def refresh(s: State) -> bool:
    """Work out again what depends on all nodes together, after any changed in more than their taints.

    Return False to have Python call the plugin's `make_room`, and then this hook again.
    """
    return True
