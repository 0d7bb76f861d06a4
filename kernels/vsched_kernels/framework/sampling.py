"""percentageOfNodesToScore: stop looking once enough feasible nodes are found, and start there next time."""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.state import FEASIBLE, State

_FEWEST_NODES, _LOWEST_PERCENTAGE = 100, 5


@kernel
def _quota(s: State, nodes: int) -> int:
    profile = s.profiles.profiles[s.cycle.profile]
    if profile.percentage_to_score == NONE:
        return nodes
    if profile.scores_nothing:
        return 1
    percentage = profile.percentage_to_score or max(_LOWEST_PERCENTAGE, 50 - nodes // 125)
    return min(nodes, max(_FEWEST_NODES, nodes * percentage // 100))


@outline
def sample(s: State) -> None:
    """Cut FEASIBLE down to the nodes that upstream's scan would find, and move the start on."""
    considered, count = s.cycle.nodes, s.nodes.count
    visited = total = planes.count(s, considered)
    quota, nominated = _quota(s, total), s.placements[s.cycle.pod].nominated
    # A nominated node that failed counts as processed, even if the scan never comes to it.
    unvisited = nominated != NONE and not planes.has(s, considered, nominated)
    if planes.count(s, FEASIBLE) > quota:
        kept, at, skipped = planes.scratch(s), 0, s.sampling_start % total
        planes.clear(s, kept)
        if total == count:
            at, skipped = skipped, 0
        visited, unvisited = 0, nominated != NONE
        while True:
            node = s.sampling_order[at]
            at = at + 1 if at + 1 < count else 0
            if not planes.has(s, considered, node):
                continue
            if skipped:
                skipped -= 1
                continue
            if planes.has(s, FEASIBLE, node):
                if not quota:
                    break
                planes.add(s, kept, node)
                quota -= 1
            visited += 1
            unvisited &= node != nominated
        planes.copy(s, FEASIBLE, kept)
    s.sampling_start = (s.sampling_start + visited + unvisited) % count
