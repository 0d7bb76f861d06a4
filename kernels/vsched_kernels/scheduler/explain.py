"""Runs one pod's cycle for `vsched explain`: every filter on every node, and each plugin's own score."""

from vsched_kernels.bounds import resource_scores
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Grid, kernel
from vsched_kernels.framework import best_node, filtering, scoring
from vsched_kernels.nodesets import bitsets, classes
from vsched_kernels.plugins import external
from vsched_kernels.scheduler import schedule_one
from vsched_kernels.state import ALL_NODES, FEASIBLE, State


@kernel
def run_every_plugin(s: State, pod: int, statuses: Grid[int], scores: Grid[int]) -> bool:
    """Fill in each filter's status and each built-in plugin's weighted score, by plugin and node.

    Return False if the cycle ends at PreFilter. `statuses` must be zeroed, and a score that is not computed
    is left as it was. The cluster does not change, and the plugins' states stay as this cycle leaves them.
    """
    filtering.begin_cycle(s, pod)
    if not filtering.pre_filter(s):
        return False
    resource_scores.prepare(s)
    node = bitsets.first(s, ALL_NODES)
    while node != NONE:
        # Each filter is asked with the node's nominated pods, and if it passes then without them.
        for sign in (1, -1):
            filtering.dry_run_nominees(s, node, sign)
            for plugin in s.cycle.filters[: s.cycle.filter_count]:
                if not statuses[plugin, node]:
                    statuses[plugin, node] = filtering.run_plugin(s, plugin, node)
        node = bitsets.after(s, ALL_NODES, node)
    was_plain = s.plain
    sampling_start = s.sampling.start
    s.plain = True
    schedule_one.find_feasible(s)
    if not bitsets.is_empty(s, FEASIBLE):
        _write_scores(s, scores)
    s.plain = was_plain
    s.sampling.start = sampling_start
    return True


@kernel
def _write_scores(s: State, scores: Grid[int]) -> None:
    """Score the feasible nodes, each of which must be a class of its own. Python keeps external scores."""
    scoring.pre_score(s)
    classes.partition(s, FEASIBLE)
    nodes = s.classes.representative
    for i in range(s.cycle.scorer_count):
        plugin = s.cycle.scorers[i]
        scoring.score_classes(s, plugin)
        for node_class in range(s.classes.count):
            scores[plugin, nodes[node_class]] = s.cycle.weights[i] * s.classes.scores[node_class]
    if best_node.has_external_scores(s) and external.has_choice(s):
        external.score_all(s, resource_scores.spare_points(s))
    for node in nodes[: s.classes.count]:
        resource_scores.write_each(s, node, scores)
