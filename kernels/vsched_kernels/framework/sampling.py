"""percentageOfNodesToScore: score only the feasible nodes that upstream's scan would find before it stops."""

from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets, scratch
from vsched_kernels.state import FEASIBLE, State

# Upstream's minFeasibleNodesToFind and minFeasibleNodesPercentageToFind.
_FEWEST_NODES = 100
_LOWEST_PERCENTAGE = 5


@kernel
def _nodes_to_find(s: State, considered: int) -> int:
    """Return after how many feasible nodes the scan stops: upstream's numFeasibleNodesToFind."""
    profile = s.profiles.profiles[s.cycle.profile]
    if profile.percentage_to_score == NONE:
        return considered
    if profile.scores_nothing:
        return 1
    percentage = profile.percentage_to_score or max(_LOWEST_PERCENTAGE, 50 - considered // 125)
    return min(considered, max(_FEWEST_NODES, considered * percentage // 100))


@outline
def sample(s: State) -> None:
    """Cut FEASIBLE down to the nodes that upstream's scan would find, and move the next scan's start on."""
    considered = bitsets.count(s, s.cycle.nodes)
    wanted = _nodes_to_find(s, considered)
    nominated = s.placements[s.cycle.pod].nominated
    if bitsets.count(s, FEASIBLE) > wanted:
        visited, met_nominated = _scan(s, considered, wanted, nominated)
    else:
        visited = considered
        met_nominated = nominated != NONE and bitsets.has(s, s.cycle.nodes, nominated)
    # A nominated node was tried first and failed. It counts as processed even if the scan never came to it.
    if nominated != NONE and not met_nominated:
        visited += 1
    s.sampling.start = (s.sampling.start + visited) % s.nodes.count


@inline
def _scan(s: State, considered: int, wanted: int, nominated: int) -> tuple[int, bool]:
    """Keep in FEASIBLE the first `wanted` nodes from the scan's start. There must be more than that.

    Return how many nodes the scan processed, and whether the nominated node was among them. As upstream, it
    stops only when it meets one feasible node too many.
    """
    mark = scratch.mark(s)
    found = scratch.empty(s)
    # The scan starts so many considered nodes into the order. If all nodes are considered, it can jump there.
    at, to_skip = 0, s.sampling.start % considered
    if considered == s.nodes.count:
        at, to_skip = to_skip, 0
    visited = 0
    met_nominated = False
    while True:
        node = s.sampling.order[at]
        at = at + 1 if at + 1 < s.nodes.count else 0
        if not bitsets.has(s, s.cycle.nodes, node):
            continue
        if to_skip:
            to_skip -= 1
            continue
        if bitsets.has(s, FEASIBLE, node):
            if not wanted:
                break
            bitsets.add(s, found, node)
            wanted -= 1
        visited += 1
        met_nominated |= node == nominated
    bitsets.copy(s, FEASIBLE, found)
    scratch.release(s, mark)
    return visited, met_nominated
