"""The hooks of a built-in plugin. A plugin is a module that defines any of them, as kernels.

Each function below gives a hook's signature, says what it must do, and is what runs for a plugin that leaves
it out. The hooks for filtering and scoring are about the cycle's pod, `s.cycle.pod`.

A plugin may read any field of the pod that `scheduler/signature.py` covers, and no other.

The shortcuts trust what a plugin declares. Where it leaves a declaration out, the default is the cautious
one: right, but slow. A plugin whose answers do not depend on which pods are where says so with
`IGNORES_OTHER_PODS = True`, and then needs none of the hooks for preemption or for shortcuts.
"""

from vsched_kernels import queue
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import Column, Id
from vsched_kernels.nodesets import bitsets, classes
from vsched_kernels.state import ALL_NODES, NodeSet, State, nominee_traits
from vsched_kernels.state.filter_status import FilterStatus

# A raw score that takes no part in normalization, and ends as 0.
IGNORED_SCORE = -(2**62)

# Filtering.


def pre_filter(s: State) -> int:
    """Return a text that says why no node will do, or NONE. This is the part of PreFilter that can reject.

    It may also narrow the nodes to consider, by setting `s.cycle.nodes`. It runs only if the plugin has
    "preFilter" among its points in `vsched/config/registry.py`.
    """
    return NONE


def prepare_filter(s: State) -> bool:
    """Work out what `filter_node` needs for this pod. Return False to skip, if every node would pass.

    After False, no other hook of the filter is called in this cycle but `register_events` and
    `placement_changes_answer`.
    """
    return True


def filter_node(s: State, node: int) -> FilterStatus:
    """Return 0 if the pod may go on a node, or else why not: mostly a bit for each reason.

    Add UNRESOLVABLE if evicting pods from the node could not help. A status may be an ERROR only for a node
    in `s.cycle.error_nodes`, which `prepare_filter` then sets.
    """
    return 0


def declare_filter_inputs(s: State) -> None:
    """Tell `classes` all that `filter_node` depends on, so that one node can answer for many.

    Without this hook, `filter_node` is asked about every node: always right, but slow.
    """
    classes.add_singletons(s, ALL_NODES)


# PostFilter. These run before preemption, and only if the plugin has "postFilter" among its points.


def prepare_post_filter(s: State) -> bool:
    """Return whether `post_filter` could change anything. If so, each filter is asked again before that."""
    return False


def post_filter(s: State, may_change: bool) -> FilterStatus:
    """Return what the message says of PostFilter, or 0. With `may_change`, also do what could help the pod.

    A plugin that frees anything must call `queue.note_room_freed`, and log the change for undo.
    """
    return 0


# Preemption, and pods that are nominated to a node.


def dry_run_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Make `filter_node` answer as if another pod had come to a node (+1) or left it (-1).

    These are upstream's AddPod and RemovePod. Until the dry run ends, only this node is asked about. A
    filter that reads other pods needs this hook, unless it goes by `Placement.moved_by_dry_run` itself.
    """


def end_dry_run(s: State) -> None:
    """Put back the pods that `dry_run_pod` took off the node.

    A nominated pod that it added has been removed again already, by a call with the opposite sign.
    """


def mark_preemption_sensitive(s: State, nodes: NodeSet) -> int:
    """Add to `nodes` those where evicting lower-priority pods could change this filter's answer.

    Preemption's dry run asks every filter on these. On the others it asks only the resource filter.
    Return NONE, unless `must_evict` tells all that this filter will answer in the dry run. In that case
    return a number that is equal for two pods only if `must_evict` answers alike for both.
    """
    bitsets.add_all(s, nodes, ALL_NODES)
    return NONE


def must_evict(s: State, pod: int, node: int) -> FilterStatus:
    """Return the status with which a pod of any priority keeps the cycle's pod off its node, or 0.

    It must hold whichever other pods leave. If several pods stay, the node has the lowest of their statuses.
    """
    return 0


def limit_as_resource(s: State, marked: NodeSet) -> tuple[int, int]:
    """Return a number for a limit that pods count against, and how much of it the cycle's pod needs.

    Unless that amount is 0, preemption treats the limit as one more resource, by the next two hooks. So the
    filter must refuse every node that has too little left by them. Take out of `marked`, which has sensitive
    nodes, those that it refuses for no other reason, and where `freed_of_limit` is exact.
    """
    return NONE, 0


def left_of_limit(s: State, limit: int, node: int) -> int:
    """Return how much of such a limit a node has left, without its nominees, or LARGEST if it has none."""
    return LARGEST


def freed_of_limit(s: State, limit: int, pod: int, node: int) -> int:
    """Return how much of such a limit the eviction of a pod frees, at most."""
    return 0


def describe_nominee(s: State, pod: int, node: int) -> None:
    """Give a node traits for a pod that is nominated to it: see `state/nominee_traits.py`."""


def nominee_traits_of_interest(s: State) -> int:
    """Return traits, such that a nominee with none of them cannot change this filter's answer for its node.

    What a nominee requests of the dense resources is allowed for already.
    """
    return nominee_traits.ANY


# Shortcuts across pods. These two must not rely on `prepare_filter` having run.


def register_events(s: State) -> None:
    """Tell `queue` which placements of other pods could let this pod pass, now that it has failed.

    A pod that leaves a node need not be registered: that gives every failed pod another attempt.
    """
    queue.retry_every_round(s)


def placement_changes_answer(s: State) -> bool:
    """Return whether placing this pod could change the plugin's filter or score for an identical pod."""
    return True


# Gangs. These two bound how many pods like this one a topology domain can take, after `prepare_filter`.


def refusals_are_final(s: State) -> bool:
    """Return whether a node that the filter refuses stays refused, whichever other pods are placed."""
    return False


def limit_copies(s: State, nodes: NodeSet, copies: Column[Id], evicting: bool) -> None:
    """Lower the items of some nodes to the most pods like this one that the filter could let onto each.

    With `evicting`, allow for the eviction of every pod of lower priority. Other items may change too.
    """


# Scoring.


def prepare_score(s: State) -> bool:
    """Work out what `score_node` needs, and tell `classes` all that it depends on. Return False to skip.

    FEASIBLE holds the nodes that are to be scored. Without this hook, each of them is asked about. A plugin
    that skips must declare nothing, and one whose score is a sum should use `classes.add_term`.
    """
    classes.add_singletons(s, ALL_NODES)
    return True


def score_node(s: State, node: int) -> int:
    """Return a node's raw score, or IGNORED_SCORE."""
    return 0


def normalize_score(s: State, raw: int, lowest: int, highest: int) -> int:
    """Return a raw score as 0 to 100, given the lowest and the highest raw score of the feasible nodes."""
    return raw


def bound_normalized_score(s: State, lowest: int, highest: int) -> tuple[float, float]:
    """Return the slope and the intercept of a line over raw scores that `normalize_score` is never above.

    The line is rounded down and kept from 0 to 100. Only a plugin that declares terms needs this hook.
    """
    return 0.0, 100.0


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
    """Work out again what depends on all nodes together, after any changed in more than taints and cordons.

    Return False to have Python call the plugin's `grow_buffers`, and then this hook again.
    """
    return True
