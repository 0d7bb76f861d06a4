"""One pod's cycle with nothing left out: every filter on every node, and each plugin's score."""

from vsched_kernels.bounds import request_cache as rows
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Grid, kernel
from vsched_kernels.framework import filtering, scoring
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.plugins import (
    FIT,
    PLUGINS,
    external,
    noderesourcesbalancedallocation,
    noderesourcesfit,
)
from vsched_kernels.podcounts import by_domain as tallies
from vsched_kernels.scheduler import schedule_one as cycle
from vsched_kernels.state import EVERY_NODE, FEASIBLE, State

_BALANCED = PLUGINS.index(noderesourcesbalancedallocation)


@kernel
def fill(s: State, pod: int, verdicts: Grid[int], scores: Grid[int], spread: Grid[int]) -> bool:
    """Verdicts and weighted scores go by plugin and node, and `spread` has each hard constraint's counts.

    A score that is not computed is left as it was. False if the pod's cycle ends at PreFilter.
    The scores of plugins that are not built in are left to the caller.
    """
    filtering.begin_cycle(s, pod)
    s.hard_spread.count = 0
    if not filtering.prefilter(s):
        return False
    rows.prepare(s)
    node = planes.first(s, EVERY_NODE)
    while node != NONE:
        for sign in (1, -1):
            filtering.suppose_nominees(s, node, sign)
            for plugin in s.cycle.filters[: s.cycle.filter_count]:
                verdicts[plugin, node] = verdicts[plugin, node] or filtering.plugin_verdict(s, plugin, node)
        for i in range(s.hard_spread.count):
            spread[i, node] = tallies.count(s, s.hard_spread.probes[i].tally, node)
        node = planes.after(s, EVERY_NODE, node)
    plain, start, s.plain = s.plain, s.sampling_start, True
    cycle.find_feasible(s)
    if planes.first(s, FEASIBLE) != NONE:
        _score(s, scores)
    s.plain, s.sampling_start = plain, start
    return True


@kernel
def _score(s: State, scores: Grid[int]) -> None:
    scoring.prepare(s)
    found, weights = s.groups, s.rows
    for i in range(s.cycle.scorer_count):
        scoring.score_groups(s, s.cycle.scorers[i])
        for group in range(found.count):
            scores[s.cycle.scorers[i], found.node[group]] = s.cycle.weights[i] * found.raw[group]
    if s.profiles.profiles[s.cycle.profile].scores_externally and external.has_choice(s):
        external.score(s, rows.headroom(s))
    for node in found.node[: found.count]:
        if weights.fit_weight:
            scores[FIT, node] = weights.fit_weight * noderesourcesfit.score_node(s, node)
        if weights.balanced_weight:
            scores[_BALANCED, node] = weights.balanced_weight * noderesourcesbalancedallocation.score_node(
                s, node
            )
