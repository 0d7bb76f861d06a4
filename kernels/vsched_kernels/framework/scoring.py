"""Picks the feasible node with the highest total score.

All scores but the two resource scores are equal within an equivalence class, so each class is scored once,
and `best_node.py` finds its best node. Where the classes could be many, `total_bounds.py` takes over.
"""

from vsched_kernels import plugins
from vsched_kernels.bounds import request_cache, resource_scores
from vsched_kernels.columns.tables import LARGEST, NONE, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.framework import best_node, total_bounds
from vsched_kernels.framework.best_node import has_external_scores
from vsched_kernels.nodesets import bitsets, classes
from vsched_kernels.plugins import external
from vsched_kernels.plugins.protocol import IGNORED_SCORE
from vsched_kernels.state import ALL_NODES, FEASIBLE, State

# Scoring one node by itself costs about as much as bounding the totals of this many.
_NODES_PER_SINGLETON = 100


@kernel
def select_node(s: State) -> int:
    """Return the best of the FEASIBLE nodes, of which there must be one. Return NONE if a plugin fails."""
    if has_external_scores(s):
        if not external.has_choice(s):
            return bitsets.first(s, FEASIBLE)
        external.score_all(s, resource_scores.spare_points(s))
        if s.external.failed:
            return NONE
    pre_score(s)
    by_totals = total_bounds.applies(s)
    if by_totals and _NODES_PER_SINGLETON * bitsets.count(s, FEASIBLE) <= s.nodes.end:
        classes.add_singletons(s, ALL_NODES)
        by_totals = False
    if not by_totals:
        classes.partition(s, FEASIBLE)
    # Singletons are scored exactly, and need no bounds.
    if by_totals or s.classes.set_count:
        request_cache.prepare_search(s)
    return total_bounds.find_best_node(s) if by_totals else _best_by_classes(s)


@inline
def _best_by_classes(s: State) -> int:
    """Score each class, and return the best node of any."""
    totals = s.classes.totals
    totals[: s.classes.count] = 0
    # With one class these scores are the same on every node, and cannot change the winner.
    if s.classes.count > 1:
        for i in range(s.cycle.scorer_count):
            score_classes(s, s.cycle.scorers[i])
            for node_class in range(s.classes.count):
                totals[node_class] += s.cycle.weights[i] * s.classes.scores[node_class]
    return best_node.among_classes(s)


@kernel
def pre_score(s: State) -> None:
    """List the score plugins that do not skip the pod, and have them declare their inputs."""
    cycle = s.cycle
    cycle.scorer_count = 0
    classes.reset(s)
    for row in rows(s.profiles.profiles[cycle.profile].scorers):
        enabled = s.profiles.enabled[row]
        s.classes.constants[cycle.scorer_count] = 0
        if plugins.prepare_score(enabled.plugin, s):
            cycle.scorers[cycle.scorer_count] = enabled.plugin
            cycle.weights[cycle.scorer_count] = enabled.weight
            cycle.scorer_count += 1
    # Scores that are too large for 16-bit bounds leave no way to search a class.
    too_large = has_external_scores(s) and not s.external.slots[s.external.slot].scores_are_small
    if too_large or not s.resource_scores.has_bounds:
        classes.add_singletons(s, ALL_NODES)


@outline
def score_classes(s: State, plugin: int) -> None:
    """Put one plugin's normalized score for each class in `Classes.scores`.

    Every raw score that a feasible node has is that of some class, so the range to normalize by is the same.
    """
    scores = s.classes.scores
    lowest, highest = LARGEST, -LARGEST
    for node_class in range(s.classes.count):
        raw = plugins.score_node(plugin, s, s.classes.representative[node_class])
        scores[node_class] = raw
        if raw != IGNORED_SCORE:
            lowest, highest = min(lowest, raw), max(highest, raw)
    for node_class in range(s.classes.count):
        raw = scores[node_class]
        scores[node_class] = (
            0 if raw == IGNORED_SCORE else plugins.normalize_score(plugin, s, raw, lowest, highest)
        )
